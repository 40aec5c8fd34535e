package githubtest_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/store"
	"nightjar/tuner"
)

func TestEachCommandIsAnsweredOnceWithinAMinute(t *testing.T) {
	w := quiet(t)
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "notes", map[string]string{"NOTES.md": "Notes\n"})
	w.GitHub.Say(number, fakegithub.Maintainer, "/nightjar check") // before Nightjar's time
	w.GitHub.Clock.Advance(time.Minute)
	w.Stride = 0
	w.listening()
	w.GitHub.Grant("triager", "triage")
	answers := []struct{ author, command, answer string }{
		{fakegithub.Maintainer, "/nightjar help", "`/nightjar retry`"},
		{fakegithub.Maintainer, "/nightjar merge", "`/nightjar retry`"},
		{fakegithub.Maintainer, "Thanks!\r\n\r\n/Nightjar STATUS\r\n", "no attempt on this pull request"},
		{fakegithub.Visitor, "/nightjar check", "only from people with write permission"},
		{"triager", "/nightjar check", "only from people with write permission"},
		{fakegithub.Maintainer, "/nightjar check 0123456789abcdef", "not the commit that you named"},
	}
	for _, tc := range answers {
		asked := w.GitHub.Clock.Now()
		w.contains("the answer to "+tc.command, w.ask(number, tc.author, tc.command), tc.answer)
		comments := w.GitHub.Comments(number)
		if took := comments[len(comments)-1].Created.Sub(asked); took > time.Minute {
			t.Errorf("%q was answered after %s", tc.command, took)
		}
	}
	w.GitHub.Say(number, fakegithub.Maintainer, "> /nightjar check\n\nWhat does that do?")
	w.Restart()
	w.Stride = 20 * time.Minute
	w.For(3 * time.Hour)
	equal(w, "answers", len(w.marked(number, "reply")), len(answers))
	equal(w, "an attempt", w.Attempt(1), nil)
}

func TestForkRunsOnlyAtTheApprovedCommit(t *testing.T) {
	w := quiet(t)
	w.listening()
	number := w.GitHub.OpenPull(fakegithub.Visitor, "faster", w.moreDecodeSteps())
	first := w.pull(number).Head
	w.contains("the answer", w.ask(number, fakegithub.Maintainer, "/nightjar check"), "/nightjar check "+string(first))
	w.contains("the answer", w.ask(number, fakegithub.Maintainer, "/nightjar check "+string(first[:7])), "approve by name")
	w.GitHub.PushToFork(number, map[string]string{"NOTES.md": "one\n"})
	w.contains("the answer", w.ask(number, fakegithub.Maintainer, "/nightjar check "+string(first)), "not the commit that you named")
	equal(w, "an attempt", w.Attempt(1), nil)

	approved := w.pull(number).Head
	w.ask(number, fakegithub.Maintainer, "/nightjar check "+string(approved))
	w.GitHub.PushToFork(number, map[string]string{"NOTES.md": "two\n"})
	startsNoWorkflow := func() {
		t.Helper()
		var tip tuner.Commit
		w.Until("the fork's code is on a branch", func() bool {
			for _, branch := range w.GitHub.Branches() {
				if head := w.GitHub.Head(branch); w.GitHub.Contains(head, approved) {
					tip = head
				}
			}
			return tip != ""
		})
		const workflow = ".github/workflows/e2e-tests.yml"
		if w.GitHub.File(approved, workflow) == "" || w.GitHub.File(tip, workflow) != "" || w.GitHub.File(tip, "NOTES.md") != "one\n" {
			t.Errorf("the fork's code is on a branch at %s, which is not %s less its workflows", tip, approved)
		}
	}
	startsNoWorkflow()
	w.Await(1, store.Checked)
	w.ask(number, fakegithub.Maintainer, "/nightjar retry")
	startsNoWorkflow()
	w.Await(2, store.Checked)
	var measured []string
	for _, run := range w.GitHub.Runs() {
		measured = append(measured, run.Inputs["ref"])
	}
	slices.Sort(measured)
	if want := slices.Sorted(slices.Values([]string{string(approved), string(w.main())})); !slices.Equal(slices.Compact(measured), want) {
		t.Errorf("commits %q were measured, want %q", measured, want)
	}
	w.Audit()
}

func TestCheckReportsLintAndARegressionAndLeavesThePullRequestOpen(t *testing.T) {
	w := quiet(t)
	w.listening()
	w.newImageRuns(0.85)
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "bump", map[string]string{master: w.edited(master, oldImage, newImage)})
	w.ask(number, fakegithub.Maintainer, "/nightjar check")
	equal(w, "verdict", w.Await(1, store.Checked).Summary().Verdict, tuner.Regressed)
	w.contains("the status", w.status(number), "regressed", "changelog-missing")
	equal(w, "state", w.pull(number).State, tuner.PullOpen)
	equal(w, "writes to the pull request", w.count("edit")+w.count("push")+w.count("label"), 0)
}

func TestCheckOfARepairIsHeldAgainstTheBaseAndNotTheCommitBefore(t *testing.T) {
	const repaired = "lmsysorg/sglang:v0.5.22-rocm720-mi30x"
	w := quiet(t)
	w.listening()
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		r.Speed = map[string]float64{oldImage: 1, newImage: 0.85, repaired: 0.86}[t.Recipe.Image]
	}
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "bump", map[string]string{master: w.edited(master, oldImage, newImage)})
	w.GitHub.Push("bump", map[string]string{master: w.edited(master, oldImage, repaired)})
	w.ask(number, fakegithub.Maintainer, "/nightjar check")
	if j := w.Await(1, store.Checked).Latest().Decisive().Judgement; j.Verdict != tuner.Regressed || math.Abs(float64(j.Gain.Value)+0.14) > 0.005 {
		t.Errorf("it is %s, by %+v", j.Verdict, j.Gain)
	}
}

func TestCheckOfMoreGPUsMeasuresNothing(t *testing.T) {
	w := quiet(t)
	w.listening()
	replicated := w.edited(tunableScript, "--mem-fraction-static", "--dp-size 2 --mem-fraction-static")
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "replicas", map[string]string{tunableScript: replicated})
	w.ask(number, fakegithub.Maintainer, "/nightjar check")
	w.Await(1, store.Checked)
	w.contains("the status", w.status(number), "is not measured", "GPUs from")
	equal(w, "dispatches", w.count("dispatch"), 0)
}

func TestCheckOfNoRecipeCostsNothing(t *testing.T) {
	w := quiet(t)
	w.listening()
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "notes", map[string]string{"NOTES.md": "Notes\n"})
	w.ask(number, fakegithub.Maintainer, "/nightjar check")
	w.Await(1, store.Checked)
	w.contains("the status", w.status(number), "nothing to compare")
	equal(w, "dispatches", w.count("dispatch"), 0)
}

func TestCancelEndsRunsBeforeClosing(t *testing.T) {
	w := bumping(t)
	w.Cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Queue = 20 * time.Hour }
	w.drafted(1)
	w.contains("the answer", w.ask(1, fakegithub.Maintainer, "/nightjar status"), "Attempt 1 is baseline")
	w.contains("the answer", w.ask(1, fakegithub.Maintainer, "/nightjar accept"), "nothing to accept")
	w.ask(1, fakegithub.Maintainer, "/nightjar cancel")
	w.closedAs(1, store.ReasonCancelled)
	w.inOrder("Cleanup is pending", "close #1")
	w.inOrder("cancel 1", "close #1")
	runs := w.GitHub.Runs()
	equal(w, "the run", runs[len(runs)-1].Conclusion, "cancelled")
	w.Audit()
}

func mixedImage(t cluster.Trial, r *cluster.Result) {
	if t.Recipe.Image == newImage {
		if r.Speed = 1.15; t.Point.Conc == 4 {
			r.Speed = 0.85
		}
	}
}

func TestAcceptSendsAMixedBumpToReview(t *testing.T) {
	w := bumping(t)
	w.Cluster.Behave = mixedImage
	w.waiting(1, "until a person accepts it")
	w.ask(1, fakegithub.Visitor, "/nightjar accept")
	equal(w, "state", w.pull(1).State, tuner.PullDraft)
	equal(w, "sweeps", w.sweeps(), 0)
	w.ask(1, fakegithub.Maintainer, "/nightjar accept")
	w.Await(1, store.InReview)
	equal(w, "state", w.pull(1).State, tuner.PullOpen)
	w.contains("the body", w.pull(1).Body, "mixed", "maintainer accepted this")
}

func TestForgottenDraftExpires(t *testing.T) {
	w := bumping(t)
	w.Cluster.Behave = mixedImage
	w.waiting(1, "until a person accepts it")
	w.Stride = 24 * time.Hour
	w.For(13 * 24 * time.Hour)
	equal(w, "state", w.pull(1).State, tuner.PullDraft)
	w.closedAs(1, store.ReasonExpired)
	equal(w, "state", w.pull(1).State, tuner.PullClosed)
	if status := w.status(1); strings.Contains(status, "pending") {
		t.Errorf("the status is stale:\n%s", status)
	}
	w.Audit()
}
