package local_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/test/runnertest"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// litter leaves processes that are hard to find or to stop.
const litter = `
sleep 600 & echo $! > @OUT@/child
(sh -c 'trap "" TERM; echo $$ > @OUT@/stubborn; exec sleep 600' &)
(cd /; env -i setsid sh -c 'echo $$ > @OUT@/escaped; exec sleep 600' >/dev/null 2>&1 &)
until [ -s @OUT@/escaped ] && [ -s @OUT@/stubborn ]; do sleep 0.01; done
`

func litterRig(t *testing.T) rig {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: only Linux can follow a process that drops its environment")
	}
	testenv.Program(t, "setsid")
	t.Parallel()
	r := newRig(t)
	r.Config.Runner.Timeouts.Stop = 200 * time.Millisecond
	return r
}

func (r rig) expectLitterGone(t *testing.T) {
	t.Helper()
	for _, name := range []string{"child", "stubborn", "escaped"} {
		if runnertest.Alive(r.PID(name)) {
			t.Errorf("the %s process outlived its job", name)
		}
	}
}

// blocked is a launch that names its worker and then waits for ever.
func (r rig) blocked(before string) tuner.Launch {
	return r.Arm(tuner.Candidate, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: . ./bench.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
		"bench.sh":       before + "\necho at work; echo $PPID > @OUT@/worker; sleep 600\n",
	})
}

func TestNothingOutlivesItsLaunch(t *testing.T) {
	r := litterRig(t)
	status := r.run(r.Script(tuner.Control, litter+result), r.Script(tuner.Candidate, "! kill -0 $(cat @OUT@/escaped) && "+result))
	r.Expect(status, "", "")
	r.expectLitterGone(t)
}

func TestAScriptMayKeepItsServerBetweenPoints(t *testing.T) {
	r := litterRig(t)
	r.Expect(r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1, 2]}]\n",
		"bench.sh": `#!/bin/sh -e
if [ $CONC = 1 ]; then sleep 600 & echo $! > pid
else kill $(cat pid); while kill -0 $(cat pid); do sleep 0.02; done
fi
` + result,
	})), "")
}

func TestCancel(t *testing.T) {
	r := litterRig(t)
	job := r.start(r.Script(tuner.Control, result), r.blocked(litter), r.Script(tuner.Control, result))
	r.PID("worker")
	if s := r.poll(job); s.State != tuner.Running || len(s.Launches[0].Measurements) != 1 || s.Cost <= 0 {
		t.Errorf("while running: %+v", s)
	}
	r.Must(r.runner().Cancel(t.Context(), job.Key))
	r.Expect(r.wait(job), "", tuner.Interrupted, tuner.Interrupted)
	r.expectLitterGone(t)
}

func TestDeadlineStopsRunningWorkUnasked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	job := runnertest.Job(r.blocked(""))
	job.Deadline = time.Now().Add(2 * time.Second)
	r.Start(r.runner(), job)
	r.Await("the worker to stop", func() bool {
		_, err := os.Stat(filepath.Join(r.JobsDir, string(job.Key), "end.json"))
		return err == nil
	})
	status := r.wait(job)
	r.Expect(status, tuner.Interrupted)
	r.Contains(status.Launches[0].Failure.Detail, "deadline")
}

func TestAKilledWorkerIsClearedAway(t *testing.T) {
	r := litterRig(t)
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	r.Must(bystander.Start())
	t.Cleanup(func() { _ = bystander.Wait() })

	job := r.start(r.Script(tuner.Control, result), r.blocked(litter), r.Script(tuner.Control, result))
	r.Must(syscall.Kill(r.PID("worker"), syscall.SIGKILL))
	status := r.wait(job)
	r.Expect(status, "", tuner.Infrastructure, tuner.Skipped)
	r.expectLitterGone(t)
	if status.Cost <= 0 || len(status.Launches[0].Measurements) != 1 || !runnertest.Alive(bystander.Process.Pid) {
		t.Errorf("status %+v, bystander alive: %t", status, runnertest.Alive(bystander.Process.Pid))
	}
}

func TestTheNextJobNeverOverlapsAKilledWorkersServer(t *testing.T) {
	r := litterRig(t)
	r.start(r.blocked(litter))
	worker := r.PID("worker")
	next := r.start(r.Script(tuner.Control, `! grep -s "(sleep) [^Z]" /proc/$(cat @OUT@/stubborn)/stat && `+result))
	r.Must(syscall.Kill(worker, syscall.SIGKILL))
	r.Expect(r.wait(next), "")
}

func TestATerminatedWorkerBlamesNoArm(t *testing.T) {
	r := litterRig(t)
	job := r.start(r.blocked(litter))
	r.Must(syscall.Kill(r.PID("worker"), syscall.SIGTERM))
	r.Expect(r.wait(job), tuner.Infrastructure)
	r.expectLitterGone(t)
}

func TestAFrozenWorkerCanBeCancelled(t *testing.T) {
	r := litterRig(t)
	job := r.start(r.blocked(litter))
	r.Must(syscall.Kill(r.PID("worker"), syscall.SIGSTOP))
	r.Must(r.runner().Cancel(t.Context(), job.Key))
	r.Await("the job to end", func() bool {
		longAgo := time.Now().Add(-time.Hour)
		r.Must(os.Chtimes(filepath.Join(r.JobsDir, string(job.Key), "claimed"), longAgo, longAgo))
		return r.poll(job).State == tuner.Ended
	})
	r.Expect(r.wait(job), tuner.Interrupted)
	r.expectLitterGone(t)
}

func TestJobsQueueForFree(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.start(r.Script(tuner.Control, "echo $$ > @OUT@/first\n"+runnertest.Until("go")+result))
	r.PID("first")
	quick := r.Script(tuner.Control, result)
	second, dropped := r.start(quick), r.start(quick)
	r.Must(r.runner().Cancel(t.Context(), dropped.Key))
	if s := r.wait(dropped); s.Cost != 0 || s.Launches[0].Failure.Kind != tuner.Interrupted {
		t.Errorf("cancelled in the queue: %+v", s)
	}
	if s := r.poll(second); s.State != tuner.Queued || s.Cost != 0 {
		t.Errorf("behind another job: %+v", s)
	}
	released := time.Now()
	r.Write("go", "")
	a, b := r.wait(first), r.wait(second)
	r.Expect(b, "")
	if b.Launches[0].Started.Before(a.Launches[0].Finished) || float64(b.Cost) > time.Since(released).Hours() {
		t.Errorf("the jobs overlapped, or queueing was charged:\n%+v\n%+v", a, b)
	}
}

func TestAWorkerStopsWhenItsFolderIsRemoved(t *testing.T) {
	r := litterRig(t)
	r.start(r.blocked(litter))
	worker := r.PID("worker")
	r.Must(os.Rename(r.JobsDir, r.JobsDir+".gone"))
	r.Await("the worker to exit", func() bool { return !runnertest.Alive(worker) })
	r.expectLitterGone(t)
}
