package githubtest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/inferencextest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestWhereDraftsSweepReadyComesAfterTheSweep(t *testing.T) {
	t.Parallel()
	const workflow = ".github/workflows/run-sweep.yml"
	files := files()
	files[workflow] = strings.NewReplacer("!github.event.pull_request.draft &&", "true &&", "ready_for_review, ", "").Replace(files[workflow])
	w := newWorld(t, files)
	w.offerBump()
	w.slowSweeps(3 * time.Hour)
	w.Cluster.DraftsSweep = true
	w.sweeping(1)
	equal(w, "state during the sweep", w.pull(1).State, tuner.PullDraft)
	w.Await(1, store.InReview)
	equal(w, "state", w.pull(1).State, tuner.PullOpen)
	equal(w, "sweeps", w.sweeps(), 1)
	equal(w, "reuse commands, which policy forbids", len(w.marked(1, "reuse")), 0)
}

func TestExactlyOneSweepLabelStays(t *testing.T) {
	w := bumping(t)
	w.drafted(1)
	w.GitHub.Label(1, fakegithub.Maintainer, "AMD")
	w.GitHub.Label(1, fakegithub.Maintainer, "full-sweep-enabled")
	w.Await(1, store.InReview)
	equal(w, "labels", fmt.Sprint(w.pull(1).Labels), "[AMD "+sweepLabel+"]")
	equal(w, "sweeps", w.sweeps(), 1)
}

func TestLabelThatAPersonRemovedStaysOffUntilTheyPutItBack(t *testing.T) {
	w := bumping(t)
	w.slowSweeps(3 * time.Hour)
	w.sweeping(1)
	w.GitHub.Unlabel(1, fakegithub.Maintainer, sweepLabel)
	w.Until("the removal is seen", func() bool { return w.Attempt(1).Pull.Sweep.Labelling == store.LabelWithheld })
	moved := w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{changelog: w.logged(inferencextest.Tunable, "7")})
	w.Restart()
	w.For(3 * time.Hour)
	equal(w, "the branch holds main", w.GitHub.Contains(w.pull(1).Head, moved), true)
	equal(w, "times labelled", w.count("label"), 1)
	equal(w, "state", w.Attempt(1).State, store.Judged)

	w.Cluster.Behave = nil
	w.GitHub.Label(1, fakegithub.Maintainer, sweepLabel)
	equal(w, "swept commit", w.Await(1, store.InReview).Pull.Sweep.Head, w.pull(1).Head)
	equal(w, "sweeps", w.sweeps(), 2)
}

func TestSweepThatDisagreesWaitsForAPerson(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil   func(cluster.Trial, *cluster.Result)
		problem string
	}{
		"slower":        {func(_ cluster.Trial, r *cluster.Result) { r.Speed = 0.7 }, "not those of the candidate's rounds"},
		"a point fails": {func(t cluster.Trial, r *cluster.Result) { r.Failed = t.Point.Conc == 8 }, "c8"},
	} {
		t.Run(name, func(t *testing.T) {
			w := bumping(t)
			w.Config.PullRequest.Reuse = true
			w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
				if t.Sweep {
					tc.spoil(t, r)
				}
			}
			w.waiting(1, "did not pass")
			w.contains("the status", w.status(1), tc.problem)

			w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{changelog: w.logged(inferencextest.Tunable, "7")})
			spent := w.GitHub.Spent()
			w.For(2 * time.Hour)
			equal(w, "sweeps after main moved", w.sweeps(), 1)
			if spent = w.GitHub.Spent() - spent; spent > 5 {
				t.Errorf("waiting cost %d requests", spent)
			}

			w.ask(1, fakegithub.Maintainer, "/nightjar accept")
			w.Await(1, store.InReview)
			w.For(time.Hour)
			equal(w, "sweeps in the end", w.sweeps(), 1)
			equal(w, "reuse commands", len(w.marked(1, "reuse")), 0)
		})
	}
}

func TestSweepBeyondTheCapIsLeftToAPerson(t *testing.T) {
	w := bumping(t)
	w.Await(1, store.Judged)
	w.Config.Budget.AttemptGPUHours = 1
	w.Restart()
	w.waiting(1, "waits for a person to put it on")
	equal(w, "sweeps", w.sweeps(), 0)
	w.GitHub.Label(1, fakegithub.Maintainer, sweepLabel)
	equal(w, "the sweep passed", w.Await(1, store.InReview).Pull.Sweep.State, store.SweepPassed)
}

func TestSweepWithPoorAccuracyClosesThePullRequest(t *testing.T) {
	w := bumping(t)
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		if t.Sweep {
			r.Score = 0.6
		}
	}
	w.closedAs(1, store.ReasonAccuracyRegressed)
	w.inOrder("Cleanup is pending", "unlabel #1", "close #1")
	w.Audit()
}

func TestAReloadSkipsNoSweep(t *testing.T) {
	w := bumping(t)
	w.newImageRuns(1.06)
	w.Await(1, store.Judged)
	w.Until("it is in review", func() bool {
		w.Reload()
		w.Tick()
		return w.Attempt(1).State == store.InReview
	})
	if sweep := w.Attempt(1).Pull.Sweep; sweep == nil || sweep.State != store.SweepPassed {
		t.Errorf("it went to review with the sweep %+v", sweep)
	}
}
