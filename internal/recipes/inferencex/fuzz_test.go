package inferencex_test

import (
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

// FuzzRepository puts any text in one file. Each command must answer with a
// result or with an error of the input, and an edit must have its effect.
func FuzzRepository(f *testing.F) {
	targets := []struct {
		key  tuner.Key
		file string
	}{
		{"fragment", "amd-master.yaml"}, {"fragment", "mi355x/8k1k.yaml"}, {"agentic", "agentic.yaml"}, {"wide", "wide.yaml"}, {"wide", changelog},
		{fixture.Disaggregated, "latency.yaml"}, {fixture.Embedded, "dsr1_fp8_h200_trt.sh"}, {fixture.Tunable, "launch_mi355x-lab.sh"},
	}
	for i, target := range targets {
		files := fixtureOf(target.key)
		f.Add(uint8(i), files[files.path(f, target.file)])
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		target, format := targets[int(which)%len(targets)], inferencex.Format{}
		base := fixtureOf(target.key)
		head := base.with(base.path(t, target.file), text)
		lint(t, base, head)
		change := tuner.Change{Image: "example/server:2", Set: pairs("page-size", "16"), Env: pairs("NEW", "1")}
		if _, err := format.Edit(head.tree(), []tuner.Key{target.key}, change, seam.PullLink{}); input.IsError(err) {
			return
		}
		after, edit := head.edit(t, change, seam.PullLink{}, target.key)
		checkEffect(t, head, after, change, edit.Keys)
	})
}
