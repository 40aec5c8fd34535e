package inferencex_test

import (
	"slices"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

func TestLintFindsStrayWords(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	with := func(text string) repo {
		return base.logged(t, fixture.Tunable).replace(t, "dsr1_fp8_mi355x.sh", "steps 4 \\", text)
	}
	checkLint(t, base, []lintCase{
		{"pasted text", with("steps 4 \\Expand comment \\"), []string{`stray-word|Expand|"Expand"`}},
		{"a word after a switch", with("steps 4 \\\n--enable-a please \\"), []string{`stray-word|please|"please"`}},
		{"a lost backslash", with("steps 4\n--a 1 \\"), []string{"stray-word|--a 1|would run as a command"}},
		{"lists", with("steps 4 \\\n--sizes 1 2 4 \\\n--served-model-name a b \\"), nil},
	})
}

func TestLintHoldsARowToItsOffloading(t *testing.T) {
	t.Parallel()
	base := agentic("sglang", "sglang serve \\\n  --model-path \"$MODEL\" \\\n  --tp 1 &\n")
	head := base.with(changelog, entryFor("toy", pull13)[1:]).replace(t, agenticScript("sglang"), "  --tp", "  --enable-hierarchical-cache \\\n  --tp")
	checkLint(t, base, []lintCase{
		{"none", head.replace(t, "nvidia-master.yaml", "tp: 1,", "tp: 1, kv-offloading: none,"), []string{"parity|kv-offloading|hierarchical"}},
		{"dram", head.replace(t, "nvidia-master.yaml", "tp: 1,", "tp: 1, kv-offloading: dram,"), nil},
	})
}

func TestAMisplacedEntryIsOneFinding(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	head := base.replace(t, "dsr1_fp8_mi355x.sh", "steps 4", "steps 2").with(changelog, entryFor(fixture.Tunable, pull13)[1:]+"\n"+base[changelog])
	checkLint(t, base, []lintCase{{"at the top", head, []string{"changelog-history||misplaced"}}})
}

func TestAnEditFollowsTheLaunchersCopies(t *testing.T) {
	t.Parallel()
	const recipes = "benchmarks/multi_node/srt-slurm-recipes/sglang/"
	base := repo(fixture.Files())
	pool := read(t, base.tree())[fixture.Disaggregated].Pool
	base = base.with("configs/runners.yaml", "labels:\n  "+pool+": [rack_0]\n").
		with("runners/launch_rack.sh", `cp -rT "$GITHUB_WORKSPACE/`+recipes+`own" recipes/sglang/dsv4`+"\n").
		with(recipes+"own/latency.yaml", base[recipes+"dsv4/latency.yaml"])
	change := tuner.Change{Set: pairs("stream-interval", "7")}
	if _, err := (inferencex.Format{}).Edit(base.tree(), []tuner.Key{fixture.Disaggregated}, change, seam.PullLink{}); err == nil {
		t.Error("a recipe that the launcher does not copy was taken from another's folder")
	}
	_, edit := base.with(recipes+"own/throughput.yaml", base[recipes+"dsv4/throughput.yaml"]).edit(t, change, seam.PullLink{}, fixture.Disaggregated)
	for name := range edit.Files {
		if len(edit.Files) != 3 || name != changelog && !strings.Contains(name, "/own/") {
			t.Errorf("edited %s among %d files", name, len(edit.Files))
		}
	}
}

func TestAConditionMayTestAFieldThatPointsLack(t *testing.T) {
	t.Parallel()
	base := repo(fixture.Files())
	_, edit := base.edit(t, tuner.Change{Set: pairs("a", "1"), When: when("config-file=*latency*")}, seam.PullLink{}, fixture.Disaggregated)
	if len(edit.Files) != 2 || edit.Files[base.path(t, "latency.yaml")] == nil {
		t.Errorf("edited %d files", len(edit.Files))
	}
}

func TestHistoryLintFindsFaultsOfTheServer(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ base, head, key, want string }{
		{"9ca3ef98e^", "4d484fb7c", "minimaxm3-fp8-mi355x-atom-mtp", "stray word"},
		{"489bcbb6c", "819995f44", "glm5.2-fp4-gb300-dynamo-sglang-agentic-*", "no KV offloading"},
	} {
		keys := []string{test.key}
		found, err := inferencex.Format{}.Lint(only(revision(t, test.base), keys), only(revision(t, test.head), keys), seam.PullLink{})
		if err != nil || !slices.ContainsFunc(found, func(f seam.Finding) bool { return strings.Contains(f.Message, test.want) }) {
			t.Errorf("%s: %q %v", test.head, found, err)
		}
	}
	r := read(t, only(revision(t, "eb8350eb8"), []string{"minimaxm2.5-fp4-b300-dynamo-vllm"}))["minimaxm2.5-fp4-b300-dynamo-vllm"]
	if len(r.Files) < 2 || slices.ContainsFunc(r.Files[1:], func(name string) bool { return !strings.Contains(name, "-b300/") }) {
		t.Errorf("B300's recipe has the files %s", r.Files)
	}
}
