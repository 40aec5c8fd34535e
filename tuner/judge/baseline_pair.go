package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// lineUp pairs the recipe's points with official rows by their IDs, which the
// source has completed. It returns the row of each matched point too.
func lineUp(r tuner.Recipe, o tuner.Official) (Baseline, []tuner.OfficialRow) {
	b := Baseline{Notes: slices.Clone(o.Notes)}
	rows := list.Filter(o.Rows, func(row tuner.OfficialRow) bool { _, _, ok := rowThroughput(row); return ok })
	if left := len(o.Rows) - len(rows); left > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("Rows of %s left out for stating no throughput: %d.", o.Name(), left))
	}
	byPoint, contested := map[tuner.PointID][]tuner.OfficialRow{}, map[tuner.PointID]bool{}
	for _, row := range rows {
		for _, id := range row.Ambiguous {
			contested[id] = true
		}
		if id := row.Point.ID(); len(row.Ambiguous) == 0 {
			byPoint[id] = append(byPoint[id], row)
		}
	}
	var used []tuner.OfficialRow
	var ambiguous []tuner.PointID
	for _, p := range r.Points {
		id := p.ID()
		if row, ok := chooseRow(r, byPoint[id]); ok {
			metric, value, _ := rowThroughput(row)
			b.Matched = append(b.Matched, id)
			used = append(used, row)
			b.Rows = append(b.Rows, BaselineRow{Point: p, Metric: metric, Official: value})
			continue
		}
		b.Unpublished = append(b.Unpublished, id)
		if contested[id] || len(byPoint[id]) > 0 {
			ambiguous = append(ambiguous, id)
		}
	}
	for _, p := range r.Points {
		delete(byPoint, p.ID())
	}
	b.Retired = slices.SortedFunc(maps.Keys(byPoint), func(x, y tuner.PointID) int {
		return tuner.ComparePoints(byPoint[x][0].Point, byPoint[y][0].Point)
	})
	if len(ambiguous) > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("The official rows for %s are ambiguous, and are not used.",
			listPoints(ambiguous)))
	}
	if o.IsLedger() {
		b.State = BaselineLinedUp
		b.Why = fmt.Sprintf("Points in %s: %d of %d.", o.Name(), len(used), len(r.Points))
		if len(used) == 0 {
			b.State = BaselineNone
			b.Why = o.Name() + " has no entry for the recipe yet, so a change is judged against its control alone."
		}
		return b, used
	}
	b.Notes = append(b.Notes, provenance(r, used)...)
	switch {
	case len(rows) == 0:
		b.State = BaselineNone
		b.Why = "There are no official results for the recipe, so a change is judged against its control alone."
	case len(used) == 0 && len(ambiguous) > 0:
		b.State = BaselineMismatch
		b.Why = "No point pairs with exactly one official result: the rows repeat a point, " +
			"or lack the topology that tells points apart."
	case len(used) == 0:
		b.State = BaselineMismatch
		b.Why = fmt.Sprintf("No point of the recipe has an official result; those published are %s.",
			listPoints(b.Retired))
	default:
		b.State = BaselineLinedUp
		b.Why = fmt.Sprintf("Points with an official result: %d (%d retired, %d unpublished).",
			len(used), len(b.Retired), len(b.Unpublished))
	}
	return b, used
}

func rowThroughput(row tuner.OfficialRow) (policies.Metric, float64, bool) {
	if value, ok := row.Metrics.Reading(policies.Throughput); ok {
		return policies.Throughput, value, true
	}
	value, ok := row.Metrics.Reading(policies.TotalThroughput)
	return policies.TotalThroughput, value, ok
}

// chooseRow picks among the rows of one point: that of the recipe's image, then
// the newest. Rows that tie and disagree give none.
func chooseRow(r tuner.Recipe, rows []tuner.OfficialRow) (tuner.OfficialRow, bool) {
	if len(rows) == 0 {
		return tuner.OfficialRow{}, false
	}
	own := func(row tuner.OfficialRow) int {
		if tuner.SameImage(row.Image, r.Image) {
			return 1
		}
		return 0
	}
	rank := func(a, b tuner.OfficialRow) int { return cmp.Or(cmp.Compare(own(a), own(b)), a.Date.Compare(b.Date)) }
	best := slices.MaxFunc(rows, rank)
	return best, !slices.ContainsFunc(rows, func(row tuner.OfficialRow) bool {
		return rank(row, best) == 0 && !maps.Equal(row.Metrics, best.Metrics)
	})
}

// provenance names whatever keeps the rows from being one run of the recipe's image.
func provenance(r tuner.Recipe, rows []tuner.OfficialRow) []string {
	images, runs := map[string]bool{}, map[string]bool{}
	var first, last time.Time
	for _, row := range rows {
		if row.Image != "" && r.Image != "" && !tuner.SameImage(row.Image, r.Image) {
			images[row.Image] = true
		}
		if row.Run != "" || !row.Date.IsZero() {
			runs[row.Run+row.Date.Format(time.DateOnly)] = true
		}
		if !row.Date.IsZero() && (first.IsZero() || row.Date.Before(first)) {
			first = row.Date
		}
		if row.Date.After(last) {
			last = row.Date
		}
	}
	var notes []string
	if len(images) > 0 {
		notes = append(notes,
			fmt.Sprintf("Official rows come from another image (%s) than the recipe's %s, "+
				"so a gap may be the image's doing.",
				strings.Join(slices.Sorted(maps.Keys(images)), ", "), r.Image))
	}
	if len(runs) > 1 {
		note := fmt.Sprintf("The official rows mix %d runs", len(runs))
		if !first.Equal(last) {
			note += fmt.Sprintf(", from %s to %s", first.Format(time.DateOnly), last.Format(time.DateOnly))
		}
		notes = append(notes, note+".")
	}
	return notes
}
