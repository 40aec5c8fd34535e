package search

import (
	"math"
	"slices"
)

// site is a combination at a point.
type site struct {
	x     combo
	point int
}

// bound picks some levels of one knob, as bits.
type bound struct {
	knob   int
	levels uint16
	prior  float64
}

func (c bound) holds(x combo) bool { return c.levels>>x[c.knob]&1 == 1 }

// cause is a guess at why a launch failed: two bounds that hold together. They may be the same.
type cause struct {
	a, b   bound
	chance float64
}

func (c cause) holds(x combo) bool { return c.a.holds(x) && c.b.holds(x) }

// hazard is a failed combination with the causes that no sound launch rules out.
type hazard struct {
	x      combo
	causes []cause
}

type hazards []hazard

const (
	// The prior weights of causes, where one knob that is too high has 1.
	tooLow, twoKnobs, unexplained = 0.3, 0.4, 0.03
	// alsoExplains is how much likelier a cause is for each other failure that it explains.
	alsoExplains = 5
)

func (b *belief) learnHazards(failed []site) hazards {
	var all hazards
	for _, f := range failed {
		if slices.ContainsFunc(all, func(h hazard) bool { return h.x.equal(f.x) }) {
			continue
		}
		h, total := hazard{x: f.x}, unexplained
		bounds := b.bounds(f.x)
		for i, first := range bounds {
			for _, second := range bounds[:i+1] {
				c := cause{first, second, first.prior}
				if first != second {
					c.chance *= twoKnobs * second.prior
				}
				if first != second && first.knob == second.knob || c.holds(b.control) ||
					slices.ContainsFunc(b.readings[f.point], func(r reading) bool { return c.holds(r.x) }) {
					continue
				}
				explained := 0.0
				for _, other := range failed {
					if c.holds(other.x) && !other.x.equal(f.x) {
						explained++
					}
				}
				c.chance *= math.Pow(alsoExplains, min(explained, 20))
				total += c.chance
				h.causes = append(h.causes, c)
			}
		}
		for i := range h.causes {
			h.causes[i].chance /= total
		}
		all = append(all, h)
	}
	return all
}

// bounds lists what could be wrong with each of x's levels: it is too high, too low, or the wrong value.
func (sp *space) bounds(x combo) []bound {
	var all []bound
	for k, d := range sp.knobs {
		above, below := bound{k, 0, 1}, bound{k, 0, tooLow}
		for level := range d.levels() {
			if level == x[k] || d.ordered() && d.place[level] > d.place[x[k]] {
				above.levels |= 1 << level
			}
			if level == x[k] || d.ordered() && d.place[level] < d.place[x[k]] {
				below.levels |= 1 << level
			}
		}
		both := []bound{above, below}
		if !d.ordered() {
			both = both[:1]
		}
		for _, c := range both {
			if x[k] == 0 {
				c.prior *= tooLow // it is as the control has it
			}
			if c.levels != 1<<d.levels()-1 {
				all = append(all, c)
			}
		}
	}
	return all
}

// survives returns the chance that x runs.
func (hs hazards) survives(x combo) float64 {
	chance := 1.0
	for _, h := range hs {
		if h.x.equal(x) {
			return 0
		}
		risk := 0.0
		for _, c := range h.causes {
			if c.holds(x) {
				risk += c.chance
			}
		}
		chance = min(chance, 1-risk)
	}
	return chance
}
