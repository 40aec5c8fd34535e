package policies

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
)

// MinRounds is the fewest rounds that can pass a change on a recipe whose
// noise is not known.
const MinRounds = 3

// mostRounds bounds MaxRounds, far above any use.
const mostRounds = 1000

// Verdict says what counts as a gain and what counts as harm.
type Verdict struct {
	Objective Metric   `yaml:"objective" doc:"What to improve: throughput, total-throughput, interactivity, goodput, capacity or a latency such as p99_ttft."`
	MinGain   Fraction `yaml:"min_gain" doc:"The least gain in the objective, over all points, that counts as improved."`
	MaxLoss   Fraction `yaml:"max_loss" doc:"The loss in the objective, over all points, that equivalent rules out."`
	MaxRounds int      `yaml:"max_rounds" doc:"The most rounds that one candidate gets, while the budget allows and a verdict is in reach."`

	MaxPointLoss Fraction                 `yaml:"max_point_loss" doc:"How far throughput or the objective may fall at one point."`
	MaxTPOTLoss  Fraction                 `yaml:"max_tpot_loss" doc:"How far TPOT may rise at one point. Unset, it is max_point_loss, and none where a queue is let go."`
	MaxTTFTLoss  Fraction                 `yaml:"max_ttft_loss" doc:"How far TTFT may rise at one point. Unset, it is 25%, or max_point_loss if that is more."`
	MaxErrorRise Fraction                 `yaml:"max_error_rise" doc:"How many more requests may fail at one point by chance, as a share of all."`
	MaxErrorRate Fraction                 `yaml:"max_error_rate" doc:"The share of the candidate's requests that may fail at one point; 0 for no limit."`
	Limits       map[Metric]time.Duration `yaml:"limits" doc:"Latencies that the candidate must keep at every point. Under goodput, those that a request must keep to count; under capacity, those that a load must."`

	MaxAccuracyLoss Fraction                       `yaml:"max_accuracy_loss" doc:"The fall in an eval's score that is allowed however small its standard errors."`
	AccuracyFloors  map[string]map[string]Fraction `yaml:"accuracy_floors" doc:"The least score, by model (or default) and task. InferenceX's floors apply where none is given."`
}

func defaultVerdict() Verdict {
	return Verdict{
		Objective: Throughput, MinGain: 0.01, MaxLoss: 0.02, MaxRounds: 40,
		MaxPointLoss: 0.05, MaxErrorRise: 0.01, MaxErrorRate: 0.10, MaxAccuracyLoss: 0.01,
	}
}

// Margin returns how much worse a metric may get at one point.
func (v Verdict) Margin(m Metric) Fraction {
	_, latency, _ := m.Latency()
	switch {
	case m == ErrorRate:
		return v.MaxErrorRise
	case latency == TTFT:
		// TTFT varies about ten times as much between launches as throughput.
		return cmp.Or(v.MaxTTFTLoss, max(0.25, v.MaxPointLoss))
	case latency == TPOT, latency == ITL, m == Interactivity:
		return cmp.Or(v.MaxTPOTLoss, v.MaxPointLoss)
	default:
		return v.MaxPointLoss
	}
}

// TailMargin returns how much worse the tail of a latency may get at one point,
// where its typical value is guarded too. A tail rests on a few requests.
func (v Verdict) TailMargin(m Metric) Fraction {
	if _, latency, _ := m.Latency(); latency == TTFT {
		return max(0.5, 2*v.Margin(m))
	}
	return max(0.2, 2*v.Margin(m))
}

const anyModel = "default"

// inferenceXFloors are the figures of InferenceX's utils/evals/thresholds.yaml
// as of 2026-08-22.
var inferenceXFloors = map[string]map[string]Fraction{
	anyModel:      {"gsm8k": 0.90, "gpqa_diamond_cot_n_shot": 0.30, "swebench_lite": 0.50},
	"dsr1":        {"gsm8k": 0.91},
	"dsv4":        {"gsm8k": 0.91},
	"glm5":        {"gsm8k": 0.94},
	"glm5.1":      {"gsm8k": 0.93},
	"gptoss":      {"gsm8k": 0.91},
	"kimik2.5":    {"gsm8k": 0.90},
	"minimaxm2.5": {"gsm8k": 0.92},
	"qwen3.5":     {"gsm8k": 0.94},
}

// AccuracyFloor returns the least score on a task, or 0, for a model that goes
// by any of the names. It reports whether the team chose that floor itself.
func (v Verdict) AccuracyFloor(task string, names ...string) (floor Fraction, chosen bool) {
	names = append(slices.Clone(names), anyModel)
	if floor, ok := findFloor(v.AccuracyFloors, task, names); ok {
		return floor, true
	}
	floor, _ = findFloor(inferenceXFloors, task, names)
	return floor, false
}

func findFloor(floors map[string]map[string]Fraction, task string, names []string) (Fraction, bool) {
	for _, name := range names {
		for _, model := range slices.Sorted(maps.Keys(floors)) {
			for _, t := range slices.Sorted(maps.Keys(floors[model])) {
				if strings.EqualFold(model, name) && strings.EqualFold(t, task) {
					return floors[model][t], true
				}
			}
		}
	}
	return 0, false
}

// Validate refuses settings under which no verdict could be reached.
func (v Verdict) Validate() error {
	_, _, latency := v.Objective.Latency()
	switch {
	case !v.Objective.IsPerformance():
		return input.FieldErrorf("objective", "%s is a guard, not an objective; use throughput, goodput or a latency",
			v.Objective)
	case v.Objective == Goodput && len(v.Limits) == 0:
		return input.FieldErrorf("objective",
			"goodput counts the requests within verdict.limits, and there are none; add one, "+
				"such as limits: {p99_ttft: 2s}")
	case v.Objective == Capacity && len(v.Limits) == 0:
		return input.FieldErrorf("objective",
			"capacity is the throughput within verdict.limits, and there are none; add one, such as limits: {p99_ttft: 2s}")
	case latency && v.MinGain >= 1:
		return input.FieldErrorf("min_gain", "%g%% cannot be gained in %s; use a share such as 1%%",
			100*v.MinGain, v.Objective)
	case v.MaxLoss <= 0:
		return input.FieldErrorf("max_loss",
			"no number of rounds can rule out a loss of %g%%; use a positive share such as 2%%", 100*v.MaxLoss)
	case v.MaxPointLoss <= 0:
		return input.FieldErrorf("max_point_loss",
			"no number of rounds can rule out a loss of %g%%; use a positive share such as 5%%", 100*v.MaxPointLoss)
	case v.MaxRounds < MinRounds:
		return input.FieldErrorf("max_rounds", "%d is too few to prove anything; use %d or more",
			v.MaxRounds, MinRounds)
	case v.MaxRounds > mostRounds:
		return input.FieldErrorf("max_rounds", "%d is beyond the limit of %d", v.MaxRounds, mostRounds)
	case v.MaxAccuracyLoss > 1:
		return input.FieldErrorf("max_accuracy_loss", "a score cannot fall by %g%%; use a share such as 1%%",
			100*v.MaxAccuracyLoss)
	}
	for _, m := range slices.Sorted(maps.Keys(v.Limits)) {
		if _, _, ok := m.Latency(); !ok || v.Limits[m] <= 0 {
			return input.FieldErrorf("limits",
				"%s: %s is not a limit; give a latency and a positive time, such as p99_ttft: 2s", m, v.Limits[m])
		}
	}
	for _, model := range slices.Sorted(maps.Keys(v.AccuracyFloors)) {
		for task, floor := range v.AccuracyFloors[model] {
			if floor < 0 || floor > 1 {
				return input.FieldErrorf("accuracy_floors",
					"%g for %s on %s is not a score; use one from 0 to 1, such as 0.9 or 90%%", floor, model, task)
			}
		}
	}
	return nil
}
