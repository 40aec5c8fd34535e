package inferencex_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

// editCleanly makes a change that must pass lint, and leave every recipe but one as it was.
func editCleanly(t *testing.T, before repo, key, changed tuner.Key, change tuner.Change) (repo, tuner.Recipe) {
	t.Helper()
	link := seam.PullLink{Number: 13}
	after, _ := before.edit(t, change, link, key)
	if found, err := (inferencex.Format{}).Lint(before.tree(), after.tree(), link); len(found) > 0 || err != nil {
		t.Errorf("lint: %v %v", found, err)
	}
	recipes := read(t, after.tree())
	for other, r := range read(t, before.tree()) {
		if other != changed && recipes[other].Fingerprint != r.Fingerprint {
			t.Errorf("%s has changed too", other)
		}
	}
	if len(recipes[changed].Problems) > 0 {
		t.Error(recipes[changed].Problems)
	}
	return after, recipes[changed]
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if lacking, negated := strings.CutPrefix(part, "!"); strings.Contains(text, lacking) == negated {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

const multi = "dsv4-fp4-gb200-dynamo-sglang-mtp"

func TestRowsAreEditedInStepWithTheirFiles(t *testing.T) {
	t.Parallel()
	scripts, newest := repo(inferencextest.Files()), repo(inferencextest.Newest())
	oneLoad := scripts.replace(t, "throughput.yaml", "benchmark:", "benchmark:\n  env: {CONC: '512'}")
	for name, test := range map[string]struct {
		files  repo
		key    tuner.Key
		change tuner.Change
		want   []string
	}{
		"a range grows": {scripts, "dsr1-fp8-mi325x-sglang", tuner.Change{Rows: tuner.Rows{"8k1k": {4, 8, 16, 32, 64, 128}}},
			[]string{"\n+      - { tp: 8, conc-start: 4, conc-end: 128 }\n", "!.sh"}},
		"half the GPUs, half the loads": {scripts, "dsr1-fp8-mi325x-sglang", tuner.Change{Set: pairs("tp", "4")},
			[]string{"\n+      - { tp: 4, conc-start: 2, conc-end: 32 }\n", "!.sh"}},
		"a row goes": {scripts, "dsr1-fp8-mi355x-sglang", tuner.Change{Rows: tuner.Rows{"8k1k/tp4": {}}},
			[]string{"\n-      - { tp: 4, conc-list: [32, 64] }\n", "!\n+"}},
		"a workload goes": {scripts, "dsr1-fp8-mi355x-sglang", tuner.Change{Rows: tuner.Rows{"1k1k": {}}},
			[]string{"\n-    - isl: 1024\n", "!\n+"}},
		"a workload comes": {scripts, "dsr1-fp8-mi325x-sglang-mtp", tuner.Change{Rows: tuner.Rows{"1k1k": {4, 8}}},
			[]string{"isl: 1024", "1k1k/tp8/mtp/c8"}},
		"the script learns a layout": {scripts, "dsr1-fp8-mi325x-sglang", tuner.Change{Rows: tuner.Rows{"tp8-ep8-dpa": {128, 256}}},
			[]string{"dp-attn: true", "--enable-dp-attention", "DP_ATTENTION", "EP_SIZE", "- { tp: 8, conc-start: 128", "8k1k/tp8-ep8-dpa/c256", "8k1k/tp8/c64"}},
		"a load gets a variant": {newest, "fragment", tuner.Change{Rows: tuner.Rows{"8k1k/tp4": {32, 64, 128}}},
			[]string{"+override_8k1k_tp4_c128:", "cuda-graph-max-bs: 128"}},
		"a layout takes over a variant": {newest, "fragment", tuner.Change{Set: pairs("tp", "2"), When: when("tp=4")},
			[]string{"tensor-parallel-size: 2", "-zip_override_tp4:", "8k1k/tp2/c16"}},
		"more prefill for each decode": {scripts, "dsv4-fp4-gb200-dynamo-sglang-mtp",
			tuner.Change{Set: pairs("prefill.num-worker", "3", "decode.num-worker", "1"), When: when("conc<=16")},
			[]string{"+          num-worker: 3", "+  prefill_workers: 3", "+  prefill_nodes: 3", "+  decode_nodes: 2", "8k1k/3xtp4+tp8/mtp/c16"}},
		"larger decode workers": {scripts, multi, tuner.Change{Set: pairs("decode.tp", "16"), When: when("conc=512")},
			[]string{"throughput.yaml\n", "+      tensor-parallel-size: 16", "+  decode_nodes: 4", "8k1k/tp4+tp16/mtp/c853", "!latency"}},
		"small workers get their GPUs and share nodes": {scripts, multi,
			tuner.Change{Set: pairs("prefill.tp", "2", "prefill.num-worker", "3"), When: when("conc=512")},
			[]string{"+  gpus_per_prefill: 2", "+  prefill_nodes: 2", "+      tensor-parallel-size: 2"}},
		"spread workers get a node each": {scripts.replace(t, "throughput.yaml", "resources:", "resources:\n  spread_workers: true"), multi,
			tuner.Change{Set: pairs("prefill.tp", "2", "prefill.num-worker", "3"), When: when("conc=512")},
			[]string{"+  prefill_nodes: 3"}},
		"rows that come to one layout keep their flags": {scripts, multi, tuner.Change{Set: pairs("decode.num-worker", "3")},
			[]string{"latency.yaml\n-  decode_workers: 2", "throughput.yaml\n-  decode_workers: 1", "!cuda-graph-max-bs"}},
		"a new multi-node row gets a file": {scripts, multi, tuner.Change{Rows: tuner.Rows{"2xtp4+tp8-ep8-dpa": {1024}}},
			[]string{"CONFIG_FILE=recipes/sglang/dsv4/8k1k-2xtp4-tp8-ep8-dpa-mtp.yaml", "+      cuda-graph-max-bs: 512",
				"+      enable-dp-attention: true", "+      data-parallel-size: 8", "+  prefill_workers: 2", "!\n-"}},
		"a base is not edited under its override": {newest, "wide",
			tuner.Change{Rows: tuner.Rows{"8k1k/alt2/tp16-ep16-dpa/multinode": {}, "8k1k/tp32-ep32-dpa": {256}}},
			[]string{"num-nodes: 8", "tensor_parallel_size: 32", "moe_expert_parallel_size: 32", "!\nwide.yaml", "8k1k/tp16-ep16-dpa/multinode/c64"}},
		"a load in the client's variables": {oneLoad, multi, tuner.Change{Rows: tuner.Rows{"tp4+tp8": {640}}},
			[]string{"CONC: '640'"}},
		"several nodes": {scripts, "dsv4-fp4-gb200-dynamo-sglang-mtp", tuner.Change{Rows: tuner.Rows{"8k1k/tp4+2xtp8/mtp": {8, 16, 32}}},
			[]string{"conc-list: [8, 16, 32]"}},
	} {
		t.Run(name, func(t *testing.T) {
			after, r := editCleanly(t, test.files, test.key, test.key, test.change)
			holds(t, diff(test.files, after)+fmt.Sprint(tuner.IDs(r.Points)), test.want...)
			if _, again := after.edit(t, tuner.Change{Rows: tuner.Rows{r.Points[0].Row(): loadsOf(r, r.Points[0].Row())}}, seam.PullLink{}, test.key); len(again.Files) > 0 {
				t.Error("a row that is so already is written again")
			}
		})
	}
}

func TestLoadsLeaveAnotherRecipesFileAlone(t *testing.T) {
	t.Parallel()
	before := repo(inferencextest.Files()).replace(t, "latency.yaml", "benchmark:", "benchmark:\n  concurrencies: 8x16")
	master := before.path(t, "nvidia-master.yaml")
	_, own, _ := strings.Cut(before.only(func(k tuner.Key) bool { return k == multi })[master], multi)
	before = before.with(master, before[master]+"sharer"+own)
	after, _ := editCleanly(t, before, multi, multi, tuner.Change{Rows: tuner.Rows{"tp4+2xtp8": {8, 16, 32}}})
	holds(t, diff(before, after), "concurrencies: 8x16x32", "!\nlatency.yaml")
}

func TestALayoutThatTheFilesWouldNotRunIsRefused(t *testing.T) {
	t.Parallel()
	files := repo(inferencextest.Files())
	with := func(old, more string) repo { return files.replace(t, "throughput.yaml", old, old+"\n  "+more) }
	rows := func(name string, loads ...int) tuner.Change { return tuner.Change{Rows: tuner.Rows{name: loads}} }
	workers := tuner.Change{Set: pairs("decode.num-worker", "3")}
	script := files.path(t, "dsr1_fp8_mi355x.sh")
	copied := files.with(strings.Replace(script, ".sh", "_mtp.sh", 1), files[script])
	for want, test := range map[string]struct {
		files  repo
		key    tuner.Key
		change tuner.Change
	}{
		"pp 1 where":           {files, "dsr1-fp8-mi325x-sglang", rows("tp4-pp2", 4)},
		"dcp 1 where":          {files, "dsr1-fp8-mi325x-sglang", rows("tp8-dcp2", 4)},
		"would not speculate":  {copied, "dsr1-fp8-mi355x-sglang", rows("8k1k/tp8/mtp", 4)},
		"names no row":         {files, "dsr1-fp8-mi325x-sglang", rows("2xtp4", 4)},
		"gpus_per_decode: it":  {with("resources:", "gpus_per_decode: 16"), multi, workers},
		"decode_nodes: it":     {with("resources:", "decode_nodes: 0"), multi, workers},
		"holds one load":       {with("benchmark:", "env: {CONC: '512'}"), multi, rows("tp4+tp8", 512, 1024)},
		"first of its kind":    {files, multi, rows("1k1k/tp4+tp8", 4)},
		"no srt-slurm recipe ": {files, "dsr1-fp4-gb200-dynamo-trt", workers},
	} {
		_, err := inferencex.Format{}.Edit(test.files.tree(), []tuner.Key{test.key}, test.change, seam.PullLink{})
		if !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", test.change, err, want)
		}
	}
}

func TestAScriptWithoutASizeLearnsOne(t *testing.T) {
	t.Parallel()
	const key = "dsr1-fp8-mi325x-sglang"
	files := repo(inferencextest.Files())
	name := files.path(t, "dsr1_fp8_mi325x.sh")
	files[name] = regexp.MustCompile(`--tensor-parallel-size[= ]\S+`).ReplaceAllString(files[name], "--trust-me")
	_, r := editCleanly(t, files, key, key, tuner.Change{Set: pairs("tp", "2")})
	holds(t, fmt.Sprint(r.At(r.Points[0].ID())), "tensor-parallel-size:2")
}

func TestNewMayShareACrowdedScript(t *testing.T) {
	t.Parallel()
	const key = "dsr1-fp8-mi325x-sglang-wide"
	files := repo(inferencextest.Files()).replace(t, "dsr1_fp8_mi325x.sh", "--tensor-p", "--one 1 --two 2 --tensor-p")
	add := tuner.Change{New: &tuner.Addition{Key: key}, Rows: tuner.Rows{"8k1k": {128}}}
	after, _ := editCleanly(t, files, "dsr1-fp8-mi325x-sglang", key, add)
	holds(t, diff(files, after), "!.sh")
}

func loadsOf(r tuner.Recipe, row string) (loads []int) {
	for _, p := range r.Points {
		if p.Row() == row {
			loads = append(loads, p.Conc)
		}
	}
	return loads
}

func TestNewTwinTakesAfterALikePair(t *testing.T) {
	t.Parallel()
	before := repo(inferencextest.Files())
	const key = "dsr1-fp8-mi355x-sglang-mtp"
	change := tuner.Change{New: &tuner.Addition{Key: key}, Set: pairs("page-size", "16")}
	after, r := editCleanly(t, before, "dsr1-fp8-mi355x-sglang", key, change)
	for _, p := range r.Points {
		if args := r.At(p.ID()).Args; p.Speculation != "mtp" || args["speculative-algorithm"] == "" || args["page-size"] != "16" {
			t.Errorf("%s has %v", p.ID(), args)
		}
	}
	holds(t, after[after.path(t, "dsr1_fp8_mi355x_mtp.sh")], "--use-chat-template")
	holds(t, strings.TrimPrefix(after[changelog], before[changelog]), "- "+key+"\n", "like dsr1-fp8-mi325x-sglang-mtp", "/pull/13\n")
}

func TestNewOnOtherHardwareTakesItsRunnerAndImage(t *testing.T) {
	t.Parallel()
	const key = "dsv4-fp4-mi325x-sglang"
	_, r := editCleanly(t, inferencextest.Files(), "dsv4-fp4-mi355x-sglang", key, tuner.Change{New: &tuner.Addition{Key: key}})
	holds(t, fmt.Sprint(r.Pool, " ", r.Image, r.Files), "mi325x lmsysorg/sglang:v0.5.12-rocm700-mi30x", "dsv4_fp4_mi325x_sglang.sh")
}

func TestNewCopiesSrtSlurmFiles(t *testing.T) {
	t.Parallel()
	add := tuner.Change{New: &tuner.Addition{Key: "fragment-mtp", Like: "complete"}}
	_, r := editCleanly(t, inferencextest.Newest(), "fragment", "fragment-mtp", add)
	holds(t, fmt.Sprint(r.Files, tuner.IDs(r.Points), r.Settings), "8k1k-mtp.yaml", "8k1k/tp4/mtp/c64", "speculative-algorithm")

	const from, key = "dsv4-fp4-gb200-dynamo-sglang-mtp", "dsv4-fp4-gb200-dynamo-sglang-mtp-paged"
	add = tuner.Change{New: &tuner.Addition{Key: key}, Set: pairs("page-size", "16")}
	_, r = editCleanly(t, inferencextest.Files(), from, key, add)
	holds(t, fmt.Sprint(r.Files, r.Settings), "latency-paged.yaml", "page-size:16")
}

func TestRowsAndNewRefuse(t *testing.T) {
	t.Parallel()
	add := func(key, like tuner.Key) *tuner.Addition { return &tuner.Addition{Key: key, Like: like} }
	for want, change := range map[string]tuner.Change{
		"no point":          {Rows: tuner.Rows{"1k1k": {}, "8k1k": {}}},
		"no row tp2":        {Rows: tuner.Rows{"tp2": {}}},
		"names no row":      {Rows: tuner.Rows{"8k1k/pt4": {4}}},
		"a node has 8":      {Set: pairs("tp", "16")},
		"must divide":       {Set: pairs("ep", "3")},
		"picks other":       {Set: pairs("tp", "2", "page-size", "16"), When: when("tp=4")},
		"already":           {New: add("dsr1-fp8-mi325x-sglang", "")},
		"not a key":         {New: add("a: b", "")},
		"not its own":       {New: add("dsr1-fp8-mi355x-sglang-paged", ""), Set: pairs("page-size", "16")},
		"runner and image":  {New: add("dsr1-fp8-mi999x-sglang", "")},
		"which weights":     {New: add("dsr1-int4-mi355x-sglang", "")},
		"whose flags":       {New: add("dsr1-fp8-mi355x-vllm", "")},
		"no other recipe":   {New: add("dsr1-fp8-mi355x-sglang-mtp", "nope")},
		"no speculation th": {New: add("dsr1-fp8-mi355x-sglang-mtp", "dsr1-fp8-mi325x-sglang")},
	} {
		_, err := inferencex.Format{}.Edit(repo(inferencextest.Files()).tree(), []tuner.Key{"dsr1-fp8-mi355x-sglang"}, change, seam.PullLink{})
		if !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", change, err, want)
		}
	}
}
