package main

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"nightjar/internal/demo/simulated"
	"nightjar/internal/results"
	"nightjar/policies"
	"nightjar/tuner"
)

func benchAgainst(t *testing.T, o simulated.Options, flags string) (status int, stdout, stderr string) {
	o.Speed = 1000
	server := httptest.NewServer(simulated.New(o))
	defer server.Close()
	var out, errs bytes.Buffer
	status = execute(t.Context(), strings.Fields("bench --url "+server.URL+" --isl 1k --osl 4 --concurrency 2 "+flags), &out, &errs)
	return status, out.String(), errs.String()
}

func TestBenchWritesAServingResult(t *testing.T) {
	status, stdout, stderr := benchAgainst(t, simulated.Options{}, "--json --api Chat")
	row, err := results.Serving([]byte(stdout), tuner.Point{Workers: tuner.Workers{TP: 1}})
	metrics := row.Metrics
	if status != 0 || err != nil || metrics[policies.Throughput] <= 0 || !strings.Contains(stdout, `"total_input_tokens": 20480`) {
		t.Errorf("status %d, %v\n%s%s", status, err, stdout, stderr)
	}
}

func TestBenchPrintsATable(t *testing.T) {
	status, stdout, stderr := benchAgainst(t, simulated.Options{}, "--requests 3 --limit ttft=1h")
	for _, want := range []string{"3 completed, 0 failed", "(whole server)", "(3 within the limits)", "\nTPOT "} {
		if status != 0 || !strings.Contains(stdout, want) {
			t.Errorf("status %d, and no %q in\n%s%s", status, want, stdout, stderr)
		}
	}
}

func TestBenchGivesNoFiguresForAHungServer(t *testing.T) {
	status, stdout, stderr := benchAgainst(t, simulated.Options{Faults: simulated.Faults{HangAfter: 6}}, "--json --stall 300ms")
	var result struct {
		Failed     int
		Throughput *float64 `json:"output_throughput"`
	}
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != 1 || result.Failed == 0 || result.Throughput != nil || !strings.Contains(stderr, "the server hung") {
		t.Errorf("status %d, %v\n%s%s", status, err, stdout, stderr)
	}
}

func TestBenchFindsCapacityOrSaysWhyNot(t *testing.T) {
	status, stdout, stderr := benchAgainst(t, simulated.Options{}, "--capacity --requests 2 --limit p99_ttft=1h")
	if status != 0 || !strings.Contains(stdout, "lower bound, since no load up to 32 requests in flight") {
		t.Errorf("status %d\n%s%s", status, stdout, stderr)
	}
	for flags, want := range map[string]string{"--limit p99_ttft=1ns": "no load keeps the limits", "--limit ttft=1s": "needs a statistic"} {
		if status, _, stderr := benchAgainst(t, simulated.Options{}, "--capacity --requests 2 "+flags); status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %s", flags, status, stderr)
		}
	}
}
