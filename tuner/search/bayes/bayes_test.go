package bayes

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// sample draws a model of six features, of which only the first two matter.
func sample(n int, noise float64) Model {
	rng := rand.New(rand.NewPCG(1, 2))
	m := Model{Families: []Family{{Variance: 1}}, Groups: []Group{{Size: 2}, {Size: 2}, {Size: 2}}, Classes: 1, Noise: 1, NoiseWeight: 0.01}
	for range n {
		var x Vector
		for feature := range 6 {
			x = append(x, Term{feature, rng.NormFloat64()})
		}
		m.Observations = append(m.Observations, Observation{X: x, Y: x.Dot([]float64{2, -1, 0, 0, 0, 0}) + noise*rng.NormFloat64()})
	}
	return m
}

func TestFitLearnsWeightsNoiseAndWhatMatters(t *testing.T) {
	m := sample(400, 0.5)
	m.Observations[0].Y += 5 // a wild reading
	p := Fit(m)
	if !floats.EqualApprox(p.Mean, []float64{2, -1, 0, 0, 0, 0}, 0.08) || math.Abs(math.Sqrt(p.Noise[0])-0.5) > 0.05 {
		t.Errorf("weights %.2f, noise %.2f", p.Mean, math.Sqrt(p.Noise[0]))
	}
	if live, idle := p.Evidence([]int{0, 1}), p.Evidence([]int{4, 5}); live < 100 || idle > 0 {
		t.Errorf("evidence of %.1f for features that matter, and %.1f for those that do not", live, idle)
	}
}

func TestBothWaysToSolveAgreeAndExpectForeseesThem(t *testing.T) {
	build := func(n int) system {
		s := system{priors: []float64{1, 2, 3, 1, 2, 3}, withCov: true}
		for _, o := range sample(n, 0.5).Observations {
			s.x, s.y, s.noise = append(s.x, o.X), append(s.y, o.Y), append(s.noise, 0.25)
		}
		return s
	}
	five := build(5)
	a, b := five.overWeights(), five.overObservations()
	foreseen := Posterior{Mean: a.mean, Noise: []float64{0.25}, cov: build(4).solve().cov}
	foreseen.Expect(five.x[4], 0, nil)
	if !floats.EqualApprox(a.mean, b.mean, 1e-8) || !floats.EqualApprox(a.free, b.free, 1e-8) {
		t.Errorf("got %v and %v", a, b)
	}
	for i, row := range a.cov {
		if !floats.EqualApprox(row, b.cov[i], 1e-8) || !floats.EqualApprox(row, foreseen.cov[i], 1e-8) {
			t.Errorf("row %d: got %v, %v and %v", i, row, b.cov[i], foreseen.cov[i])
		}
	}
}
