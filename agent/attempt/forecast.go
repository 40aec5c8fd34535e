package attempt

import (
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// roundsExpected is what a forecast assumes of a proof that has not said more.
const roundsExpected = 3

// forecast estimates the work left until a verdict.
func (a *Attempt) forecast() {
	if a.Ending != nil {
		return
	}
	var left cost.Estimate
	known := true
	for i := range a.Subjects {
		s := &a.Subjects[i]
		known = known && costsOf(s).Known()
		left = left.Plus(a.remaining(s))
	}
	a.Left = store.Progress{Measurements: left.Measurements}
	if known {
		a.Left.Until = a.World.Now.Add(left.Time)
	}
}

func (a *Attempt) remaining(s *store.Subject) cost.Estimate {
	costs := costsOf(s)
	c := a.Latest()
	if c == nil {
		whole := costs.Launch(s.Recipe.Points, false)
		launches := 0
		if a.Search != nil && whole.Measurements > 0 {
			launches = max(a.Search.Budget-a.Measurements, 0) / whole.Measurements
		}
		return whole.Times(launches + 2*roundsExpected)
	}
	t := c.Trial(s.Recipe.Key)
	if t == nil || t.Settled() {
		return cost.Estimate{}
	}
	rounds := max(roundsExpected-len(a.completed(t.Key, tuner.ForProof)), 1)
	return costs.Round(tuner.Pick(t.Control.Points, nextPoints(t)), false).Times(rounds)
}
