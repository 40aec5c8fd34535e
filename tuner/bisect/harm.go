package bisect

import (
	"cmp"
	"maps"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

// Symptom is the way in which an image is bad.
type Symptom string

// The symptoms.
const (
	Slower  Symptom = "slower"  // a metric is worse
	Fails   Symptom = "fails"   // it does not start, or does not serve a point
	Scores  Symptom = "scores"  // its evaluation is worse
	Garbles Symptom = "garbles" // its answers to the smoke prompts are worse
)

// Harm is what a bad image does, and where that shows.
type Harm struct {
	Symptom Symptom         `json:"symptom"`
	Points  []tuner.PointID `json:"points"`
	Metric  policies.Metric `json:"metric,omitempty"`
	// Size is the step along the metric's axis that was first seen.
	Size float64 `json:"size,omitempty"`
	// Failure and Signature tell this failure from others, where they are known.
	Failure   tuner.FailureKind `json:"failure,omitempty"`
	Signature string            `json:"signature,omitempty"`
}

// mostPoints is how many points are probed. A second halves the variance for no further start.
const mostPoints = 2

// Locate finds the harm in rounds of a good and a bad image: a loss of accuracy, a point that is not served, or the
// metric that fell furthest beyond its margin. Cheap is the point to use where any will do.
func Locate(r tuner.Recipe, p policies.Verdict, good, bad []tuner.LaunchResult, cheap tuner.PointID) (Harm, bool) {
	if judge.CheckSmoke(r, good, bad).State == judge.AccuracyRegressed {
		return Harm{Symptom: Garbles, Points: []tuner.PointID{cheap}}, true
	}
	for _, task := range judge.CheckAccuracy(r, good, bad, p).Tasks {
		if task.State == judge.AccuracyRegressed {
			return Harm{Symptom: Scores, Points: []tuner.PointID{cmp.Or(task.Point, cheap)}}, true
		}
	}
	for _, id := range tuner.IDs(r.Points) {
		for i := range good {
			before, _ := metricsAt(good[i], id)
			if after, ran := metricsAt(bad[i], id); ran && before.Usable() && !after.Usable() {
				return Harm{Symptom: Fails, Points: []tuner.PointID{id}}, true
			}
		}
	}
	metrics := []policies.Metric{p.Objective, policies.Throughput, policies.ErrorRate}
	for _, l := range []policies.Latency{policies.TPOT, policies.TTFT} {
		metrics = append(metrics, policies.Median.Of(l), policies.Mean.Of(l), policies.P99.Of(l))
	}
	var worst Harm
	most := 0.0
	for _, m := range append(metrics, slices.Sorted(maps.Keys(p.Limits))...) {
		h := worstPoints(r, m, good, bad)
		margin := p.Margin(m)
		if stats, _, _ := m.Latency(); stats == policies.P99 {
			margin = p.TailMargin(m)
		}
		// The objective comes first, wherever it shows the harm clearly.
		if beyond := h.Size / -stat.Axis(m).Step(-margin); most < 1 && beyond > most && h.Size >= least(m, p) {
			worst, most = h, beyond
		}
	}
	return worst, most > 0
}

// least is the least step in a metric that is worth a search.
func least(m policies.Metric, p policies.Verdict) float64 {
	margin := p.Margin(m) / 2
	if m == p.Objective {
		margin = min(margin, p.MaxLoss)
	}
	const finest = 0.002
	return max(-stat.Axis(m).Step(-margin), finest)
}

// worstPoints returns the points at which a metric fell most.
func worstPoints(r tuner.Recipe, m policies.Metric, good, bad []tuner.LaunchResult) Harm {
	falls := map[tuner.PointID]float64{}
	for _, id := range tuner.IDs(r.Points) {
		at := Harm{Symptom: Slower, Metric: m, Points: []tuner.PointID{id}}
		var steps []float64
		for i := range good {
			if before, after, ok := at.Read(r, policies.Verdict{}, good[i], bad[i]); ok {
				steps = append(steps, before-after)
			}
		}
		if len(steps) > 0 {
			falls[id] = stat.Median(steps)
		}
	}
	h := Harm{Symptom: Slower, Metric: m}
	var sizes []float64
	for _, id := range slices.SortedFunc(maps.Keys(falls), func(a, b tuner.PointID) int {
		return cmp.Or(cmp.Compare(falls[b], falls[a]), cmp.Compare(a, b))
	}) {
		if len(sizes) == 0 || len(sizes) < mostPoints && !r.LaunchPerPoint && falls[id] > 0.7*sizes[0] {
			h.Points = append(h.Points, id)
			sizes = append(sizes, falls[id])
			h.Size = stat.Mean(sizes)
		}
	}
	return h
}

func metricsAt(l tuner.LaunchResult, id tuner.PointID) (tuner.Metrics, bool) {
	for _, m := range l.Measurements {
		if m.Point.ID() == id {
			return m.Metrics, true
		}
	}
	return nil, false
}

// Figure returns the harmed metric of a launch at one point.
func (h Harm) Figure(l tuner.LaunchResult, id tuner.PointID) (float64, bool) {
	metrics, _ := metricsAt(l, id)
	value, ok := metrics.Reading(h.Metric)
	return value, ok && metrics.Usable()
}

// Read places two launches on the harm's axis, and reports whether they say anything of it.
// A harm that an image has or has not stands at -1.
func (h Harm) Read(r tuner.Recipe, p policies.Verdict, from, to tuner.LaunchResult) (before, after float64, ok bool) {
	accuracy := map[judge.AccuracyState]float64{judge.AccuracyHeld: 0, judge.AccuracyDoubtful: -0.5,
		judge.AccuracyRegressed: -1}
	switch h.Symptom {
	case Fails:
		return h.served(from), h.served(to), true
	case Garbles:
		after, ok = accuracy[judge.CheckSmoke(r, []tuner.LaunchResult{from}, []tuner.LaunchResult{to}).State]
		return 0, after, ok
	case Scores:
		after, ok = accuracy[judge.CheckAccuracy(r, []tuner.LaunchResult{from}, []tuner.LaunchResult{to}, p).State]
		return 0, after, ok
	default:
		n := float64(len(h.Points))
		for _, id := range h.Points {
			x, hasX := h.Figure(from, id)
			y, hasY := h.Figure(to, id)
			if !hasX || !hasY {
				return 0, 0, false
			}
			before += stat.Axis(h.Metric).Of(x) / n
			after += stat.Axis(h.Metric).Of(y) / n
		}
		return before, after, true
	}
}

func (h Harm) served(l tuner.LaunchResult) float64 {
	if l.Failure != nil || slices.ContainsFunc(l.Measurements, func(m tuner.Measurement) bool {
		return !m.Metrics.Usable()
	}) {
		return -1
	}
	return 0
}

// Search returns a search for the harm, with nothing read yet.
func (h Harm) Search(images int, p policies.Verdict, known stat.Noise) Search {
	if h.Symptom != Slower {
		return Search{Images: images, Noise: 0.05, Least: 0.5}
	}
	s := Search{Images: images, Noise: stat.Axis(h.Metric).UsualNoise(), Least: max(least(h.Metric, p), h.Size/3)}
	if sd, ok := known.StdDev(h.Metric, h.Points...); ok {
		s.Noise = max(float64(sd), s.Noise/4)
	}
	return s
}
