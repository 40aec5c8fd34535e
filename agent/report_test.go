package agent_test

import (
	"strings"
	"testing"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

func TestThePullRequestsCommandReproducesItsVerdict(t *testing.T) {
	r := slotsRig(t, "verdict: {max_tpot_loss: 50%, limits: {p99_ttft: 20s}}", "a")
	e := r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, "")
	body := pullText(t, e)
	wantWords(t, body, "--slots 8", "--slots 16", "against a limit of 20.0 s: held", "max_tpot_loss is 50% (default 5%)")
	branch, ok := strings.CutPrefix(report.Command(e.Attempt), "nightjar check ")
	if !ok || !strings.Contains(body, "nightjar check "+branch+"\n") {
		t.Fatalf("no check of the branch in:\n%s", body)
	}
	id := r.Submit(store.Request{Action: store.ActionCheck, Target: branch}).Attempt
	r.Finish()
	again := r.Expect(id, store.Checked, "")
	if got := again.Attempt.Summary(); got.Verdict != tuner.Improved || got.Measurements == 0 {
		t.Errorf("the check gave %+v", got)
	}
	wantWords(t, report.Status(again, ""), "**Gains:**", "--slots 8", "--slots 16")
	r.Expect(e.Attempt.ID, store.InReview, "")
}
