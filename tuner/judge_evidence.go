package tuner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

const (
	// launchShare is the assumed noise of a launch's mean over its points, as a
	// share of one point's. Much of it is common to them and does not average out.
	launchShare = 0.7
	// goodputFloor is the share of a point's best goodput that any less counts
	// as. Zero goodput is a real reading, but has no logarithm.
	goodputFloor = 0.1
)

// reading returns a metric's value if it can be judged. Interactivity follows
// from TPOT where it is not stated.
func (ms Metrics) reading(m policies.Metric) (float64, bool) {
	value, ok := ms[m]
	if !ok && m == policies.Interactivity {
		tpot := cmp.Or(ms[policies.Median.Of(policies.TPOT)], ms[policies.Mean.Of(policies.TPOT)])
		value, ok = 1/tpot, true
	}
	if m == policies.ErrorRate {
		return value, ok && value >= 0 && value <= 1
	}
	return value, ok && value > 0 && !math.IsInf(value, 0)
}

// armPair is one point in one round.
type armPair struct{ control, candidate Metrics }

func (p armPair) readings(m policies.Metric) (control, candidate float64, ok bool) {
	control, hasControl := p.control.reading(m)
	candidate, hasCandidate := p.candidate.reading(m)
	return control, candidate, hasControl && hasCandidate
}

// pointEvidence is all that the rounds hold for one point.
type pointEvidence struct {
	Point
	id      PointID
	pairs   []armPair // by round; empty where the round lacks the point in an arm
	rounds  int       // how many are not empty
	missing bool
	fault   string       // why its results cannot be compared, where both arms have some
	failing bool         // the fault is that the candidate fails requests, round after round
	doubts  []guardCheck // differences in work that more rounds must settle
	once    bool         // it cannot be afforded again
	checks  []guardCheck
}

// evidence is a trial laid out by point.
type evidence struct {
	Trial
	objective policies.Metric
	points    []*pointEvidence
	paired    []*pointEvidence // those that both arms have measured
	proof     []*pointEvidence // those of them that the overall gain is about
	floored   bool             // some goodput was raised to its floor
	scatter   map[policies.Metric]float64
}

func gatherEvidence(t Trial) *evidence {
	e := &evidence{Trial: t, objective: t.objective(), scatter: map[policies.Metric]float64{}}
	seen := map[PointID]bool{}
	for _, point := range t.Points {
		if id := point.ID(); !seen[id] {
			seen[id] = true
			e.points = append(e.points, e.gatherPoint(point, id))
		}
	}
	// A change may have been narrowed to points that are all outside the proof.
	costly := slices.ContainsFunc(t.Proof, func(id PointID) bool { return seen[id] })
	e.checkWork()
	for _, p := range e.points {
		if p.fault != "" {
			p.missing, p.rounds = true, 0
		}
		p.once = costly && !slices.Contains(t.Proof, p.id)
		if p.rounds > 0 {
			e.paired = append(e.paired, p)
		}
		if p.rounds > 0 && !p.once {
			e.proof = append(e.proof, p)
		}
	}
	return e
}

// objective is the policy's, except that total throughput stands in where no
// result states output throughput.
func (t Trial) objective() policies.Metric {
	m := cmp.Or(t.Policy.Objective, policies.Throughput)
	if m == policies.Throughput && !t.states(m) && t.states(policies.TotalThroughput) {
		return policies.TotalThroughput
	}
	return m
}

// states reports whether any result has the metric.
func (t Trial) states(m policies.Metric) bool {
	for _, r := range t.Rounds {
		for _, arm := range []map[PointID]Metrics{r.Control, r.Candidate} {
			for _, ms := range arm {
				_, stated := ms[m]
				if _, derived := ms.reading(m); stated || derived {
					return true
				}
			}
		}
	}
	return false
}

func (e *evidence) gatherPoint(point Point, id PointID) *pointEvidence {
	p := &pointEvidence{Point: point, id: id, pairs: make([]armPair, len(e.Rounds))}
	for i, r := range e.Rounds {
		control, hasControl := r.Control[id]
		candidate, hasCandidate := r.Candidate[id]
		if !hasControl && !hasCandidate {
			continue
		}
		pair := armPair{e.floorGoodput(control, id), e.floorGoodput(candidate, id)}
		if _, _, ok := pair.readings(e.objective); !ok || control.idle() || candidate.idle() {
			p.missing = true
			continue
		}
		p.fault = cmp.Or(p.fault, pair.flaw(point))
		p.pairs[i] = pair
		p.rounds++
	}
	p.missing = p.missing || p.rounds == 0
	return p
}

// idle reports a measurement that produced no tokens, whatever its latencies say.
func (ms Metrics) idle() bool {
	_, stated := ms[policies.Throughput]
	_, positive := ms.reading(policies.Throughput)
	return stated && !positive
}

func (e *evidence) floorGoodput(ms Metrics, id PointID) Metrics {
	goodput, ok := ms[policies.Goodput]
	if !ok || e.objective != policies.Goodput {
		return ms
	}
	best := 0.0
	for _, r := range e.Rounds {
		best = max(best, r.Control[id][policies.Goodput], r.Candidate[id][policies.Goodput])
	}
	// Where no request of either arm was ever in time, the point is a tie.
	floor := cmp.Or(goodputFloor*best, 1)
	if goodput >= floor {
		return ms
	}
	e.floored = true
	raised := maps.Clone(ms)
	raised[policies.Goodput] = floor
	return raised
}

// series averages a metric over some points, in each round that has them all.
// Averaging first is what makes the round, not the point, the replicate.
func (e *evidence) series(m policies.Metric, points ...*pointEvidence) series {
	s := series{make([]float64, 0, len(e.Rounds)), make([]float64, 0, len(e.Rounds))}
	for round := range e.Rounds {
		var control, candidate float64
		complete := len(points) > 0
		for _, p := range points {
			a, b, ok := p.pairs[round].readings(m)
			if complete = ok; !ok {
				break
			}
			control, candidate = control+axis(m).of(a), candidate+axis(m).of(b)
		}
		if complete {
			s.add(control/float64(len(points)), candidate/float64(len(points)))
		}
	}
	return s
}

// contrast compares the arms in a metric over some points, if any round has them all.
func (e *evidence) contrast(m policies.Metric, points ...*pointEvidence) (contrast, bool) {
	s := e.series(m, points...)
	if len(s.control) == 0 {
		return contrast{}, false
	}
	ids := make([]PointID, len(points))
	for i, p := range points {
		ids[i] = p.id
	}
	count := float64(len(points))
	usual := axis(m).usualNoise() * max(launchShare, 1/math.Sqrt(count))
	c := s.contrast(variance{usual * usual, assumedWeight}, e.Noise.recall(m, ids))
	c.noise.value = max(c.noise.value, e.pointScatter(m)/count)
	return c, true
}

// pointScatter is the variance of a typical point of this trial. It keeps a
// point whose few readings happen to agree from looking calm on a noisy machine.
func (e *evidence) pointScatter(m policies.Metric) float64 {
	if v, ok := e.scatter[m]; ok {
		return v
	}
	var variances []float64
	usual := axis(m).usualNoise()
	for _, p := range e.paired {
		if v := e.series(m, p).tame(usual * usual).noise(); v.df > 0 {
			variances = append(variances, v.value)
		}
	}
	if e.scatter[m] = 0; len(variances) > 0 {
		e.scatter[m] = middle(variances)
	}
	return e.scatter[m]
}

// overall is the contrast that the verdict is about. After a single round,
// disagreement among the points is the only sign of noise, and is taken as one.
func (e *evidence) overall() contrast {
	c, ok := e.contrast(e.objective, e.proof...)
	if ok && c.rounds > 1 {
		return c
	}
	steps := e.steps(e.proof)
	if !ok {
		usual := axis(e.objective).usualNoise()
		c = contrast{mean: stat.Mean(steps, nil), rounds: 1, noise: variance{usual * usual, assumedWeight}}
	}
	c.noise.value = max(c.noise.value, varianceOf(steps).value/2/float64(len(steps)))
	return c
}

// steps returns each point's mean step in the objective.
func (e *evidence) steps(points []*pointEvidence) []float64 {
	steps := make([]float64, len(points))
	for i, p := range points {
		steps[i] = stat.Mean(e.series(e.objective, p).differences(), nil)
	}
	return steps
}
