package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/test/runnertest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

const served = `engine: llama.cpp
model: toy
serve: '@SELF@ simulate --port "$PORT" --sim-speed 20'
workloads: [{isl: 16, osl: 8, concurrency: [1, 8], requests: 8}]
`

func (r rig) served(arm tuner.Arm, more string) tuner.Launch {
	return r.Arm(arm, map[string]string{"recipes/r.yaml": served + more})
}

func TestServeMeasuresAndGivesOutputs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	launch := r.served(tuner.Control, "")
	launch.Eval = true
	job := runnertest.Job(launch)
	job.Limits = map[policies.Metric]time.Duration{"p99_ttft": time.Hour}
	status := r.wait(r.Start(r.runner(), job))
	r.Expect(status, "")
	got := status.Launches[0]
	if len(got.Measurements) != 2 || len(got.Outputs) == 0 || got.Measurements[1].Metrics[policies.Goodput] <= 0 || got.Node == "" {
		t.Errorf("got %+v", got)
	}
	if n := strings.Count(r.log(got), "starting on port"); n != 1 {
		t.Errorf("%d servers for one set of flags", n)
	}
}

func TestServeRestartsWhereSettingsDifferAndEvaluatesTheChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	control := r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": served + "eval: ./eval.sh\n",
		"eval.sh":        "#!/bin/sh\necho \"$ARGS\" > @OUT@/evaluated\n" + score,
	})
	candidate := r.served(tuner.Candidate, "eval: ./eval.sh\noverrides: [{when: conc<=1, args: {parallel: 2}}]\n")
	candidate.Eval = true
	status := r.run(control, candidate)
	r.Expect(status, "", "")
	got := status.Launches[1]
	if log := r.log(got); strings.Count(log, "starting on port") != 2 || strings.Count(log, "20 --parallel 2") != 1 {
		t.Errorf("want one server with the flag and one without:\n%s", log)
	}
	if len(got.Scores) != 1 || len(got.Outputs) == 0 || r.Read("evaluated") != "--parallel 2" {
		t.Errorf("evaluated with %q: %+v", r.Read("evaluated"), got)
	}
}

func TestServerFailuresAreNeverResults(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args     string
		kind     tuner.FailureKind
		says     string
		measured int
	}{
		"unknown flag":             {"no-such-flag: true", tuner.NoStart, "no-such-flag", 0},
		"never ready":              {"sim-never-ready: true", tuner.TimedOut, "runner.timeouts.start", 0},
		"dies mid-run":             {"sim-die-after: 6", tuner.Crashed, "under load", 0},
		"dies at high concurrency": {"sim-die-above: 4, parallel: 8, sim-tpot: 30ms", tuner.Crashed, "under load", 1},
		"hangs":                    {"sim-hang-after: 6", tuner.TimedOut, "runner.timeouts.stall", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			switch name {
			case "never ready":
				r.Config.Runner.Timeouts.Start = time.Second
			case "hangs":
				r.Config.Runner.Timeouts.Stall = time.Second
			}
			status := r.run(r.served(tuner.Candidate, "args: {"+c.args+"}\n"))
			r.Expect(status, c.kind)
			got := status.Launches[0]
			r.Contains(got.Failure.Detail+got.Failure.Excerpt, c.says, "starting on port")
			if len(got.Measurements) != c.measured {
				t.Errorf("%d measurements, want %d", len(got.Measurements), c.measured)
			}
		})
	}
}

func TestADatasetsPromptsStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	status := r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: vllm\nmodel: toy\nserve: ./serve.sh\nworkloads: [{dataset: traffic.jsonl, osl: 4, request_rate: [100], requests: 4}]\n",
		"serve.sh":       "#!/bin/sh\necho \"Received request 1: prompt: 'a private question', params: none\"\necho working on a private question >&2\nexec @SELF@ simulate --port $PORT --sim-speed 20\n",
		"traffic.jsonl":  `{"prompt": "a private question"}` + "\n",
	}))
	r.Expect(status, "")
	if log := r.log(status.Launches[0]); strings.Contains(log, "private") || !strings.Contains(log, "Received request 1") {
		t.Errorf("log:\n%s", log)
	}
}

func TestAServerWithAKeyIsMeasured(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const key = "made-up-key"
	recipe := func(flag, more string) tuner.Launch {
		return r.Arm(tuner.Candidate, map[string]string{
			"recipes/r.yaml": "engine: vllm\nmodel: toy\nserve: ./serve.sh " + flag + "\nworkloads: [{isl: 8, osl: 2, concurrency: [1], requests: 2}]\n" + more,
			"serve.sh":       "#!/bin/sh\necho " + key + "; exec @SELF@ simulate --port $PORT --sim-speed 20 --api-key " + key,
		})
	}
	status := r.run(recipe("", "args: {api-key: "+key+"}"), recipe("", "env: {VLLM_API_KEY: "+key+"}"), recipe(`--api-key="$DOOR" --other`, "env: {DOOR: "+key+"}"), recipe("", ""))
	r.Expect(status, "", "", "", tuner.BadResult)
	r.Contains(status.Launches[3].Failure.Detail, "the API key is missing or wrong")
	for _, launch := range status.Launches[:3] {
		if log := r.log(launch); strings.Contains(log, key) {
			t.Errorf("log:\n%s", log)
		}
	}
}

func TestLlamaServer(t *testing.T) {
	testenv.Program(t, "llama-server")
	t.Parallel()
	r := newRig(t)
	model, err := os.Create(filepath.Join(r.Out, "toy.gguf"))
	r.Must(err)
	r.Must(gguf.Write(model))
	r.Must(model.Close())
	const recipe = `engine: llama.cpp
model: "@OUT@/toy.gguf"
serve: llama-server -m "$MODEL" --host 127.0.0.1 --port "$PORT" -t 1 -c 2048
workloads: [{isl: 16, osl: 8, concurrency: [2], requests: 4}]
`
	control := r.Arm(tuner.Control, map[string]string{"recipes/r.yaml": recipe})
	control.Eval = true
	status := r.run(control, r.Arm(tuner.Candidate, map[string]string{"recipes/r.yaml": recipe + "args: {no-such-flag: 1}\n"}))
	r.Expect(status, "", tuner.NoStart)
	r.Contains(status.Launches[1].Failure.Excerpt, "invalid argument: --no-such-flag")
	if got := status.Launches[0]; got.Measurements[0].Metrics[policies.Throughput] <= 0 || len(got.Outputs) == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAnImageThatWouldNotRunIsNotMeasured(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	control := r.served(tuner.Control, "image: example/server:1\n")
	ignored := r.served(tuner.Candidate, "image: example/server:2\n")
	used := r.Arm(tuner.Candidate, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: toy\nimage: example/server:2\nserve: ./serve.sh\nworkloads: [{isl: 16, osl: 8, concurrency: [1], requests: 2}]\n",
		"serve.sh":       "#!/bin/sh\necho $IMAGE; exec @SELF@ simulate --port $PORT --sim-speed 20\n",
	})
	status := r.run(control, used, ignored)
	r.Expect(status, "", "", tuner.Infrastructure)
	r.Contains(status.Launches[2].Failure.Detail, "both arms would run the same server")
}
