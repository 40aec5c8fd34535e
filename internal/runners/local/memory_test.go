package local_test

import (
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

// slowAMD gives the rig two GPUs. The first is a neighbour's, and hidden. The second shows memory
// in use for as many looks as the file "held" has lines.
func (r rig) slowAMD(t *testing.T) {
	t.Setenv("ROCR_VISIBLE_DEVICES", "1")
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.GPUs.Settle = policies.AMD, 0
	r.standIn(t, "amd-smi", `cd @OUT@; used=3
if [ $1 = metric ] && [ -s held ]; then used=90000; tail -n +2 held > less; mv less held; fi
echo '[{"gpu": 0, "mem_usage": {"used_vram": 180000}}, {"gpu": 1, "mem_usage": {"used_vram": '$used'}}]'`)
}

const holdsMemory = `[ ! -s @OUT@/held ] || exit 1; printf '1\n2\n' > @OUT@/held; `

func TestEachLaunchAwaitsTheLastOnesMemory(t *testing.T) {
	r := newRig(t)
	r.slowAMD(t)
	launch := r.Script(tuner.Control, holdsMemory+`echo "$HIP_VISIBLE_DEVICES of ${ROCR_VISIBLE_DEVICES-all}" > @OUT@/used; `+result)
	r.Expect(r.run(launch, launch), "", "")
	r.Contains(r.Read("used"), "1 of all")

	r.Config.Runner.GPUs.Reclaim = 0
	status := r.run(launch, launch)
	r.Expect(status, "", tuner.Infrastructure)
	r.Contains(status.Launches[1].Failure.Detail, "GPU 1 has 90000 MiB in use", "runner.gpus.reclaim")
}

func TestABrokenGPUToolStopsTheJob(t *testing.T) {
	r := newRig(t)
	r.twoGPUs(t)
	r.standIn(t, "nvidia-smi", `echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18`)
	status := r.run(r.Script(tuner.Control, result))
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Detail, "version mismatch", "runner.gpus.vendor")
}
