package search

import (
	"iter"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/tuner"
	"nightjar/tuner/search/bayes"
)

const (
	// breachCost is what a unit of a broken guard costs in gain while climbing.
	breachCost = 20
	// earned is how many standard deviations from zero a part's gain must be to
	// stay in the winner, and leastShare the share of the whole gain.
	earned     = 2.8
	leastShare = 0.008
	// earnedIfLive takes the place of earned for a knob that does something.
	earnedIfLive = 0.6
	// idlePrice is the share of its gain that a change is made worse by holding
	// a knob that does nothing.
	idlePrice = 0.12
	// beyondDoubt is the evidence from which a part needs no further measurement.
	beyondDoubt = 6
	// A condition complicates a recipe, so it must add this share to the gain.
	conditionShare = 0.08
)

// choice is a change that could be proved: a combination within a scope.
type choice struct {
	x     combo
	scope int
}

// gain returns a choice's mean gain over all the recipe's points.
func (b *posterior) gain(c choice) float64 {
	together, sum := b.gains.together(c.x), 0.0
	for _, p := range b.scopes[c.scope].points {
		sum += together + b.gains.apart(c.x, p) - b.gains.home[p]
	}
	return sum / float64(len(b.points))
}

// over returns the terms whose sum is how much one choice gains over another.
func (b *posterior) over(c, d choice) bayes.Vector {
	dense := make([]float64, len(b.gains.Mean))
	var v bayes.Vector
	add := func(x combo, points []int, sign float64) {
		for _, t := range b.gains.pairTerms(v[:0], x) {
			dense[t.Feature] += sign * t.Value * float64(len(points))
		}
		for k, level := range x {
			if c.scope == d.scope && c.x[k] == d.x[k] {
				continue
			}
			for _, p := range points {
				v = b.gains.knobTerms(v[:0], k, level, p)
				for _, t := range v {
					dense[t.Feature] += sign * t.Value
				}
			}
		}
	}
	add(c.x, b.scopes[c.scope].points, 1)
	add(d.x, b.scopes[d.scope].points, -1)
	if c.scope != d.scope {
		add(b.control, b.scopes[c.scope].points, -1)
		add(b.control, b.scopes[d.scope].points, 1)
	}
	var terms bayes.Vector
	for feature, value := range dense {
		if math.Abs(value) > 1e-9 {
			terms = append(terms, bayes.Term{Feature: feature, Value: value / float64(len(b.points))})
		}
	}
	return terms
}

// lead returns how much one choice gains over another, and the doubt in that.
func (b *posterior) lead(c, d choice) (mean, sd float64) {
	v := b.over(c, d)
	return v.Dot(b.gains.Mean), b.gains.StdDev(v)
}

// spell returns a choice as a change, if one can express it.
func (b *posterior) spell(c choice) (tuner.Change, bool) {
	change := b.change(c.x)
	if c.scope == 0 || c.x.control() {
		return change, true
	}
	change, ok := tuner.Conditional(b.recipe, change)
	change.When = b.scopes[c.scope].when
	return change, ok
}

// exposed returns the points at which a choice must run. A condition may spare
// a server a loss but not a crash, since load rises unasked; only a benchmark
// is sure of its load.
func (b *posterior) exposed(c choice) []int {
	if c.scope == 0 || b.recipe.Benchmark {
		return b.scopes[c.scope].points
	}
	return list.Filter(b.scopes[0].points, func(p int) bool { return b.allows(c.x, p) })
}

// merit is a choice's gain less the cost of the guards that it breaks. It is
// minus infinity for a choice that is not allowed, or that cannot beat bar.
func (b *posterior) merit(c choice, st stance, bar float64) float64 {
	points, gain := b.scopes[c.scope].points, b.gain(c)
	if gain <= bar || !b.allows(c.x, points...) {
		return math.Inf(-1)
	}
	breach, _ := b.breach(c.x, points, st)
	merit := gain - breachCost*breach
	if merit <= bar || b.hazards.risk(c.x, b.exposed(c)...) > st.risk {
		return math.Inf(-1)
	}
	if c.scope > 0 || len(b.lost) > 0 {
		if change, ok := b.spell(c); !ok || b.lost[change.String()] {
			return math.Inf(-1)
		}
	}
	return merit
}

// neighbours yields the combinations that differ from x in one knob and, if
// far is set, in two, with how many that is. It reuses what it yields.
func (sp *space) neighbours(x combo, far bool) iter.Seq2[combo, int] {
	return func(yield func(combo, int) bool) {
		y := slices.Clone(x)
		for k, d := range sp.knobs {
			for y[k] = 0; y[k] < d.levels(); y[k]++ {
				if y[k] == x[k] {
					continue
				}
				if !yield(y, 1) {
					return
				}
				for j := 0; far && j < min(k, mostPairKnobs); j++ {
					for y[j] = 0; y[j] < sp.knobs[j].levels(); y[j]++ {
						if y[j] != x[j] && !yield(y, 2) {
							return
						}
					}
					y[j] = x[j]
				}
			}
			y[k] = x[k]
		}
	}
}

// climb improves a choice within its scope until no neighbour is better.
func (b *posterior) climb(c choice, st stance, far bool) (choice, float64) {
	merit := b.merit(c, st, math.Inf(-1))
	for reach := false; ; {
		from := c.x
		for y := range b.neighbours(from, reach) {
			if m := b.merit(choice{y, c.scope}, st, merit+1e-12); m > merit {
				c.x = slices.Clone(y)
				merit = m
			}
		}
		stuck := slices.Equal(from, c.x)
		if stuck && reach == far {
			return c, merit
		}
		reach = stuck
	}
}

// bestIn climbs from the control and from some other starts.
func (b *posterior) bestIn(scope int, st stance, starts ...combo) (choice, float64) {
	best, most := b.climb(choice{b.control, scope}, st, scope == 0)
	for _, x := range starts {
		if c, merit := b.climb(choice{x, scope}, st, scope == 0); merit > most {
			best, most = c, merit
		}
	}
	return best, most
}

// best returns the choice with the most merit, and the best of another scope.
// A condition is used only where it clearly adds to the gain.
func (b *posterior) best(st stance) (best, otherwise choice) {
	tried := b.control
	most := math.Inf(-1)
	for _, r := range b.readings {
		if m := b.merit(choice{r.x, 0}, st, most); m > most {
			tried, most = r.x, m
		}
	}
	whole, wholeMerit := b.bestIn(0, st, tried)
	part, partMerit := whole, math.Inf(-1)
	for scope := 1; scope < len(b.scopes); scope++ {
		if c, merit := b.bestIn(scope, st, whole.x); merit > partMerit {
			part, partMerit = c, merit
		}
	}
	lead, sd := b.lead(part, whole)
	blocked := wholeMerit < b.gain(whole)-1e-12
	if partMerit > wholeMerit && (blocked || lead > max(sd, conditionShare*b.gain(whole))) {
		return part, whole
	}
	return whole, part
}

// needed returns the least gain over all points with which a choice passes. The
// judge sees only the points that it touches.
func (b *posterior) needed(c choice) float64 {
	return b.minGain * float64(len(b.scopes[c.scope].points)) / float64(len(b.points))
}

// prune drops the parts of a choice that have not shown their worth, the
// weakest first. A doubtful part stays only if the choice is refused without it.
func (b *posterior) prune(c choice, st stance) choice {
	for {
		next, weakest := c, 1.0
		for k, level := range c.x {
			without := choice{c.x.with(k, 0), c.scope}
			if level == 0 || !b.passable(without, st) {
				continue
			}
			mean, sd := b.lead(c, without)
			if standing := mean / max(b.asked(k, mean/b.gain(c))*sd, leastShare*b.gain(c)); standing < weakest {
				next, weakest = without, standing
			}
		}
		if weakest == 1 {
			return c
		}
		c = next
	}
}

// asked returns how many standard deviations of gain a part must show, given its
// share of the whole gain. The bar is lower where the log odds that its knob has an
// effect exceed the cost of keeping an idle knob over that share (a Bayes decision
// rule), so the smaller the share, the better the odds must be.
func (b *posterior) asked(knob int, share float64) float64 {
	switch evidence := b.evidence[knob]; {
	case evidence > beyondDoubt:
		return earnedIfLive / 2
	case evidence > math.Log(idlePrice/min(max(share, leastShare), idlePrice)):
		return earnedIfLive
	default:
		return earned
	}
}

// passable reports whether the judge is expected to pass a choice.
func (b *posterior) passable(c choice, st stance) bool {
	gain := b.gain(c)
	return gain > 0 && gain >= 0.9*b.needed(c) && b.merit(c, st, 0) >= gain-1e-12
}

// winner returns the smallest change that holds the best gain, if that gain is
// worth the price of a proof.
func (b *posterior) winner(st stance) (choice, bool) {
	c, _ := b.best(careful)
	if !b.passable(c, careful) {
		return c, false
	}
	c = b.prune(c, st)
	gain, sd := b.lead(c, choice{b.control, c.scope})
	return c, gain > sd
}
