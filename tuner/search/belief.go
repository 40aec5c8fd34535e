package search

import (
	"maps"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

// reading is one measurement of a search.
type reading struct {
	x       combo
	launch  int
	length  tuner.Length
	metrics tuner.Metrics
}

// belief is what the probes so far say of every combination.
type belief struct {
	Search
	*space
	features []feature
	readings [][]reading // by point
	tried    []combo     // each once, the control among them
	hazards  hazards

	gains            *surface // of the objective
	throughput, ttft *surface // nil if not stated
	guards           []guard
	outlooks         map[string]*outlook
	livelyKnobs      map[int]bool
}

// unguarded is a step so far down that no reading takes it.
const unguarded = -20

// guard predicts one of the checks that the judge will make.
type guard struct {
	*surface
	least  []float64 // by point: the least step that holds it; below unguarded where it is not checked
	traded bool      // waived where a queue is let go
}

// believe returns nil if no launch of the control states the objective.
func (s Search) believe(sp *space) *belief {
	b := &belief{
		Search: s, space: sp, features: sp.features(),
		outlooks: map[string]*outlook{}, livelyKnobs: map[int]bool{},
	}
	b.read()
	objective := judge.Objective(s.Policy, b.states)
	if objective == policies.Goodput {
		b.floorGoodput()
	}
	if !b.states(objective) {
		return nil
	}
	b.gains = b.fitSurface(objective)
	b.fitGuards()
	return b
}

// read sorts the probes' results into readings and failures. A measurement
// that did other work than the control's is a failure.
func (b *belief) read() {
	b.readings = make([][]reading, len(b.points))
	for launch, probe := range b.Probes {
		for _, m := range probe.Measurements {
			if p := slices.Index(b.ids, m.Point.ID()); p >= 0 {
				b.readings[p] = append(b.readings[p], reading{b.combo(probe.Change), launch, m.Length, m.Metrics})
			}
		}
	}
	var failed []site
	for p, all := range b.readings {
		var controls []tuner.Metrics
		usualErrors := 0.0
		// Only runs of one length can be compared.
		all = list.Filter(all, func(r reading) bool { return r.length == all[len(all)-1].length })
		for _, r := range all {
			if r.x.control() && r.metrics.Usable() {
				controls = append(controls, r.metrics)
				usualErrors = max(usualErrors, r.metrics[policies.ErrorRate])
			}
		}
		b.readings[p] = slices.DeleteFunc(all, func(r reading) bool {
			bad := !r.x.control() && (!r.metrics.Usable() || judge.LosesWork(b.points[p], controls, r.metrics) ||
				r.metrics[policies.ErrorRate] > usualErrors+float64(b.Policy.MaxErrorRise))
			if bad {
				failed = append(failed, site{r.x, p})
			}
			return bad
		})
	}
	b.tried = []combo{b.control}
	for _, probe := range b.Probes {
		x := b.combo(probe.Change)
		if !slices.ContainsFunc(b.tried, x.equal) {
			b.tried = append(b.tried, x)
		}
		if probe.Failed && !x.control() && len(probe.Points) > 0 {
			struck := probe.Points[min(len(probe.Measurements), len(probe.Points)-1)]
			failed = append(failed, site{x, max(slices.Index(b.ids, struck), 0)})
		}
	}
	b.hazards = b.learnHazards(failed)
}

// states reports whether a launch of the control gave a metric.
func (b *belief) states(m policies.Metric) bool {
	return slices.ContainsFunc(b.readings, func(readings []reading) bool {
		return slices.ContainsFunc(readings, func(r reading) bool {
			_, ok := r.metrics.Reading(m)
			return ok && r.x.control()
		})
	})
}

// runs counts the readings of x at a point.
func (b *belief) runs(x combo, point int) int {
	return len(list.Filter(b.readings[point], func(r reading) bool { return x.equal(r.x) }))
}

// floorGoodput gives a goodput of zero a logarithm, as the judge does.
func (b *belief) floorGoodput() {
	for _, readings := range b.readings {
		best := 0.0
		for _, r := range readings {
			best = max(best, r.metrics[policies.Goodput])
		}
		for i, r := range readings {
			if value, ok := r.metrics[policies.Goodput]; ok {
				readings[i].metrics = maps.Clone(r.metrics)
				readings[i].metrics[policies.Goodput] = max(value, judge.GoodputFloor(best))
			}
		}
	}
}

// fitGuards models each metric that the judge will guard.
func (b *belief) fitGuards() {
	guards := judge.GuardsOf(b.Policy, b.gains.metric)
	surfaces := map[policies.Metric]*surface{b.gains.metric: b.gains}
	first := func(family ...policies.Metric) *surface {
		i := slices.IndexFunc(family, b.states)
		if i < 0 || family[i] == policies.ErrorRate {
			return nil
		}
		if surfaces[family[i]] == nil {
			surfaces[family[i]] = b.fitSurface(family[i])
		}
		return surfaces[family[i]]
	}
	add := func(s *surface, traded bool, least func(point int) float64) {
		g := guard{surface: s, traded: traded}
		for p := range b.points {
			g.least = append(g.least, least(p))
		}
		b.guards = append(b.guards, g)
	}
	within := func(s *surface, point int, margin policies.Fraction) float64 {
		least := marginShare * stat.Axis(s.metric).Step(-margin)
		// As with the judge, TTFT's margin is at least what its own noise could give.
		if _, latency, _ := s.metric.Latency(); latency == policies.TTFT && s.processes[point] != nil {
			least = min(least, -ttftSigmas*math.Sqrt(s.processes[point].noise))
		}
		return least
	}
	b.throughput = first(policies.Throughput, policies.TotalThroughput)
	for n, family := range guards.Families {
		s := first(family...)
		if s == nil || n > 0 && s == b.gains {
			continue
		}
		if _, latency, _ := s.metric.Latency(); latency == policies.TTFT {
			b.ttft = s
		}
		add(s, guards.Trades(s.metric), func(p int) float64 { return within(s, p, b.Policy.Margin(s.metric)) })
	}
	for _, family := range guards.Tails {
		if s := first(family...); s != nil {
			add(s, guards.Trades(s.metric), func(p int) float64 {
				return within(s, p, judge.TailMargin(b.Policy, s.metric, b.fullRequests(p)))
			})
		}
	}
	for _, m := range slices.Sorted(maps.Keys(guards.Limits)) {
		if s := first(m); s != nil {
			add(s, false, func(p int) float64 {
				if s.processes[p] == nil {
					return math.Inf(-1)
				}
				return stat.Axis(m).Of(guards.Limits[m]) - s.level(p)
			})
		}
	}
}

// fullRequests is how many requests a point has at full length.
func (b *belief) fullRequests(point int) float64 {
	r := reading{}
	if readings := b.readings[point]; len(readings) > 0 {
		r = readings[0]
	}
	return r.metrics.Requests(b.points[point]) / r.length.Share()
}

// outlook is what is expected of one combination, by point.
type outlook struct {
	gains []float64
	holds []float64 // the chance of the guard that is likeliest to break; nil until asked for
}

func (b *belief) outlook(x combo) *outlook {
	o := b.outlooks[string(x)]
	if o == nil {
		o = &outlook{}
		for p := range b.points {
			o.gains = append(o.gains, b.gains.step(x, p))
		}
		b.outlooks[string(x)] = o
	}
	return o
}

// holds returns the chance at each point that x keeps the guards there.
func (b *belief) holds(x combo) []float64 {
	o := b.outlook(x)
	for p := len(o.holds); p < len(b.points); p++ {
		chance := 1.0
		for _, g := range b.guards {
			if g.least[p] < unguarded {
				continue
			}
			own := g.above(x, p, g.least[p])
			if g.traded && own < chance && b.ttft != nil && b.throughput != nil {
				fall := stat.Axis(b.ttft.metric).Step(judge.QueueFall) / marginShare
				own = max(own, min(b.throughput.above(x, p, 0), b.ttft.above(x, p, fall)))
			}
			chance = min(chance, own)
		}
		o.holds = append(o.holds, chance)
	}
	return o.holds
}
