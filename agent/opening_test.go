package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

// rememberedRig is slotsRig on four points and an image, after a calibration. Image 2 loses 15%.
// Speed scales the whole cluster.
func rememberedRig(t *testing.T) (r *agenttest.Rig, speed *float64) {
	t.Helper()
	t.Parallel()
	recipe := strings.Replace(agenttest.Recipe, "[4, 16, 64]", "[4, 16, 32, 64]", 1) + "image: registry.test/server:1\n"
	recipe = strings.Replace(recipe, "serve: server", `serve: run "$IMAGE"`, 1)
	r = agenttest.New(t, "", map[string]string{"recipes/a.yaml": recipe})
	speed = new(1.0)
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		gain := map[string]float64{"16": 0.1, "4": -0.15, "5": -0.15}[s.Args["slots"]]
		if s.Args["slots"] == "32" {
			gain = map[bool]float64{true: -0.15, false: 0.15}[s.Point.Conc == 4]
		}
		if strings.HasSuffix(s.Image, ":2") {
			gain = -0.15
		}
		return *speed * (1 + gain)
	}
	r.Submit(store.Request{Action: store.ActionRun, Keys: []tuner.Key{"a"}, Calibrate: true})
	r.Finish()
	return r, speed
}

func TestTheCandidateGoesFirstAndRoundsAlternate(t *testing.T) {
	r := slotsRig(t, "", "a")
	r.Try(winning, "a")
	if runs := r.Cluster.Runs; len(runs) != 3 || !runs[0].InTurn || runs[0].Launches[0].Points[0].Conc != 4 {
		t.Fatalf("%d jobs, the first being %+v; want three rounds, from the lightest point", len(runs), runs[0].Job)
	}
	for i, run := range r.Cluster.Runs {
		want := []tuner.Arm{tuner.Candidate, tuner.Control}[i%2]
		if l := run.Launches; len(l) != 2 || l[0].Arm != want || len(l[0].Requests) > 0 {
			t.Errorf("round %d is %+v; want both arms at full length, the %s first", i+1, l, want)
		}
	}
}

func TestARememberedControlEndsALoserEarly(t *testing.T) {
	r, _ := rememberedRig(t)
	for _, tt := range []struct {
		change       tuner.Change
		measurements int
	}{{losing, 2}, {idle, 4}} {
		a := r.Expect(r.Try(tt.change, "a").Attempt.ID, store.Closed, store.ReasonNoGain).Attempt
		if a.Measurements != tt.measurements || a.Summary().Verdict != tuner.Inconclusive {
			t.Errorf("%s took %d measurements, want %d: %s", tt.change, a.Measurements, tt.measurements, a.Ending.Detail)
		}
	}
}

func TestAnOldControlStopsOneClearLoserAndNothingElse(t *testing.T) {
	r, _ := rememberedRig(t)
	r.Pass(24 * time.Hour)
	if a := r.Try(idle, "a").Attempt; a.Summary().Rounds == 0 {
		t.Errorf("yesterday's control ended a trial: %s", a.Ending.Detail)
	}
	r.Pass(24 * time.Hour)
	r.Expect(r.Try(losing, "a").Attempt.ID, store.Closed, store.ReasonNoGain)
	r.Expect(r.Try(agenttest.Set("slots", "5"), "a").Attempt.ID, store.Closed, store.ReasonRegressed)
}

func TestARememberedControlWinsNothing(t *testing.T) {
	r, speed := rememberedRig(t)
	*speed = 1.04
	if a := r.Expect(r.Try(idle, "a").Attempt.ID, store.Closed, store.ReasonNoGain).Attempt; a.Summary().Rounds == 0 {
		t.Errorf("no fresh control ran: %s", a.Ending.Detail)
	}
}

func TestAChangeThatLosesAtOneEndIsStillNarrowed(t *testing.T) {
	r, _ := rememberedRig(t)
	a := r.Expect(r.Try(agenttest.Set("slots", "32"), "a").Attempt.ID, store.InReview, "").Attempt
	notes := a.Latest().Trials[0].Judgement.Notes
	if !slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "divide its risk") }) {
		t.Errorf("the second candidate has the whole risk: %q", notes)
	}
}

func TestABumpsLossIsConfirmedOnThePointsThatShowedIt(t *testing.T) {
	r, _ := rememberedRig(t)
	e := r.Try(tuner.Change{Image: "registry.test/server:2"}, "a")
	j := r.Expect(e.Attempt.ID, store.Closed, store.ReasonRegressed).Attempt.Candidates[0].Trials[0].Judgement
	if j.Verdict != tuner.Regressed || j.Rounds < 2 || len(j.Points) != 2 {
		t.Errorf("%s after %d rounds on %d points: %s", j.Verdict, j.Rounds, len(j.Points), j.Why)
	}
}

func TestABumpOnASlowedClusterStartsAfresh(t *testing.T) {
	r, speed := rememberedRig(t)
	r.Configure("official: {tolerance: 30%}")
	*speed = 0.85
	e := r.Try(tuner.Change{Image: "registry.test/server:3"}, "a")
	trial := r.Expect(e.Attempt.ID, store.InReview, "").Attempt.Latest().Trials[0]
	if trial.From != 3 || len(trial.Judgement.Points) != 4 || trial.Judgement.Verdict != tuner.Equivalent {
		t.Errorf("from job %d, on %d points: %s", trial.From, len(trial.Judgement.Points), trial.Judgement.Why)
	}
}

func TestLaterRoundsOfAQuietRecipeAreShort(t *testing.T) {
	r, _ := rememberedRig(t)
	e := r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, "")
	for n, want := range [][]int{{0, 0, 0, 0}, {0, 112, 128, 192}} {
		for _, l := range e.Jobs[n].Launches {
			var got []int
			for _, p := range e.Jobs[n].Recipe.Points {
				got = append(got, l.Requests[p.ID()])
			}
			if !slices.Equal(got, want) {
				t.Errorf("in round %d the %s sends %v; want %v", n+1, l.Arm, got, want)
			}
		}
	}
}

func TestARetryOnASlowedClusterGetsAFreshControl(t *testing.T) {
	r, speed := rememberedRig(t)
	r.Configure("official: {tolerance: 30%}")
	*speed = 0.8
	stopped := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonNoGain).Attempt
	mentions(t, stopped.Ending.Detail, "retry")
	id := r.Ask(store.ActionRetry, stopped.ID).Attempt
	r.Finish()
	r.Expect(id, store.InReview, "")
}

func TestASearchsWinnerOutlivesAClusterThatSlows(t *testing.T) {
	r := tunedRig(t, "official: {tolerance: 30%}", "a")
	r.Submit(store.Request{Action: store.ActionRun, Keys: []tuner.Key{"a"}, Calibrate: true})
	r.Finish()
	speed := r.Cluster.Speed
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Purpose == tuner.ForProof {
			return 0.8 * speed(s)
		}
		return speed(s)
	}
	r.Expect(r.Night("a")[0].ID, store.InReview, "")
}

func TestAChangeIsNotNarrowedToWhereItGainsNextToNothing(t *testing.T) {
	t.Parallel()
	recipe := strings.Replace(agenttest.Recipe, "[4, 16, 64]", "[4, 16, 32, 64]", 1)
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": recipe})
	r.Cluster.Noise = 0.001
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Arm == tuner.Control {
			return 1
		}
		return map[int]float64{4: 1.005, 16: 0.9, 32: 1.3, 64: 0.9}[s.Point.Conc]
	}
	a := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonRegressed).Attempt
	if len(a.Candidates) != 1 || a.Summary().Verdict != tuner.Mixed {
		t.Errorf("%d candidates: %s", len(a.Candidates), a.Ending.Detail)
	}
}
