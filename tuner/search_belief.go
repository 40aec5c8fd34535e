package tuner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"nightjar/policies"
)

// belief is all that a search has learned from its probes.
type belief struct {
	*space
	objective policies.Metric
	minGain   float64 // on the objective's axis
	gains     *surface
	evidence  []float64 // by knob: that it does anything
	guards    []searchGuard
	hazards   *hazards
	readings  []reading
	lost      map[string]bool
	control   combo
	recipe    Recipe
}

// searchGuard predicts one of the checks that the judge will make.
type searchGuard struct {
	*surface
	margin float64 // how far the metric may fall on its axis; infinite for a limit
	limit  float64 // the least that it may be on its axis
}

func (s Search) believe(sp *space) *belief {
	b := &belief{space: sp, control: make(combo, len(sp.knobs)), lost: map[string]bool{}, recipe: s.Recipe}
	for _, c := range s.Lost {
		b.lost[c.String()] = true
	}
	worked, failed := b.read(s)
	b.hazards = learnHazards(sp, worked, failed)
	b.objective = cmp.Or(s.Policy.Objective, policies.Throughput)
	if b.objective == policies.Throughput && !b.states(b.objective) && b.states(policies.TotalThroughput) {
		b.objective = policies.TotalThroughput
	}
	b.floorGoodput()
	b.minGain = axis(b.objective).step(s.Policy.MinGain)
	b.gains = fitSurface(sp, b.readings, b.objective, true, s.Noise)
	for k := range sp.knobs {
		b.evidence = append(b.evidence, b.gains.evidence(k))
	}
	b.fitGuards(s)
	return b
}

// read sorts the probes' results into readings and failures. A measurement
// that did other work than the control's is a failure.
func (b *belief) read(s Search) (worked, failed []site) {
	controls := map[PointID][]Metrics{}
	for _, probe := range s.Probes {
		for _, m := range probe.Measurements {
			if b.combo(probe.Change).control() && m.Metrics.usable() {
				controls[m.Point.ID()] = append(controls[m.Point.ID()], m.Metrics)
			}
		}
	}
	usualErrors := 0.0
	wave := -1
	for launch, probe := range s.Probes {
		if launch == 0 || probe.Wave != s.Probes[launch-1].Wave {
			wave++
		}
		x, blame := b.combo(probe.Change), probe.Failed
		for _, id := range probe.Points {
			point := slices.Index(b.ids, id)
			i := slices.IndexFunc(probe.Measurements, func(m Measurement) bool { return m.Point.ID() == id })
			if point < 0 || i < 0 {
				if blame && point >= 0 && !x.control() {
					failed, blame = append(failed, site{x, point}), false
				}
				continue
			}
			metrics := probe.Measurements[i].Metrics
			if x.control() {
				usualErrors = max(usualErrors, metrics[policies.ErrorRate])
			} else if !metrics.usable() || metrics[policies.ErrorRate] > usualErrors+float64(s.Policy.MaxErrorRise) ||
				losesWork(probe.Measurements[i].Point, controls[id], metrics) {
				failed = append(failed, site{x, point})
				continue
			}
			worked = append(worked, site{x, point})
			b.readings = append(b.readings, reading{x, point, launch, wave, metrics})
		}
	}
	return worked, failed
}

func (b *belief) states(m policies.Metric) bool {
	return slices.ContainsFunc(b.readings, func(r reading) bool {
		_, ok := r.metrics.reading(m)
		return ok
	})
}

// floorGoodput gives a goodput of zero a logarithm, as the judge does.
func (b *belief) floorGoodput() {
	if b.objective != policies.Goodput {
		return
	}
	best := make([]float64, len(b.points))
	for _, r := range b.readings {
		best[r.point] = max(best[r.point], r.metrics[policies.Goodput])
	}
	for i, r := range b.readings {
		if value, ok := r.metrics[policies.Goodput]; ok {
			b.readings[i].metrics = maps.Clone(r.metrics)
			b.readings[i].metrics[policies.Goodput] = max(value, cmp.Or(goodputFloor*best[r.point], 1))
		}
	}
}

// fitGuards models each metric that the judge will guard.
func (b *belief) fitGuards(s Search) {
	judge := evidence{Trial: Trial{Policy: s.Policy}, objective: b.objective}
	surfaces := map[policies.Metric]*surface{b.objective: b.gains}
	guard := func(m policies.Metric, margin, limit float64) {
		if surfaces[m] == nil {
			surfaces[m] = fitSurface(b.space, b.readings, m, false, s.Noise)
		}
		b.guards = append(b.guards, searchGuard{surfaces[m], margin, limit})
	}
	for n, family := range judge.families() {
		i := slices.IndexFunc(family, b.states)
		if i >= 0 && family[i] != policies.ErrorRate && (n == 0 || family[i] != b.objective) {
			guard(family[i], -axis(family[i]).step(-s.Policy.Margin(family[i])), math.Inf(-1))
		}
	}
	long := slices.DeleteFunc(slices.Clone(b.readings), func(r reading) bool {
		return r.metrics.requests(b.points[r.point]) < fullTail
	})
	for _, family := range judge.unlimited(tailFamilies) {
		i := slices.IndexFunc(family, func(m policies.Metric) bool {
			return slices.ContainsFunc(long, func(r reading) bool { return r.metrics[m] > 0 })
		})
		if i >= 0 && surfaces[family[i]] == nil {
			margin := -axis(family[i]).step(-s.Policy.TailMargin(family[i]))
			tail := fitSurface(b.space, long, family[i], false, s.Noise)
			b.guards = append(b.guards, searchGuard{tail, margin, math.Inf(-1)})
		}
	}
	limits := judge.limits()
	for _, m := range slices.Sorted(maps.Keys(limits)) {
		if m != policies.ErrorRate && b.states(m) {
			guard(m, math.Inf(1), axis(m).of(limits[m]))
		}
	}
}

// stance is how much doubt a choice may carry.
type stance struct {
	risk  float64 // the most chance of failing
	leash float64 // the share of each guard's margin that may be used
	slack float64 // how far beyond a limit it may be, on the metric's axis
}

var (
	// careful is for the winner. It leaves room inside each guard, since the
	// judge passes none that it cannot tell from its margin.
	careful = stance{risk: 0.1, leash: 0.8, slack: -0.01}
	// lean is for the winner less a doubtful part, while that can still be run
	// before it is named.
	lean = stance{risk: 0.999, leash: 0.9}
	// steady is for the combination around which the search measures.
	steady = stance{risk: 0.35, leash: 0.9}
	// hopeful is for one that deserves a launch to see whether it is allowed.
	hopeful = stance{risk: 1, leash: 1.4, slack: 0.1}
)

// breach returns how far a combination is predicted to break the guards, summed
// over some points, and the point where it comes closest or goes furthest.
func (b *belief) breach(x combo, points []int, st stance) (sum float64, worst int) {
	least := math.Inf(1)
	for _, g := range b.guards {
		together := g.together(x)
		for _, p := range points {
			value := together + g.apart(x, p)
			room := value - g.home[p] + st.leash*g.margin
			if level := g.centre[p] + g.Mean[g.intercepts+p] + value; !math.IsNaN(level) {
				room = min(room, level-g.limit+st.slack)
			}
			if sum -= min(room, 0); room < least {
				least, worst = room, p
			}
		}
	}
	return sum, worst
}
