package inferencex

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/inferencex/script"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// flags are a server's, by their normal names.
type flags map[string]string

func flagsOf(s tuner.Settings) flags {
	f := make(flags, len(s.Args))
	for name, value := range s.Args {
		f[script.Normal(name)] = value
	}
	return f
}

// size returns the first of some flags that is given: 0 if none is, and -1 if
// it is not a number.
func (f flags) size(names ...string) int {
	for _, name := range names {
		if value, ok := f[name]; ok {
			if n, err := strconv.Atoi(value); err == nil {
				return n
			}
			return -1
		}
	}
	return 0
}

func (f flags) on(name string) bool { return strings.EqualFold(f[name], tuner.On) }

// speculates reports whether the server drafts tokens.
func (f flags) speculates() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(f)), func(name string) bool {
		return name == "speculative-algorithm" || name == "speculative-algo" || name == "num-speculative-tokens" || strings.HasPrefix(name, "speculative-config")
	})
}

// mismatches says where a server's flags contradict the topology in its master entry.
func (f flags) mismatches(engine engines.Engine, w tuner.Workers) []string {
	var found []string
	size := func(what string, got, want int) {
		if got > 0 && got != max(want, 1) {
			found = append(found, fmt.Sprintf("%s %d where the master has %d", what, got, max(want, 1)))
		}
	}
	state := func(what string, got, want bool) {
		if word := map[bool]string{true: "on", false: "off"}; got != want {
			found = append(found, fmt.Sprintf("%s %s where the master has it %s", what, word[got], word[want]))
		}
	}
	tp := f.size("tensor-parallel-size", "tp-size", "tp")
	switch engine {
	case engines.VLLM:
		// vLLM spreads DP attention over data-parallel ranks.
		dp := f.size("data-parallel-size", "dp")
		if tp >= 0 && dp >= 0 && tp+dp > 0 {
			size("tp × dp", max(tp, 1)*max(dp, 1), w.TP)
		}
		state("DP attention", dp > 1, w.DPAttention)
		state("expert parallelism", f.on("enable-expert-parallel") || f.on("ep"), w.EP > 1)
	case engines.ATOM:
		size("tp", tp, w.TP)
		state("DP attention", f.on("enable-dp-attention"), w.DPAttention)
		state("expert parallelism", f.on("enable-expert-parallel"), w.EP > 1)
	case engines.SGLang, engines.TensorRTLLM:
		size("tp", tp, w.TP)
		size("ep", f.size("expert-parallel-size", "moe-expert-parallel-size", "ep-size", "ep"), w.EP)
		state("DP attention", f.on("enable-dp-attention") || f.on("enable-attention-dp") || f.size("attn-dp-size") > 1, w.DPAttention)
	default:
	}
	// No engine does these unasked.
	unless := func(what string, want int, names ...string) {
		if want > 1 && len(f) > 0 {
			size(what, cmp.Or(f.size(names...), 1), want)
		}
	}
	unless("dcp", w.DCP, "decode-context-parallel-size", "dcp-size", "dcp")
	unless("pcp", w.PCP, "prefill-context-parallel-size", "attention-context-parallel-size", "attn-cp-size",
		"context-parallel-size", "pcp-size", "pcp")
	if pp := f.size("pipeline-parallel-size", "pp-size", "pp"); len(f) > 0 {
		size("pp", cmp.Or(pp, 1), w.PP)
	}
	return found
}

// serves reports whether a single-node variant is one that upstream would pick for a point.
func (v *variant) serves(engine engines.Engine, p tuner.Point, env map[string]string) bool {
	if len(v.roles) != 1 || !v.declares(env) || v.Get("roles", "agg", "gpus").Int(p.GPUs()) != p.GPUs() {
		return false
	}
	f := flagsOf(v.roles[0].Settings)
	if engine == engines.SGLang && p.Workers.EP > 1 && f.size("expert-parallel-size", "ep-size") == 0 {
		return false
	}
	ranks := 1
	if p.Workers.DPAttention {
		ranks = p.Workers.TP
	}
	if dp := f.size("data-parallel-size"); engine == engines.SGLang && dp > 0 && dp != ranks {
		return false
	}
	if (engine == engines.VLLM || engine == engines.ATOM) && max(f.size("decode-context-parallel-size"), 1) != max(p.Workers.DCP, 1) {
		return false
	}
	// A point that has stopped drafting may keep its label.
	labelled := unlessNone(v.Get("benchmark", "env", "SPEC_DECODING")) != ""
	return (f.speculates() || labelled) == (p.Speculation != "") && len(f.mismatches(engine, p.Workers)) == 0
}

// declares reports whether a variant could serve a point, by the variables
// with which it names its own.
func (v *variant) declares(env map[string]string) bool {
	for _, name := range []string{"CONC", "KV_OFFLOADING", "TOTAL_CPU_DRAM_GB"} {
		if own := v.Get("benchmark", "env", name); own.Set() && own.String() != env[name] {
			return false
		}
	}
	for _, name := range []string{"ISL", "OSL"} {
		if own := v.Get("benchmark", "env", name); own.Set() && env["IS_AGENTIC"] == "0" && strconv.Itoa(own.Int(0)) != env[name] {
			return false
		}
	}
	return true
}
