package stat

import (
	"math"

	"nightjar/policies"
)

// Axis is the scale on which a metric is judged: its logarithm, turned so that
// more is better. The error rate, which is often zero, is only turned.
type Axis policies.Metric

// Of returns the place of a reading on the axis.
func (a Axis) Of(value float64) float64 {
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return -value
	case m.HigherIsBetter():
		return math.Log(value)
	default:
		return -math.Log(value)
	}
}

// Step returns the distance along the axis of a relative gain. A loss of
// everything is infinitely far.
func (a Axis) Step(gain policies.Fraction) float64 {
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return float64(gain)
	case m.HigherIsBetter():
		return math.Log1p(max(float64(gain), -1))
	default:
		return -math.Log1p(max(-float64(gain), -1))
	}
}

// Gain undoes Step. The result is finite, so that it can be stored as JSON.
func (a Axis) Gain(step float64) policies.Fraction {
	step = min(max(step, -50), 50)
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return policies.Fraction(step)
	case m.HigherIsBetter():
		return policies.Fraction(math.Expm1(step))
	default:
		return policies.Fraction(0 - math.Expm1(-step))
	}
}

// UsualNoise is the standard deviation between launches at one point that is
// assumed until the rounds or the memory say otherwise. The figures for
// throughput and TTFT are those of InferenceX's nightly runs, rounded.
func (a Axis) UsualNoise() float64 {
	statistic, latency, ok := policies.Metric(a).Latency()
	switch {
	case policies.Metric(a) == policies.ErrorRate:
		return 0.002
	case latency == policies.TTFT:
		return 0.10
	case policies.Metric(a).NeedsLimits(), ok && statistic != policies.Mean && statistic != policies.Median:
		return 0.03
	default:
		return 0.01
	}
}
