package searchsim

import (
	"iter"
	"slices"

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
