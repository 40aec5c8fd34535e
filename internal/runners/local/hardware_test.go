package local_test

import (
	"testing"

	"nightjar/internal/test/runnertest"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestALaunchRecordsItsGPUsAndRefusesAnotherKind(t *testing.T) {
	r := newRig(t)
	r.Config.Runner.GPUs.Vendor = policies.NVIDIA
	r.standIn(t, "nvidia-smi", `case $1 in
*driver*) echo '0, GPU-aaaa, 570.1, NVIDIA H100 80GB HBM3';;
--query-gpu=*) echo '0, GPU-aaaa, 4';;
esac`)
	launch := r.Script(tuner.Control, result)
	for hardware, want := range map[string]tuner.FailureKind{"h100": "", "l4": tuner.Infrastructure} {
		job := runnertest.Job(launch)
		job.Recipe.Hardware = hardware
		status := r.wait(r.Start(r.runner(), job))
		r.Expect(status, want)
		if got := status.Launches[0].Hardware; got != (tuner.Hardware{Model: "NVIDIA H100 80GB HBM3", Driver: "570.1"}) {
			t.Errorf("recorded %+v", got)
		}
	}
}
