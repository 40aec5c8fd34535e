package inferencex

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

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
		env["IS_AGENTIC"] = "1"
		env["SCENARIO_TYPE"] = "agentic-coding"
		env["SCENARIO_SUBDIR"] = "agentic/"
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
