package search

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"nightjar/internal/list"
)

// Why launches fail is learned as regions: up to three bounds that hold
// together, such as "batch at least 256 and memory fraction at least 0.9 and
// load at least 64". A region that holds a success is ruled out. Of the rest,
// those are likeliest that have few bounds and explain many failures. Since
// memory grows with products of settings, a bound may also hold two knobs
// together, so that less of one makes room for more of the other.
const (
	boundOdds    = 0.12 // of a region with one more bound
	jointOdds    = 0.02 // of a bound on two knobs
	controlOdds  = 0.4  // of a bound that the recipe itself lies within
	explainsOdds = 6.0  // of a region that explains one more failure
	mostRegions  = 48   // kept for each failure
)

// site is a combination at a point.
type site struct {
	x     combo
	point int
}

// bound holds at some levels of a knob, or from some load or length upwards.
type bound struct {
	knob         int // -1 for a bound on the point
	levels       uint16
	load, length float64
	odds         float64
	// joint, if set, gives levels for each level of the knob other.
	joint []uint16
	other int
}

func (b bound) holds(x combo, load, length float64) bool {
	if b.knob < 0 {
		return load >= b.load && length >= b.length
	}
	if b.joint != nil {
		return b.joint[x[b.other]]>>x[b.knob]&1 == 1
	}
	return b.levels>>x[b.knob]&1 == 1
}

type region struct {
	bounds []bound
	chance float64
}

// hazards is what the launches so far say about which will fail.
type hazards struct {
	*space
	worked, failed []site
	causes         [][]region // for each unexplained failure, its rival explanations
}

func learnHazards(sp *space, worked, failed []site) *hazards {
	// What has also worked failed by accident.
	failed = list.Filter(failed, func(f site) bool { return !ranAt(worked, f.x, f.point) })
	h := &hazards{space: sp, worked: worked, failed: failed}
	for _, f := range failed {
		if h.inRegion(f.x, f.point) < 0.9 {
			h.causes = append(h.causes, h.explain(f))
		}
	}
	return h
}

func ranAt(sites []site, x combo, points ...int) bool {
	return slices.ContainsFunc(sites, func(s site) bool {
		return slices.Equal(s.x, x) && slices.Contains(points, s.point)
	})
}

// risk returns the chance that a combination fails at any of the points.
func (h *hazards) risk(x combo, points ...int) float64 {
	if ranAt(h.failed, x, points...) {
		return 1
	}
	return h.inRegion(x, points...)
}

// successChance returns the chance that a combination works, allowing for causes that no
// region describes: only failures of much the same combination put it near zero.
func (h *hazards) successChance(x combo, points ...int) float64 {
	risk := h.risk(x, points...)
	if risk == 1 {
		return 0
	}
	least := 0.3
	for _, f := range h.failed {
		apart := 0
		for k := range x {
			if f.x[k] != x[k] {
				apart++
			}
		}
		least *= 1 - 0.9/float64(max(apart*apart/2, 1))
	}
	return max(1-risk, least)
}

func (h *hazards) inRegion(x combo, points ...int) float64 {
	load, length, risk := -1.0, -1.0, 0.0
	for _, p := range points {
		load = max(load, h.load[p])
		length = max(length, h.length[p])
	}
	for _, regions := range h.causes {
		chance := 0.0
	next:
		for _, r := range regions {
			for _, b := range r.bounds {
				if !b.holds(x, load, length) {
					continue next
				}
			}
			chance += r.chance
		}
		risk = max(risk, chance)
	}
	return risk
}

// boundsAround lists the bounds that a site lies just within.
func (h *hazards) boundsAround(f site) []bound {
	var all []bound
	for k, d := range h.knobs {
		var above, below uint16
		only := uint16(1) << f.x[k]
		for level, place := range d.place {
			if place >= d.place[f.x[k]] {
				above |= 1 << level
			}
			if place <= d.place[f.x[k]] {
				below |= 1 << level
			}
		}
		for _, levels := range slices.Compact([]uint16{above | only, only, below | only}) {
			b := bound{knob: k, levels: levels, odds: boundOdds}
			if levels&1 == 1 {
				b.odds *= controlOdds
			}
			if bits.OnesCount16(levels) < len(d.place) {
				all = append(all, b)
			}
		}
	}
	all = append(all, h.jointBounds(f)...)
	if load := h.load[f.point]; load > slices.Min(h.load) {
		all = append(all, bound{knob: -1, load: load, length: -1, odds: 2 * boundOdds})
	}
	if length := h.length[f.point]; length > slices.Min(h.length) {
		all = append(all, bound{knob: -1, load: -1, length: length, odds: boundOdds})
	}
	return all
}

// jointBounds lists the bounds on a weighted sum of two numeric knobs' ranks.
func (h *hazards) jointBounds(f site) []bound {
	var all []bound
	paired := h.knobs[:min(len(h.knobs), mostPairKnobs)]
	for k, a := range paired {
		for j, b := range paired[:k] {
			if !a.ordered() || !b.ordered() || a.levels()+b.levels() == 4 {
				continue
			}
			for i, w := range [][2]float64{{1, 1}, {2, 1}, {1, 2}, {1, -1}, {-1, 1}} {
				sum := func(la, lb uint8) float64 { return w[0]*a.rank(la) + w[1]*b.rank(lb) }
				joint := bound{
					knob: k, other: j, joint: make([]uint16, b.levels()), odds: jointOdds / float64(1+2*min(i, 1)),
				}
				for lb := range b.levels() {
					for la := range a.levels() {
						if sum(la, lb) > sum(f.x[k], f.x[j])-1e-9 {
							joint.joint[lb] |= 1 << la
						}
					}
				}
				all = append(all, joint)
			}
		}
	}
	return all
}

// goesWith reports whether a region may have both bounds. A joint one goes only
// with those on the point.
func (b bound) goesWith(earlier bound) bool {
	return b.knob < 0 || b.knob != earlier.knob && b.joint == nil && earlier.joint == nil
}

// siteSet has one bit for each of some sites.
type siteSet []uint64

func (h *hazards) within(b bound, sites []site) siteSet {
	set := make(siteSet, len(sites)/64+1)
	for i, s := range sites {
		if b.holds(s.x, h.load[s.point], h.length[s.point]) {
			set[i/64] |= 1 << (i % 64)
		}
	}
	return set
}

func inAll(sets []siteSet, which []int) int {
	n := 0
	for word := range sets[0] {
		all := ^uint64(0)
		for _, i := range which {
			all &= sets[i][word]
		}
		n += bits.OnesCount64(all)
	}
	return n
}

// explain returns the likeliest regions around a failure.
func (h *hazards) explain(f site) []region {
	bounds := h.boundsAround(f)
	var worked, failed []siteSet
	for _, b := range bounds {
		worked = append(worked, h.within(b, h.worked))
		failed = append(failed, h.within(b, h.failed))
	}
	var regions []region
	total := boundOdds * boundOdds * boundOdds // that it is none of these
	var grow func(chosen []int, odds float64)
	grow = func(chosen []int, odds float64) {
		if len(chosen) > 0 && inAll(worked, chosen) == 0 {
			r := region{chance: odds * math.Pow(explainsOdds, float64(min(inAll(failed, chosen)-1, 40)))}
			for _, i := range chosen {
				r.bounds = append(r.bounds, bounds[i])
			}
			regions = append(regions, r)
			total += r.chance
		}
		for i, b := range bounds {
			if n := len(chosen); n == 0 || n < 3 && i > chosen[n-1] && b.goesWith(bounds[chosen[n-1]]) {
				grow(append(chosen, i), odds*b.odds)
			}
		}
	}
	grow(make([]int, 0, 3), 1)
	slices.SortStableFunc(regions, func(a, b region) int { return cmp.Compare(b.chance, a.chance) })
	regions = regions[:min(len(regions), mostRegions)]
	for i := range regions {
		regions[i].chance /= total
	}
	return slices.DeleteFunc(regions, func(r region) bool { return r.chance < 1e-3 })
}
