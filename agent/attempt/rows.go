package attempt

import (
	"slices"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/layout"
)

// A change may alter a recipe's rows, or add a recipe. A new recipe's trial is its sibling's, whose candidate it is.

// candidateOf returns what a change has made of a subject, or has added beside it.
func candidateOf(s store.Subject, p Prepared) (tuner.Recipe, bool) {
	key := s.Recipe.Key
	if add := p.Change.New; add != nil {
		key = add.Key
	}
	after, affected := p.After[key]
	return after, affected && (key != s.Recipe.Key || after.Fingerprint != s.Recipe.Fingerprint)
}

// statesRows reports whether a recipe's layout is in its rows, and so may differ from load to load.
func statesRows(r tuner.Recipe) bool { return r.Benchmark && !r.Resizable }

// settingsOf returns a change less what it does to a recipe's rows.
func settingsOf(r tuner.Recipe, c tuner.Change) tuner.Change {
	if statesRows(r) {
		_, c = layout.Split(r.Points, c)
	}
	c.Rows = nil
	return c
}

// provable refuses a match that no measurement could pass.
func provable(m tuner.Match, c tuner.Change) error {
	switch {
	case len(m.Pairs) == 0:
		return input.Errorf("none of its loads gives a whole number of users on the new GPUs; list heavier ones first")
	case len(m.Lost) > 0 && len(c.Rows) > 0:
		return input.Errorf("it leaves no point with the workload and users per GPU of %s, and a lost point rules out "+
			"a pass; "+
			"keep one, or drop it with nightjar edit", m.Lost[0].ID())
	default:
		return nil
	}
}

// pairRows gives a trial whose sides differ in their points, or in their recipe, the pairs that are in question.
func pairRows(t *store.Trial, m tuner.Match, own tuner.Change) {
	if rest := settingsOf(m.Control, own); !m.New() {
		m.Pairing = layout.Touched(m.Pairing, func(p tuner.Point) bool {
			return !rest.Empty() && rest.Alters(m.Control, m.Candidate, p)
		})
		if rest.Empty() && !m.Moved() { // a wider range has nothing to gain at the points that pair
			t.Goal = tuner.MustNotHarm
		}
	}
	pairSides(t, m)
	t.Control.Recipe = nil // the subject itself
	t.Candidate.Recipe = m.Candidate.Outline()
}

// isAddition reports whether a trial's candidate is a new recipe.
func isAddition(t *store.Trial) bool {
	return t.Candidate.Recipe != nil && t.Candidate.Recipe.Key != t.Key
}

// owesRows reports whether a candidate that passes so far has added points that are yet to be run.
func (a *Attempt) owesRows() bool {
	c := a.Latest()
	return len(c.Change.Rows) > 0 && c.MeetsGoal() && slices.ContainsFunc(c.Trials, owesRange)
}

// rowsFail ends a candidate with an added point that does not run, or that only adds points behind the frontier.
func (a *Attempt) rowsFail() bool {
	c := a.Latest()
	for _, t := range c.Trials {
		if len(c.Change.Rows) == 0 || !c.MeetsGoal() || len(t.Pairing.Added) == 0 {
			continue
		}
		standing := func(s tuner.Standing) int {
			return slices.IndexFunc(t.Judgement.Added, func(u tuner.Unpaired) bool { return u.Standing == s })
		}
		if i := standing(tuner.Unmeasured); i >= 0 {
			a.lose(store.ReasonInconclusive, "The added point %s has no result.", t.Judgement.Added[i].Point.ID())
			return true
		}
		if t.Goal == tuner.MustNotHarm && c.Change.Image == "" && standing(tuner.OnFrontier) < 0 {
			a.lose(store.ReasonNoGain, "No added point is shown to be on the frontier.")
			return true
		}
	}
	return false
}

// tryRows proves a change of layout again at fewer of its loads, and reports whether it can.
func (a *Attempt) tryRows(r tuner.Recipe, narrowed tuner.Change, note string) bool {
	if !statesRows(r) || !settingsOf(r, a.Latest().Change).Empty() ||
		len(a.candidatesFrom(store.FromNarrowing)) >= maxNarrowings {
		return false
	}
	a.tryNext(store.Pending{Change: narrowed, Origin: store.FromNarrowing, Note: note})
	return true
}

// narrowRows gives a layout that crosses the recipe's own only the loads where it wins.
func (a *Attempt) narrowRows(t *store.Trial) {
	r := a.Subject(t.Key).Recipe
	narrowed, ok := layout.WhereItWins(r, *t.Judgement)
	if !ok || !a.tryRows(r, narrowed, "The layouts cross, so each keeps the loads where it wins, and that is "+
		"proved again.") {
		a.lose(store.ReasonRegressed, "%s", t.Judgement.Why)
	}
}

// backOff gives a layout that fails under some load only the lighter ones, and reports whether it has any.
func (a *Attempt) backOff(s *store.Subject, j *store.Job) bool {
	narrowed, ok := layout.Below(s.Recipe, a.Latest().Trial(s.Recipe.Key).Pairing.Pairs, j.Failure().Point)
	return ok && a.tryRows(s.Recipe, narrowed,
		"The layout fails at "+string(j.Failure().Point)+", so it is tried at lighter loads only.")
}
