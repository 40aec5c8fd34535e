package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/report"
	"nightjar/internal/test/slurmtest"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// site is a team's repository, settings and state, used through real processes.
type site struct {
	*testing.T
	repo, dir string
	env       []string
}

// loosePolicy suits a shared CPU, where only an effect of twofold or more shows.
const loosePolicy = "verdict: {min_gain: 25%, max_loss: 30%, max_point_loss: 90%, max_tpot_loss: 5000%, max_ttft_loss: 5000%}\n"

// newSite makes a site. In its files, @DIR@ is a folder outside the repository
// that holds the toy model.
func newSite(t *testing.T, runner string, files map[string]string) *site {
	s := &site{T: t, dir: t.TempDir(), env: append(os.Environ(), "GORACE=atexit_sleep_ms=0")}
	for name, text := range files {
		files[name] = strings.ReplaceAll(text, "@DIR@", s.dir)
	}
	s.repo = testenv.Repo(t, files)
	var model bytes.Buffer
	if err := gguf.Write(&model); err != nil {
		t.Fatal(err)
	}
	s.write("toy.gguf", model.String())
	s.write("nightjar.yaml", "repo: "+s.repo+"\n"+loosePolicy+"runner: "+runner+"\n")
	return s
}

func (s *site) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s *site) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return strings.Fields(string(data))
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), "nightjar", append(args, "--state", "state", "--json")...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// crashDuring runs a command until a file appears, and then kills it.
func (s *site) crashDuring(file string, args ...string) {
	cmd := s.command(args...)
	var log bytes.Buffer
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	for deadline := time.Now().Add(8 * time.Minute); len(s.lines(file)) == 0 && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	_ = cmd.Process.Kill()
	if _ = cmd.Wait(); len(s.lines(file)) == 0 {
		s.Fatalf("%s never appeared:\n%s", file, &log)
	}
}

// run runs a night of one attempt, and returns that and all that was printed.
func (s *site) run(args ...string) (report.AttemptJSON, string) {
	cmd := s.command(append([]string{"run"}, args...)...)
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	var night struct{ Attempts []report.AttemptJSON }
	if err != nil || json.Unmarshal(out, &night) != nil || len(night.Attempts) != 1 {
		s.Fatalf("want one attempt: %v\n%s\n%s", err, out, &log)
	}
	return night.Attempts[0], log.String() + string(out)
}

// win runs a night that must end with one proven change, and returns its
// attempt and the lines that its pull request changes.
func (s *site) win(args ...string) (report.AttemptJSON, []string) {
	attempt, log := s.run(args...)
	if attempt.Verdict != tuner.Improved || attempt.PullRequest == nil || attempt.PullRequest.State != "open" {
		s.Fatalf("want an open pull request:\n%s", log)
	}
	s.Logf("gain %.2f, at least %.2f, in %d rounds", *attempt.Gain, *attempt.Low, attempt.Rounds)
	diff := strings.Split(testenv.Git(s, s.repo, "diff", "--unified=0", "main", attempt.PullRequest.Branch), "\n")
	return attempt, slices.DeleteFunc(diff, func(line string) bool {
		return strings.HasPrefix(line, "--- ") || !strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "-")
	})
}

// gated starts a server. The job's third launch announces itself and waits for
// the file "go", so that a test can strike while a job is sure to be running.
const gated = `#!/bin/sh
echo "$LAUNCH_ID" >> @DIR@/launches
echo "$SLURM_JOB_ID" >> @DIR@/allocations
if [ "$(wc -l < @DIR@/launches)" -eq 3 ]; then
	echo yes > @DIR@/waiting
	until [ -e @DIR@/go ] || [ ! -d @DIR@ ]; do sleep 0.05; done
fi
`

// expectNothingRepeated checks that every launch, of one point, was counted once.
func (s *site) expectNothingRepeated(attempt report.AttemptJSON) {
	launches := s.lines("launches")
	if len(launches) != attempt.Measurements || len(slices.Compact(slices.Sorted(slices.Values(launches)))) != len(launches) {
		s.Errorf("%d measurements from the launches %q", attempt.Measurements, launches)
	}
}

func TestANightOnSlurmSurvivesAKill(t *testing.T) {
	testenv.Program(t, "llama-server")
	cluster := slurmtest.Start(t, 0)
	s := newSite(t, "{kind: slurm, gpus: {vendor: none}}", map[string]string{
		"serve.sh": gated + `exec llama-server -m "$MODEL" --host 127.0.0.1 --port "$PORT" "$@"`,
		"recipes/toy.yaml": `engine: llama.cpp
model: "@DIR@/toy.gguf"
serve: ./serve.sh
args:
  threads: 1
  ctx-size: 4096
  ubatch-size: 1
workloads:
  - {isl: 128, osl: 2, concurrency: [2], requests: 6}
tune:
  ubatch-size: [512]
`,
	})
	s.env = append(s.env, "SLURM_CONF="+cluster.Config)
	s.crashDuring("waiting", "run")
	if state := cluster.Run("squeue", "--noheader", "--format=%T"); state != "RUNNING" {
		t.Fatalf("after the kill, Slurm has %q", state)
	}
	s.write("go", "")
	attempt, diff := s.win()
	if want := []string{"+++ b/recipes/toy.yaml", "-  ubatch-size: 1", "+  ubatch-size: 512"}; !slices.Equal(diff, want) {
		t.Errorf("diff: %q", diff)
	}
	s.expectNothingRepeated(attempt)
	jobs := strings.Split(cluster.Run("squeue", "--noheader", "--states=all", "--format=%T"), "\n")
	used := slices.Compact(s.lines("allocations"))
	if len(used) != len(jobs) || len(jobs) > attempt.Rounds || slices.ContainsFunc(jobs, func(state string) bool { return state != "COMPLETED" }) {
		t.Errorf("want an allocation for each of %d rounds; launches ran in %q, and Slurm has %q", attempt.Rounds, used, jobs)
	}
}

func TestARestartAdoptsALocalJobAndRestoresTheDayJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{gpus: {vendor: none, lock_dir: locks}, hooks: {drain: echo drain >> hooks, restore: echo restore >> hooks, linger: 1h}}", map[string]string{
		"bench.sh":       gated + `echo "{\"output_throughput\": ${ARGS#--batch }$(($$ % 10))}" > "$RESULT_FILE"`,
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\nargs: {batch: 100}\nworkloads: [{isl: 8, osl: 8, concurrency: [1]}]\n",
	})
	s.crashDuring("waiting", "run", "r", "--set", "batch=300")
	s.write("go", "")
	attempt, _ := s.win()
	s.expectNothingRepeated(attempt)
	if hooks := s.lines("hooks"); !slices.Equal(hooks, []string{"drain", "restore"}) {
		t.Errorf("hooks: %q", hooks)
	}
}

func TestANightChangesOneFlagOfAComposeFile(t *testing.T) {
	testenv.Program(t, "llama-server")
	const private = "Where is my order"
	var traffic strings.Builder
	for i := range 12 {
		fmt.Fprintf(&traffic, "{\"prompt\": \"%d: %s? %s\"}\n", i, private, strings.Repeat("It was due on Monday. ", 4+i%3))
	}
	s := newSite(t, "{gpus: {vendor: none}, containers: {engine: none}}", map[string]string{
		"traffic.jsonl": traffic.String(),
		"deploy/compose.yaml": `# What production runs.
services:
  llm:
    image: ghcr.io/ggml-org/llama.cpp:server
    ports: ["8080:8080"]
    command: >-
      -m /models/toy.gguf --host 0.0.0.0 --port 8080
      --threads 1 --ctx-size=4096
      --ubatch-size 1
    restart: always   # the pager depends on it
`,
		"recipes/support.yaml": `engine: llama.cpp
model: "@DIR@/toy.gguf"
serve: llama-server -m "$MODEL" --host 127.0.0.1 --port "$PORT"
source: {file: deploy/compose.yaml, args: services.llm.command}
workloads:
  - {dataset: traffic.jsonl, osl: 2, concurrency: [2], requests: 6}
tune:
  ubatch-size: [512]
`,
	})
	_, diff := s.win()
	if want := []string{"+++ b/deploy/compose.yaml", "-      --ubatch-size 1", "+      --ubatch-size 512"}; !slices.Equal(diff, want) {
		t.Errorf("diff: %q", diff)
	}
	pulls, _ := filepath.Glob(filepath.Join(s.dir, "state", "pulls", "*.md"))
	logs, _ := filepath.Glob(filepath.Join(s.dir, "state", "jobs", "*", "launch-*.log"))
	if len(pulls) == 0 || len(logs) == 0 {
		t.Fatalf("pull requests %q, logs %q", pulls, logs)
	}
	for _, file := range append(pulls, logs...) {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte(private)) {
			t.Errorf("a prompt is in %s", file)
		}
	}
}

// simulatedSite has a server with one slot, under more traffic than that can take.
func simulatedSite(t *testing.T) *site {
	return newSite(t, "{gpus: {vendor: none}}", map[string]string{"recipes/r.yaml": `engine: llama.cpp
model: toy
serve: nightjar simulate --port "$PORT"
args: {parallel: 1}
workloads:
  - {isl: 32, osl: 32, osl_spread: 20%, shared_prefix: 8, request_rate: [50], requests: 16}
`})
}

func TestANightRaisesGoodputUnderAnOpenLoop(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	settings, _ := os.ReadFile(filepath.Join(s.dir, "nightjar.yaml"))
	s.write("nightjar.yaml", strings.Replace(string(settings), "verdict: {", "verdict: {objective: goodput, limits: {p99_ttft: 500ms}, ", 1))
	s.win("r", "--set", "parallel=16")
	pulls, _ := filepath.Glob(filepath.Join(s.dir, "state", "pulls", "*.md"))
	if len(pulls) != 1 {
		t.Fatalf("pull requests: %q", pulls)
	}
	text, _ := os.ReadFile(pulls[0])
	for _, want := range []string{"gain in goodput", "smoke check, which catches only garbage"} {
		if !strings.Contains(strings.ToLower(string(text)), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAFasterServerThatWritesGarbageIsRefused(t *testing.T) {
	t.Parallel()
	attempt, log := simulatedSite(t).run("r", "--set", "parallel=16", "--set", "sim-garbage")
	if attempt.Reason != "accuracy-regressed" || attempt.PullRequest != nil {
		t.Errorf("got:\n%s", log)
	}
}

func TestAHelmUserGoesFromInitToAPullRequest(t *testing.T) {
	t.Parallel()
	helm := testenv.Program(t, "helm")
	s := newSite(t, "{gpus: {vendor: none}, containers: {engine: none}}", map[string]string{
		"prod.yaml": "model: Qwen/Qwen3-8B\n",
	})
	chart := testenv.Repo(t, map[string]string{
		"Chart.yaml":  "{apiVersion: v2, name: llm, version: 1.0.0}",
		"values.yaml": "model: small\nengine: {maxNumSeqs: 1}\n",
		"templates/llm.yaml": `apiVersion: v1
kind: Pod
metadata: {name: llm}
spec:
  containers:
    - name: llm
      image: vllm/vllm-openai:v0.24.0
      args: ["{{ .Values.model }}", "--max-num-seqs={{ .Values.engine.maxNumSeqs }}", --port=8000]
`,
	})
	if out, err := exec.CommandContext(t.Context(), helm, "package", chart, "--destination", s.repo).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if out, err := s.command("init", "--repo", s.repo, "--config", "nightjar.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	source, _, _ := strings.Cut(readText(t, filepath.Join(s.repo, "recipes", "qwen3-8b.yaml")), "\n\n")
	if !strings.Contains(readText(t, filepath.Join(testenv.Root(), "docs", "getting-started.md")), source) {
		t.Errorf("the manual does not show what init writes:\n%s", source)
	}
	testenv.Commit(t, s.repo, map[string]string{
		"recipes/qwen3-8b.yaml": source + "\nworkloads: [{isl: 32, osl: 16, concurrency: [8], requests: 16}]\n",
	})
	vllm := "#!/bin/sh\ncase \"$*\" in *seqs\\ 128*) n=8;; *) n=1;; esac\nexec nightjar simulate --port \"$PORT\" --parallel $n\n"
	noError(t, os.WriteFile(filepath.Join(s.dir, "vllm"), []byte(vllm), 0o700))
	s.env = append(s.env, "PATH="+s.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	_, diff := s.win("qwen3-8b", "--set", "max-num-seqs=128")
	if want := []string{"+++ b/prod.yaml", "+engine:", "+  maxNumSeqs: 128"}; !slices.Equal(diff, want) {
		t.Errorf("diff: %q", diff)
	}
}
