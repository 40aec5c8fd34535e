package agent

import (
	"cmp"
	"context"
	"slices"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// calibrationRounds gives the noise memory twice as many launches.
const calibrationRounds = 4

// measure gives each recipe its next job, until every verdict stands or one
// has sunk the candidate.
func (a *Agent) measure(ctx context.Context, t *task) error {
	if !a.validate(t) {
		return nil
	}
	c := t.Latest()
	if c != nil && decided(t, c) {
		if t.stopJobs(); !t.running() {
			t.Left = store.Progress{}
			t.move(store.Judged, "%s", c.Decisive().Judgement.Why)
			a.record(t)
		}
		return nil
	}
	if now := a.now(); now.Before(t.NotBefore) && t.NotBefore.Sub(now) <= maxBackoff {
		t.again(t.NotBefore)
		return nil
	}
	for i := range t.Subjects {
		s := &t.Subjects[i]
		if t.runningOn(s.Recipe.Key) || t.Ending != nil || t.State == store.Preflight {
			continue
		}
		var err error
		switch {
		case s.Baseline.State == tuner.BaselineDoubtful && t.heedsDrift():
			err = a.recheck(t, s)
		case c == nil:
			err = a.search(ctx, t, s)
		default:
			err = a.prove(t, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decided reports whether further rounds could not change what happens next.
func decided(t *task, c *store.Candidate) bool {
	if t.heedsDrift() && slices.ContainsFunc(t.Subjects, func(s store.Subject) bool { return s.Baseline.State == tuner.BaselineDoubtful }) {
		return false
	}
	all := true
	for _, o := range c.Outcomes {
		if o.Sunk() && t.Kind.Proposes() {
			return true
		}
		all = all && o.Settled()
	}
	return all
}

// prove submits a recipe's canary, or else its next round.
func (a *Agent) prove(t *task, s *store.Subject) error {
	c := t.Latest()
	o := c.Outcome(s.Recipe.Key)
	if o == nil || o.Settled() {
		return nil
	}
	var j *store.Job
	switch {
	case t.Kind != store.KindCalibration && len(t.completed(o.Key, tuner.ForCanary)) == 0 && !t.sparesCanary():
		j = canary(t, s, o)
	case o.Judgement == nil && !a.planProof(t, s, o):
		return nil
	default:
		j = round(t, s, o)
	}
	if !a.withinCap(t, s, j) {
		if o.Judgement == nil {
			t.close(store.ReasonBudgetExhausted, "The attempt's cap leaves %s, too little for its next job.", report.GPUHours(a.allowance(t)))
			return nil
		}
		o.Capped, t.moved = true, true
		t.log("The attempt's cap leaves %s, too little for another round of %s", report.GPUHours(a.allowance(t)), o.Key)
		a.judge(t, s, true)
		return nil
	}
	return a.submit(t, s, j)
}

// planProof decides which points are replicated, or closes the attempt if no verdict fits its cap.
func (a *Agent) planProof(t *task, s *store.Subject, o *store.Outcome) bool {
	costs, limit := costsOf(s), a.share(t, o.Key)
	if len(t.completed(o.Key, tuner.ForCanary)) > 0 {
		limit += costs.Canary(o.Points).GPUHours // the plan includes it
	}
	plan := costs.PlanProof(o.Points, t.Latest().Eval, limit)
	if !plan.Fits {
		t.close(store.ReasonBudgetExhausted, "A verdict on %s needs at least %s, and the attempt's cap leaves %s for it.",
			o.Key, report.GPUHours(plan.Cost.GPUHours), report.GPUHours(limit))
		return false
	}
	if !slices.Equal(o.Proof, plan.Proof) {
		o.Proof, t.dirty = plan.Proof, true
	}
	return true
}

// arms returns a launch of each arm on the same points.
func arms(t *task, s *store.Subject, o *store.Outcome, points []tuner.Point) (control, candidate tuner.Launch) {
	c := t.Latest()
	control = tuner.Launch{Arm: tuner.Control, Commit: c.Control, Image: s.Recipe.Image, Points: points}
	if c.Over > 0 {
		control.Image = cmp.Or(t.Candidates[c.Over-1].Change.Image, control.Image)
	}
	return control, tuner.Launch{Arm: tuner.Candidate, Commit: c.Commit, Image: o.Image, Points: points}
}

func canary(t *task, s *store.Subject, o *store.Outcome) *store.Job {
	control, candidate := arms(t, s, o, []tuner.Point{costsOf(s).Cheapest(o.Points)})
	launches := []tuner.Launch{candidate}
	// A candidate is blamed for a failure only once the control is known to run.
	if t.Latest().Failures > 0 && len(controls(t, s)) == 0 {
		launches = []tuner.Launch{control, candidate}
	}
	return &store.Job{Job: tuner.Job{Purpose: tuner.ForCanary, Launches: launches}}
}

func round(t *task, s *store.Subject, o *store.Outcome) *store.Job {
	done := len(t.completed(o.Key, tuner.ForProof))
	eval := evaluates(t, s) && (done == 0 || o.Accuracy != nil && o.Accuracy.WantsEval())
	points := o.Points
	switch {
	case o.Judgement == nil:
	case eval && s.Recipe.LaunchPerPoint: // its evaluations belong to points, and all must be run again
	case len(o.Judgement.Next) == 0: // only the answers are still in question
		points = tuner.Pick(points, orAll(o.Proof, points))
	default:
		points = tuner.Pick(points, o.Judgement.Next)
	}
	control, candidate := arms(t, s, o, points)
	launches := []tuner.Launch{control, candidate}
	for i := range launches {
		launches[i].Smoke = t.Kind != store.KindCalibration
		launches[i].Eval = eval
	}
	if done%2 == 1 {
		slices.Reverse(launches)
	}
	return &store.Job{Job: tuner.Job{Purpose: tuner.ForProof, Launches: launches}}
}

// proofs returns each arm's results in the latest candidate's complete rounds.
func proofs(t *task, key tuner.Key) (control, candidate []tuner.LaunchResult) {
	for _, j := range t.completed(key, tuner.ForProof) {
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

// evaluates reports whether the recipe's eval runs. It is paid for only where
// accuracy is at stake; the smoke check costs next to nothing, and always runs.
func evaluates(t *task, s *store.Subject) bool {
	return t.Kind != store.KindCalibration && t.Latest().Eval && s.Recipe.Eval
}

// judge brings a recipe's verdict up to date with its rounds.
func (a *Agent) judge(t *task, s *store.Subject, final bool) {
	c, policy := t.Latest(), a.p.Config.Verdict
	o := c.Outcome(s.Recipe.Key)
	control, candidate := proofs(t, o.Key)
	switch {
	case evaluates(t, s):
		o.Accuracy = new(tuner.CheckAccuracy(s.Recipe, control, candidate, policy))
	case t.Kind != store.KindCalibration:
		o.Accuracy = new(tuner.CheckSmoke(s.Recipe, control, candidate))
	}
	// The first round is the first that has timed every point. The choice rests
	// on cost and load alone, so the round's figures still count.
	if len(control) == 1 && !final {
		if plan := costsOf(s).PlanRepeats(o.Points, a.share(t, o.Key)); plan.Fits {
			o.Proof = plan.Proof
		}
	}
	trial := tuner.Trial{
		Points: o.Points, Goal: o.Goal, Policy: policy, Noise: s.Noise, Tries: o.Tries, Proof: o.Proof, Recheck: true,
		Final: final || o.Unscored() && !o.Accuracy.Again,
	}
	for i := range control {
		trial.Rounds = append(trial.Rounds, tuner.Round{Control: byPoint(control[i].Measurements), Candidate: byPoint(candidate[i].Measurements)})
	}
	j := tuner.Judge(trial)
	if t.Kind == store.KindCalibration {
		j.Next = nil
		if len(trial.Rounds) < calibrationRounds {
			j.Next = orAll(o.Proof, o.Points)
		}
	}
	o.Judgement = &j
	if !final {
		t.log("%s after round %d: %s", o.Key, len(trial.Rounds), report.Estimate(j.Gain))
	}
}

func orAll(ids []tuner.PointID, points []tuner.Point) []tuner.PointID {
	if len(ids) > 0 {
		return ids
	}
	return tuner.IDs(points)
}
