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

// posterior is all that a search has learned from its probes.
type posterior struct {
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
	recipe    tuner.Recipe
}

// searchGuard predicts one of the checks that the judge will make.
type searchGuard struct {
	*surface
	margin float64 // how far the metric may fall on its axis; infinite for a limit
	limit  float64 // the least that it may be on its axis
}

func (s Search) fit(sp *space) *posterior {
	b := &posterior{space: sp, control: make(combo, len(sp.knobs)), lost: map[string]bool{}, recipe: s.Recipe}
	for _, c := range s.Lost {
		b.lost[c.String()] = true
	}
	worked, failed := b.read(s)
	b.hazards = learnHazards(sp, worked, failed)
	b.objective = judge.Objective(s.Policy, b.states)
	b.floorGoodput()
	b.minGain = stat.Axis(b.objective).Step(s.Policy.MinGain)
	b.gains = fitSurface(sp, b.readings, b.objective, true, s.Noise)
	for k := range sp.knobs {
		b.evidence = append(b.evidence, b.gains.evidence(k))
	}
	b.fitGuards(s)
	return b
}

// read sorts the probes' results into readings and failures. A measurement
// that did other work than the control's is a failure.
func (b *posterior) read(s Search) (worked, failed []site) {
	controls := map[tuner.PointID][]tuner.Metrics{}
	for _, probe := range s.Probes {
		for _, m := range probe.Measurements {
			if b.combo(probe.Change).control() && m.Metrics.Usable() {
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
			i := slices.IndexFunc(probe.Measurements, func(m tuner.Measurement) bool { return m.Point.ID() == id })
			if point < 0 || i < 0 {
				if blame && point >= 0 && !x.control() {
					failed = append(failed, site{x, point})
					blame = false
				}
				continue
			}
			metrics := probe.Measurements[i].Metrics
			if x.control() {
				usualErrors = max(usualErrors, metrics[policies.ErrorRate])
			} else if !metrics.Usable() || metrics[policies.ErrorRate] > usualErrors+float64(s.Policy.MaxErrorRise) ||
				judge.LosesWork(probe.Measurements[i].Point, controls[id], metrics) {
				failed = append(failed, site{x, point})
				continue
			}
			worked = append(worked, site{x, point})
			b.readings = append(b.readings, reading{x, point, launch, wave, metrics})
		}
	}
	return worked, failed
}

func (b *posterior) states(m policies.Metric) bool {
	return slices.ContainsFunc(b.readings, func(r reading) bool {
		_, ok := r.metrics.Reading(m)
		return ok
	})
}

// floorGoodput gives a goodput of zero a logarithm, as the judge does.
func (b *posterior) floorGoodput() {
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
			b.readings[i].metrics[policies.Goodput] = max(value, judge.GoodputFloor(best[r.point]))
		}
	}
}

// fitGuards models each metric that the judge will guard.
func (b *posterior) fitGuards(s Search) {
	guards := judge.GuardsOf(s.Policy, b.objective)
	surfaces := map[policies.Metric]*surface{b.objective: b.gains}
	guard := func(m policies.Metric, margin, limit float64) {
		if surfaces[m] == nil {
			surfaces[m] = fitSurface(b.space, b.readings, m, false, s.Noise)
		}
		b.guards = append(b.guards, searchGuard{surfaces[m], margin, limit})
	}
	for n, family := range guards.Families {
		i := slices.IndexFunc(family, b.states)
		if i >= 0 && family[i] != policies.ErrorRate && (n == 0 || family[i] != b.objective) {
			guard(family[i], -stat.Axis(family[i]).Step(-s.Policy.Margin(family[i])), math.Inf(-1))
		}
	}
	long := list.Filter(b.readings, func(r reading) bool {
		return r.metrics.Requests(b.points[r.point]) >= judge.FullTail
	})
	for _, family := range guards.Tails {
		i := slices.IndexFunc(family, func(m policies.Metric) bool {
			return slices.ContainsFunc(long, func(r reading) bool { return r.metrics[m] > 0 })
		})
		if i >= 0 && surfaces[family[i]] == nil {
			margin := -stat.Axis(family[i]).Step(-s.Policy.TailMargin(family[i]))
			tail := fitSurface(b.space, long, family[i], false, s.Noise)
			b.guards = append(b.guards, searchGuard{tail, margin, math.Inf(-1)})
		}
	}
	limits := guards.Limits
	for _, m := range slices.Sorted(maps.Keys(limits)) {
		if m != policies.ErrorRate && b.states(m) {
			guard(m, math.Inf(1), stat.Axis(m).Of(limits[m]))
		}
	}
}

// stance is how much doubt a choice may carry.
type stance struct {
	risk        float64 // the most chance of failing
	marginShare float64 // the share of each guard's margin that may be used
	slack       float64 // how far beyond a limit it may be, on the metric's axis
}

var (
	// careful is for the winner. It leaves room inside each guard, since the
	// judge passes none that it cannot tell from its margin.
	careful = stance{risk: 0.1, marginShare: 0.8, slack: -0.01}
	// lean is for the winner less a doubtful part, while that can still be run
	// before it is named.
	lean = stance{risk: 0.999, marginShare: 0.9}
	// steady is for the combination around which the search measures.
	steady = stance{risk: 0.35, marginShare: 0.9}
	// hopeful is for one that deserves a launch to see whether it is allowed.
	hopeful = stance{risk: 1, marginShare: 1.4, slack: 0.1}
)

// breach returns how far a combination is predicted to break the guards, summed
// over some points, and the point where it comes closest or goes furthest.
func (b *posterior) breach(x combo, points []int, st stance) (sum float64, worst int) {
	least := math.Inf(1)
	for _, g := range b.guards {
		together := g.together(x)
		for _, p := range points {
			value := together + g.apart(x, p)
			room := value - g.home[p] + st.marginShare*g.margin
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
