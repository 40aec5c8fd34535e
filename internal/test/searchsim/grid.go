package searchsim

import (
	_ "embed" // for the grid
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"

	"nightjar/policies"
	"nightjar/tuner"
)

// The grid's knobs, of which the last has no effect, and its workload.
var (
	gridKnobs = []tuner.Choice{
		{Name: "parallel", Values: []string{"1", "4", "16"}},
		{Name: "ubatch-size", Values: []string{"8", "32", "512"}},
		{Name: "flash-attn", Values: []string{"off", "on"}},
		{Name: "cache-type-k", Values: []string{"f16", "q8_0"}},
		{Name: "cache-type-v", Values: []string{"f16", "q8_0"}},
		{Name: "metrics", Values: []string{tuner.Off, tuner.On}},
	}
	gridLoads = []int{4, 8, 16}
)

const gridISL, gridOSL = 16, 8

// gridTable is what TestMeasureGrid wrote: a row for each launch of llama.cpp
// 9222, with output tokens per CPU second at each load, or blanks if it crashed.
//
//go:embed llama-grid.csv
var gridTable string

// llamaGrid replays the grid, as a problem for each starting combination from
// which the best gains at least leastGain. A combination's truth is the mean of
// its launches, and the noise is drawn from what all launches leave over.
func llamaGrid(leastGain float64) []*Problem {
	idle := len(gridKnobs) - 1
	cell := func(levels []int) string { return fmt.Sprint(levels[:idle]) }
	launches, cells := map[string][][]float64{}, []string{}
	for _, line := range strings.Fields(gridTable)[1:] {
		fields, levels, logs := strings.Split(line, ","), []int{}, []float64{}
		for k, knob := range gridKnobs {
			levels = append(levels, slices.Index(knob.Values, fields[k]))
		}
		for _, field := range fields[len(gridKnobs):] {
			if figure, err := strconv.ParseFloat(field, 64); err == nil {
				logs = append(logs, math.Log(figure))
			}
		}
		if len(logs) > 0 {
			launches[cell(levels)], cells = append(launches[cell(levels)], logs), append(cells, cell(levels))
		}
	}
	truth, residuals := map[string][]float64{}, [][]float64{}
	for _, c := range slices.Compact(slices.Sorted(slices.Values(cells))) {
		n, mean := float64(len(launches[c])), make([]float64, len(gridLoads))
		for _, logs := range launches[c] {
			floats.AddScaled(mean, 1/n, logs)
		}
		for _, logs := range launches[c] {
			floats.Sub(logs, mean)
			floats.Scale(math.Sqrt(n/(n-1)), logs)
		}
		truth[c], residuals = mean, append(residuals, launches[c]...)
	}

	var problems []*Problem
	for start := range combinations(gridKnobs) {
		if start[idle] != 0 || truth[cell(start)] == nil {
			continue
		}
		p := New(len(gridLoads), start, gridKnobs...)
		p.Idle = idle
		p.Fails = func(levels []int, _ int) bool { return truth[cell(levels)] == nil }
		p.Speed = func(levels []int, point int) float64 {
			if p.Fails(levels, point) {
				return 0
			}
			return truth[cell(levels)][point]
		}
		p.Launch = func(rng *rand.Rand, levels []int) func(int, tuner.Length) tuner.Metrics {
			noise := residuals[rng.IntN(len(residuals))]
			return func(i int, _ tuner.Length) tuner.Metrics {
				return tuner.Metrics{policies.Throughput: math.Exp(p.Speed(levels, i) + noise[i])}
			}
		}
		if p.BestGain() >= leastGain {
			problems = append(problems, p)
		}
	}
	return problems
}

// combinations yields every choice of one level for each knob.
func combinations(knobs []tuner.Choice) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for levels := make([]int, len(knobs)); yield(slices.Clone(levels)); {
			k := 0
			for ; k < len(levels) && levels[k] == len(knobs[k].Values)-1; k++ {
				levels[k] = 0
			}
			if k == len(levels) {
				return
			}
			levels[k]++
		}
	}
}
