package agent_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

func TestAShortPauseDoesNotEndTheNight(t *testing.T) {
	r := slotsRig(t, "", "a")
	answer := r.Start(winning, "a")
	r.Until(func() bool { return len(r.Cluster.Runs) == 1 })
	r.Submit(store.Request{Action: store.ActionPause})
	r.Pass(2 * time.Hour)
	r.Submit(store.Request{Action: store.ActionResume})
	if night := r.Finish().Night; night.ID != answer.Night {
		t.Errorf("it went on in night %d", night.ID)
	}
	r.Expect(answer.Attempt, store.InReview, "")
}

func TestWhatAPersonAskedForGoesOnAfterALongPause(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 1 })
	r.Submit(store.Request{Action: store.ActionPause})
	r.Pass(30 * time.Hour)
	r.Submit(store.Request{Action: store.ActionResume})
	r.Pass(6 * time.Hour)
	r.Expect(id, store.InReview, "")
}

func TestARetryStartsAsSoonAsItsRecipeIsFree(t *testing.T) {
	r := slotsRig(t, "budget: {measurements: 10}", "a")
	first := r.Start(winning, "a").Attempt
	r.Ask(store.ActionCancel, first)
	r.Finish()
	holder := r.Try(agenttest.Set("slots", "16", "more", "1"), "a").Attempt.ID // left waiting for budget
	retry := r.Ask(store.ActionRetry, first).Attempt
	r.Pass(3 * time.Hour)
	if a := r.Expect(retry, store.Proposed, "").Attempt; !strings.Contains(a.Activity, "attempt "+holder.String()) {
		t.Errorf("it says %q", a.Activity)
	}
	r.Ask(store.ActionCancel, holder)
	r.Pass(time.Hour)
	if len(r.Attempt(retry).Jobs) == 0 {
		t.Errorf("it has not started: %s", r.Attempt(retry).Attempt.Activity)
	}
}

func TestRetriesAndTheAPIShareOneNightsBudget(t *testing.T) {
	r := slotsRig(t, "budget: {measurements: 30}", "a", "b")
	id := r.Try(losing, "a").Attempt.ID
	for range 4 {
		if r.Attempt(id).Attempt.State.Finished() {
			id = r.Ask(store.ActionRetry, id).Attempt
			r.Pass(2 * time.Hour)
		}
		r.Submit(store.Request{Action: store.ActionRun, Keys: []tuner.Key{"b"}, Calibrate: true, Remote: true})
		r.Pass(3 * time.Hour)
	}
	spent := 0
	for _, n := range nights(t, r) {
		if n.Shared {
			spent += n.Spent.Measurements
		}
	}
	if spent > 30 || spent < 20 {
		t.Errorf("they made %d measurements, of a night's 30", spent)
	}
}

func TestTheLimitsOfAllJobsKeepWithinTheNight(t *testing.T) {
	r := slotsRig(t, "runner: {parallel: 2}\nbudget: {gpu_hours: 10}", "a", "b")
	r.Cluster.PointTime = time.Hour
	r.Start(winning, "a")
	r.Start(winning, "b")
	r.Until(func() bool { return len(r.Cluster.Runs) == 2 })
	r.Stride = time.Minute
	r.Pass(5 * time.Minute)
	var sum policies.GPUHours
	for _, run := range r.Cluster.Runs {
		sum += run.Limit
	}
	if sum < 9 || sum > 10.1 {
		t.Errorf("the jobs may have %v GPU-hours, of the night's 10", sum)
	}
}

// backUp returns a function that puts the store back as it is now.
func backUp(t *testing.T, r *agenttest.Rig) (restore func()) {
	backup := filepath.Join(t.TempDir(), "backup.db")
	if err := r.Store.Backup(backup); err != nil {
		t.Fatal(err)
	}
	return func() {
		r.Store.Close()
		if err := os.Rename(backup, filepath.Join(r.State, "nightjar.db")); err != nil {
			t.Fatal(err)
		}
		r.Restart()
	}
}

func TestARestoredStoreReportsALaterBranchAndOpensNoSecond(t *testing.T) {
	r := slotsRig(t, "", "a")
	restore := backUp(t, r)
	branch := r.Try(winning, "a").Attempt.Pull.Branch
	restore()
	jobs := len(r.Cluster.Runs)
	a := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonDuplicate).Attempt
	notes := strings.Join(r.LastNight().Night.Notes, " ")
	if !strings.Contains(a.Ending.Detail, branch) || !strings.Contains(notes, branch) || len(r.Cluster.Runs) != jobs {
		t.Errorf("it closed with %q after %d jobs, and the night notes %q", a.Ending.Detail, len(r.Cluster.Runs)-jobs, notes)
	}
}

func TestARestoredAttemptAdoptsItsOwnBranchAndJobs(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 1 })
	restore := backUp(t, r)
	r.Finish()
	was, jobs := r.Expect(id, store.InReview, "").Attempt.Pull, len(r.Cluster.Runs)
	restore()
	r.Finish()
	p := r.Expect(id, store.InReview, "").Attempt.Pull
	if p.Number != was.Number || p.Foreign != "" || len(r.Cluster.Runs) != jobs || len(ownBranches(t, r)) != 1 {
		t.Errorf("the pull request was %+v, and is %+v after %d more jobs", was, p, len(r.Cluster.Runs)-jobs)
	}
}

func TestAPurgedCommitDoesNotComeBack(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Try(winning, "a").Attempt.ID
	leak := testenv.Commit(t, r.Repo, map[string]string{"prod.env": "leaked\n"})
	r.Pass(2 * time.Hour)
	old, jobs := r.Attempt(id).Attempt.Pull, len(r.Cluster.Runs)
	if old.Base != tuner.Commit(leak) {
		t.Fatal("the branch has not taken the commit in")
	}
	testenv.Git(t, r.Repo, "reset", "--quiet", "--hard", "HEAD~1")
	r.Pass(2 * time.Hour)
	p := r.Expect(id, store.InReview, "").Attempt.Pull
	if !slices.Equal(ownBranches(t, r), []string{p.Branch}) || p.Branch == old.Branch || p.Number == old.Number || len(r.Cluster.Runs) != jobs {
		t.Errorf("the branches are %q, and the pull request %+v", ownBranches(t, r), p)
	}
	if brought := testenv.Git(t, r.Repo, "diff", "--name-only", "main..."+p.Branch); brought != "recipes/a.yaml" {
		t.Errorf("a merge would bring %q", brought)
	}
}

func TestARenamedBaseIsFollowed(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Try(winning, "a").Attempt.ID
	testenv.Git(t, r.Repo, "branch", "-m", "main", "trunk")
	r.Pass(2 * time.Hour)
	a := r.Expect(id, store.InReview, "").Attempt
	if a.BaseBranch != "trunk" || a.Trouble != nil {
		t.Fatalf("its base is %s, and its trouble %+v", a.BaseBranch, a.Trouble)
	}
	testenv.Git(t, r.Repo, "merge", "--quiet", a.Pull.Branch)
	r.Pass(2 * time.Hour)
	r.Expect(id, store.Merged, "")
}

func TestAProofLapsesOnAFormerBase(t *testing.T) {
	for name, spoil := range map[string][]string{
		"without the recipe": {"rm", "--quiet", "-r", "recipes"},
		"rewritten":          {"commit", "--quiet", "--amend", "--message", "Rewritten"},
	} {
		t.Run(name, func(t *testing.T) {
			r := slotsRig(t, "branch: main", "a")
			id := r.Try(winning, "a").Attempt.ID
			testenv.Git(t, r.Repo, "branch", "release")
			r.Parts.Config.Branch = "release"
			r.Restart()
			if name != "rewritten" {
				testenv.Commit(t, r.Repo, map[string]string{"notes.txt": "news"})
			}
			r.Pass(5 * time.Minute)
			r.Expect(id, store.InReview, "")

			testenv.Git(t, r.Repo, spoil...)
			testenv.Commit(t, r.Repo, map[string]string{"notes.txt": "more news"})
			r.Pass(5 * time.Minute)
			r.Expect(id, store.Closed, store.ReasonSuperseded)
		})
	}
}

func TestCancelEndsAnAttemptWhoseBaseIsGone(t *testing.T) {
	r := slotsRig(t, "branch: main", "a")
	id := r.Try(winning, "a").Attempt.ID
	testenv.Git(t, r.Repo, "branch", "-m", "main", "trunk")
	r.Pass(2 * time.Hour)
	if trouble := r.Attempt(id).Attempt.Trouble; trouble == nil || !strings.Contains(trouble.Error, "set branch") {
		t.Errorf("its trouble is %+v", trouble)
	}
	r.Ask(store.ActionCancel, id)
	r.Pass(time.Hour)
	if r.Expect(id, store.Closed, store.ReasonCancelled); len(ownBranches(t, r)) > 0 {
		t.Errorf("%q is left", ownBranches(t, r))
	}
}

func TestCancelEndsAnAttemptWhileTheForgeIsDown(t *testing.T) {
	r := slotsRig(t, "", "a")
	forge := &downForge{Forge: r.Parts.Forge}
	r.Parts.Forge = forge
	r.Restart()
	id := r.Try(winning, "a").Attempt.ID
	forge.down = true
	r.Ask(store.ActionCancel, id)
	r.Pass(6 * time.Hour)
	r.Expect(id, store.Closed, store.ReasonCancelled)
	forge.down = false
	r.Pass(2 * time.Hour)
	if a := r.Attempt(id).Attempt; a.Live() || a.Pull.State != tuner.PullClosed {
		t.Errorf("afterwards its pull request is %s, and its cleanup at %s", a.Pull.State, a.Ending.Stage)
	}
}
