package official

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/results"
	"nightjar/internal/test/officialtest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

type row = officialtest.Row

// client has no real waits, and a clock that skip moves.
func client(t *testing.T, f *officialtest.API, cfg policies.Official) (a *api, skip func(time.Duration)) {
	cfg.Kind, cfg.URL = policies.InferenceXOfficial, f.URL
	now := time.Now()
	a = New(cfg, t.TempDir(), func() time.Time { return now }).(*api)
	a.transport.Backoff = time.Millisecond
	return a, func(d time.Duration) { now = now.Add(d) }
}

func recipe(concs ...int) tuner.Recipe {
	r := tuner.Recipe{Key: "dsr1-fp8-b200-sglang", Family: "dsr1", Hardware: "b200", Framework: "sglang", Precision: "fp8", Image: "nvcr.io#org/srv:v2"}
	for _, conc := range concs {
		r.Points = append(r.Points, tuner.Point{ISL: 8192, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8, EP: 8}})
	}
	return r
}

// base is the recipe's row as the API has it, with TP × EP for its GPUs.
var base = row{"model": "dsr1", "hardware": "b200", "framework": "sglang", "precision": "fp8", "spec_method": "none", "disagg": false, "is_multinode": false,
	"prefill_tp": 8, "prefill_ep": 8, "prefill_dp_attention": false, "prefill_num_workers": 0, "num_prefill_gpu": 64,
	"decode_tp": 8, "decode_ep": 8, "decode_dp_attention": false, "decode_num_workers": 0, "num_decode_gpu": 64,
	"isl": 8192, "osl": 1024, "image": "nvcr.io/org/srv:v2"}

// rows returns a row for each load, all with the same output throughput.
func rows(more row, output float64, concs ...int) (all []row) {
	for _, conc := range concs {
		metrics := row{"output_tput_per_gpu": output, "tput_per_gpu": 9 * output, "median_ttft": 0.4, "kv_offloading": "none", "router_name": "round-robin"}
		all = append(all, base.With(row{"conc": conc, "metrics": metrics}).With(more))
	}
	return all
}

func check(t *testing.T, source seam.Officials, r tuner.Recipe, measured ...string) Report {
	t.Helper()
	report, err := Check(t.Context(), source, r, measured, policies.Default().Official)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// want compares a report's official figures and counts, and looks for phrases.
func want(t *testing.T, r Report, figures string, retired, unpublished int, phrases ...string) {
	t.Helper()
	var got []string
	for _, p := range r.Points[:r.Matched] {
		got = append(got, fmt.Sprint(*p.Official))
	}
	var text strings.Builder
	r.WriteText(&text)
	if strings.Join(got, " ") != figures || r.Retired != retired || r.Unpublished != unpublished ||
		slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text.String(), phrase) }) {
		t.Errorf("want figures %q, %d retired, %d unpublished and %q; got\n%s", figures, retired, unpublished, phrases, &text)
	}
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNames(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", slices.Concat(rows(nil, 1, 4), rows(row{"hardware": "h200"}, 2, 4), rows(row{"spec_method": "mtp"}, 3, 4),
		rows(row{"model": "gptoss120b", "hardware": "b300", "framework": "trtllm", "precision": "fp4"}, 4, 4),
		rows(row{"model": "glm5"}, 5, 4), rows(row{"model": "glm5.1"}, 6, 4), rows(row{"framework": "mori-sglang"}, 7, 4), rows(row{"model": "newmodel"}, 8, 4),
		rows(row{"model": "newest"}, 9, 4))...)
	f.Models["newest"] = []any{"newest"} // newer versions of the API take a key
	a, _ := client(t, f, policies.Official{Models: map[string]string{"newmodel": "New-Model", "typo": "Nwe-Model"},
		Aliases: map[string]string{"nm": "newmodel", "Org/Model-X": "newmodel", "hopper-pool": "h200"}})
	for _, tc := range []struct {
		edit           func(*tuner.Recipe)
		figure, phrase string
	}{
		{func(*tuner.Recipe) {}, "1", "ok: "},
		{func(r *tuner.Recipe) { r.Hardware = "hopper-pool" }, "2", ""},
		{func(r *tuner.Recipe) { r.Points[0].Speculation = "mtp" }, "3", ""},
		{func(r *tuner.Recipe) {
			r.Family, r.Hardware, r.Framework, r.Precision = "gptoss-fp4", "cluster:B300-nv", "trt", "mxfp4"
		}, "4", ""},
		{func(r *tuner.Recipe) { r.Family = "glm5.1" }, "6", ""},
		{func(r *tuner.Recipe) { r.Framework = "sglang-disagg" }, "7", ""},
		{func(r *tuner.Recipe) { r.Family = "nm" }, "8", ""},
		{func(r *tuner.Recipe) { r.Family, r.Model = "", "org/model-x" }, "8", ""},
		{func(r *tuner.Recipe) { r.Hardware = "mi355x" }, "", "baseline-unavailable: There are no official results for the recipe. No row is for dsr1-fp8-mi355x-sglang."},
		{func(r *tuner.Recipe) { r.Points[0].Speculation = "draft_model" }, "", "only fixed-length rows with mtp and fixed-length rows without speculation"},
		{func(r *tuner.Recipe) { r.Family = "newest-fp4-v2" }, "9", ""},
		{func(r *tuner.Recipe) { r.Family = "unheard" }, "", "Give its name in official.models"},
		{func(r *tuner.Recipe) { r.Family, r.Model = "", "team/private" }, "", "add it to official.models"},
		{func(r *tuner.Recipe) { r.Family = "typo" }, "", `does not know the model Nwe-Model: the server answers 400 Bad Request ("Unknown model")`},
	} {
		r := recipe(4)
		tc.edit(&r)
		want(t, check(t, a, r), tc.figure, 0, 1-len(tc.figure), tc.phrase)
	}
}

func TestLatestMixesRunsAndImages(t *testing.T) {
	f := officialtest.New(t)
	f.PerPoint = true
	f.Publish(1, "2026-04-01", rows(row{"image": "org/srv:v1"}, 90, 4, 8, 16, 32, 64)...)
	f.Publish(2, "2026-05-01", rows(nil, 100, 8, 16)...)
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8, 16, 32, 64)), "90 100 100 90 90", 0, 0, "run 2 of 2026-05-01", "mix 2 runs", "another image (org/srv:v1)")
}

func TestPartialRunHidesPoints(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-06-01", rows(row{"image": "org/srv:v1"}, 80, 4, 8, 16, 32)...)
	f.Publish(2, "2026-07-01", rows(nil, 90, 4, 8, 16)...)
	f.Publish(3, "2026-08-01", rows(nil, 100, 4)...)
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8, 16, 32)), "100 90 90", 0, 1, "earlier runs of the same image: 2", "earlier runs are kept in", "mix 2 runs")

	asOf, _ := client(t, f, policies.Official{Date: "2026-06-15"})
	want(t, check(t, asOf, recipe(4, 8, 64)), "80 80", 2, 1, "run 1 of")
}

func TestHistoryRepeatsInheritedRows(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-07-01", rows(nil, 90, 4, 8)...)
	f.Inherit("2026-07-15")
	f.Inherit("2026-07-20")
	f.Publish(2, "2026-08-01", rows(nil, 100, 4)...)
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8)), "100 90", 0, 0, "earlier runs of the same image: 1")
}

func TestLedger(t *testing.T) {
	r := recipe(4, 8)
	r.Fingerprint = "now"
	entry := Ledger{Fingerprint: "now", Rows: []tuner.OfficialRow{{Point: r.Points[0], Metrics: tuner.Metrics{policies.Throughput: 100}}}}
	want(t, check(t, entry, r), "100", 0, 1, "ok: ", "source: the ledger")
	entry.Fingerprint = "before"
	want(t, check(t, entry, r), "", 0, 2, "baseline-unavailable: ", "has changed since")
	if source := New(policies.Default().Official, "", time.Now); source != nil {
		t.Errorf("the default settings give the source %T", source)
	}
}

// FuzzResponse checks that whatever the API answers, each point of the recipe
// is either matched or unpublished.
func FuzzResponse(f *testing.F) {
	seed, _ := json.Marshal(rows(row{"date": "2026-05-01", "run_url": officialtest.RunPage(1)}, 100, 4, 4, 16))
	f.Add(seed)
	f.Add([]byte(`{"runConfigs": [{"github_run_id": 1, "head_sha": "c0ffee1"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		benchmarks, _ := readRows(body)
		evals, _ := readEvals(body)
		info, _ := readCommits(body)
		for _, commit := range info.commits {
			if strings.Trim(commit, "0123456789abcdef") != "" {
				t.Errorf("%q is no commit", commit)
			}
		}
		var o tuner.Official
		r := recipe(4, 8)
		c := curveOf(r, benchmarks.rows, nil)
		c.publish(&o)
		o.Scores = c.scores(evals.evals, o.Rows)
		b := judge.CheckBaseline(r, o, nil, stat.Noise{}, policies.Default().Official)
		if _, err := json.Marshal(reportOf(b, o, nil)); err != nil || len(b.Matched)+len(b.Unpublished) != len(r.Points) {
			t.Errorf("got %+v, %v", b, err)
		}
	})
}

func TestSingleNodeGPUCount(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", rows(nil, 100, 4)...)
	a, _ := client(t, f, policies.Official{})
	r := check(t, a, recipe(4), save(t, "m.csv", "isl,osl,gpus,conc,output_throughput\n8192,1024,8,4,808"))
	want(t, r, "100", 0, 0, "ok: ", "+1.0%")
}

func TestEvaluationsJoin(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(2, "2026-05-01", rows(nil, 100, 4, 64)...)
	eval := func(conc, run int, date string, score float64, more row) row {
		r := base.With(row{"task": "gsm8k", "conc": conc, "date": date, "run_url": officialtest.RunPage(run), "disagg": true, "prefill_num_workers": 1, "decode_num_workers": 1,
			"metrics": row{"em_flexible": 0.1, "em_strict": score, "em_strict_se": 0.006}}).With(more)
		delete(r, "isl")
		delete(r, "osl")
		return r
	}
	f.Evals = []row{eval(64, 9, "2026-06-01", 0.91, nil), eval(64, 2, "2026-05-01", 0.2, row{"hardware": "h200"}), eval(64, 2, "2026-05-01", 0.3, row{"spec_method": "mtp"}),
		eval(64, 2, "2026-05-01", 0.95, nil), eval(4, 1, "2026-03-01", 0.92, nil), eval(4, 5, "2026-04-01", 0.93, nil), eval(8, 2, "2026-05-01", 0.4, nil)}
	a, _ := client(t, f, policies.Official{})
	scores := []ReportScore{{"gsm8k", 0.95, 0.006, "8k1k/tp8-ep8/c64"}, {"gsm8k", 0.93, 0.006, "8k1k/tp8-ep8/c4"}}
	if got := check(t, a, recipe(4, 64)).Scores; !slices.Equal(got, scores) {
		t.Errorf("got %v, want %v", got, scores)
	}
}

func TestSameImageIsNotSameRecipe(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", rows(row{"hardware": "h200"}, 50, 4)...)
	f.Publish(2, "2026-05-01", rows(nil, 100, 4)...)
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4)), "100", 0, 0, "record no flags", "run 2 measured commit c0ffee2")
}

func TestRetiredPointsAndEvidence(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", slices.Concat(rows(nil, 100, 4, 8), rows(row{"isl": 1024}, 200, 4, 8), rows(row{"prefill_ep": 1}, 70, 16))...)
	a, skip := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8, 16)), "100 100", 3, 1, "ok: ")
	want(t, check(t, a, recipe(32)), "", 5, 1, "baseline-point-mismatch: ")

	first, err := a.Results(t.Context(), recipe(4))
	f.Publish(1, "2026-05-02", rows(nil, 105, 4)...)
	skip(freshFor)
	want(t, check(t, a, recipe(4)), "105", 2, 0)
	kept, readErr := results.Read(first.Evidence)
	if err != nil || readErr != nil || len(kept) != 5 || kept[0].Metrics[policies.Throughput] != 100 {
		t.Errorf("the first response is lost: %d rows, %v, %v", len(kept), err, readErr)
	}
}

func TestDuplicatesAreRefused(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-08-01", slices.Concat(rows(row{"recipe_fingerprint": "aa"}, 100, 4, 8), rows(row{"recipe_fingerprint": "bb"}, 120, 4))...)
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8)), "100", 0, 1, "c4 are ambiguous")
	twins := recipe(8, 8)
	twins.Points[1].Shape = "alt2"
	want(t, check(t, a, twins), "", 1, 2, "baseline-point-mismatch: ")
}

func TestAgenticAndDisaggregatedRows(t *testing.T) {
	f := officialtest.New(t)
	agentic := row{"benchmark_type": "agentic_traces", "isl": nil, "osl": nil, "offload_mode": "off", "disagg": true, "is_multinode": true,
		"prefill_num_workers": 1, "decode_num_workers": 2}
	f.Publish(1, "2026-08-01", slices.Concat(rows(nil, 1, 4), rows(agentic, 300, 4),
		rows(agentic.With(row{"offload_mode": "on", "metrics": row{"output_tput_per_gpu": 330}}), 0, 4))...)
	r := recipe()
	for _, offload := range []string{"", "dram"} {
		r.Points = append(r.Points, tuner.Point{Dataset: tuner.Agentic, Conc: 4, MultiNode: true, Offload: offload,
			Workers: tuner.Workers{TP: 8, EP: 8, PP: 2}, Decode: tuner.Workers{Count: 2, TP: 8, EP: 8}})
	}
	a, _ := client(t, f, policies.Official{})
	// The artifact divides by all 32 GPUs, and the API by the 16 that decode.
	artifact := save(t, "agg.json", `{"hw": "cluster:b200-nv", "scenario_type": "agentic-coding", "conc": 4, "is_multinode": true, "kv_offloading": "dram",
		"prefill_num_workers": 1, "prefill_tp": 8, "prefill_pp": 2, "decode_num_workers": 2, "decode_tp": 8, "request_metrics": {"throughput": {"per_gpu": {"output_tput_tps": 165}}}}`)
	want(t, check(t, a, r, artifact), "300 330", 0, 0, "ok: ", "+0.0%")
}

func TestFaults(t *testing.T) {
	answer := func(status int, header, value, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, value)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	busy := answer(http.StatusServiceUnavailable, "Retry-After", "0", "")
	for name, tc := range map[string]struct {
		faults []http.HandlerFunc
		err    string
		pause  time.Duration
	}{
		"passing":          {faults: []http.HandlerFunc{busy, answer(http.StatusTooManyRequests, "Retry-After", "0", "")}},
		"cut short":        {faults: []http.HandlerFunc{answer(http.StatusOK, "Content-Length", "999", "[")}},
		"lasting":          {slices.Repeat([]http.HandlerFunc{busy}, 4), "503", outagePause},
		"throttled":        {[]http.HandlerFunc{answer(http.StatusTooManyRequests, "Retry-After", "600", "")}, "pause of 10m", 10 * time.Minute},
		"wrong address":    {[]http.HandlerFunc{http.NotFound}, "404", outagePause},
		"login page":       {[]http.HandlerFunc{answer(http.StatusOK, "Content-Type", "text/html", "<html>")}, "not a JSON list", outagePause},
		"another schema":   {[]http.HandlerFunc{answer(http.StatusOK, "Age", "1", `[{"speed": 1}]`)}, "none of its rows", outagePause},
		"a row is garbled": {[]http.HandlerFunc{answer(http.StatusOK, "Age", "1", `[{"tput_per_gpu": "x"}]`)}, "cannot be read", outagePause},
	} {
		t.Run(name, func(t *testing.T) {
			f := officialtest.New(t)
			f.Publish(1, "2026-05-01", rows(nil, 100, 4)...)
			f.Faults = tc.faults
			a, skip := client(t, f, policies.Official{})
			if tc.err != "" {
				if _, err := a.Results(t.Context(), recipe(4)); err == nil || input.IsError(err) {
					t.Fatalf("got %v, want an error that means ask again", err)
				}
				skip(tc.pause - time.Second)
				want(t, check(t, a, recipe(4)), "", 0, 0, "baseline-unavailable: ", tc.err)
				skip(time.Second)
			}
			want(t, check(t, a, recipe(4)), "100", 0, 0)
		})
	}
}

func TestOneOddRowCostsOnlyItsPoint(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", slices.Concat(rows(nil, -1, 8), rows(nil, 100, 4))...)
	f.Evals = []row{base.With(row{"task": "other", "conc": 4, "metrics": row{"score": 95}}), base.With(row{"task": "gsm8k", "conc": 4, "metrics": row{"score": 0.95}})}
	a, _ := client(t, f, policies.Official{})
	want(t, check(t, a, recipe(4, 8)), "100", 0, 1, "ok: ", "cannot be read are left out", "Official gsm8k")
}

func TestSideQuestionsMayFail(t *testing.T) {
	for path, phrase := range map[string]string{"evaluations": "no official accuracy scores", "benchmarks/history": "were not searched", "workflow-info": "on the page of " + officialtest.RunPage(1)} {
		f := officialtest.New(t)
		f.Publish(1, "2026-05-01", rows(nil, 100, 4)...)
		f.Down = path
		a, _ := client(t, f, policies.Official{})
		want(t, check(t, a, recipe(4, 8)), "100", 0, 1, "ok: ", phrase)
	}
}

func TestManyRecipesCostFewRequests(t *testing.T) {
	f := officialtest.New(t)
	f.Publish(1, "2026-05-01", rows(nil, 100, 4)...)
	a, _ := client(t, f, policies.Official{})
	for conc := range 200 {
		if _, err := a.Results(t.Context(), recipe(4, 5+conc)); err != nil {
			t.Fatal(err)
		}
	}
	if f.Count() != 3 {
		t.Errorf("asked for %v", f.Requests)
	}
}

func fileSource(path, evidence string) seam.Officials {
	return New(policies.Official{Kind: policies.FileOfficial, File: path}, evidence, time.Now)
}

func TestFilePinsOneRun(t *testing.T) {
	const table = "date,run_url,isl,osl,conc,output_throughput\n"
	run := func(date string, rate int, concs ...int) (lines string) {
		for _, conc := range concs {
			lines += fmt.Sprintf("%s,%s,8192,1024,%d,%d\n", date, officialtest.RunPage(rate), conc, rate)
		}
		return lines
	}
	source := fileSource(save(t, "o.csv", table+run("2026-04-01", 720, 4, 8)+run("2026-05-01", 800, 4, 8)+run("2026-06-01", 880, 4)), "")
	want(t, check(t, source, recipe(4, 8)), "100 100", 0, 0, "o.csv, run 800 of 2026-05-01")
	want(t, check(t, source, recipe(4)), "110", 1, 0, "run 880")
}

func TestFileForEachRecipe(t *testing.T) {
	const header = "isl,osl,conc,output_tput_per_gpu\n8192,1024,4,"
	path := save(t, "dsr1-fp8-b200-sglang.csv", header+"100")
	source := fileSource(filepath.Join(filepath.Dir(path), "{key}.csv"), t.TempDir())
	o, err := source.Results(t.Context(), recipe(4))
	if err != nil || os.WriteFile(path, []byte(header+"100.5"), 0o600) != nil {
		t.Fatal(err)
	}
	want(t, check(t, source, recipe(4)), "100.5", 0, 0)
	if kept, err := os.ReadFile(o.Evidence); err != nil || string(kept) != header+"100" {
		t.Errorf("the evidence is %q, %v", kept, err)
	}
	other := recipe(4)
	other.Key = "other"
	want(t, check(t, source, other), "", 0, 1, "There is no file other.csv")
	want(t, check(t, fileSource(save(t, "o.csv", "recipe,conc,tput_per_gpu\nother,4,5\nthird,4,6"), ""), other), "5", 0, 0, "5 (total)")
	if _, err := fileSource(path+".gone", "").Results(t.Context(), other); !input.IsError(err) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestMeasured(t *testing.T) {
	table := func(lines string) string { return save(t, "m.csv", "isl,osl,conc,output_throughput\n"+lines) }
	source, slow := fileSource(table("8k,1k,4,800\n8k,1k,8,1600"), ""), table("8k,1k,4,700\n8k,1k,8,1400")
	for name, tc := range map[string]struct {
		measured []string
		reason   store.Reason
		state    judge.BaselineState
		phrase   string
	}{
		"close":           {[]string{table("8k,1k,4,816\n8k,1k,8,1632\n8k,1k,99,1")}, "", judge.BaselineHeld, "left out: 1 of 3"},
		"slow":            {[]string{slow}, store.ReasonBaselineDrift, judge.BaselineDoubtful, "-12.5%"},
		"fast":            {[]string{table("8k,1k,4,1200")}, store.ReasonBaselineDrift, judge.BaselineDoubtful, "+50.0%"},
		"slow twice":      {[]string{slow, table("8k,1k,4,702")}, store.ReasonBaselineDrift, judge.BaselineDrift, ""},
		"one launch only": {[]string{slow, slow}, store.ReasonBaselineDrift, judge.BaselineDoubtful, "counts once"},
		"unlucky once":    {[]string{slow, table("8k,1k,4,801")}, "", judge.BaselineHeld, ""},
		"a failed point":  {[]string{table("8k,1k,4,800\n8k,1k,8,0")}, store.ReasonBaselineDrift, judge.BaselineHeld, "failed at 8k1k/tp8-ep8/c8"},
		"other points":    {[]string{table("1k,1k,4,800")}, store.ReasonPointMismatch, judge.BaselineLinedUp, "No measured result"},
	} {
		t.Run(name, func(t *testing.T) {
			r := check(t, source, recipe(4, 8), tc.measured...)
			if r.Reason != tc.reason || r.OK != (tc.reason == "") || r.State != tc.state {
				t.Errorf("got %q, %s", r.Reason, r.State)
			}
			want(t, r, "100 200", 0, 0, tc.phrase)
		})
	}
}
