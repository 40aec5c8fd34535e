// Package runnertest holds what the tests of the local, Slurm and Kubernetes
// runners share. The test binary stands in for the nightjar program.
package runnertest

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/demo/simulated"
	"nightjar/internal/git"
	"nightjar/internal/recipes/native"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/worker"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

// Main is a TestMain that also answers to "worker" and "simulate".
func Main(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "worker" && os.Args[1] != "simulate" {
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err := standIn(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func standIn(command string, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	switch {
	case command == "simulate":
		options, err := simulated.Parse(args)
		if err != nil {
			return err
		}
		return simulated.Serve(ctx, options, os.Stderr)
	case args[0] == "--keep":
		return neighbour.Keep(ctx, args[1])
	}
	return worker.Run(ctx, jobdir.Dir(args[0]), os.Stdin)
}

// Result is a line of shell that writes the least result that a script may.
const Result = `echo '{"output_throughput": 100}' > "$RESULT_FILE"`

// Rig is a repository with the recipe "r", and a clone of it. In its files,
// @OUT@ stands for the folder Out and @SELF@ for the test binary.
type Rig struct {
	Config     policies.Config
	Clone      *git.Clone
	JobsDir    string
	Executable string
	Out        string        // where the recipe's scripts leave word for the test
	Pause      time.Duration // the least between two looks of Await
	Patience   time.Duration // how long Await waits

	t    testing.TB
	repo string
}

// New returns a rig whose settings reach no GPU and no container engine.
func New(t testing.TB) *Rig {
	t.Helper()
	r := &Rig{Config: policies.Default(), JobsDir: filepath.Join(t.TempDir(), "the jobs"), Out: t.TempDir(), t: t, repo: testenv.Repo(t, nil)}
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.GPUs.LockDir = policies.NoVendor, t.TempDir()
	r.Config.Runner.Containers.Engine = policies.NoContainers
	r.Patience = 90 * time.Second
	var err error
	r.Executable, err = os.Executable()
	r.Must(err)
	r.Clone, err = git.Open(t.Context(), t.TempDir(), r.repo, nil)
	r.Must(err)
	return r
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Expand fills in @OUT@ and @SELF@.
func (r *Rig) Expand(text string) string {
	return strings.NewReplacer("@OUT@", r.Out, "@SELF@", r.Executable).Replace(text)
}

// Arm commits files, and returns a launch of every point of the recipe there.
func (r *Rig) Arm(arm tuner.Arm, files map[string]string) tuner.Launch {
	r.t.Helper()
	expanded := map[string]string{}
	for name, text := range files {
		expanded[name] = r.Expand(text)
	}
	testenv.Commit(r.t, r.repo, expanded)
	commit, err := r.Clone.Fetch(r.t.Context(), "refs/heads/main")
	r.Must(err)
	repository, err := native.Format{}.Read(os.DirFS(r.repo))
	r.Must(err)
	recipe := repository.Recipes[0]
	if len(recipe.Points) == 0 {
		r.t.Fatalf("the recipe has no points: %s", recipe.Problems)
	}
	return tuner.Launch{Arm: arm, Commit: commit, Image: recipe.Image, Points: recipe.Points}
}

// Script is Arm for a one-point recipe on one GPU whose script has this body.
func (r *Rig) Script(arm tuner.Arm, body string) tuner.Launch {
	r.t.Helper()
	return r.Arm(arm, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\ngpus: 1\nscript: ./bench.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
		"bench.sh":       "#!/bin/sh\n" + body + "\n",
	})
}

var jobs atomic.Int64

// Job returns a proof job with a new key.
func Job(launches ...tuner.Launch) tuner.Job {
	key := tuner.JobKey(fmt.Sprint("job-", jobs.Add(1)))
	return tuner.Job{Key: key, Purpose: tuner.ForProof, Recipe: tuner.Recipe{Key: "r", Points: launches[0].Points}, Launches: launches, Seed: 1}
}

// Start starts a job that is cancelled, if need be, when the test ends.
func (r *Rig) Start(runner seam.Runner, job tuner.Job) tuner.Job {
	r.t.Helper()
	r.Must(runner.Start(r.t.Context(), job))
	r.t.Cleanup(func() {
		r.Must(runner.Cancel(context.Background(), job.Key))
		r.Await("the job to go", func() bool {
			state := r.Poll(runner, job).State
			return state == tuner.Ended || state == tuner.Absent
		})
	})
	return job
}

// Poll returns a job's status.
func (r *Rig) Poll(runner seam.Runner, job tuner.Job) tuner.JobStatus {
	r.t.Helper()
	status, err := runner.Poll(context.Background(), job.Key)
	r.Must(err)
	return status
}

// Wait returns a job's final status.
func (r *Rig) Wait(runner seam.Runner, job tuner.Job) (status tuner.JobStatus) {
	r.t.Helper()
	r.Await("job "+string(job.Key)+" to end", func() bool {
		status = r.Poll(runner, job)
		return status.State == tuner.Ended
	})
	if len(status.Launches) != len(job.Launches) {
		r.t.Fatalf("%d results for %d launches", len(status.Launches), len(job.Launches))
	}
	return status
}

// Await waits for something to come true.
func (r *Rig) Await(what string, done func() bool) {
	r.t.Helper()
	for start := time.Now(); !done(); {
		time.Sleep(r.Pause + min(time.Millisecond+time.Since(start)/20, 50*time.Millisecond))
		if time.Since(start) > r.Patience {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Expect checks how each launch ended; "" stands for success.
func (r *Rig) Expect(status tuner.JobStatus, kinds ...tuner.FailureKind) {
	r.t.Helper()
	for i, want := range kinds {
		var got tuner.Failure
		if f := status.Launches[i].Failure; f != nil {
			got = *f
		}
		if got.Kind != want {
			r.t.Fatalf("launch %d ended as %q, want %q: %s\n%s", i+1, got.Kind, want, got.Detail, got.Excerpt)
		}
	}
}

// Contains checks that a text has each of some parts.
func (r *Rig) Contains(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

// Read returns a file of Out without its last line end, or "" if there is none.
func (r *Rig) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.Out, name))
	return strings.TrimSpace(string(data))
}

// Write writes a file of Out. One that starts with "#!" can be run.
func (r *Rig) Write(name, text string) {
	r.t.Helper()
	// A child that is forked meanwhile would hold the file open, and running it would fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	r.Must(os.WriteFile(filepath.Join(r.Out, name), []byte(r.Expand(text)), 0o755))
}

// PID waits for a script to write a process ID into a file of Out.
func (r *Rig) PID(name string) (pid int) {
	r.t.Helper()
	r.Await("a process ID in "+name, func() bool {
		pid, _ = strconv.Atoi(r.Read(name))
		return pid > 0
	})
	return pid
}

// Alive reports whether a process runs.
func Alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// Until is a line of shell that waits for a file of Out.
func Until(name string) string { return "until [ -e @OUT@/" + name + " ]; do sleep 0.05; done\n" }
