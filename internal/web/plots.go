package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

const (
	maxCurves = 12
	maxDots   = 200 // of one arm in one chart
	maxLabels = 12
)

// curves plots each workload's throughput against its interactivity.
func curves(points []tuner.PointResult) (charts []*chart) {
	points = slices.SortedFunc(slices.Values(points), func(a, b tuner.PointResult) int { return tuner.ComparePoints(a.Point, b.Point) })
	var order []string
	byWorkload := map[string][]tuner.PointResult{}
	for _, r := range points {
		p := r.Point
		name := strings.TrimSpace(fmt.Sprintf("%d in, %d out %s", p.ISL, p.OSL, p.Shape))
		if p.Dataset != "" {
			name = strings.TrimSuffix(string(tuner.Point{Dataset: p.Dataset, ISL: p.ISL, OSL: p.OSL, Shape: p.Shape}.ID()), "/c0")
		}
		if byWorkload[name] == nil {
			order = append(order, name)
		}
		byWorkload[name] = append(byWorkload[name], r)
	}
	for _, name := range order[:min(len(order), maxCurves)] {
		points := byWorkload[name]
		if len(points) > maxDots {
			name = fmt.Sprintf("%s (the first %d of %d points)", name, maxDots, len(points))
			points = points[:maxDots]
		}
		if c := curve(name, points); c != nil {
			charts = append(charts, c)
		}
	}
	return charts
}

func interactivity(_ tuner.Point, m tuner.Metrics) float64 {
	if tpot := cmp.Or(m[policies.Median.Of(policies.TPOT)], m[policies.Mean.Of(policies.TPOT)]); m[policies.Interactivity] == 0 && tpot > 0 {
		return 1 / tpot
	}
	return m[policies.Interactivity]
}

func load(p tuner.Point, _ tuner.Metrics) float64 { return cmp.Or(p.Rate, float64(p.Conc)) }

// curve draws a line for each arm and topology. Where the results lack
// interactivity, the load takes its place. It is nil if there is nothing to draw.
func curve(title string, points []tuner.PointResult) *chart {
	across, metric := interactivity, policies.Throughput
	c := &chart{Title: title, XLabel: "Interactivity, tok/s/user"}
	if !slices.ContainsFunc(points, func(r tuner.PointResult) bool { return across(r.Point, r.Control) > 0 }) {
		across, c.XLabel = load, "Load (the results lack interactivity)"
	}
	if !slices.ContainsFunc(points, func(r tuner.PointResult) bool { return r.Control[metric] > 0 }) {
		metric = policies.TotalThroughput
	}
	drawable := func(p tuner.Point, m tuner.Metrics) bool { return across(p, m) > 0 && m[metric] > 0 }
	left, right, top := math.Inf(1), 0.0, 0.0
	for _, r := range points {
		for _, m := range []tuner.Metrics{r.Control, r.Candidate} {
			if drawable(r.Point, m) {
				left = min(left, across(r.Point, m))
				right = max(right, across(r.Point, m))
				top = max(top, m[metric])
			}
		}
	}
	if top == 0 {
		return nil
	}
	// One point alone is shown from zero, where a small change looks small.
	if len(points) == 1 {
		left = 0
	}
	x, y := newAxis(0.95*left, 1.03*right, 5), newAxis(0, 1.05*top, 5)
	c.YLabel, c.XTicks = report.MetricName(metric), x.ticks(short)
	c.Summary = fmt.Sprintf("Control and candidate at %s of %s. The table below holds the figures.", report.Count(len(points), "point"), title)
	c.setY(y)
	type strand struct {
		series   series
		topology tuner.Point
	}
	ends := map[strand]place{}
	for _, r := range points {
		topology := r.Point
		topology.Conc, topology.Rate = 0, 0
		var pair []place
		for i, m := range []tuner.Metrics{r.Control, r.Candidate} {
			if !drawable(r.Point, m) {
				continue
			}
			d := dot{place: place{x.at(across(r.Point, m)), 100 - y.at(m[metric])}, Series: []series{controlSeries, candidateSeries}[i]}
			d.Tip = fmt.Sprintf("%s at %s: %s %s", d.Series, r.Point.ID(), report.Figure(m[metric]), c.YLabel)
			if id := string(r.Point.ID()); len(points) <= maxLabels && (i == 0) == (r.Control[metric] > r.Candidate[metric]) {
				d.Label = id[strings.LastIndex(id, "/")+1:]
			}
			if from, ok := ends[strand{d.Series, topology}]; ok {
				c.Lines = append(c.Lines, line{from, d.place, d.Series})
			}
			ends[strand{d.Series, topology}], pair, c.Dots = d.place, append(pair, d.place), append(c.Dots, d)
		}
		if len(pair) == 2 {
			c.Lines = append(c.Lines, line{pair[0], pair[1], pairSeries})
		}
	}
	return c
}

// roundByRound plots each arm's throughput in each round, to show the scatter
// behind an interval. It is nil before the second round.
func roundByRound(rounds []*store.Job) *chart {
	// Later rounds may leave points out, so only those of every launch are averaged.
	seen, launches := map[tuner.PointID]int{}, 0
	for _, j := range rounds {
		for _, result := range j.Status.Launches {
			launches++
			for _, m := range result.Measurements {
				if m.Metrics[policies.Throughput] > 0 {
					seen[m.Point.ID()]++
				}
			}
		}
	}
	maps.DeleteFunc(seen, func(_ tuner.PointID, n int) bool { return n != launches })
	if len(rounds) < 2 || len(seen) == 0 {
		return nil
	}
	mean := func(result tuner.LaunchResult) float64 {
		sum := 0.0
		for _, m := range result.Measurements {
			if seen[m.Point.ID()] > 0 {
				sum += math.Log(m.Metrics[policies.Throughput])
			}
		}
		return math.Exp(sum / float64(len(seen)))
	}
	bottom, top := math.Inf(1), 0.0
	for _, j := range rounds {
		for _, result := range j.Status.Launches {
			bottom, top = min(bottom, mean(result)), max(top, mean(result))
		}
	}
	y := newAxis(0.95*bottom, 1.04*top, 5)
	c := &chart{Title: "Round by round", XLabel: "Round", YLabel: report.MetricName(policies.Throughput), Summary: "Each arm's throughput in each round."}
	if c.setY(y); len(seen) > 1 {
		c.YLabel += fmt.Sprintf(", geometric mean of %d points", len(seen))
	}
	ends := map[series]place{}
	for n, j := range rounds {
		x := 100 * (percent(n) + 0.5) / percent(len(rounds))
		if n%((len(rounds)+9)/10) == 0 {
			c.XTicks = append(c.XTicks, tick{x, fmt.Sprint(n + 1)})
		}
		for i, result := range j.Status.Launches[:min(len(j.Status.Launches), len(j.Launches))] {
			d := dot{place: place{x, 100 - y.at(mean(result))}, Series: series(j.Launches[i].Arm)}
			d.Tip = fmt.Sprintf("%s in round %d: %s", d.Series, n+1, report.Figure(mean(result)))
			if from, ok := ends[d.Series]; ok {
				c.Lines = append(c.Lines, line{from, d.place, d.Series})
			}
			ends[d.Series], c.Dots = d.place, append(c.Dots, d)
		}
	}
	return c
}

// history plots what a recipe measured in each attempt, and marks the merged
// changes. The attempts are narrowed to the recipe. It is nil if none measured all its points.
func history(attempts []store.Summary) *chart {
	attempts = list.Filter(attempts, func(a store.Summary) bool { return len(a.Results) > 0 && a.Results[0].Control != 0 })
	if len(attempts) == 0 {
		return nil
	}
	slices.SortFunc(attempts, func(a, b store.Summary) int { return cmp.Compare(a.ID, b.ID) })
	bottom, top, merges := math.Inf(1), 0.0, 0
	for _, a := range attempts {
		r := a.Results[0]
		if bottom, top = min(bottom, r.Control, r.Candidate), max(top, r.Control, r.Candidate); a.State == store.Merged {
			merges++
		}
	}
	y := newAxis(0.95*bottom, 1.04*top, 5)
	c := &chart{
		Title: "Throughput at the best point", YLabel: report.MetricName(policies.Throughput), XLabel: "Attempts that measured every point, in order",
		Summary: fmt.Sprintf("The recipe's throughput over %s, %d of them merged. The list below holds each.", report.Count(len(attempts), "attempt"), merges),
	}
	c.setY(y)
	var last place
	for i, a := range attempts {
		r, x := a.Results[0], 100*(percent(i)+0.5)/percent(len(attempts))
		control, candidate := place{x, 100 - y.at(r.Control)}, place{x, 100 - y.at(r.Candidate)}
		if i%((len(attempts)+4)/5) == 0 {
			c.XTicks = append(c.XTicks, tick{x, a.Created.Local().Format("2 Jan")})
		}
		if i > 0 {
			c.Lines = append(c.Lines, line{last, control, controlSeries})
		}
		tried := dot{place: candidate, Series: candidateSeries, URL: "/attempts/" + a.ID.String()}
		tried.Tip = fmt.Sprintf("Attempt %s, %s: %s (%s)", a.ID, a.Created.Local().Format(time.DateOnly), report.Aim(a.Kind, a.Change), label(a))
		link := line{control, candidate, pairSeries}
		if last = control; a.State == store.Merged {
			tried.Series = mergeSeries
			link.Series = mergeSeries
			last = candidate
			if merges <= maxLabels {
				tried.Label = "#" + a.ID.String()
			}
		}
		c.Lines = append(c.Lines, link)
		c.Dots = append(c.Dots, dot{place: control, Series: controlSeries, Tip: report.Figure(r.Control) + " " + c.YLabel}, tried)
	}
	return c
}
