package judge

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

const (
	// LaunchShare is the assumed noise of a launch's mean over its points, as a
	// share of one point's. Much of it is common to them and does not average out.
	LaunchShare = 0.7
	// goodputFloor is the share of a point's best goodput that any less counts
	// as. Zero goodput is a real reading, but has no logarithm.
	goodputFloor = 0.1
)

// armPair is one point in one round.
type armPair struct {
	control, candidate tuner.Metrics
	length             tuner.Length
}

func (p armPair) readings(m policies.Metric) (control, candidate float64, ok bool) {
	control, hasControl := p.control.Reading(m)
	candidate, hasCandidate := p.candidate.Reading(m)
	return control, candidate, hasControl && hasCandidate
}

// pointEvidence is all that the rounds hold for one point.
type pointEvidence struct {
	tuner.Point
	id      tuner.PointID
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
	Input
	objective policies.Metric
	points    []*pointEvidence
	paired    []*pointEvidence // those that both arms have measured
	proof     []*pointEvidence // those of them that the overall gain is about
	floored   bool             // some goodput was raised to its floor
	scatter   map[policies.Metric]float64
	own       map[policies.Metric]map[tuner.PointID]float64 // each point's own remembered variance
}

func gatherEvidence(t Input) *evidence {
	e := &evidence{Input: t, objective: Objective(t.Policy, t.states), scatter: map[policies.Metric]float64{}}
	e.own = map[policies.Metric]map[tuner.PointID]float64{}
	seen := map[tuner.PointID]bool{}
	for _, point := range t.Points {
		if id := point.ID(); !seen[id] {
			seen[id] = true
			e.points = append(e.points, e.gatherPoint(point, id))
		}
	}
	// A change may have been narrowed to points that are all outside the proof.
	costly := slices.ContainsFunc(t.Proof, func(id tuner.PointID) bool { return seen[id] })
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

// Objective returns the policy's, except that total throughput stands in where no
// result states output throughput.
func Objective(policy policies.Verdict, stated func(policies.Metric) bool) policies.Metric {
	m := cmp.Or(policy.Objective, policies.Throughput)
	if m == policies.Throughput && !stated(m) && stated(policies.TotalThroughput) {
		return policies.TotalThroughput
	}
	return m
}

// GoodputFloor returns the least that a point's goodput counts as, given its best.
// Where no request was ever in time, the point is a tie.
func GoodputFloor(best float64) float64 { return cmp.Or(goodputFloor*best, 1) }

// states reports whether any result has the metric.
func (t Input) states(m policies.Metric) bool {
	for _, r := range t.Rounds {
		for _, arm := range []map[tuner.PointID]tuner.Metrics{r.Control, r.Candidate} {
			for _, ms := range arm {
				_, stated := ms[m]
				if _, derived := ms.Reading(m); stated || derived {
					return true
				}
			}
		}
	}
	return false
}

func (e *evidence) gatherPoint(point tuner.Point, id tuner.PointID) *pointEvidence {
	p := &pointEvidence{Point: point, id: id, pairs: make([]armPair, len(e.Rounds))}
	for i, r := range e.Rounds {
		control, hasControl := r.Control[id]
		candidate, hasCandidate := r.Candidate[id]
		if !hasControl && !hasCandidate {
			continue
		}
		pair := armPair{e.floorGoodput(control, id), e.floorGoodput(candidate, id), r.Lengths[id]}
		if _, _, ok := pair.readings(e.objective); !ok || control.Idle() || candidate.Idle() {
			p.missing = true
			continue
		}
		p.fault = cmp.Or(p.fault, pair.flaw(point), pair.unbounded())
		p.pairs[i] = pair
		p.rounds++
	}
	p.missing = p.missing || p.rounds == 0
	return p
}

func (e *evidence) floorGoodput(ms tuner.Metrics, id tuner.PointID) tuner.Metrics {
	goodput, ok := ms[policies.Goodput]
	if !ok || e.objective != policies.Goodput {
		return ms
	}
	best := 0.0
	for _, r := range e.Rounds {
		best = max(best, r.Control[id][policies.Goodput], r.Candidate[id][policies.Goodput])
	}
	floor := GoodputFloor(best)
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
func (e *evidence) series(m policies.Metric, points ...*pointEvidence) stat.Series {
	s := stat.NewSeries(len(e.Rounds))
	for round := range e.Rounds {
		var control, candidate, length float64
		complete := len(points) > 0
		for _, p := range points {
			a, b, ok := p.pairs[round].readings(m)
			if complete = ok; !ok {
				break
			}
			control += stat.Axis(m).Of(a)
			candidate += stat.Axis(m).Of(b)
			length += p.pairs[round].length.Share()
		}
		if complete {
			count := float64(len(points))
			s.AddShort(control/count, candidate/count, length/count)
		}
	}
	return s
}

// contrast compares the arms in a metric over some points, if any round has them all.
func (e *evidence) contrast(m policies.Metric, points ...*pointEvidence) (stat.Contrast, bool) {
	s := e.series(m, points...)
	if len(s.Control) == 0 {
		return stat.Contrast{}, false
	}
	count := float64(len(points))
	usual := stat.Axis(m).UsualNoise() * max(LaunchShare, 1/math.Sqrt(count))
	c := s.Contrast(stat.Variance{Value: usual * usual, DF: stat.AssumedDF}, e.prior(m, points))
	c.Variance.Value = max(c.Variance.Value, e.pointVariance(m)/count)
	return c, true
}

// pointVariance is the variance of a typical point of this trial. It keeps a
// point whose few readings happen to agree from looking calm on a noisy machine.
func (e *evidence) pointVariance(m policies.Metric) float64 {
	if v, ok := e.scatter[m]; ok {
		return v
	}
	var variances []float64
	usual := stat.Axis(m).UsualNoise()
	for _, p := range e.paired {
		if v := e.series(m, p).TrimOutliers(usual * usual).Variance(); v.DF > 0 {
			variances = append(variances, v.Value)
		}
	}
	if e.scatter[m] = 0; len(variances) > 0 {
		e.scatter[m] = stat.Median(variances)
	}
	return e.scatter[m]
}

// overall is the contrast that the verdict is about. After a single round,
// disagreement among the points is the only sign of noise, and is taken as one.
func (e *evidence) overall() stat.Contrast {
	c, ok := e.contrast(e.objective, e.proof...)
	if ok && c.Rounds > 1 {
		return c
	}
	steps := e.steps(e.proof)
	if !ok {
		usual := stat.Axis(e.objective).UsualNoise()
		c = stat.Contrast{
			Mean: stat.Mean(steps), Rounds: 1, Variance: stat.Variance{Value: usual * usual, DF: stat.AssumedDF},
		}
	}
	c.Variance.Value = max(c.Variance.Value, stat.VarianceOf(steps).Value/2/float64(len(steps)))
	return c
}

// steps returns each point's mean step in the objective.
func (e *evidence) steps(points []*pointEvidence) []float64 {
	steps := make([]float64, len(points))
	for i, p := range points {
		steps[i] = stat.Mean(e.series(e.objective, p).Differences())
	}
	return steps
}

// unbounded says why two capacities cannot be compared, if the control's may be any greater than was found.
func (p armPair) unbounded() string {
	if p.control[policies.Capacity] > 0 && p.control[policies.FailingLoad] == 0 && p.candidate[policies.FailingLoad] > 0 &&
		p.candidate[policies.Capacity] > p.control[policies.Capacity] {
		return "the control's capacity is only a lower bound; list a heavier load"
	}
	return ""
}
