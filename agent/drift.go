package agent

import (
	"cmp"
	"fmt"
	"slices"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// This file keeps nights from paying, recipe by recipe, to learn that a whole pool has moved.

// poolDriftsAt is how many recipes in a row must drift the same way. Fewer may
// each have a baseline that is out of date.
const poolDriftsAt = 3

// noteBaseline counts a drift against the recipe's pool, and clears the count when a control holds.
func (t *task) noteBaseline(s *store.Subject) {
	b, r, night := s.Baseline, s.Recipe, t.Night
	if b.State != tuner.BaselineHeld && (b.State != tuner.BaselineDrift || b.Gap == nil || !t.heedsDrift()) {
		return
	}
	t.also(func(tx *store.Tx) {
		control := tx.Control()
		d := driftOf(control, r)
		control.Drifts = slices.DeleteFunc(control.Drifts, func(d store.Drift) bool { return d.Pool == r.Pool })
		if b.State == tuner.BaselineDrift {
			if (d.Gap > 0) != (*b.Gap > 0) {
				d.Recipes = nil
			}
			recipes := appendNew(d.Recipes, r.Key)
			control.Drifts = append(control.Drifts, store.Drift{Pool: r.Pool, Recipes: recipes[max(len(recipes)-poolDriftsAt, 0):], Gap: *b.Gap, Night: night})
		}
		tx.PutControl(control)
	})
}

func driftOf(control store.Control, r tuner.Recipe) store.Drift {
	if i := slices.IndexFunc(control.Drifts, func(d store.Drift) bool { return d.Pool == r.Pool }); i >= 0 {
		return control.Drifts[i]
	}
	return store.Drift{}
}

// drifted returns the drift of a proposal's pool, if the whole pool has moved.
func drifted(control store.Control, p Proposal) (store.Drift, bool) {
	for _, r := range p.Recipes {
		if d := driftOf(control, r); len(d.Recipes) >= poolDriftsAt {
			return d, true
		}
	}
	return store.Drift{}, false
}

func describeDrift(d store.Drift) string {
	return fmt.Sprintf("The last %d recipes measured on %s were off their baselines, the latest by %s. A night tries one recipe there at a time, and stops at the first that is still off.",
		len(d.Recipes), cmp.Or(d.Pool, "the runner"), report.Percent(d.Gap))
}

// probing reports whether an attempt is about to show how a pool stands.
func (a *Agent) probing(pool string) bool {
	inPool := func(key tuner.Key) bool {
		r, ok := a.base.recipe(key)
		return ok && r.Pool == pool
	}
	return slices.ContainsFunc(a.tasks, func(t *task) bool {
		return t.Kind.Proposes() && slices.Contains([]store.State{store.Proposed, store.Preflight, store.Baseline}, t.State) && slices.ContainsFunc(t.Recipes(), inPool)
	})
}
