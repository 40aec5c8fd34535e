// Package cost estimates the GPU time of launches, plans a proof within a cap,
// and ranks proposals by their expected gain per GPU-hour.
package cost

import (
	"cmp"
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// What is assumed of a recipe that has never run here.
const (
	agenticTime      = time.Hour // fixed by the benchmark
	benchmarkStartup = 10 * time.Minute
	benchmarkEval    = 20 * time.Minute
	guessedTPOT      = 0.025 // seconds
	guessedTTFT      = 0.5
	guessedOSL       = 256
	warmupPerSlot    = 1 // requests to warm up, at full length, beside tuner.RequestsPerSlot
)

// Model estimates what launches of a recipe take: from history where there is
// any, else from official latencies, else from typical ones.
type Model struct {
	Recipe   tuner.Recipe
	Official tuner.Official
	Timing   Timing
}

// Estimate is the price of some launches.
type Estimate struct {
	GPUHours     policies.GPUHours
	Time         time.Duration
	Measurements int
}

// Plus returns the sum.
func (c Estimate) Plus(o Estimate) Estimate {
	return Estimate{c.GPUHours + o.GPUHours, c.Time + o.Time, c.Measurements + o.Measurements}
}

// Times returns the cost of doing it n times.
func (c Estimate) Times(n int) Estimate {
	return Estimate{c.GPUHours * policies.GPUHours(n), c.Time * time.Duration(n), c.Measurements * n}
}

// Known reports whether estimates rest on more than a guess. Nothing is
// refused on a guess.
func (c Model) Known() bool {
	return c.Timing.Timed() || len(c.Official.Rows) > 0 || c.Recipe.Benchmark
}

// Launch estimates one launch at full length.
func (c Model) Launch(points []tuner.Point, eval bool) Estimate {
	return c.Of(tuner.Launch{Points: points, Eval: eval})
}

// Of estimates one launch, with each point as long as it asks.
func (c Model) Of(l tuner.Launch) Estimate {
	cost := Estimate{Measurements: len(l.Points)}
	most, scale, scriptStartup := 0, c.scale(), c.scriptStartup()
	for _, p := range l.Points {
		took, ok := c.timed(p, l.Length(p), scriptStartup)
		if !ok {
			took = time.Duration(float64(c.prior(p, l.Length(p))) * scale)
		}
		cost.Time += took
		cost.GPUHours += gpuHours(c.allocated(p), took)
		most = max(most, c.allocated(p))
	}
	if !c.Recipe.LaunchPerPoint {
		cost.GPUHours = gpuHours(most, cost.Time)
	}
	startup := c.startup(l.Eval) + scriptStartup
	return cost.Plus(Estimate{GPUHours: gpuHours(most, startup), Time: startup})
}

// Round estimates one launch of each arm.
func (c Model) Round(points []tuner.Point, eval bool) Estimate {
	return c.Launch(points, eval).Times(2)
}

func gpuHours(gpus int, d time.Duration) policies.GPUHours {
	return policies.GPUHours(float64(gpus) * d.Hours())
}

func (c Model) allocated(p tuner.Point) int {
	node := max(c.Recipe.NodeGPUs, 1)
	return (max(p.GPUs(), 1) + node - 1) / node * node
}

func (c Model) startup(eval bool) time.Duration {
	startup := c.Timing.Startup
	if c.Recipe.LaunchPerPoint {
		startup = 0 // each point's time includes its own
	}
	switch {
	case !eval:
		return startup
	case c.Recipe.LaunchPerPoint && c.Recipe.Eval:
		return time.Duration(float64(benchmarkStartup+benchmarkEval) * c.scale())
	default:
		return max(startup, c.Timing.EvalStartup)
	}
}

// prior is a point's time before any run of it.
func (c Model) prior(p tuner.Point, length tuner.Length) time.Duration {
	took := time.Duration(float64(agenticTime) * length.Share())
	if p.Dataset != tuner.Agentic {
		took = time.Duration(c.waves(length) * c.requestSeconds(p) * float64(time.Second))
	}
	if c.Recipe.LaunchPerPoint && c.Recipe.Benchmark {
		took += benchmarkStartup
	}
	return took
}

// waves counts the requests that a point sends one after another. A benchmark's
// own harness warms up within benchmarkStartup.
func (c Model) waves(length tuner.Length) float64 {
	if c.Recipe.LaunchPerPoint && c.Recipe.Benchmark {
		return tuner.RequestsPerSlot * length.Share()
	}
	return tuner.RequestsPerSlot*length.Share() + warmupPerSlot
}

func (c Model) requestSeconds(p tuner.Point) float64 {
	osl := float64(cmp.Or(p.OSL, guessedOSL))
	for _, row := range c.Official.Rows {
		q, m := row.Point, row.Metrics
		if q.ISL != p.ISL || q.OSL != p.OSL || q.Conc != p.Conc || q.GPUs() != 0 && q.GPUs() != p.GPUs() {
			continue
		}
		typical := func(l policies.Latency) float64 { return cmp.Or(m[policies.Mean.Of(l)], m[policies.Median.Of(l)]) }
		if tpot := typical(policies.TPOT); tpot > 0 {
			return cmp.Or(typical(policies.E2EL), typical(policies.TTFT)+osl*tpot)
		}
		if perGPU := m[policies.Throughput]; perGPU > 0 && p.Conc > 0 {
			return float64(p.Conc) * osl / (perGPU * float64(max(p.GPUs(), 1)))
		}
	}
	return guessedTTFT + osl*guessedTPOT
}

// scale is how the points that have run compare with their priors.
func (c Model) scale() float64 {
	var seen, expected time.Duration
	scriptStartup := c.scriptStartup()
	for _, p := range c.Recipe.Points {
		if took, ok := c.timed(p, 0, scriptStartup); ok {
			seen += took
			expected += c.prior(p, 0)
		}
	}
	if expected == 0 {
		return 1
	}
	return float64(seen) / float64(expected)
}

// Cheapest returns the point that costs least to measure.
func (c Model) Cheapest(points []tuner.Point) tuner.Point {
	hours := func(p tuner.Point) policies.GPUHours { return c.Launch([]tuner.Point{p}, false).GPUHours }
	return slices.MinFunc(points, func(a, b tuner.Point) int {
		return cmp.Or(cmp.Compare(hours(a), hours(b)), tuner.ComparePoints(a, b))
	})
}
