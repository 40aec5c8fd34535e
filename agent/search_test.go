package agent_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/search"
)

const tunedRecipe = agenttest.Recipe + `tune:
  slots: [8, 16, 32]
  chunk: [1, 2]
  banner: [false, true]
`

const tunedBest = "--set chunk=2 --set slots=16"

// tunedRig has a recipe on which chunk 2 pays only beside 16 slots, 32 slots
// run out of memory under load, and the banner does nothing.
func tunedRig(t *testing.T, settings string, keys ...string) *agenttest.Rig {
	t.Helper()
	t.Parallel()
	files := map[string]string{}
	for _, key := range keys {
		files["recipes/"+key+".yaml"] = strings.Replace(tunedRecipe, "args:\n", "image: toy:1\nargs:\n  chunk: 1\n", 1)
	}
	r := agenttest.New(t, settings, files)
	r.Cluster.PointTime = time.Minute
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		return 1 + map[string]float64{"16/1": 0.05, "16/2": 0.12, "8/2": -0.02, "32/1": 0.2, "32/2": 0.2}[s.Args["slots"]+"/"+s.Args["chunk"]]
	}
	r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		return crashIf(s.Args["slots"] == "32" && s.Point.Conc == 64, "torch.OutOfMemoryError: CUDA out of memory")
	}
	return r
}

func crashIf(fails bool, log string) *tuner.Failure {
	if !fails {
		return nil
	}
	return &tuner.Failure{Kind: tuner.Crashed, Detail: "The server exited with status 1.", Excerpt: "loading\n" + log + "\n"}
}

func pullText(t *testing.T, e store.Evidence) string {
	t.Helper()
	body, err := os.ReadFile(strings.TrimPrefix(e.Attempt.Summary().Pull.URL, "file://"))
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// wantReview checks that an attempt is in review with exactly that change.
func wantReview(t *testing.T, r *agenttest.Rig, id store.ID, change string) store.Evidence {
	t.Helper()
	e := r.Expect(id, store.InReview, "")
	if got := e.Attempt.Summary().Change.String(); got != change {
		t.Errorf("the pull request holds %q, want %q", got, change)
	}
	return e
}

func TestASearchProvesTheSmallestChangeOnFreshRounds(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 60}", "a")
	// Whatever a probe reads, it must not reach the verdict.
	truth := r.Cluster.Speed
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Purpose == tuner.ForSearch {
			return math.Pow(truth(s), 3)
		}
		return truth(s)
	}
	attempts := r.Night()
	if len(attempts) != 1 {
		t.Fatalf("%d attempts on one recipe", len(attempts))
	}
	e := wantReview(t, r, attempts[0].ID, tunedBest)
	s := e.Attempt.Summary()
	if math.Abs(float64(s.Gain.Value)-0.12) > 0.01 || s.Rounds != len(jobsFor(r.Cluster, tuner.ForProof)) || s.Measurements > 60 {
		t.Errorf("a gain of %v in %d rounds and %d measurements", s.Gain.Value, s.Rounds, s.Measurements)
	}
	wantWords(t, pullText(t, e), "A search of 3 knobs", "No other value of --banner earned a place.")
	if again := r.Night(); len(again) > 0 {
		t.Errorf("a recipe in review got another attempt: %+v", again)
	}
}

func TestASearchCarriesOnOverNightsAndRestarts(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 12}", "a")
	nights := 0
	for ; nights < 10 && (nights == 0 || r.Attempts()[0].State != store.InReview); nights++ {
		r.Start(tuner.Change{})
		for jobs := len(r.Cluster.Runs); r.LastNight().Night == nil || r.LastNight().Night.Ended.IsZero() || len(r.Cluster.Runs) == jobs; r.Restart() {
			before := len(r.Cluster.Runs)
			r.Until(func() bool {
				night := r.LastNight().Night
				return len(r.Cluster.Runs) > before || night != nil && !night.Ended.IsZero() && before > jobs
			})
		}
		if spent := r.LastNight().Night.Spent.Measurements; spent > 12 {
			t.Errorf("night %d made %d measurements", nights+1, spent)
		}
	}
	if attempts := r.Attempts(); len(attempts) != 1 || nights < 3 {
		t.Fatalf("%d attempts in %d nights", len(attempts), nights)
	}
	e := wantReview(t, r, r.Attempts()[0].ID, tunedBest)
	if len(e.Jobs) != len(r.Cluster.Runs) {
		t.Errorf("the attempt knows %d jobs, and the cluster ran %d", len(e.Jobs), len(r.Cluster.Runs))
	}
}

func TestASearchLeavesRoomForItsProof(t *testing.T) {
	// Each allows about 45 measurements, and nothing is known of their cost at first.
	for _, budget := range []string{"gpu_hours: 0.75", "attempt_gpu_hours: 0.75", "wall: 50m"} {
		t.Run(budget, func(t *testing.T) {
			r := tunedRig(t, "budget: {"+budget+"}", "a")
			r.Cluster.Noise = 0.008 // so that the search would go on
			e := r.Expect(r.Night()[0].ID, store.InReview, "")
			if s := e.Attempt.Summary(); s.Measurements > 50 || !strings.HasPrefix(budget, "wall") && r.Cluster.Cost() > 0.75 {
				t.Errorf("%d measurements took %v GPU-hours", s.Measurements, r.Cluster.Cost())
			}
		})
	}
}

func TestAFirstWaveLeavesRoomForALowEstimate(t *testing.T) {
	r := tunedRig(t, "budget: {gpu_hours: 0.11}", "a")
	// The official latencies promise a minute a point.
	r.Parts.Officials, r.Cluster.PointTime = published{6 * time.Second}, 80*time.Second
	r.Parts.Config.Official.Tolerance, r.Parts.Config.Runner.Kind = 100, policies.ActionsRunner
	r.Restart()
	r.Night()
	if len(r.Cluster.Runs) == 0 || r.Cluster.Runs[0].Cancelled || r.Cluster.Cost() > 0.11 {
		t.Errorf("%d jobs spent %v of 0.11 GPU-hours; want a first wave that runs to its end", len(r.Cluster.Runs), r.Cluster.Cost())
	}
}

func TestProbesThatTheClusterSpoilsAreChargedToTheSearch(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 54}", "a")
	launches, oom := 0, r.Cluster.Fail
	r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		if launches++; s.Purpose == tuner.ForSearch && s.Arm == tuner.Candidate && launches%4 == 0 {
			return crashIf(true, "OSError: [Errno 98] Address already in use")
		}
		return oom(s)
	}
	wantReview(t, r, r.Night()[0].ID, tunedBest)
}

func TestALongQueueMakesFewWideWaves(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 72, wall: 100h}", "a")
	r.Cluster.Queue = 5 * time.Hour
	wantReview(t, r, r.Night()[0].ID, tunedBest)
	if len(r.Cluster.Runs) > 8 || len(jobsFor(r.Cluster, tuner.ForCanary)) > 0 {
		t.Errorf("%d jobs, one after another", len(r.Cluster.Runs))
	}
}

func TestASearchThatFindsNothingIsNotRepeated(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 45}", "a")
	r.Cluster.Speed = nil
	e := r.Expect(r.Night()[0].ID, store.Closed, store.ReasonNoGain)
	wantWords(t, e.Attempt.Summary().Activity, "In ", "no change clearly reached the minimum gain of 1%.")
	if e.Attempt.Pull != nil || len(r.Night()) > 0 {
		t.Error("it opened a pull request, or searched again")
	}
}

func TestAWinIsTriedFirstOnASibling(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 45}", "a", "b")
	wantReview(t, r, r.Night("a")[0].ID, tunedBest)
	e := wantReview(t, r, r.Night("b")[0].ID, tunedBest)
	if first := e.Jobs[0].Probes[1].Change.String(); first != tunedBest {
		t.Errorf("after its control, the sibling tried %q", first)
	}
}

func TestNoRecipeStarves(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for key, gpus := range map[string]int{"cheap": 1, "dear": 8} {
		files["recipes/"+key+".yaml"] = strings.Replace(agenttest.Recipe, "gpus: 1", fmt.Sprint("gpus: ", gpus), 1) + "tune: {slots: [9]}\n"
	}
	r := agenttest.New(t, "budget: {measurements: 8}\nrecipes: {prefer: [cheap]}", files)
	var served []tuner.Key
	for night := range 2 {
		served = append(served, r.Night()[0].Recipes...)
		// The cheap recipe changes every day, so it could be tried every night.
		testenv.Commit(t, r.Repo, map[string]string{"recipes/cheap.yaml": files["recipes/cheap.yaml"] + fmt.Sprintf("env: {DAY: %d}\n", night)})
		r.Pass(24 * time.Hour)
	}
	if !slices.Equal(served, []tuner.Key{"cheap", "dear"}) {
		t.Errorf("the nights began with %v", served)
	}
}

func TestARecipeThatCannotRunIsNotProposed(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": strings.Replace(tunedRecipe, `serve: server --port "$PORT"`, "script: ./gone.sh", 1)})
	if attempts := r.Night(); len(attempts) > 0 {
		t.Fatalf("proposed %+v", attempts)
	}
	wantWords(t, strings.Join(r.LastNight().Night.Notes, "\n"), "gone.sh")
}

// overlap gains 15% from a concurrency of 64, and loses 12% below.
func overlap(s agenttest.Server) float64 {
	switch {
	case s.Args["overlap"] != tuner.On:
		return 1
	case s.Point.Conc >= 64:
		return 1.15
	default:
		return 0.88
	}
}

func TestAPersonsConditionalWinIsNarrowedAndProvedAgain(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "budget: {measurements: 60}", map[string]string{"recipes/a.yaml": agenttest.Recipe})
	r.Cluster.Speed = overlap
	e := wantReview(t, r, r.Try(agenttest.Set("overlap", tuner.On), "a").Attempt.ID, "--set overlap --when conc>=64")
	fresh := 0
	for _, j := range e.Jobs {
		if j.Purpose == tuner.ForProof && j.Candidate == len(e.Attempt.Candidates) {
			fresh++
		}
	}
	s := e.Attempt.Summary()
	if s.Rounds != fresh || fresh < 2 || math.Abs(float64(s.Gain.Value)-0.15) > 0.02 {
		t.Errorf("a gain of %v in %d rounds, %d of them its own", s.Gain.Value, s.Rounds, fresh)
	}
	wantWords(t, testenv.Git(t, r.Repo, "show", s.Pull.Branch+":recipes/a.yaml"), "overrides:", "conc>=64")
}

func TestANightProposesNoConditionOnLoad(t *testing.T) {
	for name, tune := range map[string]string{"one change": "{overlap: [true]}", "a search": "{overlap: [true], slots: [8, 16]}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := agenttest.New(t, "budget: {measurements: 60}", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune: " + tune + "\n"})
			r.Cluster.Speed = overlap
			if s := r.Night()[0]; s.State != store.Closed || len(s.Change.When) > 0 {
				t.Errorf("%s is %s", s.Change, s.State)
			}
		})
	}
}

func TestTheRunnerUpIsProvedWhenTheWinnerBreaksAGuard(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 90}", "a")
	truth := r.Cluster.Speed
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Purpose != tuner.ForSearch && s.Args["chunk"] == "2" {
			return map[bool]float64{true: 1.4, false: 0.9}[s.Point.Conc == 64]
		}
		return truth(s)
	}
	e := wantReview(t, r, r.Night()[0].ID, "--set slots=16")
	if c := e.Attempt.Latest(); c.Origin != store.FromRunnerUp {
		t.Errorf("the candidate is from the %s", c.Origin)
	}
}

func TestAnIdleKnobIsNotProbedAgainOnTheSameImage(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 60}", "a", "b")
	for _, key := range []tuner.Key{"a", "b"} {
		e := wantReview(t, r, r.Night(key)[0].ID, tunedBest)
		probed := slices.ContainsFunc(e.Jobs, func(j *store.Job) bool {
			return slices.ContainsFunc(j.Probes, func(p search.Probe) bool { return p.Change.Set["banner"] != "" })
		})
		if probed != (key == "a") {
			t.Errorf("whether %s probed the banner: %t", key, probed)
		}
	}
}

func TestADeploymentGetsNoConditionalChange(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "budget: {measurements: 60}", map[string]string{
		"compose.yaml": "services:\n  llm:\n    command: [--slots, \"8\"]\n",
		"recipes/a.yaml": strings.Replace(agenttest.Recipe, "args:\n  slots: 8 # enough for now\n", "source: {file: compose.yaml, args: services.llm.command}\n", 1) +
			"tune: {overlap: [true], slots: [8, 16]}\n",
	})
	r.Cluster.Speed = func(s agenttest.Server) float64 { return overlap(s) + map[string]float64{"16": 0.03}[s.Args["slots"]] }
	e := r.Expect(r.Try(agenttest.Set("overlap", tuner.On), "a").Attempt.ID, store.Closed, store.ReasonRegressed)
	wantWords(t, e.Attempt.Summary().Activity, "same flags at every load")
	wantReview(t, r, r.Night()[0].ID, "--set slots=16")
}
