package agent_test

import (
	"strings"
	"testing"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func TestABumpWithPartsIsOneAttempt(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "image: toy:1\nenv: {GATHER: 1}\n"})
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		want, _ := tuner.ValueAt("$((CONC*2))", s.Point)
		if s.Args["slots"] == want && (s.Env["GATHER"] == "") == (s.Point.Conc < 64) {
			return 1.2
		}
		return 1
	}
	light := tuner.Condition{{Field: tuner.FieldConc, Op: tuner.Less, Value: 64}}
	change := tuner.Change{
		Image: "toy:2", Set: map[string]string{"slots": "$((CONC*2))"},
		Parts: []tuner.Part{{When: light, UnsetEnv: []string{"GATHER"}}},
	}
	e := r.Expect(r.Try(change, "a").Attempt.ID, store.InReview, "")
	if got := e.Attempt.Summary().Change; got.String() != change.String() || len(e.Attempt.Candidates) != 2 {
		t.Errorf("the pull request holds %s, after %d candidates", got, len(e.Attempt.Candidates))
	}
}

func TestANightTriesWhatWasMergedIntoASibling(t *testing.T) {
	t.Parallel()
	recipe := strings.Replace(agenttest.Recipe, "engine: other", "engine: sglang", 1)
	sibling := strings.Replace(recipe, "h100", "h200", 1)
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": recipe, "recipes/b.yaml": sibling})
	testenv.Commit(t, r.Repo, map[string]string{"recipes/b.yaml": sibling + "env: {NEW_KERNEL: 1}\n"})
	r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[string]float64{"1": 0.2}[s.Env["NEW_KERNEL"]] }
	wantReview(t, r, r.Night("a")[0].ID, "--env NEW_KERNEL=1")
}
