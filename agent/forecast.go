package agent

import (
	"nightjar/store"
	"nightjar/tuner"
)

// roundsExpected is what a forecast assumes of a proof that has not said more.
const roundsExpected = 3

// forecast estimates the work left until a verdict.
func (a *Agent) forecast(t *task) {
	var left tuner.Cost
	known := true
	for i := range t.Subjects {
		s := &t.Subjects[i]
		known = known && costsOf(s).Known()
		left = left.Plus(remaining(t, s))
	}
	t.Left = store.Progress{Measurements: left.Measurements}
	if known {
		t.Left.Until = a.now().Add(left.Time)
	}
}

func remaining(t *task, s *store.Subject) tuner.Cost {
	costs, key := costsOf(s), s.Recipe.Key
	c := t.Latest()
	if c == nil {
		sweep := costs.Launch(s.Recipe.Points, false)
		sweeps := 0
		if t.Search != nil && sweep.Measurements > 0 {
			sweeps = max(t.Search.Budget-t.Measurements, 0) / sweep.Measurements
		}
		return sweep.Times(sweeps + 2*roundsExpected)
	}
	o := c.Outcome(key)
	if o == nil || o.Settled() {
		return tuner.Cost{}
	}
	points := o.Points
	if o.Judgement != nil && len(o.Judgement.Next) > 0 {
		points = tuner.Pick(points, o.Judgement.Next)
	}
	return costs.Round(points, false).Times(max(roundsExpected-len(t.completed(key, tuner.ForProof)), 1))
}
