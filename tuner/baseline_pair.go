package tuner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nightjar/policies"
)

// lineUp pairs the recipe's points with official rows. It returns the row of
// each matched point too.
func lineUp(r Recipe, o Official) (Baseline, []OfficialRow) {
	b := Baseline{Notes: slices.Clone(o.Notes)}
	rows := slices.DeleteFunc(slices.Clone(o.Rows), func(row OfficialRow) bool { _, _, ok := row.throughput(); return !ok })
	if left := len(o.Rows) - len(rows); left > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("Official rows left out for stating no throughput: %d.", left))
	}
	stated := make([]Point, len(rows))
	for i, row := range rows {
		stated[i] = row.Point
	}
	pairs := pairByMeaning(r.Points, stated)
	var used []OfficialRow
	var ambiguous []PointID
	for i, p := range r.Points {
		row, ok := chooseRow(r, rows, pairs.of[i])
		if !ok {
			b.Unpublished = append(b.Unpublished, p.ID())
			if len(pairs.of[i]) > 0 || pairs.contested[i] {
				ambiguous = append(ambiguous, p.ID())
			}
			continue
		}
		metric, value, _ := row.throughput()
		b.Matched, used = append(b.Matched, p.ID()), append(used, row)
		b.Rows = append(b.Rows, BaselineRow{Point: p, Metric: metric, Official: value})
	}
	slices.SortFunc(pairs.strangers, ComparePoints)
	for _, p := range pairs.strangers {
		b.Retired = append(b.Retired, p.ID())
	}
	b.Retired = slices.Compact(b.Retired)
	if len(ambiguous) > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("The official rows for %s are ambiguous, and are not used.", listPoints(ambiguous)))
	}
	b.Notes = append(b.Notes, provenance(r, used)...)
	switch {
	case len(rows) == 0:
		b.State, b.Why = BaselineNone, "There are no official results for the recipe, so a change is judged against its control alone."
	case len(used) == 0 && len(ambiguous) > 0:
		b.State, b.Why = BaselineMismatch, "No point pairs with exactly one official result: the rows repeat a point, or lack the topology that tells points apart."
	case len(used) == 0:
		b.State, b.Why = BaselineMismatch, fmt.Sprintf("No point of the recipe has an official result; those published are %s.", listPoints(b.Retired))
	default:
		b.State, b.Why = BaselineLinedUp, fmt.Sprintf("Points with an official result: %d (%d retired, %d unpublished).", len(used), len(b.Retired), len(b.Unpublished))
	}
	return b, used
}

func (row OfficialRow) throughput() (policies.Metric, float64, bool) {
	if value, ok := row.Metrics.reading(policies.Throughput); ok {
		return policies.Throughput, value, true
	}
	value, ok := row.Metrics.reading(policies.TotalThroughput)
	return policies.TotalThroughput, value, ok
}

// chooseRow picks among the rows of one point: that of the recipe's image, then
// the newest. Rows that tie and disagree, or are different points, give none.
func chooseRow(r Recipe, rows []OfficialRow, candidates []int) (OfficialRow, bool) {
	if len(candidates) == 0 {
		return OfficialRow{}, false
	}
	own := func(row OfficialRow) int {
		if sameImage(row.Image, r.Image) {
			return 1
		}
		return 0
	}
	rank := func(i, j int) int {
		return cmp.Or(cmp.Compare(own(rows[i]), own(rows[j])), rows[i].Date.Compare(rows[j].Date))
	}
	best := slices.MaxFunc(candidates, rank)
	return rows[best], !slices.ContainsFunc(candidates, func(i int) bool {
		return rows[i].Point.ID() != rows[best].Point.ID() || rank(i, best) == 0 && !maps.Equal(rows[i].Metrics, rows[best].Metrics)
	})
}

// pairMeasurements returns what one launch measured for each row; nil where nothing.
func pairMeasurements(points []Point, rows []BaselineRow, launch []Measurement) []Metrics {
	stated := make([]Point, len(launch))
	for i, m := range launch {
		stated[i] = m.Point
	}
	byID := map[PointID]Metrics{}
	for i, found := range pairByMeaning(points, stated).of {
		if len(found) > 0 && !slices.ContainsFunc(found, func(j int) bool { return stated[j].ID() != stated[found[0]].ID() }) {
			byID[points[i].ID()] = launch[found[len(found)-1]].Metrics
		}
	}
	measured := make([]Metrics, len(rows))
	for i, row := range rows {
		measured[i] = byID[row.Point.ID()]
	}
	return measured
}

// pointPairing assigns the points that results state to those of a recipe.
type pointPairing struct {
	of        [][]int // by recipe point, the results that can only be that point
	contested []bool  // by recipe point, whether some result could be it or another
	strangers []Point // results that are none of the recipe's points
}

// pairByMeaning pairs equal points first. A result that leaves fields unstated
// then goes to the one remaining point that it fits, if there is just one.
func pairByMeaning(points, stated []Point) pointPairing {
	pairs := pointPairing{of: make([][]int, len(points)), contested: make([]bool, len(points))}
	index := map[PointID]int{}
	for i, p := range points {
		index[p.ID()] = i
	}
	known := statedFieldsOf(stated)
	exact := make([]bool, len(points))
	var loose []int
	for j, s := range stated {
		if i, ok := index[s.ID()]; ok {
			pairs.of[i], exact[i] = append(pairs.of[i], j), true
		} else {
			loose = append(loose, j)
		}
	}
	for _, j := range loose {
		var fitting []int
		for i, p := range points {
			if !exact[i] && known.fits(stated[j], p) {
				fitting = append(fitting, i)
			}
		}
		switch len(fitting) {
		case 0:
			pairs.strangers = append(pairs.strangers, stated[j])
		case 1:
			pairs.of[fitting[0]] = append(pairs.of[fitting[0]], j)
		default:
			for _, i := range fitting {
				pairs.contested[i] = true
			}
		}
	}
	return pairs
}

// statedFields says which fields a source has at all. In one that has them, a
// zero is a value; in one that does not, it is unknown.
type statedFields struct{ detail, speculation bool }

func statedFieldsOf(points []Point) statedFields {
	var f statedFields
	for _, p := range points {
		f.detail = f.detail || p.Workers.EP > 0 || p.Workers.DPAttention || p.Disaggregated()
		f.speculation = f.speculation || p.Speculation != ""
	}
	return f
}

// fits reports whether nothing that a result states contradicts the point.
func (f statedFields) fits(s, p Point) bool {
	traffic := s.Dataset == p.Dataset && s.Shape == p.Shape && s.Conc == p.Conc && s.Rate == p.Rate &&
		(s.ISL == 0 || s.ISL == p.ISL) && (s.OSL == 0 || s.OSL == p.OSL)
	if !traffic || f.speculation && s.Speculation != p.Speculation || (f.detail || s.Offload != "") && s.Offload != p.Offload {
		return false
	}
	switch {
	case s.GPUs() == 0 || p.GPUs() == 0:
		return true
	case !f.detail:
		return s.GPUs() == p.GPUs() || s.Workers.TP == p.Workers.TP && !p.Disaggregated()
	default:
		return s.Workers.fits(p.Workers) && s.Decode.fits(p.Decode) && (p.MultiNode || p.Disaggregated() || !s.MultiNode)
	}
}

// fits is for a source that states TP, EP and DP attention, but perhaps no more.
func (w Workers) fits(p Workers) bool {
	agrees := func(stated, size int) bool { return stated == 0 || stated == max(size, 1) }
	return w.TP == p.TP && max(w.EP, 1) == max(p.EP, 1) && w.DPAttention == p.DPAttention &&
		agrees(w.Count, p.Count) && agrees(w.PP, p.PP) && agrees(w.DCP, p.DCP) && agrees(w.PCP, p.PCP)
}
