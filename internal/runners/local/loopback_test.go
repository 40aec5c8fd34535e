package local_test

import (
	"regexp"
	"runtime"
	"strings"
	"testing"

	"nightjar/internal/test/runnertest"
	"nightjar/tuner"
)

const onePoint = "\nmodel: toy\nworkloads: [{isl: 8, osl: 2, concurrency: [1], requests: 2}]\n"

func TestAServerIsToldToListenOnLoopback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ recipe, want string }{
		"an engine's default": {"engine: vllm\nserve: ./run.sh vllm serve", "vllm serve --host 127.0.0.1 |"},
		"a wrapped engine":    {"engine: vllm\nserve: sh wrapper.sh", "vllm serve --host 127.0.0.1 |"},
		"a flag":              {"engine: other\nserve: ./run.sh\nargs: {host: 192.0.2.7}", "--host 127.0.0.1 |"},
		"a flag in serve":     {"engine: other\nserve: ./run.sh --host=0.0.0.0", "--host=127.0.0.1 |"},
		"another name":        {"engine: other\nserve: ./run.sh\nargs: {bind: '[::]:1'}", "--bind 127.0.0.1:1 |"},
		"a variable":          {"engine: other\nserve: ./run.sh\nenv: {APP_HOST: 0.0.0.0}", "|127.0.0.1"},
		"a script":            {"engine: other\nscript: ./run.sh $ARGS\nargs: {host: 0.0.0.0}", "--host 127.0.0.1 |"},
		"an unknown program":  {"engine: other\nserve: ./run.sh\nargs: {slots: 2}", "--slots 2 |"},
		"a published port": {
			"engine: other\nscript: ./run.sh docker run -p 127.0.0.1:1:1 $ARGS\nargs: {host: 0.0.0.0}",
			"docker run -p 127.0.0.1:1:1 --host 0.0.0.0 |",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.run(r.Arm(tuner.Control, map[string]string{
				"recipes/r.yaml": c.recipe + onePoint,
				"run.sh":         "#!/bin/sh\necho \"$* |$APP_HOST\" > @OUT@/seen; exit 1\n",
				"wrapper.sh":     "exec sh run.sh vllm serve \"$@\"\n",
			}))
			got := portFlag.ReplaceAllString(r.Read("seen"), "")
			if got != c.want {
				t.Errorf("it got %q, want %q", got, c.want)
			}
		})
	}
}

var portFlag = regexp.MustCompile(` --port \d+`)

// The simulated server opens every interface here, for the moment that it takes to be stopped.
func TestAServerBeyondLoopbackIsNeverMeasured(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const open = "#!/bin/sh\n@SELF@ simulate --port $PORT --sim-speed 20 --host 0.0.0.0 "
	arm := func(command, wrapper string) tuner.Launch {
		return r.Arm(tuner.Candidate, map[string]string{
			"recipes/r.yaml": "engine: other\n" + command + ": ./run.sh" + onePoint, "run.sh": wrapper,
		})
	}
	job := runnertest.Job(arm("serve", open), arm("script", open), arm("serve", open+`"$@"`))
	job.Purpose = tuner.ForSearch
	status := r.wait(r.Start(r.runner(), job))
	r.Expect(status, tuner.NoStart, tuner.NoStart, "")
	for _, launch := range status.Launches[:2] {
		if !strings.Contains(launch.Failure.Detail, "other machines can reach it") || len(launch.Measurements) > 0 {
			t.Errorf("got %+v, failing with %+v", launch, launch.Failure)
		}
	}
	r.Contains(r.log(status.Launches[2]), "./run.sh --host 127.0.0.1")
}

func TestAServerOnAPortOfItsOwnIsWatchedToo(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says whose a port is")
	}
	r := newRig(t)
	status := r.run(r.Script(tuner.Control, "exec @SELF@ simulate --port $((PORT-10000)) --host 0.0.0.0"))
	r.Expect(status, tuner.NoStart)
	r.Contains(status.Launches[0].Failure.Detail, "other machines can reach it")
}
