package githubtest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/forges/github"
	"nightjar/internal/githubapi"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/githubtest"
	"nightjar/internal/test/inferencextest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func TestMovedMainIsMergedAndTheMergeReachesTheLedger(t *testing.T) {
	for _, reuser := range []string{fakegithub.App, fakegithub.Maintainer} {
		t.Run("reuse by "+reuser, func(t *testing.T) {
			w := bumping(t)
			w.Await(1, store.InReview)
			w.GitHub.Say(1, reuser, "/reuse-sweep-run")
			before, dispatches := w.pull(1).Head, w.count("dispatch")
			moved := w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{changelog: w.logged(inferencextest.Tunable, "7")})
			w.Strike = everyWrite(githubtest.CrashAfter)
			w.For(time.Hour)
			w.Strike = nil

			head := w.pull(1).Head
			equal(w, "the branch holds main and its own past", w.GitHub.Contains(head, moved) && w.GitHub.Contains(head, before), true)
			ours, appended := strings.CutPrefix(w.GitHub.File(head, changelog), w.GitHub.File(moved, changelog))
			equal(w, "the entry comes once, after main's", appended && strings.Count(ours, "/pull/") == 1 && strings.HasSuffix(ours, "/pull/1\n"), true)
			equal(w, "dispatches", w.count("dispatch"), dispatches)
			equal(w, "sweeps", w.sweeps(), 1)
			// The repository does not heed an App, whose push would so have started a sweep.
			equal(w, "the label is on", len(w.pull(1).Labels) == 1, reuser != fakegithub.App)
			equal(w, "a person took the label off", w.Attempt(1).Pull.Sweep.Labelling == store.LabelWithheld, false)

			w.GitHub.Merge(1)
			a := w.Await(1, store.Merged)
			equal(w, "the ending", a.Ending.Detail, "Pull request #1 was merged.")
			w.View(func(tx *store.Tx) {
				if ledger := tx.Memory(inferencextest.Stale).Ledger; ledger == nil || ledger.Fingerprint != a.Latest().Trials[0].Fingerprint || len(ledger.Rows) != 5 {
					t.Errorf("the ledger has %+v", ledger)
				}
			})
			w.Audit()
		})
	}
}

func TestChangedRecipeIsMeasuredAndSweptAgain(t *testing.T) {
	w := bumping(t)
	w.Config.PullRequest.Reuse = true
	stale := w.Await(1, store.InReview).Pull.Sweep.Run
	w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{staleScript: w.edited(staleScript, "static=0.8", "static=0.85")})
	w.Until("the pull request is a draft again", func() bool { return w.pull(1).State == tuner.PullDraft })
	w.Stride = time.Hour
	a := w.Await(1, store.InReview)

	equal(w, "the latest candidate's base", a.Latest().Base, w.main())
	equal(w, "pull requests", len(w.GitHub.Pulls()), 1)
	equal(w, "sweeps", w.sweeps(), 2)
	equal(w, "swept commit", a.Pull.Sweep.Head, w.pull(1).Head)
	w.contains("the script", w.GitHub.File(w.pull(1).Head, staleScript), "static=0.85", "max-bs-decode")
	w.inOrder("Run "+stale+" is not to be reused", "push #1", "/reuse-sweep-run "+a.Pull.Sweep.Run)
	w.Audit()
}

func TestPullRequestIsClosedOnceMainHasOvertakenIt(t *testing.T) {
	for name, image := range map[string]string{"already applied": newImage, "superseded": "lmsysorg/sglang:v0.5.22-rocm720-mi30x"} {
		t.Run(name, func(t *testing.T) {
			w := bumping(t)
			w.drafted(1)
			w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{master: w.edited(master, "mtp:\n  image: "+oldImage, "mtp:\n  image: "+image)})
			w.closedAs(1, store.ReasonSuperseded)
			equal(w, "state", w.pull(1).State, tuner.PullClosed)
			w.Audit()
		})
	}
}

func TestMaintainersCloseIsFinal(t *testing.T) {
	w := bumping(t)
	w.Cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Queue = 20 * time.Hour }
	w.drafted(1)
	w.GitHub.Close(1)
	w.closedAs(1, store.ReasonClosedByMaintainer)
	w.Audit()
	w.Stride = 7 * 24 * time.Hour
	w.For(30 * 24 * time.Hour)
	equal(w, "a second attempt", w.Attempt(2), nil)
}

func TestSomeoneElsesCommitSurvivesCleanupAndRetry(t *testing.T) {
	w := bumping(t)
	w.newImageRuns(0.88)
	w.drafted(1)
	branch := w.pull(1).Branch
	theirs := w.GitHub.Push(branch, map[string]string{"NOTES.md": "Notes\n"})
	w.closedAs(1, store.ReasonRegressed)
	w.contains("the status", w.status(1), "Someone else pushed "+string(theirs[:8]))
	w.ask(1, fakegithub.Maintainer, "/nightjar retry")
	w.Until("there is a second pull request", func() bool { return len(w.GitHub.Pulls()) == 2 })
	equal(w, "their branch", w.GitHub.Head(branch), theirs)
}

func TestSomeoneElsesCommitIsNeitherSweptNorCalledReady(t *testing.T) {
	w := bumping(t)
	w.drafted(1)
	theirs := w.GitHub.Push(w.pull(1).Branch, map[string]string{"NOTES.md": "Notes\n"})
	w.waiting(1, "theirs to sweep")
	w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{changelog: w.logged(inferencextest.Tunable, "7")})
	w.For(time.Hour)
	pull := w.pull(1)
	equal(w, "head, state and labels", fmt.Sprint(pull.Head, pull.State, pull.Labels), fmt.Sprint(theirs, tuner.PullDraft, []string{}))
	w.GitHub.Ready(1)
	w.contains("the activity", w.Await(1, store.InReview).Activity, "has not measured")
}

func TestSomeoneElsesPullRequestHoldsItsRecipe(t *testing.T) {
	w := bumping(t)
	w.GitHub.OpenPull(fakegithub.Visitor, "memory", map[string]string{staleScript: w.edited(staleScript, "static=0.8", "static=0.85")})
	w.GitHub.OpenPull(fakegithub.Maintainer, "another-recipe", w.moreDecodeSteps())
	w.contains("the reason", w.closedAs(1, store.ReasonDuplicate).Ending.Detail, "#1")
	equal(w, "dispatches", w.count("dispatch"), 0)

	w.GitHub.Close(1)
	w.Stride = 24 * time.Hour
	w.Until("the bump comes back", func() bool { return len(w.GitHub.Pulls()) == 3 })
}

// threeBumps offers bumps for two recipes of one pool that are no siblings, and one of another pool.
func threeBumps(t *testing.T) world {
	t.Helper()
	w := quiet(t)
	w.Registry = githubtest.Images{
		oldImage:                               newImage,
		"lmsysorg/sglang:v0.5.9-rocm700-mi35x": "lmsysorg/sglang:v0.5.10-rocm700-mi35x",
		"lmsysorg/sglang-rocm:v0.5.13.post1-rocm720-mi35x-20260618": "lmsysorg/sglang-rocm:v0.5.14-rocm720-mi35x-20260706",
	}
	w.Config.Recipes.Exclude = []string{string(inferencextest.StaleSibling)}
	w.Config.Budget.GPUHours, w.Config.Budget.AttemptGPUHours = 5000, 5000
	w.Cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Queue = 20 * time.Hour }
	return w
}

func TestMaxOpenIsKept(t *testing.T) {
	w := threeBumps(t)
	w.Config.PullRequest.MaxOpen = 2
	w.For(2 * time.Hour)
	equal(w, "pull requests", len(w.GitHub.Pulls()), 2)
	w.GitHub.Close(1)
	w.For(2 * time.Hour)
	equal(w, "pull requests once one is closed", len(w.GitHub.Pulls()), 3)
}

func TestAttemptsRunAtOnceWithinTheLimitOfEachPoolAndOutlastTheNight(t *testing.T) {
	w := threeBumps(t)
	w.Config.Runner.PerPool, w.Stride = 1, 3*time.Hour
	w.For(18 * time.Hour)
	equal(w, "dispatches, one a pool", w.count("dispatch"), 2)
	equal(w, "cancellations", w.count("cancel"), 0)
	w.Until("the next night goes on", func() bool { return w.count("dispatch") > 2 })
	w.Audit()
}

func TestOutageAndRateLimitCloseNothing(t *testing.T) {
	w := bumping(t)
	w.drafted(1)
	w.GitHub.Intercept(func(*http.Request) fakegithub.Fault { return fakegithub.Fault{Status: http.StatusBadGateway} })
	w.For(2 * time.Hour)
	w.GitHub.Intercept(nil)
	w.GitHub.Hide(true)
	w.For(time.Hour)
	w.GitHub.Hide(false)
	w.GitHub.LeaveQuota(3)
	w.Await(1, store.InReview)
	equal(w, "pull requests", len(w.GitHub.Pulls()), 1)
	w.Audit()
}

func TestWrongClockLosesNoCommandAndDoublesNoDispatch(t *testing.T) {
	for _, skew := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			w := bumping(t)
			w.Skew, w.GitHub.Enterprise = skew, true
			w.Cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Takes = 3 * time.Hour }
			w.drafted(1)
			w.For(time.Hour)
			w.ask(1, fakegithub.Maintainer, "/nightjar cancel")
			if cost := w.closedAs(1, store.ReasonCancelled).Cost; cost < 20 || cost > 80 {
				t.Errorf("an hour or two on five points of eight GPUs cost %v", cost)
			}
			equal(w, "dispatches", w.count("dispatch"), 1)
			w.Audit()
		})
	}
}

// multiply gives a world with one attempt in review many more like it.
func (w world) multiply(n int) {
	model := w.Await(1, store.InReview)
	api, err := githubapi.New(w.Config.Forge, w.GitHub.Dir, w.GitHub.Clock, http.DefaultTransport)
	if err != nil {
		w.Fatal(err)
	}
	w.Update(func(tx *store.Tx) {
		for i := 2; i <= n; i++ {
			a, p := *model, *model.Pull
			a.ID, a.Pull, p.Branch, p.Sweep = 0, &p, fmt.Sprint("nightjar/copy-", i), nil
			testenv.Git(w, w.GitHub.Dir, "branch", p.Branch, string(p.Head))
			pull, err := github.New(api).Ensure(context.Background(), seam.Desired{PullRef: seam.PullRef{Branch: p.Branch}, Base: a.BaseBranch, Title: "A copy", State: tuner.PullOpen})
			if err != nil {
				w.Fatal(err)
			}
			p.Number, p.URL = pull.Number, pull.URL
			tx.PutAttempt(&a)
		}
	})
}

func TestIdleHourWithFiftyPullRequestsIsCheap(t *testing.T) {
	w := bumping(t)
	w.Config.Forge = w.GitHub.AppConfig() // whose token, and with it every ETag, is renewed each hour
	w.multiply(50)
	w.For(30 * time.Minute)
	w.Stride = 0
	spent := w.GitHub.Spent()
	for range 60 {
		w.GitHub.Star() // the worst case: no pull request keeps its ETag for a minute
		w.For(time.Minute)
	}
	spent = w.GitHub.Spent() - spent
	if t.Logf("an idle hour cost %d requests", spent); spent >= 100 {
		t.Error("that is too many")
	}
	w.GitHub.Close(37)
	w.For(3 * time.Minute)
	equal(w, "the attempt whose pull request was closed", w.Attempt(37).State, store.Closed)
}
