package results

import (
	"regexp"
	"slices"
	"strings"
)

// column is the meaning of a JSON key or a table heading, whatever its
// spelling. Latencies and the fields of prefill and decode are columns too,
// such as p99_ttft and decode_tp.
type column string

const (
	colISL      column = "isl"
	colOSL      column = "osl"
	colConc     column = "conc"
	colRate     column = "request_rate"
	colDataset  column = "dataset_name"
	colTraces   column = "dataset_hf_dataset_name"
	colScenario column = "scenario_type"
	colSpec     column = "spec_decoding"
	colOffload  column = "kv_offloading"
	colBackend  column = "kv_offload_backend_name"

	colGPUs      column = "gpus"
	colTP        column = "tp"
	colEP        column = "ep"
	colPP        column = "pp"
	colDP        column = "dp"
	colDCP       column = "dcp_size"
	colPCP       column = "pcp_size"
	colDPAttn    column = "dp_attention"
	colWorkers   column = "num_workers"
	colMultiNode column = "is_multinode"
	colDisagg    column = "disagg"

	colRecipe      column = "recipe"
	colModel       column = "model"
	colFamily      column = "infmax_model_prefix"
	colHardware    column = "hw"
	colFramework   column = "framework"
	colPrecision   column = "precision"
	colImage       column = "image"
	colDate        column = "date"
	colRun         column = "run_url"
	colFingerprint column = "recipe_fingerprint"

	colOutput       column = "output_throughput"
	colInput        column = "input_throughput"
	colTotal        column = "total_token_throughput"
	colGoodput      column = "request_goodput"
	colOutputPerGPU column = "output_tput_per_gpu"
	colInputPerGPU  column = "input_tput_per_gpu"
	colTotalPerGPU  column = "tput_per_gpu"

	colRequested    column = "num_prompts"
	colCompleted    column = "completed"
	colFailed       column = "failed"
	colOutcome      column = "benchmark_outcome_status"
	colErrorRate    column = "error_rate"
	colInputTokens  column = "total_input_tokens"
	colOutputTokens column = "total_output_tokens"
	colTextTokens   column = "total_output_tokens_retokenized"
	colMeanInput    column = "request_metrics_tokens_input_mean"
	colMeanOutput   column = "request_metrics_tokens_output_actual_mean"
	colRange        column = "random_range_ratio"

	colTask       column = "task"
	colScore      column = "score"
	colScoreSE    column = "score_se"
	colFlexible   column = "em_flexible"
	colFlexibleSE column = "em_flexible_se"

	prefill column = "prefill_"
	decode  column = "decode_"
)

// otherNames lists the other spellings of each column. Where a record has
// several, the column's own name wins, then the earliest here.
var otherNames = map[column]string{
	colISL:      "random_input_len input_len input_length input_seq_len input_sequence_length",
	colOSL:      "random_output_len output_len output_length output_seq_len output_sequence_length",
	colConc:     "max_concurrency concurrency users",
	colRate:     "rate",
	colDataset:  "dataset",
	colTraces:   "",
	colScenario: "benchmark_type",
	colSpec:     "spec_method mtp speculation",
	colOffload:  "offloading offload_mode",
	colBackend:  "kv_offload_backend",

	colGPUs:      "num_gpus gpu_count total_gpus",
	colTP:        "tp_size tensor_parallel_size tensor_parallel server_info_tp_size",
	colEP:        "ep_size server_info_ep_size",
	colPP:        "pp_size pipeline_parallel_size server_info_pp_size",
	colDP:        "dp_size data_parallel_size server_info_dp_size",
	colDCP:       "dcp",
	colPCP:       "pcp",
	colDPAttn:    "dp_attn server_info_enable_dp_attention",
	colWorkers:   "num_worker",
	colMultiNode: "multinode",
	colDisagg:    "",

	colRecipe:      "key config_key",
	colModel:       "model_id",
	colFamily:      "model_prefix",
	colHardware:    "hardware",
	colFramework:   "",
	colPrecision:   "",
	colImage:       "",
	colDate:        "",
	colRun:         "",
	colFingerprint: "",

	colOutput:       "output_token_throughput output_tput_tps output_tput output_tok_s output_tokens_s output_tokens_per_second request_metrics_throughput_output_tokens_per_second",
	colInput:        "input_token_throughput input_tput_tps input_tput request_metrics_throughput_input_tokens_per_second",
	colTotal:        "total_throughput total_tput_tps total_tput total_tok_s total_tokens_s total_tokens_per_second request_metrics_throughput_total_tokens_per_second",
	colGoodput:      "",
	colOutputPerGPU: "request_metrics_throughput_per_gpu_output_tput_tps output_throughput_per_gpu output_per_gpu",
	colInputPerGPU:  "request_metrics_throughput_per_gpu_input_tput_tps input_throughput_per_gpu input_per_gpu",
	colTotalPerGPU:  "request_metrics_throughput_per_gpu_total_tput_tps total_tput_per_gpu total_throughput_per_gpu total_token_throughput_per_gpu total_per_gpu",

	colRequested:    "benchmark_outcome_requested num_requests_total requests_sent",
	colCompleted:    "benchmark_outcome_completed num_requests_successful successful_requests requests_completed",
	colFailed:       "benchmark_outcome_failed request_accounting_records_error_dropped failed_requests",
	colOutcome:      "",
	colErrorRate:    "",
	colInputTokens:  "",
	colOutputTokens: "total_generated_tokens",
	colTextTokens:   "total_generated_tokens_retokenized",
	colMeanInput:    "",
	colMeanOutput:   "",
	colRange:        "",

	colTask:       "",
	colScore:      "em_strict",
	colScoreSE:    "em_strict_se",
	colFlexible:   "",
	colFlexibleSE: "",
}

// heading is a key or heading, understood.
type heading struct {
	column column
	name   string  // as written
	rank   int     // lower wins
	scale  float64 // for a latency, what turns its unit into seconds
}

// headings holds the spellings without their underscores, so that
// outputThroughput and "Output throughput" are found alike.
var headings = func() map[string]heading {
	all := map[string]heading{}
	add := func(prefix, col column) {
		for rank, name := range strings.Fields(string(col) + " " + otherNames[col]) {
			all[strings.ReplaceAll(string(prefix)+name, "_", "")] = heading{column: prefix + col, rank: rank}
		}
	}
	for col := range otherNames {
		add("", col)
	}
	for _, col := range []column{colTP, colEP, colPP, colDCP, colPCP, colDPAttn, colWorkers} {
		add(prefill, col)
		add(decode, col)
	}
	return all
}()

const (
	statisticPattern = `(mean|avg|median|p50|p75|p90|p95|p99\.9|p99)`
	latencyPattern   = `(ttft|tpot|itl|e2e_?latency|e2el|intvty|e2e_norm_intvty|full_response_itl|full_response_intvty)`
)

var (
	separators   = regexp.MustCompile(`[^a-z0-9µμ]+`)
	perGPUUnit   = regexp.MustCompile(`(_per_gpu)?_tok(en)?s?_(per_)?s(ec)?_(per_)?gpu$`)
	otherUnit    = regexp.MustCompile(`_(tok(en)?s?|req)(_(per_)?s(ec(ond)?)?(_user)?)?$`)
	latencyName  = regexp.MustCompile(`^(?:` + statisticPattern + `_?)?` + latencyPattern + `(?:_` + statisticPattern + `)?(?:(?:_in)?_?([a-zµμ]+))?$`)
	timeUnits    = map[string]float64{"ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "s": 1, "sec": 1, "secs": 1, "seconds": 1, "": 1}
	latencyWords = strings.NewReplacer("avg", "mean", "p50", "median", "e2e_latency", "e2el", "e2elatency", "e2el")
)

// understand returns the meaning of a heading, or of a JSON key with the keys
// that lead to it.
func understand(name string) (heading, bool) {
	key := strings.Trim(separators.ReplaceAllString(strings.ToLower(name), "_"), "_")
	key = strings.TrimPrefix(strings.TrimPrefix(key, "metrics_"), "request_metrics_latency_")
	key = strings.Replace(key, "p99_9", "p99.9", 1)
	bare := otherUnit.ReplaceAllString(perGPUUnit.ReplaceAllString(key, "_per_gpu"), "")
	for _, spelling := range []string{key, bare} {
		if h, ok := headings[strings.ReplaceAll(spelling, "_", "")]; ok {
			h.name = name
			return h, true
		}
	}
	m := latencyName.FindStringSubmatch(bare)
	if m == nil || timeUnits[m[4]] == 0 {
		return heading{}, false
	}
	h := heading{name: name, scale: timeUnits[m[4]]}
	statistic := m[1] + m[3]
	if statistic == "" {
		statistic, h.rank = "mean", 1
	}
	h.column = column(latencyWords.Replace(statistic + "_" + m[2]))
	return h, true
}

// isMetric reports whether the column holds a measured figure.
func (h heading) isMetric() bool {
	return h.scale != 0 || slices.Contains([]column{colOutput, colInput, colTotal, colGoodput,
		colOutputPerGPU, colInputPerGPU, colTotalPerGPU, colErrorRate}, h.column)
}
