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
