package runnertest

import (
	"os"
	"strings"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/tuner"
)

// Subject is a runner under test.
type Subject struct {
	*Rig
	// Runner returns a new one each time, so that every test is also one of restarts.
	Runner func() seam.Runner
}

// Contract holds the tests that every runner with a worker passes, by name.
var Contract = map[string]func(*testing.T, Subject){
	"a round runs in order on one node":      testRound,
	"a server is measured":                   testServe,
	"a failure skips the rest":               testFailure,
	"a search goes on after a failure":       testSearch,
	"start is idempotent and forget removes": testStartAndForget,
	"a cancelled job ends":                   testCancel,
	"a job stops at its deadline":            testDeadline,
	"a job stops at its limit":               testLimit,
}

// Run runs a job of some launches to its end.
func (s Subject) Run(launches ...tuner.Launch) tuner.JobStatus {
	return s.finish(Job(launches...))
}

func (s Subject) finish(job tuner.Job) tuner.JobStatus {
	return s.Wait(s.Runner(), s.Start(s.Runner(), job))
}

// Log returns a launch's log.
func (s Subject) Log(launch tuner.LaunchResult) string {
	data, err := os.ReadFile(launch.Log)
	s.Must(err)
	return string(data)
}

// Blocked returns a launch that writes its process ID to the file "script", and never ends.
func (s Subject) Blocked() tuner.Launch {
	return s.Script(tuner.Candidate, "echo at work; echo $$ > @OUT@/script; exec sleep 600")
}

func testRound(t *testing.T, s Subject) {
	script := func(arm tuner.Arm) tuner.Launch {
		return s.Script(arm, "echo "+string(arm)+" | tee -a @OUT@/order; [ ! -e left ] && touch left && "+Result)
	}
	status := s.Run(script(tuner.Candidate), script(tuner.Control))
	s.Expect(status, "", "")
	first, second := status.Launches[0], status.Launches[1]
	if order := s.Read("order"); order != "candidate\ncontrol" || first.Node == "" || first.Node != second.Node {
		t.Errorf("ran as %q, on %q and %q", order, first.Node, second.Node)
	}
	if len(first.Measurements) != 1 || len(second.Measurements) != 1 {
		t.Errorf("measured %+v", status.Launches)
	}
	if busy := second.Finished.Sub(first.Started); float64(status.Cost) < busy.Hours() {
		t.Errorf("cost %g is less than a GPU for %s", status.Cost, busy)
	}
	s.Contains(s.Log(second), "control\n")
}

func testServe(t *testing.T, s Subject) {
	launch := s.Arm(tuner.Control, map[string]string{
		"traffic.jsonl": strings.Repeat(`{"prompt": "Where is my order?"}`+"\n", 8),
		"recipes/r.yaml": "engine: other\nmodel: m\nserve: '@SELF@ simulate --port $PORT --sim-speed 20'\n" +
			"workloads: [{dataset: traffic.jsonl, osl: 4, concurrency: [1, 2], requests: 2}]\n",
	})
	launch.Smoke = true
	status := s.Run(launch)
	s.Expect(status, "")
	if got := status.Launches[0]; len(got.Measurements) != 2 || len(got.Outputs) == 0 {
		t.Errorf("the launch gave %+v", got)
	}
}

func testFailure(_ *testing.T, s Subject) {
	status := s.Run(s.Script(tuner.Candidate, "echo no room; exit 3"), s.Script(tuner.Control, Result))
	s.Expect(status, tuner.Crashed, tuner.Skipped)
	s.Contains(status.Launches[0].Failure.Detail, "status 3")
	s.Contains(status.Launches[0].Failure.Excerpt, "no room")
}

func testSearch(_ *testing.T, s Subject) {
	unreadable := s.Script(tuner.Candidate, Result)
	unreadable.Points = []tuner.Point{{ISL: 999, OSL: 1, Conc: 1}}
	job := Job(s.Script(tuner.Candidate, "exit 1"), unreadable, s.Script(tuner.Control, Result))
	job.Purpose = tuner.ForSearch
	s.Expect(s.finish(job), tuner.Crashed, tuner.NoStart, "")
}

func testStartAndForget(t *testing.T, s Subject) {
	job := Job(s.Script(tuner.Control, "echo ran >> @OUT@/runs\n"+Until("go")+Result))
	s.Must(s.Runner().Cancel(t.Context(), job.Key))
	if state := s.Poll(s.Runner(), job).State; state != tuner.Absent {
		t.Fatalf("before Start the job is %s", state)
	}
	errs := make(chan error)
	for range 4 {
		go func() { errs <- s.Runner().Start(t.Context(), job) }()
	}
	for range 4 {
		s.Must(<-errs)
	}
	s.Start(s.Runner(), job)
	if s.Runner().Forget(t.Context(), job.Key) == nil {
		t.Error("a live job was forgotten")
	}
	s.Write("go", "")
	s.Expect(s.Wait(s.Runner(), job), "")
	s.Must(s.Runner().Start(t.Context(), job))
	if state := s.Poll(s.Runner(), job).State; state != tuner.Ended || s.Read("runs") != "ran" {
		t.Errorf("after another Start the job is %s, and ran as %q", state, s.Read("runs"))
	}
	s.Must(s.Runner().Forget(t.Context(), job.Key))
	if state := s.Poll(s.Runner(), job).State; state != tuner.Absent {
		t.Errorf("after Forget the job is %s", state)
	}
	if s.Runner().Forget(t.Context(), "..") == nil {
		t.Error("a path was accepted as a key")
	}
}

func testCancel(t *testing.T, s Subject) {
	job := s.Start(s.Runner(), Job(s.Script(tuner.Control, Result), s.Blocked(), s.Script(tuner.Control, Result)))
	script := s.PID("script")
	if got := s.Poll(s.Runner(), job); got.State != tuner.Running || len(got.Launches[0].Measurements) != 1 || got.Cost <= 0 {
		t.Errorf("while running: %+v", got)
	}
	s.Must(s.Runner().Cancel(t.Context(), job.Key))
	s.Expect(s.Wait(s.Runner(), job), "", tuner.Interrupted, tuner.Interrupted)
	if Alive(script) {
		t.Error("the script outlived its job")
	}
}

func testDeadline(_ *testing.T, s Subject) {
	job := Job(s.Blocked())
	job.Deadline = time.Now().Add(2 * time.Second)
	status := s.finish(job)
	s.Expect(status, tuner.Interrupted)
	s.Contains(status.Launches[0].Failure.Detail, "deadline")
}

func testLimit(_ *testing.T, s Subject) {
	job := Job(s.Blocked())
	job.Limit = 1.0 / 3600
	status := s.finish(job)
	s.Expect(status, tuner.Interrupted)
	s.Contains(status.Launches[0].Failure.Detail, "limit of its budget")
}
