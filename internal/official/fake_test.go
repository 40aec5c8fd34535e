package official

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/policies"
)

// row is a row of the API.
type row map[string]any

func (r row) with(more row) row {
	out := maps.Clone(r)
	maps.Copy(out, more)
	return out
}

func (r row) key(fields ...string) string {
	var b strings.Builder
	for _, field := range fields {
		fmt.Fprint(&b, r[field], "|")
	}
	return b.String()
}

func (r row) curve() string {
	return r.key("model", "hardware", "framework", "precision", "spec_method", "disagg", "isl", "osl", "benchmark_type")
}

func (r row) point() string {
	return r.curve() + r.key("prefill_tp", "prefill_ep", "decode_tp", "conc", "offload_mode", "recipe_fingerprint")
}

// fakeAPI keeps the runs that were published to it, and answers as the API
// does: by display name, with no other filter, and always compressed.
type fakeAPI struct {
	url string

	mu       sync.Mutex
	perPoint bool  // the newest row wins for each point, as until June 2026, not for each curve
	rows     []row // oldest first; an inherited row stands again under each later curve_date
	evals    []row
	commits  []row
	requests []string
	faults   []http.HandlerFunc // each answers one request in the API's place
	down     string             // a path that always fails
}

var fakeModels = map[string][]any{"DeepSeek-R1-0528": {"dsr1"}, "gpt-oss-120b": {"gptoss120b"}, "GLM-5": {"glm5", "glm5.1"}, "New-Model": {"newmodel"}}

func newFakeAPI(t *testing.T) *fakeAPI {
	f := &fakeAPI{}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL + "/api/v1"
	return f
}

// client has no real waits, and a clock that skip moves.
func (f *fakeAPI) client(t *testing.T, cfg policies.Official) (a *api, skip func(time.Duration)) {
	cfg.Kind, cfg.URL = policies.InferenceXOfficial, f.url
	a, now := New(cfg, t.TempDir()).(*api), time.Now()
	a.transport.Backoff, a.now = time.Millisecond, func() time.Time { return now }
	return a, func(d time.Duration) { now = now.Add(d) }
}

func (f *fakeAPI) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func runPage(id int) string {
	return fmt.Sprintf("https://github.com/org/repo/actions/runs/%d/attempts/1", id)
}

func (f *fakeAPI) publish(run int, date string, rows ...row) {
	f.change(func() {
		for _, r := range rows {
			f.rows = append(f.rows, r.with(row{"id": fmt.Sprint(len(f.rows)), "workflow_run_id": "7", "date": date, "curve_date": date,
				"run_url": runPage(run), "run_started_at": date + " 01:19:30+00"}))
		}
		f.commits = append(f.commits, row{"date": date, "workflow_run_id": run, "head_ref": fmt.Sprintf("c0ffee%d", run)})
	})
}

// inherit carries the rows so far into a later curve, as an append-only run does.
func (f *fakeAPI) inherit(date string) {
	f.change(func() {
		for _, r := range f.rows {
			f.rows = append(f.rows, r.with(row{"curve_date": date}))
		}
	})
}

func (f *fakeAPI) count() (n int) {
	f.change(func() { n = len(f.requests) })
	return n
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, r.URL.String())
	if len(f.faults) > 0 {
		fault := f.faults[0]
		f.faults = f.faults[1:]
		fault(w, r)
		return
	}
	status, body := f.answer(strings.TrimPrefix(r.URL.Path, "/api/v1/"), r.URL.Query().Get)
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	packed := gzip.NewWriter(w)
	defer packed.Close()
	_ = json.NewEncoder(packed).Encode(body)
}

func filter(rows []row, keep func(row) bool) []row {
	return slices.DeleteFunc(append([]row{}, rows...), func(r row) bool { return !keep(r) })
}

func (f *fakeAPI) answer(path string, query func(string) string) (int, any) {
	keys, known := fakeModels[query("model")]
	rows := filter(f.rows, func(r row) bool { return slices.Contains(keys, r["model"]) })
	switch {
	case path == f.down:
		return http.StatusInternalServerError, row{"error": "Internal server error"}
	case path == "evaluations":
		return http.StatusOK, append([]row{}, f.evals...)
	case path == "workflow-info":
		return http.StatusOK, row{"changelogs": filter(f.commits, func(r row) bool { return r["date"] == query("date") })}
	case !known:
		return http.StatusBadRequest, row{"error": "Unknown model"}
	case path == "benchmarks":
		return http.StatusOK, f.latest(filter(rows, func(r row) bool { return query("date") == "" || r["curve_date"].(string) <= query("date") }))
	case query("benchmarkType") != "":
		return http.StatusOK, filter(rows, func(r row) bool { return r["benchmark_type"] == query("benchmarkType") })
	case query("isl") == "" || query("osl") == "":
		return http.StatusBadRequest, row{"error": "model, isl, and osl are required"}
	}
	return http.StatusOK, filter(rows, func(r row) bool { return r.key("isl", "osl") == query("isl")+"|"+query("osl")+"|" })
}

func (f *fakeAPI) latest(rows []row) []row {
	group := row.curve
	if f.perPoint {
		group = row.point
	}
	newest := map[string]any{}
	for _, r := range rows {
		newest[group(r)] = r["curve_date"]
	}
	return filter(rows, func(r row) bool { return r["curve_date"] == newest[group(r)] })
}
