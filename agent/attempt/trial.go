package attempt

import (
	"cmp"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/layout"
)

// A trial sets a candidate against its control on one recipe: rounds until the judge is done. opening.go has the first.

const measuring = "Measuring the change against its control"

// longestPause is more than any pause between jobs, unless the clock has been set back.
const longestPause = 30 * time.Minute

// compareServers refuses a candidate that is not comparable with its control, or whose
// new image nothing would start, and notes what it takes from requests. A night's may take nothing.
func (a *Attempt) compareServers(c *store.Candidate, m tuner.Match) error {
	a.NoteServers(c, m)
	before, after := m.Control, m.Candidate
	if err := after.ImageUse.Check(a.World.Config.Runner.UsesContainers()); err != nil && after.Image != before.Image {
		return err
	}
	if proposed := len(a.Why) > 0; proposed {
		k := a.World.Knowledge
		hardware := knobs.SameGPUs(before, after, k)
		if a.Kind == store.KindChange && a.Asked.Image == "" && !m.Identical() {
			hardware = layout.Allowed(m)
		}
		if err := cmp.Or(hardware, knobs.SameService(before, after, k)); err != nil {
			return err
		}
	}
	c.Losses = list.AppendNew(c.Losses, knobs.ServiceLosses(before, after, a.World.Knowledge)...)
	cautions, err := knobs.Comparable(m, a.World.Knowledge)
	c.Cautions = list.AppendNew(c.Cautions, cautions...)
	return err
}

// forEachFree returns the first action that a recipe with no job under way calls for.
func (a *Attempt) forEachFree(next func(*store.Subject) Action) Action {
	if now := a.World.Now; now.Before(a.NotBefore) && a.NotBefore.Sub(now) <= longestPause {
		return Sleep{a.NotBefore}
	}
	for i := range a.Subjects {
		s := &a.Subjects[i]
		if slices.ContainsFunc(a.Jobs, func(j *store.Job) bool { return j.Open() && j.Recipe.Key == s.Recipe.Key }) {
			continue
		}
		if action := next(s); action != nil || a.Ending != nil {
			return action
		}
	}
	return nil
}

// nextJob is forEachFree, where a baseline in doubt comes first.
func (a *Attempt) nextJob(next func(*store.Subject) Action) Action {
	return a.forEachFree(func(s *store.Subject) Action {
		if a.doubts(*s) {
			return a.recheck(s)
		}
		return next(s)
	})
}

// canaryOrRound returns the next round. A candidate is blamed for a failure of no known cause only once the control is
// known to run, so if it has not, both are first started at the point where that struck.
func (a *Attempt) canaryOrRound(s *store.Subject) Action {
	c := a.Latest()
	t := c.Trial(s.Recipe.Key)
	if t == nil || t.Settled() || t.Alone || c.Failures == 0 || len(a.controls(s)) > 0 ||
		len(a.completed(t.Key, tuner.ForCanary))+len(a.completed(t.Key, tuner.ForProof)) > 0 {
		return a.nextRound(s)
	}
	point := costsOf(s).Cheapest(t.Control.Points).ID()
	for _, j := range a.Jobs {
		if j.Recipe.Key == t.Key && j.Failed() >= 0 && slices.Contains(tuner.IDs(t.Control.Points), j.Failure().Point) {
			point = j.Failure().Point
		}
	}
	return a.withinCapOrEnd(s, t, tuner.Job{Purpose: tuner.ForCanary, Launches: launchesOf(t, []tuner.PointID{point})})
}

// nextRound launches each side afresh, in alternating order and the candidate first.
func (a *Attempt) nextRound(s *store.Subject) Action {
	t := a.Latest().Trial(s.Recipe.Key)
	if t == nil || t.Settled() || t.Judgement == nil && !a.planProof(t) {
		return nil
	}
	done := a.completed(t.Key, tuner.ForProof)
	confirming := len(t.Whole) > 0
	eval := a.evaluates(s) && !confirming && (len(done) == 0 || t.Accuracy != nil && t.Accuracy.WantsEval())
	points := nextPoints(t)
	if eval && s.Recipe.LaunchPerPoint {
		points = tuner.IDs(t.Control.Points) // its evaluations belong to points, and all must be run again
	}
	launches := launchesOf(t, points)
	for i := range launches {
		launches[i].Points = judge.EndsFirst(launches[i].Points)
		launches[i].Smoke = t.Differs() && !confirming
		launches[i].Eval = eval
	}
	if len(done) == 0 || done[len(done)-1].Launches[0].Arm == tuner.Control {
		slices.Reverse(launches)
	}
	job := tuner.Job{Purpose: tuner.ForProof, Launches: launches}
	if len(done) == 0 {
		a.open(s, t, &job)
	} else {
		a.shorten(s, t, &job)
	}
	return a.withinCapOrEnd(s, t, job)
}

func nextPoints(t *store.Trial) []tuner.PointID {
	switch {
	case t.Judgement == nil:
		return tuner.IDs(t.Control.Points)
	case len(t.Judgement.Next) == 0: // only the answers are still in question
		return replicated(t)
	default:
		return t.Judgement.Next
	}
}

// replicated lists the points that can be afforded more than once.
func replicated(t *store.Trial) []tuner.PointID {
	if len(t.Proof) > 0 {
		return t.Proof
	}
	return tuner.IDs(t.Control.Points)
}

// evaluates reports whether the recipe's eval runs. It is paid for only where
// accuracy is at stake; the smoke check costs next to nothing, and always runs.
func (a *Attempt) evaluates(s *store.Subject) bool { return a.Latest().Eval && s.Recipe.Eval }

// withinCapOrEnd asks for a job if the attempt's cap pays for it. Otherwise the trial ends with the rounds that it has.
func (a *Attempt) withinCapOrEnd(s *store.Subject, t *store.Trial, job tuner.Job) Action {
	run := Run{Subject: s, Job: &store.Job{Job: job}}
	left := report.GPUHours(a.Allowance())
	switch {
	case a.withinCap(run):
		return run
	case t.Judgement == nil:
		a.Close(store.ReasonBudgetExhausted, "The attempt's cap leaves %s, too little for its next job.", left)
	default:
		t.Capped = true
		a.Log("The attempt's cap leaves %s, too little for another round of %s", left, t.Key)
		a.Progress()
		a.judge(s, t)
	}
	return nil
}

// tookRound takes in a job that gave all its results.
func (a *Attempt) tookRound(s *store.Subject, j *store.Job) {
	a.Faults = 0
	if j.Purpose != tuner.ForProof {
		return
	}
	t := a.Latest().Trial(s.Recipe.Key)
	if a.judge(s, t); t.Judgement != nil {
		a.Log("%s after round %d: %s", t.Key, len(a.completed(t.Key, tuner.ForProof)), report.Estimate(t.Judgement.Gain))
	}
}

// results returns each side's launches in the latest candidate's complete rounds.
func (a *Attempt) results(key tuner.Key) (control, candidate []tuner.LaunchResult) {
	for _, j := range a.completed(key, tuner.ForProof) {
		for i, l := range j.Launches {
			if l.Arm == tuner.Control {
				control = append(control, j.Status.Launches[i])
			} else {
				candidate = append(candidate, j.Status.Launches[i])
			}
		}
	}
	return control, candidate
}

// judge brings a trial's verdict up to date with its rounds.
func (a *Attempt) judge(s *store.Subject, t *store.Trial) {
	policy := a.World.Config.Verdict
	control, candidate := a.results(t.Key)
	evidence := a.evidence(s, t)
	switch {
	case len(t.Whole) > 0:
		evidence.Final = t.Capped
		a.confirm(t, evidence, control, candidate)
		return
	case a.evaluates(s) || t.Alone:
		t.Accuracy = new(checkAccuracy(s.Recipe, t, control, candidate, policy))
	case t.Differs():
		t.Accuracy = new(judge.CheckSmoke(s.Recipe, control, candidate))
	}
	// The first round is the first that has timed every point. The choice rests
	// on cost and load alone, so the round's figures still count.
	if len(candidate) == 1 && !t.Capped {
		if plan := costsOf(s).PlanRepeats(t.Control.Points, asForTwoArms(t, a.share(t.Key))); plan.Fits {
			t.Proof = plan.Proof
		}
	}
	evidence.Proof = t.Proof
	evidence.Recheck = true
	evidence.Final = t.Capped || t.Unscored() && !t.Accuracy.Again
	t.Judgement = new(a.decide(t, evidence, control, candidate))
}

// endTrials stops what still runs, and reports whether the attempt is now judged.
func (a *Attempt) endTrials() bool {
	if a.StopJobs(); a.Running() {
		return false
	}
	a.Left = store.Progress{}
	a.Move(store.Judged, "%s", a.Latest().Decisive().Judgement.Why)
	return true
}

// reasonFor names the way in which a trial did not pass.
func reasonFor(t *store.Trial) store.Reason {
	switch j := t.Judgement; {
	case j.Verdict == tuner.Regressed || j.Verdict == tuner.Mixed:
		return store.ReasonRegressed
	case j.Verdict == tuner.Equivalent || j.Hopeless:
		return store.ReasonNoGain
	case t.Capped:
		return store.ReasonBudgetExhausted
	default:
		return store.ReasonInconclusive
	}
}
