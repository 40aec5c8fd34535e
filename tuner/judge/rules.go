package judge

import (
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// rulesOf returns what a reader must know of a policy, which may have changed by the time that they read.
func rulesOf(policy policies.Verdict) *tuner.Rules {
	t := &tuner.Rules{MinGain: policy.MinGain, MaxLoss: policy.MaxLoss, Looser: policy.Looser()}
	for m, limit := range policy.Limits {
		if t.Limits == nil {
			t.Limits = map[policies.Metric]float64{}
		}
		t.Limits[m] = limit.Seconds()
	}
	return t
}

// centre returns a metric's typical reading. That is the geometric mean, so that the ratio of two
// arms' figures is the gain, and the median where a mean would mislead or has no meaning.
func centre(m policies.Metric, readings []float64, outliers bool) float64 {
	least := slices.Min(readings)
	if outliers || !m.IsPerformance() || least <= 0 || least == slices.Max(readings) {
		return stat.Median(readings)
	}
	sum := 0.0
	for _, x := range readings {
		sum += math.Log(x)
	}
	return math.Exp(sum / float64(len(readings)))
}

// trimmed reports whether a guard of the point left out a reading that stood wildly apart.
func (p *pointEvidence) trimmed() bool {
	return p.has(func(c guardCheck) bool { return c.change.Outliers > 0 })
}
