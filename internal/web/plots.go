package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

const maxLabels = 12

// roundByRound plots each arm's throughput in each round, to show the scatter
// behind an interval. It is nil before the second round.
func roundByRound(rounds []*store.Job, pairs []tuner.Pair) *chart {
	metric := policies.Throughput
	if len(rounds) > 0 && rounds[0].Capacity {
		metric = policies.Capacity
	}
	// Later rounds may leave points out, so only those of every launch are averaged.
	seen, launches := map[tuner.PointID]int{}, 0
	// rates names a launch's throughputs by the control's points.
	rates := func(result tuner.LaunchResult) map[tuner.PointID]float64 {
		all := map[tuner.PointID]float64{}
		for _, m := range result.Measurements {
			moved := list.Filter(pairs, func(p tuner.Pair) bool {
				return p.Moved() && (p.Control == m.Point || p.Candidate == m.Point)
			})
			for _, p := range moved {
				all[p.Control.ID()] = m.Metrics.OverAllGPUs(m.Point)[metric]
			}
			if len(moved) == 0 {
				all[m.Point.ID()] = m.Metrics[metric]
			}
		}
		return all
	}
	for _, j := range rounds {
		for _, result := range j.Status.Launches {
			launches++
			for id, rate := range rates(result) {
				if rate > 0 {
					seen[id]++
				}
			}
		}
	}
	maps.DeleteFunc(seen, func(_ tuner.PointID, n int) bool { return n != launches })
	if len(rounds) < 2 || len(seen) == 0 {
		return nil
	}
	mean := func(result tuner.LaunchResult) float64 {
		sum, all := 0.0, rates(result)
		for _, id := range slices.Sorted(maps.Keys(seen)) {
			sum += math.Log(all[id])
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
	c := &chart{Title: "Round by round", XLabel: "Round", YLabel: report.MetricName(metric), Summary: "Each arm in each round."}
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
		tried.Tip = fmt.Sprintf("Attempt %s, %s: %s (%s)", a.ID, a.Created.Local().Format(time.DateOnly), report.AimOf(a), label(a))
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
