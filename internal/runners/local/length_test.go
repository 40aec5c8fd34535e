package local_test

import (
	"math"
	"strings"
	"testing"

	"nightjar/internal/test/runnertest"
	"nightjar/policies"
	"nightjar/tuner"
)

const countingScript = `echo "$CONC:$REQUESTS" >> @OUT@/seen; echo '{"output_throughput": 100}' > "$RESULT_FILE"`

func TestScriptIsToldItsRequests(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.Arm(tuner.Control, map[string]string{"bench.sh": countingScript, "recipes/r.yaml": `engine: other
gpus: 1
script: ./bench.sh
workloads: [{isl: 128, osl: 16, concurrency: [2, 4]}, {isl: 256, osl: 16, concurrency: [8], requests: 50}]
`})
	l.Requests = map[tuner.PointID]int{l.Points[1].ID(): 12, l.Points[2].ID(): 24}
	r.Expect(r.run(l), "")
	if got, want := strings.Join(strings.Fields(r.Read("seen")), " "), "2:20 4:12 8:50"; got != want {
		t.Errorf("the script saw %s; want %s: full length, as asked, and as stated", got, want)
	}
}

func TestACutoffEndsTheJobInMidLaunch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	control := r.Arm(tuner.Control, map[string]string{"bench.sh": countingScript, "recipes/r.yaml": `engine: other
gpus: 1
script: ./bench.sh
workloads: [{isl: 128, osl: 16, concurrency: [2, 4]}]
`})
	job := runnertest.Job(r.Arm(tuner.Candidate, map[string]string{"arm": "candidate"}), control)
	job.Cutoff = &tuner.Cutoff{
		Metric: policies.Throughput,
		Marks:  map[tuner.PointID]tuner.Mark{control.Points[0].ID(): {Level: math.Log(120), Lost: -0.1}},
	}
	status := r.wait(r.Start(r.runner(), job))
	r.Expect(status, tuner.Interrupted, tuner.Skipped)
	if seen := strings.Fields(r.Read("seen")); len(seen) != 1 || len(status.Launches[0].Measurements) != 1 {
		t.Errorf("the script ran for %q; want the first point alone", seen)
	}
}
