package web

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"nightjar/agent"
	"nightjar/internal/test/storetest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// site is a dashboard over a store that a test fills by hand. No loop runs.
type site struct {
	*Server
	t     testing.TB
	store *store.Store
}

var (
	quiet   = slog.New(slog.DiscardHandler)
	morning = storetest.Start.Add(6*time.Hour + 50*time.Minute)
)

func newSite(t testing.TB) *site {
	db, cfg := storetest.Open(t, t.TempDir()), policies.Default()
	cfg.Repo = "https://github.example.com/lab/recipes.git"
	s := &site{New(agent.New(agent.Parts{Store: db, Config: cfg}), Settings{Config: cfg, State: t.TempDir(), Token: token, Scheduled: true}, quiet), t, db}
	return s.at(morning)
}

func (s *site) at(now time.Time) *site {
	s.now = func() time.Time { return now }
	return s
}

func (s *site) night(started time.Time, stories ...storetest.Story) *site {
	var attempts []store.Evidence
	for _, story := range stories {
		attempts = append(attempts, story.Evidence())
	}
	storetest.Night(s.t, s.store, started, attempts...)
	return s
}

// do makes a request as a program with the token would. Headers are names and values in turn.
func (s *site) do(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://127.0.0.1:7453"+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func (s *site) get(path string) string {
	s.t.Helper()
	w := s.do(http.MethodGet, path, "")
	body, _ := io.ReadAll(w.Body)
	if w.Code != http.StatusOK {
		s.t.Fatalf("GET %s: status %d\n%s", path, w.Code, body)
	}
	return string(body)
}

func wantAll(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

func set(name, value string) tuner.Change { return tuner.Change{Set: map[string]string{name: value}} }

var bump = tuner.Change{Image: "lmsysorg/sglang:v0.5.9"}

// ordinary has attempts 1 and 2 in review, 3 mixed, 4 and 5 rejected, and 6 failed.
func ordinary(t testing.TB) *site {
	return newSite(t).night(storetest.Start,
		storetest.Story{Key: "gptoss-fp4-b200-vllm", Gain: 0.031, Change: set("async-scheduling", tuner.On)},
		storetest.Story{Gain: 0.084},
		storetest.Story{Key: "kimik2-fp4-mi355x-sglang", State: store.Judged, Gain: 0.052, Mixed: true, Change: bump},
		storetest.Story{Key: "qwen3-fp8-h100-sglang", Reason: store.ReasonRegressed, Gain: -0.064, Change: bump},
		storetest.Story{Key: "llama70b-fp8-h200-vllm", Reason: store.ReasonNoGain, Gain: 0.001, Change: set("max-num-batched-tokens", "16384")},
		storetest.Story{Key: "dsr1-fp4-b200-sglang-mtp", Reason: store.ReasonIncompatible, Change: set("cuda-graph-max-bs", "512")},
	)
}

func running(t testing.TB) *site {
	s := newSite(t).night(storetest.Start,
		storetest.Story{Key: "qwen3-fp8-h100-sglang", Reason: store.ReasonNoGain, Gain: 0.002},
		storetest.Story{State: store.Measuring, Gain: 0.04},
		storetest.Story{Key: "gptoss-fp4-b200-vllm", State: store.Measuring, Gain: -0.003, Change: bump},
	)
	return s.at(storetest.Start.Add(130 * time.Minute))
}

func failed(t testing.TB) *site {
	stuck := storetest.Story{State: store.Judged, Gain: 0.03}.Evidence()
	stuck.Attempt.Trouble = &store.Trouble{Error: "GitHub answered 502 Bad Gateway", Times: 3}
	s := newSite(t)
	storetest.Night(t, s.store, storetest.Start, storetest.Story{Key: "qwen3-fp8-h100-sglang", Reason: store.ReasonIncompatible}.Evidence(), stuck)
	s.do(http.MethodPost, "/pause", "")
	return s
}

// crowded has the history of one recipe in attempts 1 to 24, and then a night of 60.
func crowded(t testing.TB) *site {
	s, level := newSite(t), 1.0
	for n := range 24 {
		at := storetest.Start.AddDate(0, 0, 3*(n-24))
		story := storetest.Nth(n, at)
		story.Key, story.Level = "dsr1-fp8-h200-sglang", level
		if s.night(at, story); story.State == store.Merged {
			level *= 1 + story.Gain*0.7
		}
	}
	var stories []storetest.Story
	for n := range 60 {
		story := storetest.Nth(n+1, storetest.Start)
		if story.State == store.Merged && n > 10 {
			story.State = store.InReview
		}
		stories = append(stories, story)
	}
	stories[15].Key += "-disaggregated-with-a-name-so-long-that-it-cannot-fit-on-one-line-of-a-narrow-window"
	return s.night(storetest.Start, stories...)
}

// loop runs the agent until it has made a pass.
func (s *site) loop() {
	ctx, stop := context.WithCancel(s.t.Context())
	go func() {
		defer stop()
		for s.agent.Pulse().Ended.IsZero() {
			time.Sleep(time.Millisecond)
		}
	}()
	s.agent.Serve(ctx)
}
