package inferencex_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// fixtureOf returns the fixture that has a key. Those of the newest layout are single words.
func fixtureOf(key tuner.Key) repo {
	if strings.Contains(string(key), "-") {
		return fixture.Files()
	}
	return fixture.Newest()
}

const awkward = "a 'b' \"c\" $(echo d) `echo e` $HOME \\ ; # é"

var edits = []struct {
	name   string
	key    tuner.Key
	change tuner.Change
}{
	{"a bump, a clean-up, and a switch in its own branch", fixture.Branching, tuner.Change{
		Image: "lmsysorg/sglang-rocm:v0.5.14-rocm720-mi35x-20260706", UnsetEnv: []string{"SGLANG_OLD_KERNELS"}, Set: pairs("enable-two-batch-overlap", "true"), When: when("dp-attn"),
	}},
	{"a bump with flags, each on its own line", fixture.Tunable, tuner.Change{Image: "lmsysorg/sglang:v0.5.10-rocm700-mi35x", Set: pairs("page-size", "16", "enable-mixed-chunk", "true")}},
	{"a bump that migrates a flag", fixture.Stale, tuner.Change{
		Image: "lmsysorg/sglang:v0.5.21-rocm720-mi30x@sha256:0123", Rename: pairs("cuda-graph-max-bs", "cuda-graph-max-bs-decode"), UnsetEnv: []string{"SGLANG_ENABLE_SPEC_V2"},
	}},
	{"one value", fixture.Tunable, tuner.Change{Set: pairs("num-continuous-decode-steps", "8")}},
	{"a rename keeps a variable", fixture.Tunable, tuner.Change{Rename: pairs("cuda-graph-max-bs", "cuda-graph-max-bs-decode", "absent", "other")}},
	{"a value after =", fixture.Stale, tuner.Change{Set: pairs("mem-fraction-static", "0.85")}},
	{"removals from a line of two and from the last line", fixture.Tunable, tuner.Change{Unset: []string{"disable-radix-cache", "cuda-graph-max-bs", "kv-cache-dtype"}}},
	{"a removal from the evaluation's string", fixture.Branching, tuner.Change{Unset: []string{"context-length"}}},
	{"a constant is set where it is assigned", fixture.Branching, tuner.Change{Set: pairs("chunked-prefill-size", "32768"), When: when("dp-attn")}},
	{"a branch that only coincides is not used", fixture.Branching, tuner.Change{Set: pairs("enable-prefill-delayer", "true"), Env: pairs("SGLANG_HIGH_LOAD", "1"), When: when("conc>=128")}},
	{"a value for some points", fixture.Branching, tuner.Change{Set: pairs("max-running-requests", "64"), When: when("dp-attn,conc>128")}},
	{"variables in and out of a branch", fixture.Branching, tuner.Change{Env: pairs("GPU_MAX_HW_QUEUES", "2", "SGLANG_USE_AITER", "0", "NEW", awkward)}},
	{"a variable for a branch", fixture.Branching, tuner.Change{Env: pairs("NEW", "1"), When: when("dp-attn")}},
	{"a shared array", fixture.Sharing, tuner.Change{Set: pairs("max-num-seqs", "48", "chat-template", awkward)}},
	{"a condition in an array", fixture.Sharing, tuner.Change{Set: pairs("enable-dbo", "true", "max-num-seqs", "128"), When: when("conc>=64")}},
	{"embedded keys", fixture.Embedded, tuner.Change{
		Set: pairs("kv_cache_config.free_gpu_memory_fraction", "0.8", "kv_cache_config.enable_block_reuse", "false", "cuda_graph_config.enable_padding", "true", "max_num_tokens", "8192", "note", awkward),
	}},
	{"embedded keys for a branch", fixture.Embedded, tuner.Change{Set: pairs("attention_dp_config.timeout_iters", "60", "allreduce_strategy", "MNNVL", "moe_config.backend", "DEEPGEMM"), When: when("dp-attn")}},
	{"embedded keys for some points", fixture.Embedded, tuner.Change{
		Set: pairs("enable_chunked_prefill", "true", "kv_cache_config.tokens_per_block", "64"), Env: pairs("PYTHONNOUSERSITE", "0"), When: when("conc>=32"),
	}},
	{"an emptied map goes too", fixture.Embedded, tuner.Change{Unset: []string{"moe_config.backend"}, UnsetEnv: []string{"PYTHONNOUSERSITE"}, Rename: pairs("stream_interval", "kv_cache_config.interval")}},
	{"the registry's mark stays", fixture.Embedded, tuner.Change{Image: "nvcr.io/nvidia/tensorrt-llm/release:1.3.0rc15"}},
	{"recipes follow the master, but an alias stays", fixture.Disaggregated, tuner.Change{Image: "lmsysorg/sglang:v0.5.15-cu130", Rename: pairs("cuda-graph-max-bs", "cuda-graph-max-bs-decode")}},
	{"both roles, through an anchor", fixture.Disaggregated, tuner.Change{Set: pairs("mem-fraction-static", "0.9"), Env: pairs("NEW", "1"), UnsetEnv: []string{"UCX_TLS"}, When: when("conc>=512")}},
	{"a fragment takes no image", "fragment", tuner.Change{Image: "lmsysorg/sglang:v0.5.23-rocm720-mi35x", Rename: pairs("cuda-graph-max-bs", "cuda-graph-max-bs-decode")}},
	{"a complete recipe does", "complete", tuner.Change{Image: "lmsysorg/sglang:v0.5.21-rocm720-mi30x"}},
	{"an override must not mask the base", "fragment", tuner.Change{Set: pairs("mem-fraction-static", "0.9", "cuda-graph-max-bs", "48", "page-size", awkward), Env: pairs("NEW", "1")}},
	{"zip overrides for some points", "fragment", tuner.Change{Set: pairs("cuda-graph-max-bs", "48", "enable-mixed-chunk", "true"), When: when("conc>=16,conc<64")}},
	{"a null must not mask the base", "agentic", tuner.Change{Set: pairs("enforce-eager", "true"), Unset: []string{"max-num-seqs"}}},
	{"one override", "agentic", tuner.Change{Set: pairs("stream-interval", "10"), When: when("conc=4")}},
	{"nested keys in a recipe", "wide", tuner.Change{Set: pairs("kv_cache_config.free_gpu_memory_fraction", "0.7", "cuda_graph_config.batch_sizes", "[1,2,4]", "max_batch_size", "64")}},
}

// TestEdits checks each edit's bytes against a golden file, its effect on
// every point of every recipe, that lint passes it, and that it is made once.
func TestEdits(t *testing.T) {
	var got strings.Builder
	for _, test := range edits {
		t.Run(test.name, func(t *testing.T) {
			before, link := fixtureOf(test.key), seam.PullLink{Number: 13}
			after, edit := before.edit(t, test.change, link, test.key)
			fmt.Fprintf(&got, "== %s\n%s\n", test.name, diff(before, after))
			checkEffect(t, before, after, test.change, edit.Keys)
			if found, err := (inferencex.Format{}).Lint(before.tree(), after.tree(), link); err != nil || len(found) > 0 {
				t.Errorf("lint: %v %v", err, found)
			}
			if _, again := after.edit(t, test.change, link, test.key); len(again.Files) > 0 {
				t.Errorf("a second edit changes %v", slices.Collect(maps.Keys(again.Files)))
			}
		})
	}
	const golden = "testdata/edits.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if changed := diff(repo{golden: string(fileOf(t, ".", golden))}, repo{golden: got.String()}); changed != "" {
		t.Errorf("run with -update if this is right:\n%s", changed)
	}
}

func checkEffect(t testing.TB, before, after repo, change tuner.Change, keys []tuner.Key) {
	t.Helper()
	now := read(t, after.tree())
	for key, r := range read(t, before.tree()) {
		if !slices.Contains(keys, key) {
			if now[key].Fingerprint != r.Fingerprint {
				t.Errorf("%s changed too", key)
			}
			continue
		}
		if change.Image != "" && strings.Replace(now[key].Image, "#", "/", 1) != change.Image {
			t.Errorf("%s is on %s", key, now[key].Image)
		}
		for _, p := range r.Points {
			if wrong := differences(plainNames(now[key].At(p.ID())), intended(plainNames(r.At(p.ID())), change, p)); len(wrong) > 0 {
				t.Errorf("%s at %s: %s", key, p.ID(), wrong)
			}
		}
	}
}

func plainNames(s tuner.Settings) tuner.Settings {
	maps.DeleteFunc(s.Args, func(name, _ string) bool {
		return strings.HasPrefix(name, "prefill.") || strings.HasPrefix(name, "decode.")
	})
	return s
}

func TestBashAgreesWithEdits(t *testing.T) {
	before := repo(fixture.Files())
	sh, recipes := newShell(t, before["benchmarks/benchmark_lib.sh"]), read(t, before.tree())
	for _, test := range edits {
		r, ok := recipes[test.key]
		if !ok || r.Points[0].MultiNode {
			continue
		}
		after, _ := before.edit(t, test.change, seam.PullLink{}, test.key)
		for _, p := range ends(r.Points) {
			env := workflowEnv(r, p)
			was, errBefore := sh.serve(t, r.Files[1], []byte(before[r.Files[1]]), env)
			got, errAfter := sh.serve(t, r.Files[1], []byte(after[r.Files[1]]), env)
			if errBefore != nil || errAfter != nil {
				t.Fatalf("%s: %v %v", test.name, errBefore, errAfter)
			}
			checkReading(t, r.Key, p, r.At(p.ID()), was)
			if wrong := differences(got, intended(was, test.change, p)); len(wrong) > 0 {
				t.Errorf("%s at %s: %s", test.name, p.ID(), wrong)
			}
		}
	}
}

// TestRandomEdits stacks changes with awkward values. Each is refused, or right.
func TestRandomEdits(t *testing.T) {
	for name, value := range pairs("rapid.seed", "1", "rapid.checks", "25", "rapid.nofailfile", "true") {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	sh := newShell(t, fixture.Files()["benchmarks/benchmark_lib.sh"])
	value := rapid.OneOf(rapid.SampledFrom([]string{"7", "0.5", "-1", "--x", "a: b", "EOF", "null", "{\"a\": [1]}", awkward}), rapid.StringMatching(`[!-~][ -~]{0,6}`))
	rapid.Check(t, func(rt *rapid.T) {
		key := rapid.SampledFrom([]tuner.Key{fixture.Stale, fixture.Branching, fixture.Embedded, fixture.Sharing, fixture.Disaggregated, "fragment", "agentic", "wide"}).Draw(rt, "key")
		files := fixtureOf(key)
		for range 3 {
			r := read(t, files.tree())[key]
			p := rapid.SampledFrom(r.Points).Draw(rt, "point")
			name := rapid.SampledFrom(append(slices.Sorted(maps.Keys(plainNames(r.At(p.ID())).Args)), "fresh", "fresh")).Draw(rt, "flag")
			change := rapid.SampledFrom([]tuner.Change{
				{Set: pairs(name, value.Draw(rt, "value"))}, {Env: pairs("NEW", value.Draw(rt, "text"))}, {Unset: []string{name}}, {Rename: pairs(name, name+"2")},
			}).Draw(rt, "change")
			change.When = when(rapid.SampledFrom([]string{"", "", "dp-attn", "conc>=32", "conc<16,tp=8"}).Draw(rt, "when"))
			if _, err := (inferencex.Format{}).Edit(files.tree(), []tuner.Key{key}, change, seam.PullLink{}); input.IsError(err) {
				continue
			}
			after, edit := files.edit(t, change, seam.PullLink{}, key)
			checkEffect(t, files, after, change, edit.Keys)
			if script := r.Files[1]; strings.HasSuffix(script, ".sh") {
				got, err := sh.serve(t, script, []byte(after[script]), workflowEnv(r, p))
				if err != nil {
					t.Fatalf("%s: %v", change, err)
				}
				checkReading(t, key, p, read(t, after.tree())[key].At(p.ID()), got)
			}
			files = after
		}
	})
}

func TestSpecialEdits(t *testing.T) {
	for _, test := range []struct {
		name   string
		key    tuner.Key
		change tuner.Change
		want   string
	}{
		{"a switch is turned off by its absence", fixture.Tunable, tuner.Change{Set: pairs("disable-radix-cache", "false")},
			"dsr1_fp8_mi355x.sh\n-    --mem-fraction-static 0.8 --disable-radix-cache \\\n+    --mem-fraction-static 0.8 \\\n"},
		{"a switch replaces its opposite", fixture.Sharing, tuner.Change{Set: pairs("enable-prefix-caching", "true")},
			"qwen3.5_fp8_h200.sh\n-    --no-enable-prefix-caching\n+    --enable-prefix-caching\n"},
		{"underscores name the same flag", fixture.Sharing, tuner.Change{Set: pairs("max_num_seqs", "48")},
			"qwen3.5_fp8_h200.sh\n-    --max-num-seqs 32\n+    --max-num-seqs 48\n"},
		{"so do capitals", fixture.Sharing, tuner.Change{Set: pairs("MAX_NUM_SEQS", "48")},
			"qwen3.5_fp8_h200.sh\n-    --max-num-seqs 32\n+    --max-num-seqs 48\n"},
		{"so does a short name", fixture.Sharing, tuner.Change{Set: pairs("cc", "3")},
			"qwen3.5_fp8_h200.sh\n-    --compilation-config '{\"cudagraph_mode\": \"FULL\"}'\n+    --compilation-config 3\n"},
		{"one role", fixture.Disaggregated, tuner.Change{Set: pairs("prefill.mem-fraction-static", "0.7"), When: when("conc<100")},
			"latency.yaml\n-      mem-fraction-static: 0.8 # leaves room for long prompts\n+      mem-fraction-static: 0.7 # leaves room for long prompts\n"},
	} {
		before := fixtureOf(test.key)
		if after, _ := before.edit(t, test.change, seam.PullLink{}, test.key); diff(before, after) != test.want {
			t.Errorf("%s:\n%s", test.name, diff(before, after))
		}
	}
}

func TestSharersJoinTheEdit(t *testing.T) {
	files := repo(fixture.Files())
	bump := tuner.Change{Image: "vllm/vllm-openai:v0.24.0"}
	if _, edit := files.edit(t, bump, seam.PullLink{}, fixture.Sharing); !slices.Equal(edit.Keys, []tuner.Key{fixture.Sharing}) {
		t.Errorf("a bump alone affects %v", edit.Keys)
	}
	bump.Rename = pairs("max-num-seqs", "max-sequences")
	after, edit := files.edit(t, bump, seam.PullLink{}, fixture.Sharing)
	if !slices.Equal(edit.Keys, []tuner.Key{fixture.Sharing, fixture.SharingToo}) || read(t, after.tree())[fixture.SharingToo].Image != bump.Image {
		t.Errorf("a bump with a rename affects %v", edit.Keys)
	}
}

func TestRefusals(t *testing.T) {
	files := repo(fixture.Files())
	set, image := tuner.Change{Set: pairs("page-size", "16")}, tuner.Change{Image: "lmsysorg/sglang:v9"}
	for _, test := range []struct {
		files  repo
		key    tuner.Key
		change tuner.Change
		want   string
	}{
		{files, "dsr1-fp8-mi355x-sglan", set, `did you mean "dsr1-fp8-mi355x-sglang"`},
		{files, fixture.External, image, "not in this repository"},
		{files, fixture.Tunable, tuner.Change{Set: set.Set, When: when("dp-attn")}, "no point of"},
		{files, fixture.Disaggregated, tuner.Change{Set: set.Set, When: when("conc>8")}, "one launch of this recipe serves both"},
		{files, fixture.Tunable, tuner.Change{Set: pairs("tp", "$((TP*2))")}, "where the master has"},
		{files, fixture.Tunable, tuner.Change{Set: pairs("TP", "two")}, "write a whole number"},
		{files, fixture.Disaggregated, tuner.Change{Set: pairs("decode.tensor-parallel-size", "2")}, "tp 2 where the master has 8"},
		{fixture.Newest(), "fragment", tuner.Change{Set: pairs("enable-dp-attention", "true")}, "0 variants match"},
		{files, fixture.Tunable, tuner.Change{Set: pairs("decode.page-size", "2")}, "no decode role"},
		{files, fixture.Tunable, tuner.Change{Env: pairs("CONC", "2")}, "comes from the workflow"},
		{files, fixture.Tunable, tuner.Change{Env: pairs("PS4", "x")}, "steers the shell"},
		{files, fixture.Branching, tuner.Change{Env: pairs("CHUNK", "a[$(echo)]")}, "reads CHUNK itself"},
		{files, fixture.Tunable, tuner.Change{Set: pairs("a b", "1")}, "not a flag's name"},
		{files, fixture.Tunable, tuner.Change{Set: pairs("a", "1\n2")}, "not one line"},
		{files, fixture.Tunable, tuner.Change{Image: "a:$(b)"}, "not an image"},
		{files, fixture.Tunable, tuner.Change{Image: "images/a.sqsh"}, "not an image"},
		{files.replace(t, "latency.yaml", "v0.5.14", "v0.5.13"), fixture.Disaggregated, image, "make them equal"},
		{files.replace(t, "dsr1_fp8_mi355x.sh", "export", "if then"), fixture.Tunable, set, "does not parse"},
		{files.replace(t, "dsv4_fp4_mi355x_sglang.sh", "sglang serve", "rocm-smi && PARALLEL+=(--page-size 1)\nsglang serve"), fixture.Branching, set, "depends on the machine"},
		{files.replace(t, "nvidia-master.yaml", "vllm/vllm-openai", "other/fork"), fixture.Sharing, tuner.Change{Image: "other/fork:2", Set: set.Set}, "unrelated image"},
		{files.replace(t, "amd-master.yaml", "image: lmsysorg", "image: &one lmsysorg").replace(t, "amd-master.yaml", "image: lmsysorg/sglang:v0.5.12-rocm700-mi30x", "image: *one"), fixture.StaleSibling, image, "YAML anchor"},
		{files.with("perf-changelog.yaml", "entries: []\n"), fixture.Tunable, set, "no entry can be appended"},
	} {
		edit, err := inferencex.Format{}.Edit(test.files.tree(), []tuner.Key{test.key}, test.change, seam.PullLink{})
		if !input.IsError(err) || !strings.Contains(err.Error(), test.want) || len(edit.Files) > 0 {
			t.Errorf("%s %s: got %v, want %q", test.key, test.change, err, test.want)
		}
	}
}

func TestChangelogEntry(t *testing.T) {
	const name, pulls = "perf-changelog.yaml", "https://github.com/SemiAnalysisAI/InferenceX/pull/"
	files, change := repo(fixture.Files()), tuner.Change{Image: "lmsysorg/sglang:v0.5.21-rocm720-mi30x", Set: pairs("mem-fraction-static", "0.85")}
	const entry = `
- config-keys:
    - dsr1-fp8-mi325x-sglang
    - dsr1-fp8-mi325x-sglang-mtp
  description:
    - "Update the image from lmsysorg/sglang:v0.5.12-rocm700-mi30x to lmsysorg/sglang:v0.5.21-rocm720-mi30x"
    - "Set --mem-fraction-static to 0.85 (was 0.8)"
  pr-link: `
	history, forked := files[name], strings.ReplaceAll(files[name], "SemiAnalysisAI", "fork")
	for _, test := range []struct {
		history string
		link    seam.PullLink
		want    string
	}{
		{history, seam.PullLink{}, history + entry + pulls + "XXX\n"},
		{history, seam.PullLink{Number: 13, URL: "https://git.example/o/r/pull/13"}, history + entry + "https://git.example/o/r/pull/13\n"},
		{forked, seam.PullLink{Number: 13}, forked + entry + "https://github.com/fork/InferenceX/pull/13\n"},
		{forked, seam.PullLink{}, forked + entry + "XXX\n"},
		{history + "\n", seam.PullLink{Number: 13}, history + entry + pulls + "13\n"},
		{strings.TrimSpace(history), seam.PullLink{Number: 13}, history + entry + pulls + "13\n"},
		{"", seam.PullLink{Number: 13}, entry[1:] + pulls + "13\n"},
	} {
		if after, _ := files.with(name, test.history).edit(t, change, test.link, fixture.Stale, fixture.StaleSibling); after[name] != test.want {
			t.Errorf("with %+v got:\n%s", test.link, after[name])
		}
	}
	first, _ := files.edit(t, change, seam.PullLink{Number: 13}, fixture.Stale)
	second, _ := first.edit(t, tuner.Change{Env: pairs("A", "1")}, seam.PullLink{Number: 13}, fixture.Tunable)
	if added := strings.TrimPrefix(second[name], history); strings.Count(added, "config-keys") != 1 || strings.Count(added, "    - ") != 5 {
		t.Errorf("two edits of one pull request gave:\n%s", added)
	}
}

func TestEditsKeepLineEndsAndEncoding(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"CRLF":   func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":     func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"BOM":    func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string { return string(input.UTF16LE.Encode([]byte(s))) },
	} {
		clean, saved := repo(fixture.Files()), repo{}
		for path, text := range clean {
			saved[path] = save(text)
		}
		change := tuner.Change{Image: "lmsysorg/sglang:v9", Set: pairs("page-size", "16")}
		want, _ := clean.edit(t, change, seam.PullLink{}, fixture.Tunable, fixture.Disaggregated)
		got, _ := saved.edit(t, change, seam.PullLink{}, fixture.Tunable, fixture.Disaggregated)
		for path := range want {
			if got[path] != save(want[path]) {
				t.Errorf("%s: %s is %q", name, path, got[path])
			}
		}
	}
}
