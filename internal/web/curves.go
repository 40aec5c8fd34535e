package web

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	maxCurves = 12
	maxDots   = 200 // of one arm in one chart
)

// curves plots each workload's throughput against its interactivity.
func curves(j *tuner.Judgement) (charts []*chart) {
	if j.Objective == policies.Capacity {
		return nil // the one point of each workload is its lightest load, which says nothing of capacity
	}
	all := report.Curves(j)
	for _, c := range all[:min(len(all), maxCurves)] {
		if len(c.Rays) > maxDots {
			c.Title = fmt.Sprintf("%s (the first %d of %d points)", c.Title, maxDots, len(c.Rays))
			c.Rays = c.Rays[:maxDots]
		}
		charts = append(charts, curve(c))
	}
	return charts
}

// curve draws a line for each arm and topology, joins the pairs, and marks the added points and the lost ones.
func curve(of report.Curve) *chart {
	left, right, top := math.Inf(1), 0.0, 0.0
	for _, m := range of.Marks() {
		left = min(left, m.X)
		right = max(right, m.X)
		top = max(top, m.Y)
	}
	// One point alone is shown from zero, where a small change looks small.
	if len(of.Rays) == 1 {
		left = 0
	}
	x, y := newAxis(0.95*left, 1.03*right, 5), newAxis(0, 1.05*top, 5)
	c := &chart{Title: of.Title, XLabel: of.XLabel, YLabel: of.YLabel, XTicks: x.ticks(short)}
	c.Summary = fmt.Sprintf("Control and candidate at %s of %s. The table below holds the figures.",
		report.Count(len(of.Rays), "point"), of.Title)
	c.setY(y)
	at := func(m *report.Mark) place { return place{x.at(m.X), 100 - y.at(m.Y)} }
	// Where the arms' points differ, a load alone does not say which is meant.
	layouts := slices.ContainsFunc(of.Rays, func(r report.Ray) bool { return r.Unpaired || moved(r) })
	arms := map[series][]*report.Mark{}
	add := func(m *report.Mark, arm, look series, labelled bool) {
		if m == nil {
			return
		}
		id := string(m.Point.ID())
		d := dot{place: at(m), Series: look, Tip: fmt.Sprintf("%s at %s: %s %s", look, id, report.Figure(m.Y), c.YLabel)}
		if labelled && len(of.Rays) <= maxLabels {
			d.Label = id[strings.LastIndex(id, "/")+1:]
			if layouts {
				d.Label = strings.TrimPrefix(id, m.Point.Workload()+"/")
				d.Below = arm == controlSeries
			}
		}
		c.Dots = append(c.Dots, d)
		arms[arm] = append(arms[arm], m)
	}
	for _, r := range of.Rays {
		if r.Unpaired {
			add(r.Control, controlSeries, lostSeries, true)
			add(r.Candidate, candidateSeries, addedSeries, true)
			continue
		}
		controlLeads := r.Candidate == nil || r.Control != nil && r.Control.Y > r.Candidate.Y
		add(r.Control, controlSeries, controlSeries, controlLeads || moved(r))
		add(r.Candidate, candidateSeries, candidateSeries, !controlLeads || moved(r))
		if r.Control != nil && r.Candidate != nil {
			c.Lines = append(c.Lines, line{at(r.Control), at(r.Candidate), pairSeries})
		}
	}
	for _, arm := range []series{controlSeries, candidateSeries} {
		marks := arms[arm]
		slices.SortFunc(marks, func(a, b *report.Mark) int { return tuner.ComparePoints(a.Point, b.Point) })
		for i := 1; i < len(marks); i++ {
			from, to := marks[i-1].Point, marks[i].Point
			if from.Conc, from.Rate = to.Conc, to.Rate; from == to {
				c.Lines = append(c.Lines, line{at(marks[i-1]), at(marks[i]), arm})
			}
		}
	}
	return c
}

func moved(r report.Ray) bool {
	return r.Control != nil && r.Candidate != nil && r.Control.Point != r.Candidate.Point
}
