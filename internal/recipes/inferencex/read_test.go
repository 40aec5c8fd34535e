package inferencex_test

import (
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

func ids(r tuner.Recipe) string { return strings.Trim(fmt.Sprint(tuner.IDs(r.Points)), "[]") }

func at(t *testing.T, r tuner.Recipe, conc int) tuner.Settings {
	t.Helper()
	i := slices.IndexFunc(r.Points, func(p tuner.Point) bool { return p.Conc == conc })
	if i < 0 {
		t.Fatalf("%s has no point at concurrency %d", r.Key, conc)
	}
	return r.At(r.Points[i].ID())
}

func TestPointsAndGPUs(t *testing.T) {
	t.Parallel()
	for key, want := range map[tuner.Key]string{
		fixture.Branching:     "4×8 8×8 16×8 32×8 48×8 128×8 256×8 512×8",
		fixture.Disaggregated: "8×20 16×20 512×12",
		"fragment":            "32×4 64×4 4×8 8×8 16×8",
		"agentic":             "4×8 16×8",
		"wide":                "64×16 128×16 64×16",
	} {
		r := read(t, fixtureOf(key).tree())[key]
		var got []string
		for _, p := range r.Points {
			got = append(got, fmt.Sprint(p.Conc, "×", p.GPUs()))
		}
		if strings.Join(got, " ") != want || len(r.Problems) > 0 {
			t.Errorf("%s: concurrency × GPUs is %v, with problems %v", key, got, r.Problems)
		}
	}
}

func TestSettingsInForce(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		key        tuner.Key
		conc       int
		name, want string
	}{
		{fixture.Branching, 48, "max-running-requests", "96"},
		{fixture.Branching, 48, "enable-dp-attention", ""},
		{fixture.Branching, 128, "chunked-prefill-size", "65536"},
		{fixture.Branching, 128, "GPU_MAX_HW_QUEUES", "5"},
		{fixture.Embedded, 4, "kv_cache_config.free_gpu_memory_fraction", "0.75"},
		{fixture.Embedded, 64, "attention_dp_config.enable_balance", "true"},
		{fixture.Disaggregated, 8, "prefill.mem-fraction-static", "0.8"},
		{fixture.Disaggregated, 8, "UCX_TLS", "rc"},
		{"fragment", 64, "cuda-graph-max-bs", "64"},
		{"fragment", 8, "mem-fraction-static", "0.85"},
		{"agentic", 4, "enforce-eager", "true"},
		{"agentic", 16, "enforce-eager", ""},
		{"wide", 128, "max_batch_size", "128"},
	} {
		s := at(t, read(t, fixtureOf(test.key).tree())[test.key], test.conc)
		if got := s.Args[test.name] + s.Env[test.name]; got != test.want {
			t.Errorf("%s at %d: %s is %q, want %q", test.key, test.conc, test.name, got, test.want)
		}
	}
}

func TestTheEarlyLayoutReadsTheSame(t *testing.T) {
	t.Parallel()
	mid, early := repo(fixture.Files()), repo{}
	paths := strings.NewReplacer("configs/", ".github/configs/", "fixed_seq_len/", "")
	texts := strings.NewReplacer("  scenarios:\n    fixed-seq-len:", "  seq-len-configs:", "../../", "../")
	for name, text := range mid {
		early[paths.Replace(name)] = texts.Replace(text)
	}
	got := read(t, early.tree())
	for key, want := range read(t, mid.tree()) {
		if r := got[key]; ids(r) != ids(want) || r.Fingerprint != want.Fingerprint || r.Editable != want.Editable || !strings.HasPrefix(r.Files[0], ".github/") {
			t.Errorf("%s: got %+v", key, r)
		}
	}
}

func TestTreesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, clean := range []repo{fixture.Files(), fixture.Newest()} {
		want := read(t, clean.tree())
		for name, save := range map[string]func(string) string{
			"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
			"BOM":             func(s string) string { return "\ufeff" + s },
			"UTF-16":          func(s string) string { return string(input.UTF16LE.Encode([]byte(s))) },
			"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
			"mixed line ends": func(s string) string { return strings.Replace(s, "\n", "\r\n", 9) },
			"other spellings": strings.NewReplacer("isl: 8192", "isl: 8k", "tp: 8,", `tp: "8",`, "dp-attn: true", "dp-attn: True", "decoding: mtp", "decoding: MTP").Replace,
		} {
			saved := repo{}
			for path, text := range clean {
				saved[path] = save(text)
			}
			for key, r := range read(t, saved.tree()) {
				if !reflect.DeepEqual(r, want[key]) {
					t.Errorf("%s: %s differs, with problems %q", name, key, r.Problems)
				}
			}
		}
	}
}

func TestAnUnreadableMasterNamesTheCause(t *testing.T) {
	for want, master := range map[string]*fstest.MapFile{
		"a-master.yaml: this is not an ordinary file":                                                               {Mode: fs.ModeNamedPipe},
		"a-master.yaml:1: the nesting is deeper than 200 levels; flatten it":                                        {Data: []byte(strings.Repeat("[", 300) + strings.Repeat("]", 300))},
		"a-master.yaml:2: this is not valid YAML (found character that cannot start any token); indent with spaces": {Data: []byte("a:\n\tb: 1\n")},
	} {
		if _, err := (inferencex.Format{}).Read(fstest.MapFS{"configs/a-master.yaml": master}); !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOneOddRecipeIsOnlyItsOwnProblem(t *testing.T) {
	t.Parallel()
	files := repo(fixture.Files())
	const master, script = "amd-master.yaml", "dsr1_fp8_mi355x.sh"
	clean := read(t, files.tree())
	for want, odd := range map[string]repo{
		`tp is "four"`:                 files.replace(t, master, "tp: 4,", "tp: four,"),
		"conc-end is missing":          files.replace(t, master, "conc-list: [32, 64]", "conc-start: 32"),
		"is above conc-end":            files.replace(t, master, "conc-list: [32, 64]", "conc-start: 64, conc-end: 8"),
		"from 1 to 1048576":            files.replace(t, master, "conc-list: [32, 64]", "conc-start: 1, conc-end: 1000000000"),
		"from 1 to 4096":               files.replace(t, master, "tp: 4,", "tp: 4, pp: 1073741824,"),
		"write tp":                     files.replace(t, master, "tp: 4,", "TP: 4,"),
		"conc-list has 024":            files.replace(t, master, "[32, 64]", "[32, 1,024]"),
		"ends the value before 024":    files.replace(t, master, "conc-list: [32, 64]", "conc-start: 1, conc-end: 1,024"),
		"write dp-attn":                files.replace(t, master, "tp: 4,", "tp: 4, DP-Attn: true,"),
		"GPUs are not tp":              files.replace(t, master, "tp: 4,", "tp: 4, dwdp-size: 2,"),
		"has no image":                 files.replace(t, master, "  image: lmsysorg/sglang:v0.5.9-rocm700-mi35x\n", ""),
		`the scenario "video"`:         files.replace(t, master, "    fixed-seq-len:\n    - isl: 1024", "    video: []\n    fixed-seq-len:\n    - isl: 1024"),
		"over 10000 points":            files.replace(t, master, "[32, 64]", "["+strings.Repeat("1,", 10_000)+"]"),
		"does not parse":               files.replace(t, script, "export", "if then"),
		"starts no SGLang":             files.replace(t, script, "sglang.launch_server", "other"),
		"steps to follow":              files.replace(t, script, "export", "while true; do :; done\nexport"),
		"the script is over 2 MiB":     files.replace(t, script, "export", strings.Repeat("#", 2<<20)+"\nexport"),
		"the key is also defined in":   files.replace(t, "nvidia-master.yaml", "", string(fixture.Tunable)+": {}\n"),
		"the flags that it gives are ": files.replace(t, master, "runner: mi355x\n  precision: fp8", "runner: mi355x\n  precision: bf16"),
	} {
		for key, r := range read(t, odd.tree()) {
			if problems := strings.Join(r.Problems, "\n"); key == fixture.Tunable && (!strings.Contains(problems, want) || r.Editable && !r.ImageOnly) {
				t.Errorf("got %q, want %q", problems, want)
			} else if key != fixture.Tunable && (r.Fingerprint != clean[key].Fingerprint || r.Editable != clean[key].Editable) {
				t.Errorf("%s: %s suffers too", want, key)
			}
		}
	}
}

func TestAMovedRecipeKeepsItsPoints(t *testing.T) {
	t.Parallel()
	files := repo(fixture.Files())
	old := files.path(t, "latency.yaml")
	moved := files.replace(t, "nvidia-master.yaml", "dsv4/latency", "other/latency").with(strings.Replace(old, "dsv4", "other", 1), files[old])
	delete(moved, old)
	was, now := read(t, files.tree())[fixture.Disaggregated], read(t, moved.tree())[fixture.Disaggregated]
	if ids(now) != ids(was) || now.Fingerprint != was.Fingerprint {
		t.Errorf("a move gave %s", ids(now))
	}
	if now = read(t, files.replace(t, "nvidia-master.yaml", "  tp: 4", "  tp: 8").tree())[fixture.Disaggregated]; now.Points[0].ID() == was.Points[0].ID() {
		t.Error("another topology is the same point")
	}
}

func TestABumpKeepsEveryOtherByte(t *testing.T) {
	t.Parallel()
	before := repo(fixture.Files()).replace(t, "amd-master.yaml", "", "---\n# Ours.\n").
		replace(t, "amd-master.yaml", "  multinode:", "  cooling: {liquid: true}\n  notes: |\n    image: srv:1.0\n\n      kept\n  multinode:")
	after, _ := before.edit(t, tuner.Change{Image: "lmsysorg/sglang:v9"}, seam.PullLink{}, fixture.StaleSibling)
	if got := diff(before, after); got != "amd-master.yaml\n-  image: lmsysorg/sglang:v0.5.12-rocm700-mi30x\n+  image: lmsysorg/sglang:v9\n" {
		t.Error(got)
	}
}

func TestSiblingsAndNodes(t *testing.T) {
	t.Parallel()
	recipes := read(t, repo(fixture.Files()).tree())
	if got := recipes[fixture.Stale].Siblings; !slices.Equal(got, []tuner.Key{fixture.StaleSibling}) || len(recipes[fixture.Sharing].Siblings) > 0 {
		t.Errorf("siblings: %v and %v", got, recipes[fixture.Sharing].Siblings)
	}
	for key, want := range map[tuner.Key]string{fixture.Tunable: "8 amd64", fixture.Sharing: "0 amd64", fixture.Disaggregated: "4 arm64"} {
		if got := fmt.Sprint(recipes[key].NodeGPUs, " ", recipes[key].Arch); got != want {
			t.Errorf("%s: nodes are %s, want %s", key, got, want)
		}
	}
}

func TestClustersSayWhatTheirNodesAre(t *testing.T) {
	t.Parallel()
	files := repo(fixture.Newest()).with("inferencex-e2e/configs/runners.yaml", `
labels:
  mi355x: [mi355x-lab_0]
  cluster:mi355x-lab: [mi355x-lab_0]
clusters:
  mi355x-lab: {gpus-per-node: 16, arch: aarch64}
  mi300x-lab:
    available-cpu-dram-mib: 1_000_000
    slurm: {srt-slurm: {single-node-exclusive: false}}
`).replace(t, "amd-master.yaml", "- search-space:", "- dram-utilization: 0.5\n      search-space:").
		replace(t, "amd-master.yaml", "offloading: none", "offloading: dram").
		replace(t, "agentic.yaml", "CONC: '4'", "CONC: '4', TOTAL_CPU_DRAM_GB: '524'")
	recipes := read(t, files.tree())
	if r := recipes["fragment"]; r.NodeGPUs != 16 || r.Arch != "arm64" {
		t.Errorf("nodes have %d GPUs on %s", r.NodeGPUs, r.Arch)
	}
	if r := recipes["agentic"]; r.NodeGPUs != 0 || len(r.Problems) > 0 {
		t.Errorf("nodes have %d GPUs, with problems %q", r.NodeGPUs, r.Problems)
	}
}

func TestAgenticScoresAreExpectedOnlyWhereTheGeneratorPicksThem(t *testing.T) {
	t.Parallel()
	family := read(t, repo(fixture.Newest()).tree())["agentic"].Family
	const table = "AUTOMATIC_AGENTIC_VENDOR_EVALS = {\n  %q: ('a', 'b'),\n}\ndef mark_eval_entries(values%s):"
	for source, want := range map[string]bool{
		fmt.Sprintf(table, "other", ""):                  true,
		fmt.Sprintf(table, "other", ", include_agentic"): false,
		fmt.Sprintf(table, family, ", include_agentic"):  true,
	} {
		files := repo(fixture.Newest()).with("inferencex-e2e/infx/matrix/generate.py", source)
		if read(t, files.tree())["agentic"].Eval != want {
			t.Errorf("want %t with %s", want, source)
		}
	}
}

func TestConventions(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		files repo
		want  seam.Conventions
	}{
		{fixture.Files(), seam.Conventions{OwnHarness: true, SweepLabels: []string{"full-sweep-fail-fast", "full-sweep-enabled"}, ReuseCommand: "/reuse-sweep-run", Chinese: true, Cookbook: true}},
		{fixture.Newest(), seam.Conventions{OwnHarness: true, SweepLabels: []string{"full-sweep-fail-fast"}, DraftsSweep: true, ReuseCommand: "/use", Chinese: true, Disclosure: true}},
	} {
		if got, err := (inferencex.Format{}).Read(test.files.tree()); err != nil || !reflect.DeepEqual(got.Conventions, test.want) {
			t.Errorf("got %+v, %v", got.Conventions, err)
		}
	}
}

// TestNewestSamples reads and edits real files of the newest layout.
func TestNewestSamples(t *testing.T) {
	t.Parallel()
	tree, files := os.DirFS(testenv.Data(t, "inferencex/newest")), repo{}
	err := fs.WalkDir(tree, "inferencex-e2e", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var data []byte
			data, err = fs.ReadFile(tree, name)
			files[name] = string(data)
		}
		return err
	})
	recipes := read(t, files.tree())
	if err != nil || len(recipes) != 5 {
		t.Fatalf("%d recipes: %v", len(recipes), err)
	}
	change := tuner.Change{Image: "lmsysorg/sglang:v9", Set: pairs("stream-interval", "10"), Env: pairs("NEW", "1"), When: when("conc>=32")}
	for key := range recipes {
		after, edit := files.edit(t, change, seam.PullLink{Number: 13}, key)
		checkEffect(t, files, after, change, edit.Keys)
		if found := lint(t, files, after); len(found) > 0 {
			t.Errorf("%s: %q", key, found)
		}
	}
}
