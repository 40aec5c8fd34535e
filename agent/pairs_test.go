package agent_test

import (
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func laidOut(gpus, loads string) string {
	return "model: toy\ngpus: " + gpus + "\nserve: vllm serve $MODEL\neval: lm_eval\n" +
		"args: {tensor-parallel-size: " + gpus + "}\nworkloads: [{isl: 1024, osl: 1024, concurrency: [" + loads + "]}]\n"
}

// layoutRig has a recipe on four GPUs, and a cluster on which two do better or worse by a factor.
func layoutRig(t *testing.T, onTwo float64) *agenttest.Rig {
	t.Helper()
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": laidOut("4", "8, 32")})
	r.Cluster.Shares = true
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Point.GPUs() == 2 {
			return onTwo
		}
		return 1
	}
	return r
}

// checkBranch commits files to a branch, and checks that.
func checkBranch(t *testing.T, r *agenttest.Rig, files map[string]string) (*store.Trial, string) {
	t.Helper()
	testenv.Git(t, r.Repo, "checkout", "-qb", "work")
	testenv.Commit(t, r.Repo, files)
	testenv.Git(t, r.Repo, "checkout", "-q", "main")
	id := r.Submit(store.Request{Action: store.ActionCheck, Target: "work"}).Attempt
	if night := r.Finish(); len(night.Attempts) != 1 {
		t.Errorf("the night of a check has %d attempts", len(night.Attempts))
	}
	e := r.Expect(id, store.Checked, "")
	if e.Attempt.Latest().Decisive() == nil {
		t.Fatal(report.Text(e, ""))
	}
	return e.Attempt.Latest().Decisive(), report.Text(e, "")
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestABetterLayoutBringsItsGPUsAndLoadsToReview(t *testing.T) {
	r := layoutRig(t, 1.08)
	e := r.Try(agenttest.Set("tensor-parallel-size", "2"), "a")
	r.Expect(e.Attempt.ID, store.InReview, "")
	mentions(t, e.Attempt.Latest().Diff, "+gpus: 2", "concurrency: [4, 16]")
	mentions(t, report.Text(e, ""), "1k1k/tp4/c32 → 1k1k/tp2/c16", "the same 4 GPUs now hold 2 replicas in place of 1")
}

func TestFewerGPUsOfEqualWorthAreNoGain(t *testing.T) {
	r := layoutRig(t, 1)
	r.Expect(r.Try(agenttest.Set("tensor-parallel-size", "2"), "a").Attempt.ID, store.Closed, store.ReasonNoGain)
}

func TestACheckRunsANewLayoutAtTheMatchingLoads(t *testing.T) {
	r := layoutRig(t, 1)
	// At the same concurrency, half the GPUs would seem 41% better.
	trial, text := checkBranch(t, r, map[string]string{"recipes/a.yaml": laidOut("2", "8, 32")})
	if j := trial.Judgement; j.Verdict == tuner.Improved || j.Gain.Value > 0.01 || len(j.Lost) > 0 || len(j.Added) != 2 {
		t.Errorf("got %+v", j)
	}
	mentions(t, text, "1k1k/tp4/c8 → 1k1k/tp2/c4", "added, on the frontier", "+ added")
}

func TestAnAddedPointThatFailsBlocksNothing(t *testing.T) {
	r := layoutRig(t, 1.08)
	r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		if s.Point.Conc == 512 {
			return &tuner.Failure{Kind: tuner.Crashed, Detail: "The server died."}
		}
		return nil
	}
	trial, text := checkBranch(t, r, map[string]string{"recipes/a.yaml": laidOut("2", "4, 16, 512")})
	if !trial.Passed() || trial.Judgement.Verdict != tuner.Improved {
		t.Errorf("got %+v", trial.Judgement)
	}
	mentions(t, text, "added, with no result", "The server died.")
}

func TestALostPointRulesOutAPass(t *testing.T) {
	r := layoutRig(t, 1)
	r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + 0.1*float64(len(s.Env)) }
	trial, text := checkBranch(t, r, map[string]string{"recipes/a.yaml": laidOut("4", "32") + "env: {FAST: 1}\n"})
	if j := trial.Judgement; j.Verdict != tuner.Inconclusive || j.Gain.Value < 0.09 || !j.Lost[0].Metrics.Usable() {
		t.Errorf("got %+v", j)
	}
	mentions(t, text, "users per GPU of 1k1k/tp4/c8, so it cannot pass", "lost, which rules out a pass")
}

func TestANewRecipeIsJudgedAgainstItsSibling(t *testing.T) {
	r := layoutRig(t, 0.9)
	trial, text := checkBranch(t, r, map[string]string{"recipes/a-small.yaml": laidOut("2", "4, 16")})
	if trial.Key != "a-small" || trial.Judgement.Verdict != tuner.Regressed {
		t.Errorf("%s: %+v", trial.Key, trial.Judgement)
	}
	mentions(t, text, "its nearest sibling, a.")
}

func TestANewRecipeWithNoSiblingIsMeasuredAlone(t *testing.T) {
	for name, c := range map[string]struct {
		noise, score float64
		passes       bool
		says         string
	}{
		"sound":      {0.003, 0.97, true, "2 rounds agree"},
		"unsteady":   {0.9, 0.97, false, "the rounds differ by more than"},
		"inaccurate": {0.003, 0.2, false, "its floor is 0.8"},
	} {
		t.Run(name, func(t *testing.T) {
			r := layoutRig(t, 1)
			r.Configure("verdict: {accuracy_floors: {default: {gsm8k: 0.8}}}")
			r.Cluster.Noise = c.noise
			r.Cluster.Accuracy = func(agenttest.Server) float64 { return c.score }
			other := strings.Replace(laidOut("2", "4, 16"), "toy", "other", 1)
			trial, text := checkBranch(t, r, map[string]string{"recipes/b.yaml": other})
			if trial.Passed() != c.passes || trial.Judgement.Gain != nil {
				t.Errorf("got %+v", trial.Judgement)
			}
			mentions(t, text, "no gain is claimed", c.says)
			for _, run := range r.Cluster.Runs {
				if len(run.Launches) != 1 || run.Launches[0].Arm != tuner.Candidate {
					t.Errorf("launched %+v", run.Launches)
				}
			}
		})
	}
}

func TestACheckOfWhatIsNoCommitIsRefused(t *testing.T) {
	r := layoutRig(t, 1)
	for _, ref := range []string{"absent", "main", "--all", "main:other", "refs/heads/*"} {
		_, err := r.Agent.Submit(t.Context(), store.Request{Action: store.ActionCheck, Target: ref})
		if !input.IsError(err) {
			t.Errorf("%s: %v", ref, err)
		}
	}
}

func TestFewerGPUsThatAScriptIgnoresAreNotMeasured(t *testing.T) {
	t.Parallel()
	for script, measured := range map[string]bool{"sh bench.sh": false, "sh bench.sh $GPUS": true, "installed": true} {
		on := func(gpus string) map[string]string {
			return map[string]string{"recipes/a.yaml": "model: toy\ngpus: " + gpus + "\nscript: " + script +
				"\nworkloads: [{isl: 1024, osl: 1024, concurrency: [8, 32]}]\n", "bench.sh": "measure $CONC\n"}
		}
		r := agenttest.New(t, "", on("2"))
		testenv.Git(t, r.Repo, "checkout", "-qb", "work")
		testenv.Commit(t, r.Repo, on("1"))
		testenv.Git(t, r.Repo, "checkout", "-q", "main")
		id := r.Submit(store.Request{Action: store.ActionCheck, Target: "work"}).Attempt
		r.Finish()
		e := r.Expect(id, store.Checked, "")
		if why := e.Attempt.Ending.Detail; len(e.Jobs) > 0 != measured || strings.Contains(why, "use $GPUS") == measured {
			t.Errorf("%s: %d jobs ran: %s", script, len(e.Jobs), why)
		}
	}
}
