package tuner

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"nightjar/internal/noisemodel"
	"nightjar/policies"
)

// problem is a recipe whose true performance is known. Levels index each
// knob's values in the recipe's Tune.
type problem struct {
	recipe Recipe
	policy policies.Verdict
	start  []int // the recipe's own levels
	idle   int   // the knob with no effect, or -1

	speed func(levels []int, point int) float64 // the logarithm of throughput
	fails func(levels []int, point int) bool
	// launch draws one launch's measurements, as a function of the point.
	launch func(rng *rand.Rand, levels []int) func(point int) Metrics
}

func (p *problem) levels(c Change) []int {
	levels := slices.Clone(p.start)
	for k, choice := range p.recipe.Tune {
		if value, ok := c.Set[choice.Name]; ok {
			levels[k] = slices.Index(choice.Values, value)
		}
	}
	return levels
}

func (p *problem) change(levels []int) Change {
	c := Change{Set: map[string]string{}}
	for k, choice := range p.recipe.Tune {
		if levels[k] != p.start[k] {
			c.Set[choice.Name] = choice.Values[levels[k]]
		}
	}
	return c
}

// trueGain is a change's gain in the geometric mean over all points.
func (p *problem) trueGain(c Change) float64 {
	levels, sum := p.levels(c), 0.0
	for i, point := range p.recipe.Points {
		if c.When.Holds(point) {
			sum += p.speed(levels, i) - p.speed(p.start, i)
		}
	}
	return math.Expm1(sum / float64(len(p.recipe.Points)))
}

// bestGain enumerates every combination that runs at all points.
func (p *problem) bestGain() float64 {
	best, home := math.Inf(-1), 0.0
	for i := range p.recipe.Points {
		home += p.speed(p.start, i)
	}
	for levels := make([]int, len(p.start)); ; {
		sum := 0.0
		for i := range p.recipe.Points {
			if sum += p.speed(levels, i); p.fails(levels, i) {
				sum = math.Inf(-1)
			}
		}
		best = max(best, sum)
		k := 0
		for ; k < len(levels) && levels[k] == len(p.recipe.Tune[k].Values)-1; k++ {
			levels[k] = 0
		}
		if k == len(levels) {
			return math.Expm1((best - home) / float64(len(p.recipe.Points)))
		}
		levels[k]++
	}
}

// measure is one launch. It stops at the first point that fails.
func (p *problem) measure(rng *rand.Rand, c Change, ids []PointID) (done []Measurement, failed bool) {
	levels := p.levels(c)
	read := p.launch(rng, levels)
	for _, id := range ids {
		i := slices.Index(IDs(p.recipe.Points), id)
		if p.fails(levels, i) {
			return done, true
		}
		done = append(done, Measurement{Point: p.recipe.Points[i], Metrics: read(i)})
	}
	return done, false
}

// newProblem returns a recipe with the knobs at their start, on which nothing
// matters, nothing fails and nothing is noisy.
func newProblem(points int, start []int, tune ...Choice) *problem {
	p := &problem{policy: policies.Default().Verdict, start: start, idle: -1}
	p.recipe = Recipe{Key: "simulated", Engine: policies.OtherEngine, Tune: tune, Settings: Settings{Args: map[string]string{}}}
	for k, choice := range tune {
		p.recipe.Settings.Args[choice.Name] = choice.Values[start[k]]
	}
	for i := range points {
		p.recipe.Points = append(p.recipe.Points, Point{ISL: 1024 << (3 * (i / 6)), OSL: 1024, Conc: 4 << (i % 6), Workers: Workers{TP: 1}})
	}
	p.speed = func([]int, int) float64 { return 0 }
	p.fails = func([]int, int) bool { return false }
	p.noisy(nil)
	return p
}

// noisy sets the noise, which is none for nil.
func (p *problem) noisy(cluster *noisemodel.Cluster) {
	p.launch = func(rng *rand.Rand, levels []int) func(int) Metrics {
		offsets := make([]noisemodel.Offset, len(p.recipe.Points))
		if cluster != nil {
			offsets = cluster.Launch(rng)
		}
		return func(i int) Metrics {
			return offsets[i].Faster(p.speed(levels, i)).Metrics(100 * float64(p.recipe.Points[i].Conc))
		}
	}
}

// randomKnobs returns numbers, words and switches; the first two are numbers.
func randomKnobs(rng *rand.Rand, n int) (tune []Choice, start []int) {
	for k := range n {
		choice := Choice{Name: fmt.Sprintf("knob-%d", k)}
		switch kind := rng.IntN(4); {
		case k < 2 || kind < 2:
			for i := range 3 + rng.IntN(2) {
				choice.Values = append(choice.Values, strconv.Itoa(16<<i))
			}
		case kind == 2:
			choice.Values = []string{"alpha", "beta", "gamma"}
		default:
			choice.Values = []string{Off, On}
		}
		tune, start = append(tune, choice), append(start, rng.IntN(min(len(choice.Values), 2)))
	}
	return tune, start
}

// simulatedProblem draws a recipe of 6 to 8 knobs. Their effects differ in size
// and grow or shrink with load, two or three pairs interact, the last knob does
// nothing, and high values of the first two together run out of memory. The
// best gain is scaled to lie between 3% and 20%.
func simulatedProblem(seed uint64, points int, noise noisemodel.Model) *problem {
	rng := rand.New(rand.NewPCG(seed, 1))
	tune, start := randomKnobs(rng, 6+rng.IntN(3))
	p := newProblem(points, start, tune...)
	p.idle = len(tune) - 1

	effects, slopes := make([][]float64, p.idle), make([]float64, p.idle)
	for k := range effects {
		n, size := len(tune[k].Values), math.Exp(0.6*rng.NormFloat64())
		_, ordered := numeric(tune[k].Values[0])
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
		ks := rng.Perm(p.idle)
		synergies = append(synergies, synergy{ks[0], ks[1], 1 + rng.IntN(len(effects[ks[0]])-1), rng.IntN(len(effects[ks[1]])), 0.6 * rng.NormFloat64()})
	}
	scale := 1.0
	p.speed = func(levels []int, point int) float64 {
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
	p.fails = func(levels []int, point int) bool { return levels[0]+levels[1] >= edge && point%6 >= from }
	best := p.bestGain()
	if best < math.Expm1(0.7) {
		return simulatedProblem(seed+1<<32, points, noise) // nearly tuned already
	}
	scale = math.Log1p(0.03+0.17*rng.Float64()) / math.Log1p(best)
	cluster := noise.Cluster(rng, points, 0.005)
	p.noisy(&cluster)
	return p
}

// night is what came of a search and its proof.
type night struct {
	winner       Change
	proved       bool
	measurements int
	searched     int
	launches     int
	waves        int // jobs, one after another
	probes       []Probe
	why          string
}

// runNight searches and proves as the agent does, within one budget.
func (p *problem) runNight(seed uint64, budget int, adjust func(*Search)) night {
	rng := rand.New(rand.NewPCG(seed, 2))
	knobs := Knobs(p.recipe, policies.Knowledge{})
	s := Search{Recipe: p.recipe, Knobs: knobs, Policy: p.policy, Seed: seed, Budget: SearchBudget(p.recipe, knobs, budget, budget)}
	if adjust != nil {
		adjust(&s)
	}
	var n night
	for {
		step := s.Next()
		if n.winner, n.why = step.Winner, step.Why; len(step.Probes) == 0 {
			break
		}
		for _, probe := range step.Probes {
			probe.Measurements, probe.Failed = p.measure(rng, probe.Change, probe.Points)
			s.Probes, n.measurements = append(s.Probes, probe), n.measurements+len(probe.Points)
		}
		n.waves++
	}
	n.probes, n.launches, n.searched = s.Probes, len(s.Probes), n.measurements
	if !n.winner.Empty() {
		p.prove(rng, &n, budget)
	}
	return n
}

func (p *problem) prove(rng *rand.Rand, n *night, budget int) {
	n.measurements, n.waves = n.measurements+1, n.waves+1 // the canary
	trial := Trial{Goal: MustGain, Policy: p.policy}
	trial.Points = slices.DeleteFunc(slices.Clone(p.recipe.Points), func(point Point) bool { return !n.winner.When.Holds(point) })
	j := Judge(trial)
	for len(j.Next) > 0 && n.measurements+2*len(j.Next) <= budget {
		n.measurements, n.waves = n.measurements+2*len(j.Next), n.waves+1
		round := Round{Control: map[PointID]Metrics{}, Candidate: map[PointID]Metrics{}}
		control, _ := p.measure(rng, Change{}, j.Next)
		candidate, failed := p.measure(rng, n.winner, j.Next)
		if failed {
			n.why = "the winner failed"
			return
		}
		for i, id := range j.Next {
			round.Control[id], round.Candidate[id] = control[i].Metrics, candidate[i].Metrics
		}
		trial.Rounds = append(trial.Rounds, round)
		j = Judge(trial)
	}
	// An attempt that runs out of tonight's budget waits, and has no PR tonight.
	n.proved, n.why = j.Verdict == Improved && len(j.Next) == 0, j.Why
}

// share returns how much of the best gain a night's pull request holds.
func (p *problem) share(n night, best float64) float64 {
	if !n.proved {
		return 0
	}
	return p.trueGain(n.winner) / best
}

func (p *problem) keepsIdleKnob(c Change) bool {
	return p.idle >= 0 && p.levels(c)[p.idle] != p.start[p.idle]
}
