package tuner

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/policies"
)

// Pair is a point of the control, and the point of the candidate that is set against it.
type Pair struct {
	Control   Point `json:"control"`
	Candidate Point `json:"candidate"`
}

// Moved reports whether the two are different points.
func (p Pair) Moved() bool { return p.Control.ID() != p.Candidate.ID() }

// Pairing is how the points of two curves meet. It rests on no measurement.
type Pairing struct {
	Pairs []Pair  `json:"pairs,omitempty"` // in the control's order
	Added []Point `json:"added,omitempty"` // the candidate's points that have no partner
	Lost  []Point `json:"lost,omitempty"`  // the control's points that have none
}

// PairPoints pairs identical points first, each by itself, and the rest by
// workload and users per GPU. Throughput per GPU is users per GPU times each
// user's speed, so such points lie on one ray from the origin of the chart.
//
// Of several layouts on a ray, the most alike pair. Two of the control's may
// share one that replaces them both. None falls back on a point that both arms
// have: dropping the worse of two layouts would then read as a gain.
func PairPoints(control, candidate []Point) Pairing {
	control, candidate = distinct(control), distinct(candidate)
	fresh := without(candidate, IDs(control))
	partners := map[PointID]Point{}
	for _, p := range without(candidate, IDs(fresh)) {
		partners[p.ID()] = p
	}
	var possible []Pair
	for _, p := range without(control, IDs(candidate)) {
		for _, q := range fresh {
			if p.sameRay(q) {
				possible = append(possible, Pair{p, q})
			}
		}
	}
	slices.SortFunc(possible, compareLikeness)
	taken := map[PointID]bool{}
	for _, share := range []bool{false, true} {
		for _, pair := range possible {
			if _, done := partners[pair.Control.ID()]; !done && (share || !taken[pair.Candidate.ID()]) {
				partners[pair.Control.ID()] = pair.Candidate
				taken[pair.Candidate.ID()] = true
			}
		}
	}
	pairing := Pairing{Added: without(fresh, slices.Collect(maps.Keys(taken)))}
	for _, p := range control {
		if q, ok := partners[p.ID()]; ok {
			pairing.Pairs = append(pairing.Pairs, Pair{p, q})
		} else {
			pairing.Lost = append(pairing.Lost, p)
		}
	}
	return pairing
}

// PairAtMatchingLoads is PairPoints for a candidate that can be run at any load.
// A control's point that it does not list is met on one of its layouts for that
// workload, where a whole number of users gives the same share of each GPU.
func PairAtMatchingLoads(control, candidate []Point) Pairing {
	listed := PairPoints(control, candidate)
	all := slices.Clone(candidate)
	for _, p := range listed.Lost {
		var options []Pair
		for _, q := range candidate {
			// A load that was dropped from an unchanged layout is lost on purpose.
			if q.GPUs() == p.GPUs() || (q.Rate > 0) != (p.Rate > 0) {
				continue
			}
			if q = q.AtShareOf(p); p.sameRay(q) {
				options = append(options, Pair{p, q})
			}
		}
		if len(options) > 0 {
			all = append(all, slices.MinFunc(options, compareLikeness).Candidate)
		}
	}
	pairing := PairPoints(control, all)
	pairing.Added = Pick(pairing.Added, IDs(candidate))
	return pairing
}

func distinct(points []Point) []Point {
	seen := map[PointID]bool{}
	return list.Filter(points, func(p Point) bool {
		first := !seen[p.ID()]
		seen[p.ID()] = true
		return first
	})
}

func without(points []Point, ids []PointID) []Point {
	ids = slices.Sorted(slices.Values(ids))
	return list.Filter(points, func(p Point) bool {
		_, found := slices.BinarySearch(ids, p.ID())
		return !found
	})
}

// compareLikeness orders pairs from the most alike, whatever order their points were listed in.
func compareLikeness(a, b Pair) int {
	return cmp.Or(slices.Compare(a.distance(), b.distance()),
		ComparePoints(a.Control, b.Control), ComparePoints(a.Candidate, b.Candidate))
}

func (p Pair) distance() []float64 {
	x, y := p.Control, p.Candidate
	unless := func(same bool) float64 {
		if same {
			return 0
		}
		return 1
	}
	return []float64{
		unless(x.Workers.name() == y.Workers.name() && x.Decode.name() == y.Decode.name()),
		unless(x.Speculation == y.Speculation),
		unless(x.Offload == y.Offload),
		math.Abs(math.Log2(float64(max(x.GPUs(), 1))) - math.Log2(float64(max(y.GPUs(), 1)))),
		unless(x.Workers.DPAttention == y.Workers.DPAttention),
	}
}

// AlternativeShape is followed by a number, and tells apart rows that differ only in their settings. Their traffic is the same.
const AlternativeShape = "alt"

// Workload names the point's traffic, without its load or topology, such as 8k1k.
func (p Point) Workload() string {
	traffic := Point{ISL: p.ISL, OSL: p.OSL, Dataset: p.Dataset, Shape: p.Shape}
	if strings.HasPrefix(p.Shape, AlternativeShape) {
		traffic.Shape = ""
	}
	return strings.TrimSuffix(string(traffic.ID()), "/c0")
}

// LoadPerGPU returns the users of each GPU or, in an open loop, its requests a second.
func (p Point) LoadPerGPU() float64 {
	return cmp.Or(p.Rate, float64(p.Conc)) / float64(max(p.GPUs(), 1))
}

// rateSlack allows for a rate that was written with few digits.
const rateSlack = 1e-3

func (p Point) sameRay(q Point) bool {
	ours, theirs := max(p.GPUs(), 1), max(q.GPUs(), 1)
	return p.Conc*theirs == q.Conc*ours && (p.GPUs() > 0) == (q.GPUs() > 0) &&
		math.Abs(p.Rate*float64(theirs)-q.Rate*float64(ours)) <= rateSlack*p.Rate*float64(theirs) &&
		p.Workload() == q.Workload()
}

// AtShareOf returns the point at the load that comes nearest to giving each GPU what other gives each of its own.
func (p Point) AtShareOf(other Point) Point {
	const digits = 1e6
	scale := float64(max(p.GPUs(), 1)) / float64(max(other.GPUs(), 1))
	p.Conc = max(int(math.Round(float64(other.Conc)*scale)), min(other.Conc, 1))
	p.Rate = math.Round(other.Rate*scale*digits) / digits
	return p
}

// Moved reports whether some pair is of two different points.
func (p Pairing) Moved() bool { return slices.ContainsFunc(p.Pairs, Pair.Moved) }

// Identical reports whether both curves have the same points.
func (p Pairing) Identical() bool { return !p.Moved() && len(p.Added)+len(p.Lost) == 0 }

// Points returns one arm's paired points, each once.
func (p Pairing) Points(arm Arm) []Point {
	points := make([]Point, len(p.Pairs))
	for i, pair := range p.Pairs {
		points[i] = pair.Control
		if arm == Candidate {
			points[i] = pair.Candidate
		}
	}
	return distinct(points)
}

// Partners returns the candidate's points for some of the control's. One in no pair stands for itself.
func (p Pairing) Partners(control []PointID) []PointID {
	partners := slices.Clone(control)
	for _, pair := range p.Pairs {
		if i := slices.Index(control, pair.Control.ID()); i >= 0 {
			partners[i] = pair.Candidate.ID()
		}
	}
	return partners
}

// OverAllGPUs returns a point's figures with every rate divided by all its GPUs. Where prefill and
// decode are separate, results state output per decode GPU and input per prefill GPU.
func (ms Metrics) OverAllGPUs(p Point) Metrics { return ms.shared(p, 1) }

// OverOwnGPUs undoes OverAllGPUs.
func (ms Metrics) OverOwnGPUs(p Point) Metrics { return ms.shared(p, -1) }

func (ms Metrics) shared(p Point, power float64) Metrics {
	if !p.Disaggregated() {
		return ms
	}
	out := maps.Clone(ms)
	for m, own := range map[policies.Metric]Workers{policies.Throughput: p.Decode, policies.InputThroughput: p.Workers} {
		if _, ok := out[m]; ok && own.GPUs() > 0 {
			out[m] *= math.Pow(float64(own.GPUs())/float64(p.GPUs()), power)
		}
	}
	return out
}
