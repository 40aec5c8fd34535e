package store

import (
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// poolDriftsAt is how many recipes in a row must drift the same way before their
// pool has. Fewer may each have a baseline that is out of date.
const poolDriftsAt = 3

// Drift is a run of recipes on one pool whose controls were off their baselines the same way.
// It keeps nights from paying, recipe by recipe, to learn that a whole pool has moved.
type Drift struct {
	Pool    string            `json:"pool"`
	Recipes []tuner.Key       `json:"recipes"` // the last few
	Gap     policies.Fraction `json:"gap"`     // of the latest
	Night   NightID           `json:"night"`   // of the latest
}

// Drifted returns the drift of some recipes' pool, if the whole pool has moved.
func (c Control) Drifted(recipes []tuner.Recipe) (Drift, bool) {
	for _, d := range c.Drifts {
		if len(d.Recipes) >= poolDriftsAt && slices.ContainsFunc(recipes, func(r tuner.Recipe) bool { return r.Pool == d.Pool }) {
			return d, true
		}
	}
	return Drift{}, false
}

// ClearDrift forgets a pool's drift, and returns it.
func (tx *Tx) ClearDrift(pool string) (was Drift) {
	control := tx.Control()
	if i := slices.IndexFunc(control.Drifts, func(d Drift) bool { return d.Pool == pool }); i >= 0 {
		was = control.Drifts[i]
		control.Drifts = slices.Delete(control.Drifts, i, i+1)
		tx.PutControl(control)
	}
	return was
}

// CountDrift counts a recipe's drift against its pool.
func (tx *Tx) CountDrift(r tuner.Recipe, gap policies.Fraction, night NightID) {
	was := tx.ClearDrift(r.Pool)
	if (was.Gap > 0) != (gap > 0) {
		was.Recipes = nil
	}
	recipes := list.AppendNew(was.Recipes, r.Key)
	control := tx.Control()
	control.Drifts = append(control.Drifts, Drift{Pool: r.Pool, Recipes: recipes[max(len(recipes)-poolDriftsAt, 0):], Gap: gap, Night: night})
	tx.PutControl(control)
}
