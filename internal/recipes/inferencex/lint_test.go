package inferencex_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

const (
	changelog = "perf-changelog.yaml"
	pull13    = "https://github.com/SemiAnalysisAI/InferenceX/pull/13"
)

func entryFor(key tuner.Key, link string) string {
	return fmt.Sprintf("\n- config-keys:\n    - %s\n  description:\n    - \"A change\"\n  pr-link: %s\n", key, link)
}

func (r repo) appended(t testing.TB, text string) repo {
	path := r.path(t, changelog)
	return r.with(path, r[path]+text)
}

func (r repo) logged(t testing.TB, key tuner.Key) repo { return r.appended(t, entryFor(key, pull13)) }

func lint(t testing.TB, base, head repo) []seam.Finding {
	t.Helper()
	found, err := inferencex.Format{}.Lint(base.tree(), head.tree(), seam.PullLink{Number: 13})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// lintCase gives each finding as "rule|part of its line|part of its message".
type lintCase struct {
	name string
	head repo
	want []string
}

func checkLint(t *testing.T, base repo, cases []lintCase) {
	t.Helper()
	for _, test := range cases {
		found := lint(t, base, test.head)
		ok := len(found) == len(test.want)
		for i := 0; ok && i < len(found); i++ {
			want, f := strings.Split(test.want[i], "|"), found[i]
			lines := strings.Split(test.head[f.File], "\n")
			ok = string(f.Rule) == want[0] && f.Line <= len(lines) && strings.Contains(lines[f.Line-1], want[1]) && strings.Contains(f.Message, want[2])
		}
		if !ok {
			t.Errorf("%s: got %q, want %q", test.name, found, test.want)
		}
	}
}

func TestLintAsksForAnEntryWhenARecipeRunsDifferently(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	missing := func(key tuner.Key) string { return "changelog-missing|" + string(key) + ":|runs differently" }
	bumped := base.replace(t, "amd-master.yaml", "v0.5.9-rocm700", "v0.5.10-rocm700")
	moved := base.replace(t, "nvidia-master.yaml", "latency.yaml", "fast.yaml").with(
		strings.Replace(base.path(t, "latency.yaml"), "latency", "fast", 1), base[base.path(t, "latency.yaml")])
	checkLint(t, base, []lintCase{
		{"nothing", base, nil},
		{"a bump with flags and no entry", bumped.replace(t, "dsr1_fp8_mi355x.sh", "steps 4", "steps 2"), []string{missing(fixture.Tunable)}},
		{"with its entry", bumped.logged(t, fixture.Tunable), nil},
		{"with a pattern", bumped.logged(t, "dsr1-*-sglang"), nil},
		{"with another recipe's", bumped.logged(t, fixture.Stale), []string{missing(fixture.Tunable)}},
		{"a point", base.replace(t, "amd-master.yaml", "[32, 64]", "[32, 64, 128]"), []string{missing(fixture.Tunable)}},
		{"a variable", base.replace(t, "latency.yaml", "UCX_TLS: rc", "UCX_TLS: ud"), []string{missing(fixture.Disaggregated)}},
		{"a shared script", base.replace(t, "qwen3.5_fp8_h200.sh", "seqs 32", "seqs 48").logged(t, fixture.Sharing), []string{missing(fixture.SharingToo)}},
		{"comments", base.replace(t, "amd-master.yaml", "three", "3").replace(t, "dsr1_fp8_mi355x.sh", "export", "# Faster.\nexport").replace(t, "latency.yaml", "long", "big"), nil},
		{"the same points in other words", base.replace(t, "amd-master.yaml", "conc-list: [32, 64]", "conc-start: 32, conc-end: 64, ep: 1"), nil},
		{"a moved recipe", moved, nil},
	})
}

func TestLintGuardsTheChangelog(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	entry := entryFor(fixture.Tunable, pull13)
	with := func(old, text string) repo { return base.appended(t, strings.Replace(entry, old, text, 1)) }
	checkLint(t, base, []lintCase{
		{"a placeholder", with("/13", "/XXX"), []string{"changelog-link|XXX|replace it with " + pull13}},
		{"a bare placeholder", with(pull13, "XXX"), []string{"changelog-link|XXX|placeholder"}},
		{"another pull request", with("/13", "/12"), []string{"changelog-link|/12|it must be " + pull13}},
		{"another repository", with("SemiAnalysisAI", "fork"), []string{"changelog-link|fork|it must be"}},
		{"no link", with("  pr-link: "+pull13+"\n", ""), []string{"changelog-link|config-keys|no pr-link"}},
		{"an edited entry", base.replace(t, changelog, "first recipes", "recipes").appended(t, entry), []string{"changelog-history|the recipes|edited or removed"}},
		{"trimmed white space", base.replace(t, changelog, "\"  \n", "\"\n"), []string{"changelog-history|TP 4|edited or removed"}},
		{"a removed entry", base.with(changelog, base[changelog][:strings.LastIndex(base[changelog], "\n- ")]), []string{"changelog-history||edited or removed"}},
		{"an entry at the top", base.with(changelog, entry[1:]+"\n"+base[changelog]), []string{"changelog-history||misplaced"}},
		{"an extended entry", base.appended(t, "  evals-only: true\n"), []string{"changelog-format|evals-only|not a list", "changelog-history|evals-only|extended"}},
		{"a corrected link", base.replace(t, changelog, "/11", "/10"), nil},
		{"a spoiled link", base.replace(t, changelog, "/11", "/XXX"), []string{"changelog-history|XXX|earlier entry's pr-link"}},
		{"other line ends", base.with(changelog, strings.ReplaceAll(base[changelog], "\n", "\r\n")), []string{"changelog-history||line ends"}},
		{"no empty line", base.appended(t, entry[1:]), []string{"changelog-format|config-keys|one empty line"}},
		{"no last newline", base.appended(t, strings.TrimSuffix(entry, "\n")), []string{"changelog-format|pr-link|one newline"}},
		{"a tab", with("A change", "A\tchange"), []string{"changelog-format|change|tab"}},
		{"no description", with("\n    - \"A change\"", " A change"), []string{"changelog-format|config-keys|description must be a list"}},
		{"a misspelt key", with("sglang", "sglnag"), []string{`changelog-format|sglnag|did you mean "dsr1-fp8-mi355x-sglang"`}},
		{"a retired key", with("sglang\n", "old\n  retired: true\n"), nil},
	})
}

func TestLintKeepsMasterAndRecipeInStep(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	wide, single := base.logged(t, fixture.Disaggregated), base.logged(t, fixture.Tunable)
	checkLint(t, base, []lintCase{
		{"only the master is bumped", wide.replace(t, "nvidia-master.yaml", "v0.5.14", "v0.5.15"),
			[]string{"parity|container:|model.container is", "parity|image:|identity.container.image is"}},
		{"workers", wide.replace(t, "latency.yaml", "decode_workers: 2", "decode_workers: 3"), []string{"parity|decode_workers|3 decode workers where the master has 2"}},
		{"tp", wide.replace(t, "throughput.yaml", "size: 4", "size: 2"), []string{"parity|prefill:|tp 2 where the master has 4"}},
		{"precision", wide.replace(t, "throughput.yaml", "fp4", "fp8"), []string{"parity|precision|fp8 but the master has fp4"}},
		{"model", wide.replace(t, "throughput.yaml", "path: deepseek-v4-pro", "path: hf:other/model"), []string{"parity|path|other/model"}},
		{"a script that fixes tp", single.replace(t, "dsr1_fp8_mi355x.sh", "$TP", "8"), []string{"parity|launch_server|tp 8 where the master has 4"}},
	})
	newest := repo(fixture.Newest())
	checkLint(t, newest, []lintCase{
		{"a fragment with an image", newest.logged(t, "agentic").replace(t, "agentic.yaml", "  engine:", "  model: {container: \"vllm/vllm-openai:v0.27.1\"}\n  engine:"),
			[]string{"parity|container|must not set model.container"}},
		{"a point with no variant", newest.logged(t, "agentic").replace(t, "amd-master.yaml", "[4, 16]", "[4, 16, 32]"), []string{"parity||0 variants match"}},
	})
}

func TestLintChecksWhatTheServerIsGiven(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	const script = "dsr1_fp8_mi355x.sh"
	single, wide := base.logged(t, fixture.Tunable), base.logged(t, fixture.Disaggregated)
	adding := func(text string) repo {
		return single.replace(t, script, "    --port $PORT", "    "+text+" \\\n    --port $PORT")
	}
	checkLint(t, base, []lintCase{
		{"the template goes", base.logged(t, fixture.Stale).replace(t, "dsr1_fp8_mi325x_mtp.sh", "    --use-chat-template \\\n", ""),
			[]string{"chat-template|run_benchmark_serving|--use-chat-template"}},
		{"speculation comes without it", adding("--speculative-algorithm EAGLE"), []string{"chat-template|run_benchmark_serving|without a chat template"}},
		{"a recipe turns it off", wide.replace(t, "latency.yaml", "template: true", "template: false"), []string{"chat-template|use_chat_template|to true"}},
		{"two arguments on a new line", adding("--page-size 16 --enable-mixed-chunk"), []string{"one-per-line|--page-size|share a line"}},
		{"a third on an old line", single.replace(t, script, "-radix-cache", "-radix-cache --page-size 16"), []string{"one-per-line|--page-size|share a line"}},
		{"a new value on an old line", single.replace(t, script, "static 0.8", "static 0.9"), nil},
		{"the client's arguments", single.replace(t, script, `"$MODEL"`, `"$MODEL" --seed 1`), nil},
		{"skipped layers", adding(`--json-model-override-args '{"num_hidden_layers": 4}'`), []string{"forbidden-flag|override-args|is forbidden"}},
		{"faked acceptance", single.replace(t, script, "export", "export SGLANG_SIMULATE_ACC_LEN=3\nexport"), []string{"forbidden-flag|ACC_LEN|is forbidden"}},
		{"faked acceptance in a comment", base.replace(t, script, "export", "# export SGLANG_SIMULATE_ACC_LEN=3\nexport"), nil},
		{"faked acceptance in a recipe", wide.replace(t, "latency.yaml", "UCX_TLS: rc", "SGLANG_SIMULATE_ACC_LEN: '3'"), []string{"forbidden-flag|ACC_LEN|is forbidden"}},
		{"a local image", single.replace(t, "amd-master.yaml", "lmsysorg/sglang:v0.5.9-rocm700-mi35x", "/data/sglang.sqsh"), []string{"local-image|image:|public registry"}},
		{"a broken script", single.replace(t, script, "export", "if then"), []string{"unreadable||does not parse"}},
		{"a broken row", single.replace(t, "amd-master.yaml", "tp: 4,", "tp: four,"), []string{"unreadable|four|whole number"}},
		{"a broken master", single.replace(t, "amd-master.yaml", "[32, 64]", "[32, 64"), []string{"unreadable||not valid YAML"}},
		{"a missing script", single.replace(t, "amd-master.yaml", "runner: mi355x\n  precision: fp8", "runner: mi355x\n  precision: bf16"), []string{"unreadable|mi355x-sglang:|which is missing"}},
	})
}

func TestLintLeavesOldFaultsAlone(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files()).appended(t, entryFor(fixture.Stale, "XXX")).
		replace(t, "latency.yaml", "decode_workers: 2", "decode_workers: 3").
		replace(t, "dsr1_fp8_mi325x_mtp.sh", "    --use-chat-template \\\n", "").
		replace(t, "dsr1_fp8_mi325x_mtp.sh", "export", "export SGLANG_SIMULATE_ACC_LEN=3\nexport")
	if found := lint(t, fixture.Files(), base); len(found) < 4 {
		t.Fatalf("the base has only these faults: %q", found)
	}
	head := base.replace(t, "latency.yaml", "model:", "# Moves each line.\nmodel:").replace(t, "latency.yaml", "bs: 16", "bs: 32").
		replace(t, "dsr1_fp8_mi325x_mtp.sh", "export", "export NEW=1\nexport").logged(t, "dsv4-*-mtp\n    - "+fixture.Stale)
	checkLint(t, base, []lintCase{{"a later change", head, nil}})
}

func TestLintPassesNewMultiNodeRecipesButForTheirPlaceholder(t *testing.T) {
	t.Parallel()
	head := repo(fixture.Files())
	others, _, _ := strings.Cut(head["configs/nvidia-master.yaml"], string(fixture.Disaggregated))
	_, last, _ := strings.Cut(head["configs/nvidia-master.yaml"], string(fixture.External))
	base := head.with("configs/nvidia-master.yaml", others+string(fixture.External)+last)
	maps.DeleteFunc(base, func(name, _ string) bool { return strings.Contains(name, "multi_node") })
	checkLint(t, base, []lintCase{
		{"as opened", head.appended(t, entryFor(fixture.Disaggregated, strings.Replace(pull13, "13", "XXX", 1))), []string{"changelog-link|XXX|placeholder"}},
		{"as mended", head.logged(t, fixture.Disaggregated), nil},
	})
}
