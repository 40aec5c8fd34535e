package native_test

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/native"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

const sample = `engine: vllm
image: vllm/vllm-openai:v0.24.0
model: Qwen/Qwen3-8B
hardware: h100
gpus: 2
serve: vllm serve "$MODEL" --port "$PORT"
eval: ./eval.sh
args:
  max-num-seqs: 64
  enable-chunked-prefill: true
env: {}
workloads:
  - {isl: 1024, osl: 1024, concurrency: [4, 16]}
  - {dataset: traffic.jsonl, request_rate: [0.5, 8]}
tune:
  max-num-seqs: [64, 128]
`

func sampleFiles(recipe string) files {
	return files{recipeFile: recipe, "traffic.jsonl": `{"prompt": "hello", "output_len": 8}` + "\n", "eval.sh": "#!/bin/sh\nlm_eval --tasks gsm8k\n"}
}

func TestRead(t *testing.T) {
	r := read(t, sampleFiles(sample))
	var ids []tuner.PointID
	for _, p := range r.Points {
		ids = append(ids, p.ID())
	}
	if want := []tuner.PointID{"1k1k/tp2/c4", "1k1k/tp2/c16", "traffic.jsonl/tp2/r0.5", "traffic.jsonl/tp2/r8"}; !slices.Equal(ids, want) {
		t.Errorf("points %v", ids)
	}
	if !maps.Equal(r.Settings.Args, pairs{"max-num-seqs": "64", "enable-chunked-prefill": "true"}) || !r.Eval || r.Image != "vllm/vllm-openai:v0.24.0" ||
		!reflect.DeepEqual(r.Tune, []tuner.Choice{{Name: "max-num-seqs", Values: []string{"64", "128"}}}) {
		t.Errorf("read %+v", r)
	}
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	want := read(t, sampleFiles(sample))
	typed := "\ufeff" + strings.NewReplacer("\n", "\r\n", "engine: vllm", "Engine: vLLM", "h100", "H100", "gpus: 2", `GPUs: "2"`, "isl: 1024", "ISL: 1k",
		"  max-num-seqs", "  --max-num-seqs", "true", "Yes", "request_rate: [0.5", `request-rate: ["0,5"`, "traffic.", "./traffic.").Replace(sample)
	if got := read(t, sampleFiles(typed)); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestListsAndDecimalCommas(t *testing.T) {
	recipe := func(loads, share, shares string) files {
		return files{recipeFile: "serve: x\nworkloads:\n  isl: 8\n  osl: 8\n  concurrency: " + loads +
			"\nargs:\n  tensor-split: 3,1\n  mem-fraction: " + share + "\ntune:\n  mem-fraction: " + shares + "\n"}
	}
	want := read(t, recipe("[4, 1024]", "0.9", "[0.8, 0.9]"))
	if want.Settings.Args["tensor-split"] != "3,1" || len(want.Points) != 2 {
		t.Fatalf("read %+v", want)
	}
	for _, typed := range []files{recipe("4; 1k", "0,9", "0,8; 0,9"), recipe("4, 1024", "'0.9'", "0.8, 0.9"), recipe("[4;1024]", "0.9", "[0.8; 0.9]")} {
		if got := read(t, typed); !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v", typed, got)
		}
	}
}

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	r := read(t, files{recipeFile: head + `args:
  --Max-Model-Len: 16,384
  gpu-memory-utilization: 90 %
  Enforce-Eager: "yes"
  O3: true
  Config.Level: 1
  sizes: 16,384
  max-num-batched-tokens: 8k
tune: {MAX-NUM-SEQS: [4,8, 16], $VLLM_X: [64,128]}`})
	want := pairs{"max-model-len": "16384", "gpu-memory-utilization": "0.9", "enforce-eager": "true", "O3": "true", "config.Level": "1", "sizes": "16,384", "max-num-batched-tokens": "8k"}
	tune := []tuner.Choice{{Name: "max-num-seqs", Values: []string{"4", "8", "16"}}, {Name: "$VLLM_X", Values: []string{"64", "128"}}}
	if !maps.Equal(r.Settings.Args, want) || !reflect.DeepEqual(r.Tune, tune) {
		t.Errorf("read %v and %v", r.Settings.Args, r.Tune)
	}
	if r := read(t, files{recipeFile: "serve: x\nargs: {maxBatch: 1}\n" + workloads}); r.Settings.Args["maxBatch"] != "1" {
		t.Errorf("an unknown server's flags are %v", r.Settings.Args)
	}
}

func TestBrokenRecipeHidesNoOther(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "r.yaml:1: the file is empty",
		head + "arg: {}\n":                       "r.yaml:6: arg: unknown key; did you mean args?",
		head + "args:\n\ta: 1\n":                 "r.yaml:7: this is not valid YAML",
		head + "args:\n  np:\n":                  "r.yaml:7: args.np: it has no value",
		head + "args: {a_b: 1, a-b: 2}\n":        "given twice",
		head + "script: ./b.sh\n":                "r.yaml:6: script: a recipe has serve or script",
		head + "gpus: 0\n":                       "r.yaml:6: gpus: 0 is out of range",
		head + "tune: {a: []}\n":                 "tune.a: this is not a list of values",
		head + "env: {A B: 1}\n":                 "does not name a variable",
		head + "overrides: [{when: x>1}]\n":      "is not a condition",
		head + "source: {file: ../x, args: a}\n": "outside the repository",
		head + "source: {file: d.yaml, args: services.llm.comand}\n":                                                    "r.yaml:6: source.args: in d.yaml, services.llm has no comand; did you mean command?",
		head + "args: {a: 1}\nsource: {file: d.yaml, args: services.llm.command}\n":                                     "source.args takes its place",
		"engine: vlm\nserve: x\n" + workloads:                                                                           "did you mean vllm?",
		"serve: x | tee log\n" + workloads:                                                                              "the server must come last",
		"serve: |\n  vllm serve m\n  --a 1\n" + workloads:                                                               "a line starts with a flag",
		head + "tune: {mem-fraction: [0,8, 0,9]}\n":                                                                     "0,9 may be one number or several",
		head + "tune: {a: [8,192, 16,384]}\n":                                                                           "16,384 may be one number or several",
		head + "tune: {a: " + strings.ReplaceAll(fmt.Sprint(rand.New(rand.NewPCG(1, 0)).Perm(1001)), " ", ", ") + "}\n": "more than 1000 values",
		head + "overrides: [" + strings.Repeat("{when: conc>1},", 201) + "]\n":                                          "overrides: there are more than 200",
		head + "x-a: &a " + strings.Repeat("a", 64<<10) + "\nargs: {a: [" + strings.Repeat("*a,", 500) + "]}\n":         "with its aliases expanded",
		head + "args: {a: “64”}\n":                                                                                      "typographic quotes",
		head + "source: {file: empty.yaml, args: a}\n":                                                                  "empty.yaml is empty",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: [1,024]}]\n":                                               "1,024 may be one number or several",
		"serve: x\nworkloads: [{isl: 8, osl: 8, request_rate: [1,5; 2]}]\n":                                             "1,5 may be one number or several",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: [4,16,1,024]}]\n":                                          "1,024 may be one number or several",
		"serve: x\nworkloads: [{isl: 8.000, osl: 8, concurrency: 1}]\n":                                                 "write 8000 or 8",
		"serve: x\n": "workloads: there are none",
		"serve: x\nworkloads: [{isl: 8, osl: 8, request_rate: 1e9}]\n":                                 "request_rate: 1e+09 is out of range",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: 1000000}]\n":                              "concurrency: 1000000 is out of range",
		"serve: x " + strings.Repeat("$(", 2000) + "\n" + workloads:                                    "more than 1000 brackets",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: [4 16]}]\n":                               "one number or several",
		"serve: x\nworkloads: [{isl: 8, osl: 8}]\n":                                                    "workloads[0].concurrency",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: 4 16}]\n":                                 "one number or several",
		"serve: x\nworkloads: [{isl: 8, osl: 8, concurrency: [" + strings.Repeat("1,", 1001) + "]}]\n": "more than 1000 points",
	} {
		recipes := readAll(t, files{recipeFile: text, "recipes/sound.yml": head, "d.yaml": service("command: --a"), "empty.yaml": ""})
		if got := strings.Join(recipes[0].Problems, "\n"); !strings.Contains(got, want) || recipes[0].Editable {
			t.Errorf("%.80q: problems %q, want %q", text, got, want)
		}
		if len(recipes) != 2 || !recipes[1].Editable {
			t.Errorf("%.80q hides the other recipe", text)
		}
	}
}

func TestMissingFileIsAProblemButAllowsEdits(t *testing.T) {
	r := readAll(t, files{recipeFile: sample})[0]
	if got := strings.Join(r.Problems, "\n"); !r.Editable || !strings.Contains(got, "r.yaml:7: eval: eval.sh is not") || !strings.Contains(got, "r.yaml:14: workloads[1].dataset") {
		t.Errorf("editable %v, problems %q", r.Editable, got)
	}
}

func TestFingerprintFollowsWhatRuns(t *testing.T) {
	base := read(t, sampleFiles(sample)).Fingerprint
	for _, tt := range []struct {
		file, old, text string
		same            bool
	}{
		{recipeFile, "gpus: 2", "# two\ngpus:   '2'", true},
		{recipeFile, "[64, 128]", "[1]", true},
		{recipeFile, "[4, 16]", "[16, 4]", true},
		{recipeFile, "  max-num-seqs: 64\n", "  max_num_seqs: 64\n  enforce-eager: false\n", true},
		{"eval.sh", "lm_eval", "# accuracy\n  lm_eval", true},
		{recipeFile, "gpus: 2", "gpus: 4", false},
		{recipeFile, "seqs: 64", "seqs: 65", false},
		{recipeFile, "v0.24.0", "v0.25.0", false},
		{recipeFile, "env: {}", "env: {A: 1}", false},
		{recipeFile, "env: {}", "overrides: [{when: conc>4, args: {a: 1}}]", false},
		{recipeFile, "osl: 1024,", "osl: 1024, requests: 9,", false},
		{"eval.sh", "gsm8k", "mmlu", false},
		{"traffic.jsonl", "hello", "bye", false},
	} {
		all := sampleFiles(sample)
		all[tt.file] = strings.Replace(all[tt.file], tt.old, tt.text, 1)
		if same := read(t, all).Fingerprint == base; same != tt.same {
			t.Errorf("%q for %q: same is %v", tt.text, tt.old, same)
		}
	}
	moved := sampleFiles(sample)
	moved["recipes/team/r.yaml"] = sample
	delete(moved, recipeFile)
	if r := read(t, moved); r.Key != "r" || r.Fingerprint != base {
		t.Errorf("after a move: key %s", r.Key)
	}
}

func TestLaunch(t *testing.T) {
	all := files{recipeFile: "serve: |\n  ./bin/llama-server -m x.gguf -c 4096 # toy\n" + workloads + `args:
  np: 4
  fa: on
  metrics: true
  no-mmap: false
  sizes: [1, 2]
  kwargs: {think: false, name: "a b"}
  temp: 0.90
env: {A: 1, B: $HOME}
overrides:
  - when: conc>=64
    args: {parallel: 64, metrics: false}
    env: {A: 2}
`}
	recipe, err := native.Load(treeOf(all), "r")
	if err != nil || recipe.Engine != "llama.cpp" || recipe.Serve != `./bin/llama-server -m x.gguf -c 4096 --port "$PORT"` {
		t.Fatalf("loaded %+v, %v", recipe, err)
	}
	low, _ := recipe.At("1k1k/tp1/c4", nil)
	high, _ := recipe.At("1k1k/tp1/c64", nil)
	const rest = `--sizes 1 2 --kwargs '{"think":false,"name":"a b"}' --temp 0.90`
	if got := shellword.Quote(low.Args...); got != "-np 4 -fa on --metrics "+rest || !maps.Equal(low.Env, pairs{"A": "1", "B": "$HOME"}) {
		t.Errorf("low: %s, %v", got, low.Env)
	}
	if got := shellword.Quote(high.Args...); got != "-fa on "+rest+" --parallel 64" || high.Env["A"] != "2" || high.SameServer(low) {
		t.Errorf("high: %s, %v", got, high.Env)
	}
	if got := read(t, all).At("1k1k/tp1/c64").Args; got["np"] != "64" || got["metrics"] != tuner.Off || got["c"] != "4096" {
		t.Errorf("settings at the high point: %v", got)
	}
}

func TestEditRecipe(t *testing.T) {
	const overridden = "args: {a: 1}\noverrides:\n  - when: conc>=64\n    args:\n      a: 2\n"
	for _, tt := range []struct {
		name, before string
		change       tuner.Change
		after        string
	}{
		{"other flags stay", "args:\n  kv-cache-dtype: fp8\n  max-num-seqs: 32 # why\n", set("max-num-seqs", "48"), "args:\n  kv-cache-dtype: fp8\n  max-num-seqs: 48 # why\n"},
		{"first of each", "", tuner.Change{Image: "srv:2", Set: pairs{"a": "true"}, Env: pairs{"B": "1"}}, "image: srv:2\nargs:\n  a: true\nenv:\n  B: \"1\"\n"},
		{"a list", "args:\n  sizes: [1, 2]\n", set("sizes", "1 2 4"), "args:\n  sizes: [1, 2, 4]\n"},
		{"JSON", "args:\n  j:\n    k: 1\n", set("j", `{"k":2}`), "args:\n  j: '{\"k\":2}'\n"},
		{"no stays text", "args: {a: 1}\n", set("a", "no"), "args: {a: \"no\"}\n"},
		{"a new override", "args: {a: 1}\n", when("conc>=64", set("a", "2")), overridden},
		{"the same override", overridden, when("conc>=64", set("a", "3")), strings.Replace(overridden, "2", "3", 1)},
		{"a variable at some points", overridden, when("conc>=64", env("B", "x")), overridden + "    env:\n      B: x\n"},
		{"every point again", overridden, set("a", "3"), "args: {a: 3}\n"},
		{"rename everywhere", overridden + "tune: {a: [1, 2]}\n", rename("a", "b"), strings.NewReplacer("{a:", "{b:", " a:", " b:").Replace(overridden + "tune: {a: [1, 2]}\n")},
		{"rename onto one that is there", "args: {a: 1, b: 2}\n", rename("a", "b"), "args: {b: 2}\n"},
		{"unset what is absent", "args: {a: 1}\n", unset("b"), "args: {a: 1}\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			checkEdit(t, files{recipeFile: head + tt.before}, tt.change, recipeFile, head+tt.after)
		})
	}
}

func TestFlagInServeIsEditedThere(t *testing.T) {
	recipe := func(flags string) string { return strings.TrimSpace(head) + flags + "\n" }
	all := files{recipeFile: recipe(" --max-num-seqs 32")}
	checkEdit(t, all, set("max-num-seqs", "48"), recipeFile, recipe(" --max-num-seqs 48"))
	checkEdit(t, all, unset("max-num-seqs"), recipeFile, recipe(""))
	checkEdit(t, all, when("conc>4", set("max-num-seqs", "48")), recipeFile,
		recipe("")+"args:\n  max-num-seqs: 32\noverrides:\n  - when: conc>4\n    args:\n      max-num-seqs: 48\n")
}

func TestEditRefusesALink(t *testing.T) {
	tree := treeOf(files{"real.yaml": head})
	tree[recipeFile] = &fstest.MapFile{Data: []byte("../real.yaml"), Mode: fs.ModeSymlink}
	if _, err := (native.Format{}).Edit(tree, []tuner.Key{"r"}, set("a", "1"), seam.PullLink{}); err == nil || !strings.Contains(err.Error(), "symbolic link") {
		t.Errorf("error %v", err)
	}
}

func TestLintReportsOnlyWhatIsNew(t *testing.T) {
	base := files{recipeFile: head, "recipes/old.yaml": head + "gpus: 0\n"}
	changed := files{recipeFile: head + "env:\n  SGLANG_SIMULATE_ACC_LEN: 3\n", "recipes/old.yaml": "# moved down\n" + head + "gpus: 0\n", "recipes/new.yaml": head + "modle: x\n"}
	got, err := native.Format{}.Lint(treeOf(base), treeOf(changed), seam.PullLink{})
	for i := range got {
		got[i].Message = ""
	}
	if want := []seam.Finding{{Rule: "recipe", File: "recipes/new.yaml", Line: 6}, {Rule: "forbidden-flag", File: recipeFile, Line: 7}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("findings %v, %v", got, err)
	}
}

func TestANewFlagTakesItsEnginesSpelling(t *testing.T) {
	change := tuner.Change{Set: pairs{"Block_Size": "32", "TP": "1"}}
	for engine, want := range map[string]string{"vllm": "block_size: 32, tp: 1", "sglang": "block-size: 32, tp: 1", "other/tgi": "Block_Size: 32, TP: 1"} {
		recipe := "engine: " + engine + "\nserve: x\n" + workloads
		checkEdit(t, files{recipeFile: recipe + "args: {a: 1}\n"}, change, recipeFile, recipe+"args: {a: 1, "+want+"}\n")
	}
}
