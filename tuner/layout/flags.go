package layout

import (
	"fmt"
	"slices"
	"strconv"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

const (
	tensorFlag engines.Setting = "tensor-parallel-size"
	dataFlag   engines.Setting = "data-parallel-size"
)

// layoutFlags are those that say how a server is spread over its GPUs.
var layoutFlags = []engines.Setting{
	tensorFlag, dataFlag, "pipeline-parallel-size", "expert-parallel-size", "enable-expert-parallel", "enable-dp-attention",
}

// flagOf returns a flag as a recipe spells it, and its value.
func flagOf(r tuner.Recipe, flag engines.Setting, k engines.Knowledge) (name, value string) {
	for given, value := range r.Settings.Args {
		if k.Canonical(r.Engine, engines.Setting(given)) == k.Canonical(r.Engine, flag) {
			return given, value
		}
	}
	return string(flag), ""
}

// ByFlags lists other layouts for a recipe whose GPUs follow its flags: those of its siblings, then less tensor
// parallelism. A deployment keeps its GPUs, so there that comes with more replicas: of the workload, or else
// inside the server. A recipe with a tune list gets only the sizes that the list names.
func ByFlags(r tuner.Recipe, siblings []tuner.Recipe, k engines.Knowledge) []Idea {
	gpus := mostGPUs(r.Points)
	var ideas []Idea
	add := func(c tuner.Change, to int, why string) {
		fractional := slices.ContainsFunc(r.Points, func(p tuner.Point) bool {
			return p.GPUs() != gpus || p.Conc*to%gpus != 0
		})
		if c.Empty() || fractional || to < 1 || to > gpus {
			return
		}
		if !r.Uniform || to == gpus || r.Replicas > 0 && allGPUs(r)%to == 0 {
			ideas = append(ideas, Idea{Change: c, Points: r.Points, Promise: hunch, Why: why})
		}
	}
	name, value := flagOf(r, tensorFlag, k)
	tp, _ := strconv.Atoi(value) // without a number there is nothing to divide
	var sizes []int
	for _, choice := range r.Tune {
		for _, value := range choice.Values {
			if n, err := strconv.Atoi(value); err == nil &&
				k.Canonical(r.Engine, engines.Setting(choice.Name)) == k.Canonical(r.Engine, tensorFlag) {
				sizes = append(sizes, n)
			}
		}
	}
	if len(r.Tune) == 0 {
		sizes = []int{tp / 2}
		for _, s := range siblings {
			add(difference(r, s, k), mostGPUs(s.Points), fmt.Sprintf("%s has this layout", s.Key))
		}
	}
	_, experts := flagOf(r, "expert-parallel-size", k)
	_, attention := flagOf(r, "enable-dp-attention", k)
	for _, size := range sizes {
		if size < 1 || size >= tp || tp%size != 0 || experts != "" && experts != "1" || attention != "" {
			continue
		}
		c := tuner.Change{Set: map[string]string{name: strconv.Itoa(size)}}
		add(c, gpus*size/tp, "more servers with fewer GPUs each may do more on the same GPUs")
		if r.Uniform && (r.Engine == engines.VLLM || r.Engine == engines.SGLang) {
			name, value := flagOf(r, dataFlag, k)
			replicas, _ := strconv.Atoi(value) // one, if it is not given
			c = c.With(tuner.Change{Set: map[string]string{name: strconv.Itoa(max(replicas, 1) * tp / size)}})
			add(c, gpus, "more replicas with fewer GPUs each may do more on the same GPUs")
		}
	}
	return ideas
}

// difference returns the flags that give a recipe its sibling's layout.
func difference(r, sibling tuner.Recipe, k engines.Knowledge) (c tuner.Change) {
	for _, flag := range layoutFlags {
		name, ours := flagOf(r, flag, k)
		switch _, theirs := flagOf(sibling, flag, k); {
		case ours == theirs, ours+theirs == "1", ours+theirs == tuner.Off:
		case theirs == "":
			c = c.With(tuner.Change{Unset: []string{name}})
		default:
			c = c.With(tuner.Change{Set: map[string]string{name: theirs}})
		}
	}
	return c
}
