package agent_test

import (
	"context"
	"testing"
	"time"

	"nightjar/internal/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestAFailedServerIsAReasonAndNeverAResult(t *testing.T) {
	for _, c := range []struct {
		arm  tuner.Arm
		kind tuner.FailureKind
		conc int // where it strikes
		want store.Reason
	}{
		{tuner.Candidate, tuner.NoStart, 0, store.ReasonIncompatible},
		{tuner.Candidate, tuner.Crashed, 64, store.ReasonIncompatible},
		{tuner.Candidate, tuner.TimedOut, 16, store.ReasonIncompatible},
		{tuner.Candidate, tuner.Infrastructure, 0, store.ReasonInfrastructure},
		{tuner.Control, tuner.Crashed, 64, store.ReasonInfrastructure},
	} {
		t.Run(string(c.arm)+" "+string(c.kind), func(t *testing.T) {
			r := slotsRig(t, "", "a")
			r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
				if s.Arm != c.arm || s.Point.Conc < c.conc {
					return nil
				}
				return &tuner.Failure{Kind: c.kind, Detail: "It went wrong.", Excerpt: "the last words"}
			}
			a := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, c.want).Attempt
			if s := a.Summary(); s.Verdict != "" || s.Gain != nil || s.Pull != nil {
				t.Errorf("verdict %q, gain %v, pull request %v; want none", s.Verdict, s.Gain, s.Pull)
			}
			if a.Ending.Log == "" || a.Ending.Excerpt != "the last words" {
				t.Errorf("the ending lacks the log: %+v", a.Ending)
			}
			if len(r.Cluster.Runs) > 4 {
				t.Errorf("it took %d jobs to give up", len(r.Cluster.Runs))
			}
		})
	}
}

func TestAnInfrastructureFailureComesBackAfterAPause(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [16]\n"})
	r.Cluster.Fail = func(agenttest.Server) *tuner.Failure {
		return &tuner.Failure{Kind: tuner.Infrastructure, Detail: "The node went down."}
	}
	if first := r.Night(); len(first) != 1 || first[0].Reason != store.ReasonInfrastructure {
		t.Fatalf("the first night: %+v", first)
	}
	r.Cluster.Fail = nil
	if atOnce := r.Night(); len(atOnce) != 0 {
		t.Errorf("it came back without a pause: %+v", atOnce)
	}
	r.Now = r.Now.Add(3 * 24 * time.Hour)
	if later := r.Night(); len(later) != 1 {
		t.Errorf("three days later: %+v", later)
	}
}

func TestASearchOfARecipeThatDoesNotRunFindsNoVerdict(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [4, 16]\n"})
	r.Cluster.Fail = func(agenttest.Server) *tuner.Failure {
		return &tuner.Failure{Kind: tuner.NoStart, Detail: "The server exited.", Excerpt: "the last words"}
	}
	if a := r.Expect(r.Night()[0].ID, store.Closed, store.ReasonInfrastructure).Attempt; a.Ending.Log == "" {
		t.Errorf("the ending lacks the log: %+v", a.Ending)
	}
}

type panickingRegistry struct{ twoNewImages }

func (panickingRegistry) Check(context.Context, string, string) error { panic("index out of range") }

func TestAPanicCostsOnlyItsAttempt(t *testing.T) {
	r := bumpRig(t, "", func(agenttest.Server) string { return "" })
	r.Parts.Registry = panickingRegistry{}
	r.Restart()
	id := r.Start(bumpToNewest, "a").Attempt
	r.Until(func() bool { return r.Attempt(id).Attempt.State == store.Closed })
	wantWords(t, r.Expect(id, store.Closed, store.ReasonInfrastructure).Attempt.Summary().Activity, "index out of range")
}
