package githubtest_test

import (
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/store"
	"nightjar/tuner"
)

func TestWithoutDraftsNothingUnprovenHasAPullRequest(t *testing.T) {
	w := bumping(t)
	w.GitHub.NoDrafts = true
	unprovenIsHidden := func() bool {
		a := w.Attempt(1)
		for _, p := range w.GitHub.Pulls() {
			if a.State == store.Measuring && p.State.Live() {
				t.Fatalf("pull request #%d is %s while the change is measured", p.Number, p.State)
			}
		}
		return a != nil && a.State == store.InReview && a.Latest().Base == w.main()
	}
	w.Until("it is in review", unprovenIsHidden)
	w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{staleScript: w.edited(staleScript, "static=0.8", "static=0.85")})
	w.Stride = time.Hour
	w.Until("it is in review again", unprovenIsHidden)
	equal(w, "the first pull request", w.pull(1).State, tuner.PullClosed)
	equal(w, "the second", w.pull(2).State, tuner.PullOpen)
	w.Audit()
}

func TestAQueuedPullRequestIsLeftAlone(t *testing.T) {
	w := bumping(t)
	w.Await(1, store.InReview)
	w.GitHub.Enqueue(1, true)
	before := w.pull(1)
	w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{changelog: w.logged("dsr1-fp8-mi355x-sglang", "7")})
	w.For(2 * time.Hour)
	equal(w, "the head", w.pull(1).Head, before.Head)
	equal(w, "labels", len(w.pull(1).Labels), len(before.Labels))
	w.GitHub.Enqueue(1, false)
	w.Until("the base is merged in", func() bool { return w.GitHub.Contains(w.pull(1).Head, w.main()) })
}
