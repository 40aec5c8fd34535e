package tuner_test

import (
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/policies"
	"nightjar/tuner"
)

func flagged(engine policies.Engine, flags string) tuner.Recipe {
	return served(engine, "", "m", strings.Fields(flags)...)
}

func TestFootprintFollowsTheFlags(t *testing.T) {
	const given = 8
	for _, c := range []struct {
		engine      policies.Engine
		flags       string
		gpus, reach int
	}{
		{policies.VLLM, "", 1, 1},
		{policies.VLLM, "tp=2 pp=2 dp=3 ep=true dcp=2", 12, 12},
		{policies.VLLM, "tensor_parallel_size=4 data-parallel-size-local=2", 4, 4},
		{policies.VLLM, "tensor-parallel=4 pipeline=2 pcp=2", 16, 16},
		{policies.VLLM, "tp=16 nnodes=2", 16, 16},
		{policies.VLLM, "tp=2 $VLLM_DP_SIZE=2 $CUDA_VISIBLE_DEVICES=0,1,2,3,4", 4, 4},
		{policies.SGLang, "tp=4 dp=2 ep=4", 8, 8},
		{policies.SGLang, "tp-size=4 dp-size=4 enable-dp-attention=true", 4, 4},
		{policies.SGLang, "tp-s=4 data-parallel=4 enable-dp-attention=false", 16, 16},
		{policies.SGLang, "tensor-par=2 pipeline-parallel-size=2", 4, 4},
		{policies.TensorRTLLM, "tp_size=4 pp_size=2 ep_size=4 enable_attention_dp=true", 8, 8},
		{policies.ATOM, "tp=4 dp=2", 8, 8},
		{policies.LlamaCpp, "", given, given},
		{policies.LlamaCpp, "ts=3,1", 2, 2},
		{policies.LlamaCpp, "tensor-split=0/1/1/0", 2, 3},
		{policies.LlamaCpp, "ts=1,1 sm=none", 1, 1},
		{policies.LlamaCpp, "sm=none mg=1", 1, 2},
		{policies.LlamaCpp, "dev=CUDA0,CUDA2,CUDA3 ts=1,1", 2, 3},
		{policies.LlamaCpp, "dev=CUDA0 devd=CUDA1", 2, 2},
		{policies.LlamaCpp, "dev=none", 1, 1},
		{policies.LlamaCpp, "$LLAMA_ARG_TENSOR_SPLIT=1,1,1", 3, 3},
		{policies.LlamaCpp, "$CUDA_VISIBLE_DEVICES=4,5", 2, 2},
		{policies.OtherEngine, "tp=2 data-parallel-size=2", 4, 4},
	} {
		f := tuner.FootprintOf(c.engine, flagged(c.engine, c.flags).Settings, given, policies.Builtin())
		if f.GPUs != c.gpus || f.Reach != c.reach {
			t.Errorf("%s %s: got %+v, want %d GPUs among %d", c.engine, c.flags, f, c.gpus, c.reach)
		}
	}
}

func TestNobodyMayChangeTheGPUs(t *testing.T) {
	k := policies.Builtin()
	for _, c := range []struct {
		engine        policies.Engine
		flags, change string
		says          string
	}{
		{policies.VLLM, "", "tensor-parallel-size=2", "GPUs from 1 to 2"},
		{policies.VLLM, "tensor-parallel-size=8", "tensor-par=4", "GPUs from 8 to 4"},
		{policies.VLLM, "tp=8", "dp=2", "GPUs from 8 to 16"},
		{policies.VLLM, "tp=8", "nnodes=2", "nodes from 1 to 2"},
		{policies.VLLM, "tp=${TP}", "tp=8", "cannot be counted"},
		{policies.VLLM, "tp=1", "$CUDA_VISIBLE_DEVICES=0,1", "sees from 1 to 2"},
		{policies.SGLang, "tp=8 dp=8 enable-dp-attention=true", "enable-dp-attention=false", "GPUs from 8 to 64"},
		{policies.LlamaCpp, "sm=none", "split-mode=row", "GPUs from 1 to 8"},
		{policies.LlamaCpp, "", "rpc=other:50052", "nodes from 1 to 2"},
		{policies.VLLM, "tp=8", "tp=4 dp=2", ""},
		{policies.SGLang, "tp=8", "dp=8 enable-dp-attention=true", ""},
		{policies.LlamaCpp, "ts=1,1", "ts=3,1", ""},
	} {
		r, change := flagged(c.engine, c.flags), setting(strings.Fields(c.change)...)
		_, byHand := tuner.Vet(r, change, k)
		_, byNight := tuner.Keep(r, tuner.Change{}, change, k)
		for _, err := range []error{byHand, byNight} {
			if (err == nil) != (c.says == "") || err != nil && (!input.IsError(err) || !strings.Contains(err.Error(), c.says)) {
				t.Errorf("%s on %s: got %v, want %q", c.change, c.flags, err, c.says)
			}
		}
	}

	r := flagged(policies.VLLM, "tp=8")
	if err := tuner.Admit(r, setting("data-parallel-size=4"), k); err == nil {
		t.Error("an advisor may add replicas")
	}
	sibling := flagged(policies.VLLM, "tp=8 data-parallel-size=2")
	sibling.Key = "sibling"
	wins := []tuner.Win{{Recipe: sibling, Change: setting("data-parallel-size=2"), Gain: 0.5}}
	if hints := tuner.Hints(r, []tuner.Recipe{sibling}, wins, k); len(hints) > 0 {
		t.Errorf("a sibling lent %v", hints)
	}
	r.Tune = []tuner.Choice{{Name: "tensor-parallel-size", Values: []string{"4", "8"}}}
	if knobs, notes := tuner.Knobs(r, k), tuner.Withheld(r, k); len(knobs) > 0 || len(notes) != 1 {
		t.Errorf("tune gave %v, and withheld %q", knobs, notes)
	}
}

func TestEachRoleKeepsItsGPUs(t *testing.T) {
	k := policies.Builtin()
	disaggregated := func(flags string) tuner.Recipe {
		r := flagged(policies.SGLang, flags)
		r.Points = []tuner.Point{{Conc: 4, Workers: tuner.Workers{TP: 4}, Decode: tuner.Workers{TP: 8}}}
		return r
	}
	r := disaggregated("tp-size=8 prefill.tp-size=4 decode.tp-size=8")
	for change, refused := range map[string]bool{"tp-size=8": true, "prefill.dp-size=2": true, "decode.tp-size=8": false} {
		if _, err := tuner.Vet(r, setting(change), k); (err != nil) != refused {
			t.Errorf("%s: %v", change, err)
		}
	}
	if tuner.SameGPUs(r, disaggregated("tp-size=8"), k) == nil || tuner.SameGPUs(r, r, k) != nil {
		t.Error("two versions were not told apart by their prefill GPUs")
	}
}
