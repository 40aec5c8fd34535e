package results

import (
	"math"
	"slices"
	"strings"

	"nightjar/tuner"
)

// agree reports whether two rows can be of the same point: whether they are
// equal in everything that both state.
func agree(a, b *Row) bool {
	p, q, both := &a.Point, &b.Point, a.stated&b.stated
	pools := func(part func(tuner.Workers) int) bool {
		return part(p.Workers) == part(q.Workers) && part(p.Decode) == part(q.Decode)
	}
	size := func(n int) int { return max(n, 1) }
	differs := func(f facet, same bool) bool { return both.has(f) && !same }
	switch {
	case differs(facetLoad, p.Conc == q.Conc && p.Rate == q.Rate),
		differs(facetDataset, p.Dataset == q.Dataset),
		both.has(facetLengths) && math.IsInf(lengthGap(a, b), 1),
		differs(facetGPUs, p.GPUs() == q.GPUs()) && !unsaidPP(a, b),
		differs(facetTP, pools(func(w tuner.Workers) int { return w.TP })),
		differs(facetLayout, pools(func(w tuner.Workers) int { return size(w.Count) }) &&
			(p.MultiNode || p.Disaggregated()) == (q.MultiNode || q.Disaggregated())),
		differs(facetEP, pools(func(w tuner.Workers) int { return size(w.EP) })),
		differs(facetDPAttention, p.Workers.DPAttention == q.Workers.DPAttention && p.Decode.DPAttention == q.Decode.DPAttention),
		differs(facetPP, pools(func(w tuner.Workers) int { return size(w.PP) }) &&
			pools(func(w tuner.Workers) int { return size(w.DCP) }) && pools(func(w tuner.Workers) int { return size(w.PCP) })),
		differs(facetSpeculation, p.Speculation == q.Speculation),
		differs(facetOffload, sameOffload(p.Offload, q.Offload)),
		differs(facetShape, p.Shape == q.Shape):
		return false
	}
	return true
}

// unsaidPP reports whether a difference in GPUs may come from pipeline or
// context parallelism, for which the API has no field.
func unsaidPP(a, b *Row) bool {
	silent := func(r *Row) bool { return r.kind == apiKind && !r.stated.has(facetPP) }
	return (silent(a) || silent(b)) && (a.stated & b.stated).has(facetLayout)
}

func sameOffload(a, b string) bool {
	return a == b || a != "" && b != "" && (a == anyOffload || b == anyOffload || strings.HasPrefix(a, b+"-") || strings.HasPrefix(b, a+"-"))
}

// Random prompts are commonly drawn from 80% to 100% of their nominal length,
// and a chat template adds a little, so an average falls in this range of it.
const (
	shortestAverage = 0.75
	longestAverage  = 1.12
)

// widestScatter is how far apart the average lengths of two launches may be where there is no
// other workload to tell them from. The judge then weighs the gap against their own scatter.
const widestScatter = 2.0

// lengthGap says how far apart two rows' lengths are; +Inf if they are not the
// same workload.
func lengthGap(a, b *Row) float64 {
	if !a.stated.has(facetAverage) {
		a, b = b, a
	}
	low, high := 1.0, 1.0
	if b.stated.has(facetAverage) {
		low, high = 1/longestAverage, longestAverage
		if a.sole && b.sole {
			low, high = 1/widestScatter, widestScatter
		}
	} else if a.stated.has(facetAverage) {
		low, high = shortestAverage, longestAverage
	}
	gap := 0.0
	for _, ratio := range []float64{float64(a.Point.ISL+1) / float64(b.Point.ISL+1), float64(a.Point.OSL+1) / float64(b.Point.OSL+1)} {
		if ratio < low || ratio > high {
			return math.Inf(1)
		}
		gap += math.Abs(math.Log(ratio))
	}
	return gap
}

// fits returns the indices of the candidates that a row can be, keeping only
// the nearest in length.
func fits(row *Row, candidates []*Row) []int {
	var found []int
	nearest := math.Inf(1)
	for i, c := range candidates {
		if !agree(row, c) {
			continue
		}
		gap := 0.0
		if (row.stated & c.stated).has(facetLengths) {
			gap = lengthGap(row, c)
		}
		if gap < nearest {
			found, nearest = nil, gap
		}
		if gap == nearest {
			found = append(found, i)
		}
	}
	return found
}

// Fits returns those of the points that the row can be a measurement of.
func (r Row) Fits(points []tuner.Point) []tuner.Point {
	var candidates []*Row
	for _, p := range points {
		if r.stated.has(facetLoad) && p.Conc != r.Point.Conc {
			continue // most pairs end here, and cost nothing
		}
		c := &Row{Point: p, stated: everyFacet}
		if p.ISL == 0 && p.OSL == 0 {
			c.stated &^= facetLengths
		}
		candidates = append(candidates, c)
	}
	var found []tuner.Point
	for _, i := range fits(&r, candidates) {
		if p := candidates[i].Point; !slices.ContainsFunc(found, func(q tuner.Point) bool { return p.ID() == q.ID() }) {
			found = append(found, p)
		}
	}
	return found
}

// Place returns the row as a measurement of the one point that it fits, with
// what it left unsaid filled in and its rates divided by that point's GPUs.
// If it fits none or several, it returns the row as it is, and false.
func (r Row) Place(points []tuner.Point) (Row, bool) {
	found := r.Fits(points)
	if len(found) != 1 {
		return r, false
	}
	return r.at(found[0]), true
}

// SameKind reports whether the row could be on one curve with p, whatever its
// lengths, topology and load. A recipe's -mtp and agentic siblings bear its
// names, and differ in this alone.
func (r Row) SameKind(p tuner.Point) bool {
	return (!r.stated.has(facetSpeculation) || r.Point.Speculation == p.Speculation) &&
		(!r.stated.has(facetDataset) || (r.Point.Dataset == tuner.Agentic) == (p.Dataset == tuner.Agentic))
}
