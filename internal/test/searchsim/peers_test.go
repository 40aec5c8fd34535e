package searchsim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/c-bata/goptuna"
	"github.com/c-bata/goptuna/tpe"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/search"
)

// study is a search by whole sweeps. It is given the guards, and each trial's best condition.
type study struct {
	*Problem
	rng    *rand.Rand
	spent  search.Means
	trials []*trial // the control's first
}

// trial is a combination with its sweeps.
type trial struct {
	levels []int
	sweeps [][]tuner.Measurement
	failed bool
}

func (s *study) sweep(t *trial) {
	done, took, failed := s.Measure(s.rng, s.Change(t.levels), tuner.Launch{Points: s.Recipe.Points})
	s.spent.Measurements += len(s.Recipe.Points)
	s.spent.GPUHours += s.gpuHours(took)
	t.sweeps = append(t.sweeps, done)
	t.failed = t.failed || failed
}

func (t *trial) typical(point int) tuner.Metrics {
	ms := tuner.Metrics{}
	for m := range t.sweeps[0][point].Metrics {
		sum := 0.0
		for _, sweep := range t.sweeps {
			sum += math.Log(sweep[point].Metrics[m])
		}
		ms[m] = math.Exp(sum / float64(len(t.sweeps)))
	}
	return ms
}

// score is a trial's gain under its best condition, less a price for passing a share of the margins.
func (s *study) score(t *trial, price, share float64) (float64, tuner.Condition) {
	if t.failed {
		return -1, nil
	}
	var steps []float64
	for i := range s.Recipe.Points {
		control, candidate := s.trials[0].typical(i), t.typical(i)
		step := math.Log(candidate[policies.Throughput] / control[policies.Throughput])
		steps = append(steps, step-price*s.breach(control, candidate, i, share))
	}
	best := slices.MaxFunc(s.scopes(), func(a, b scope) int { return cmp.Compare(a.mean(steps), b.mean(steps)) })
	return max(best.mean(steps), -1), best.when
}

// tpeSearch is goptuna's port of Optuna's default sampler. After the control and its
// trials it runs the best three and the control twice more, and chooses by hard
// guards at 0.9 of their margins. It proves nothing.
func tpeSearch(tb testing.TB, p *Problem, rng *rand.Rand, trials int) (tuner.Change, search.Means) {
	const softPrice, hardPrice = 2, 1e6
	sampler, err := goptuna.CreateStudy("tpe", goptuna.StudyOptionLogger(nil),
		goptuna.StudyOptionSampler(tpe.NewSampler(tpe.SamplerOptionSeed(rng.Int64()))))
	if err != nil {
		tb.Fatal(err)
	}
	s := &study{Problem: p, rng: rng, trials: []*trial{{levels: p.Start}}}
	s.sweep(s.trials[0])
	err = sampler.Optimize(func(asked goptuna.Trial) (float64, error) {
		t := &trial{}
		for _, knob := range p.Recipe.Tune {
			level, err := suggest(&asked, knob)
			if err != nil {
				return 0, err
			}
			t.levels = append(t.levels, level)
		}
		s.sweep(t)
		s.trials = append(s.trials, t)
		score, _ := s.score(t, softPrice, 1)
		return -score, nil
	}, trials)
	if err != nil {
		tb.Fatal(err)
	}
	scores := map[*trial]float64{}
	for _, t := range s.trials {
		scores[t], _ = s.score(t, 10*softPrice, 1)
	}
	slices.SortStableFunc(s.trials[1:], func(a, b *trial) int { return cmp.Compare(scores[b], scores[a]) })
	var best tuner.Change
	most := 0.0
	for _, t := range s.trials[:4] {
		s.sweep(t)
		s.sweep(t)
		if score, when := s.score(t, hardPrice, 0.9); score > most {
			best, most = p.Change(t.levels), score
			best.When = when
		}
	}
	return best, s.spent
}

// suggest tells the sampler which knobs' values are in order.
func suggest(trial *goptuna.Trial, knob tuner.Choice) (int, error) {
	if _, err := strconv.ParseFloat(knob.Values[0], 64); err == nil {
		return trial.SuggestInt(knob.Name, 0, len(knob.Values)-1)
	}
	value, err := trial.SuggestCategorical(knob.Name, knob.Values)
	return slices.Index(knob.Values, value), err
}
