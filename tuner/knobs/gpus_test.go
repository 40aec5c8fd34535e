package knobs_test

import (
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func flagged(engine engines.Engine, flags string) tuner.Recipe {
	return tunertest.Served(engine, "", "m", strings.Fields(flags)...)
}

func TestFootprintFollowsTheFlags(t *testing.T) {
	const given = 8
	for _, c := range []struct {
		engine      engines.Engine
		flags       string
		gpus, reach int
	}{
		{engines.VLLM, "", 1, 1},
		{engines.VLLM, "tp=2 pp=2 dp=3 ep=true dcp=2", 12, 12},
		{engines.VLLM, "tensor_parallel_size=4 data-parallel-size-local=2", 4, 4},
		{engines.VLLM, "tensor-parallel=4 pipeline=2 pcp=2", 16, 16},
		{engines.VLLM, "tp=16 nnodes=2", 16, 16},
		{engines.VLLM, "tp=2 device-ids=2,5", 2, 6},
		{engines.VLLM, "device-ids=GPU-ab12", 1, 1},
		{engines.VLLM, "tp=2 $VLLM_DP_SIZE=2 $CUDA_VISIBLE_DEVICES=0,1,2,3,4", 4, 4},
		{engines.SGLang, "tp=4 dp=2 ep=4", 8, 8},
		{engines.SGLang, "tp-size=4 dp-size=4 enable-dp-attention=true", 4, 4},
		{engines.SGLang, "tp-s=4 data-parallel=4 enable-dp-attention=false", 16, 16},
		{engines.SGLang, "tensor-par=2 pipeline-parallel-size=2", 4, 4},
		{engines.TensorRTLLM, "tp_size=4 pp_size=2 ep_size=4 enable_attention_dp=true", 8, 8},
		{engines.SGLang, "tp=2 base-gpu-id=4 gpu-id-step=2", 2, 7},
		{engines.ATOM, "tp=4 dp=2", 8, 8},
		{engines.LlamaCpp, "", given, given},
		{engines.LlamaCpp, "ts=3,1", 2, 2},
		{engines.LlamaCpp, "tensor-split=0/1/1/0", 2, 3},
		{engines.LlamaCpp, "ts=1,1 sm=none", 1, 1},
		{engines.LlamaCpp, "sm=none mg=1", 1, 2},
		{engines.LlamaCpp, "dev=CUDA0,CUDA2,CUDA3 ts=1,1", 2, 3},
		{engines.LlamaCpp, "dev=CUDA0 devd=CUDA1", 2, 2},
		{engines.LlamaCpp, "dev=none", 1, 1},
		{engines.LlamaCpp, "$LLAMA_ARG_TENSOR_SPLIT=1,1,1", 3, 3},
		{engines.LlamaCpp, "$CUDA_VISIBLE_DEVICES=4,5", 2, 2},
		{engines.Other, "tp=2 data-parallel-size=2", 4, 4},
	} {
		f := knobs.FootprintOf(c.engine, flagged(c.engine, c.flags).Settings, given, engines.Builtin())
		if f.GPUs != c.gpus || f.Reach != c.reach {
			t.Errorf("%s %s: got %+v, want %d GPUs among %d", c.engine, c.flags, f, c.gpus, c.reach)
		}
	}
}

func TestNobodyMayChangeTheGPUs(t *testing.T) {
	k := engines.Builtin()
	for _, c := range []struct {
		engine        engines.Engine
		flags, change string
		says          string
	}{
		{engines.VLLM, "", "tensor-parallel-size=2", "GPUs from 1 to 2"},
		{engines.VLLM, "tensor-parallel-size=8", "tensor-par=4", "GPUs from 8 to 4"},
		{engines.VLLM, "tp=1", "device-ids=0,1", "sees from 1 to 2"},
		{engines.VLLM, "tp=8", "dp=2", "GPUs from 8 to 16"},
		{engines.VLLM, "tp=8", "nnodes=2", "nodes from 1 to 2"},
		{engines.VLLM, "tp=${TP}", "tp=8", "cannot be counted"},
		{engines.VLLM, "tp=1", "$CUDA_VISIBLE_DEVICES=0,1", "sees from 1 to 2"},
		{engines.SGLang, "tp=8 dp=8 enable-dp-attention=true", "enable-dp-attention=false", "GPUs from 8 to 64"},
		{engines.LlamaCpp, "sm=none", "split-mode=row", "GPUs from 1 to 8"},
		{engines.LlamaCpp, "", "rpc=other:50052", "nodes from 1 to 2"},
		{engines.VLLM, "$TP=1", "$TP=2", "through TP=2"},
		{engines.Other, "", "$NUM_SHARD=2", "through NUM_SHARD=2"},
		{engines.SGLang, "$NUM_GPUS=4", "$NUM_GPUS=8", "through NUM_GPUS=8"},
		{engines.VLLM, "", "$NVIDIA_VISIBLE_DEVICES=0,1", "through NVIDIA_VISIBLE_DEVICES"},
		{engines.VLLM, "$TP=2 $N=1", "$N=2 $OMP_NUM_THREADS=4", ""},
		{engines.VLLM, "tp=8", "tp=4 dp=2", ""},
		{engines.SGLang, "tp=8", "dp=8 enable-dp-attention=true", ""},
		{engines.LlamaCpp, "ts=1,1", "ts=3,1", ""},
	} {
		r, change := flagged(c.engine, c.flags), tunertest.Setting(strings.Fields(c.change)...)
		_, byHand := knobs.Vet(r, change, k)
		_, byNight := knobs.Keep(r, tuner.Change{}, change, k)
		for _, err := range []error{byHand, byNight} {
			if (err == nil) != (c.says == "") || err != nil && (!input.IsError(err) || !strings.Contains(err.Error(), c.says)) {
				t.Errorf("%s on %s: got %v, want %q", c.change, c.flags, err, c.says)
			}
		}
	}

	r := flagged(engines.VLLM, "tp=8")
	if err := knobs.Admit(r, tunertest.Setting("data-parallel-size=4"), k); err == nil {
		t.Error("an advisor may add replicas")
	}
	sibling := flagged(engines.VLLM, "tp=8 data-parallel-size=2")
	sibling.Key = "sibling"
	wins := []knobs.Win{{Recipe: sibling, Change: tunertest.Setting("data-parallel-size=2"), Gain: 0.5}}
	if hints := knobs.Hints(r, []tuner.Recipe{sibling}, wins, k); len(hints) > 0 {
		t.Errorf("a sibling lent %v", hints)
	}
	r.Tune = []tuner.Choice{{Name: "tensor-parallel-size", Values: []string{"4", "8"}}}
	if knobs, notes := knobs.Of(r, k), knobs.Withheld(r, k); len(knobs) > 0 || len(notes) != 1 {
		t.Errorf("tune gave %v, and withheld %q", knobs, notes)
	}
}

func TestEachRoleKeepsItsGPUs(t *testing.T) {
	k := engines.Builtin()
	disaggregated := func(flags string) tuner.Recipe {
		r := flagged(engines.SGLang, flags)
		r.Points = []tuner.Point{{Conc: 4, Workers: tuner.Workers{TP: 4}, Decode: tuner.Workers{TP: 8}}}
		return r
	}
	r := disaggregated("tp-size=8 prefill.tp-size=4 decode.tp-size=8")
	for change, refused := range map[string]bool{"tp-size=8": true, "prefill.dp-size=2": true, "decode.tp-size=8": false} {
		if _, err := knobs.Vet(r, tunertest.Setting(change), k); (err != nil) != refused {
			t.Errorf("%s: %v", change, err)
		}
	}
	_, unlike := knobs.Comparable(tuner.NewMatch(r, disaggregated("tp-size=8")), k)
	if _, alike := knobs.Comparable(tuner.NewMatch(r, r), k); unlike == nil || alike != nil {
		t.Error("two versions were not told apart by their prefill GPUs")
	}
}
