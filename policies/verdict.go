package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
)

// MinRounds is the fewest rounds that can pass a change on a recipe whose
// noise is not known.
const MinRounds = 3

// Verdict says what counts as a gain and what counts as harm.
type Verdict struct {
	Objective Metric   `yaml:"objective"`
	MinGain   Fraction `yaml:"min_gain"` // in the objective, over all points
	MaxLoss   Fraction `yaml:"max_loss"` // likewise
	MaxRounds int      `yaml:"max_rounds"`

	// The guards, which hold at each point.
	MaxPointLoss Fraction                 `yaml:"max_point_loss"`
	MaxTPOTLoss  Fraction                 `yaml:"max_tpot_loss"`  // 0 for MaxPointLoss
	MaxTTFTLoss  Fraction                 `yaml:"max_ttft_loss"`  // 0 for 25%, or MaxPointLoss if that is more
	MaxErrorRise Fraction                 `yaml:"max_error_rise"` // as a share of all requests
	MaxErrorRate Fraction                 `yaml:"max_error_rate"`
	Limits       map[Metric]time.Duration `yaml:"limits"`

	// MaxAccuracyLoss is the fall in a score that is allowed even where its
	// standard errors would show it.
	MaxAccuracyLoss Fraction `yaml:"max_accuracy_loss"`
	// AccuracyFloors holds the least score by model family (or "default") and task.
	AccuracyFloors map[string]map[string]Fraction `yaml:"accuracy_floors"`
}

func defaultVerdict() Verdict {
	return Verdict{
		Objective: Throughput, MinGain: 0.01, MaxLoss: 0.02, MaxRounds: 8,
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
	blame := func(key, format string, args ...any) error {
		return input.FieldError{Key: key, Problem: fmt.Sprintf(format, args...)}
	}
	_, _, latency := v.Objective.Latency()
	switch {
	case v.Objective == ErrorRate:
		return blame("objective", "error-rate is a guard, not an objective; use throughput, goodput or a latency")
	case v.Objective == Goodput && len(v.Limits) == 0:
		return blame("objective", "goodput counts the requests within verdict.limits, and there are none; add one, such as limits: {p99_ttft: 2s}")
	case v.MinGain < 0 || latency && v.MinGain >= 1:
		return blame("min_gain", "%g%% cannot be gained in %s; use a share such as 1%%", 100*v.MinGain, v.Objective)
	case v.MaxLoss <= 0:
		return blame("max_loss", "no number of rounds can rule out a loss of %g%%; use a positive share such as 2%%", 100*v.MaxLoss)
	case v.MaxPointLoss <= 0:
		return blame("max_point_loss", "no number of rounds can rule out a loss of %g%%; use a positive share such as 5%%", 100*v.MaxPointLoss)
	case v.MaxRounds < MinRounds:
		return blame("max_rounds", "%d is too few to prove anything; use %d or more", v.MaxRounds, MinRounds)
	}
	shares := map[string]Fraction{"max_tpot_loss": v.MaxTPOTLoss, "max_ttft_loss": v.MaxTTFTLoss, "max_error_rise": v.MaxErrorRise,
		"max_error_rate": v.MaxErrorRate, "max_accuracy_loss": v.MaxAccuracyLoss}
	for _, key := range slices.Sorted(maps.Keys(shares)) {
		if shares[key] < 0 {
			return blame(key, "%g%% is negative; write the allowed loss as a positive share", 100*shares[key])
		}
	}
	for _, m := range slices.Sorted(maps.Keys(v.Limits)) {
		if _, _, ok := m.Latency(); !ok || v.Limits[m] <= 0 {
			return blame("limits", "%s: %s is not a limit; give a latency and a positive time, such as p99_ttft: 2s", m, v.Limits[m])
		}
	}
	for _, model := range slices.Sorted(maps.Keys(v.AccuracyFloors)) {
		for task, floor := range v.AccuracyFloors[model] {
			if floor < 0 || floor > 1 {
				return blame("accuracy_floors", "%g for %s on %s is not a score; use one from 0 to 1, such as 0.9 or 90%%", floor, model, task)
			}
		}
	}
	return nil
}
