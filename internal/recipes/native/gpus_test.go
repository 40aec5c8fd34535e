package native_test

import (
	"slices"
	"strings"
	"testing"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestGPUsFollowFromTheFlags(t *testing.T) {
	const (
		loads = "model: m\nworkloads: [{isl: 8, osl: 8, concurrency: [1, 64]}]\n"
		vllm  = loads + "serve: vllm serve $MODEL --port $PORT"
	)
	counts := func(r tuner.Recipe) []int { return []int{r.Points[0].GPUs(), r.Points[1].GPUs(), r.Devices} }
	for text, want := range map[string][]int{
		vllm + " -tp 2\nargs: {pipeline-parallel: 2}\n":                     {4, 4, 0},
		vllm + "\ngpus: 8\nargs: {tp: 2}\n":                                 {2, 2, 0},
		vllm + "\ngpus: 8\n":                                                {8, 8, 0},
		vllm + "\ngpus: 8\nargs: {tp: 2, config: more.yaml}\n":              {8, 8, 0},
		vllm + "\noverrides: [{when: conc>=64, args: {dp: 2}}]\n":           {1, 2, 0},
		loads + "engine: vllm\nscript: \"true\"\ngpus: 8\nargs: {tp: 2}\n":  {8, 8, 0},
		loads + "engine: vllm\nscript: \"true\"\ngpus: 1\nargs: {tp: 2}\n":  {2, 2, 0},
		loads + "serve: llama-server -m $MODEL --port $PORT -ts 0,1,1 -c 8": {2, 2, 3},
	} {
		if got := counts(readAll(t, files{recipeFile: text})[0]); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v of\n%s", got, want, text)
		}
	}
	after, err := edited(files{recipeFile: vllm + "\nargs: {tp: 2}\n"}, set("tensor-parallel-size", "4"))
	if err != nil || read(t, after).Points[0].GPUs() != 4 {
		t.Errorf("an edit gave %v (%v)", after, err)
	}
}

func TestGPUsAndLimitsFromAFileOrAVariable(t *testing.T) {
	const loads = "model: m\nworkloads: [{isl: 8, osl: 8, concurrency: [1]}]\n"
	const (
		filed    = "vllm serve $MODEL\nargs: {config: wide.yaml}"
		variable = "vllm serve $MODEL -tp $WAYS --max-model-len ${LEN:-8192}\nenv: {WAYS: 2}"
		trt      = "trtllm-serve $MODEL --tp_size 2"
	)
	env := func(name, value string) tuner.Change { return tuner.Change{Env: map[string]string{name: value}} }
	for name, c := range map[string]struct {
		serve       string
		change      tuner.Change
		gpus, loses bool
	}{
		"a file's GPUs":        {filed, set("config", "wider.yaml"), true, false},
		"a file's context":     {filed, set("config", "short.yaml"), false, true},
		"a flag over a file":   {filed, set("max-model-len", "16384"), false, false},
		"a variable's GPUs":    {variable, env("WAYS", "4"), true, false},
		"a variable's context": {variable, env("LEN", "1024"), false, true},
		"another variable":     {variable, env("LEVEL", "3"), false, false},
		"an override":          {trt, set("set", "tensor_parallel_size=4"), true, false},
	} {
		all := files{
			recipeFile:   loads + "serve: " + c.serve + "\n",
			"wide.yaml":  "tensor_parallel_size: 2\nmax-model-len: 8192\napi-key: k\n",
			"wider.yaml": "tensor_parallel_size: 4\nmax-model-len: 8192\n",
			"short.yaml": "tensor_parallel_size: 2\nmax-model-len: 1024\n",
		}
		changed, err := edited(all, c.change)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		before, after, k := read(t, all), read(t, changed), engines.Builtin()
		if p := before.Points[0]; p.GPUs() != 2 || before.Indirect[p.ID()]["api-key"] != "" {
			t.Errorf("%s: %d GPUs, from %v", name, p.GPUs(), before.Indirect)
		}
		err, losses := knobs.SameGPUs(before, after, k), knobs.ServiceLosses(before, after, k)
		if (err != nil) != c.gpus || (len(losses) > 0) != c.loses {
			t.Errorf("%s: %v, and the losses %q", name, err, losses)
		}
	}
}

func TestAChangeOfLayoutBringsGPUsAndLoadsAlong(t *testing.T) {
	recipe := func(start, gpus, loads, rates string) string {
		return "engine: vllm\n" + start + "\ngpus: " + gpus + " # each\nargs: {tensor-parallel-size: " + gpus + "}\nworkloads:\n" +
			"  - {isl: 1024, osl: 1024, concurrency: " + loads + "}\n  - {isl: 64, osl: 64, request_rate: " + rates + "}\n"
	}
	halve := tuner.Change{Set: pairs{"tensor-parallel-size": "2"}}
	for _, start := range []string{"serve: vllm serve m", "script: bench"} {
		for before, after := range map[string]string{"[4, 64]": "[2, 32]", "8": "4", "[1, 2, 8]": "[1, 4]"} {
			checkEdit(t, files{recipeFile: recipe(start, "4", before, "[3]")}, halve, recipeFile, recipe(start, "2", after, "[1.5]"))
		}
	}
	overridden := recipe("serve: vllm serve m", "4", "[4, 64]", "[3]") + "overrides: [{when: conc>=64, args: {a: 1}}]\n"
	if _, err := edited(files{recipeFile: overridden}, halve); err == nil || !strings.Contains(err.Error(), "other overrides hold") {
		t.Errorf("got %v", err)
	}
}
