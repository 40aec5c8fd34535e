package local_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/runners/process"
	"nightjar/internal/test/runnertest"
	"nightjar/policies"
	"nightjar/tuner"
)

// standIn puts a script on PATH, ahead of any real program of that name.
func (r rig) standIn(t *testing.T, name, body string) {
	r.Write(name, "#!/bin/sh\n"+body)
	t.Setenv("PATH", r.Out+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// twoGPUs gives the rig a machine on whose GPUs the file "apps" puts processes.
func (r rig) twoGPUs(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "0,1")
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.GPUs.Settle = policies.AnyVendor, 0
	r.Write("apps", "")
	r.standIn(t, "nvidia-smi", `case $1 in
--query-gpu=*) printf '0, GPU-aaaa, 4\n1, GPU-bbbb, 4\n';;
*) cat @OUT@/apps;;
esac`)
}

func TestNamedDevicesAreLockedAcrossNightjars(t *testing.T) {
	a, b := newRig(t), newRig(t)
	a.twoGPUs(t)
	a.Config.Runner.GPUs.Devices = []string{"0", "1"}
	b.Config.Runner.GPUs = a.Config.Runner.GPUs
	b.Config.Runner.GPUs.Devices = []string{"GPU-bbbb"}

	hold := a.Script(tuner.Control, "echo $$ > @OUT@/on-$CUDA_VISIBLE_DEVICES\n"+runnertest.Until("free-$CUDA_VISIBLE_DEVICES")+result)
	a.start(hold)
	a.start(hold)
	a.PID("on-0")
	a.PID("on-1")
	other := b.start(b.Script(tuner.Control, "[ -e "+a.Out+"/free-1 ] && "+result))
	time.Sleep(300 * time.Millisecond)
	if s := b.poll(other); s.State != tuner.Queued {
		t.Errorf("a job on a taken GPU is %s", s.State)
	}
	a.Write("free-1", "")
	b.Expect(b.wait(other), "")
}

func TestBusyGPUs(t *testing.T) {
	r := newRig(t)
	r.twoGPUs(t)
	r.Write("apps", "GPU-aaaa, 4242, python3\n")
	launch := r.Script(tuner.Control, "echo $CUDA_VISIBLE_DEVICES > @OUT@/used; "+result)
	big := launch
	big.Points = []tuner.Point{{Workers: tuner.Workers{TP: 4}}}
	for _, c := range []struct {
		devices []string
		launch  tuner.Launch
		says    string
	}{
		{nil, launch, "GPU 0 is used by python3 (process 4242)"},
		{[]string{"0"}, launch, "GPU 0 is used by python3"},
		{[]string{"7"}, launch, `device "7" is none of this machine's 2 GPUs`},
		{[]string{"0", "1"}, big, "needs 4 GPUs"},
	} {
		r.Config.Runner.GPUs.Devices = c.devices
		status := r.run(c.launch)
		r.Expect(status, tuner.Infrastructure)
		r.Contains(status.Launches[0].Failure.Detail, c.says)
		if status.Cost != 0 || r.Read("used") != "" {
			t.Errorf("a refusal cost %g and ran on %q", status.Cost, r.Read("used"))
		}
	}
	r.Expect(r.run(launch), "")
	if r.Read("used") != "1" {
		t.Errorf("ran on %q, want the idle GPU", r.Read("used"))
	}

	// A day job takes a moment to let go.
	r.Config.Runner.GPUs.Devices, r.Config.Runner.GPUs.Settle = []string{"0"}, time.Minute
	r.hooks(t, "(sleep 0.3; : > @OUT@/apps) &", "")
	r.Expect(r.run(launch), "")
}

// hooks sets hooks that note their runs in the file "events".
func (r rig) hooks(t *testing.T, drain, restore string) {
	h := &r.Config.Runner.Hooks
	h.Dir, h.Linger = r.Out, time.Hour
	h.Drain, h.Restore = r.Expand("echo drain >> events; "+drain), r.Expand("echo restore >> events; "+restore)
	t.Cleanup(func() {
		r.Must(r.runner().Restore(context.WithoutCancel(t.Context())))
		r.awaitKeeper()
	})
}

func (r rig) awaitKeeper() {
	r.Await("the keeper to exit", func() bool {
		lock, err := process.TryLock(filepath.Join(r.JobsDir, ".keeper"), process.Exclusive)
		lock.Release()
		return err == nil
	})
}

func (r rig) events() string { return strings.Join(strings.Fields(r.Read("events")), " ") }

func (r rig) awaitEvents(want string) {
	r.Await("the events "+want, func() bool { return r.events() == want })
}

const work = "echo work >> @OUT@/events; "

func TestHooksDoNotFlapBetweenJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hooks(t, "", "sleep 600 & echo $! > day-job")
	r.Expect(r.run(r.Script(tuner.Control, work+result)), "")
	r.Expect(r.run(r.Script(tuner.Control, work+"exit 1")), tuner.Crashed)
	r.Must(r.runner().Restore(t.Context()))
	r.Must(r.runner().Restore(t.Context()))
	r.awaitKeeper()
	if got := r.events(); got != "drain work work restore" {
		t.Errorf("events: %s", got)
	}
	if err := syscall.Kill(r.PID("day-job"), syscall.SIGKILL); err != nil {
		t.Errorf("the day job did not stay: %v", err)
	}
}

func TestRestoreNeedsNeitherDaemonNorWorker(t *testing.T) {
	r := litterRig(t)
	r.hooks(t, "", `grep -s "(sleep) [^Z]" /proc/$(cat stubborn)/stat >> events; true`)
	r.Config.Runner.Hooks.Linger = 0
	r.start(r.blocked(work + litter))
	worker := r.PID("worker")
	r.Must(r.runner().Restore(t.Context())) // too early, so it does nothing
	r.Must(syscall.Kill(worker, syscall.SIGKILL))
	r.awaitEvents("drain work restore")
	r.awaitKeeper()
	r.expectLitterGone(t)
}

func TestRestoreFollowsAFailedDrain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hooks(t, "echo no quorum; exit 4", "")
	r.Config.Runner.Hooks.Linger = 0
	status := r.run(r.Script(tuner.Control, work+result))
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Detail, "the drain hook exited with status 4: no quorum")
	r.awaitEvents("drain restore")
	r.awaitKeeper()
}

func TestRestoreStaysOwedUntilItSucceeds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The first restore kills the keeper, and the second fails.
	r.hooks(t, "", "case $(grep -c restore events) in 1) kill -KILL $PPID;; 2) exit 1;; esac")
	r.Config.Runner.Hooks.Linger = 0
	r.start(r.Script(tuner.Control, work+result))
	r.awaitEvents("drain work restore")
	r.awaitKeeper()
	if err := r.runner().Restore(t.Context()); err == nil || !strings.Contains(err.Error(), "the restore hook exited with status 1") {
		t.Errorf("Restore = %v", err)
	}
	r.Must(r.runner().Restore(t.Context()))
	r.awaitEvents("drain work restore restore restore")
}

func TestRestoreDoesNotLingerPastTheWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hooks(t, "", "")
	now := time.Now().UTC()
	r.Config.Runner.Window = policies.Window(now.Add(2*time.Hour).Format("15:04-") + now.Add(3*time.Hour).Format("15:04"))
	r.run(r.Script(tuner.Control, work+result))
	r.awaitEvents("drain work restore")
	r.awaitKeeper()
}

func TestRestoreWaitsForAnotherNightjar(t *testing.T) {
	t.Parallel()
	a, b := newRig(t), newRig(t)
	a.hooks(t, "", "")
	b.Config = a.Config
	other := b.start(b.Script(tuner.Control, "echo $$ > @OUT@/running\n"+runnertest.Until("go")+result))
	b.PID("running")
	a.Expect(a.run(a.Script(tuner.Control, work+result)), "")
	a.Must(a.runner().Restore(t.Context()))
	if got := a.events(); got != "drain work" {
		t.Errorf("while another job runs: %s", got)
	}
	b.Write("go", "")
	b.wait(other)
	b.Must(b.runner().Restore(t.Context()))
	a.awaitEvents("drain work restore")
	b.awaitKeeper()
}

func TestAJobSeesOnlyItsGPUsWithoutAList(t *testing.T) {
	r := newRig(t)
	r.twoGPUs(t)
	r.Expect(r.run(r.Script(tuner.Control, `[ "$CUDA_VISIBLE_DEVICES" = 0 ] && `+result)), "")
}

func TestABusyMIGDeviceIsPassedOver(t *testing.T) {
	r := newRig(t)
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.GPUs.Settle = policies.AnyVendor, 0
	device := func(index, used int) string {
		return fmt.Sprintf("<mig_device><index>%d</index><gpu_instance_id>%d</gpu_instance_id>"+
			"<fb_memory_usage><used>%d MiB</used></fb_memory_usage></mig_device>", index, index+5, used)
	}
	r.Write("report", `<?xml version="1.0" ?><nvidia_smi_log><gpu><uuid>GPU-aaaa</uuid><mig_devices>`+
		device(0, 9000)+device(1, 300)+device(2, 12)+"</mig_devices><processes><process_info>"+
		"<gpu_instance_id>6</gpu_instance_id><pid>7</pid><process_name>python</process_name>"+
		"</process_info></processes></gpu></nvidia_smi_log>")
	r.standIn(t, "nvidia-smi", `case $1 in
--query-gpu=*) echo '0, GPU-aaaa, [N/A]';;
-L) echo 'GPU 0: H100 (UUID: GPU-aaaa)'; for i in 0 1 2; do echo "  MIG 1g.10gb     Device  $i: (UUID: MIG-000$i)"; done;;
-q) cat @OUT@/report;;
esac`)
	launch := r.Script(tuner.Control, "echo $CUDA_VISIBLE_DEVICES > @OUT@/on; "+result)
	r.Config.Runner.GPUs.Devices = []string{"MIG-0000", "MIG-0001", "MIG-0002"}
	r.Expect(r.run(launch), "")
	r.Contains(r.Read("on"), "MIG-0002")
	r.Config.Runner.GPUs.Devices = []string{"MIG-0000", "MIG-0001"}
	status := r.run(launch)
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Detail, "MIG-0000 has 9000 MiB", "MIG-0001 is used by python")
}

func TestASuspendedMeasurementCountsAgainstNoArm(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	status := r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nscript: exec ./pause.sh" + onePoint,
		"pause.sh":       "#!/bin/sh\nkill -STOP $PPID; kill -CONT $PPID; sleep 0.2\n" + result,
	}))
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Detail, "suspended")
}
