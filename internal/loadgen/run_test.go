package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"nightjar/internal/demo/simulated"
	"nightjar/internal/input"
	"nightjar/policies"
)

var small = Workload{ISL: 20, OSL: 4, Requests: 8}

func TestClosedLoopKeepsItsConcurrency(t *testing.T) {
	// No request is answered until four are in flight.
	var waves [2]sync.WaitGroup
	waves[0].Add(4)
	waves[1].Add(4)
	f := &fake{answer: func(_ http.ResponseWriter, _ asked, nth int) bool {
		if nth > 0 {
			waves[(nth-1)/4].Done()
			waves[(nth-1)/4].Wait()
		}
		return false
	}}
	var last Progress
	r := mustRun(t, Config{Server: f.start(t), Workload: small, Concurrency: 4, Progress: func(p Progress) { last = p }})
	if r.Completed != 8 || r.PeakRequests != 4 || !f.requests()[0].IgnoreEOS || last != (Progress{Done: 8, Total: 8}) {
		t.Errorf("%d completed, %d at most, progress %+v", r.Completed, r.PeakRequests, last)
	}
}

func TestOpenLoopChargesTheQueue(t *testing.T) {
	// All eight are due within 8 ms, and one is served every 30 ms.
	r := mustRun(t, Config{Server: simulate(t, simulated.Options{TTFT: 30 * ms}), Workload: small, Concurrency: 1, Rate: 1000})
	if got := r.Latency[policies.TTFT][policies.P99]; got < 200*ms || r.PeakRequests != 1 {
		t.Errorf("p99 TTFT is %s with %d in flight; the wait is missing", got, r.PeakRequests)
	}
}

func TestOpenLoopDoesNotWaitForAnswers(t *testing.T) {
	var all sync.WaitGroup
	all.Add(8)
	f := &fake{answer: func(_ http.ResponseWriter, _ asked, nth int) bool {
		if nth > 0 {
			all.Done()
			all.Wait()
		}
		return false
	}}
	if r := mustRun(t, Config{Server: f.start(t), Workload: small, Rate: 100}); r.PeakRequests != 8 || r.Duration < 80*ms {
		t.Errorf("%d in flight, over %s", r.PeakRequests, r.Duration)
	}
}

func TestFaultyServerGivesNoMeasurement(t *testing.T) {
	const probes = 1
	for name, c := range map[string]struct {
		options simulated.Options
		server  Server
		want    error
	}{
		"hangs":                    {simulated.Options{Faults: simulated.Faults{HangAfter: probes + 4}}, Server{Stall: 300 * ms}, ErrHung},
		"drips for ever":           {simulated.Options{TPOT: 200 * ms}, Server{Timeout: 300 * ms}, ErrHung},
		"dies":                     {simulated.Options{Faults: simulated.Faults{DieAfter: probes + 4}}, Server{}, ErrUnreachable},
		"dies on the last request": {simulated.Options{Faults: simulated.Faults{DieAfter: probes + 7}}, Server{}, ErrUnreachable},
		"never loads":              {simulated.Options{Faults: simulated.Faults{NeverReady: true}}, Server{}, ErrRefused},
		"wants a key":              {simulated.Options{APIKey: "k"}, Server{}, ErrRefused},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.server.URL = simulate(t, c.options).URL
			r, err := Run(t.Context(), Config{Server: c.server, Workload: small, Concurrency: 2})
			if !errors.Is(err, c.want) || len(r.Metrics(1)) > 0 || r.Failed == 0 || r.Completed+r.Failed != 8 {
				t.Errorf("got %v, %d completed, %d failed, metrics %v", err, r.Completed, r.Failed, r.Metrics(1))
			}
		})
	}
}

func TestQueueingIsNotAStall(t *testing.T) {
	// One slot: the last request waits for over a second while the others stream.
	server := simulate(t, simulated.Options{Slots: 1})
	server.Stall = time.Second
	r := mustRun(t, Config{Server: server, Workload: Workload{ISL: 4, OSL: 100, Requests: 8}, Concurrency: 8})
	if got := r.Latency[policies.TTFT][policies.P99]; got < server.Stall {
		t.Errorf("the longest wait was only %s", got)
	}
}

func TestFailedRequestsAreCountedAndLeftOut(t *testing.T) {
	f := &fake{answer: func(w http.ResponseWriter, _ asked, nth int) bool {
		switch nth {
		case 1:
			http.Error(w, `{"error":{"message":"too\nbusy"}}`, http.StatusTooManyRequests)
		case 2:
			flush(w, token("a"), finish("length"), done)
		case 3:
			flush(w, token("a"))
			panic(http.ErrAbortHandler)
		case 4:
			flush(w, token("a"), token("b"), finish("stop"), counts(20, 2), done)
		}
		return nth >= 1 && nth <= 4
	}}
	r := mustRun(t, Config{Server: f.start(t), Workload: small, Concurrency: 1})
	want := map[string]int{"HTTP 429: too busy": 1, string(errNoUsage): 1, string(errBroken): 1}
	if r.Completed != 5 || r.OutputTokens != 4*4+2 || r.Metrics(1)[policies.ErrorRate] != 3.0/8 || fmt.Sprint(r.Errors) != fmt.Sprint(want) ||
		!warned(r, "3 of 8 requests failed") || !warned(r, "1 of 5 outputs were shorter") {
		t.Errorf("got %+v", r)
	}
}

func TestStrictServerWithoutUsage(t *testing.T) {
	f := &fake{answer: func(w http.ResponseWriter, a asked, _ int) bool {
		for _, field := range []string{"ignore_eos", "stream_options"} {
			if strings.Contains(a.body, field) {
				http.Error(w, `{"message":"unknown field `+field+`"}`, http.StatusBadRequest)
				return true
			}
		}
		flush(w, token("a"), token("b"), token("c"), finish("stop"))
		return true
	}}
	if r := mustRun(t, Config{Server: f.start(t), Workload: small, Concurrency: 2}); r.Failed > 0 || r.OutputTokens != 8*3 || !warned(r, "no token counts") {
		t.Errorf("got %+v", r)
	}
}

func TestFieldsQuotedInARefusalAreStillSent(t *testing.T) {
	f := &fake{
		others: func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"tokens": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]}`)
		},
		answer: func(w http.ResponseWriter, a asked, _ int) bool {
			ids := a.Prompt[0] == '['
			if ids {
				http.Error(w, fmt.Sprintf(`{"error": %q}`, "the prompt must be text, input: "+a.body), http.StatusBadRequest)
			}
			return ids
		},
	}
	mustRun(t, Config{Server: f.start(t), Workload: small, Concurrency: 1})
	if a := f.requests()[0]; !a.IgnoreEOS || !strings.Contains(a.body, "include_usage") {
		t.Errorf("asked %s", a.body)
	}
}

// The generator is made slow, which no speed of the machine can undo.
func TestAGeneratorThatFallsBehindSaysSo(t *testing.T) {
	cfg := Config{Server: new(fake).start(t), Workload: small, Rate: 1000}
	s, requests, err := prepare(t.Context(), cfg, Dataset{})
	if err != nil {
		t.Fatal(err)
	}
	next := requests(diceFor(cfg, measuring), small.Requests)
	l := newLoad(cfg, s, measuring, small.Requests, func(i int) request {
		time.Sleep(40 * ms)
		return next(i)
	})
	l.due = make([]time.Duration, l.total)
	if err := l.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	var r Result
	l.count(&r)
	l.measure(&r)
	if r.Completed != small.Requests || !warned(r, "the load generator was saturated") {
		t.Errorf("%d completed, with the warnings %q", r.Completed, r.Warnings)
	}
}

func TestServerThatOverruns(t *testing.T) {
	f := &fake{answer: func(w http.ResponseWriter, _ asked, nth int) bool {
		switch nth {
		case 1:
			w.Header().Set("Padding", strings.Repeat("x", maxReply))
		case 2:
			flush(w, token("a"), finish("stop"), counts(20, 40), done)
		}
		return nth == 2
	}}
	if r := mustRun(t, Config{Server: f.start(t), Workload: small, Concurrency: 1}); r.Failed != 1 || r.OutputTokens != 40+6*4 || !warned(r, "1 of 7 outputs were longer") {
		t.Errorf("got %+v", r)
	}
}

func TestIdleConnectionClosedByTheServer(t *testing.T) {
	server := httptest.NewUnstartedServer(new(fake))
	server.Config.ConnState = closeWhenIdle
	server.Start()
	defer server.Close()
	if r := mustRun(t, Config{Server: Server{URL: server.URL}, Workload: small, Concurrency: 1}); r.Failed > 0 {
		t.Errorf("failures: %v", r.Errors)
	}
}

func closeWhenIdle(conn net.Conn, state http.ConnState) {
	if state == http.StateIdle {
		conn.Close()
	}
}

func TestAPIKeyIsSentAndNeverShown(t *testing.T) {
	const key = "sk-made-up"
	t.Setenv("TEST_KEY", key+"\n")
	f := &fake{answer: func(w http.ResponseWriter, a asked, _ int) bool {
		http.Error(w, "cannot serve "+a.authorization, http.StatusInternalServerError)
		return true
	}}
	cfg := Config{Server: f.start(t), Workload: small, Concurrency: 1}
	cfg.APIKeyEnv = "TEST_KEY"
	if _, err := Run(t.Context(), cfg); f.requests()[0].authorization != "Bearer "+key || !strings.HasSuffix(fmt.Sprint(err), "Bearer [key]") {
		t.Errorf("sent %q, got %v", f.requests()[0].authorization, err)
	}
	for _, server := range []Server{{URL: cfg.URL, APIKeyEnv: key}, {URL: strings.Replace(cfg.URL, "//", "//me:"+key+"@", 1)}} {
		if _, err := newClient(server); !input.IsError(err) || strings.Contains(err.Error(), key) {
			t.Errorf("got %v", err)
		}
	}
}

func TestURLSpellings(t *testing.T) {
	for _, text := range []string{"http://host:1/llm", "host:1/llm/", " HTTP://host:1/llm/v1/ ", "http://host:1/llm/v1/chat/completions"} {
		if c, err := newClient(Server{URL: text}); err != nil || c.root.String() != "http://host:1/llm" {
			t.Errorf("%q gave %v, %v", text, c, err)
		}
	}
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	server := httptest.NewUnstartedServer(new(fake))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if _, err := Run(t.Context(), Config{Server: Server{URL: server.URL}, Workload: small, Concurrency: 1}); !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestCancelStopsStreams(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := simulate(t, simulated.Options{Faults: simulated.Faults{HangAfter: 1}})
	if _, err := Run(ctx, Config{Server: server, Workload: small, Concurrency: 2, Progress: func(Progress) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestHeavyLoadIsSkimmed(t *testing.T) {
	if !canBatchReads {
		t.Skip("skipped: needs Linux")
	}
	const streams = 4 * sampledStreams
	for _, everyChunk := range []bool{false, true} {
		var skimmed atomic.Int64
		engine := simulated.New(simulated.Options{TTFT: 20 * ms, TPOT: 5 * ms})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if dump, _ := httputil.DumpRequest(r, true); r.Close && strings.Contains(string(dump), `"max_tokens":20,`) {
				skimmed.Add(1)
			}
			engine.ServeHTTP(w, r)
		}))
		r := mustRun(t, Config{Server: Server{URL: server.URL}, Workload: Workload{ISL: 8, OSL: 20, Requests: 2 * streams}, Concurrency: streams, EveryChunk: everyChunk})
		server.Close()
		want := map[bool]int64{false: 2 * streams * 3 / 4}[everyChunk]
		if e2el := r.Latency[policies.E2EL][policies.Median]; skimmed.Load() != want || r.OutputTokens != 2*streams*20 || e2el < 110*ms || len(r.Latency[policies.ITL]) == 0 {
			t.Errorf("%d skimmed, want %d; %d tokens; median E2EL %s", skimmed.Load(), want, r.OutputTokens, e2el)
		}
	}
}

func TestBatchingSocketStillShowsLife(t *testing.T) {
	l := connection{}
	var err error
	if l.client, err = newClient(simulate(t, simulated.Options{TPOT: 20 * ms})); err != nil {
		t.Fatal(err)
	}
	defer l.close()
	s := &session{client: l.client}
	reply := stream{maxWait: 50 * ms, pulse: new(pulse)}
	// The stream would last 20 s, and not fill the socket's buffer in one.
	err = l.exchange(t.Context(), s.wire(request{prompt: s.prompt("a"), osl: 1000, hangUp: true}), &reply, time.Second)
	if !errors.Is(err, ErrHung) || reply.pulse.chunks.Load() < 2 {
		t.Errorf("got %v after %d chunks", err, reply.pulse.chunks.Load())
	}
}

func TestGreedyTellsGarbageApart(t *testing.T) {
	answers := func(o simulated.Options, api API) []string {
		o.Speed = 1000
		got, err := Greedy(t.Context(), simulate(t, o), api)
		if err != nil || len(got) != len(smokePrompts) || len(got[0]) != smokeOSL {
			t.Fatalf("got %q, %v", got, err)
		}
		return got
	}
	for _, api := range []API{"", Chat} {
		control := answers(simulated.Options{}, api)
		if !slices.Equal(control, answers(simulated.Options{Slots: 8}, api)) || slices.Equal(control, answers(simulated.Options{Faults: simulated.Faults{Garbage: true}}, api)) {
			t.Errorf("%s: only garbage should differ from %q", api, control)
		}
	}
	if got, err := Greedy(t.Context(), simulate(t, simulated.Options{APIKey: "k"}), Chat); err != nil || !slices.Equal(got, make([]string, len(smokePrompts))) {
		t.Errorf("a server that refuses gave %q, %v", got, err)
	}
}
