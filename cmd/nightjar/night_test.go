package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/report"
	"nightjar/internal/test/testenv"
	"nightjar/store"
)

// sizedRecipe's throughput is its batch size, give or take a last digit.
var sizedRecipe = map[string]string{
	"bench.sh":       "#!/bin/sh\necho \"$LAUNCH_ID\" >> @DIR@/launches\necho \"{\\\"output_throughput\\\": ${ARGS#--batch }$(($$ % 10))}\" > \"$RESULT_FILE\"\n",
	"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\nargs: {batch: 100}\nworkloads: [{isl: 8, osl: 8, concurrency: [1]}]\ntune: {batch: [10]}\n",
}

const noGPUs = "{gpus: {vendor: none, lock_dir: locks}}"

// attempts runs a command that must succeed, and returns the attempts that it prints.
func (s *site) attempts(args ...string) []report.AttemptJSON {
	s.Helper()
	cmd := s.command(args...)
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	var result report.AttemptsJSON
	if err != nil || json.Unmarshal(out, &result) != nil {
		s.Fatalf("nightjar %s: %v\n%s\n%s", strings.Join(args, " "), err, out, &log)
	}
	return result.Attempts
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			s.Fatalf("gave up waiting for %s:\n%s", what, log)
		}
	}
}

// background starts a command whose standard error goes to the file "log".
func (s *site) background(args ...string) *exec.Cmd {
	s.Helper()
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.Fatal(err)
	}
	defer log.Close()
	cmd := s.command(args...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	return cmd
}

func (s *site) terminate(cmd *exec.Cmd) error {
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return cmd.Wait()
}

// expectGone checks that no process is left of those whose IDs a file lists.
func (s *site) expectGone(file string) {
	s.Helper()
	if len(s.lines(file)) == 0 {
		s.Fatalf("no process wrote to %s", file)
	}
	for _, line := range s.lines(file) {
		if state, _ := exec.Command("ps", "-o", "stat=", "-p", line).Output(); len(state) > 0 && !bytes.Contains(state, []byte("Z")) {
			s.Errorf("process %s is still there", line)
		}
	}
}

func TestServeRunsANightByItselfAndTakesARetry(t *testing.T) {
	t.Parallel()
	s := newSite(t, noGPUs+"\nschedule: '*/2 * * * * *'", maps.Clone(sizedRecipe))
	daemon := s.background("serve")
	s.await("the first launch", func() bool { return len(s.lines("launches")) > 0 })
	closed := func(n int) func() bool {
		return func() bool {
			list := s.attempts("status")
			return len(list) == n && list[n-1].State == store.Closed
		}
	}
	s.await("the night's attempt to close", closed(1))

	if retry := s.attempts("retry", "1"); len(retry) != 1 || retry[0].RetryOf != "1" {
		t.Fatalf("retry gave %+v", retry)
	}
	s.await("the retry to close", closed(2))
	if out, err := s.command("backup", "copy.db").CombinedOutput(); err != nil {
		t.Errorf("a backup beside the daemon: %v\n%s", err, out)
	}
	if out, err := s.command("serve").CombinedOutput(); err == nil || !bytes.Contains(out, []byte("already running")) {
		t.Errorf("a second daemon: %v\n%s", err, out)
	}
	if err := s.terminate(daemon); err != nil {
		t.Errorf("on SIGTERM: %v", err)
	}
	if list := s.attempts("status"); len(list) != 2 || list[1].Reason != list[0].Reason {
		t.Errorf("with the daemon gone, status lists %+v", list)
	}
}

func TestSIGTERMEndsTheJobAndTheNextRunResumes(t *testing.T) {
	t.Parallel()
	files := maps.Clone(sizedRecipe)
	files["bench.sh"] += "[ -e @DIR@/go ] || { sleep 600 & echo $$ $! >> @DIR@/pids; wait; }\n"
	s := newSite(t, noGPUs, files)
	run := s.background("run", "r", "--set", "batch=300")
	s.await("the script", func() bool { return len(s.lines("pids")) > 0 })
	if list := s.attempts("status"); len(list) != 1 || !list[0].State.Working() {
		t.Errorf("beside the run, status lists %+v", list)
	}
	if err := s.terminate(run); run.ProcessState.ExitCode() != 1 {
		t.Errorf("on SIGTERM: %v", err)
	}
	s.expectGone("pids")
	s.write("go", "")
	if attempt, _ := s.win("r", "--set", "batch=300"); attempt.ID != "1" {
		t.Errorf("the second run made attempt %s", attempt.ID)
	}
}

func TestKillsAtRandomLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, noGPUs+"\npull_request: {flags: draft-first}", maps.Clone(sizedRecipe))
	args := []string{"r", "--set", "batch=300"}
	random, kills := rand.New(rand.NewPCG(1, 2)), 0
	// The wait grows, so that a slow machine gets to the end too.
	for wait := 30 * time.Millisecond; ; wait += wait / 8 {
		run := s.background(append([]string{"run"}, args...)...)
		timer := time.AfterFunc(wait+time.Duration(random.Int64N(int64(wait))), func() { _ = run.Process.Kill() })
		err := run.Wait()
		if timer.Stop(); run.ProcessState.Exited() {
			if log, _ := os.ReadFile(filepath.Join(s.dir, "log")); err != nil {
				t.Fatalf("after %d kills: %v\n%s", kills, err, log)
			}
			break
		}
		kills++
	}
	attempt, _ := s.win(args...)
	s.expectNothingRepeated(attempt)
	pulls, _ := filepath.Glob(filepath.Join(s.dir, "state", "pulls", "*.md"))
	branches := testenv.Git(t, s.repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/nightjar")
	if attempt.ID != "1" || len(pulls) != 1 || branches != attempt.PullRequest.Branch {
		t.Errorf("after %d kills: attempt %s, pull requests %q, branches %q", kills, attempt.ID, pulls, branches)
	}
	if commits := testenv.Git(t, s.repo, "rev-list", "--count", "main.."+branches); commits != "1" {
		t.Errorf("the branch has %s commits", commits)
	}
	t.Logf("%d kills", kills)
}

func TestAServerThatFailsEndsTheAttemptWithItsLog(t *testing.T) {
	for _, c := range []struct{ fault, says string }{
		{"no-such-flag", "no-such-flag"},
		{"sim-die-after=3", "exited"},
		{"sim-hang-after=3", "for 2s"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "{gpus: {vendor: none, lock_dir: locks}, timeouts: {stall: 2s, stop: 1s}}", map[string]string{
				"serve.sh":       "#!/bin/sh\necho $$ >> @DIR@/pids\nexec nightjar simulate --port \"$PORT\" \"$@\"\n",
				"recipes/r.yaml": "engine: other\nmodel: m\nserve: ./serve.sh\nworkloads: [{isl: 8, osl: 2, concurrency: [1], requests: 8}]\n",
			})
			a := s.attempts("run", "r", "--set", c.fault)[0]
			if a.State != store.Closed || a.Reason != store.ReasonIncompatible || a.Verdict != "" || a.Gain != nil || a.PullRequest != nil {
				t.Errorf("the attempt: %+v", a)
			}
			evidence, _ := s.command("status", a.ID).Output()
			if !bytes.Contains(evidence, []byte(".log")) || !strings.Contains(a.Detail, c.says) {
				t.Errorf("want a log, and %q in the detail:\n%s", c.says, evidence)
			}
			s.expectGone("pids")
		})
	}
}
