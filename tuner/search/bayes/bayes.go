// Package bayes fits a Bayesian linear model with many sparse features to few,
// noisy observations.
//
// Features come in groups, and groups in families. The weights of a group share
// a prior variance, which is learned from the data around that of its family.
// So a model can offer every interaction and pay only for those that show.
// Noise is learned too, for each class of observation, and has heavy tails.
package bayes

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Term is one feature's value.
type Term struct {
	Feature int
	Value   float64
}

// Vector is a sparse row of features. A feature may occur more than once.
type Vector []Term

// Dot returns the product with a dense vector.
func (v Vector) Dot(dense []float64) float64 {
	sum := 0.0
	for _, t := range v {
		sum += t.Value * dense[t.Feature]
	}
	return sum
}

// Family is a kind of group.
type Family struct {
	Variance float64 // a first guess
	Fixed    bool    // the guess is not revised
}

// Group is a set of features that matter to a like degree.
type Group struct {
	Family int
	Size   int // how many features; they follow those of the groups before it
	// Parents are groups whose importance this one inherits, as an interaction
	// does from its factors.
	Parents []int
}

// Observation is one reading of the sum of some weighted features.
type Observation struct {
	X     Vector
	Y     float64
	Class int // observations of a class are alike in noise
}

// Model is a problem to fit.
type Model struct {
	Families     []Family
	Groups       []Group
	Classes      int
	Observations []Observation
	// Noise is a guess at the noise variance, worth NoiseWeight observations.
	Noise, NoiseWeight float64
}

// Posterior is what the observations say of the weights.
type Posterior struct {
	Mean   []float64
	Noise  []float64 // the variance of one more observation, by class
	cov    [][]float64
	priors []float64
}

// Variance returns the variance of a weighted sum of the weights.
func (p *Posterior) Variance(v Vector) float64 {
	sum := 0.0
	for _, t := range v {
		sum += t.Value * v.Dot(p.cov[t.Feature])
	}
	return max(sum, 0)
}

// StdDev is the root of Variance. It is never zero.
func (p *Posterior) StdDev(v Vector) float64 { return math.Sqrt(p.Variance(v) + 1e-14) }

// Covariances returns the covariance of each weight with a weighted sum.
func (p *Posterior) Covariances(v Vector) []float64 {
	out := make([]float64, len(p.Mean))
	for _, t := range v {
		floats.AddScaled(out, t.Value, p.cov[t.Feature])
	}
	return out
}

// Evidence returns the logarithm of how much likelier the observations are with
// some features than without them: the ratio of the prior's density to the
// posterior's where their weights are all zero (Savage and Dickey).
func (p *Posterior) Evidence(features []int) float64 {
	n := len(features)
	mean, cov := mat.NewVecDense(n, nil), mat.NewSymDense(n, nil)
	for i, a := range features {
		mean.SetVec(i, p.Mean[a]/math.Sqrt(p.priors[a]))
		for j, b := range features[:i+1] {
			cov.SetSym(i, j, p.cov[a][b]/math.Sqrt(p.priors[a]*p.priors[b]))
		}
		cov.SetSym(i, i, cov.At(i, i)+1e-9)
	}
	var factor mat.Cholesky
	var solved mat.VecDense
	if !factor.Factorize(cov) || factor.SolveVecTo(&solved, mean) != nil {
		return 0 // rounding has swamped the answer
	}
	return (mat.Dot(mean, &solved) + factor.LogDet()) / 2
}

// Expect narrows the covariance as one more observation will, whatever it
// reads. Any covariances given, as from Covariances, are kept in step.
func (p *Posterior) Expect(x Vector, class int, covariances [][]float64) {
	with := p.Covariances(x)
	total := max(x.Dot(with), 0) + p.Noise[class]
	for _, c := range covariances {
		floats.AddScaled(c, -x.Dot(c)/total, with)
	}
	for i, row := range p.cov {
		floats.AddScaled(row, -with[i]/total, with)
	}
}
