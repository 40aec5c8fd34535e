package knobs_test

import (
	"slices"
	"strings"
	"testing"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func drafting(dataset string) tuner.Recipe {
	args := map[string]string{"speculative-algorithm": "EAGLE", "speculative-num-steps": "2", "speculative-eagle-topk": "1"}
	return tuner.Recipe{
		Key: "r", Eval: true, Engine: engines.SGLang, Model: "meta-llama/Llama-3.1-8B", Traces: []string{"lengths.jsonl"},
		Points: []tuner.Point{{ISL: 128, OSL: 128, Dataset: dataset, Conc: 4}}, Settings: tuner.Settings{Args: args},
	}
}

func TestSpeculationIsTunedOnlyOnRealPromptsOrABenchmark(t *testing.T) {
	const steps = "speculative-num-steps"
	k := engines.Builtin()
	for dataset, want := range map[string]bool{"": false, "lengths.jsonl": false, "traffic.jsonl": true} {
		r := drafting(dataset)
		if got := slices.ContainsFunc(knobs.Of(r, k), func(k knobs.Knob) bool { return k.Name == steps }); got != want {
			t.Errorf("dataset %q: the knob is offered: %t", dataset, got)
		}
		for _, c := range []tuner.Change{{Set: map[string]string{steps: "3"}}, {Unset: []string{"speculative-algorithm"}}} {
			if err := knobs.Admit(r, c, k); (err == nil) != want {
				t.Errorf("dataset %q: suggesting %s gave %v", dataset, c, err)
			}
		}
	}
	r := drafting("")
	r.Benchmark = true
	if err := knobs.Admit(r, tuner.Change{Set: map[string]string{"speculative-num-draft-tokens": "4"}}, k); err != nil {
		t.Errorf("a benchmark: %v", err)
	}
}

func TestRandomPromptsAreNamedWhereContentMatters(t *testing.T) {
	plain := func(model string, args map[string]string) tuner.Recipe {
		r := drafting("")
		r.Model, r.Settings.Args = model, args
		return r
	}
	bump := tuner.Change{Image: "lmsysorg/sglang:v0.5.9"}
	for name, c := range map[string]struct {
		recipe tuner.Recipe
		change tuner.Change
		want   string
	}{
		"speculating":  {drafting(""), bump, "speculates"},
		"real prompts": {drafting("traffic.jsonl"), bump, ""},
		"turned on":    {plain("toy", nil), tuner.Change{Set: map[string]string{"speculative-algorithm": "NGRAM"}}, "speculates"},
		"MoE by name":  {plain("Qwen/Qwen3-30B-A3B", nil), bump, "experts"},
		"MoE by flag":  {plain("ours", map[string]string{"ep-size": "8"}), bump, "experts"},
		"distilled":    {plain("deepseek-ai/DeepSeek-R1-Distill-Llama-8B", map[string]string{"ep-size": "1"}), bump, ""},
	} {
		cautions, err := knobs.Vet(c.recipe, c.change, engines.Builtin())
		got := strings.Join(cautions, "\n")
		if err != nil || strings.Contains(got, "were random") != (c.want != "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}
