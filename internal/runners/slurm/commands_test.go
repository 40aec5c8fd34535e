package slurm

import (
	"strings"
	"testing"
	"time"

	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestRequest(t *testing.T) {
	spec := jobdir.Spec{Count: 4, Timeouts: policies.Default().Runner.Timeouts, Job: tuner.Job{Key: "k", Estimate: 10 * time.Minute}}
	for _, c := range []struct {
		cfg       policies.Slurm
		partition partition
		want      string
	}{
		{policies.Slurm{}, partition{}, "--time=90 --exclusive"},
		{policies.Slurm{}, partition{countsGPUs: true, maxTime: time.Hour}, "--time=60 --gres=gpu:4"},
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
