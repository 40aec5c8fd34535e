// Package stat holds the statistics of a paired comparison: the axis on which a
// metric is judged, pooled variances, the contrast between two arms with its
// Student's t bounds, and the noise that past launches of a control have shown.
package stat

import (
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Median returns the median of xs, which must not be empty.
func Median(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[(len(xs)-1)/2] + sorted[len(xs)/2]) / 2
}

// Mean returns the arithmetic mean of xs.
func Mean(xs []float64) float64 { return stat.Mean(xs, nil) }
