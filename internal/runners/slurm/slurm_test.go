package slurm_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/slurm"
	"nightjar/internal/test/runnertest"
	"nightjar/internal/test/slurmtest"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestMain(m *testing.M) { runnertest.Main(m) }

const result = runnertest.Result

type rig struct {
	*runnertest.Rig
	cluster *slurmtest.Cluster
}

// runner returns a new runner each time, so every test is also one of restarts.
func (r rig) runner() *slurm.Runner { return slurm.New(r.Config, r.JobsDir, r.Clone, r.Executable) }

func (r rig) start(launches ...tuner.Launch) tuner.Job {
	return r.Start(r.runner(), runnertest.Job(launches...))
}

func (r rig) wait(job tuner.Job) tuner.JobStatus { return r.Wait(r.runner(), job) }

// blocked starts a job, and returns its ID once its second launch is under way.
func (r rig) blocked() (tuner.Job, string) {
	job := r.start(r.Script(tuner.Control, result), r.Script(tuner.Candidate, "echo $SLURM_JOB_ID > @OUT@/id; echo $$ > @OUT@/script; sleep 600"))
	r.PID("script")
	return job, r.Read("id")
}

func (r rig) expectFault(job tuner.Job, says string) {
	status := r.wait(job)
	r.Expect(status, "", tuner.Infrastructure)
	r.Contains(status.Launches[1].Failure.Detail, says)
}

func TestOnARealSlurm(t *testing.T) {
	cluster := slurmtest.Start(t, 2)
	t.Setenv("SLURM_CONF", cluster.Config)
	t.Setenv("GITHUB_TOKEN", "forge-secret-value")
	t.Setenv("SQUEUE_PARTITION", "urgent")
	newRig := func(t *testing.T) rig {
		r := rig{runnertest.New(t), cluster}
		r.Config.Runner.Slurm.Poll = 100 * time.Millisecond
		return r
	}
	run := func(name string, test func(*testing.T, rig)) { t.Run(name, func(t *testing.T) { test(t, newRig(t)) }) }
	run("pre-emption", testPreemption)
	run("suspension", testSuspension)
	run("node failure", testNodeFailure)
	run("a round is one allocation", testRound)
	run("jobs run at once, queue and cancel", testQueue)

	// Slurm looks for overdue jobs only twice a minute, so other tests fill the wait.
	r := newRig(t)
	overdue, id := r.blocked()
	cluster.Run("scontrol", "update", "JobId="+id, "EndTime=now+1")
	for name, test := range runnertest.Contract {
		run(name, func(t *testing.T, r rig) {
			test(t, runnertest.Subject{Rig: r.Rig, Runner: func() seam.Runner { return r.runner() }})
		})
	}
	run("a lost answer", testLostAnswer)
	run("a server as a job step", testStep)
	run("refusals", testRefusals)
	run("a draining partition", testDrainingPartition)
	run("memory is awaited", testMemoryIsAwaited)
	run("a whole node is paid for", testWholeNode)
	run("a killed worker", testKilledWorker)
	r.expectFault(overdue, "time limit")
}

func testRound(t *testing.T, r rig) {
	r.Config.Runner.Slurm.GPUs = 2
	r.Write("credentials", "forge-secret-value")
	const note = `echo "$SLURM_JOB_ID on $CUDA_VISIBLE_DEVICES$GITHUB_TOKEN" >> @OUT@/seen; `
	job := r.start(r.Script(tuner.Control, note+result), r.Script(tuner.Candidate, note+"cat @OUT@/credentials; exit 1"))
	r.Must(r.runner().Start(t.Context(), job))
	status := r.wait(job)
	r.Expect(status, "", tuner.Crashed)
	if seen := strings.Split(r.Read("seen"), "\n"); len(seen) != 2 || seen[0] != seen[1] || !strings.HasSuffix(seen[0], " on 0,1") {
		t.Errorf("the arms saw %q", seen)
	}
	log, _ := os.ReadFile(status.Launches[1].Log)
	r.Contains(string(log), "[redacted]")
	r.Contains(status.Launches[1].Failure.Excerpt, "[redacted]")
	if busy := status.Launches[1].Finished.Sub(status.Launches[0].Started); float64(status.Cost) < 2*busy.Hours() {
		t.Errorf("cost %g is less than 2 GPUs for %s", status.Cost, busy)
	}
	r.Must(r.runner().Forget(t.Context(), job.Key))
	if state := r.Poll(r.runner(), job).State; state != tuner.Absent {
		t.Errorf("after Forget the job is %s", state)
	}
}

func testQueue(t *testing.T, r rig) {
	hold := r.Script(tuner.Control, "echo $$ > @OUT@/on-$CUDA_VISIBLE_DEVICES; sleep 600")
	jobs := []tuner.Job{r.start(hold), r.start(hold)}
	pids := []int{r.PID("on-0"), r.PID("on-1")}
	waiting, late := r.start(hold), runnertest.Job(hold)
	late.Deadline = time.Now()
	if s := r.Poll(r.runner(), waiting); s.State != tuner.Queued || s.Cost != 0 {
		t.Errorf("on a full node: %+v", s)
	}
	r.Must(r.runner().Cancel(t.Context(), waiting.Key))
	for _, job := range []tuner.Job{waiting, r.Start(r.runner(), late)} {
		if s := r.wait(job); s.Cost != 0 || s.Launches[0].Failure.Kind != tuner.Interrupted {
			t.Errorf("stopped in the queue: %+v", s)
		}
	}
	for _, job := range jobs {
		r.Must(r.runner().Cancel(t.Context(), job.Key))
	}
	for _, job := range jobs {
		r.Expect(r.wait(job), tuner.Interrupted)
	}
	if runnertest.Alive(pids[0]) || runnertest.Alive(pids[1]) {
		t.Error("a script outlived its job")
	}
}

func testLostAnswer(t *testing.T, r rig) {
	r.Write("sbatch", "#!/bin/sh\nPATH=${PATH#*:} sbatch \"$@\" >/dev/null; echo 'Socket timed out on send/recv operation' >&2; exit 1")
	t.Setenv("PATH", r.Out+":"+os.Getenv("PATH"))
	job := runnertest.Job(r.Script(tuner.Control, result))
	if r.runner().Start(t.Context(), job) == nil {
		t.Fatal("Start hid the error")
	}
	r.Expect(r.wait(r.Start(r.runner(), job)), "")
	if ids := r.cluster.Run("squeue", "--noheader", "--partition=main", "--states=all", "--format=%i", "--name=nightjar-"+string(job.Key)); len(strings.Fields(ids)) != 1 {
		t.Errorf("submitted as %q", ids)
	}
}

// testStep has no Pyxis: a stand-in drops its options and calls the real srun.
func testStep(t *testing.T, r rig) {
	r.Write("srun", `#!/bin/sh
for word; do shift; case $word in --container-*) echo "$word" >> @OUT@/options;; *) set -- "$@" "$word";; esac; done
PATH=${PATH#*:} exec srun "$@"`)
	t.Setenv("PATH", r.Out+":"+os.Getenv("PATH"))
	// Nightjar is itself a job, whose request srun would find at odds with this one's.
	t.Setenv("SLURM_JOB_ID", "999")
	t.Setenv("SLURM_MEM_PER_CPU", "1")
	t.Setenv("SLURM_MEM_PER_GPU", "1")
	r.Config.Runner.Containers.Engine = policies.Pyxis
	launch := r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nimage: nvcr.io/a/b:1\nserve: ./serve.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1], requests: 2}]\n",
		"serve.sh": `#!/bin/sh
if [ -e @OUT@/server ] && grep -s ") [^Z]" /proc/$(cat @OUT@/server)/stat; then echo the last server still runs; exit 1; fi
echo $$ > @OUT@/server; exec @SELF@ simulate --port $PORT --sim-speed 20`,
	})
	r.Expect(r.wait(r.start(launch, launch)), "", "")
	r.Contains(r.Read("options"), "--container-image=nvcr.io#a/b:1")
}

func testRefusals(_ *testing.T, r rig) {
	launch := r.Script(tuner.Control, result)
	refused := func(says string) {
		status := r.wait(r.start(launch))
		r.Expect(status, tuner.Infrastructure)
		r.Contains(status.Launches[0].Failure.Detail, says)
	}
	cfg := &r.Config.Runner.Slurm
	cfg.Partition = "no-such"
	refused("invalid partition")
	cfg.Partition, cfg.TimeLimit = "", 3*time.Hour
	refused("could never start (Partition")
	cfg.TimeLimit, cfg.Worker = 0, filepath.Join(r.Out, "missing")
	refused("the nodes must see " + cfg.Worker)
}

func testPreemption(_ *testing.T, r rig) {
	job, _ := r.blocked()
	r.cluster.Run("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
	r.expectFault(job, "was pre-empted")
}

func testSuspension(_ *testing.T, r rig) {
	job, id := r.blocked()
	r.cluster.Run("scontrol", "suspend", id)
	r.expectFault(job, "was suspended")
}

func testNodeFailure(_ *testing.T, r rig) {
	job, _ := r.blocked()
	r.cluster.Run("scontrol", "update", "NodeName="+slurmtest.Node, "State=DOWN", "Reason=test")
	r.expectFault(job, "lost its node")
	r.cluster.Run("scontrol", "update", "NodeName="+slurmtest.Node, "State=IDLE")
}

func testKilledWorker(_ *testing.T, r rig) {
	job := r.start(r.Script(tuner.Control, result), r.Arm(tuner.Candidate, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\ngpus: 1\nscript: echo $PPID > @OUT@/worker; while kill -0 $PPID; do sleep 0.1; done\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
	}))
	r.Must(syscall.Kill(r.PID("worker"), syscall.SIGKILL))
	r.expectFault(job, "and its worker with it")
}

func testDrainingPartition(t *testing.T, r rig) {
	r.Config.Runner.Slurm.Partition = "urgent"
	job := runnertest.Job(r.Script(tuner.Control, result))
	r.cluster.Run("scontrol", "update", "PartitionName=urgent", "State=DRAIN")
	err := r.runner().Start(t.Context(), job)
	r.cluster.Run("scontrol", "update", "PartitionName=urgent", "State=UP")
	if state := r.Poll(r.runner(), job).State; err == nil || state != tuner.Absent {
		t.Errorf("the job is %s, after %v; want it to be sent again", state, err)
	}
}

// testMemoryIsAwaited has each launch leave memory in use for two more looks.
func testMemoryIsAwaited(t *testing.T, r rig) {
	r.Config.Runner.GPUs.Vendor = policies.NVIDIA
	r.Write("held", "1\n2\n3\n")
	r.Write("nvidia-smi", `#!/bin/sh
cd @OUT@; used=3
case $1 in *memory.used) ;; *) exit;; esac
if [ -s held ]; then used=90000; tail -n +2 held > less; mv less held; fi
echo "$CUDA_VISIBLE_DEVICES, GPU-a, $used"; echo "7, GPU-another-job, 90000"`)
	t.Setenv("PATH", r.Out+string(os.PathListSeparator)+os.Getenv("PATH"))
	launch := r.Script(tuner.Control, `[ ! -s @OUT@/held ] || exit 1; printf '1\n2\n' > @OUT@/held; `+result)
	r.Expect(r.wait(r.start(launch, launch)), "", "")
}

func testWholeNode(t *testing.T, r rig) {
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.Slurm.GRES = policies.NVIDIA, policies.NoGRES
	r.Write("nvidia-smi", `#!/bin/sh
case $1 in *memory.used) echo "0, GPU-a, 3"; echo "1, GPU-b, 3";; esac`)
	t.Setenv("PATH", r.Out+string(os.PathListSeparator)+os.Getenv("PATH"))
	job := r.start(r.Script(tuner.Control, result))
	r.Expect(r.wait(job), "")
	if held, _ := jobdir.Dir(filepath.Join(r.JobsDir, string(job.Key))).Holding(); held.Count != 2 {
		t.Errorf("the job pays for %d of the node's 2 GPUs", held.Count)
	}
}
