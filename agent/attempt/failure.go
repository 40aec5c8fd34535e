package attempt

import (
	"strings"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// maxFaults is how many jobs in a row the cluster may spoil.
const maxFaults = 3

func (a *Attempt) diagnose(s *store.Subject, change tuner.Change, f tuner.Failure) knobs.Diagnosis {
	return knobs.Diagnose(s.Recipe, change, f, a.World.Knowledge)
}

// blames reports whether a failure may be the doing of the change that was launched.
func (a *Attempt) blames(s *store.Subject, change tuner.Change, f tuner.Failure) bool {
	return !change.Empty() && !blameless(f, a.diagnose(s, change, f))
}

// blameless reports whether a failure says nothing of what was launched.
func blameless(f tuner.Failure, d knobs.Diagnosis) bool {
	return f.Kind == tuner.Infrastructure || f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped ||
		d.Cause == knobs.CauseInfrastructure
}

func (a *Attempt) stoppedOnPurpose(j *store.Job, f tuner.Failure) bool {
	pastWindow := !j.Deadline.IsZero() && !a.World.Now.Before(j.Deadline)
	return j.Stopping || pastWindow && (f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped)
}

// candidateFailed reports whether a failed canary, round or baseline shows that the candidate
// does not run. If not, the job runs again; whatever else it measured counts toward no verdict.
func (a *Attempt) candidateFailed(s *store.Subject, j *store.Job) bool {
	launch := j.Failed()
	f := j.Failure()
	if a.stoppedOnPurpose(j, f) {
		a.Log("Job %d was stopped before it finished", j.Seq)
		return false
	}
	if l := j.Launches[launch]; l.Arm == tuner.Control || l.Commit == a.Base {
		a.fault(j, launch)
		return false
	}
	c := a.Latest()
	diagnosis := a.diagnose(s, c.Change, f)
	if blameless(f, diagnosis) {
		a.fault(j, launch)
		return false
	}
	a.Log("The candidate failed: %s", explain(f, diagnosis))
	if diagnosis.Cause == knobs.CauseAmbiguous || diagnosis.Cause == knobs.CauseUnknown {
		c.Failures++
		return c.Failures > 1
	}
	return true
}

// incompatible ends a candidate that does not run.
func (a *Attempt) incompatible(j *store.Job, afterword string) {
	f := j.Failure()
	diagnosis := a.diagnose(a.Subject(j.Recipe.Key), a.Latest().Change, f)
	if f.Kind == tuner.Crashed && f.Point != "" {
		afterword = " That was at " + string(f.Point) + "." + afterword
	}
	a.lose(store.ReasonIncompatible, "The candidate does not run: %s%s", explain(f, diagnosis), afterword)
	a.cite(j, j.Failed())
}

// explain joins what the runner saw to what the log shows.
func explain(f tuner.Failure, d knobs.Diagnosis) string {
	seen := strings.TrimSuffix(f.Detail, ".")
	if d.Why == f.Detail {
		return seen + "."
	}
	return seen + "; the log shows that " + d.Why + "."
}

// fault has a job run again that failed through no doing of the candidate's.
func (a *Attempt) fault(j *store.Job, launch int) {
	f := *j.Status.Launches[launch].Failure
	what := "The cluster failed"
	if j.Launches[launch].Arm == tuner.Control && f.Kind != tuner.Infrastructure && f.Kind != tuner.Interrupted {
		what = "The control, which is the recipe as it stands, failed"
	}
	detail := explain(f, knobs.Diagnose(j.Recipe, tuner.Change{}, f, a.World.Knowledge))
	if a.Faults++; a.Faults >= maxFaults {
		a.Close(store.ReasonInfrastructure, "%s, and %d jobs in a row are lost: %s", what, a.Faults, detail)
		a.cite(j, launch)
		return
	}
	a.NotBefore = a.World.Now.Add(a.World.Runner.Retry << (2 * a.Faults))
	a.Log("%s, so the job runs again: %s", what, detail)
}

// cite attaches a failed launch's log to the attempt's ending.
func (a *Attempt) cite(j *store.Job, launch int) {
	if r := j.Status.Launches[launch]; a.Ending != nil {
		a.Ending.Log = r.Log
		a.Ending.Excerpt = r.Failure.Excerpt
	}
}
