package results

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"nightjar/internal/input"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

// write creates files from names and contents in turn, and returns their folder.
func write(t testing.TB, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(dir, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func file(t testing.TB, name, text string) string { return filepath.Join(write(t, name, text), name) }

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

func zipped(name, text string) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	w, _ := archive.Create(name)
	_, _ = w.Write([]byte(text))
	archive.Close()
	return b.String()
}

func utf16(text string) string {
	return string(input.UTF16LE.Encode([]byte(text)))
}

// absent is a metric that must not be there.
const absent = -1

func wantMetrics(t *testing.T, got, want tuner.Metrics) {
	t.Helper()
	for metric, v := range want {
		if have, ok := got[metric]; ok != (v != absent) || ok && math.Abs(have-v) > 1e-6*v {
			t.Errorf("%s is %v (%t), want %v", metric, have, ok, v)
		}
	}
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !input.IsError(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an input error with %q", err, want)
	}
}

const (
	vllmResult = `{"date": "20260806-141408", "model_id": "org/model", "num_prompts": 100, "request_rate": "inf", "max_concurrency": 64,
		"completed": 98, "total_input_tokens": 724122, "total_output_tokens": 90356, "request_goodput:": null,
		"output_throughput": 2400, "total_token_throughput": 26400, "generated_texts": ["NaN \" Infinity"],
		"median_ttft_ms": 435, "p99.9_ttft_ms": 14276, "std_ttft_ms": 1899, "mean_tpot_ms": 25, "median_tpot_ms": 20}`
	sglangResult = `{"backend": "sglang", "dataset_name": "random", "request_rate": Infinity, "max_concurrency": 64, "random_input_len": 8192, "random_output_len": 1024, ` +
		`"server_info": {"tp_size": 4, "dp_size": 2, "ep_size": 1, "enable_dp_attention": false}, "completed": 640, "input_throughput": 24000, "output_throughput": 2400, ` +
		`"median_e2e_latency_ms": 27000, "std_itl_ms": NaN, "median_tpot_ms": 20, "concurrency": 61.7}`
	fixedRow = `{"hw": "cluster:b200-nv", "conc": 64, "image": "srv:v1", "model": "org/model", "infmax_model_prefix": "dsr1", "framework": "sglang", "precision": "fp8",
		"spec_decoding": "mtp", "disagg": false, "isl": 8192, "osl": 1024, "is_multinode": false, "tp": 8, "ep": 8, "dp_attention": "false",
		"tput_per_gpu": 3300, "output_tput_per_gpu": 300, "median_tpot": 0.02, "median_intvty": 50, "std_intvty": 1535, "p99_ttft": 1.5,
		"benchmark_outcome": {"requested": 640, "completed": 624, "failed": 16}}`
	pools = `"is_multinode": true, "disagg": true, "prefill_num_workers": 1, "prefill_tp": 4, "prefill_ep": 1, "prefill_dp_attention": "false",
		"decode_num_workers": 2, "decode_tp": 4, "decode_ep": 4, "decode_dp_attention": "true", "num_prefill_gpu": 4, "num_decode_gpu": 8`
)

func TestFormats(t *testing.T) {
	const output, in, total, interactivity = policies.Throughput, policies.InputThroughput, policies.TotalThroughput, policies.Interactivity
	for _, tc := range []struct {
		name, text string
		id         tuner.PointID
		want       tuner.Metrics
	}{
		{"vllm.json", vllmResult, "7389x922/c64", tuner.Metrics{output: 2400, "median_ttft": 0.435, "p99.9_ttft": 14.276, interactivity: 50, policies.ErrorRate: 0.02, policies.Goodput: absent}},
		{"vllm_tp4_conc9_isl8192_osl1024.json", vllmResult, "8k1k/tp4/c64", tuner.Metrics{output: 600, in: 6000, total: 6600}},
		{"m_8k1k_prefill-tp4_decode-tp4_gpus_12.json.gz", gzipped(vllmResult), "8k1k/tp12/c64", tuner.Metrics{total: 2200}},
		{"sglang.jsonl", sglangResult, "8k1k/2xtp4/c64", tuner.Metrics{output: 300, total: 3300, "median_e2el": 27, policies.ErrorRate: absent}},
		{"sharegpt.jsonl", `{"dataset_name": "sharegpt", "request_rate": 2.5, "max_concurrency": null, "concurrency": 7.3, "random_input_len": 1024, "random_output_len": 1024, "output_throughput": 9}`, "sharegpt/r2.5", tuner.Metrics{output: 9}},
		{"burst.json", `{"request_rate": "inf", "max_concurrency": null, "num_prompts": 200, "output_throughput": "9.5"}`, "0x0/c200", tuner.Metrics{output: 9.5}},
		{"agg_tp2.json", "[" + fixedRow + "]", "8k1k/tp8-ep8/mtp/c64", tuner.Metrics{output: 300, "p99_ttft": 1.5, interactivity: 50, policies.ErrorRate: 0.025}},
		{"results_bmk.zip", zipped("agg_bmk.json", `{"data": [`+fixedRow+"]}"), "8k1k/tp8-ep8/mtp/c64", tuner.Metrics{output: 300}},
		{"windows.zip", zipped(`tp4\a.json`, vllmResult), "7389x922/tp4/c64", tuner.Metrics{output: 600}},
		{"agg_dsr1_1k1k.json", `[{"hw": "gb200", "tp": 36, "conc": 32, "mtp": "on", "tput_per_gpu": 294}]`, "1k1k/tp36/mtp/c32", tuner.Metrics{total: 294, output: absent}},
		{"disagg.json", `{"hw": "gb200", "conc": 8, "isl": 8192, "osl": 1024, ` + pools + `, "output_tput_per_gpu": 300}`, "8k1k/tp4+2xtp4-ep4-dpa/c8", tuner.Metrics{output: 300}},
		{"multinode.json", `{"hw": "gb200", "conc": 8, "isl": 8192, "osl": 1024, "is_multinode": true, "prefill_num_workers": 2, "prefill_tp": 8, "prefill_pp": 2,
			"decode_num_workers": 0, "decode_tp": 0, "output_tput_per_gpu": 300}`, "8k1k/2xtp8-pp2/multinode/c8", tuner.Metrics{output: 300}},
		{"agentic.json", `{"hw": "gb200", "conc": 8, "scenario_type": "agentic-coding", "tp": 8, "kv_offloading": "dram", ` + pools + `,
			"num_requests_total": 130, "num_requests_successful": 95, "request_accounting": {"records_warmup_dropped": 30, "records_error_dropped": 5},
			"request_metrics": {"latency": {"ttft": {"p50": 0.8, "p95": 3}, "intvty": {"p50": 70}, "e2e_norm_intvty": {"p90": 41}},
			"throughput": {"per_gpu": {"total_tput_tps": 2200, "output_tput_tps": 200, "input_tput_tps": 2000}}}}`,
			"agentic/tp4+2xtp4-ep4-dpa/offload-dram/c8", tuner.Metrics{output: 300, in: 6000, total: 2200, "median_ttft": 0.8, "p95_ttft": 3, interactivity: 41, policies.ErrorRate: 0.05}},
		{"full-response.json", `{"hw": "b200", "conc": 8, "scenario_type": "agentic-coding", "tp": 4, "output_tput_per_gpu": 100, "request_metrics": {"latency": {
			"itl": {"p50": 0.01, "p95": 0.03}, "intvty": {"p50": 100}, "full_response_itl": {"p50": 0.02}, "full_response_intvty": {"p50": 50}}}}`,
			"agentic/tp4/c8", tuner.Metrics{"median_itl": 0.02, "p95_itl": absent, interactivity: 50}},
		{"old-agentic.json", `{"hw": "b200", "conc": 8, "scenario_type": "agentic-coding", "tp": 4, "offloading": "none", "output_tput_tps": 400, "output_tput_per_gpu": 100, "median_intvty": 70}`,
			"agentic/tp4/c8", tuner.Metrics{output: 100, interactivity: 70}},
		{"api.json", `[{"id": "7", "model": "dsr1", "hardware": "b200", "spec_method": "none", "is_multinode": false, "prefill_tp": 8, "prefill_ep": 8, "prefill_num_workers": 0, "num_prefill_gpu": 64,
			"decode_tp": 8, "decode_ep": 8, "isl": 1024, "osl": 1024, "conc": 4, "image": null, "metrics": {"tput_per_gpu": 66, "mean_tpot": 0.025, "router": "round-robin"}}]`,
			"1k1k/tp8-ep8/c4", tuner.Metrics{total: 66, interactivity: 40}},
		{"failed.json", `{"max_concurrency": 4, "num_prompts": 8, "completed": 0, "output_throughput": 0.0, "median_ttft_ms": 3}`, "0x0/c4", tuner.Metrics{output: absent, "median_ttft": absent, policies.ErrorRate: 1}},
		{"api-one-pool.json", `{"spec_method": "none", "is_multinode": true, "disagg": false, "prefill_tp": 16, "prefill_num_workers": 1, "decode_tp": 16, "decode_num_workers": 1,
			"isl": 8192, "osl": 1024, "conc": 4, "metrics": {"output_tput_per_gpu": 66, "prefill_pp": 2, "decode_pp": 2}}`, "8k1k/tp16-pp2/multinode/c4", tuner.Metrics{output: 66}},
		{"api-pipeline.json", `{"spec_method": "none", "is_multinode": false, "disagg": true, "prefill_tp": 4, "prefill_num_workers": 0, "decode_tp": 4,
			"isl": 8192, "osl": 1024, "conc": 4, "metrics": {"output_tput_per_gpu": 66, "pp": 2, "dcp_size": 1}}`, "8k1k/tp4-pp2/c4", tuner.Metrics{output: 66}},
		{"outcome.json", `{"hw": "b200", "conc": 4, "output_tput_per_gpu": 66, "benchmark_outcome": {"status": "failed", "completed": 30, "failed": 10}}`,
			"0x0/c4", tuner.Metrics{output: absent, policies.ErrorRate: 0.25}},
		{"early-sglang.jsonl", `{"dataset_name": "sharegpt", "request_rate": 2, "median_ttft": 435, "mean_e2e_latency": 9000, "output_token_throughput": 9}`,
			"sharegpt/r2", tuner.Metrics{output: 9, "median_ttft": 0.435, "mean_e2el": 9}},
		{"null.json", `{"max_concurrency": 4, "output_throughput": NaN, "median_ttft_ms": 3}`, "0x0/c4", tuner.Metrics{output: absent, "median_ttft": absent}},
		{"control.json", `{"dataset_name": "a\u001bb", "max_concurrency": 4, "output_throughput": 9}`, "a b/c4", tuner.Metrics{output: 9}},
		{"wide.csv", "ｃｏｎｃ,output_throughput\n４,３９９．９", "0x0/c4", tuner.Metrics{output: 399.9}},
		{"replicas.csv", "isl,osl,conc,tp,gpus,output_throughput,error rate (%)\n8k,1k,4,2,8,800,2", "8k1k/4xtp2/c4", tuner.Metrics{output: 100, policies.ErrorRate: 0.02}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			rows, err := Read(file(t, tc.name, tc.text))
			if err != nil || len(rows) != 1 || rows[0].Point.ID() != tc.id {
				t.Fatalf("got %+v, %v; want %s", rows, err, tc.id)
			}
			wantMetrics(t, rows[0].Metrics, tc.want)
		})
	}
}

func TestTableSpellings(t *testing.T) {
	const clean = "isl,osl,tp,conc,output_throughput,p99_ttft_ms\n8192,1024,8,4,400.4,1250\n8192,1024,8,1024,2648,98.5\n"
	for name, text := range map[string]string{
		"clean":       clean,
		"Windows":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"old Mac":     strings.ReplaceAll(clean, "\n", "\r"),
		"Unicode TSV": utf16(strings.ReplaceAll(clean, ",", "\t")),
		"gzip twice":  gzipped(gzipped(clean)),
		"gzip":        gzipped(clean),
		"German":      "sep=;\nisl;osl;tp;conc;output_throughput;p99_ttft_ms\n8.192;1.024;8;4;400,4;1.250\n8.192;1.024;8;1.024;2.648;98,5\n",
		"French":      "isl;osl;tp;conc;output_throughput;p99_ttft_ms\n8\u202f192;1 024;8;4;400,40;1\u00a0250,0\n8192;1024;8;1024;2 648,00;98,5\n",
		"grouped":     "isl,osl,tp,conc,output_throughput,p99_ttft_ms\n\"8,192\",\"1,024\",8,4,400.4,\"1,250\"\n8192.000,1024,8.0,\"1,024\",\"2,648.00\",9.85E+01\n",
		"titles": "[Draft] conc, by \"night\"\n\n,,,\n,ISL, OSL ,TP,Max Concurrency,Output token throughput (tok/s),P99 TTFT (ms),Notes\n" +
			",8k,1K,8,4,400.4,1.25 s,\"two\nlines\"\n,,,\n# again\n,8k,1k,8,'1024,2648,98.5ms\nAverage,,,,,1524.2,674\nSource: run 7, node 2\n",
		"per GPU":     "conc,isl,osl,tp,Output (tok/s/GPU),ttft_p99\n4,8192,1024,8,50.05,1.25\nconc,isl,osl,tp,Output (tok/s/GPU),ttft_p99\n1024,8192,1024,8,331,0.0985\n",
		"units below": "isl,osl,tp,conc,Output throughput,P99 TTFT\ntokens,tokens,,,tok/s/GPU,ms\n8192,1024,8,4,50.05,1250\n8192,1024,8,1024,331,98.5\n",
		"two tables": "isl,osl,tp,conc,Output tokens/s,p99 TTFT in milliseconds\n8192,1024,8,4,400.4,1250\n\nHigh load\n" +
			"conc,tp,isl,osl,p99_ttft,output_throughput,median_ttft\n1024,8,8192,1024,0.0985,2648,0.01\n",
		"three places":  "isl;osl;tp;conc;output_throughput;p99_ttft_ms\n8192,000;1024,000;8,000;4,000;400,400;1250,000\n8192,000;1024,000;8,000;1024,000;2648,000;98,500\n",
		"joined":        "\ufeff" + strings.Replace(clean, "1250\n", "1250\n\ufeff", 1),
		"Latin-1":       "R\xe9sultats\nisl;osl;tp;conc;output_throughput;p99_ttft_ms\n8\xa0192;1024;8;4;400,4;1\xa0250\n8192;1024;8;1024;2\xa0648;98,5\n",
		"Latin-1 units": "isl;osl;tp;conc;output_throughput;P99\xa0TTFT (\xb5s)\n8k;1k;8;4;400,4;1250000\n8k;1k;8;1024;2648;98500\xa0\xb5s\n",
		"section":       strings.Replace(clean, "1250\n", "1250\n8k/1k at high load,,,\n", 1),
		"titled units":  "Times in ms\n" + clean,
		"long cell":     "isl,osl,tp,conc,output_throughput,p99_ttft_ms,sizes\n8192,1024,8,4,400.4,1250,\"[\n1,2,4,8,16,32,64]\"\n8192,1024,8,1024,2648,98.5,\n",
		"summed":        "run,isl,osl,tp,conc,output_throughput,p99_ttft_ms\na,8192,1024,8,4,400.4,1250\nb,8192,1024,8,1024,2648,98.5\nTotal,16384,2048,16,1028,3048.4,1348.5\nMean:,,,,514,1524.2,674\n",
		"means":         "of,isl,osl,tp,conc,output_throughput,p99_ttft_ms\nmean,8192,1024,8,4,400.4,1250\nmean,8192,1024,8,1024,2648,98.5\n",
		"emphasis":      "|isl|osl|tp|conc|**output_throughput**|p99_ttft_ms|\n|8192|1024|8|`4`|400.4|1250|\n|8192|1024|8|1024|**2648**|98.5|\n|**Total**||||3048.4||\n",
		"Markdown":      "## Sweep\n| isl | osl | tp | conc | outputThroughput | p99TtftMs |\n|---|--:|:-:|--|--|--|\n| 8192 | 1024 | 8 | 4 | 400.4 | 1250 |\n| 8192 | 1024 | 8 | 1024 | 2648 | 98.5 |\n",
	} {
		t.Run(name, func(t *testing.T) {
			rows, err := Read(file(t, "table", text))
			if err != nil || len(rows) != 2 || rows[0].Point.ID() != "8k1k/tp8/c4" || rows[1].Point.ID() != "8k1k/tp8/c1024" {
				t.Fatalf("got %+v, %v", rows, err)
			}
			wantMetrics(t, rows[0].Metrics, tuner.Metrics{policies.Throughput: 50.05, "p99_ttft": 1.25})
			wantMetrics(t, rows[1].Metrics, tuner.Metrics{policies.Throughput: 331, "p99_ttft": 0.0985})
		})
	}
}

func TestRefusals(t *testing.T) {
	const header = "isl,osl,conc,output_throughput\n"
	for text, want := range map[string]string{
		"":                                 "no benchmark result",
		header:                             "no benchmark result",
		`{"results": {"gsm8k": {}}}`:       "no benchmark result",
		"\x89PNG\x01":                      "neither JSON nor a table",
		"isl,osl,conc,speed\n1,1,1,1":      "f:1: no column is a known metric",
		"isl,osl,output_throughput\n1,1,1": "no column gives the load",
		"isl,conc,tput_per_gpu\n1,1,1":     "only one of the columns",
		"conc,tput_per_gpu,Tput per GPU\n": "two columns mean tput_per_gpu",
		header + "1,1,4,12\n1,1,8,1o0":     `f:3: output_throughput: "1o0" is not a number`,
		header + "1,1,4,-12":               "f:2: output_throughput: -12 is out of range",
		header + "1,1,4,1e300":             "out of range",
		header + "1,1,4.5,12":              `"4.5" is not a whole number`,
		header + "1,1,,12":                 "f:2: the row has no load",
		header + ",1,4,12":                 "isl is empty",
		header + "1,1,4,417,6":             "the row has 5 cells",
		header + `1,1,4,"1,234"`:           `"1,234" is ambiguous`,
		header + "1,1,4,\"1,5\"\n1,1,8,1.5\n1,1,9,1.234":               "f:4: output_throughput: 1.234 is ambiguous",
		utf16(header + "1,1,4,12\n")[2:]:                               "save it as UTF-8",
		"conc;tput_per_gpu\n4;990\n8;1.010":                            "f:3: tput_per_gpu: 1.010 is ambiguous",
		"conc\ttput_per_gpu\tnote\n4\t9\t\"cold\" start\n8\t12\t\n":    "f:2: a quotation mark opens here",
		"conc;tput_per_gpu\n500;990\n1.000;1200":                       "f:3: conc: 1.000 is ambiguous",
		"conc,tput_per_gpu,ttft\n4,400,1\n8,7":                         "f:3: the file stops after 2 of this row's 3 cells",
		"// run 7\n" + sglangResult:                                    "f:1: this is not valid JSON",
		header + "1,1,4,400\xb1120":                                    "is not a number",
		"Times in ms\nconc,tput_per_gpu,ttft\n4,9,250":                 "f:2: ttft has no unit, which means seconds, but line 1",
		"conc,tp,gpus,tput_per_gpu\n4,8,4,1":                           "4 GPUs cannot hold workers of 8",
		sglangResult + "\n" + sglangResult[:90]:                        "f:2: this is not valid JSON",
		sglangResult + "\n\n{oops}\n":                                  "f:3: this is not valid JSON",
		"[\n" + sglangResult + ",\n{\"output_throughput\": \"fast\"}]": `f:3: output_throughput: "fast"`,
		strings.Repeat("[", 1e5):                                       "exceeded max depth",
		header + strings.Repeat(",", maxLine+1):                        "f:2: this line is longer than 4 MiB",
		gzipped(vllmResult)[:60]:                                       "f: it is damaged",
		zipped("[Content_Types].xml", ""):                              "save the sheet as CSV",
	} {
		_, err := Read(file(t, "f", text))
		wantRefusal(t, err, want)
	}
	_, err := Read(filepath.Join(t.TempDir(), "absent.csv"))
	wantRefusal(t, err, "absent.csv: it cannot be read")
}

func TestFolder(t *testing.T) {
	rows, err := Read(write(t, "tp4/a.json", vllmResult, "b.jsonl.gz", gzipped(sglangResult+"\n"+sglangResult),
		"server.log", "{ready", "config.json", `{"tp": 4}`, "power.csv", "date,gpus,watts\nx,8,700", "._a.json", "{", ".old/c.json", "{"))
	if err != nil || len(rows) != 3 || rows[2].Point.GPUs() != 4 {
		t.Errorf("got %+v, %v", rows, err)
	}
	_, err = Read(write(t, "a.json", vllmResult, "b.json", vllmResult[:50]))
	wantRefusal(t, err, "b.json:1: this is not valid JSON")
}

func TestServing(t *testing.T) {
	p := tuner.Point{Workers: tuner.Workers{TP: 4}, Decode: tuner.Workers{Count: 2, TP: 4}}
	for _, text := range []string{vllmResult, `{"output_throughput": 1}` + "\n" + sglangResult} {
		m, err := Serving([]byte(text), p)
		if err != nil {
			t.Fatal(err)
		}
		wantMetrics(t, m.Metrics, tuner.Metrics{policies.InputThroughput: 6000, policies.Throughput: 300, policies.TotalThroughput: 2200})
	}
	if m, err := Serving([]byte(`{"output_throughput": 80}`), tuner.Point{Workers: tuner.Workers{TP: 2}}); err != nil || len(m.Metrics) != 1 || m.Metrics[policies.Throughput] != 40 {
		t.Errorf("got %v, %v", m, err)
	}
	for text, want := range map[string]string{
		"": "no output_throughput", `{"completed": 5}`: "no output_throughput", `{"output_throughput": 0}`: "failed", `{"output_throughput": NaN}`: "failed",
		`{"output_throughput": 5, "completed": 0}`: "failed", `{"output_throughput": 5, "mean_ttft_ms": -1}`: "out of range", `{"output_thr`: "not valid JSON",
	} {
		_, err := Serving([]byte(text), p)
		wantRefusal(t, err, want)
	}
}

func TestScores(t *testing.T) {
	got, err := Scores([]byte(`{"results": {
		"gsm8k": {"alias": "gsm8k", "exact_match,flexible-extract": 0.96, "exact_match_stderr,flexible-extract": 0.005, "exact_match,strict-match": 0.95, "exact_match_stderr,strict-match": 0.006},
		"arc": {"acc": 0, "acc_stderr": "N/A", "acc_norm": 0.5}, "wikitext": {"word_perplexity,none": 12.5, "bits_per_byte,none": NaN}}}`))
	if want := []tuner.Score{
		{Task: "arc", Metric: "acc"},
		{Task: "arc", Metric: "acc_norm", Value: 0.5},
		{Task: "gsm8k", Metric: "exact_match,flexible-extract", Value: 0.96, StdErr: 0.005},
		{Task: "gsm8k", Metric: "exact_match,strict-match", Value: 0.95, StdErr: 0.006},
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for text, want := range map[string]string{`{}`: "no task", `{"results": {"a": {"acc,none": 950}}}`: "from 0 to 1", `{"results": [`: "cannot be read"} {
		_, err := Scores([]byte(text))
		wantRefusal(t, err, want)
	}
}

func TestScoresAsTheHarnessNamesAndScalesThem(t *testing.T) {
	got, err := Scores([]byte(`{"results": {
		"niah": {"4096,none": 0.5, "4096_stderr,none": "N/A", "8192,none": 1, "16384,none": -1, "sample_len": 100},
		"qa": {"f1,none": 75, "f1_stderr,none": 2},
		"squadv2": {"exact,none": 0.25, "f1,none": 0.5, "best_f1,none": 50},
		"toxic": {"score,none": 0.5}, "group": {" ": " ", "alias": "group"}},
		"higher_is_better": {"toxic": {"score": false}, "group": {"acc": null}},
		"n-samples": {"niah": {"original": 500, "effective": 100}}}`))
	want := []tuner.Score{
		{Task: "niah", Metric: "4096", Value: 0.5, StdErr: 0.05},
		{Task: "niah", Metric: "8192", Value: 1},
		{Task: "qa", Metric: "f1", Value: 0.75, StdErr: 0.02, Percent: true},
		{Task: "squadv2", Metric: "f1", Value: 0.005, Percent: true},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestEvalRowsKeepBothFilters(t *testing.T) {
	rows, err := EvalRows([]byte(`[{"conc": 4, "tp": 8, "task": "gsm8k", "score": 0.01, "em_strict": 0.01,
		"em_flexible": 0.6, "em_flexible_se": 0.02}]`))
	if err != nil || len(rows) != 2 || rows[0].Score.Value != 0.01 || rows[1].Score.Value != 0.6 || rows[1].Score.StdErr != 0.02 {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestEvalRows(t *testing.T) {
	const point = `"model_prefix": "dsr1", "hw": "B200", "spec_decoding": "none", "isl": 8192, "osl": 1024, "conc": 64, "task": "gsm8k", `
	rows, err := EvalRows([]byte(`[
		{` + point + `"is_multinode": false, "tp": 8, "ep": 1, "dp_attention": "none", "prefill_tp": 8, "prefill_num_workers": 1, "decode_tp": 8, "decode_num_workers": 1, "score": 0.95, "score_se": 0.006},
		{` + point + pools + `, "tp": 4, "dp_attention": "prefill=false,decode=true", "em_strict": 0.9},
		{` + point + `"tp": 8, "score": null}]`))
	want := []tuner.Score{{Task: "gsm8k", Value: 0.95, StdErr: 0.006, Point: "8k1k/tp8/c64"}, {Task: "gsm8k", Value: 0.9, Point: "8k1k/tp4+2xtp4-ep4-dpa/c64"}}
	if err != nil || len(rows) != 2 || rows[0].Score != want[0] || rows[1].Score != want[1] || rows[0].Hardware != "b200" {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestPublishedFiles(t *testing.T) {
	for name, want := range map[string]struct {
		rows       int
		first      tuner.PointID
		throughput float64
	}{
		"results/sglang_mtp_tp4_conc64_isl8192_osl1024.json": {1, "8k1k/tp4/c64", 2124.3382139962014 / 4},
		"results/gptoss_fp4_vllm_tp8_conc4_h100.json.gz":     {1, "927x918/tp8/c4", 764.6549960024018 / 8},
		"results/agg_dsr1_1k1k_2025-10.json.gz":              {106, "1k1k/tp8/c16", 69.000213882818},
		"official/Kimi-K2.5.json.gz":                         {234, "1k1k/tp8/c4", 28.496674552909305},
	} {
		rows, err := Read(testenv.Data(t, name))
		if err != nil || len(rows) != want.rows || rows[0].Point.ID() != want.first {
			t.Fatalf("%s: got %d rows, %v", name, len(rows), err)
		}
		wantMetrics(t, rows[0].Metrics, tuner.Metrics{policies.Throughput: want.throughput})
	}
}

// FuzzSaved checks that a file reads the same however it is saved or packed.
func FuzzSaved(f *testing.F) {
	for _, seed := range []string{sglangResult, "Run 7\nconc;tp;tput_per_gpu;ttft\n;;tok/s;ms\n4;8;1.234,5;\"9\"\nTotal;;1;\n", "|conc|output_throughput|\n|-|-|\n|4|**9**|", zipped("a.csv.gz", gzipped("conc,tput_per_gpu\n4,9"))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read := func(data string) ([]Row, bool) {
			var r reader
			err := r.file(fstest.MapFS{"f": {Data: []byte(data)}}, "f", "f")
			if err != nil && !input.IsError(err) {
				t.Errorf("not an input error: %v", err)
			}
			return r.rows, err == nil
		}
		want, ok := read(text)
		if !ok || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\x03\r\ufeff") {
			return
		}
		for _, saved := range []string{"\ufeff" + text, utf16(strings.ReplaceAll(text, "\n", "\r\n")), text + "\n"} {
			if got, ok := read(saved); !ok || !reflect.DeepEqual(got, want) {
				t.Errorf("%q reads as %+v, want %+v", saved, got, want)
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{vllmResult, sglangResult, fixedRow, "{" + pools + `, "output_throughput": 1}`, "conc;tp;tput_per_gpu\n4;8;1.234,5", `{"results": {"a": {"acc": 1}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var r reader
		_, scoresErr := Scores(data)
		_, evalErr := EvalRows(data)
		for _, err := range []error{r.text(data, "tp2.json", "f"), scoresErr, evalErr} {
			if err != nil && !input.IsError(err) {
				t.Errorf("not an input error: %v", err)
			}
		}
		if _, err := identify([]*sheet{{"a", r.rows}, {"b", r.rows}}); err != nil && !input.IsError(err) {
			t.Errorf("not an input error: %v", err)
		}
		for _, row := range r.rows {
			for metric, v := range row.Metrics {
				if math.IsNaN(v) || math.IsInf(v, 0) || v < 0 || v == 0 && metric != policies.ErrorRate && metric != policies.Goodput {
					t.Errorf("%s is %v", metric, v)
				}
			}
		}
	})
}

func TestARecipeKeyAgreesInAnyCase(t *testing.T) {
	if ours := (Names{Recipe: "qwen3-8b"}); !ours.Agree(Names{Recipe: "Qwen3-8B"}) || ours.Agree(Names{Recipe: "qwen3-4b"}) {
		t.Error("keys are not compared by their letters alone")
	}
}

func TestARunnersNameIsSpeltAsItsGPUs(t *testing.T) {
	if got := (Names{Hardware: "cluster:vrnvl72-nv"}).Canonical(nil).Hardware; got != "vr200" {
		t.Errorf("got %s", got)
	}
}
