package tunertest

import (
	"math"
	"math/rand/v2"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// The latencies that tests name most.
var (
	MedianTPOT = policies.Median.Of(policies.TPOT)
	MedianTTFT = policies.Median.Of(policies.TTFT)
	P99TPOT    = policies.P99.Of(policies.TPOT)
	P99TTFT    = policies.P99.Of(policies.TTFT)
)

// Script gives an arm's figures at a point in a round; nil for none.
type Script func(round, point int) tuner.Metrics

// Speeds is a noise-free server that is faster by a factor at each point. The
// last factor serves for the remaining points.
func Speeds(factors ...float64) Script {
	return func(_, point int) tuner.Metrics {
		f, load := factors[min(point, len(factors)-1)], float64(point+1)
		return tuner.Metrics{
			policies.Throughput: 100 * load * f, MedianTPOT: 0.01 * load / f, MedianTTFT: 0.5 / f,
			policies.ErrorRate: 0,
		}
	}
}

// With sets one metric at one point, or at all for -1.
func (s Script) With(at int, m policies.Metric, value float64) Script {
	return func(round, point int) tuner.Metrics {
		ms := s(round, point)
		if at == point || at < 0 {
			ms[m] = value
		}
		return ms
	}
}

// Except uses another script in one round.
func (s Script) Except(at int, other Script) Script {
	return func(round, point int) tuner.Metrics {
		if round == at {
			return other(round, point)
		}
		return s(round, point)
	}
}

// Jitter scales whole launches by a seeded normal factor.
func (s Script) Jitter(sd float64, seed uint64) Script {
	return func(round, point int) tuner.Metrics {
		f, ms := math.Exp(sd*rand.New(rand.NewPCG(seed, uint64(round))).NormFloat64()), s(round, point)
		ms[policies.Throughput] *= f
		ms[MedianTPOT] /= f
		return ms
	}
}

// Cheat changes the candidate's measurement of a point.
type Cheat func(point int, ms tuner.Metrics)

// Scale multiplies those of the metrics that are stated.
func Scale(ms tuner.Metrics, factor float64, metrics ...policies.Metric) {
	for _, m := range metrics {
		if _, ok := ms[m]; ok {
			ms[m] *= factor
		}
	}
}

// Working adds counts, and requests of the given mean lengths.
func (s Script) Working(sent, completed, in, out float64) Script {
	return s.With(-1, policies.RequestsSent, sent).With(-1, policies.RequestsCompleted, completed).
		With(-1, policies.ErrorRate, 1-completed/sent).
		With(-1, policies.InputTokens, completed*in).With(-1, policies.OutputTokens, completed*out)
}

// Scattered multiplies some metrics by a factor for each round.
func (s Script) Scattered(factors []float64, metrics ...policies.Metric) Script {
	return func(round, point int) tuner.Metrics {
		ms := s(round, point)
		Scale(ms, factors[round%len(factors)], metrics...)
		return ms
	}
}

// Night returns a time in the nth night.
func Night(n int) time.Time { return time.Date(2026, 1, 1+n, 2, 0, 0, 0, time.UTC) }

// Launch measures a Ladder of some points in one round.
func (s Script) Launch(round, points int) []tuner.Measurement {
	var launch []tuner.Measurement
	for i, p := range Ladder(points) {
		launch = append(launch, tuner.Measurement{Point: p, Metrics: s(round, i)})
	}
	return launch
}

// Remember returns the noise that nightly launches of a control leave.
func Remember(points, launches int, control Script) stat.Noise {
	var n stat.Noise
	for i := range launches {
		n = n.Learn("a", Night(i), control.Launch(i, points))
	}
	return n
}
