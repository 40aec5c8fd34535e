package stat

import (
	"maps"
	"math"
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

const (
	noiseLaunches = 24
	noiseAge      = 90 * 24 * time.Hour
	// MinPriorDF is the degrees of freedom below which a memory is not used.
	MinPriorDF = 3
)

// Noise is what past launches of a control say about run-to-run variation.
// The zero value knows nothing.
type Noise struct {
	Launches []PastLaunch `json:"launches,omitempty"` // oldest first
	// Unchecked says that the control must run before these launches stop a trial: old ones have stopped
	// one, or the recipe was merged. Otherwise a cluster that has slowed would go unseen.
	Unchecked bool `json:"unchecked,omitempty"`
}

// PastLaunch is one remembered launch of a control.
type PastLaunch struct {
	Fingerprint string                          `json:"fingerprint"`
	At          time.Time                       `json:"at"`
	Points      map[tuner.PointID]tuner.Metrics `json:"points"`
}

// Learn returns the memory with one more launch of the control. Launches are
// compared only with those of the same fingerprint, so a change to the recipe
// is not taken for noise. Nor is a short point, which reads lower and is left out.
// Learning a launch twice changes nothing.
func (n Noise) Learn(fingerprint string, at time.Time, launch []tuner.Measurement) Noise {
	learnt := PastLaunch{Fingerprint: fingerprint, At: at, Points: map[tuner.PointID]tuner.Metrics{}}
	for _, m := range tuner.AtFullLength(launch) {
		kept := maps.Clone(m.Metrics)
		maps.DeleteFunc(kept, func(metric policies.Metric, _ float64) bool {
			_, ok := m.Metrics.Reading(metric)
			return !ok || !memorable(metric)
		})
		if len(kept) > 0 {
			learnt.Points[m.Point.ID()] = kept
		}
	}
	known := slices.ContainsFunc(n.Launches, func(l PastLaunch) bool {
		return l.Fingerprint == fingerprint && l.At.Equal(at) && maps.EqualFunc(l.Points, learnt.Points, maps.Equal)
	})
	if known || len(learnt.Points) == 0 {
		return n
	}
	all := append(slices.Clone(n.Launches), learnt)
	slices.SortStableFunc(all, func(a, b PastLaunch) int { return a.At.Compare(b.At) })
	newest := all[len(all)-1].At
	all = slices.DeleteFunc(all, func(l PastLaunch) bool { return newest.Sub(l.At) > noiseAge })
	// Probes of a search measure few points. They go first, so that a night of
	// them does not push out the launches that a verdict can use.
	for len(all) > noiseLaunches {
		older := all[:len(all)/2]
		narrowest := slices.MinFunc(older, func(a, b PastLaunch) int { return len(a.Points) - len(b.Points) })
		i := slices.IndexFunc(older, func(l PastLaunch) bool { return len(l.Points) == len(narrowest.Points) })
		all = slices.Delete(all, i, i+1)
	}
	return Noise{Launches: all}
}

// memorable leaves out the rarely judged metrics, which would triple the record.
func memorable(m policies.Metric) bool {
	statistic, _, latency := m.Latency()
	if !latency {
		return m.IsPerformance() && m != policies.InputThroughput
	}
	return statistic != policies.P75 && statistic != policies.P999
}

// StdDev returns the standard deviation between launches of a metric's mean
// logarithm over some points, and whether enough launches are remembered.
func (n Noise) StdDev(m policies.Metric, points ...tuner.PointID) (policies.Fraction, bool) {
	past := n.Prior(m, points)
	return policies.Fraction(math.Sqrt(past.Variance.Value)), past.Variance.DF >= MinPriorDF
}

// runs returns a metric's mean over the points in every launch that has them
// all, grouped by fingerprint, with the group that was seen last at the end.
func (n Noise) runs(m policies.Metric, points []tuner.PointID) [][]float64 {
	var order []string
	groups := map[string][]float64{}
	for _, l := range n.Launches {
		sum, complete := 0.0, len(points) > 0
		for _, id := range points {
			value, ok := l.Points[id].Reading(m)
			sum += Axis(m).Of(value)
			complete = complete && ok
		}
		if complete {
			groups[l.Fingerprint] = append(groups[l.Fingerprint], sum/float64(len(points)))
			order = append(slices.DeleteFunc(order, func(f string) bool { return f == l.Fingerprint }), l.Fingerprint)
		}
	}
	runs := make([][]float64, len(order))
	for i, fingerprint := range order {
		runs[i] = groups[fingerprint]
	}
	return runs
}

// Prior is what past launches say of one figure: its pooled variance and its level.
type Prior struct {
	Variance   Variance
	latest     []float64 // the figure in the launches since the recipe or the cluster last changed
	distrusted bool
}

// Distrusted returns the memory as one that other evidence has rejected.
func (r Prior) Distrusted() Prior {
	r.distrusted = true
	return r
}

// Refuted reports rounds that clearly scatter more than the memory, or stand elsewhere.
func (r Prior) Refuted(s Series) bool { return r.present(s).Exceeds(r.Variance, refuteLevel) }

// present pools the rounds' scatter with the step from the remembered control to theirs.
func (r Prior) present(s Series) Variance {
	full := s.atLength(1, s.Control)
	if len(full) == 0 || len(r.latest) == 0 {
		return s.Variance()
	}
	shift := Mean(full) - Mean(r.latest)
	return s.Variance().Pool(Variance{shift * shift / (1/float64(len(full)) + 1/float64(len(r.latest))), 1})
}

// Prior returns what is remembered of a metric's mean over some points.
func (n Noise) Prior(m policies.Metric, points []tuner.PointID) Prior {
	var r Prior
	for _, run := range n.runs(m, points) {
		for _, level := range segments(run) {
			r.Variance = r.Variance.Pool(VarianceOf(level))
			r.latest = level
		}
	}
	r.Variance.DF = min(r.Variance.DF, maxPriorDF)
	return r
}

// segments finds lasting shifts of the cluster by binary segmentation. Both arms of
// a round share such a shift, so as noise it would only hide real gains. A
// launch that strays and returns is no shift, and stays in.
func segments(run []float64) [][]float64 {
	cut, within := 0, VarianceOf(run)
	for i := 1; i <= len(run)-2; i++ {
		if v := VarianceOf(run[i:]).Pool(VarianceOf(run[:i])); v.Value < within.Value {
			cut, within = i, v
		}
	}
	if cut == 0 {
		return [][]float64{run}
	}
	n, shift := float64(len(run)), Mean(run[cut:])-Mean(run[:cut])
	between := Variance{shift * shift * float64(cut) * (n - float64(cut)) / n, 1}
	if math.Abs(shift) < HighNoise || !between.Exceeds(within, StrictLevel/n) {
		return [][]float64{run}
	}
	return append(segments(run[:cut]), segments(run[cut:])...)
}

// PriorState is what a contrast made of the remembered noise.
type PriorState int

// The states.
const (
	PriorAbsent PriorState = iota
	PriorUsed
	PriorRejected
)

// check tests for a conflict of prior and data. It trusts a memory only while the present agrees
// with it: the arms scatter no more than they used to, and the control stands where it stood. A memory
// far noisier than the present, as after an incident, is no guide either.
func (r Prior) check(s Series) PriorState {
	if r.Variance.DF < MinPriorDF {
		return PriorAbsent
	}
	if r.distrusted || r.present(s).Exceeds(r.Variance, forgetLevel) || r.Variance.Exceeds(s.Variance(), StrictLevel) {
		return PriorRejected
	}
	return PriorUsed
}

// UsualSwing is how far two healthy launches may differ in throughput, or 0 if
// too few are remembered. It rests on the median step from one launch to the
// next, so a shift of the cluster cannot widen the check that should catch it.
func (n Noise) UsualSwing(points []tuner.PointID) policies.Fraction {
	const threeSigma = 3 / 0.6745 // in median absolute values of a normal variable
	var steps []float64
	for _, run := range n.runs(policies.Throughput, points) {
		for i := 1; i < len(run); i++ {
			steps = append(steps, math.Abs(run[i]-run[i-1]))
		}
	}
	if len(steps) < 2 {
		return 0
	}
	slices.Sort(steps)
	return policies.Fraction(threeSigma * steps[(len(steps)-1)/2])
}

// HighNoise is the standard deviation above which one bad launch may be all its cause.
const HighNoise = 0.03
