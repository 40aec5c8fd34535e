package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"nightjar/internal/test/podmantest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
)

// stallOnce starts the server, but for the first launch of an image that only a bisection would try.
// In a slowed image, the server is stopped for most of the time.
const stallOnce = `#!/bin/sh
if [ -n "$BETWEEN" ] && [ ! -e @DIR@/waiting ]; then
	echo yes > @DIR@/waiting
	exec sleep 600
fi
llama-server -m "$MODEL" --host 127.0.0.1 --port "$PORT" "$@" &
trap 'kill -KILL $!; exit' TERM
[ -e @DIR@/version-$BUILD ] || llama-server --version 2> @DIR@/version-$BUILD
while [ -n "$SLOWED" ] && sleep 0.01 && kill -STOP $!; do
	sleep 0.1
	kill -CONT $!
done
wait
`

func TestANightInPodmanBisectsABumpAndSurvivesAKill(t *testing.T) {
	older := os.Getenv("NIGHTJAR_OLDER_LLAMA")
	if older == "" {
		testenv.Need(t, "an older llama-server, named by NIGHTJAR_OLDER_LLAMA")
	}
	newer := testenv.Program(t, "llama-server")
	podman := podmantest.Start(t)
	layer := func(server string) v1.Layer { return podmantest.Layer(t, server, "/bin/sh", "/bin/bash", "/bin/sleep") }
	current := podman.Push("llama:v1.0", layer(older), "BUILD=older")
	build := layer(newer)
	want := store.Pair{
		LastGood: podman.Push("llama:v1.1", build, "BUILD=newer", "BETWEEN=1"),
		FirstBad: podman.Push("llama:v1.2", build, "BUILD=newer", "SLOWED=1", "BETWEEN=1"),
	}
	podman.Push("llama:v1.3", build, "BUILD=newer", "SLOWED=1")

	s := newSite(t, "{}", map[string]string{
		"serve.sh": stallOnce,
		"recipes/toy.yaml": `engine: llama.cpp
image: ` + current + `
model: "@DIR@/toy.gguf"
serve: ./serve.sh
args: {threads: 1, ctx-size: 512, parallel: 1, ubatch-size: 28} # from 32 on, it needs 300 MB of MKL
workloads:
  - {isl: 32, osl: 16, concurrency: [1], requests: 4}
`,
	})
	s.write("nightjar.yaml", "repo: "+s.repo+`
verdict: {min_gain: 25%, max_loss: 50%, max_point_loss: 90%, max_tpot_loss: 5000%, max_ttft_loss: 5000%, max_rounds: 16}
tuning: {search: false}
runner: {gpus: {vendor: none}, containers: {engine: podman, mounts: ["`+s.dir+`"]}}
`)
	s.env = append(s.env, podman.Env...)

	// The worker dies too, so that nothing but the next run can remove its container.
	s.crashDuring("waiting", "run")
	workers, err := exec.CommandContext(t.Context(), "pgrep", "-f", " worker .*"+regexp.QuoteMeta(s.dir)).Output()
	noError(t, err)
	for worker := range strings.FieldsSeq(string(workers)) {
		pid, err := strconv.Atoi(worker)
		noError(t, err)
		noError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	if podman.Run("ps", "--quiet") == "" {
		t.Fatal("the kill left no container to remove")
	}

	other := podman.Run("create", "--quiet", "--label", "nightjar.job=someone-else", current, "sleep", "1")
	attempt, log := s.run()
	if attempt.Bisect == nil || *attempt.Bisect != want || attempt.State != store.InReview ||
		!strings.HasPrefix(attempt.Change.Image, want.LastGood+"@sha256:") {
		t.Errorf("want %+v, and a pull request for the first:\n%s", want, log)
	}
	if left := podman.Run("ps", "--all", "--quiet", "--no-trunc"); left != other {
		t.Errorf("the containers %q are left, want only someone else's", left)
	}
	if a, b := s.lines("version-older"), s.lines("version-newer"); len(a) == 0 || len(b) == 0 || slices.Equal(a, b) {
		t.Errorf("want two builds of llama.cpp, got %q and %q", a, b)
	}
}
