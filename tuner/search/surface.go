package search

import (
	"cmp"
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// surface models one metric at every point, as a step from the control on its
// axis. A point outside the panel follows its nearest neighbours in it, and its
// own process models only what they leave over.
type surface struct {
	*space
	metric policies.Metric
	// over, if set, is the throughput, and only the step beyond its step is modelled.
	// TPOT follows it wherever no request waits.
	over      *surface
	centre    []float64  // by point: the control's reading on the axis
	processes []*process // by point; nil where the metric was never read
	home      []float64  // by point: the process's mean at the control
	leans     [][]lean   // by point: the panel's points that speak for it
}

type lean struct {
	point  int
	weight float64
}

func (b *belief) fitSurface(m policies.Metric) *surface {
	n := len(b.points)
	s := &surface{
		space: b.space, metric: m, centre: make([]float64, n), processes: make([]*process, n),
		home: make([]float64, n), leans: make([][]lean, n),
	}
	if _, latency, _ := m.Latency(); latency == policies.TPOT && b.gains != nil && b.gains == b.throughput {
		s.over = b.gains
	}
	var panel []int
	var inner, outer []*process
	for _, p := range b.order {
		if s.processes[p] = s.gather(b.readings[p], p, len(b.Probes)); s.processes[p] != nil && len(panel) < b.Panel {
			panel = append(panel, p)
			inner = append(inner, s.processes[p])
		}
	}
	usualNoise := stat.Axis(m).UsualNoise()
	prior := usualStep * math.Sqrt(usualNoise/stat.Axis(policies.Throughput).UsualNoise())
	fit(inner, b.features, prior, usualNoise)
	for _, p := range panel {
		s.home[p] = s.processes[p].mean(s.control)
	}
	for p, g := range s.processes {
		if s.leans[p] = s.nearest(p, panel); g != nil && !slices.Contains(panel, p) {
			for i, x := range g.xs {
				g.ys[i] -= s.leaned(x, p)
			}
			outer = append(outer, g)
		}
	}
	fit(outer, b.features, prior/3, usualNoise)
	for p, g := range s.processes {
		if g != nil {
			s.home[p] = g.mean(s.control)
		}
	}
	return s
}

// gather returns a process of a point's readings, or nil if the control is not among them.
func (s *surface) gather(readings []reading, point, launches int) *process {
	g := &process{}
	var controls []float64
	for _, r := range readings {
		if y, ok := s.read(r.metrics); ok {
			g.xs = append(g.xs, r.x)
			g.ys = append(g.ys, y)
			g.times = append(g.times, 2*float64(r.launch)/float64(launches)-1)
			if r.x.control() {
				controls = append(controls, y)
			}
		}
	}
	if len(controls) == 0 {
		return nil
	}
	s.centre[point] = stat.Median(controls)
	for i, y := range g.ys {
		g.ys[i] = s.warp(y - s.centre[point])
	}
	return g
}

func (s *surface) read(metrics tuner.Metrics) (float64, bool) {
	value, ok := metrics.Reading(s.metric)
	y := stat.Axis(s.metric).Of(value)
	if s.over == nil {
		return y, ok
	}
	base, stated := s.over.read(metrics)
	return y - base, ok && stated
}

// above returns the chance that x's step at a point is at least so much.
func (s *surface) above(x combo, point int, least float64) float64 {
	sd := s.doubt(x, s.control, point)
	if s.over != nil {
		least -= s.over.step(x, point)
		sd = math.Hypot(sd, s.over.doubt(x, s.control, point)/2)
	}
	return normal((s.step(x, point) - s.warp(least)) / (sd + 1e-9))
}

// level is the control's reading at a point, on the axis.
func (s *surface) level(point int) float64 {
	if s.over != nil {
		return s.centre[point] + s.over.centre[point]
	}
	return s.centre[point]
}

// warp shrinks great losses, so that a cliff does not swamp a gain of 3%. TTFT
// moves by factors either way, as queues come and go.
func (s *surface) warp(step float64) float64 {
	if _, latency, _ := s.metric.Latency(); latency == policies.TTFT {
		return ttftScale * math.Asinh(step/ttftScale)
	}
	if step < 0 {
		return lossScale * math.Asinh(step/lossScale)
	}
	return step
}

// nearest weighs the two points of the panel that are most like p.
func (s *surface) nearest(p int, panel []int) []lean {
	if slices.Contains(panel, p) {
		return []lean{{p, 1}}
	}
	near := slices.SortedStableFunc(slices.Values(panel), func(a, b int) int {
		return cmp.Compare(s.distance(p, a), s.distance(p, b))
	})
	if len(near) < 2 {
		return []lean{{near[0], 1}}
	}
	first, second := s.distance(p, near[0])+1e-9, s.distance(p, near[1])+1e-9
	return []lean{{near[0], second / (first + second)}, {near[1], first / (first + second)}}
}

// leaned is what the panel expects of x at a point.
func (s *surface) leaned(x combo, point int) float64 {
	sum := 0.0
	for _, l := range s.leans[point] {
		if s.allows(x, l.point) {
			sum += l.weight * (s.processes[l.point].mean(x) - s.home[l.point])
		}
	}
	return sum
}

// step is how much better than the control x is expected to be at a point.
func (s *surface) step(x combo, point int) float64 {
	step := s.leaned(x, point)
	if g := s.processes[point]; g != nil && s.leans[point][0].point != point {
		step += g.mean(x) - s.home[point]
	}
	return step
}

// doubt is the standard deviation of the difference between x and y at a point.
func (s *surface) doubt(x, y combo, point int) float64 {
	sd := 0.0
	for _, l := range s.leans[point] {
		g := s.processes[l.point]
		if !s.allows(x, l.point) || !s.allows(y, l.point) {
			g = s.processes[point]
		}
		if g != nil {
			sd += l.weight * g.doubt(x, y)
		}
	}
	return sd
}

// noise is the standard deviation of one launch's mean over the panel.
func (s *surface) noise() float64 {
	var sds []float64
	for p, g := range s.processes {
		if s.leans[p][0].point == p {
			sds = append(sds, math.Sqrt(g.noise))
		}
	}
	return doubtOfMean(sds, len(sds))
}

// doubtOfMean is the standard deviation of a sum over n, where the terms are half correlated.
func doubtOfMean(sds []float64, n int) float64 {
	sum := 0.0
	for _, sd := range sds {
		sum += sd
	}
	return math.Sqrt(pointCorrelation*sum*sum+(1-pointCorrelation)*dot(sds, sds)) / float64(n)
}
