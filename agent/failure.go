package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// maxFaults is how many jobs in a row the cluster may spoil.
const maxFaults = 3

// expected reports whether a launch was cut short on purpose.
func (a *Agent) expected(j *store.Job, f tuner.Failure) bool {
	pastWindow := !j.Deadline.IsZero() && !a.now().Before(j.Deadline)
	return j.Stopping || pastWindow && (f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped)
}

// failed decides what follows from a failed launch of a canary, a round or a
// baseline. Whatever else the job measured counts toward no verdict.
func (a *Agent) failed(ctx context.Context, t *task, s *store.Subject, j *store.Job, launch int) error {
	f, c := *j.Status.Launches[launch].Failure, t.Latest()
	switch {
	case a.expected(j, f):
		t.log("Job %d was stopped before it finished", j.Seq)
		return nil
	case j.Launches[launch].Arm == tuner.Control || t.Kind == store.KindCalibration:
		a.fault(t, j, launch)
		return nil
	}
	diagnosis := tuner.Diagnose(s.Recipe, c.Change, f, a.p.Knowledge)
	if blameless(f, diagnosis) {
		a.fault(t, j, launch)
		return nil
	}
	t.log("The candidate failed: %s", explain(f, diagnosis))
	if diagnosis.Cause == tuner.CauseAmbiguous || diagnosis.Cause == tuner.CauseUnknown {
		if c.Failures++; c.Failures == 1 {
			return nil
		}
	}
	if repair, ok := a.repair(ctx, t, s, diagnosis, f); ok {
		t.next(repair)
		return nil
	}
	detail := "The candidate does not run: " + explain(f, diagnosis)
	if diagnosis.Cause == tuner.CauseRepairable && t.Kind.Proposes() {
		detail += fmt.Sprintf(" Nightjar gives up after %s.", report.Count(len(t.repairs()), "repair"))
	}
	t.lose(store.ReasonIncompatible, "%s", detail)
	t.cite(j, launch)
	return nil
}

// explain joins what the runner saw to what the log shows.
func explain(f tuner.Failure, d tuner.Diagnosis) string {
	seen := strings.TrimSuffix(f.Detail, ".")
	if d.Why == f.Detail {
		return seen + "."
	}
	return seen + "; the log shows that " + d.Why + "."
}

func (t *task) repairs() []store.Candidate {
	return slices.DeleteFunc(slices.Clone(t.Candidates), func(c store.Candidate) bool { return c.Origin != store.FromRepair })
}

// repair finds the next change to try after a failure, if there is one.
func (a *Agent) repair(ctx context.Context, t *task, s *store.Subject, d tuner.Diagnosis, f tuner.Failure) (store.Pending, bool) {
	c := t.Latest()
	repairs := t.repairs()
	if !t.Kind.Proposes() || len(repairs) >= a.p.Config.Tuning.MaxRepairs {
		return store.Pending{}, false
	}
	next := store.Pending{Origin: store.FromRepair, Signature: d.Signature, Riders: c.Riders, Over: c.Over}
	// A memory fraction may move twice; a failure that outlasts that is not being mended.
	repeated := len(slices.DeleteFunc(repairs, func(c store.Candidate) bool { return c.Signature != d.Signature })) >= 2
	fresh := func(change tuner.Change) bool {
		return !change.Empty() && !slices.ContainsFunc(t.Candidates, func(c store.Candidate) bool { return c.Change.String() == change.String() })
	}
	if d.Cause == tuner.CauseRepairable && !repeated && fresh(d.Repair) {
		next.Change, next.Note = d.Repair, fmt.Sprintf("The launch failed because %s, so Nightjar %s.", d.Why, d.Remedy)
		return next, true
	}
	if c.Over == 0 && !c.Riders.Empty() {
		next.Change, next.Riders = c.Change.With(c.Riders), tuner.Change{}
		next.Note = "The image does not run without the flags that came with it, so they are judged together."
		return next, true
	}
	if d.Cause == tuner.CauseUnknown {
		for _, advice := range a.advise(ctx, t, Question{Recipe: s.Recipe, Change: c.Change, Failure: &f}) {
			kept, err := tuner.Keep(s.Recipe, c.Change, c.Change.With(advice), a.p.Knowledge)
			if next.Change = kept; err == nil && fresh(kept) {
				next.Note = "No signature matched the log; the advisor suggested this."
				return next, true
			}
		}
	}
	if c.Over == 0 && len(t.Fallbacks) > 0 {
		next.Change, next.Signature = tuner.Change{Image: t.Fallbacks[0]}, ""
		next.Note = fmt.Sprintf("%s does not run, so the next older image takes its place.", c.Change.Image)
		t.Fallbacks = t.Fallbacks[1:]
		return next, true
	}
	return store.Pending{}, false
}

// fault has a job run again that failed through no doing of the candidate's.
func (a *Agent) fault(t *task, j *store.Job, launch int) {
	f := j.Status.Launches[launch].Failure
	what := "The cluster failed"
	if j.Launches[launch].Arm == tuner.Control && f.Kind != tuner.Infrastructure && f.Kind != tuner.Interrupted {
		what = "The control, which is the recipe as it stands, failed"
	}
	detail := explain(*f, tuner.Diagnose(j.Recipe, tuner.Change{}, *f, a.p.Knowledge))
	if t.Faults++; t.Faults >= maxFaults {
		t.close(store.ReasonInfrastructure, "%s, and %d jobs in a row are lost: %s", what, t.Faults, detail)
		t.cite(j, launch)
		return
	}
	t.NotBefore = a.now().Add(a.pace().retry << (2 * t.Faults))
	t.log("%s, so the job runs again: %s", what, detail)
}

// cite attaches a failed launch's log to the attempt's ending.
func (t *task) cite(j *store.Job, launch int) {
	if r := j.Status.Launches[launch]; t.Ending != nil {
		t.Ending.Log, t.Ending.Excerpt = r.Log, r.Failure.Excerpt
	}
}

// next sends the attempt back to preflight with a new candidate.
func (t *task) next(p store.Pending) {
	t.Next = &p
	t.stopJobs()
	t.move(store.Preflight, "Next candidate: %s. %s", p.Change, p.Note)
}

// blameless reports whether a failure says nothing of what was launched.
func blameless(f tuner.Failure, d tuner.Diagnosis) bool {
	return f.Kind == tuner.Infrastructure || f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped || d.Cause == tuner.CauseInfrastructure
}
