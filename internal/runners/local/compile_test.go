package local_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/tuner"
)

func TestACompilationIsNeverTimed(t *testing.T) {
	t.Parallel()
	// A probe and a warm-up come first, so requests 3 to 10 are timed. A retake has a probe of its own.
	const recipe = `engine: vllm
model: toy
serve: '@SELF@ simulate --port "$PORT" --sim-speed 20 --sim-compile-every %d'
workloads: [{isl: 16, osl: 8, concurrency: [1], requests: 8}]
`
	for name, c := range map[string]struct {
		every, takes int
		kind         tuner.FailureKind
	}{
		"never":      {100, 1, ""},
		"mid-point":  {10, 2, ""},
		"every time": {4, 3, tuner.BadResult},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			status := r.run(r.Arm(tuner.Control, map[string]string{"recipes/r.yaml": fmt.Sprintf(recipe, c.every)}))
			r.Expect(status, c.kind)
			got := status.Launches[0]
			if log := r.log(got); strings.Count(log, "the timed requests start") != c.takes {
				t.Errorf("want %d takes:\n%s", c.takes, log)
			}
			warned := strings.Contains(strings.Join(got.Warnings, "\n"), "measured again")
			if warned != (c.takes > 1) || (len(got.Measurements) == 0) != (c.kind != "") {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAScriptIsRunAgainOnlyAtThePointsThatCompiled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	status := r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nscript: ./bench.sh\nworkloads: [{isl: 16, osl: 8, concurrency: [1, 2, 4]}]\n",
		"bench.sh": "#!/bin/sh\necho Starting main benchmark run...\n" +
			"[ $CONC = 1 ] || grep -q $CONC @OUT@/runs || echo Triton autotuning for function f\n" +
			"printf $CONC >> @OUT@/runs\n" + result,
	}))
	r.Expect(status, "")
	got := status.Launches[0]
	if runs := r.Read("runs"); runs != "12244" || len(got.Measurements) != 3 || len(got.Warnings) != 2 {
		t.Errorf("the runs %s gave %+v", runs, got)
	}
}

func TestAScriptThatTimedACompilationIsRunAgain(t *testing.T) {
	t.Parallel()
	const compiles, starts = "echo Triton autotuning for function f\n", "echo Starting main benchmark run...\n"
	for name, c := range map[string]struct {
		script, warning string
		runs            int
	}{
		"in its warm-up": {compiles + starts, "", 1},
		"once":           {starts + "[ -e @OUT@/runs ] || " + compiles, "measured again", 2},
		"every time":     {starts + compiles, "at every start", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			status := r.run(r.Script(tuner.Control, c.script+"printf x >> @OUT@/runs\n"+result))
			r.Expect(status, "")
			got := status.Launches[0]
			r.Contains(strings.Join(got.Warnings, "\n"), c.warning)
			if runs := len(r.Read("runs")); runs != c.runs || len(got.Measurements) != 1 {
				t.Errorf("%d runs gave %+v", runs, got)
			}
		})
	}
}
