package knobs_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func knobNamed(r tuner.Recipe, name engines.Setting) (knobs.Knob, bool) {
	tunable := knobs.Of(r, engines.Builtin())
	if i := slices.IndexFunc(tunable, func(k knobs.Knob) bool { return k.Name == name }); i >= 0 {
		return tunable[i], true
	}
	return knobs.Knob{}, false
}

func TestTwoBatchOverlapOnlyWhereValid(t *testing.T) {
	dpAtTop := func(image string) tuner.Recipe {
		r := tunertest.DeepSeek()
		r.Image, r.Points[2].Workers.DPAttention = image, true
		return r
	}
	for name, c := range map[string]struct {
		tuner.Recipe
		offered bool
		when    string
	}{
		"plain tensor parallelism":     {tunertest.DeepSeek(), false, ""},
		"no all-to-all":                {tunertest.DeepSeek("moe-a2a-backend=none"), false, ""},
		"all-to-all":                   {tunertest.DeepSeek("moe-a2a-backend=deepep"), true, ""},
		"a dense model":                {tunertest.Served(engines.SGLang, "", "meta-llama/Llama-3.3-70B", "moe-a2a-backend=deepep"), false, ""},
		"DP attention on an old image": {dpAtTop("lmsysorg/sglang:v0.5.9"), false, ""},
		"DP attention on a new image":  {dpAtTop("lmsysorg/sglang:v0.5.16"), true, "conc>=256"},
	} {
		if knob, ok := knobNamed(c.Recipe, "enable-two-batch-overlap"); ok != c.offered || knob.When.String() != c.when {
			t.Errorf("%s: offered %v where %q", name, ok, knob.When)
		}
	}
}

func TestContinuousDecodeStepsRankLastWithTheirCaution(t *testing.T) {
	r := tunertest.DeepSeek("num-continuous-decode-steps=4")
	tunable := knobs.Of(r, engines.Builtin())
	last := tunable[len(tunable)-1]
	cautions, err := knobs.Vet(r, last.Options[0].Change, engines.Builtin())
	if last.Options[0].Change.String() != "--set num-continuous-decode-steps=8" || err != nil || !strings.Contains(strings.Join(cautions, " "), "expect no effect") {
		t.Errorf("the last knob is %+v, with %q, %v", last, cautions, err)
	}
}

func TestEveryCatalogueOffersOnlyWhatItWouldAdmit(t *testing.T) {
	known := engines.Builtin()
	for _, engine := range slices.Sorted(maps.Keys(known.Catalogues)) {
		for _, hardware := range []string{"mi355x", "h200", "gb200"} {
			for _, benchmark := range []bool{false, true} {
				r := tunertest.Served(engine, "", "deepseek-ai/DeepSeek-R1", "ep-size=8")
				r.Hardware, r.Benchmark, r.Eval, r.Precision = hardware, benchmark, benchmark, "fp4"
				tunable := knobs.Of(r, known)
				if len(tunable) < 3 {
					t.Errorf("%s on %s has %d knobs", engine, hardware, len(tunable))
				}
				for _, knob := range tunable {
					for _, option := range knob.Options {
						if err := knobs.Admit(r, option.Change.With(tuner.Change{When: knob.When}), known); err != nil || knob.Why == "" {
							t.Errorf("%s on %s offers %s, because %q: %v", engine, hardware, option.Change, knob.Why, err)
						}
					}
				}
			}
		}
	}
}

func TestTensorRTGetsKeysOnlyWithAConfigurationFile(t *testing.T) {
	flags := strings.Fields(`kv_cache_dtype max_batch_size max_num_tokens kv_cache_free_gpu_memory_fraction
		num_postprocess_workers enable_chunked_prefill enable_attention_dp`)
	for _, benchmark := range []bool{false, true} {
		r := tunertest.Served(engines.TensorRTLLM, "", "deepseek-ai/DeepSeek-R1")
		r.Hardware, r.Benchmark, r.Eval, r.Precision = "gb200", benchmark, true, "fp4"
		for _, knob := range knobs.Of(r, engines.Builtin()) {
			if !slices.Contains(flags, string(knob.Name)) {
				t.Errorf("trtllm-serve has no flag --%s", knob.Name)
			}
		}
		if _, offered := knobNamed(r, "max_num_tokens"); offered != benchmark {
			t.Errorf("benchmark %v: a bound on prompts is offered: %v", benchmark, offered)
		}
		r.Settings.Args = map[string]string{"kv_cache_config.dtype": "fp8"}
		if _, offered := knobNamed(r, "moe_config.backend"); !offered {
			t.Error("a recipe with a configuration file is offered no key")
		}
	}
}

func TestSGLangKnobsHeedTheOtherFlags(t *testing.T) {
	for _, c := range []struct {
		flag    string
		knob    engines.Setting
		offered bool
	}{
		{"api-key=k", "tokenizer-worker-num", false},
		{"attn-dp-size=1", "tokenizer-worker-num", true},
		{"attn-dp-size=1", "enable-prefill-delayer", false},
		{"attn-dp-size=8", "enable-prefill-delayer", true},
	} {
		if _, offered := knobNamed(tunertest.DeepSeek(c.flag), c.knob); offered != c.offered {
			t.Errorf("with %s, %s is offered: %v", c.flag, c.knob, offered)
		}
	}
}

func TestWhatMayBeProposed(t *testing.T) {
	withEval, benchmark, traffic := tunertest.DeepSeek(), tunertest.DeepSeek(), tunertest.DeepSeek()
	withEval.Eval, benchmark.Benchmark = true, true
	for i := range traffic.Points {
		traffic.Points[i].Dataset = "traffic.jsonl"
	}
	for _, c := range []struct {
		tuner.Recipe
		setting          string
		asked, suggested bool // whether it is taken from a person, and from a list or an advisor
	}{
		{withEval, "$SGLANG_SIMULATE_ACC_LEN=3", false, false},
		{benchmark, "$TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS=3", false, false},
		{benchmark, "json_model_override_args=fewer-layers", false, false},
		{tunertest.DeepSeek(), "load-format=Dummy", false, false},
		{tunertest.DeepSeek(), "kv-cache-dtype=fp8_e4m3", true, false},
		{withEval, "kv-cache-dtype=fp8_e4m3", true, true},
		{tunertest.DeepSeek(), "disable-radix-cache=true", false, false},
		{tunertest.Served(engines.VLLM, "", "m"), "enable-prefix-caching=false", false, false},
		{tunertest.Served(engines.Other, "", "m"), "no-enable-prefix-caching=true", false, false},
		{benchmark, "disable-radix-cache=true", true, true},
		{traffic, "disable-radix-cache=true", true, true},
		{tunertest.DeepSeek(), "ep-size=8", true, true},
		{benchmark, "ep=8", true, false},
		{benchmark, "enable-dp-attention=true", true, false},
	} {
		change := tunertest.Setting(c.setting)
		_, vetted := knobs.Vet(c.Recipe, change, engines.Builtin())
		admitted := knobs.Admit(c.Recipe, change, engines.Builtin())
		name, value, _ := strings.Cut(c.setting, "=")
		c.Tune = []tuner.Choice{{Name: name, Values: []string{value}}}
		listed := knobs.Of(c.Recipe, engines.Builtin())
		if vetted == nil != c.asked || admitted == nil != c.suggested || len(listed) > 0 != c.suggested {
			t.Errorf("%s: asked for, %v; suggested, %v; under tune, %d knobs", c.setting, vetted, admitted, len(listed))
		}
	}
}

func TestAdmitRefusesWhatIsNoTuning(t *testing.T) {
	for _, c := range []tuner.Change{
		{Image: "other:1"}, tunertest.Setting("model-path=other"), tunertest.Setting("tp=4"), tunertest.Setting("$LD_PRELOAD=x.so"), tunertest.Setting("page-size=1 2"),
		tunertest.Setting("mem-fraction-static=0.80"), tunertest.Setting("enable-two-batch-overlap=true"), {Unset: []string{"absent"}},
		tunertest.Setting("page-size=16").With(tuner.Change{When: tuner.Condition{{Field: tuner.FieldConc, Op: tuner.AtLeast, Value: 512}}}),
	} {
		if knobs.Admit(tunertest.DeepSeek("mem-fraction-static=0.8"), c, engines.Builtin()) == nil {
			t.Errorf("admitted %s", c)
		}
	}
}

func TestKnobsKeepTheRecipesSpellingAndBringCompanions(t *testing.T) {
	knob, _ := knobNamed(tunertest.Served(engines.LlamaCpp, "", "m", "np=1", "c=4096"), "np")
	if len(knob.Options) != 2 || knob.Options[1].Change.String() != "--set c=1048576 --set np=256" {
		t.Errorf("got %+v", knob)
	}
	if _, ok := knobNamed(tunertest.DeepSeek(), "cuda-graph-max-bs"); !ok {
		t.Error("an old image was not offered the flag by its old name")
	}
}

func TestMigrate(t *testing.T) {
	for _, c := range []struct {
		tuner.Recipe
		to, want string
	}{
		{tunertest.DeepSeek("cuda-graph-max-bs=64"), "lmsysorg/sglang:v0.5.19", ""},
		{tunertest.DeepSeek("cuda-graph-max-bs=64"), "lmsysorg/sglang:v0.5.20", " --rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{tunertest.DeepSeek("cuda-graph-max-bs=64"), "lmsysorg/sglang-rocm:v0.5.19-rocm720-mi35x-20260909", " --rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{tunertest.DeepSeek("cuda-graph-max-bs=64"), "lmsysorg/sglang:latest", ""},
		{tunertest.DeepSeek("enable-ep-moe=true"), "lmsysorg/sglang:v0.5.10", " --set ep-size=8 --unset enable-ep-moe"},
		{
			tunertest.Served(engines.VLLM, "vllm/vllm-openai:v0.14.0", "m", "swap-space=4", "$VLLM_ATTENTION_BACKEND=FLASHINFER"),
			"vllm/vllm-openai:v0.20.0", " --set attention-backend=FLASHINFER --unset swap-space --unset-env VLLM_ATTENTION_BACKEND",
		},
	} {
		if got, notes := knobs.Migrate(c.Recipe, tuner.Change{Image: c.to}, engines.Builtin()); got.String() != "--image "+c.to+c.want || len(notes) > 0 != (c.want != "") {
			t.Errorf("got %s, %q; want%s", got, notes, c.want)
		}
	}
}
