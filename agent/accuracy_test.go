package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestAFallWithinSamplingErrorIsEvaluatedAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		second float64
		state  store.State
		reason store.Reason
		phrase string
	}{
		"it goes":  {0.95, store.InReview, "", "0.941 ± 0.008, held"},
		"it stays": {0.932, store.Judged, "", "Accuracy is in doubt"},
		"it grows": {0.85, store.Closed, store.ReasonAccuracyRegressed, "over 2 evaluations"},
	} {
		t.Run(name, func(t *testing.T) {
			r := verdictRig(t, "", withEval)
			evals := 0
			r.Cluster.Accuracy = func(s agenttest.Server) float64 {
				if s.Arm == tuner.Control {
					return 0.95
				}
				if evals++; evals == 1 {
					return 0.932
				}
				return tt.second
			}
			e := r.Expect(r.Try(newImage, "a").Attempt.ID, tt.state, tt.reason)
			wantReport(t, e, tt.phrase)
			if evals != 2 {
				t.Errorf("the candidate was evaluated %d times, want 2", evals)
			}
			if tt.state != store.Judged {
				return
			}
			if s := e.Attempt.Summary(); s.Awaits != store.AcceptAccuracy || s.Pull.State != tuner.PullDraft {
				t.Fatalf("awaits %q, pull request %+v", s.Awaits, s.Pull)
			}
			r.Ask(store.ActionAccept, e.Attempt.ID)
			r.Pass(time.Minute)
			wantReport(t, r.Expect(e.Attempt.ID, store.InReview, ""), "overriding: accuracy", tt.phrase)
		})
	}
}

func TestAcceptingAMixedBumpLeavesItsAccuracyInDoubt(t *testing.T) {
	r := verdictRig(t, "", withEval)
	r.Cluster.Accuracy = func(s agenttest.Server) float64 {
		return map[tuner.Arm]float64{tuner.Control: 0.95, tuner.Candidate: 0.932}[s.Arm]
	}
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Image != newImage.Image {
			return 1
		}
		return map[int]float64{4: 0.85, 16: 1.2, 64: 1.2}[s.Point.Conc]
	}
	id := r.Try(newImage, "a").Attempt.ID
	for _, want := range []store.Override{store.AcceptMixed, store.AcceptAccuracy} {
		if got := r.Expect(id, store.Judged, "").Attempt.Awaits(); got != want {
			t.Fatalf("awaits %q, want %q", got, want)
		}
		r.Ask(store.ActionAccept, id)
		r.Pass(time.Minute)
	}
	r.Expect(id, store.InReview, "")
}

func TestGarbageIsCaughtOnARecipeWithAnEval(t *testing.T) {
	for flag, evaluated := range map[string]bool{"max-num-seqs": false, "novel": true} {
		t.Run(flag, func(t *testing.T) {
			r := verdictRig(t, "", strings.Replace(withEval, "engine: other", "engine: vllm", 1))
			r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[tuner.Arm]float64{tuner.Candidate: 0.1}[s.Arm] }
			doctorResults(r, func(_ int, l tuner.Launch, result *tuner.LaunchResult) {
				if l.Arm == tuner.Candidate {
					result.Outputs = slices.Repeat([]string{"!!!!!!!!"}, len(result.Outputs))
				}
			})
			id := r.Try(agenttest.Set(flag, "128"), "a").Attempt.ID
			wantReport(t, r.Expect(id, store.Closed, store.ReasonAccuracyRegressed), "smoke check failed")
			for i, run := range jobsFor(r.Cluster, tuner.ForProof) {
				if got := run.Launches[0].Eval; got != (evaluated && i == 0) {
					t.Errorf("round %d has the eval: %t", i+1, got)
				}
			}
		})
	}
}
