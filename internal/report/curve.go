package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
)

// Curve is both arms' points of one workload, as throughput per GPU against interactivity.
type Curve struct {
	Title, XLabel, YLabel string
	// Rays are the pairs, and the points that only one arm has.
	Rays []Ray
}

// Ray is a pair of marks. Either is nil where its arm has nothing to draw.
type Ray struct {
	Control, Candidate *Mark
	Unpaired           bool // an added point or a lost one
}

// Mark is one arm's point on a chart.
type Mark struct {
	Point tuner.Point
	X, Y  float64
}

// Marks returns all that a curve draws.
func (c Curve) Marks() (marks []Mark) {
	for _, r := range c.Rays {
		for _, m := range []*Mark{r.Control, r.Candidate} {
			if m != nil {
				marks = append(marks, *m)
			}
		}
	}
	return marks
}

// figures are a ray's measurements, before the axes are chosen.
type figures struct {
	point    tuner.Point
	arms     [2]tuner.Measurement
	unpaired bool
}

// Curves lays a judgement out for drawing, a curve for each workload that has something to draw.
func Curves(j *tuner.Judgement) (curves []Curve) {
	var all []figures
	for _, r := range j.Points {
		all = append(all, figures{point: r.Point, arms: [2]tuner.Measurement{r.Of(tuner.Control), r.Of(tuner.Candidate)}})
	}
	for arm, points := range [][]tuner.Unpaired{j.Lost, j.Added} {
		for _, u := range points {
			f := figures{point: u.Point, unpaired: true}
			f.arms[arm] = tuner.Measurement{Point: u.Point, Metrics: u.Metrics}
			all = append(all, f)
		}
	}
	slices.SortStableFunc(all, func(a, b figures) int { return tuner.ComparePoints(a.point, b.point) })
	var order []string
	byWorkload := map[string][]figures{}
	for _, f := range all {
		name := f.point.Workload()
		if byWorkload[name] == nil {
			order = append(order, name)
		}
		byWorkload[name] = append(byWorkload[name], f)
	}
	for _, name := range order {
		if c := newCurve(byWorkload[name]); len(c.Rays) > 0 {
			curves = append(curves, c)
		}
	}
	return curves
}

// newCurve chooses the axes. Where the results lack interactivity, the load takes its place.
func newCurve(all []figures) Curve {
	states := func(m policies.Metric) bool {
		return slices.ContainsFunc(all, func(f figures) bool {
			_, control := f.arms[0].Metrics.Reading(m)
			_, candidate := f.arms[1].Metrics.Reading(m)
			return control || candidate
		})
	}
	metric, timed := policies.Throughput, states(policies.Interactivity)
	if !states(metric) {
		metric = policies.TotalThroughput
	}
	first := all[0].point
	c := Curve{Title: first.Workload(), XLabel: "Interactivity, tok/s/user", YLabel: MetricName(metric)}
	if first.Dataset == "" {
		_, shape, _ := strings.Cut(c.Title, "/")
		c.Title = strings.TrimSpace(fmt.Sprintf("%d in, %d out %s", first.ISL, first.OSL, shape))
	}
	if !timed {
		c.XLabel = "Load per GPU (the results lack interactivity)"
	}
	if slices.ContainsFunc(all, func(f figures) bool { return f.point.Disaggregated() || f.arms[1].Point.Disaggregated() }) {
		c.YLabel += ", prefill GPUs included"
	}
	mark := func(m tuner.Measurement) *Mark {
		x, placed := m.Metrics.Reading(policies.Interactivity)
		if !timed {
			x, placed = m.Point.LoadPerGPU(), true
		}
		if y, ok := m.Metrics.OverAllGPUs(m.Point).Reading(metric); ok && placed {
			return &Mark{m.Point, x, y}
		}
		return nil
	}
	for _, f := range all {
		if r := (Ray{mark(f.arms[0]), mark(f.arms[1]), f.unpaired}); cmp.Or(r.Control, r.Candidate) != nil {
			c.Rays = append(c.Rays, r)
		}
	}
	return c
}
