package agent_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestABumpThatNothingStartsGetsNoJob(t *testing.T) {
	t.Parallel()
	const old, next, onHost = "example.com/a:v1", "example.com/a:v2", "runner: {containers: {engine: none}}"
	for _, c := range []struct{ command, settings, why string }{
		{"script: bench", "", "script does not use $IMAGE"},
		{"serve: server", onHost, "engine is none and serve does not use $IMAGE"},
		{"script: bench $IMAGE", "", ""},
		{"serve: start $IMAGE", onHost, ""},
		{"serve: server", "", ""},
	} {
		recipe := strings.Replace(agenttest.Recipe, "serve: server", c.command, 1) + "image: " + old + "\n"
		files := map[string]string{"recipes/a.yaml": recipe}
		r := planningRig(t, c.settings, files, bumps{old: {Image: next, Behind: 1}})
		plan := planOf(t, r)
		proposed := len(plan.Proposals) > 0 && plan.Proposals[0].Change.Image == next
		if proposed != (c.why == "") || !strings.Contains(fmt.Sprint(plan.Skipped), c.why) {
			t.Errorf("%s: proposed: %t; skipped %v", c.command, proposed, plan.Skipped)
		}
		_, err := r.Agent.Submit(t.Context(), store.Request{Action: store.ActionRun, Change: tuner.Change{Image: next}})
		if input.IsError(err) != (c.why != "") || !strings.Contains(fmt.Sprint(err), c.why) {
			t.Errorf("%s: run said %v", c.command, err)
		}
	}
}

func TestPreflightRefusesABumpThatNothingStarts(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "image: example.com/a:v1\n"})
	id := r.Start(tuner.Change{Image: "example.com/a:v2"}, "a").Attempt
	r.Configure("runner: {containers: {engine: none}}")
	r.Finish()
	r.Expect(id, store.Closed, store.ReasonEditRefused)
	if jobs := r.Attempt(id).Jobs; len(jobs) > 0 {
		t.Errorf("%d jobs ran", len(jobs))
	}
}
