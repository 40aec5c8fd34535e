package attempt

import (
	"fmt"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// repair follows a candidate that does not run with the next one to try: the
// remedy of its failure's signature, the flags that came with its image, or the
// advisor's idea, in that order.
func (a *Attempt) repair(s *store.Subject, j *store.Job) {
	c := a.Latest()
	d := a.diagnose(s, c.Change, j.Failure())
	next := store.Pending{Origin: store.FromRepair, Signature: d.Signature, Deferred: c.Deferred, Over: c.Over}
	repairs := a.repairs()
	// A memory fraction may move twice; a failure that outlasts that is not being mended.
	repeated := len(list.Filter(repairs, func(c store.Candidate) bool { return c.Signature == d.Signature })) >= 2
	switch {
	case len(repairs) >= a.World.Config.Tuning.MaxRepairs:
		a.giveUp(j)
	case d.Cause == knobs.CauseRepairable && !repeated && a.untried(d.Repair):
		next.Change = d.Repair
		next.Note = fmt.Sprintf("The launch failed because %s, so Nightjar %s.", d.Why, d.Remedy)
		a.tryNext(next)
	case c.Over == 0 && !c.Deferred.Empty():
		next.Change = c.Change.With(c.Deferred)
		next.Deferred = tuner.Change{}
		next.Note = "The image does not run without the flags that came with it, so they are judged together."
		a.tryNext(next)
	default:
		c.FailedJob = j.Seq
		if d.Cause != knobs.CauseUnknown {
			a.lastRepairs(nil)
		}
	}
}

// askForRepair puts a failure that matched no signature to the advisor.
func (a *Attempt) askForRepair() Action {
	c := a.Latest()
	j := a.Jobs[c.FailedJob-1]
	return Consult{seam.Question{Recipe: j.Recipe, Change: c.Change, Failure: new(j.Failure())}}
}

// lastRepairs tries the advisor's changes, and then gives up.
func (a *Attempt) lastRepairs(advice []tuner.Change) {
	c := a.Latest()
	j := a.Jobs[c.FailedJob-1]
	c.FailedJob = 0
	next := store.Pending{Origin: store.FromRepair, Deferred: c.Deferred, Over: c.Over}
	for _, idea := range advice {
		kept, err := knobs.Keep(j.Recipe, c.Change, c.Change.With(idea), a.World.Knowledge)
		if next.Change = kept; err == nil && a.untried(kept) {
			next.Note = "No signature matched the log; the advisor suggested this."
			a.tryNext(next)
			return
		}
	}
	a.giveUp(j)
}

func (a *Attempt) giveUp(j *store.Job) {
	afterword := ""
	if a.diagnose(a.Subject(j.Recipe.Key), a.Latest().Change, j.Failure()).Cause == knobs.CauseRepairable {
		afterword = fmt.Sprintf(" Nightjar gives up after %s.", report.Count(len(a.repairs()), "repair"))
	}
	a.incompatible(j, afterword)
}

func (a *Attempt) repairs() []store.Candidate { return a.candidatesFrom(store.FromRepair) }

func (a *Attempt) candidatesFrom(origin store.Origin) []store.Candidate {
	return list.Filter(a.Candidates, func(c store.Candidate) bool { return c.Origin == origin })
}

func (a *Attempt) untried(change tuner.Change) bool {
	return !change.Empty() &&
		!slices.ContainsFunc(a.Candidates, func(c store.Candidate) bool { return c.Change.String() == change.String() })
}
