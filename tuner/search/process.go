package search

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// feature is one way in which a knob's levels differ: a step between two
// neighbours, one unordered value against the rest, or the trend over all steps.
type feature struct {
	knob int
	at   []float64 // by level
}

// features lists them knob by knob.
func (sp *space) features() []feature {
	var all []feature
	for k, d := range sp.knobs {
		for level := range d.levels() {
			at := make([]float64, d.levels())
			for other := range d.levels() {
				switch {
				case !d.ordered() && other == level:
					at[other] = math.Sqrt(0.5) // a move leaves one value and takes another
				case d.ordered() && d.place[level] == -1:
					at[other] = trendShare * d.rank(other)
				case d.ordered() && d.place[other] >= d.place[level]:
					at[other] = 1
				}
			}
			all = append(all, feature{k, at})
		}
	}
	return all
}

// process is a Gaussian process over the combinations, for one metric at one
// point. Each feature has a variance of its own (automatic relevance
// determination), so one step can be a cliff while the next does nothing.
type process struct {
	xs    []combo
	ys    []float64
	times []float64 // from -1 to 1

	variances    []float64 // by feature
	noise, drift float64

	scale      float64
	similarity [][mostOptions + 1][mostOptions + 1]float64 // by knob and two levels
	factor     [][]float64                                 // the rows of the covariance's Cholesky factor
	weights    []float64
	seen       map[string]*forecast
}

// forecast is what a process has worked out of one combination.
type forecast struct {
	mean float64
	// kernels are its covariances with the readings, of which the first so many are solved by the factor.
	kernels []float64
	solved  int
}

func (g *process) kernel(x, y combo) float64 {
	k := g.scale
	for knob, level := range x {
		k *= g.similarity[knob][level&mostOptions][y[knob]&mostOptions]
	}
	return k
}

// solve conditions the process on its readings.
func (g *process) solve(features []feature) {
	sum := 0.0
	for _, v := range g.variances {
		sum += v
	}
	g.scale = sum / (2 * interplay)
	if g.similarity == nil {
		g.similarity = make([][mostOptions + 1][mostOptions + 1]float64, features[len(features)-1].knob+1)
	}
	for first := 0; first < len(features); first += len(features[first].at) {
		levels := len(features[first].at) // a knob has as many features
		table := &g.similarity[features[first].knob]
		for a := range levels {
			table[a][a] = 1
			for b := range a {
				distance := 0.0
				for f := first; f < first+levels; f++ {
					distance += g.variances[f] * square(features[f].at[a]-features[f].at[b])
				}
				table[a][b] = math.Exp(-distance / (2 * g.scale))
				table[b][a] = table[a][b]
			}
		}
	}
	g.factor = g.factor[:0]
	for i, x := range g.xs {
		row := make([]float64, i+1)
		for j := range row {
			row[j] = g.kernel(x, g.xs[j]) + g.scale + g.drift*g.times[i]*g.times[j]
		}
		g.extend(row)
	}
	g.weights = slices.Clone(g.ys)
	g.forward(g.weights, 0)
	for i, row := range slices.Backward(g.factor) {
		g.weights[i] /= row[i]
		for j := range i {
			g.weights[j] -= row[j] * g.weights[i]
		}
	}
	g.seen = map[string]*forecast{}
}

// extend adds a reading's covariances, its own last, to the factor.
func (g *process) extend(row []float64) {
	n := len(g.factor)
	g.forward(row[:n], 0)
	row[n] = math.Sqrt(max(row[n]-dot(row[:n], row[:n]), 0) + g.noise)
	g.factor = append(g.factor, row)
}

// forward solves for v by the factor, in place, where it is solved before from.
func (g *process) forward(v []float64, from int) {
	for i := from; i < len(v); i++ {
		v[i] = (v[i] - dot(g.factor[i][:i], v)) / g.factor[i][i]
	}
}

// evidence is what the readings say of a variance: a sum of squares, and its
// degrees of freedom. Their ratio is MacKay's update of the marginal likelihood.
type evidence struct{ squares, df float64 }

func (e *evidence) add(o evidence, weight float64) {
	e.squares += weight * o.squares
	e.df += weight * o.df
}

// given returns the variance under a prior that is worth df readings.
func (e evidence) given(prior, df float64) float64 { return (e.squares + df*prior) / (e.df + df) }

// weigh returns the evidence on each feature's variance, on the noise and on the drift.
func (g *process) weigh(features []feature) (each []evidence, noise, drift evidence) {
	n := len(g.xs)
	// Column i of the factor's inverse, from its diagonal down.
	columns := make([][]float64, n)
	for i := range columns {
		c := make([]float64, n-i)
		c[0] = 1 / g.factor[i][i]
		for j := 1; j < len(c); j++ {
			c[j] = -dot(g.factor[i+j][i:i+j], c) / g.factor[i+j][i+j]
		}
		columns[i] = c
	}
	pairs := make([][mostOptions + 1][mostOptions + 1]evidence, len(g.similarity))
	for i, x := range g.xs {
		own := evidence{square(g.weights[i]), dot(columns[i], columns[i])}
		noise.add(own, g.noise)
		drift.add(own, g.drift*square(g.times[i]))
		for j, y := range g.xs[:i] {
			pair := evidence{g.weights[i] * g.weights[j], dot(columns[i], columns[j][i-j:])}
			drift.add(pair, 2*g.drift*g.times[i]*g.times[j])
			k := g.kernel(x, y)
			for knob, level := range x {
				pairs[knob][level&mostOptions][y[knob]&mostOptions].add(pair, k)
			}
		}
	}
	scaled := func(e evidence, variance float64) evidence {
		return evidence{variance * max(e.squares, 0), max(e.df, 0)}
	}
	for f, ft := range features {
		var e evidence
		for a := range ft.at {
			for b := range ft.at {
				e.add(pairs[ft.knob][a][b], -g.variances[f]/g.scale*square(ft.at[a]-ft.at[b]))
			}
		}
		each = append(each, scaled(e, g.variances[f]))
	}
	return each, scaled(noise, g.noise), scaled(drift, g.drift)
}

func (g *process) forecast(x combo) *forecast {
	f := g.seen[string(x)]
	if f == nil {
		f = &forecast{kernels: make([]float64, len(g.xs), len(g.xs)+4)}
		for i, y := range g.xs {
			f.kernels[i] = g.kernel(x, y)
		}
		f.mean = dot(g.weights, f.kernels)
		g.seen[string(x)] = f
	}
	return f
}

// mean is the expected reading, less a constant.
func (g *process) mean(x combo) float64 { return g.forecast(x).mean }

func (g *process) whiten(x combo) []float64 {
	f := g.forecast(x)
	for _, y := range g.xs[len(f.kernels):] {
		f.kernels = append(f.kernels, g.kernel(x, y))
	}
	g.forward(f.kernels, f.solved)
	f.solved = len(f.kernels)
	return f.kernels
}

// doubt is the standard deviation of the difference between two combinations.
func (g *process) doubt(x, y combo) float64 {
	variance := 2 * (g.scale - g.kernel(x, y))
	u, v := g.whiten(x), g.whiten(y)
	for i := range u {
		variance -= square(u[i] - v[i])
	}
	return math.Sqrt(max(variance, 0))
}

// expect narrows the doubts as a reading of x will, and leaves the means as they are.
func (g *process) expect(x combo) {
	g.xs = append(g.xs, x)
	row := make([]float64, len(g.xs))
	for j, y := range g.xs {
		row[j] = g.kernel(x, y) + g.scale
	}
	g.extend(row)
}

// fit learns the variances of some processes together. Each is drawn toward
// its feature's at the other points, that toward its knob's, and that toward
// all knobs', so a knob that is idle everywhere is soon known to be.
func fit(group []*process, features []feature, prior, usualNoise float64) {
	const leastNoise = 1e-8
	for _, g := range group {
		spread := dot(g.ys, g.ys) / float64(max(len(g.ys), 1))
		g.variances = slices.Repeat([]float64{max(spread/4, square(prior))}, len(features))
		g.noise = square(usualNoise)
		g.drift = g.noise / 4
		g.solve(features)
	}
	share := 1 / math.Sqrt(float64(len(group))) // the points of a launch are far from independent
	for range fitPasses {
		var all, noises, drifts evidence
		byKnob := make([]evidence, features[len(features)-1].knob+1)
		byFeature := make([]evidence, len(features))
		own := make([][]evidence, len(group))
		ownNoise := make([]evidence, len(group))
		for i, g := range group {
			var drift evidence
			own[i], ownNoise[i], drift = g.weigh(features)
			noises.add(ownNoise[i], share)
			drifts.add(drift, share)
			for f, e := range own[i] {
				byFeature[f].add(e, share)
				byKnob[features[f].knob].add(e, share)
				all.add(e, share)
			}
		}
		step := math.Pow(all.given(square(prior), 1), stepFromData) * math.Pow(square(prior), 1-stepFromData)
		noise := noises.given(square(usualNoise), 1)
		for i, g := range group {
			for f, e := range own[i] {
				g.variances[f] = e.given(byFeature[f].given(byKnob[features[f].knob].given(step, knobPull), featurePull), pointPull)
			}
			g.noise = max(ownNoise[i].given(noise, 3), leastNoise)
			g.drift = drifts.given(noise/4, 1)
			g.solve(features)
		}
	}
}

// dot multiplies a by as much of b.
func dot(a, b []float64) float64 {
	return floats.Dot(a, b[:len(a)])
}

func square(v float64) float64 { return v * v }

// normal is the standard normal distribution function.
func normal(z float64) float64 { return math.Erfc(-z/math.Sqrt2) / 2 }

// improvement is the expected positive part of a normal variable.
func improvement(mean, sd float64) float64 {
	if sd <= 0 {
		return max(mean, 0)
	}
	z := mean / sd
	return mean*normal(z) + sd*math.Exp(-z*z/2)/math.Sqrt(2*math.Pi)
}
