package agent_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// slotsRig has recipes on which 16 slots gain 10%, 4 lose 10%, and other values do nothing.
func slotsRig(t *testing.T, settings string, keys ...string) *agenttest.Rig {
	t.Helper()
	t.Parallel()
	files := map[string]string{}
	for _, key := range keys {
		files["recipes/"+key+".yaml"] = agenttest.Recipe
	}
	r := agenttest.New(t, settings, files)
	r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[string]float64{"16": 0.1, "4": -0.1}[s.Args["slots"]] }
	return r
}

var (
	winning = agenttest.Set("slots", "16")
	losing  = agenttest.Set("slots", "4")
	idle    = agenttest.Set("slots", "9")
)

func ownBranches(t *testing.T, r *agenttest.Rig) []string {
	t.Helper()
	return strings.Fields(testenv.Git(t, r.Repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/nightjar"))
}

func TestAWinGoesToReviewAndItsMergeBecomesTheBaseline(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Try(winning, "a").Attempt.ID
	s := r.Expect(id, store.InReview, "").Attempt.Summary()
	if s.Verdict != tuner.Improved || *s.Gain.Low > 0.1 || *s.Gain.High < 0.1 || s.Pull.State != tuner.PullOpen {
		t.Errorf("verdict %s, gain %+v, pull request %s; want an open one for +10%%", s.Verdict, s.Gain, s.Pull.State)
	}
	if math.Abs(float64(s.Cost-r.Cluster.Cost())) > 1e-6 {
		t.Errorf("the attempt counts %v GPU-hours, and the cluster %v", s.Cost, r.Cluster.Cost())
	}
	diff := testenv.Git(t, r.Repo, "diff", "--unified=0", "main..."+s.Pull.Branch)
	if !strings.HasSuffix(diff, "-  slots: 8 # enough for now\n+  slots: 16 # enough for now") {
		t.Errorf("the branch changes more than the flag:\n%s", diff)
	}
	if body, err := os.ReadFile(strings.TrimPrefix(s.Pull.URL, "file://")); err != nil || !strings.Contains(string(body), "nightjar check "+s.Pull.Branch) {
		t.Errorf("the pull request lacks the command that reproduces it: %v\n%s", err, body)
	}

	testenv.Git(t, r.Repo, "merge", "--quiet", s.Pull.Branch)
	r.Pass(2 * time.Minute)
	r.Expect(id, store.Merged, "")
	if left := ownBranches(t, r); len(left) > 0 {
		t.Errorf("branches left after the merge: %v", left)
	}

	r.Cluster.Speed = func(agenttest.Server) float64 { return 0.6 }
	r.Expect(r.Try(idle, "a").Attempt.ID, store.Closed, store.ReasonBaselineDrift)
}

func TestALossIsClosedAndItsBranchDeleted(t *testing.T) {
	r := slotsRig(t, "pull_request: {flags: draft-first}", "a")
	id := r.Start(losing, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) > 0 })
	if p := r.Attempt(id).Attempt.Summary().Pull; p == nil || p.State != tuner.PullDraft || len(ownBranches(t, r)) != 1 {
		t.Fatalf("while measuring, the pull request is %+v; want a draft", p)
	}
	r.Finish()
	if p := r.Expect(id, store.Closed, store.ReasonRegressed).Attempt.Pull; p.State != tuner.PullClosed || len(ownBranches(t, r)) != 0 {
		t.Errorf("the pull request is %s, with branches %v", p.State, ownBranches(t, r))
	}
}

func TestAFlagWithNoEffectClaimsNothing(t *testing.T) {
	r := slotsRig(t, "", "a")
	if e := r.Expect(r.Try(idle, "a").Attempt.ID, store.Closed, store.ReasonNoGain); e.Attempt.Pull != nil || len(ownBranches(t, r)) != 0 {
		t.Errorf("it has the pull request %+v", e.Attempt.Pull)
	}
}

func TestARepeatedChangeShowsItsAttemptUntilTheRecipeChanges(t *testing.T) {
	r := slotsRig(t, "", "a")
	first := r.Try(losing, "a").Attempt.ID
	jobs := len(r.Cluster.Runs)
	if again := r.Try(losing, "a").Attempt.ID; again != first || len(r.Cluster.Runs) != jobs {
		t.Errorf("the repeat is attempt %s, after %d more jobs", again, len(r.Cluster.Runs)-jobs)
	}
	testenv.Commit(t, r.Repo, map[string]string{"recipes/a.yaml": strings.Replace(agenttest.Recipe, "model: toy", "model: other", 1)})
	if again := r.Try(losing, "a").Attempt.ID; again == first {
		t.Error("a changed recipe got the old attempt")
	}
}

func TestALostChangeIsNotProposedAgain(t *testing.T) {
	t.Parallel()
	recipe := agenttest.Recipe + "tune:\n  slots: [4]\n"
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": recipe})
	if first := r.Night(); len(first) != 1 || first[0].State != store.Closed {
		t.Fatalf("the first night: %+v", first)
	}
	r.Now = r.Now.Add(60 * 24 * time.Hour)
	if second := r.Night(); len(second) != 0 {
		t.Errorf("the second night tried %+v", second)
	}
	testenv.Commit(t, r.Repo, map[string]string{"recipes/a.yaml": strings.Replace(recipe, "slots: 8", "slots: 6", 1)})
	if third := r.Night(); len(third) != 1 {
		t.Errorf("after the recipe changed, the night tried %+v", third)
	}
}

func TestAReviewersCommitIsNeverLost(t *testing.T) {
	r := slotsRig(t, "", "a")
	a := r.Try(winning, "a").Attempt
	testenv.Git(t, r.Repo, "switch", "--quiet", a.Pull.Branch)
	theirs := testenv.Commit(t, r.Repo, map[string]string{"NOTES.md": "Looks right.\n"})
	testenv.Git(t, r.Repo, "switch", "--quiet", "main")
	r.Ask(store.ActionCancel, a.ID)
	r.Pass(2 * time.Minute)
	r.Expect(a.ID, store.Closed, store.ReasonCancelled)
	if head := testenv.Git(t, r.Repo, "rev-parse", a.Pull.Branch); head != theirs {
		t.Errorf("the branch is at %s, not at the reviewer's %s", head, theirs)
	}
}

func TestABranchThatIsCheckedOutDoesNotBlockClosing(t *testing.T) {
	r := slotsRig(t, "", "a")
	a := r.Try(winning, "a").Attempt
	testenv.Git(t, r.Repo, "switch", "--quiet", a.Pull.Branch)
	r.Ask(store.ActionCancel, a.ID)
	r.Pass(time.Second)
	if e := r.Expect(a.ID, store.Closed, store.ReasonCancelled); e.Attempt.Trouble == nil {
		t.Error("the refused delete is not reported")
	}
	testenv.Git(t, r.Repo, "switch", "--quiet", "main")
	r.Pass(time.Hour)
	if left := ownBranches(t, r); len(left) > 0 {
		t.Errorf("the delete was not retried: %v", left)
	}
}

func TestADeletedBranchIsAMaintainersNo(t *testing.T) {
	r := slotsRig(t, "", "a")
	a := r.Try(winning, "a").Attempt
	testenv.Git(t, r.Repo, "branch", "--quiet", "-D", a.Pull.Branch)
	r.Pass(2 * time.Minute)
	r.Expect(a.ID, store.Closed, store.ReasonClosedByMaintainer)
}

func TestARecipeThatChangesDuringTheRoundsIsMeasuredAgain(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 2 })
	base := testenv.Commit(t, r.Repo, map[string]string{"recipes/a.yaml": agenttest.Recipe + "env: {CACHE: small}\n"})
	r.Finish()
	a := r.Expect(id, store.InReview, "").Attempt
	if c := a.Latest(); len(a.Candidates) != 2 || string(c.Trials[0].Control.Commit) != base {
		t.Errorf("%d candidates, the last against %s; want a second against %s", len(a.Candidates), c.Trials[0].Control.Commit, base)
	}
}

func TestASearchDoesNotBringBackWhatAMaintainerRefused(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [4, 16]\n"})
	r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[string]float64{"16": 0.1}[s.Args["slots"]] }
	testenv.Git(t, r.Repo, "branch", "--quiet", "-D", r.Try(winning, "a").Attempt.Pull.Branch)
	r.Pass(2 * time.Minute)
	if night := r.Night(); len(night) != 1 || night[0].Pull != nil {
		t.Errorf("the next night: %+v", night)
	}
}

func TestADuplicateIsMeasuredOnceItsRecipeIsFree(t *testing.T) {
	r := slotsRig(t, "", "a")
	holder, yielded := r.Try(winning, "a").Attempt.ID, r.Try(losing, "a").Attempt.ID
	r.Expect(yielded, store.Closed, store.ReasonDuplicate)
	r.Ask(store.ActionCancel, holder)
	r.Pass(time.Minute)
	r.Expect(r.Try(losing, "a").Attempt.ID, store.Closed, store.ReasonNoGain)
}

func TestTheBaseIsTheMainLineWhateverIsCheckedOut(t *testing.T) {
	r := slotsRig(t, "", "a")
	testenv.Git(t, r.Repo, "switch", "--quiet", "--create", "idea")
	a := r.Try(winning, "a").Attempt
	testenv.Git(t, r.Repo, "switch", "--quiet", "main")
	testenv.Git(t, r.Repo, "merge", "--quiet", a.Pull.Branch)
	if plan, err := r.Agent.Plan(t.Context(), nil); err != nil || plan.Branch != "main" || strings.Contains(fmt.Sprint(plan.Skipped), "holds it") {
		t.Errorf("after the merge, the plan is %+v (%v)", plan, err)
	}
	r.Pass(2 * time.Minute)
	r.Expect(a.ID, store.Merged, "")
}

func TestARecipeWithoutItsScriptCostsNoJob(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": strings.Replace(agenttest.Recipe, `serve: server --port "$PORT"`, "script: ./gone.sh", 1)})
	e := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonEditRefused)
	if len(r.Cluster.Runs) > 0 || !strings.Contains(e.Attempt.Ending.Detail, "gone.sh") {
		t.Errorf("after %d jobs: %s", len(r.Cluster.Runs), e.Attempt.Ending.Detail)
	}
}
