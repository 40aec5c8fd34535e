package judge

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/interp"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// curvePoint holds the logarithms of one point's two figures.
type curvePoint struct{ interactivity, throughput float64 }

func compareFrontiers(points []tuner.PointResult) []tuner.Frontier {
	var order []string
	control, candidate := map[string][]curvePoint{}, map[string][]curvePoint{}
	for _, p := range points {
		pair := armPair{p.Control, p.Candidate}
		a, b, fast := pair.readings(policies.Interactivity)
		x, y, ok := pair.readings(policies.Throughput)
		if !ok {
			x, y, ok = pair.readings(policies.TotalThroughput)
		}
		if !fast || !ok {
			continue
		}
		unloaded := tuner.Point{ISL: p.Point.ISL, OSL: p.Point.OSL, Dataset: p.Point.Dataset, Shape: p.Point.Shape}
		workload := strings.TrimSuffix(string(unloaded.ID()), "/c0")
		if control[workload] == nil {
			order = append(order, workload)
		}
		control[workload] = append(control[workload], curvePoint{math.Log(a), math.Log(x)})
		candidate[workload] = append(candidate[workload], curvePoint{math.Log(b), math.Log(y)})
	}
	var frontiers []tuner.Frontier
	for _, workload := range order {
		if f, ok := compareCurves(control[workload], candidate[workload]); ok {
			f.Workload = workload
			frontiers = append(frontiers, f)
		}
	}
	return frontiers
}

func compareCurves(control, candidate []curvePoint) (tuner.Frontier, bool) {
	const samples = 33
	var curves [2]interp.PiecewiseLinear
	from, to := math.Inf(-1), math.Inf(1)
	for i, points := range [][]curvePoint{control, candidate} {
		xs, ys := undominated(points)
		if len(xs) < 2 || curves[i].Fit(xs, ys) != nil {
			return tuner.Frontier{}, false
		}
		from = max(from, xs[0])
		to = min(to, xs[len(xs)-1])
	}
	if from >= to {
		return tuner.Frontier{}, false
	}
	steps := make([]float64, samples)
	for i := range steps {
		x := from + (to-from)*float64(i)/(samples-1)
		steps[i] = curves[1].Predict(x) - curves[0].Predict(x)
	}
	gain := stat.Axis(policies.Throughput).Gain
	return tuner.Frontier{
		From: math.Exp(from), To: math.Exp(to), Mean: gain(stat.Mean(steps)), Worst: gain(slices.Min(steps)),
		Best: gain(slices.Max(steps)),
	}, true
}

// undominated returns the points that no other beats on both axes, by rising interactivity.
func undominated(points []curvePoint) (xs, ys []float64) {
	slices.SortFunc(points, func(a, b curvePoint) int {
		return cmp.Or(cmp.Compare(b.interactivity, a.interactivity), cmp.Compare(b.throughput, a.throughput))
	})
	for _, p := range points {
		if len(ys) == 0 || p.throughput > ys[len(ys)-1] {
			xs = append(xs, p.interactivity)
			ys = append(ys, p.throughput)
		}
	}
	slices.Reverse(xs)
	slices.Reverse(ys)
	return xs, ys
}
