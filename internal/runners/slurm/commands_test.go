package slurm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestRequest(t *testing.T) {
	spec := jobdir.Spec{Count: 4, Timeouts: policies.Default().Runner.Timeouts, Job: tuner.Job{Key: "k", Estimate: 10 * time.Minute}}
	mixed := parsePartition("cpu|1:00|2|gpu:8\nmain*|infinite|96+|gpu:h100:8(S:0-1),shard:8\n"+
		"main*|infinite|64|gpu:1g.10gb:6,gpu:2\nmain*|infinite|4|(null)\n", "")
	for _, c := range []struct {
		cfg       policies.Slurm
		partition partition
		want      string
	}{
		{policies.Slurm{}, partition{}, "--time=90 --exclusive"},
		{policies.Slurm{}, partition{countsGPUs: true, maxTime: time.Hour}, "--time=60 --gres=gpu:4"},
		{policies.Slurm{}, mixed, "--time=90 --gres=gpu:4 --cpus-per-task=24"},
		{policies.Slurm{Options: []string{"--cpus-per-gpu=2"}}, mixed, "--gres=gpu:4 --cpus-per-gpu=2"},
		{policies.Slurm{GRES: policies.NoGRES, TimeLimit: 61 * time.Second}, partition{countsGPUs: true}, "--time=2 --exclusive"},
		{
			policies.Slurm{GRES: "gpu:h100", Partition: "p", Account: "a", QOS: "q", Memory: "0", CPUs: 32, Options: []string{"--constraint=x"}}, partition{},
			"--time=90 --gres=gpu:h100:4 --partition=p --account=a --qos=q --mem=0 --cpus-per-task=32 --constraint=x",
		},
	} {
		if got := strings.Join(request(c.cfg, "/jobs/k", spec, c.partition), " "); !strings.HasSuffix(got, " "+c.want) {
			t.Errorf("got %s\nwant it to end in %s", got, c.want)
		}
	}
}

func TestParseQueue(t *testing.T) {
	jobs := parseQueue("a|1|RUNNING|1-02:03:04|None\nsomeone's | name\nb|2|CANCELLED by 1000|00:01:05|0:0\r\nc|3|NEW_STATE|INVALID|x\n")
	a, b, c := jobs["a"][0], jobs["b"][0], jobs["c"][0]
	if a.used != 26*time.Hour+184*time.Second || a.state.over() || b.used != 65*time.Second || b.state != cancelled || c.state.over() || len(jobs) != 3 {
		t.Errorf("got %+v", jobs)
	}
}

func TestOnlyAWaitThatCannotEndIsGivenUp(t *testing.T) {
	for want, reasons := range map[bool][]string{
		true: {"PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "AssocMaxGRESPerNode", "QOSMinGRES", "QOSNotAllowed", "launch failed requeued held"},
		false: {
			"Priority", "InvalidAccount", "JobHeldAdmin", "PartitionDown", "QOSMaxNodePerUserLimit", "QOSMaxSubmitJobPerUserLimit",
			"AssocMaxJobsLimit", "ReqNodeNotAvail, Reserved for maintenance",
		},
	} {
		for _, reason := range reasons {
			if doom := (allocation{state: pending, reason: reason}).doom(); (doom != "") != want {
				t.Errorf("%s: %q", reason, doom)
			}
		}
	}
}

func TestVariablesThatWouldMisleadSlurmAreLeftOut(t *testing.T) {
	const kept = "HOME=/h SBATCH_ACCOUNT=a SLURM_CONF=/c"
	for env, want := range map[string]string{
		" SBATCH_CLUSTERS=far SQUEUE_STATES=R CUDA_VISIBLE_DEVICES=3 SLURM_HINT=x": " SLURM_HINT=x",
		" SLURM_JOB_ID=7 SLURM_CPU_BIND=mask_cpu:0x1":                              "",
	} {
		if got := strings.Join(withoutMeddlers(strings.Fields(kept+env)), " "); got != kept+want {
			t.Errorf("of%s, kept %s", env, got)
		}
	}
}

// The queue has forgotten the job, and there are no accounts to ask.
func TestAForgottenJobsLastWritesAreAwaited(t *testing.T) {
	r, dir := New(policies.Default(), t.TempDir(), nil, ""), jobdir.Dir(t.TempDir())
	spec := jobdir.Spec{Job: tuner.Job{Launches: make([]tuner.Launch, 1)}}
	if status, err := r.settle(dir, spec, allocation{id: "7"}); err != nil || status.State != tuner.Running {
		t.Fatalf("at first: %+v, %v", status, err)
	}
	past := time.Now().Add(-diskLag)
	if err := os.Chtimes(dir.Path("overdue"), past, past); err != nil {
		t.Fatal(err)
	}
	status, err := r.settle(dir, spec, allocation{id: "7"})
	if err != nil || status.State != tuner.Ended || !strings.Contains(status.Launches[0].Failure.Detail, "gone from the queue") {
		t.Errorf("in the end: %+v, %v", status, err)
	}
}

func TestNodesAreToldTheSharedFolderAndNotTheLinkToIt(t *testing.T) {
	shared, err := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "jobs")
	if err := errors.Join(err, os.Symlink(shared, link)); err != nil {
		t.Fatal(err)
	}
	var told string
	err = New(policies.Default(), link, nil, "").with(t.Context(), "k", func(dir jobdir.Dir) error { told = dir.Jobs(); return nil })
	if err != nil || told != shared {
		t.Errorf("told %s, %v", told, err)
	}
}

func FuzzParseQueue(f *testing.F) {
	f.Add("a|1|RUNNING|99999-99:99:99|None")
	f.Fuzz(func(t *testing.T, out string) {
		for _, found := range parseQueue(out) {
			if found[0].used < 0 {
				t.Errorf("negative time in %q", out)
			}
		}
	})
}
