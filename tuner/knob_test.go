package tuner_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

// served returns a recipe on eight GPUs at three loads. Flags are NAME=VALUE.
func served(engine policies.Engine, image, model string, flags ...string) tuner.Recipe {
	r := tuner.Recipe{Key: tuner.Key(model), Engine: engine, Image: image, Model: model, Hardware: "mi355x"}
	set := setting(flags...)
	r.Settings = tuner.Settings{Args: set.Set, Env: set.Env}
	for _, conc := range []int{4, 64, 256} {
		r.Points = append(r.Points, tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8}})
	}
	return r
}

func deepseek(flags ...string) tuner.Recipe {
	return served(policies.SGLang, "lmsysorg/sglang:v0.5.9", "deepseek-ai/DeepSeek-R1", flags...)
}

// setting returns the change that sets NAME=VALUE, or a variable for $NAME=VALUE.
func setting(pairs ...string) (c tuner.Change) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if variable, ok := strings.CutPrefix(name, "$"); ok {
			c = c.With(tuner.Change{Env: map[string]string{variable: value}})
		} else {
			c = c.With(tuner.Change{Set: map[string]string{name: value}})
		}
	}
	return c
}

func knobNamed(r tuner.Recipe, name policies.Setting) (tuner.Knob, bool) {
	knobs := tuner.Knobs(r, policies.Builtin())
	if i := slices.IndexFunc(knobs, func(k tuner.Knob) bool { return k.Name == name }); i >= 0 {
		return knobs[i], true
	}
	return tuner.Knob{}, false
}

func TestTwoBatchOverlapOnlyWhereValid(t *testing.T) {
	dpAtTop := func(image string) tuner.Recipe {
		r := deepseek()
		r.Image, r.Points[2].Workers.DPAttention = image, true
		return r
	}
	for name, c := range map[string]struct {
		tuner.Recipe
		offered bool
		when    string
	}{
		"plain tensor parallelism":     {deepseek(), false, ""},
		"no all-to-all":                {deepseek("moe-a2a-backend=none"), false, ""},
		"all-to-all":                   {deepseek("moe-a2a-backend=deepep"), true, ""},
		"a dense model":                {served(policies.SGLang, "", "meta-llama/Llama-3.3-70B", "moe-a2a-backend=deepep"), false, ""},
		"DP attention on an old image": {dpAtTop("lmsysorg/sglang:v0.5.9"), false, ""},
		"DP attention on a new image":  {dpAtTop("lmsysorg/sglang:v0.5.16"), true, "conc>=256"},
	} {
		if knob, ok := knobNamed(c.Recipe, "enable-two-batch-overlap"); ok != c.offered || knob.When.String() != c.when {
			t.Errorf("%s: offered %v where %q", name, ok, knob.When)
		}
	}
}

func TestContinuousDecodeStepsRankLastWithTheirCaution(t *testing.T) {
	r := deepseek("num-continuous-decode-steps=4")
	knobs := tuner.Knobs(r, policies.Builtin())
	last := knobs[len(knobs)-1]
	cautions, err := tuner.Vet(r, last.Options[0].Change, policies.Builtin())
	if last.Options[0].Change.String() != "--set num-continuous-decode-steps=8" || err != nil || !strings.Contains(strings.Join(cautions, " "), "expect no effect") {
		t.Errorf("the last knob is %+v, with %q, %v", last, cautions, err)
	}
}

func TestEveryCatalogueOffersOnlyWhatItWouldAdmit(t *testing.T) {
	known := policies.Builtin()
	for _, engine := range slices.Sorted(maps.Keys(known.Catalogues)) {
		for _, hardware := range []string{"mi355x", "h200", "gb200"} {
			for _, benchmark := range []bool{false, true} {
				r := served(engine, "", "deepseek-ai/DeepSeek-R1", "ep-size=8")
				r.Hardware, r.Benchmark, r.Eval, r.Precision = hardware, benchmark, benchmark, "fp4"
				knobs := tuner.Knobs(r, known)
				if len(knobs) < 3 {
					t.Errorf("%s on %s has %d knobs", engine, hardware, len(knobs))
				}
				for _, knob := range knobs {
					for _, option := range knob.Options {
						if err := tuner.Admit(r, option.Change.With(tuner.Change{When: knob.When}), known); err != nil || knob.Why == "" {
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
		r := served(policies.TensorRTLLM, "", "deepseek-ai/DeepSeek-R1")
		r.Hardware, r.Benchmark, r.Eval, r.Precision = "gb200", benchmark, true, "fp4"
		for _, knob := range tuner.Knobs(r, policies.Builtin()) {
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
		knob    policies.Setting
		offered bool
	}{
		{"api-key=k", "tokenizer-worker-num", false},
		{"attn-dp-size=1", "tokenizer-worker-num", true},
		{"attn-dp-size=1", "enable-prefill-delayer", false},
		{"attn-dp-size=8", "enable-prefill-delayer", true},
	} {
		if _, offered := knobNamed(deepseek(c.flag), c.knob); offered != c.offered {
			t.Errorf("with %s, %s is offered: %v", c.flag, c.knob, offered)
		}
	}
}

func TestWhatMayBeProposed(t *testing.T) {
	withEval, benchmark, traffic := deepseek(), deepseek(), deepseek()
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
		{deepseek(), "load-format=Dummy", false, false},
		{deepseek(), "kv-cache-dtype=fp8_e4m3", true, false},
		{withEval, "kv-cache-dtype=fp8_e4m3", true, true},
		{deepseek(), "disable-radix-cache=true", false, false},
		{served(policies.VLLM, "", "m"), "enable-prefix-caching=false", false, false},
		{served(policies.OtherEngine, "", "m"), "no-enable-prefix-caching=true", false, false},
		{benchmark, "disable-radix-cache=true", true, true},
		{traffic, "disable-radix-cache=true", true, true},
		{deepseek(), "ep-size=8", true, true},
		{benchmark, "ep=8", true, false},
		{benchmark, "enable-dp-attention=true", true, false},
	} {
		change := setting(c.setting)
		_, vetted := tuner.Vet(c.Recipe, change, policies.Builtin())
		admitted := tuner.Admit(c.Recipe, change, policies.Builtin())
		name, value, _ := strings.Cut(c.setting, "=")
		c.Tune = []tuner.Choice{{Name: name, Values: []string{value}}}
		listed := tuner.Knobs(c.Recipe, policies.Builtin())
		if vetted == nil != c.asked || admitted == nil != c.suggested || len(listed) > 0 != c.suggested {
			t.Errorf("%s: asked for, %v; suggested, %v; under tune, %d knobs", c.setting, vetted, admitted, len(listed))
		}
	}
}

func TestAdmitRefusesWhatIsNoTuning(t *testing.T) {
	for _, c := range []tuner.Change{
		{Image: "other:1"}, setting("model-path=other"), setting("tp=4"), setting("$LD_PRELOAD=x.so"), setting("page-size=1 2"),
		setting("mem-fraction-static=0.80"), setting("enable-two-batch-overlap=true"), {Unset: []string{"absent"}},
		setting("page-size=16").With(tuner.Change{When: tuner.Condition{{Field: tuner.FieldConc, Op: tuner.AtLeast, Value: 512}}}),
	} {
		if tuner.Admit(deepseek("mem-fraction-static=0.8"), c, policies.Builtin()) == nil {
			t.Errorf("admitted %s", c)
		}
	}
}

func TestKnobsKeepTheRecipesSpellingAndBringCompanions(t *testing.T) {
	knob, _ := knobNamed(served(policies.LlamaCpp, "", "m", "np=1", "c=4096"), "np")
	if len(knob.Options) != 2 || knob.Options[1].Change.String() != "--set c=1048576 --set np=256" {
		t.Errorf("got %+v", knob)
	}
	if _, ok := knobNamed(deepseek(), "cuda-graph-max-bs"); !ok {
		t.Error("an old image was not offered the flag by its old name")
	}
}

func TestMigrate(t *testing.T) {
	for _, c := range []struct {
		tuner.Recipe
		to, want string
	}{
		{deepseek("cuda-graph-max-bs=64"), "lmsysorg/sglang:v0.5.19", ""},
		{deepseek("cuda-graph-max-bs=64"), "lmsysorg/sglang:v0.5.20", " --rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{deepseek("cuda-graph-max-bs=64"), "lmsysorg/sglang-rocm:v0.5.19-rocm720-mi35x-20260909", " --rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{deepseek("cuda-graph-max-bs=64"), "lmsysorg/sglang:latest", ""},
		{deepseek("enable-ep-moe=true"), "lmsysorg/sglang:v0.5.10", " --set ep-size=8 --unset enable-ep-moe"},
		{
			served(policies.VLLM, "vllm/vllm-openai:v0.14.0", "m", "swap-space=4", "$VLLM_ATTENTION_BACKEND=FLASHINFER"),
			"vllm/vllm-openai:v0.20.0", " --set attention-backend=FLASHINFER --unset swap-space --unset-env VLLM_ATTENTION_BACKEND",
		},
	} {
		if got, notes := tuner.Migrate(c.Recipe, tuner.Change{Image: c.to}, policies.Builtin()); got.String() != "--image "+c.to+c.want || len(notes) > 0 != (c.want != "") {
			t.Errorf("got %s, %q; want%s", got, notes, c.want)
		}
	}
}
