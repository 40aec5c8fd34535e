// Package noisemodel draws run-to-run noise for the simulations that measure
// Nightjar's decisions. Only tests and benchmarks import it.
//
// A Model is a population of recipes. A Cluster is one of them on some points,
// and each Launch of it gives every point's deviation from the truth. It does
// not import tuner, so that tuner's own tests can use it.
package noisemodel

import (
	"math"
	"math/rand/v2"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
)

// Offset holds the logarithms of the factors by which one measurement differs
// from the truth.
type Offset struct{ Throughput, TPOT, TTFT float64 }

// Faster returns the offset of a server that is also e^x times as fast.
func (o Offset) Faster(x float64) Offset { return Offset{o.Throughput + x, o.TPOT - x, o.TTFT - x} }

// Metrics applies the offset to a point whose true throughput is given.
func (o Offset) Metrics(throughput float64) map[policies.Metric]float64 {
	return map[policies.Metric]float64{
		policies.Throughput:               throughput * math.Exp(o.Throughput),
		policies.Median.Of(policies.TPOT): 0.02 * math.Exp(o.TPOT),
		policies.Median.Of(policies.TTFT): 0.5 * math.Exp(o.TTFT),
	}
}

// residuals are the offsets that one point has been seen to take.
type residuals []Offset

// Model is a population of recipes, each with the residuals of its points.
type Model struct {
	Name    string // "real" or "fitted"
	recipes [][]residuals
}

// Load returns real noise if the public data set is there, and else Fitted.
func Load() (Model, error) {
	path, ok := testenv.DataPath(NightsFile)
	if !ok {
		return Fitted(), nil
	}
	nights, err := ReadNights(path)
	if err != nil {
		return Model{}, err
	}
	return resampled(nights), nil
}

// Fitted returns a model that needs no data, and is always the same. Its
// figures are fitted to the real nights: noise that differs between recipes and
// between points, occasional outliers, and TTFT ten times as noisy as the rest.
func Fitted() Model {
	const recipes, points, nights = 40, 9, 7
	rng := rand.New(rand.NewPCG(1, 1))
	heavy := func() float64 {
		if rng.IntN(10) == 0 {
			return 2.2 * rng.NormFloat64()
		}
		return 0.75 * rng.NormFloat64()
	}
	m := Model{Name: "fitted", recipes: make([][]residuals, recipes)}
	for i := range m.recipes {
		scale := 0.55 * rng.NormFloat64()
		for range points {
			throughput := 0.0052 * math.Exp(scale+0.7*rng.NormFloat64())
			ttft := 0.035 * math.Exp(scale+1.0*rng.NormFloat64())
			seen := make([]Offset, nights)
			for night := range seen {
				x := throughput * heavy()
				seen[night] = Offset{x, -0.6*x + 0.4*throughput*heavy(), ttft * heavy()}
			}
			m.recipes[i] = append(m.recipes[i], centred(seen))
		}
	}
	return m
}

// centred turns one point's readings into residuals that have their sample variance.
func centred(seen []Offset) residuals {
	n := float64(len(seen))
	var mean Offset
	for _, o := range seen {
		mean = Offset{mean.Throughput + o.Throughput/n, mean.TPOT + o.TPOT/n, mean.TTFT + o.TTFT/n}
	}
	k := math.Sqrt(n / (n - 1))
	r := make(residuals, len(seen))
	for i, o := range seen {
		r[i] = Offset{k * (o.Throughput - mean.Throughput), k * (o.TPOT - mean.TPOT), k * (o.TTFT - mean.TTFT)}
	}
	return r
}

// Cluster is one recipe's noise on some points.
type Cluster struct {
	// Shared is the standard deviation of an offset common to a whole launch,
	// as another node or hour would give.
	Shared float64
	// Extra is that of a further offset at each point, as on a busy desktop.
	Extra float64

	points []residuals
}

// Cluster draws a recipe and some of its points, repeating them if it has too few.
func (m Model) Cluster(rng *rand.Rand, points int, shared float64) Cluster {
	recipe := m.recipes[rng.IntN(len(m.recipes))]
	order := rng.Perm(len(recipe))
	c := Cluster{Shared: shared}
	for i := range points {
		c.points = append(c.points, recipe[order[i%len(order)]])
	}
	return c
}

// Launch draws each point's offset in one launch: one of its residuals with a
// random sign, plus the shared and extra offsets.
func (c Cluster) Launch(rng *rand.Rand) []Offset {
	shared := c.Shared * rng.NormFloat64()
	offsets := make([]Offset, len(c.points))
	for i, seen := range c.points {
		o := seen[rng.IntN(len(seen))]
		if rng.IntN(2) == 0 {
			o = Offset{-o.Throughput, -o.TPOT, -o.TTFT}
		}
		offsets[i] = o.Faster(shared + c.Extra*rng.NormFloat64())
	}
	return offsets
}
