package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/agent"
	"nightjar/agent/plan"
	"nightjar/internal/test/storetest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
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
	t.Cleanup(s.close)
	// There is no repository, so what would come from it is made up.
	s.plan.work = planner(func(context.Context, []tuner.Key) (plan.Plan, error) { return madeUpPlan, nil })
	s.catalogue.work = func(context.Context) (catalogue, error) {
		return catalogue{"glm5-fp8-b200-sglang": "zai-org/GLM-5-FP8 · sglang · b200 · 10 points"}, nil
	}
	s.at(morning).plan.get(s.Server)
	s.catalogue.get(s.Server)
	s.background.tasks.Wait()
	return s
}

var madeUpPlan = plan.Plan{
	Branch: "main", Base: "5d41402abc4b2a76b9719d911017c592ae2f7c1b",
	Proposals: []plan.Proposal{{
		Proposal: cost.Proposal{
			Recipes: []tuner.Recipe{{Key: "glm5-fp8-b200-sglang"}}, Change: bump,
			Reasons: []string{"3 versions behind", "last attempted 9 days ago"},
		},
		Kind: store.KindChange, Spend: store.Spend{GPUHours: 15.9, Measurements: 60}, Nights: 1,
		Cautions: []string{"The new image renames two flags of this recipe."},
	}, {
		Proposal: cost.Proposal{
			Recipes: []tuner.Recipe{{Key: "glm5-fp8-b200-sglang"}}, Reasons: []string{"2 knobs to search"},
			Knobs: []knobs.Knob{{Name: "chunked-prefill-size"}, {Name: "max-running-requests"}},
		},
		Kind: store.KindSearch, Spend: store.Spend{Measurements: 140}, Nights: 2, Guessed: true,
	}},
	Skipped: []plan.Skip{{Key: "glm5-fp8-b200-sglang", Why: "the move to v0.5.8.post1 regressed, and the recipe has not changed since"}},
}

// kinds has a bisection, a change of layout, a drift, a cancelled attempt, a check and a gain in capacity.
func kinds(t testing.TB) *site {
	bisected := storetest.Story{Gain: 0.021, Change: tuner.Change{Image: "lmsysorg/sglang:v0.5.20"}}.Evidence()
	a := bisected.Attempt
	b := store.Bisection{
		Key: a.Keys[0], Why: "The harm begins with v0.5.21.", Finding: &store.Finding{LastGood: 12, FirstBad: 13, Rounds: 2},
		Harm: &bisect.Harm{Points: []tuner.PointID{a.Subjects[0].Recipe.Points[4].ID()}, Metric: policies.Throughput},
	}
	for n := range 24 {
		image := store.BisectedImage{Image: fmt.Sprint("lmsysorg/sglang:v0.5.", n+8), Standing: store.ImageGood}
		gain := policies.Fraction(0.002 * float64(n))
		if n >= 13 {
			image.Standing, gain = store.ImageBad, -0.14
		}
		if slices.Contains([]int{0, 11, 12, 13, 14, 17, 23}, n) {
			image.Launches, image.Gain = 1, &gain
		}
		b.Images = append(b.Images, image)
	}
	b.Images[14].Standing, b.Images[14].Note, b.Images[14].Gain = store.ImageBroken, "The server exited before it was ready.", nil
	a.Kind, a.Bisections = store.KindBisect, []store.Bisection{b}

	paired := storetest.Story{Key: "gptoss-fp4-b200-vllm", Gain: 0.11, Change: set("tp", "4")}.Evidence()
	paired.Attempt.Latest().Losses = []string{"Prompts of over 8192 tokens are refused."}
	j := paired.Attempt.Latest().Trials[0].Judgement
	j.Points = j.Points[:5]
	for i, p := range j.Points {
		p.Point.Conc, p.Point.Workers.TP = p.Point.Conc/2, 4
		j.Points[i].Partner = &p.Point
	}
	j.Lost = []tuner.Unpaired{{Point: j.Points[0].Point, Metrics: j.Points[0].Control}}
	j.Added = []tuner.Unpaired{{Point: *j.Points[4].Partner, Metrics: j.Points[4].Candidate}}
	j.Points = j.Points[1:4]

	drift := storetest.Story{Key: "qwen3-fp8-h100-sglang", Reason: store.ReasonBaselineDrift}.Evidence()
	drift.Attempt.Ending.Detail = longReason
	cancelled := storetest.Story{Key: "kimik2-fp4-mi355x-sglang", Reason: store.ReasonCancelled}.Evidence()
	cancelled.Jobs[0].Stopping = true
	cancelled.Attempt.Ending.Detail, cancelled.Attempt.Ending.Excerpt = "Cancelled by the dashboard.", ""
	check := storetest.Story{Key: "llama70b-fp8-h200-vllm", State: store.Checked, Gain: 0.03}.Evidence()
	check.Attempt.Kind, check.Attempt.Head = store.KindCheck, "c0ffee0123456789"
	log := filepath.Join(t.TempDir(), string(check.Jobs[0].Key), "control.log")
	check.Jobs[0].Status.Launches[0].Log = log
	text := strings.Repeat("INFO Loading weights from /models/llama70b/model-00001-of-00030.safetensors\n", 5)
	if err := errors.Join(os.Mkdir(filepath.Dir(log), 0o700), os.WriteFile(log, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}

	capacity := storetest.Story{Key: "glm5-fp8-b200-sglang", Gain: 0.12, Points: []tuner.Point{j.Lost[0].Point}}.Evidence()
	j = capacity.Attempt.Latest().Trials[0].Judgement
	j.Objective = policies.Capacity
	maps.Copy(j.Points[0].Control, tuner.Metrics{policies.Capacity: 300, policies.PassingLoad: 48, policies.FailingLoad: 56})
	maps.Copy(j.Points[0].Candidate, tuner.Metrics{policies.Capacity: 336, policies.PassingLoad: 64})
	for _, job := range capacity.Jobs {
		job.Capacity = true
		for _, l := range job.Status.Launches {
			l.Measurements[0].Metrics[policies.Capacity] = 6 * l.Measurements[0].Metrics[policies.Throughput]
		}
	}

	s := newSite(t)
	night := storetest.Night(t, s.store, storetest.Start, bisected, paired, drift, cancelled, check, capacity)
	night.Notes = []string{"Branch nightjar/dsr1-q7w2 belongs to no attempt in this state folder; merge it, or close its pull request."}
	if err := s.store.Update(func(tx *store.Tx) error { tx.PutNight(night); return nil }); err != nil {
		t.Fatal(err)
	}
	return s
}

const longReason = "The control is 9.1% below the official results over 10 points, beyond the tolerance of 5%. " +
	"A second launch on another node agreed with the first, so the cluster is likelier at fault than the launch."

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
