package attempt

import (
	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// check judges someone else's commit against the one that it grew from. It repairs nothing, and opens nothing.
type check struct{}

func (check) prepare(a *Attempt) Action {
	order := a.order()
	order.Head = a.Head
	order.Branch = a.BaseBranch
	if p := a.Pull; p != nil {
		order.Link = seam.PullLink{Number: p.Number, URL: p.URL}
	}
	return order
}

func (k check) begin(a *Attempt, p Prepared) {
	c := store.Candidate{
		Pending:  store.Pending{Origin: store.FromRequest},
		Base:     a.Base,
		Commit:   p.Commit,
		Diff:     p.Diff,
		Cautions: p.Cautions,
		Eval:     true, // a commit may change more than its flags show, such as the model or a script
	}
	if a.mayBegin() {
		for _, s := range a.Subjects {
			after := p.After[s.Recipe.Key]
			// A verdict on the rest would be read as one on the whole pull request.
			if err := a.compareServers(&c, s.Recipe, after); err != nil {
				a.Finish(store.Checked, "The pull request is not measured. In %s, %v.", after.Key, err)
			}
			k.addTrial(a, &c, s.Recipe, after, p.memory(s.Recipe.Key))
		}
	}
	if len(c.Trials) == 0 {
		a.Finish(store.Checked, "The pull request changes no point that its base has too, so there is nothing to compare.")
	}
	if a.Ending == nil {
		a.start(c)
	} else if c.Commit != "" {
		c.Trials = nil
		a.Candidates = append(a.Candidates, c) // for what lint found
	}
}

func (check) addTrial(a *Attempt, c *store.Candidate, before, after tuner.Recipe, m store.Memory) {
	points := tuner.Pick(before.Points, tuner.IDs(after.Points))
	if len(points) == 0 {
		c.Cautions = append(c.Cautions, string(before.Key)+" keeps none of its points, so it is not measured.")
		return
	}
	change := tuner.Difference(before, after, points)
	t := store.Trial{
		Key:         before.Key,
		Control:     tuner.Side{Commit: c.Base, Image: before.Image, Points: points},
		Candidate:   tuner.Side{Commit: c.Commit, Image: after.Image, Points: points},
		Fingerprint: after.Fingerprint,
		Goal:        tuner.MustGain,
		Tries:       m.Tries(before, change),
	}
	if change.Image != "" {
		t.Goal = tuner.MustNotHarm
	}
	cautions, err := knobs.Vet(before, change, a.World.Knowledge)
	if err != nil {
		cautions = append(cautions, err.Error())
	}
	c.Cautions = list.AppendNew(c.Cautions, cautions...)
	c.Change = c.Change.With(change)
	c.Trials = append(c.Trials, t)
}

// measure goes on until every recipe has its verdict, since the author is owed them all.
func (check) measure(a *Attempt) Action {
	switch {
	case !a.checkBaseline(store.Measuring, measuring):
	case a.baselineInDoubt() || !a.Latest().Settled():
		return a.nextJob(a.canaryOrRound)
	case a.endTrials():
		a.rememberTries()
	}
	return nil
}

func (check) settle(a *Attempt, s *store.Subject, j *store.Job) {
	if j.Complete() {
		a.tookRound(s, j)
	} else if a.candidateFailed(s, j) {
		a.incompatible(j, "")
	}
}

func (check) conclude(a *Attempt) Action {
	if t := a.Latest().Decisive(); t.Inaccurate() || t.Unscored() || t.Doubted() {
		a.Finish(store.Checked, "%s %s", t.Accuracy.Why, t.Judgement.Why)
	} else {
		a.Finish(store.Checked, "%s", t.Judgement.Why)
	}
	return nil
}
