package githubtest_test

import (
	"fmt"
	"strings"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/inferencextest"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// stories check their own outcomes, with and without faults.
var stories = map[string]func(world){
	"bump":       bumpGoesFromProposalToReady,
	"regression": regressionIsClosedAndRetryRevivesIt,
	"check":      checkClaimsNoGainForAFlagThatDoesNothing,
	"cancel":     cancelEndsASweepInTheCleanupOrder,
}

func bumpGoesFromProposalToReady(w world) {
	w.offerBump()
	w.newImageRuns(1.06)
	w.Config.PullRequest.Reuse = true
	a := w.Await(1, store.InReview)
	w.Until("the status is final", func() bool { return strings.Contains(w.status(1), "attempt 1: in-review") })

	pull, baseline := w.pull(1), a.Subjects[0].Baseline
	equal(w, "pull requests", len(w.GitHub.Pulls()), 1)
	equal(w, "state", pull.State, tuner.PullOpen)
	equal(w, "labels", fmt.Sprint(pull.Labels), "["+sweepLabel+"]")
	equal(w, "verdict", a.Summary().Verdict, tuner.Improved)
	equal(w, "baseline", fmt.Sprint(baseline.State, len(baseline.Matched), len(baseline.Retired)), fmt.Sprint(judge.BaselineHeld, 5, 5))
	equal(w, "sweeps", w.sweeps(), 1)
	equal(w, "swept commit", a.Pull.Sweep.Head, pull.Head)
	w.contains("the master config", w.GitHub.File(pull.Head, master), "image: "+newImage)
	w.contains("the script", w.GitHub.File(pull.Head, staleScript), "--cuda-graph-max-bs-decode=128")
	w.contains("the changelog", w.GitHub.File(pull.Head, changelog), w.GitHub.File(w.main(), changelog), fakegithub.Repository+"/pull/1\n")
	w.contains("the title", pull.Title, "v0.5.21", " / ", "镜像")
	w.contains("the body", pull.Body, "improved", "/pull/1\n", "<summary>中文</summary>")
	w.contains("the status", w.status(1), "improved", "/actions/runs/", "agrees with the rounds", "GPU-hours", "Next")
	// This layout sweeps no draft, so the pull request is ready before it is labelled.
	w.inOrder("dispatch", "ready #1")
	w.inOrder("open #1", "push #1", "ready #1", "label #1 "+sweepLabel, "comment #1: /reuse-sweep-run "+a.Pull.Sweep.Run)
}

func regressionIsClosedAndRetryRevivesIt(w world) {
	w.offerBump()
	w.newImageRuns(0.88)
	first := w.closedAs(1, store.ReasonRegressed)
	equal(w, "state", w.pull(1).State, tuner.PullClosed)
	equal(w, "the branch", w.GitHub.Head(first.Pull.Branch), "")
	equal(w, "sweeps", w.sweeps(), 0)
	w.inOrder("Cleanup is pending", "attempt 1: closed", "close #1")
	w.contains("the status", w.status(1), "regressed")

	w.newImageRuns(1)
	w.contains("the answer", w.ask(1, fakegithub.Maintainer, "/nightjar retry"), "Attempt 2 retries attempt 1")
	second := w.Await(2, store.InReview)
	equal(w, "verdict", second.Summary().Verdict, tuner.Equivalent)
	equal(w, "pull requests", len(w.GitHub.Pulls()), 2)
	equal(w, "the new state", w.pull(2).State, tuner.PullOpen)
	equal(w, "answers", len(w.marked(1, "reply")), 1)
	equal(w, "a third attempt", w.Attempt(3), nil)
	w.contains("the changelog", w.GitHub.File(w.pull(2).Head, changelog), "/pull/2\n")
	w.contains("the new status", w.status(2), "follows attempt 1")
}

func checkClaimsNoGainForAFlagThatDoesNothing(w world) {
	w.listening()
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "decode-steps", w.moreDecodeSteps())
	before := w.pull(number)
	w.contains("the answer", w.ask(number, fakegithub.Maintainer, "/nightjar check"), string(before.Head))
	a := w.Await(1, store.Checked)

	if verdict := a.Latest().Decisive().Judgement.Verdict; verdict != tuner.Equivalent && verdict != tuner.Inconclusive {
		w.Errorf("the verdict is %s", verdict)
	}
	equal(w, "recipes", fmt.Sprint(a.Recipes()), fmt.Sprint([]tuner.Key{inferencextest.Tunable}))
	equal(w, "the pull request", fmt.Sprint(w.pull(number)), fmt.Sprint(before))
	equal(w, "pull requests", len(w.GitHub.Pulls()), 1)
	equal(w, "a second attempt", w.Attempt(2), nil)
	w.contains("the status", w.status(number), "attempt 1: checked", "num-continuous-decode-steps", string(before.Head))
	if strings.Contains(w.status(number), "improved") {
		w.Errorf("the status claims a gain:\n%s", w.status(number))
	}
}

func cancelEndsASweepInTheCleanupOrder(w world) {
	w.offerBump()
	w.slowSweeps(20 * time.Hour)
	w.GitHub.CancelDelay = 20 * time.Hour // so that only a cancellation by force ends it
	w.sweeping(1)
	measured := w.Attempt(1).Cost
	w.ask(1, fakegithub.Maintainer, "/nightjar cancel")
	a := w.closedAs(1, store.ReasonCancelled)

	w.inOrder("Cleanup is pending", "unlabel #1 "+sweepLabel, "cancel ", "attempt 1: closed", "close #1")
	equal(w, "closed by losing its branch", w.count("delete the branch"), 0)
	equal(w, "the branch", w.GitHub.Head(a.Pull.Branch), "")
	equal(w, "sweeps", w.sweeps(), 1)
	equal(w, "a person took the label off", a.Pull.Sweep.Labelling == store.LabelWithheld, false)
	if a.Cost <= measured {
		w.Errorf("the cancelled sweep cost nothing: %v before it, %v after", measured, a.Cost)
	}
}
