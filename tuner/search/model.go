package search

import (
	"cmp"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/search/bayes"
	"nightjar/tuner/stat"
)

// The families of a surface's terms.
const (
	pointLevels       = iota // each point's own level
	mainEffects              // what a value does everywhere
	trendEffects             // what more of a numeric knob does
	slopeEffects             // how a value's effect moves with load and prompt length
	pointEffects             // what a value does at one point only
	pairInteractions         // what two values do together
	trendInteractions        // what more of one knob does to more of another
	blockEffects             // what a wave, a launch or the passing of time adds
)

// Bounds on the terms of one surface, which keep a fit within milliseconds.
const (
	mostPairTerms  = 520
	mostQuirkTerms = 300
	mostPairKnobs  = 12
)

// reading is one measurement of a search.
type reading struct {
	x       combo
	point   int
	launch  int
	wave    int
	metrics tuner.Metrics
}

// surface is a Bayesian linear model of one metric on its axis, over knobs and
// points. The objective's has every term; a guard's leaves out pairs and atPoints.
type surface struct {
	*space
	*bayes.Posterior
	model bayes.Model
	size  int

	centre []float64 // by point: the mean reading, which the model leaves out; NaN if none
	// The first feature of each block.
	intercepts, waves, drift int
	blocks                   []knobTerms
	pairs                    []*pairTerms

	coarse  int   // how many classes of a knob's levels a pair tells apart
	buckets int   // how many classes of points a quirk does
	bucket  []int // by point
	nextAt  int   // the wave to come

	effects [][][]float64 // by point, knob and level: the mean of the knob's own terms
	home    []float64     // by point: the control's mean, less the point's own level
}

type knobTerms struct{ group, levels, trends, slopes, atPoints int }

type pairTerms struct {
	a, b, cells, trendPair int
	// By the levels of a and b: the cell that they fall in, and the terms' mean.
	cell [mostOptions + 1][mostOptions + 1]uint8
	mean [mostOptions + 1][mostOptions + 1]float64
}

// pointBasis is how many functions of a point a level's effect may follow.
const pointBasis = 3

func fitSurface(sp *space, readings []reading, m policies.Metric, full bool, past stat.Noise) *surface {
	readings = list.Filter(readings, func(r reading) bool {
		_, ok := r.metrics.Reading(m)
		return ok
	})
	s := &surface{space: sp}
	ys := s.centred(readings, m)
	if len(readings) > 0 {
		s.nextAt = readings[len(readings)-1].wave + 1
	}
	s.layOut(full)
	s.guessVariances(readings, ys, m, past)
	launch := 0
	for i, r := range readings {
		x := s.terms(r.x, r.point, r.wave)
		// Only a launch of several points can show an offset of its own.
		first := i == 0 || readings[i-1].launch != r.launch
		if shared := !first || i+1 < len(readings) && readings[i+1].launch == r.launch; shared && full {
			if first {
				launch = s.size
				s.size++
				s.model.Groups[len(s.model.Groups)-1].Size++
			}
			x = append(x, bayes.Term{Feature: launch, Value: 1})
		}
		s.model.Observations = append(s.model.Observations, bayes.Observation{X: x, Y: ys[i], Class: r.point})
	}
	s.Posterior = bayes.Fit(s.model)
	s.tabulate()
	return s
}

func (s *surface) centred(readings []reading, m policies.Metric) []float64 {
	ys, counts := make([]float64, len(readings)), make([]float64, len(s.points))
	s.centre = make([]float64, len(s.points))
	for i, r := range readings {
		value, _ := r.metrics.Reading(m)
		ys[i] = stat.Axis(m).Of(value)
		s.centre[r.point] += ys[i]
		counts[r.point]++
	}
	for p := range s.centre {
		s.centre[p] /= counts[p]
	}
	for i, r := range readings {
		ys[i] -= s.centre[r.point]
	}
	return ys
}

// guessVariances scales the priors to the data. Noise is guessed from launches
// that repeat one another, from the recipe's memory, and from what is usual.
func (s *surface) guessVariances(readings []reading, ys []float64, m policies.Metric, past stat.Noise) {
	type spot struct {
		x     string
		point int
	}
	var repeats, spread stat.Variance
	seen, atPoint := map[spot][]float64{}, make([][]float64, len(s.points))
	for i, r := range readings {
		at := spot{string(r.x), r.point}
		seen[at] = append(seen[at], ys[i])
		atPoint[r.point] = append(atPoint[r.point], ys[i])
	}
	for _, r := range readings {
		at := spot{string(r.x), r.point}
		repeats = repeats.Pool(stat.VarianceOf(seen[at]))
		delete(seen, at)
	}
	usual := stat.Axis(m).UsualNoise()
	guess := stat.Variance{Value: usual * usual, DF: 1.5}
	for p, values := range atPoint {
		spread = spread.Pool(stat.VarianceOf(values))
		if sd, ok := past.StdDev(m, s.ids[p]); ok {
			guess = guess.Pool(stat.Variance{Value: float64(sd * sd), DF: 3 / float64(len(s.points))})
		}
	}
	noise := guess.Pool(repeats).Value
	if repeats.DF > 0 && repeats.Value < 1e-12 {
		noise = 0 // a simulator, or a cost model
	}
	each := max(spread.Pool(stat.Variance{Value: 0.03 * 0.03, DF: 2}).Value, 0.01*0.01) / float64(len(s.knobs))
	s.model.Classes = len(s.points)
	s.model.Noise = noise
	s.model.NoiseWeight = 2
	s.model.Families = []bayes.Family{
		pointLevels:       {Variance: 1, Fixed: true},
		mainEffects:       {Variance: 0.4 * each},
		trendEffects:      {Variance: 0.8 * each},
		slopeEffects:      {Variance: 0.07 * each},
		pointEffects:      {Variance: 0.005 * each},
		pairInteractions:  {Variance: 0.03 * each},
		trendInteractions: {Variance: 0.03 * each},
		blockEffects:      {Variance: max(0.05*noise, 1e-9)},
	}
}

// block adds a group of features and returns the first.
func (s *surface) block(family, size int, parents ...int) int {
	s.model.Groups = append(s.model.Groups, bayes.Group{Family: family, Size: size, Parents: parents})
	s.size += size
	return s.size - size
}

func (s *surface) layOut(full bool) {
	s.intercepts = s.block(pointLevels, len(s.points))
	if full && len(s.points) > pointBasis {
		s.buckets = min(len(s.points), mostQuirkTerms/s.options())
		s.bucket = make([]int, len(s.points))
		for rank, p := range s.heaviestFirst(s.scopes[0].points) {
			s.bucket[p] = rank * s.buckets / len(s.points)
		}
	}
	for _, d := range s.knobs {
		b := knobTerms{group: len(s.model.Groups)}
		b.levels = s.block(mainEffects, int(d.levels()))
		b.trends = s.block(trendEffects, 2, b.group)
		b.slopes = s.block(slopeEffects, pointBasis*len(d.Options)*min(len(s.points)-1, 1), b.group)
		b.atPoints = s.block(pointEffects, s.buckets*len(d.Options), len(s.model.Groups)-1)
		s.blocks = append(s.blocks, b)
	}
	if full {
		s.layOutPairs()
	}
	s.waves = s.block(blockEffects, s.nextAt+1)
	s.drift = s.block(blockEffects, 1)
	s.block(blockEffects, 0) // for launches, as they turn up
}

func (s *surface) layOutPairs() {
	paired := min(len(s.knobs), mostPairKnobs)
	cells := func() (n int) {
		for a := range paired {
			for b := range a {
				n += s.classes(a) * s.classes(b)
			}
		}
		return n
	}
	for s.coarse = mostOptions + 1; s.coarse > 2 && cells() > mostPairTerms; {
		s.coarse--
	}
	for a := range paired {
		for b := range a {
			parents := []int{s.blocks[a].group, s.blocks[b].group}
			p := &pairTerms{
				a: a, b: b, cells: s.block(pairInteractions, s.classes(a)*s.classes(b), parents...),
				trendPair: s.block(trendInteractions, 1, parents...),
			}
			for la := range s.knobs[a].levels() {
				for lb := range s.knobs[b].levels() {
					p.cell[la][lb] = uint8(s.class(a, la)*s.classes(b) + s.class(b, lb))
				}
			}
			s.pairs = append(s.pairs, p)
		}
	}
}

func (s *surface) classes(knob int) int { return min(int(s.knobs[knob].levels()), s.coarse) }

// class merges neighbouring levels where a knob has too many for its pairs.
func (s *surface) class(knob int, level uint8) int {
	d, n := s.knobs[knob], s.classes(knob)
	if n == int(d.levels()) || math.IsNaN(d.place[level]) {
		return int(level) % n
	}
	return min(int((d.place[level]+1)/2*float64(n)), n-1)
}

// terms returns the features of one measurement.
func (s *surface) terms(x combo, point, wave int) bayes.Vector {
	v := append(make(bayes.Vector, 0, 8*len(x)+2*len(s.pairs)+4),
		bayes.Term{Feature: s.intercepts + point, Value: 1},
		bayes.Term{Feature: s.waves + wave, Value: 1},
		bayes.Term{Feature: s.drift, Value: 2*float64(wave+1)/float64(s.nextAt+1) - 1})
	for k, level := range x {
		v = s.knobTerms(v, k, level, point)
	}
	return s.pairTerms(v, x)
}

func appendTerm(v bayes.Vector, feature int, value float64) bayes.Vector {
	if value == 0 || math.IsNaN(value) {
		return v
	}
	return append(v, bayes.Term{Feature: feature, Value: value})
}

func (s *surface) knobTerms(v bayes.Vector, knob int, level uint8, point int) bayes.Vector {
	b, d := s.blocks[knob], s.knobs[knob]
	v = appendTerm(v, b.levels+int(level), 1)
	if u := d.place[level]; d.levels() > 2 {
		v = appendTerm(appendTerm(v, b.trends, u), b.trends+1, 0.7*(2*u*u-1))
	}
	if level == 0 || len(s.points) == 1 {
		return v
	}
	option, load := int(level)-1, s.load[point]
	for i, value := range [pointBasis]float64{1.4 * load, 0.5 * (2*load*load - 1), s.length[point]} {
		v = appendTerm(v, b.slopes+option*pointBasis+i, value)
	}
	if s.buckets > 0 {
		v = appendTerm(v, b.atPoints+option*s.buckets+s.bucket[point], 1)
	}
	return v
}

func (s *surface) pairTerms(v bayes.Vector, x combo) bayes.Vector {
	for _, p := range s.pairs {
		v = appendTerm(v, p.cells+int(p.cell[x[p.a]][x[p.b]]), 1)
		v = appendTerm(v, p.trendPair, s.knobs[p.a].place[x[p.a]]*s.knobs[p.b].place[x[p.b]])
	}
	return v
}

func (s *surface) tabulate() {
	var v bayes.Vector
	for _, p := range s.pairs {
		for la, ua := range s.knobs[p.a].place {
			for lb, ub := range s.knobs[p.b].place {
				p.mean[la][lb] = s.Mean[p.cells+int(p.cell[la][lb])] + appendTerm(v[:0], p.trendPair, ua*ub).Dot(s.Mean)
			}
		}
	}
	s.effects = make([][][]float64, len(s.points))
	for p := range s.points {
		for k, d := range s.knobs {
			row := make([]float64, d.levels())
			for level := range d.levels() {
				v = s.knobTerms(v[:0], k, level, p)
				row[level] = v.Dot(s.Mean)
			}
			s.effects[p] = append(s.effects[p], row)
		}
		control := make(combo, len(s.knobs))
		s.home = append(s.home, s.together(control)+s.apart(control, p))
	}
}

// together returns the part of a combination's mean that is due to pairs.
func (s *surface) together(x combo) float64 {
	sum := 0.0
	for _, p := range s.pairs {
		sum += p.mean[x[p.a]][x[p.b]]
	}
	return sum
}

// apart returns the part of a combination's mean that is due to single knobs.
func (s *surface) apart(x combo, point int) float64 {
	sum := 0.0
	for k, level := range x {
		sum += s.effects[point][k][level]
	}
	return sum
}

// surprise returns by how many standard deviations of noise a reading is better
// than the model has it.
func (s *surface) surprise(r reading, m policies.Metric) float64 {
	value, ok := r.metrics.Reading(m)
	if !ok {
		return 0
	}
	return (stat.Axis(m).Of(value) - s.centre[r.point] - s.terms(r.x, r.point,
		r.wave).Dot(s.Mean)) / max(math.Sqrt(s.Noise[r.point]), 0.002)
}

// evidence says, as the logarithm of a ratio of likelihoods, whether a knob
// does anything at all: at any value, at any point, alone or with another.
func (s *surface) evidence(knob int) float64 {
	var features []int
	span := func(from, to int) {
		for ; from < to; from++ {
			features = append(features, from)
		}
	}
	span(s.blocks[knob].levels, s.blocks[knob].atPoints+s.buckets*len(s.knobs[knob].Options))
	for _, p := range s.pairs {
		if p.a == knob || p.b == knob {
			span(p.cells, p.trendPair+1)
		}
	}
	return s.Evidence(features)
}

// typicalNoise is the standard deviation of a measurement at the median point.
func (s *surface) typicalNoise() float64 {
	return math.Sqrt(slices.SortedFunc(slices.Values(s.Noise), cmp.Compare)[len(s.Noise)/2])
}

func (s *surface) measured(point int) bool { return !math.IsNaN(s.centre[point]) }
