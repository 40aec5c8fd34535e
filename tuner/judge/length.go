package judge

import (
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// guardSigmas is how many times a guard's margin must be the noise of a shortened point.
const guardSigmas = 3

// Requests shortens the points of a trial's next round, as far as their remembered noise allows and until its
// rounds refute that. A point keeps the requests that its tails need. A dataset keeps its full length for the sake
// of its rare prompts, and so does every point where a latency is limited or is the objective: a short run shifts it.
// A point that stands past a margin keeps it too, since a harm may take a long run to show.
func Requests(t Input, r tuner.Recipe) map[tuner.PointID]int {
	if _, _, latency := t.Policy.Objective.Latency(); latency || len(t.Policy.Limits) > 0 {
		return nil
	}
	ids := tuner.IDs(t.Points)
	objective := Objective(t.Policy, func(m policies.Metric) bool { return t.Noise.Own(m, ids) != nil })
	e := gatherEvidence(t)
	if e.prior(e.objective, e.proof).Refuted(e.series(e.objective, e.proof...)) {
		return nil
	}
	needs := t.Noise.Own(objective, ids)
	if needs == nil {
		return nil
	}
	// Noise grows as the root of the length falls, so each need is a share of the full length.
	for id := range needs {
		needs[id] /= math.Pow(float64(max(min(t.Policy.MinGain, t.Policy.MaxLoss/2), 0.001)), 2)
	}
	for _, m := range []policies.Metric{policies.Median.Of(policies.TPOT), policies.Median.Of(policies.TTFT)} {
		for id, variance := range t.Noise.Own(m, ids) {
			needs[id] = max(needs[id], variance/math.Pow(stat.Axis(m).Step(-t.Policy.Margin(m))/guardSigmas, 2))
		}
	}
	e.checkGuards()
	requests := map[tuner.PointID]int{}
	for _, p := range e.points {
		if !r.Shortens(p.Point) || p.Dataset != "" || p.has(guardCheck.suspect) {
			continue
		}
		waves := math.Ceil(min(needs[p.id], 1) * tuner.RequestsPerSlot)
		if n := p.Conc * max(int(waves), tuner.FewestPerSlot, (FullTail+p.Conc-1)/p.Conc); n < p.FullRequests() {
			requests[p.id] = n
		}
	}
	return requests
}

// prior returns the remembered noise of a metric over some points, with what their short rounds add to it.
func (e *evidence) prior(m policies.Metric, points []*pointEvidence) stat.Prior {
	ids := make([]tuner.PointID, len(points))
	for i, p := range points {
		ids[i] = p.id
	}
	prior := e.Noise.Prior(m, ids)
	for _, p := range points {
		if !p.shortened() || prior.Variance.DF == 0 {
			continue
		}
		if _, known := e.own[m]; !known {
			e.own[m] = e.Noise.Own(m, tuner.IDs(e.Points))
		}
		for _, pair := range p.measured() {
			added := e.own[m][p.id] * (1/pair.length.Share() - 1)
			prior.Variance.Value += added / float64(p.rounds*len(points)*len(points))
		}
	}
	return e.doubtShortPrior(m, points, prior)
}

func (p *pointEvidence) shortened() bool {
	for _, pair := range p.pairs {
		if pair.length.Short() {
			return true
		}
	}
	return false
}

// doubtShortPrior rejects the memory over some points if those of them that ran at full length contradict it.
// Short rounds have a level of their own, so over all the points a cluster that moved would go unseen.
func (e *evidence) doubtShortPrior(m policies.Metric, points []*pointEvidence, prior stat.Prior) stat.Prior {
	full := slices.DeleteFunc(slices.Clone(points), (*pointEvidence).shortened)
	if len(full) > 0 && len(full) < len(points) && e.prior(m, full).Refuted(e.series(m, full...)) {
		return prior.Distrusted()
	}
	return prior
}
