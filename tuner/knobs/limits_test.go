package knobs_test

import (
	"strings"
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestANightKeepsWhatARequestMayBe(t *testing.T) {
	const refused = "refused"
	k := engines.Builtin()
	for _, c := range []struct {
		engine        engines.Engine
		flags, change string
		companion     string
	}{
		{engines.LlamaCpp, "np=1 c=2048", "np=8", "c=16384"},
		{engines.LlamaCpp, "parallel=4 ctx-size=8192", "parallel=8 ctx-size=10000", "ctx-size=16384"},
		{engines.LlamaCpp, "ctx-size=2048", "parallel=2", "ctx-size=4096"},
		{engines.LlamaCpp, "$LLAMA_ARG_CTX_SIZE=1024", "parallel=2", "ctx-size=2048"},
		{engines.LlamaCpp, "parallel=1", "parallel=8", "kv-unified=true"},
		{engines.LlamaCpp, "ctx-size=0 no-kvu=true", "parallel=8", refused},
		{engines.LlamaCpp, "parallel=2 ctx-size=2048 kvu=true", "parallel=8", ""},
		{engines.LlamaCpp, "parallel=2 ctx-size=2048 kvu=true", "kvu=false", "ctx-size=4096"},
		{engines.LlamaCpp, "parallel=8 ctx-size=2048", "parallel=4", ""},
		{engines.LlamaCpp, "ctx-size=2048", "ctx-size=1024", refused},
		{engines.LlamaCpp, "n=-1", "n=64", refused},
		{engines.LlamaCpp, "", "no-mmproj=true", refused},
		{engines.VLLM, "max-model-len=32K", "max-model=32k", refused},
		{engines.VLLM, "max-model-len=32k", "max_model_len=32768", ""},
		{engines.VLLM, "", "max-model-len=131072", refused},
		{engines.VLLM, "max-model-len=4096", "max-model-len=auto", refused},
		{engines.VLLM, "max-model-len=auto", "max-num-seqs=8", ""},
		{engines.VLLM, `limit-mm-per-prompt={"image":4}`, "limit-mm-per-prompt.image=1", refused},
		{engines.VLLM, `limit-mm-per-prompt={"image":4}`, `limit-mm-per-prompt={"image":8}`, ""},
		{engines.VLLM, "", `override-generation-config={"max_new_tokens":16}`, refused},
		{engines.VLLM, "", "language-model-only=true", refused},
		{engines.SGLang, "context-length=8192", "context-len=4096", refused},
		{engines.SGLang, "enable-multimodal=true", "enable-multimodal=false", refused},
		{engines.SGLang, "context-length=32000", "context-length=32Ki", ""},
		{engines.SGLang, "", "max-queued-requests=16", refused},
		{engines.VLLM, "", "disable-sliding-window=true", refused},
		{engines.VLLM, "$MAX_MODEL_LEN=32768", "$MAX_MODEL_LEN=4096", refused},
		{engines.TensorRTLLM, "", "max_num_tokens=4096", refused},
		{engines.TensorRTLLM, "enable_chunked_prefill=true", "max_num_tokens=4096", ""},
		{engines.TensorRTLLM, "enable_chunked_prefill=true", "enable_chunked_prefill=false", refused},
		{engines.Other, "max-model-len=8192", "max-model-len=2048", refused},
	} {
		r, change := flagged(c.engine, c.flags), tunertest.Setting(strings.Fields(c.change)...)
		kept, err := knobs.Keep(r, tuner.Change{}, change, k)
		want := change.With(tunertest.Setting(strings.Fields(c.companion)...))
		if (err != nil) != (c.companion == refused) || err == nil && kept.String() != want.String() {
			t.Errorf("%s on %s: got %s (%v), want %s", c.change, c.flags, kept, err, c.companion)
		}
		r.Benchmark = true
		if kept, err := knobs.Keep(r, tuner.Change{}, change, k); err != nil || kept.String() != change.String() {
			t.Errorf("%s on a benchmark: got %s (%v)", c.change, kept, err)
		}
	}
}

func TestTuneListsAndSiblingsBringTheCompanion(t *testing.T) {
	const want = "--set ctx-size=16384 --set parallel=8"
	k := engines.Builtin()
	r := flagged(engines.LlamaCpp, "parallel=1 ctx-size=2048")
	r.Tune = []tuner.Choice{{Name: "parallel", Values: []string{"1", "8"}}, {Name: "ctx-size", Values: []string{"512"}}}
	if only, ok := knobs.OnlyChange(knobs.Of(r, k)); !ok || only.String() != want {
		t.Errorf("tune gave %s", only)
	}
	hints := knobs.Hints(r, nil, []knobs.Win{{Recipe: r, Change: tunertest.Setting("parallel=8"), Gain: 1}}, k)
	if len(hints) != 1 || hints[0].String() != want {
		t.Errorf("a sibling lent %v", hints)
	}
}

func TestARepairShortensTheContextOnlyOfABenchmark(t *testing.T) {
	failure := tuner.Failure{Kind: tuner.NoStart, Excerpt: "failed to allocate buffer for kv cache"}
	for benchmark, want := range map[bool]string{false: "--set ngl=30 --set np=8", true: "--set c=8192 --set np=8"} {
		r := flagged(engines.LlamaCpp, "c=16384 ngl=40")
		r.Benchmark = benchmark
		if d := knobs.Diagnose(r, tunertest.Setting("np=8"), failure, engines.Builtin()); d.Repair.String() != want {
			t.Errorf("got %s, want %s", d.Repair, want)
		}
	}
}
