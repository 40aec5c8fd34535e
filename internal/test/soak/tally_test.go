package soak

import (
	"math"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// tally is what the nights came to, against the truth.
type tally struct {
	counted                                    map[store.ID]bool
	trueWins, falseWins, harmless, regressions int
	gpuHours                                   policies.GPUHours
	endings                                    map[string]int
}

// count takes in the attempts that are over, before retention deletes them, and at last all the others.
func (w *world) count(t *tally, last bool) {
	w.View(func(tx *store.Tx) {
		live := tx.Live()
		for s := range tx.Summaries() {
			if t.counted[s.ID] || !last && slices.Contains(live, s.ID) {
				continue
			}
			t.counted[s.ID] = true
			t.gpuHours += s.Cost
			t.endings[strings.TrimSpace(string(s.State)+" "+string(s.Reason))]++
			a := tx.Attempt(s.ID)
			if reviewed := slices.ContainsFunc(tx.Events(s.ID, 0), func(e store.Event) bool { return e.State == store.InReview }); reviewed && a.Latest().Passed() {
				w.weigh(t, a)
			}
		}
	})
}

// weigh holds a candidate that was put up for review against the truth. A loss
// of just its margin counts as a regression, though the policy allows it.
func (w *world) weigh(t *tally, a *store.Attempt) {
	const rounding = 1e-9
	c, policy := a.Latest(), w.Config.Verdict
	for _, o := range c.Trials {
		at := func(commit tuner.Commit) tuner.Recipe {
			recipes := w.Cluster.Recipes(commit)
			return recipes[slices.IndexFunc(recipes, func(r tuner.Recipe) bool { return r.Key == o.Key })]
		}
		mean, worst := 1.0, math.Inf(1)
		for _, p := range o.Control.Points {
			ratio := w.speed(at(c.Commit), p) / w.speed(at(o.Control.Commit), p)
			mean, worst = mean*math.Pow(ratio, 1/float64(len(o.Control.Points))), min(worst, ratio)
		}
		switch {
		case 1-mean > float64(policy.MaxLoss)-rounding || 1-worst > float64(policy.MaxPointLoss)-rounding:
			t.regressions++
			w.t.Logf("attempt %s let a regression through: %.3f on average, %.3f at worst", a.ID, mean, worst)
		case o.Judgement.Verdict != tuner.Improved:
			t.harmless++
		case mean > 1.001:
			t.trueWins++
		default:
			t.falseWins++
			w.t.Logf("attempt %s claims a gain that is not there: %s", a.ID, o.Judgement.Why)
		}
	}
}
