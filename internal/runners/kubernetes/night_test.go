package kubernetes_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/report"
	"nightjar/internal/test/runnertest"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// site is a team's repository and settings, used through the real program.
type site struct {
	rig
	t    *testing.T
	repo string
	env  []string
}

// gated starts llama.cpp. The third and fourth launches announce their pod and wait.
var gated = `#!/bin/sh
echo "$LAUNCH_ID" >> @OUT@/launches
n=$(wc -l < @OUT@/launches)
case $n in 3|4) echo "$HOSTNAME" > @OUT@/waiting-$n; ` + runnertest.Until("go-$n") + `esac
exec llama-server "$@"
`

const toyRecipe = `engine: llama.cpp
model: "@OUT@/toy.gguf"
serve: ./serve.sh -m "$MODEL" --host 127.0.0.1 --port "$PORT"
args:
  threads: 1
  ctx-size: 4096
  ubatch-size: 1
workloads:
  - {isl: 128, osl: 2, concurrency: [2], requests: 6}
`

func (r rig) site(t *testing.T) *site {
	s := &site{rig: r, t: t}
	s.repo = testenv.Repo(t, map[string]string{"serve.sh": r.Expand(gated), "recipes/toy.yaml": r.Expand(toyRecipe) + "image: " + r.llamaImage + "\n"})
	s.configure()
	return s
}

func (s *site) configure() {
	registry, _, _ := strings.Cut(s.llamaImage, "/")
	// On a shared CPU only an effect of twofold or more shows.
	s.Write("nightjar.yaml", "repo: "+s.repo+`
verdict: {min_gain: 25%, max_loss: 30%, max_point_loss: 90%, max_tpot_loss: 5000%, max_ttft_loss: 5000%}
runner: {kind: kubernetes, kubernetes: {image: "`+ownImage+`", namespace: nightjar}}
images: {mirrors: {docker.io: "`+registry+`"}}
`)
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.nightjar, append(args, "--state", "state", "--json")...)
	cmd.Dir, cmd.Env = s.Out, append(os.Environ(), s.env...)
	return cmd
}

func testNight(t *testing.T, r rig) {
	testenv.Program(t, "llama-server")
	s := r.site(t)
	var model, out bytes.Buffer
	log, err := os.Create(filepath.Join(r.Out, "log"))
	r.Must(err)
	t.Cleanup(func() {
		if log.Close(); t.Failed() {
			t.Log(r.Read("log"))
		}
	})
	r.Must(gguf.Write(&model))
	r.Write("toy.gguf", model.String())
	waiting := func(n string) (pod string) {
		r.Await("launch "+n, func() bool {
			pod = r.Read("waiting-" + n)
			return pod != ""
		})
		return pod
	}

	first := s.command("run", "toy", "--set", "ubatch-size=512")
	first.Stderr = log
	r.Must(first.Start())
	waiting("3")
	r.Must(first.Process.Kill())
	_ = first.Wait()
	r.Write("go-3", "")

	second := s.command("run")
	second.Stdout, second.Stderr = &out, log
	r.Must(second.Start())
	r.Must(r.cluster.Evict(waiting("4")))
	var night report.AttemptsJSON
	if err := second.Wait(); err != nil || json.Unmarshal(out.Bytes(), &night) != nil || len(night.Attempts) != 1 {
		t.Fatalf("want one attempt: %v\n%s", err, &out)
	}
	attempt := night.Attempts[0]
	if attempt.ID != "1" || attempt.Verdict != tuner.Improved || attempt.PullRequest == nil {
		t.Fatalf("want a pull request:\n%s", &out)
	}
	r.Contains(testenv.Git(t, s.repo, "diff", "main", attempt.PullRequest.Branch), "ubatch-size")
	r.Contains(r.Read("log"), "evicted")
	launches := strings.Fields(r.Read("launches"))
	if distinct := slices.Compact(slices.Sorted(slices.Values(launches))); len(distinct) != len(launches) {
		t.Errorf("a launch ran twice: %q", launches)
	}
	// The kill cost nothing, and the eviction only the job that it struck.
	ends, _ := filepath.Glob(filepath.Join(r.Out, "state", "jobs", "*", "end.json"))
	faults := 0
	for _, name := range ends {
		if data, _ := os.ReadFile(name); bytes.Contains(data, []byte(tuner.Infrastructure)) {
			faults++
		}
	}
	if faults != 1 {
		t.Errorf("%d of %d jobs met a fault", faults, len(ends))
	}
	t.Logf("gain %.2f in %d rounds, from %d launches in %d Jobs", *attempt.Gain, attempt.Rounds, len(launches), len(ends))
}
