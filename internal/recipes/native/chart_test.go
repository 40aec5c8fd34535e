package native_test

import (
	"maps"
	"strings"
	"testing"

	"nightjar/internal/recipes/native"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

const chartFields = `args: config.extraArgs, fields: {max-model-len: config.maxModelLen, max-num-seqs: config.maxNumSeqs,
  enable-prefix-caching: config.cache, no-enable-prefix-caching: not config.cache}`

const chartValues = "config:\n  maxModelLen: 8192 # ours\n  cache: false\n  extraArgs: [--a, '1']\n"

func launchOf(t *testing.T, all files) native.Setup {
	t.Helper()
	recipe, err := native.Load(treeOf(all), "r")
	if err != nil {
		t.Fatal(err)
	}
	setup, err := recipe.At("1k1k/tp1/c4", nil)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

func TestKeysOfAChartAreLaunched(t *testing.T) {
	if got := shellword.Quote(launchOf(t, sourced(chartFields, chartValues)).Args...); got != "--max-model-len 8192 --no-enable-prefix-caching --a 1" {
		t.Errorf("args %s", got)
	}
}

func TestKeysOfAChartAreEdited(t *testing.T) {
	for _, tt := range []struct {
		change    tuner.Change
		old, text string
	}{
		{set("max_model_len", "4096"), "8192", "4096"},
		{set("max-num-seqs", "64"), "'1']\n", "'1']\n  maxNumSeqs: 64\n"},
		{unset("max-model-len"), "  maxModelLen: 8192 # ours\n", ""},
		{set("enable-prefix-caching", "true"), "false", "true"},
		{set("b", "true"), "'1']", "'1', --b]"},
	} {
		checkEdit(t, sourced(chartFields, chartValues), tt.change, deployFile, strings.Replace(chartValues, tt.old, tt.text, 1))
	}
	// The chart passes one of the two switches whatever the key holds.
	for _, c := range []tuner.Change{unset("no-enable-prefix-caching"), rename("max-model-len", "length")} {
		if _, err := edited(sourced(chartFields, chartValues), c); err == nil {
			t.Errorf("%s was not refused", c)
		}
	}
}

func TestVariablesOfADeploymentsScript(t *testing.T) {
	all := sourced(composeArgs+", "+composeEnv, service(`environment: {A: container, B: container}
command:
  sh -c "export SEQS=8 && OTHER=1 prepare && A=script \
  vllm serve m \
  --max-num-seqs $$SEQS"`))
	got := launchOf(t, all)
	if shellword.Quote(got.Args...) != "--max-num-seqs 8" || !maps.Equal(got.Env, pairs{"A": "script", "B": "container", "SEQS": "8"}) {
		t.Errorf("args %q, env %v", got.Args, got.Env)
	}
	if _, err := edited(all, env("A", "1")); err == nil || !strings.Contains(err.Error(), "the command itself sets A") {
		t.Errorf("error %v", err)
	}
	checkEdit(t, all, set("b", "2"), deployFile, strings.Replace(all[deployFile], `$$SEQS"`, "$$SEQS \\\n      --b 2\"", 1))
}

func TestModelFromOutsideTheRepositoryIsAProblem(t *testing.T) {
	all := sourced(composeArgs, service("command: --model ${MODEL_ID}"))
	all[recipeFile] = strings.Replace(all[recipeFile], "model: Qwen/Qwen3-8B\n", "", 1)
	if got := strings.Join(readAll(t, all)[0].Problems, "\n"); !strings.Contains(got, "the model is ${MODEL_ID}, which has no value") {
		t.Errorf("problems %q", got)
	}
}

func TestSourceWithoutFlagsIsNotSearched(t *testing.T) {
	values := "image: {repository: a/b, tag: v1}\nextraArgs: []\n"
	if !read(t, sourced("image: image", values)).ImageOnly || read(t, sourced("image: image, args: extraArgs", values)).ImageOnly {
		t.Error("ImageOnly does not follow source.args")
	}
}
