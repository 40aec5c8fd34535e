package knobs_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func serving(engine engines.Engine, model string, args ...string) tuner.Recipe {
	r := tuner.Recipe{
		Key: "r", Engine: engine, Model: model, Hardware: "h200", Eval: true, Resizable: true, Fingerprint: fmt.Sprint(args),
		Points:   []tuner.Point{{Dataset: "chats.jsonl", Conc: 4}, {Dataset: "chats.jsonl", Conc: 16}},
		Settings: tuner.Settings{Args: map[string]string{}},
	}
	for i := 0; i < len(args); i += 2 {
		r.Settings.Args[args[i]] = args[i+1]
	}
	return r
}

// offered joins the changes of a recipe's knobs that mention a word.
func offered(r tuner.Recipe, word string, peers ...tuner.Recipe) string {
	var all []string
	for _, knob := range knobs.Of(r, engines.Builtin(), peers...) {
		for _, o := range knob.Options {
			if strings.Contains(o.Change.String(), word) {
				all = append(all, o.Change.String())
			}
		}
	}
	return strings.Join(all, "\n")
}

func TestSpeculationIsAKnob(t *testing.T) {
	const deepseek, dense = "deepseek-ai/DeepSeek-R1", "meta-llama/Llama-3.1-8B"
	const eagle = `{"method":"eagle3","model":"acme/draft","num_speculative_tokens":2}`
	with := func(r tuner.Recipe, edit func(*tuner.Recipe)) tuner.Recipe {
		edit(&r)
		return r
	}
	row := func(r *tuner.Recipe) {
		r.Benchmark, r.Resizable, r.Points = true, false, []tuner.Point{{ISL: 1024, OSL: 1024, Conc: 4, Speculation: "mtp"}}
	}
	sibling := serving(engines.VLLM, dense, "speculative-config", eagle)
	for name, c := range map[string]struct {
		recipe    tuner.Recipe
		peers     []tuner.Recipe
		want, not string
	}{
		"vLLM's head":   {serving(engines.VLLM, deepseek), nil, "method=mtp --set speculative-config.num_speculative_tokens=2", "unset"},
		"SGLang's head": {serving(engines.SGLang, deepseek), nil, "topk=1 --set speculative-num-draft-tokens=4 --set speculative-num-steps=3", "unset"},
		"TensorRT-LLM's": {
			serving(engines.TensorRTLLM, deepseek, "kv_cache_config.dtype", "fp8"), nil, "decoding_type=MTP --set speculative_config.max_draft_len=1", "unset",
		},
		"llama.cpp's":      {serving(engines.LlamaCpp, "Qwen3.6-27B-MTP.gguf"), nil, "spec-draft-n-max=3 --set spec-type=draft-mtp", "unset"},
		"a sibling's":      {serving(engines.VLLM, dense), []tuner.Recipe{sibling}, eagle + " --set speculative-config.num_speculative_tokens=3", "unset"},
		"off":              {sibling, nil, "--unset speculative-config", "tokens=2"},
		"a row's depth":    {with(sibling, row), nil, "tokens=3", "unset"},
		"no draft":         {serving(engines.VLLM, dense), nil, "", "spec"},
		"a distillation":   {serving(engines.VLLM, deepseek+"-Distill-Qwen-7B"), nil, "", "spec"},
		"another's draft":  {serving(engines.VLLM, dense+"-v2"), []tuner.Recipe{sibling}, "", "spec"},
		"no eval":          {with(sibling, func(r *tuner.Recipe) { r.Eval = false }), nil, "", "spec"},
		"random prompts":   {with(sibling, func(r *tuner.Recipe) { r.Points = []tuner.Point{{ISL: 8, OSL: 8, Conc: 4}} }), nil, "", "spec"},
		"faked acceptance": {serving(engines.VLLM, dense), []tuner.Recipe{serving(engines.VLLM, dense, "speculative-config", `{"num_speculative_tokens":2,"rejection_sample_method":"synthetic"}`)}, "", "spec"},
	} {
		if got := offered(c.recipe, "spec", c.peers...); !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("%s: offered\n%s", name, got)
		}
	}
	if !knobs.TouchesNumerics(sibling, tuner.Change{Unset: []string{"speculative-config"}}, engines.Builtin()) {
		t.Error("speculation is not evaluated")
	}
}

func TestAKnobMayBeAKeyOfJSON(t *testing.T) {
	r := serving(engines.VLLM, "m", "compilation-config", `{"cudagraph_mode":"FULL_DECODE_ONLY"}`)
	if got := offered(r, "cudagraph_mode"); got != "--set compilation-config.cudagraph_mode=FULL_AND_PIECEWISE" {
		t.Error(got)
	}
}

func TestOnlyABenchmarksKnobsFollowTheLoad(t *testing.T) {
	r := serving(engines.VLLM, "m")
	if got := offered(r, "max-num-seqs"); !strings.Contains(got, "=32") || strings.Contains(got, "$") {
		t.Error(got)
	}
	r.Benchmark = true
	if got := offered(r, "max-num-seqs"); !strings.Contains(got, "=$CONC\n--set max-num-seqs=$((CONC*2))") {
		t.Error(got)
	}
}

func TestWhatWasMergedIntoASiblingIsACandidate(t *testing.T) {
	before := serving(engines.VLLM, "acme/m", "old", "1", "kernel-config", `{"a":1}`)
	after := serving(engines.VLLM, "acme/m", "old", "1", "kernel-config", `{"a":1,"b":"fast"}`, "new", "2",
		"load-format", "dummy", "port", "9", "kv-transfer-config", `{"kv_role":"both"}`, "json-model-override-args", `{"layers":2}`,
		"kv-cache-dtype", "fp8")
	before.Key, after.Key = "sibling", "sibling"
	wins := knobs.Merged([]tuner.Recipe{before}, []tuner.Recipe{after})
	r := serving(engines.VLLM, "acme/m")
	r.Hardware, r.Eval = "h100", false
	if got := fmt.Sprint(knobs.Hints(r, nil, wins, engines.Builtin())); got != "[--set kernel-config.b=fast --set new=2]" {
		t.Error(got)
	}
	r.Model, r.Hardware, r.Eval = "other/thing", "h200", true
	if got := fmt.Sprint(knobs.Hints(r, nil, wins, engines.Builtin())); got != "[--set kv-cache-dtype=fp8]" {
		t.Errorf("another model gets %s", got)
	}
}
