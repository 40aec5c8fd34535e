package attempt

import (
	"slices"
	"strings"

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
	order.From = a.From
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
		for _, m := range p.Matches {
			// A verdict on the rest would be read as one on the whole change.
			if err := a.compareServers(&c, m); err != nil {
				a.Finish(store.Checked, "The change is not measured. In %s, %v.", m.Candidate.Key, err)
			}
			k.addTrial(a, &c, m, p.memory(m.Candidate.Key))
		}
	} else if a.Ending == nil {
		return // another attempt holds a recipe
	}
	if len(c.Trials) == 0 {
		a.Finish(store.Checked, "The change adds or alters no recipe that can be measured, so there is nothing to compare.")
	}
	if a.Ending == nil {
		a.start(c)
	} else if c.Commit != "" {
		c.Trials = nil
		a.Candidates = append(a.Candidates, c) // for what lint found
	}
}

func (check) addTrial(a *Attempt, c *store.Candidate, m tuner.Match, memory store.Memory) {
	before, after := m.Control, m.Candidate
	if !after.Runnable() {
		a.Finish(store.Checked, "The change is not measured. %s cannot be run: %s.",
			after.Key, strings.Join(after.Problems, "; "))
		return
	}
	t := NewCheckTrial(m, c.Base, c.Commit)
	if t.Alone {
		c.Trials = append(c.Trials, t)
		return
	}
	change := tuner.Difference(before, after, m.Pairs)
	t.Tries = memory.Tries(m.Subject(), change)
	// A change that only widens the range has nothing to gain at the points that pair.
	if widens := change.Empty() && !m.Moved() && len(m.Added) > 0; change.Image != "" && !m.New() || widens {
		t.Goal = tuner.MustNotHarm
	}
	// The difference between two layouts or two recipes is no edit of the first.
	if !m.Moved() || after.Resizable {
		cautions, err := knobs.Vet(before, change, a.World.Knowledge)
		if err != nil {
			cautions = append(cautions, err.Error())
		}
		c.Cautions = list.AppendNew(c.Cautions, cautions...)
	}
	c.Change = c.Change.With(change)
	c.Trials = append(c.Trials, t)
}

// measure goes on until every recipe has its verdict, since the author is owed them all.
func (check) measure(a *Attempt) Action {
	switch {
	case !a.checkBaseline(store.Measuring, measuring):
	case a.baselineInDoubt() || !a.Latest().Settled():
		return a.nextJob(a.canaryOrRound)
	case slices.ContainsFunc(a.Latest().Trials, owesRange):
		if action := a.forEachFree(a.measureRange); action != nil || a.Running() {
			return action
		}
		a.Progress()
	case a.endTrials():
		a.rememberTries()
	}
	return nil
}

func (check) settle(a *Attempt, s *store.Subject, j *store.Job) {
	switch {
	case j.Purpose == tuner.ForRange:
		a.tookRange(s, j)
	case j.Complete():
		a.tookRound(s, j)
	case a.candidateFailed(s, j):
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
