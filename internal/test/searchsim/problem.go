// Package searchsim holds recipes whose true performance is known, on which the
// search is measured. Only tests and benchmarks import it.
package searchsim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Problem is a recipe whose true performance is known. Levels index each
// knob's values in the recipe's Tune.
type Problem struct {
	Recipe tuner.Recipe
	Policy policies.Verdict
	Start  []int // the recipe's own levels
	Idle   int   // the knob with no effect, or -1

	Speed func(levels []int, point int) float64 // the logarithm of throughput
	Fails func(levels []int, point int) bool
	// Launch draws one launch's measurements, as a function of the point.
	Launch func(rng *rand.Rand, levels []int) func(point int, length tuner.Length) tuner.Metrics
	// Truth, if set, gives a point's figures without noise. Then they bind as guards,
	// and a point takes as long as its requests do. Otherwise it takes a minute.
	Truth   func(levels []int, point int) tuner.Metrics
	StartUp time.Duration

	best    float64
	margins [][]margin // by point
}

// Levels returns where a change leaves each knob.
func (p *Problem) Levels(c tuner.Change) []int {
	levels := slices.Clone(p.Start)
	for k, choice := range p.Recipe.Tune {
		if value, ok := c.Set[choice.Name]; ok {
			levels[k] = slices.Index(choice.Values, value)
		} else if slices.Contains(c.Unset, choice.Name) {
			levels[k] = slices.Index(choice.Values, tuner.Off)
		}
	}
	return levels
}

// Change is the inverse of Levels.
func (p *Problem) Change(levels []int) tuner.Change {
	c := tuner.Change{Set: map[string]string{}}
	for k, choice := range p.Recipe.Tune {
		if levels[k] != p.Start[k] {
			c.Set[choice.Name] = choice.Values[levels[k]]
		}
	}
	return c
}

// TrueGain is a change's gain in the geometric mean over all points.
func (p *Problem) TrueGain(c tuner.Change) float64 {
	levels, sum := p.Levels(c), 0.0
	for i, point := range p.Recipe.Points {
		if c.When.Holds(point) {
			sum += p.Speed(levels, i) - p.Speed(p.Start, i)
		}
	}
	return math.Expm1(sum / float64(len(p.Recipe.Points)))
}

// BestGain enumerates every combination that runs at all points and keeps the
// guards, under every condition that the recipe can follow.
func (p *Problem) BestGain() float64 {
	if p.best > 0 {
		return p.best
	}
	best, scopes := 0.0, p.scopes()
	steps := make([]float64, len(p.Recipe.Points))
	candidates := make([]tuner.Metrics, len(steps))
	var controls []tuner.Metrics
	for i := 0; p.Truth != nil && i < len(steps); i++ {
		controls = append(controls, p.Truth(p.Start, i))
	}
combinations:
	for levels := range combinations(p.Recipe.Tune) {
		if p.Idle >= 0 && levels[p.Idle] != p.Start[p.Idle] {
			continue
		}
		for i := range steps {
			switch {
			case p.Fails(levels, i):
				continue combinations
			case p.Truth == nil:
				steps[i] = p.Speed(levels, i) - p.Speed(p.Start, i)
			default:
				candidates[i] = p.Truth(levels, i)
				steps[i] = math.Log(candidates[i][policies.Throughput] / controls[i][policies.Throughput])
			}
		}
		if !slices.ContainsFunc(scopes, func(s scope) bool { return s.mean(steps) > best }) {
			continue
		}
		for i, control := range controls {
			if p.breach(control, candidates[i], i, 1) > 0 {
				steps[i] = math.Inf(-1)
			}
		}
		for _, s := range scopes {
			best = max(best, s.mean(steps))
		}
	}
	if p.Truth != nil {
		p.best = math.Expm1(best) // an engine is not rescaled once it is drawn
	}
	return math.Expm1(best)
}

// scope is a condition with the points that it picks.
type scope struct {
	when   tuner.Condition
	picked []bool
}

func (s scope) mean(steps []float64) float64 {
	sum := 0.0
	for i, step := range steps {
		if s.picked[i] {
			sum += step
		}
	}
	return sum / float64(len(steps))
}

func (p *Problem) scopes() []scope {
	var scopes []scope
	for _, when := range tuner.Conditions(p.Recipe.Points) {
		if len(when) < 2 && p.Recipe.Follows(when) {
			scopes = append(scopes, scope{when, tuner.Picked(when, p.Recipe.Points)})
		}
	}
	return scopes
}

// Measure is one launch. It stops at the first point that fails.
func (p *Problem) Measure(rng *rand.Rand, c tuner.Change, l tuner.Launch) (done []tuner.Measurement, took time.Duration, failed bool) {
	levels := p.Levels(c)
	read := p.Launch(rng, levels)
	took = p.StartUp
	for _, point := range l.Points {
		i := slices.Index(p.Recipe.Points, point)
		if p.Fails(levels, i) {
			return done, took, true
		}
		m := tuner.Measurement{Point: point, Metrics: read(i, l.Length(point)), Took: time.Minute, Length: l.Length(point)}
		if p.Truth != nil {
			requests := float64(point.FullRequests())*m.Length.Share() + float64(point.Conc) // with a warm-up
			perSecond := m.Metrics[policies.Throughput] * float64(point.GPUs()) / float64(point.OSL)
			m.Took = time.Duration(requests / perSecond * float64(time.Second))
		}
		if took += m.Took; len(done) == 0 && p.Recipe.LaunchPerPoint {
			m.Took += p.StartUp
		}
		done = append(done, m)
	}
	return done, took, false
}

func (p *Problem) gpuHours(d time.Duration) policies.GPUHours {
	return policies.GPUHours(float64(p.Recipe.Points[0].GPUs()) * d.Hours())
}

// New returns a recipe with the knobs at their start, on which nothing
// matters, nothing fails and nothing is noisy.
func New(points int, start []int, tune ...tuner.Choice) *Problem {
	p := &Problem{Policy: policies.Default().Verdict, Start: start, Idle: -1}
	p.Recipe = tuner.Recipe{Key: "simulated", Engine: engines.Other, Tune: tune, Settings: tuner.Settings{Args: map[string]string{}}}
	for k, choice := range tune {
		p.Recipe.Settings.Args[choice.Name] = choice.Values[start[k]]
	}
	for i := range points {
		p.Recipe.Points = append(p.Recipe.Points, tuner.Point{ISL: 1024 << (3 * (i / 6)), OSL: 1024, Conc: 4 << (i % 6), Workers: tuner.Workers{TP: 1}})
	}
	p.Speed = func([]int, int) float64 { return 0 }
	p.Fails = func([]int, int) bool { return false }
	p.Noisy(nil)
	return p
}

// Noisy sets the noise, which is none for nil.
func (p *Problem) Noisy(cluster *noisemodel.Cluster) {
	p.Launch = func(rng *rand.Rand, levels []int) func(int, tuner.Length) tuner.Metrics {
		offsets := make([]noisemodel.Offset, len(p.Recipe.Points))
		if cluster != nil {
			offsets = cluster.Launch(rng)
		}
		return func(i int, _ tuner.Length) tuner.Metrics {
			return offsets[i].Faster(p.Speed(levels, i)).Metrics(100 * float64(p.Recipe.Points[i].Conc))
		}
	}
}

// randomKnobs returns numbers, words and switches; the first two are numbers.
func randomKnobs(rng *rand.Rand, n int) (tune []tuner.Choice, start []int) {
	for k := range n {
		choice := tuner.Choice{Name: fmt.Sprintf("knob-%d", k)}
		switch kind := rng.IntN(4); {
		case k < 2 || kind < 2:
			for i := range 3 + rng.IntN(2) {
				choice.Values = append(choice.Values, strconv.Itoa(16<<i))
			}
		case kind == 2:
			choice.Values = []string{"alpha", "beta", "gamma"}
		default:
			choice.Values = []string{tuner.Off, tuner.On}
		}
		tune, start = append(tune, choice), append(start, rng.IntN(min(len(choice.Values), 2)))
	}
	return tune, start
}

// Simulated draws a recipe of 6 to 8 knobs. Their effects differ in size
// and grow or shrink with load, two or three pairs interact, the last knob does
// nothing, and high values of the first two together run out of memory. The
// best gain is scaled to lie between 3% and 20%.
func Simulated(seed uint64, points int, noise noisemodel.Model) *Problem {
	rng := rand.New(rand.NewPCG(seed, 1))
	tune, start := randomKnobs(rng, 6+rng.IntN(3))
	p := New(points, start, tune...)
	p.Idle = len(tune) - 1

	effects, slopes := make([][]float64, p.Idle), make([]float64, p.Idle)
	for k := range effects {
		n, size := len(tune[k].Values), math.Exp(0.6*rng.NormFloat64())
		ordered := tune[k].Values[0] == "16"
		peak := rng.Float64() * float64(n)
		for level := range n {
			effect := rng.NormFloat64() / 2
			if ordered {
				effect = -math.Pow(math.Abs(float64(level)-peak), 1.5) / 3
			}
			effects[k] = append(effects[k], size*effect)
		}
		slopes[k] = 0.8 * (2*rng.Float64() - 1)
	}
	type synergy struct {
		a, b, la, lb int
		size         float64
	}
	var synergies []synergy
	for range 2 + rng.IntN(2) {
		ks := rng.Perm(p.Idle)
		synergies = append(synergies, synergy{ks[0], ks[1], 1 + rng.IntN(len(effects[ks[0]])-1), rng.IntN(len(effects[ks[1]])), 0.6 * rng.NormFloat64()})
	}
	scale := 1.0
	p.Speed = func(levels []int, point int) float64 {
		load, sum := 0.0, 0.0
		if n := min(points, 6); n > 1 {
			load = 2*float64(point%6)/float64(n-1) - 1
		}
		for k, effect := range effects {
			sum += (effect[levels[k]] - effect[start[k]]) * (1 + slopes[k]*load)
		}
		for _, s := range synergies {
			if levels[s.a] >= s.la && levels[s.b] == s.lb {
				sum += s.size
			}
		}
		return scale * sum
	}
	// Half of the recipes start, and fail only under their heavier loads.
	edge, from := len(tune[0].Values)+len(tune[1].Values)-3, rng.IntN(2)*(min(points, 6)/2)
	p.Fails = func(levels []int, point int) bool { return levels[0]+levels[1] >= edge && point%6 >= from }
	best := p.BestGain()
	if best < math.Expm1(0.7) {
		return Simulated(seed+1<<32, points, noise) // nearly tuned already
	}
	scale = math.Log1p(0.03+0.17*rng.Float64()) / math.Log1p(best)
	cluster := noise.Cluster(rng, points, 0.005)
	p.Noisy(&cluster)
	return p
}

// KeepsIdleKnob reports whether a change moves the knob that has no effect.
func (p *Problem) KeepsIdleKnob(c tuner.Change) bool {
	return p.Idle >= 0 && p.Levels(c)[p.Idle] != p.Start[p.Idle]
}

// Gaussian sets a normal noise: one part for each measurement, and one that a
// whole launch shares.
func (p *Problem) Gaussian(each, shared float64) {
	p.Launch = func(rng *rand.Rand, levels []int) func(int, tuner.Length) tuner.Metrics {
		offset := shared * rng.NormFloat64()
		return func(i int, _ tuner.Length) tuner.Metrics {
			speed := p.Speed(levels, i) + offset + each*rng.NormFloat64()
			return tuner.Metrics{policies.Throughput: 100 * float64(p.Recipe.Points[i].Conc) * math.Exp(speed)}
		}
	}
}

// RecipeFile returns the problem as a native recipe. It needs at most six points.
func (p *Problem) RecipeFile() string {
	var args, tune, loads []string
	for k, choice := range p.Recipe.Tune {
		args = append(args, fmt.Sprintf("  %s: %s\n", choice.Name, choice.Values[p.Start[k]]))
		tune = append(tune, fmt.Sprintf("  %s: [%s]\n", choice.Name, strings.Join(choice.Values, ", ")))
	}
	for _, point := range p.Recipe.Points {
		loads = append(loads, strconv.Itoa(point.Conc))
	}
	return fmt.Sprintf("engine: other\nserve: server --port \"$PORT\"\nargs:\n%sworkloads:\n  - {isl: 1024, osl: 1024, concurrency: [%s]}\ntune:\n%s",
		strings.Join(args, ""), strings.Join(loads, ", "), strings.Join(tune, ""))
}

// Locate returns the levels of a server's flags, and the index of its point.
func (p *Problem) Locate(args map[string]string, point tuner.Point) (levels []int, index int) {
	for _, choice := range p.Recipe.Tune {
		levels = append(levels, slices.Index(choice.Values, cmp.Or(args[choice.Name], tuner.Off)))
	}
	return levels, slices.IndexFunc(p.Recipe.Points, func(q tuner.Point) bool { return q.Conc == point.Conc })
}

// Rugged draws a recipe that suits the search's model less than Simulated's do.
// Its numbers follow no curve, two values that each lose gain together, and it
// runs out of memory wherever both of the first two knobs are at their top.
func Rugged(seed uint64, points int, noise noisemodel.Model) *Problem {
	rng := rand.New(rand.NewPCG(seed, 4))
	tune, start := randomKnobs(rng, 6+rng.IntN(3))
	p := New(points, start, tune...)
	p.Idle = len(tune) - 1
	effects := make([][][2]float64, p.Idle) // at the lightest load and the heaviest
	for k := range effects {
		effects[k] = make([][2]float64, len(tune[k].Values))
		for level := range effects[k] {
			if effect := rng.NormFloat64() / 2; level != start[k] {
				effects[k][level] = [2]float64{effect * rng.Float64(), effect * (1 + rng.Float64())}
			}
		}
	}
	a, b := 2, 3+rng.IntN(p.Idle-3)
	la, lb := (start[a]+1)%len(effects[a]), (start[b]+1)%len(effects[b])
	effects[a][la], effects[b][lb] = [2]float64{-0.2, -0.2}, [2]float64{-0.2, -0.2}
	scale := 1.0
	p.Speed = func(levels []int, point int) float64 {
		load, sum := float64(point)/float64(max(points-1, 1)), 0.0
		for k, effect := range effects {
			sum += (1-load)*effect[levels[k]][0] + load*effect[levels[k]][1]
		}
		if levels[a] == la && levels[b] == lb {
			sum += 1.4
		}
		return scale * sum
	}
	p.Fails = func(levels []int, _ int) bool { return levels[0] >= 2 && levels[1] >= 2 }
	scale = math.Log1p(0.03+0.17*rng.Float64()) / math.Log1p(p.BestGain())
	p.Noisy(new(noise.Cluster(rng, points, 0.005)))
	return p
}
