package bisect

import (
	"math"
	"slices"
)

// belief is the posterior, summed over the size of the harm and of the noise, neither of which is known.
type belief struct {
	harmless float64   // that no image has the harm
	badBy    []float64 // that an image has it, given that the last does
	steady   float64   // that launches of different jobs can be compared
}

// factor is a multiple of the usual noise, with its prior chance.
type factor struct{ times, chance float64 }

var (
	noises = []factor{{0.5, 0.3}, {1, 0.35}, {2, 0.2}, {4, 0.1}, {8, 0.05}}
	// drifts widen a reading whose launches were in different jobs.
	drifts = []factor{{1, 0.7}, {4, 0.2}, {16, 0.1}}
)

const (
	priorHarmless = 0.2
	// The harm's size is one of some steps from the least, each so much larger than the last.
	sizes    = 16
	sizeStep = 1.4
	// Images differ a little besides, by these shares of the harm, on either side of it and across it.
	wobbleWithin = 0.05
	wobbleAcross = 0.15
)

// logDensity is that of Student's t with four degrees of freedom, whose tails allow for the outliers of real launches.
func logDensity(x, scale float64) float64 {
	return -2.5*math.Log1p(x*x/(4*scale*scale)) - math.Log(scale)
}

// hypothesis is one value of everything but the place of the harm.
type hypothesis struct {
	size, noise, drift float64
	prior              float64
}

// logChances returns the log likelihood of the harm's beginning at each image. The first stands for no harm.
func (s Search) logChances(h hypothesis) []float64 {
	chances := make([]float64, s.Images)
	for _, r := range s.Readings {
		scale := math.Sqrt2 * h.noise
		if r.Alone {
			scale *= h.drift
		}
		step := r.After - r.Before
		chances[0] += logDensity(step, scale)
		within := logDensity(step, math.Hypot(scale, wobbleWithin*h.size))
		across := logDensity(step+h.size, math.Hypot(scale, wobbleAcross*h.size))
		for i := 1; i < s.Images; i++ {
			if r.From < i && i <= r.To {
				chances[i] += across
			} else {
				chances[i] += within
			}
		}
	}
	return chances
}

func (s Search) belief() belief {
	var hypotheses []hypothesis
	for i := range sizes {
		for _, noise := range noises {
			for _, drift := range drifts {
				size := s.Least * math.Pow(sizeStep, float64(i))
				hypotheses = append(hypotheses,
					hypothesis{size, s.Noise * noise.times, drift.times, noise.chance * drift.chance})
			}
		}
	}
	logs := make([][]float64, len(hypotheses))
	top := math.Inf(-1)
	for i, h := range hypotheses {
		logs[i] = s.logChances(h)
		top = max(top, slices.Max(logs[i]))
	}
	b := belief{badBy: make([]float64, s.Images)}
	for i, h := range hypotheses {
		for place, log := range logs[i] {
			// The floor keeps some chance for every place, however far the readings are from it.
			weight := h.prior * math.Exp(max(log-top, -600))
			if place == 0 {
				weight *= priorHarmless
				b.harmless += weight
			} else {
				weight *= (1 - priorHarmless) / float64(s.Images-1)
				b.badBy[place] += weight
			}
			if h.drift == 1 {
				b.steady += weight
			}
		}
	}
	for i := 1; i < s.Images; i++ {
		b.badBy[i] += b.badBy[i-1]
	}
	harmful := b.badBy[s.Images-1]
	for i := range b.badBy {
		b.badBy[i] /= harmful
	}
	b.steady /= harmful + b.harmless
	b.harmless /= harmful + b.harmless
	return b
}
