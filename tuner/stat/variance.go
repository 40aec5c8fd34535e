package stat

import (
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Variance is an estimate of one launch's variance, and the degrees of freedom
// behind it.
type Variance struct{ Value, DF float64 }

// VarianceOf returns the sample variance. Fewer than two values give no degrees of freedom.
func VarianceOf(xs []float64) Variance {
	if len(xs) < 2 {
		return Variance{}
	}
	return Variance{stat.Variance(xs, nil), float64(len(xs) - 1)}
}

// Pool averages two variances, weighted by their degrees of freedom.
func (v Variance) Pool(w Variance) Variance {
	if w.DF == 0 {
		return v
	}
	return Variance{(v.Value*v.DF + w.Value*w.DF) / (v.DF + w.DF), v.DF + w.DF}
}

// Exceeds is an F test: chance would put v this far above w less often than level.
func (v Variance) Exceeds(w Variance, level float64) bool {
	ratio := v.Value / max(w.Value, minVariance)
	return v.DF > 0 && w.DF > 0 && ratio > 1 && distuv.F{D1: v.DF, D2: w.DF}.Survival(ratio) < level
}

// WithAssumed pools v with assumed noise, capped at the chi-squared upper bound
// of v. Otherwise a steady harness would pay for the TTFT of others.
func (v Variance) WithAssumed(assumed Variance) Variance {
	if v.DF > 0 {
		lowest := memoised(&chiSquares, v.DF, func() float64 { return distuv.ChiSquared{K: v.DF}.Quantile(capLevel) })
		assumed.Value = min(assumed.Value, max(v.Value, minVariance)*v.DF/lowest)
	}
	return v.Pool(assumed)
}

// There are few distinct quantiles, and inverting their distributions would be
// most of a judgement's time.
var chiSquares, criticalValues sync.Map

func memoised[K comparable](known *sync.Map, key K, compute func() float64) float64 {
	value, ok := known.Load(key)
	if !ok {
		value = compute()
		known.Store(key, value)
	}
	return value.(float64)
}
