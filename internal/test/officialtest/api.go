// Package officialtest is a fake of the API that serves InferenceX's official results.
package officialtest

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
)

// Row is a row of the API.
type Row map[string]any

// With returns a copy of the row with more fields.
func (r Row) With(more Row) Row {
	out := maps.Clone(r)
	maps.Copy(out, more)
	return out
}

// Key joins the values of some fields.
func (r Row) Key(fields ...string) string {
	var b strings.Builder
	for _, field := range fields {
		fmt.Fprint(&b, r[field], "|")
	}
	return b.String()
}

func (r Row) curve() string {
	return r.Key("model", "hardware", "framework", "precision", "spec_method", "disagg", "isl", "osl", "benchmark_type")
}

func (r Row) point() string {
	return r.curve() + r.Key("prefill_tp", "prefill_ep", "decode_tp", "conc", "offload_mode", "recipe_fingerprint")
}

// API keeps the runs that were published to it, and answers as the API
// does: by display name, with no other filter, and always compressed.
type API struct {
	URL string

	mu       sync.Mutex
	Models   map[string][]any // the keys that each display name stands for
	PerPoint bool             // the newest row wins for each point, as until June 2026, not for each curve
	Rows     []Row            // oldest first; an inherited row stands again under each later curve_date
	Evals    []Row
	Commits  []Row
	Requests []string
	Faults   []http.HandlerFunc // each answers one request in the API's place
	Down     string             // a path that always fails
}

// New serves an API that has no results yet, on loopback.
func New(t testing.TB) *API {
	f := &API{Models: map[string][]any{"DeepSeek-R1-0528": {"dsr1"}, "gpt-oss-120b": {"gptoss120b"}, "GLM-5": {"glm5", "glm5.1"}, "New-Model": {"newmodel"}}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.URL = server.URL + "/api/v1"
	return f
}

// Change lets do read or set the fields while requests may be under way.
func (f *API) Change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// RunPage is the address of a run.
func RunPage(id int) string {
	return fmt.Sprintf("https://github.com/org/repo/actions/runs/%d/attempts/1", id)
}

// Publish adds the rows of a run.
func (f *API) Publish(run int, date string, rows ...Row) {
	f.Change(func() {
		for _, r := range rows {
			f.Rows = append(f.Rows, r.With(Row{"id": fmt.Sprint(len(f.Rows)), "workflow_run_id": "7", "date": date, "curve_date": date,
				"run_url": RunPage(run), "run_started_at": date + " 01:19:30+00"}))
		}
		f.Commits = append(f.Commits, Row{"date": date, "workflow_run_id": run, "head_ref": fmt.Sprintf("c0ffee%d", run)})
	})
}

// Inherit carries the rows so far into a later curve, as an append-only run does.
func (f *API) Inherit(date string) {
	f.Change(func() {
		for _, r := range f.Rows {
			f.Rows = append(f.Rows, r.With(Row{"curve_date": date}))
		}
	})
}

// Count returns the number of requests so far.
func (f *API) Count() (n int) {
	f.Change(func() { n = len(f.Requests) })
	return n
}

func (f *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Requests = append(f.Requests, r.URL.String())
	if len(f.Faults) > 0 {
		fault := f.Faults[0]
		f.Faults = f.Faults[1:]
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

func filter(rows []Row, keep func(Row) bool) []Row {
	return slices.DeleteFunc(append([]Row{}, rows...), func(r Row) bool { return !keep(r) })
}

func (f *API) answer(path string, query func(string) string) (int, any) {
	keys, known := f.Models[query("model")]
	rows := filter(f.Rows, func(r Row) bool { return slices.Contains(keys, r["model"]) })
	switch {
	case path == f.Down:
		return http.StatusInternalServerError, Row{"error": "Internal server error"}
	case path == "evaluations":
		return http.StatusOK, append([]Row{}, f.Evals...)
	case path == "workflow-info":
		return http.StatusOK, Row{"changelogs": filter(f.Commits, func(r Row) bool { return r["date"] == query("date") })}
	case !known:
		return http.StatusBadRequest, Row{"error": "Unknown model"}
	case path == "benchmarks":
		return http.StatusOK, f.latest(filter(rows, func(r Row) bool { return query("date") == "" || r["curve_date"].(string) <= query("date") }))
	case query("benchmarkType") != "":
		return http.StatusOK, filter(rows, func(r Row) bool { return r["benchmark_type"] == query("benchmarkType") })
	case query("isl") == "" || query("osl") == "":
		return http.StatusBadRequest, Row{"error": "model, isl, and osl are required"}
	}
	return http.StatusOK, filter(rows, func(r Row) bool { return r.Key("isl", "osl") == query("isl")+"|"+query("osl")+"|" })
}

func (f *API) latest(rows []Row) []Row {
	group := Row.curve
	if f.PerPoint {
		group = Row.point
	}
	newest := map[string]any{}
	for _, r := range rows {
		newest[group(r)] = r["curve_date"]
	}
	return filter(rows, func(r Row) bool { return r["curve_date"] == newest[group(r)] })
}
