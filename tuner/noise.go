package tuner

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

const (
	noiseLaunches = 24
	noiseAge      = 90 * 24 * time.Hour
	// leastRecalled is the degrees of freedom below which a memory is not used.
	leastRecalled = 3
)

// Noise is what past launches of a control say about run-to-run variation.
// The zero value knows nothing.
type Noise struct {
	Launches []pastLaunch `json:"launches,omitempty"` // oldest first
}

// pastLaunch is one remembered launch of a control.
type pastLaunch struct {
	Fingerprint string              `json:"fingerprint"`
	At          time.Time           `json:"at"`
	Points      map[PointID]Metrics `json:"points"`
}

// Learn returns the memory with one more launch of the control. Launches are
// compared only with those of the same fingerprint, so a change to the recipe
// is not taken for noise. Learning a launch twice changes nothing.
func (n Noise) Learn(fingerprint string, at time.Time, launch []Measurement) Noise {
	learnt := pastLaunch{Fingerprint: fingerprint, At: at, Points: map[PointID]Metrics{}}
	for _, m := range launch {
		kept := maps.Clone(m.Metrics)
		maps.DeleteFunc(kept, func(metric policies.Metric, _ float64) bool {
			_, ok := m.Metrics.reading(metric)
			return !ok || !memorable(metric)
		})
		if len(kept) > 0 {
			learnt.Points[m.Point.ID()] = kept
		}
	}
	known := slices.ContainsFunc(n.Launches, func(l pastLaunch) bool {
		return l.Fingerprint == fingerprint && l.At.Equal(at) && maps.EqualFunc(l.Points, learnt.Points, maps.Equal)
	})
	if known || len(learnt.Points) == 0 {
		return n
	}
	all := append(slices.Clone(n.Launches), learnt)
	slices.SortStableFunc(all, func(a, b pastLaunch) int { return a.At.Compare(b.At) })
	newest := all[len(all)-1].At
	all = slices.DeleteFunc(all, func(l pastLaunch) bool { return newest.Sub(l.At) > noiseAge })
	// Probes of a search measure few points. They go first, so that a night of
	// them does not push out the launches that a verdict can use.
	for len(all) > noiseLaunches {
		older := all[:len(all)/2]
		narrowest := slices.MinFunc(older, func(a, b pastLaunch) int { return len(a.Points) - len(b.Points) })
		i := slices.IndexFunc(older, func(l pastLaunch) bool { return len(l.Points) == len(narrowest.Points) })
		all = slices.Delete(all, i, i+1)
	}
	return Noise{all}
}

// memorable leaves out the rarely judged metrics, which would triple the record.
func memorable(m policies.Metric) bool {
	statistic, _, latency := m.Latency()
	if !latency {
		return m.IsPerformance() && m != policies.InputThroughput
	}
	return statistic != policies.P75 && statistic != policies.P999
}

// stdDev returns the standard deviation between launches of a metric's mean
// logarithm over some points, and whether enough launches are remembered.
func (n Noise) stdDev(m policies.Metric, points ...PointID) (policies.Fraction, bool) {
	past := n.recall(m, points)
	return policies.Fraction(math.Sqrt(past.noise.value)), past.noise.df >= leastRecalled
}

// runs returns a metric's mean over the points in every launch that has them
// all, grouped by fingerprint, with the group that was seen last at the end.
func (n Noise) runs(m policies.Metric, points []PointID) [][]float64 {
	var order []string
	groups := map[string][]float64{}
	for _, l := range n.Launches {
		sum, complete := 0.0, len(points) > 0
		for _, id := range points {
			value, ok := l.Points[id].reading(m)
			sum, complete = sum+axis(m).of(value), complete && ok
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

// recollection is what is remembered of one figure.
type recollection struct {
	noise  variance
	latest []float64 // the figure in the launches since the recipe or the cluster last changed
}

func (n Noise) recall(m policies.Metric, points []PointID) recollection {
	var r recollection
	for _, run := range n.runs(m, points) {
		for _, level := range levels(run) {
			r.noise, r.latest = r.noise.pool(varianceOf(level)), level
		}
	}
	r.noise.df = min(r.noise.df, recalledWeight)
	return r
}

// levels cuts a run of launches where the cluster moved for good. Both arms of
// a round share such a shift, so as noise it would only hide real gains. A
// launch that strays and returns is no shift, and stays in.
func levels(run []float64) [][]float64 {
	cut, within := 0, varianceOf(run)
	for i := 1; i <= len(run)-2; i++ {
		if v := varianceOf(run[i:]).pool(varianceOf(run[:i])); v.value < within.value {
			cut, within = i, v
		}
	}
	if cut == 0 {
		return [][]float64{run}
	}
	n, shift := float64(len(run)), stat.Mean(run[cut:], nil)-stat.Mean(run[:cut], nil)
	between := variance{shift * shift * float64(cut) * (n - float64(cut)) / n, 1}
	if math.Abs(shift) < wildNoise || !between.exceeds(within, strictLevel/n) {
		return [][]float64{run}
	}
	return append(levels(run[:cut]), levels(run[cut:])...)
}

type memoryState int

const (
	memoryAbsent memoryState = iota
	memoryUsed
	memoryDoubted
)

// check trusts a memory only while the present agrees with it: the arms scatter
// no more than they used to, and the control stands where it stood. A memory
// far noisier than the present, as after an incident, is no guide either.
func (r recollection) check(s series) memoryState {
	if r.noise.df < leastRecalled {
		return memoryAbsent
	}
	shift := stat.Mean(s.control, nil) - stat.Mean(r.latest, nil)
	moved := variance{shift * shift / (1/float64(len(s.control)) + 1/float64(len(r.latest))), 1}
	now := s.noise().pool(moved)
	if now.exceeds(r.noise, doubtLevel) || r.noise.exceeds(s.noise(), strictLevel) {
		return memoryDoubted
	}
	return memoryUsed
}

// Describe says in a few sentences how noisy the recipe is.
func (n Noise) Describe() string {
	if len(n.Launches) == 0 {
		return "No launch of the control is remembered."
	}
	recent := slices.Clone(n.Launches)
	slices.Reverse(recent)
	widest := slices.MaxFunc(recent, func(a, b pastLaunch) int { return len(a.Points) - len(b.Points) })
	points := slices.Sorted(maps.Keys(widest.Points))
	var figures []string
	enough := false
	for _, family := range guardedFamilies {
		for _, m := range family {
			if past := n.recall(m, points); past.noise.df > 0 {
				figures = append(figures, n.describe(m, points, past))
				enough = enough || past.noise.df >= leastRecalled
				break
			}
		}
	}
	text := fmt.Sprintf("Launches of the control remembered: %d.", len(n.Launches))
	if len(figures) > 0 {
		text += " Standard deviation between launches: " + strings.Join(figures, "; ") + "."
	}
	if !enough {
		return text + fmt.Sprintf(" Verdicts use the memory once it has %d launches of the same recipe.", leastRecalled+1)
	}
	return text + " While new rounds agree with this, a clear change can pass in two rounds."
}

func (n Noise) describe(m policies.Metric, points []PointID, past recollection) string {
	text := fmt.Sprintf("%s %.2f%%", m, 100*math.Sqrt(past.noise.value))
	if len(points) == 1 {
		return text
	}
	worst, most := points[0], 0.0
	for _, id := range points {
		if sd, _ := n.stdDev(m, id); float64(sd) > most {
			worst, most = id, float64(sd)
		}
	}
	return fmt.Sprintf("%s over %d points (at most %.2f%%, at %s)", text, len(points), 100*most, worst)
}
