package judge

import (
	"math"
	"slices"

	"nightjar/tuner"
)

// Narrow limits a mixed change to where it gains: the allowed condition that keeps
// the most gain and no point that was harmed. The result is a new candidate, and
// needs a proof of its own.
func Narrow(r tuner.Recipe, c tuner.Change, j tuner.Judgement, allowed func(tuner.Condition) bool) (tuner.Change, bool) {
	c, ok := tuner.Conditional(r, c)
	if !ok {
		return tuner.Change{}, false
	}
	var best tuner.Condition
	most := 0.0
	for _, when := range tuner.Conditions(r.Points) {
		when = tuner.Tightened(c.When, when)
		gain, kept := 0.0, 0
		for _, p := range j.Points {
			if when.Holds(p.Point) {
				gain += worth(p)
				kept++
				if sharesBrokenTail(p, j) {
					gain = math.Inf(-1)
				}
			}
		}
		if kept < len(j.Points) && gain > most && allowed(when) {
			best, most = when, gain
		}
	}
	if best == nil {
		return tuner.Change{}, false
	}
	c.When = best
	return c, true
}

// worth is what a point adds to a narrowed change.
func worth(p tuner.PointResult) float64 {
	lost := p.Gain == nil || p.Gain.High != nil && *p.Gain.High < 0
	if lost || slices.ContainsFunc(p.Guards, func(g tuner.Guard) bool { return g.State == tuner.GuardBroken }) {
		return math.Inf(-1)
	}
	return float64(p.Gain.Value)
}

// sharesBrokenTail reports a point whose tail grew at least half as much as one
// that broke its guard. With few requests its own guard would not say so.
func sharesBrokenTail(p tuner.PointResult, j tuner.Judgement) bool {
	tails := slices.Concat(tailFamilies...)
	return slices.ContainsFunc(j.Points, func(other tuner.PointResult) bool {
		return slices.ContainsFunc(other.Guards, func(g tuner.Guard) bool {
			control, candidate, ok := armPair{control: p.Control, candidate: p.Candidate}.readings(g.Metric)
			broken := g.State == tuner.GuardBroken && g.Limit == 0 && slices.Contains(tails, g.Metric)
			return ok && broken && math.Log(candidate/control) >= math.Log1p(-float64(g.Change.Value))/2
		})
	})
}
