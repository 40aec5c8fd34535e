package searchsim

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/c-bata/goptuna"
	"github.com/c-bata/goptuna/tpe"

	"nightjar/policies"
	"nightjar/tuner"
)

// peer is another way to tune. It spends every sweep on its search, proves
// nothing, and returns the combination that it would ship.
type peer func(tb testing.TB, p *Problem, rng *rand.Rand, sweeps int) []int

// sweep returns the mean logarithm of throughput, or minus infinity for a failure.
func (p *Problem) sweep(rng *rand.Rand, levels []int) float64 {
	done, failed := p.Measure(rng, p.Change(levels), tuner.IDs(p.Recipe.Points))
	if failed {
		return math.Inf(-1)
	}
	sum := 0.0
	for _, m := range done {
		sum += math.Log(m.Metrics[policies.Throughput])
	}
	return sum / float64(len(done))
}

func randomSearch(_ testing.TB, p *Problem, rng *rand.Rand, sweeps int) []int {
	best, most := p.Start, p.sweep(rng, p.Start)
	for range sweeps - 1 {
		var levels []int
		for _, knob := range p.Recipe.Tune {
			levels = append(levels, rng.IntN(len(knob.Values)))
		}
		if got := p.sweep(rng, levels); got > most {
			best, most = levels, got
		}
	}
	return best
}

// greedySearch follows Hyperloom's rule. It changes one knob at a time, and
// keeps a value that beats a bar, which falls with each cycle, and then half of
// that bar in a second sweep.
func greedySearch(_ testing.TB, p *Problem, rng *rand.Rand, sweeps int) []int {
	best, most := p.Start, p.sweep(rng, p.Start)
	for cycle := 1.0; ; cycle++ {
		bar := 0.001 + 0.009/cycle
		for _, k := range rng.Perm(len(best)) {
			for level := range p.Recipe.Tune[k].Values {
				if sweeps < 3 {
					return best
				}
				if level == best[k] {
					continue
				}
				levels := slices.Clone(best)
				levels[k], sweeps = level, sweeps-1
				if p.sweep(rng, levels) > most+bar {
					sweeps--
					if again := p.sweep(rng, levels); again > most+bar/2 {
						best, most = levels, again
					}
				}
			}
		}
	}
}

// tpeSearch is goptuna's port of Optuna's default sampler. It starts with the
// recipe itself, and is told that a failure is a bad result.
func tpeSearch(tb testing.TB, p *Problem, rng *rand.Rand, sweeps int) []int {
	study, err := goptuna.CreateStudy("tpe", goptuna.StudyOptionLogger(nil),
		goptuna.StudyOptionSampler(tpe.NewSampler(tpe.SamplerOptionSeed(rng.Int64()))))
	if err != nil {
		tb.Fatal(err)
	}
	home := p.sweep(rng, p.Start)
	best, most := p.Start, home
	err = study.Optimize(func(trial goptuna.Trial) (float64, error) {
		var levels []int
		for _, knob := range p.Recipe.Tune {
			level, err := suggest(&trial, knob)
			if err != nil {
				return 0, err
			}
			levels = append(levels, level)
		}
		got := p.sweep(rng, levels)
		if got > most {
			best, most = levels, got
		}
		return min(home-got, 1), nil
	}, sweeps-1)
	if err != nil {
		tb.Fatal(err)
	}
	return best
}

// suggest tells the sampler which knobs' values are in order.
func suggest(trial *goptuna.Trial, knob tuner.Choice) (int, error) {
	if _, err := strconv.Atoi(knob.Values[0]); err == nil {
		return trial.SuggestInt(knob.Name, 0, len(knob.Values)-1)
	}
	value, err := trial.SuggestCategorical(knob.Name, knob.Values)
	return slices.Index(knob.Values, value), err
}
