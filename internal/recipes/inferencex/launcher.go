package inferencex

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

// maxNodeMiB is the most host memory that upstream's generator gives to offloading.
const maxNodeMiB = 2_861_022

// inputs returns what upstream's workflow hands to the script of a point.
func (r *repository) inputs(e *entry, row *row, p tuner.Point) script.Inputs {
	size := func(n int) string { return strconv.Itoa(max(n, 1)) }
	w := p.Workers
	env := map[string]string{
		"MODEL": e.field("model"), "MODEL_PATH": e.field("model"), "MODEL_PREFIX": e.field("model-prefix"), "EXP_NAME": e.field("model-prefix") + "_",
		"FRAMEWORK": e.field("framework"), "PRECISION": e.field("precision"), "IMAGE": e.field("image"),
		"ISL": strconv.Itoa(p.ISL), "OSL": strconv.Itoa(p.OSL), "CONC": strconv.Itoa(p.Conc),
		"TP": size(w.TP), "EP_SIZE": size(w.EP), "PP_SIZE": size(w.PP), "DCP_SIZE": size(w.DCP), "PCP_SIZE": size(w.PCP),
		"GPU_COUNT": size(w.GPUs()), "DP_ATTENTION": strconv.FormatBool(w.DPAttention), "SPEC_DECODING": cmp.Or(p.Speculation, "none"),
		"DISAGG": strconv.FormatBool(e.Get("disagg").Bool()), "IS_MULTINODE": strconv.FormatBool(p.MultiNode),
		"RANDOM_RANGE_RATIO": "0.8", "RUN_EVAL": "false", "EVAL_ONLY": "false", "PORT": "8888",
		"RESULT_FILENAME": "result", "RESULT_DIR": "/workspace/results", "GITHUB_WORKSPACE": ".",
		"IS_AGENTIC": "0", "SCENARIO_TYPE": "fixed-seq-len", "SCENARIO_SUBDIR": r.fixedFolder(), "DURATION": "3600",
		"KV_OFFLOADING": "", "KV_OFFLOAD_BACKEND": "", "TOTAL_CPU_DRAM_GB": "0",
	}
	if p.Dataset == tuner.Agentic {
		backend := row.Get("kv-offload-backend")
		env["IS_AGENTIC"], env["SCENARIO_TYPE"], env["SCENARIO_SUBDIR"] = "1", "agentic-coding", "agentic/"
		env["KV_OFFLOADING"], env["OFFLOADING"] = cmp.Or(p.Offload, "none"), cmp.Or(p.Offload, "none")
		env["KV_OFFLOAD_BACKEND"] = cmp.Or(backend.Get("name"), backend).String()
		env["TOTAL_CPU_DRAM_GB"] = strconv.Itoa(r.offloadGB(e, row, p))
	} else {
		env["MAX_MODEL_LEN"] = strconv.Itoa(p.ISL + p.OSL + 256)
	}
	return script.Inputs{Env: env, Source: r.include, Exists: r.answerFileTest}
}

func (r *repository) include(name string) *script.Script {
	// Some scripts find the benchmarks folder through the machine's own paths.
	if _, rest, ok := strings.Cut(name, "/benchmarks/"); ok {
		name = r.path("benchmarks", rest)
	}
	s, _ := r.script(name) // one that is not in the tree belongs to the image
	return s
}

func (r *repository) answerFileTest(name string) (exists, known bool) {
	if name = path.Clean(name); !strings.HasPrefix(name, "benchmarks/") {
		return false, false
	}
	return r.exists(r.path(name)), true
}

// offloadGB returns the host memory that a point may offload to.
func (r *repository) offloadGB(e *entry, row *row, p tuner.Point) int {
	if p.Offload == "" {
		return 0
	}
	share, _ := input.Number(row.scenario.Get("dram-utilization").String())
	mib := min(r.runners().Get("hardware", e.field("runner"), "available-cpu-dram-mib").Int(maxNodeMiB), maxNodeMiB)
	return int(float64(mib) * (1 << 20) * cmp.Or(share, 1) * float64(p.Workers.GPUs()) / float64(r.nodeSize(e)) / 1e9)
}

// nodeSize returns the GPUs in one of an entry's nodes.
func (r *repository) nodeSize(e *entry) int {
	usual := 8
	if onGrace(e.hardware()) {
		usual = 4
	}
	return max(r.runners().Get("hardware", e.field("runner"), "gpus-per-node").Int(usual), 1)
}

// onGrace reports whether a GPU comes with an Arm processor.
func onGrace(hardware string) bool {
	return strings.HasPrefix(hardware, "gb") || strings.HasPrefix(hardware, "gh") || strings.HasPrefix(hardware, "vr")
}

// launch is what the launchers of an entry's runners do for one row.
type launch struct {
	scripts   []string          // those that they run
	copies    map[string]string // folders of srt-slurm, and the local ones that they copy there
	exclusive bool              // they take whole nodes
}

// launchers returns the scripts that start jobs on an entry's runners.
func (r *repository) launchers(e *entry) []string {
	label := e.field("runner")
	var found []string
	for _, runner := range cmp.Or(r.runners().Get("labels", label), r.runners().Get(label)).Each() {
		pool, _, _ := strings.Cut(runner.String(), "_")
		found = append(found, r.path("runners", "launch_"+pool+".sh"))
	}
	if len(found) == 0 && !strings.ContainsAny(label, `*?[\/`) {
		// A label that runners.yaml omits is the start of its runners' names.
		found, _ = fs.Glob(r.tree, r.path("runners", "launch_"+strings.TrimPrefix(label, "cluster:")+"*.sh"))
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// launch follows the launchers, whose rules differ by cluster and by month.
func (r *repository) launch(e *entry, row *row) launch {
	p := row.points[0]
	l, _ := r.launches.get(fmt.Sprint(e.key, "\x00", p.Dataset, "\x00", p.Speculation), func() (launch, error) {
		l := launch{copies: map[string]string{}}
		for _, name := range r.launchers(e) {
			if s := r.include(name); s != nil {
				for _, c := range s.Trace(r.inputs(e, row, p)).Commands {
					r.observe(&l, c.Words)
				}
			}
		}
		return l, nil
	})
	return l
}

func (r *repository) observe(l *launch, words []string) {
	last := path.Clean(words[len(words)-1])
	switch name := r.path(last); {
	case words[0] == "cp" && len(words) > 2:
		l.copies[last] = path.Clean(words[len(words)-2])
	case strings.HasPrefix(last, "benchmarks/") && strings.HasSuffix(last, ".sh") && !strings.Contains(last, "$") && !slices.Contains(l.scripts, name):
		l.scripts = append(l.scripts, name)
	}
	if words[0] == "salloc" || words[0] == "srun" {
		l.exclusive = l.exclusive || slices.Contains(words, "--exclusive")
	}
}

// scriptOf returns the script of a row, and whether the tree has it.
func (r *repository) scriptOf(e *entry, row *row) (string, bool) {
	candidates := r.launch(e, row).scripts
	if len(candidates) == 0 {
		candidates = r.conventionalScripts(e, row.points[0])
	}
	if i := slices.IndexFunc(candidates, r.exists); i >= 0 {
		return candidates[i], true
	}
	return candidates[len(candidates)-1], false
}

// conventionalScripts returns the names that most launchers try, in order.
func (r *repository) conventionalScripts(e *entry, p tuner.Point) []string {
	stem, framework := e.field("model-prefix")+"_"+e.field("precision")+"_"+e.hardware(), e.field("framework")
	if p.MultiNode {
		stem = r.path("benchmarks/multi_node", stem+"_"+framework)
		return []string{stem + "-disagg.sh", stem + ".sh"}
	}
	folder, suffix := r.fixedFolder(), ".sh"
	if p.Dataset == tuner.Agentic {
		folder = "agentic"
	}
	if p.Speculation == "mtp" {
		suffix = "_mtp.sh"
	}
	names := []string{stem + "_" + framework + suffix}
	if framework != "trt" && framework != "atom" {
		names = append(names, stem+suffix)
	}
	for i, name := range names {
		names[i] = r.path("benchmarks/single_node", folder, name)
	}
	return names
}
