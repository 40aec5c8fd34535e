package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"nightjar/tuner"
)

type row = map[string]any

// pointRow holds what both kinds of row say of a single-node point.
func pointRow(t Trial, own row) row {
	w := t.Point.Workers
	r := row{
		"model": t.Recipe.Model, "framework": t.Recipe.Framework, "precision": t.Recipe.Precision, "spec_decoding": cmp.Or(t.Point.Speculation, "none"),
		"isl": t.Point.ISL, "osl": t.Point.OSL, "conc": t.Point.Conc, "is_multinode": false,
		"tp": w.TP, "ep": max(w.EP, 1), "dp_attention": strconv.FormatBool(w.DPAttention),
	}
	maps.Copy(r, own)
	if t.Point.MultiNode || t.Point.Disaggregated() {
		delete(r, "tp")
		delete(r, "ep")
		delete(r, "dp_attention")
		r["is_multinode"], r["disagg"] = true, t.Point.Disaggregated()
		for role, w := range map[string]tuner.Workers{"prefill_": w, "decode_": t.Point.Decode} {
			r[role+"num_workers"] = max(w.Count, min(w.TP, 1))
			r[role+"tp"], r[role+"ep"] = w.TP, max(w.EP, 1)
			r[role+"dp_attention"] = strconv.FormatBool(w.DPAttention)
		}
	}
	return r
}

// Published returns a result file with a recipe's usual figures at some points.
func Published(r tuner.Recipe, points []tuner.Point) []byte {
	var rows []row
	for _, p := range points {
		rows = append(rows, benchmarkRow(Trial{Recipe: r, Point: p}, Result{Speed: 1, Image: r.Image}))
	}
	data, _ := json.Marshal(rows)
	return data
}

func benchmarkRow(t Trial, result Result) row {
	p := t.Point
	output := Throughput(p) * result.Speed
	input := output * float64(p.ISL) / float64(p.OSL)
	tpot, ttft := float64(p.Conc)/(output*float64(p.GPUs())), 0.9/result.Speed
	r := pointRow(t, row{
		"hw": t.Recipe.Pool, "infmax_model_prefix": t.Recipe.Family, "image": result.Image, "disagg": false,
		"tput_per_gpu": input + output, "input_tput_per_gpu": input, "output_tput_per_gpu": output,
	})
	if result.Errors > 0 {
		r["benchmark_outcome"] = row{"requested": 100, "completed": 100 - result.Errors, "failed": result.Errors}
	}
	for stat, scale := range map[string]float64{"mean": 1, "median": 1, "p99": 1.2} {
		r[stat+"_ttft"], r[stat+"_tpot"], r[stat+"_intvty"] = ttft*scale, tpot*scale, 1/(tpot*scale)
		r[stat+"_e2el"] = (ttft + tpot*float64(p.OSL)) * scale
	}
	return r
}

func evalRow(t Trial, result Result) row {
	return pointRow(t, row{
		"hw": strings.ToUpper(t.Recipe.Pool), "model_prefix": t.Recipe.Family, "task": "gsm8k", "n_eff": 1319,
		"score": result.Score, "score_name": "em_strict", "score_se": 0.006, "em_strict": result.Score, "em_strict_se": 0.006,
	})
}
