package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/agent/plan"
	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestAPoolThatHasMovedCostsOneRecipeANight(t *testing.T) {
	t.Parallel()
	keys, files := []tuner.Key{"a", "b", "c", "d", "e", "f"}, map[string]string{}
	for _, key := range keys {
		files["recipes/"+string(key)+".yaml"] = agenttest.Recipe + "tune:\n  slots: [4]\n"
	}
	r := agenttest.New(t, "runner: {parallel: 1}", files)
	for _, key := range keys {
		r.Try(idle, key)                        // fills the ledger
		r.Try(agenttest.Set("slots", "7"), key) // bears it out
	}
	drifts := func(night []store.Summary) int {
		return len(slices.DeleteFunc(night, func(s store.Summary) bool { return s.Reason != store.ReasonBaselineDrift }))
	}

	r.Cluster.Speed = func(agenttest.Server) float64 { return 1.4 }
	if night := r.Night(); len(night) != 3 || drifts(night) != 3 {
		t.Fatalf("the first night made %d attempts; want three drifts", len(night))
	}
	if notes := strings.Join(r.LastNight().Night.Notes, " "); !strings.Contains(notes, "off their baselines, the latest by +") {
		t.Errorf("the night's notes are %q", notes)
	}
	tonight, err := r.Agent.Plan(t.Context(), nil)
	if err != nil || !slices.ContainsFunc(tonight.Proposals, func(p plan.Proposal) bool {
		return strings.Contains(strings.Join(p.Cautions, " "), "one recipe there")
	}) {
		t.Errorf("the plan is %+v, %v", tonight, err)
	}

	r.Configure("runner: {parallel: 4}")
	r.Restart()
	r.Pass(24 * time.Hour)
	if night := r.Night(); len(night) != 1 || drifts(night) != 1 {
		t.Fatalf("the second night made %d attempts; want one drift", len(night))
	}

	r.Cluster.Speed = nil
	r.Pass(48 * time.Hour)
	if night := r.Night(); len(night) != len(keys) || drifts(night) != 0 {
		t.Errorf("once the pool is back, a night made %d attempts; want one for each recipe", len(night))
	}
}

func TestOneSlowLaunchInTheLedgerStopsNothing(t *testing.T) {
	r := slotsRig(t, "", "a")
	healthy := r.Cluster.Speed
	r.Cluster.Speed = func(s agenttest.Server) float64 { return 0.88 * healthy(s) }
	r.Try(idle, "a")
	r.Cluster.Speed = healthy
	wantReport(t, r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, ""), "Nightjar's own ledger", "stops nothing")
	if n := len(jobsFor(r.Cluster, tuner.ForBaseline)); n > 0 {
		t.Errorf("%d launches were spent on the gap", n)
	}
}
