package actions_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/runners/actions"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestRoundDispatchesBothArmsTogetherAndOnce(t *testing.T) {
	s := newSite(t)
	s.cfg.Visualizer = "https://results.example.com/"
	if state := s.pollAfter(0).State; state != tuner.Absent {
		t.Errorf("before its start the job is %s", state)
	}
	for range 2 {
		s.must(s.runner().Start(t.Context(), s.job(tuner.Control, tuner.Candidate)))
		s.wrote("dispatch", 2)
	}
	if states := fmt.Sprint(s.pollAfter(time.Minute).State, " ", s.pollAfter(10*time.Minute).State); states != "queued running" {
		t.Errorf("the job was %s", states)
	}
	status := s.finish()
	for i, r := range status.Launches {
		s.whole(r)
		if r.Node != "mi325x-1, mi325x-2" || r.Finished.Sub(r.Started) != cluster.Takes || r.Measurements[0].Took != cluster.Takes {
			t.Errorf("it ran on %q from %s to %s", r.Node, r.Started, r.Finished)
		}
		if want := fmt.Sprint("https://results.example.com/inference?unofficialRun=", s.hub.Runs()[i].ID); r.Links[1].URL != want {
			t.Errorf("the links are %v, want %s", r.Links, want)
		}
	}
	// Each arm has five points and an evaluation, on eight GPUs for a quarter of an hour.
	if status.Cost != 2*6*8*0.25 {
		t.Errorf("it cost %v", status.Cost)
	}
	s.must(s.runner().Forget(t.Context(), s.job().Key))
	if left, _ := os.ReadDir(s.state); len(left) > 0 {
		t.Errorf("%v was left", left)
	}
}

func TestALaunchAsksForOnePointAndNoEvaluation(t *testing.T) {
	s := newSite(t)
	job := s.job(tuner.Candidate)
	job.Launches[0].Points, job.Launches[0].Eval = s.recipe.Points[:1], false
	s.must(s.runner().Start(t.Context(), job))
	want := "test-config --config-files configs/amd-master.yaml --config-keys dsr1-fp8-mi325x-sglang-mtp --conc 4 --no-evals"
	if inputs := s.hub.Runs()[0].Inputs; inputs["generate-cli-command"] != want || inputs["ref"] != string(job.Launches[0].Commit) {
		t.Errorf("the inputs are %q", inputs)
	}
}

func TestDispatchOfUnknownFateHappensOnce(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fakegithub.Fault{"lost reply": {LoseReply: true}, "lost request": {LoseRequest: true}, "bad gateway": {Status: http.StatusBadGateway}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.hub.ListDelay = 5 * time.Minute
			s.strikeOnce("/dispatches", fault)
			s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
			s.pollAfter(time.Minute)
			s.whole(s.finish().Launches[0])
			s.wrote("dispatch", 1)
		})
	}
}

func TestRunThatTurnsUpAfterBeingGivenUpIsCancelled(t *testing.T) {
	s := newSite(t)
	s.hub.ListDelay = 12 * time.Minute
	s.strikeOnce("/dispatches", fakegithub.Fault{LoseReply: true})
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	s.hub.ListDelay = 0
	s.pollAfter(11 * time.Minute)
	s.pollAfter(2 * time.Minute)
	s.whole(s.finish().Launches[0])
	if runs := s.hub.Runs(); len(runs) != 2 || runs[0].Conclusion != "cancelled" {
		t.Errorf("the runs are %+v", runs)
	}
}

func TestOnEnterpriseARunIsFoundByItsTitleAndNoOlderOneStandsIn(t *testing.T) {
	s := newSite(t)
	s.hub.Enterprise = true
	older := s.job(tuner.Candidate)
	older.Key += "1"
	s.must(s.runner().Start(t.Context(), older))
	s.hub.Clock.Advance(time.Hour)
	clear(s.branches)
	s.cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Queue, r.Speed = 9*time.Hour, 0.5 }
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	if status := s.pollAfter(8 * time.Hour); status.State != tuner.Queued || status.Cost != 0 || len(status.Launches[0].Measurements) > 0 {
		t.Errorf("while its run is queued, the job is %+v", status)
	}
	m := s.finish().Launches[0].Measurements[0]
	if speed := m.Metrics[policies.Throughput] / cluster.Throughput(m.Point); math.Abs(speed-0.5) > 0.02 {
		t.Errorf("the result has speed %.2f, so it is not this run's", speed)
	}
}

func TestFlakyJobIsRunAgainAndEarlierResultsAreKept(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*cluster.Result){
		"failed step": func(r *cluster.Result) { r.Failed = true },
		"lost runner": func(r *cluster.Result) { r.Lost = true },
		"no runner":   func(r *cluster.Result) { r.Queue = 30 * time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.hub.RerunsDropArtifacts = true
			s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
				if t.Point.Conc == 8 && t.Attempt == 1 {
					spoil(r)
				}
			}
			s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
			status := s.finish()
			s.whole(status.Launches[0])
			s.wrote("rerun", 1)
			if want := map[bool]policies.GPUHours{true: 12, false: 14}[name == "no runner"]; status.Cost != want {
				t.Errorf("it cost %v, want %v", status.Cost, want)
			}
		})
	}
}

func TestRerunsAreLimitedAndTheLogIsKept(t *testing.T) {
	s := newSite(t)
	s.cfg.Reruns = 2
	s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		r.Failed, r.Log = t.Point.Conc == 32, "\x1b[36;1mecho 'Error: only echoed'\x1b[0m\ntorch.OutOfMemoryError: HIP out of memory\n"
	}
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	s.strikeOnce("/rerun-failed-jobs", fakegithub.Fault{LoseReply: true})
	s.hub.Clock.Advance(time.Hour)
	if _, err := s.runner().Poll(t.Context(), s.job().Key); err == nil {
		t.Error("the lost reply went unnoticed")
	}
	r := s.finish().Launches[0]
	s.wrote("rerun", 2)
	s.failed(r, tuner.Crashed, "c32")
	if log, _ := os.ReadFile(r.Log); string(log) != "torch.OutOfMemoryError: HIP out of memory\n" || !strings.Contains(r.Failure.Excerpt, "OutOfMemory") || len(r.Measurements) != 4 {
		t.Errorf("%d measurements, and the log is %q", len(r.Measurements), log)
	}
}

func TestWhatARunOwesAndLacksIsAFailure(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		behave func(cluster.Trial, *cluster.Result)
		kind   tuner.FailureKind
		detail string
		reruns int
	}{
		"another image":      {func(_ cluster.Trial, r *cluster.Result) { r.Image = "lmsysorg/sglang:v0.4.0" }, tuner.BadResult, "v0.4.0 were left out", 0},
		"everything fails":   {func(_ cluster.Trial, r *cluster.Result) { r.Failed = true }, tuner.Crashed, "failed", 0},
		"no evaluation":      {func(t cluster.Trial, r *cluster.Result) { r.Failed = t.Eval }, tuner.Crashed, "eval-only", 1},
		"a hang":             {func(_ cluster.Trial, r *cluster.Result) { r.Overran = true }, tuner.TimedOut, "reached its time limit", 0},
		"a failed job's row": {func(t cluster.Trial, r *cluster.Result) { r.Failed, r.Errors = t.Point.Conc == 8, 30 }, tuner.Crashed, "c8", 0},
		"runners die":        {func(_ cluster.Trial, r *cluster.Result) { r.Lost = true }, tuner.Infrastructure, "lost its runner", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.cluster.Behave = tc.behave
			s.failed(s.candidate(), tc.kind, tc.detail)
			s.wrote("rerun", tc.reruns)
		})
	}
}

func TestWhatBefallsARunOnGitHub(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		befall func(hub *fakegithub.Server, id int64)
		kind   tuner.FailureKind
		detail string
	}{
		"a person cancels it":  {(*fakegithub.Server).CancelRun, tuner.Interrupted, "cancelled on GitHub"},
		"a person deletes it":  {(*fakegithub.Server).DeleteRun, tuner.Infrastructure, "deleted"},
		"its artifacts expire": {func(hub *fakegithub.Server, _ int64) { hub.Clock.Advance(time.Hour); hub.ExpireArtifacts() }, tuner.Infrastructure, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
			s.pollAfter(10 * time.Minute)
			tc.befall(s.hub, s.hub.Runs()[0].ID)
			s.failed(s.finish().Launches[0], tc.kind, tc.detail)
			s.wrote("rerun", 0)
		})
	}
}

func TestCancelIsConfirmedAndInTheEndForced(t *testing.T) {
	s := newSite(t)
	s.hub.CancelDelay = 5 * time.Hour
	s.cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Takes = 10 * time.Hour }
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	s.pollAfter(time.Hour)
	s.must(s.runner().Cancel(t.Context(), s.job().Key))
	if state := s.pollAfter(time.Minute).State; state != tuner.Running || s.runner().Forget(t.Context(), s.job().Key) == nil {
		t.Errorf("a job whose run goes on is %s, or can be forgotten", state)
	}
	s.wrote("force-cancel", 0)
	status := s.finish()
	s.wrote("force-cancel", 1)
	if s.failed(status.Launches[0], tuner.Interrupted, "cancelled"); status.Cost < 48 {
		t.Errorf("it cost only %v", status.Cost)
	}
}

type protected struct{ branches }

func (protected) Push(context.Context, tuner.Commit, string) error {
	return errors.New("a rule forbids it")
}

func TestPushThatIsAlwaysRefusedEndsTheJob(t *testing.T) {
	s := newSite(t)
	runner := actions.New(s.cfg, s.state, s.api, protected{s.branches})
	s.must(runner.Start(t.Context(), s.job(tuner.Candidate)))
	if _, err := runner.Poll(t.Context(), s.job().Key); err == nil {
		t.Error("the refusal is not reported")
	}
	s.hub.Clock.Advance(time.Hour)
	status, err := runner.Poll(t.Context(), s.job().Key)
	s.must(err)
	s.failed(status.Launches[0], tuner.Infrastructure, "a rule forbids it")
	s.wrote("dispatch", 0)
}

func (protected) DeleteBranch(context.Context, string, tuner.Commit) error {
	return errors.New("a rule forbids it")
}

func TestBranchThatCouldNotBeDeletedIsDeletedLater(t *testing.T) {
	s := newSite(t)
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	s.hub.Clock.Advance(time.Hour)
	refused := actions.New(s.cfg, s.state, s.api, protected{s.branches})
	status, err := refused.Poll(t.Context(), s.job().Key)
	s.must(err)
	if s.whole(status.Launches[0]); refused.Tidy(t.Context()) == nil || len(s.branches) != 1 {
		t.Errorf("the refusal is not reported, or the branches are %v", s.branches)
	}
	if s.must(s.runner().Tidy(t.Context())); len(s.branches) != 0 {
		t.Errorf("%v is left", s.branches)
	}
}

// mortal dies at its second push or delete.
type mortal struct {
	branches
	writes int
}

func (m *mortal) write() {
	if m.writes++; m.writes == 2 {
		runtime.Goexit()
	}
}

func (m *mortal) Push(ctx context.Context, commit tuner.Commit, name string) error {
	m.write()
	return m.branches.Push(ctx, commit, name)
}

func (m *mortal) DeleteBranch(ctx context.Context, name string, commit tuner.Commit) error {
	m.write()
	return m.branches.DeleteBranch(ctx, name, commit)
}

func TestDaemonThatKeepsDyingGetsThroughItsBranches(t *testing.T) {
	s := newSite(t)
	job := s.job(tuner.Control, tuner.Candidate)
	job.Launches[1].Commit = s.hub.Push("other", map[string]string{"NEWS.md": "news"})
	twoLives := func() {
		for range 2 {
			var life sync.WaitGroup
			life.Go(func() { _ = actions.New(s.cfg, s.state, s.api, &mortal{branches: s.branches}).Start(t.Context(), job) })
			life.Wait()
		}
	}
	twoLives()
	s.wrote("dispatch", 2)
	s.hub.Clock.Advance(time.Hour)
	if twoLives(); len(s.branches) != 0 {
		t.Errorf("%v is left", s.branches)
	}
}

func TestJobStopsAtItsDeadline(t *testing.T) {
	s := newSite(t)
	job := s.job(tuner.Candidate)
	job.Deadline = s.hub.Clock.Now().Add(10 * time.Minute)
	s.must(s.runner().Start(t.Context(), job))
	s.pollAfter(11 * time.Minute)
	s.failed(s.finish().Launches[0], tuner.Interrupted, "deadline")
}

func TestDamagedRecordIsNeverDispatchedAgain(t *testing.T) {
	s := newSite(t)
	job := s.job(tuner.Candidate)
	s.must(s.runner().Start(t.Context(), job))
	s.must(os.Truncate(filepath.Join(s.state, string(job.Key), "runs.json"), 100))
	if err := s.runner().Start(t.Context(), job); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
	s.wrote("dispatch", 1)
}

const ownWorkflow = `name: Bench
run-name: Bench ${{ inputs.title }}
on:
  workflow_dispatch:
    inputs:
      title: {required: true}
      sha: {}
      loads: {}
`

func TestAnyWorkflowByConfiguration(t *testing.T) {
	s := newSite(t)
	s.hub.Push(fakegithub.DefaultBranch, map[string]string{".github/workflows/bench.yml": ownWorkflow})
	s.cfg.Workflow, s.cfg.Results = "bench.yml", []string{"table-*"}
	s.cfg.Inputs = map[string]string{"title": "$NAME", "sha": "${commit}", "loads": "$CONC"}
	s.hub.Workflows["bench.yml"] = func(trigger fakegithub.Trigger) fakegithub.Plan {
		table := "isl,osl,conc,tp,output_tput_per_gpu\n"
		for conc := range strings.FieldsSeq(trigger.Inputs["loads"]) {
			if conc != "64" {
				table += "8192,1024," + conc + ",8,100\n"
			}
		}
		return fakegithub.Plan{Stages: [][]fakegithub.Job{{{Name: "bench", Run: func(int, []fakegithub.Artifact) fakegithub.Outcome {
			return fakegithub.Outcome{Takes: time.Minute, Artifacts: []fakegithub.Artifact{{Name: "table-1", Files: map[string]string{"results.csv": table}}}}
		}}}}}
	}
	// The run succeeds, and only the count of its rows shows that one is lacking.
	r := s.candidate()
	if s.failed(r, tuner.BadResult, "no result for 8k1k/tp8/mtp/c64"); len(r.Measurements) != 4 {
		t.Errorf("%d measurements; warnings %q", len(r.Measurements), r.Warnings)
	}
}

func TestMistakeInTheSetUpCostsNoDispatch(t *testing.T) {
	s := newSite(t)
	s.hub.Push(fakegithub.DefaultBranch, map[string]string{
		".github/workflows/bench.yml": ownWorkflow, ".github/workflows/grouped.yml": ownWorkflow + "concurrency: gpu\n",
	})
	for _, tc := range []struct {
		workflow string
		inputs   map[string]string
		image    string
		want     string
	}{
		{"absent.yml", nil, "", "has no .github/workflows/absent.yml"},
		{"run-sweep.yml", nil, "", "takes no inputs"},
		{"grouped.yml", map[string]string{"title": "$NAME", "sha": "$COMMIT"}, "", "cancel each other"},
		{"bench.yml", map[string]string{"sha": "$COMMIT"}, "", `requires the input "title"`},
		{"bench.yml", map[string]string{"title": "$NAME", "ref": "$COMMIT"}, "", `no input "ref"`},
		{"bench.yml", map[string]string{"title": "$NAME"}, "", "what to measure"},
		{"bench.yml", map[string]string{"title": "x", "sha": "$COMMIT", "loads": "$NAME"}, "", "by its title"},
		{"bench.yml", map[string]string{"title": "$NAME", "sha": "$COMMIT", "loads": "$IMAGE"}, "a:1; echo hello", "not safe"},
		{"bench.yml", map[string]string{"title": "$NAME", "sha": "$COMMIT", "loads": "$IMAGE"}, strings.Repeat("a", 70_000), "GitHub allows 65535"},
	} {
		s.cfg.Workflow, s.cfg.Inputs = tc.workflow, tc.inputs
		job := s.job(tuner.Candidate)
		job.Launches[0].Image = tc.image
		if err := s.runner().Start(t.Context(), job); !input.IsError(err) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
	s.wrote("dispatch", 0)
}

func TestMissingPermissionIsDiagnosedAndFailsAJobAtOnce(t *testing.T) {
	s := newSite(t)
	if checks := s.runner().Diagnose(t.Context()); len(checks) != 2 || checks[0].Err != nil || checks[1].Err != nil {
		t.Errorf("got %+v", checks)
	}
	s.hub.Deny(fakegithub.WriteActions)
	if checks := s.runner().Diagnose(t.Context()); !strings.Contains(fmt.Sprint(checks[1].Err), "Actions: read and write") {
		t.Errorf("got %+v", checks)
	}
	s.failed(s.candidate(), tuner.Infrastructure, "refused to dispatch")
	s.wrote("dispatch", 0)
}

func TestSweepIsThatOfTheExactHeadAndNotOfAnotherLabel(t *testing.T) {
	s := newSite(t)
	const changelog = "perf-changelog.yaml"
	entry := s.hub.File(s.hub.Head(fakegithub.DefaultBranch), changelog) + "\n- config-keys:\n    - " + string(s.recipe.Key) + "\n  description: [Bump]\n"
	number := s.hub.OpenPull(fakegithub.Maintainer, "bump", map[string]string{changelog: entry})
	head, runner := s.hub.Head("bump"), s.runner()
	s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) { r.Lost = t.Point.Conc == 8 && t.Attempt == 1 }
	expect := func(head tuner.Commit, want tuner.JobState) []tuner.LaunchResult {
		t.Helper()
		s.hub.Clock.Advance(time.Hour)
		status, err := runner.Sweep(t.Context(), "bump", head, []tuner.Recipe{s.recipe}, 100)
		if s.must(err); status.State != want {
			t.Fatalf("the sweep is %s, want %s", status.State, want)
		}
		return status.Launches
	}
	s.hub.Label(number, fakegithub.Maintainer, "full-sweep-fail-fast")
	s.hub.Label(number, fakegithub.Maintainer, "AMD")
	expect(head, tuner.Running)
	s.whole(expect(head, tuner.Ended)[0])
	s.wrote("rerun", 1)
	spent := s.hub.Spent()
	if expect(head, tuner.Ended); s.hub.Spent() != spent {
		t.Errorf("asking again cost %d requests", s.hub.Spent()-spent)
	}
	s.hub.Unlabel(number, fakegithub.Maintainer, "full-sweep-fail-fast")
	expect(s.hub.Push("bump", map[string]string{"NOTES.md": "Notes\n"}), tuner.Absent)
}

func TestWithoutThePermissionAHangIsTakenForACancellation(t *testing.T) {
	s := newSite(t)
	s.hub.Deny(fakegithub.ReadChecks)
	s.cluster.Behave = func(_ cluster.Trial, r *cluster.Result) { r.Overran = true }
	s.failed(s.candidate(), tuner.Interrupted, "or a job reached its time limit")
}

// alter changes the plans of a workflow.
func (s *site) alter(file string, change func(*fakegithub.Plan)) {
	usual := s.hub.Workflows[file]
	s.hub.Workflows[file] = func(t fakegithub.Trigger) fakegithub.Plan {
		plan := usual(t)
		change(&plan)
		return plan
	}
}

func TestRunThatStallsAfterItsJobsStillGivesItsResults(t *testing.T) {
	s := newSite(t)
	s.alter("e2e-tests.yml", func(p *fakegithub.Plan) { p.Stalls = true })
	s.whole(s.candidate())
}

func TestRunThatCannotBeCancelledBlocksNoCleanup(t *testing.T) {
	s := newSite(t)
	for _, file := range []string{"e2e-tests.yml", "run-sweep.yml"} {
		s.alter(file, func(p *fakegithub.Plan) { *p = fakegithub.Plan{Stalls: true} })
	}
	s.hub.Label(s.hub.OpenPull(fakegithub.Maintainer, "bump", map[string]string{"a": "a"}), fakegithub.Maintainer, "full-sweep-fail-fast")
	runner := s.runner()
	s.must(runner.Start(t.Context(), s.job(tuner.Candidate)))
	if state := s.pollAfter(5 * time.Hour).State; state != tuner.Queued {
		t.Errorf("a run that may only be waiting its turn is %s", state)
	}
	s.must(runner.Cancel(t.Context(), s.job().Key))
	for _, want := range []bool{false, true} {
		ended, err := runner.CancelSweeps(t.Context(), "bump")
		if s.must(err); ended != want || (s.pollAfter(0).State == tuner.Ended) != want {
			t.Errorf("the sweep has ended: %t, and the job is %s", ended, s.pollAfter(0).State)
		}
		s.hub.Clock.Advance(time.Hour)
	}
}

func TestRenamedRepositoryStillGivesResultsAndLogs(t *testing.T) {
	s := newSite(t)
	s.api.Owner, s.api.Name, _ = strings.Cut(fakegithub.FormerName, "/")
	s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) { r.Failed, r.Log = t.Eval, "Error: no weights\n" }
	r := s.candidate()
	if s.failed(r, tuner.Crashed, "eval-only"); len(r.Measurements) != 5 || !strings.Contains(r.Failure.Excerpt, "no weights") {
		t.Errorf("%d measurements, and the log has %q", len(r.Measurements), r.Failure.Excerpt)
	}
}

func TestArtifactsThatAreNoArchives(t *testing.T) {
	s := newSite(t)
	s.cfg.Results, s.cfg.Evals = []string{"rows.json"}, []string{"eval.json"}
	bare := func(name, text string) fakegithub.Artifact {
		return fakegithub.Artifact{Name: name, Files: map[string]string{name: text}, Bare: true}
	}
	s.alter("e2e-tests.yml", func(p *fakegithub.Plan) {
		p.Stages = [][]fakegithub.Job{{{Name: "bench", Run: func(int, []fakegithub.Artifact) fakegithub.Outcome {
			return fakegithub.Outcome{Artifacts: []fakegithub.Artifact{
				bare("rows.json", string(cluster.Published(s.recipe, s.recipe.Points))),
				bare("eval.json", `{"results": {"gsm8k": {"exact_match,strict-match": 0.95}}}`),
			}}
		}}}}
	})
	s.whole(s.candidate())
}

func TestWorkflowThatRunsNoEvaluationCostsNoRound(t *testing.T) {
	s := newSite(t)
	const file = ".github/workflows/e2e-tests.yml"
	broken := s.hub.File(s.hub.Head(fakegithub.DefaultBranch), file) + "\n# ALL_EVALS: x\n# echo \"eval-config=$EVALS\"\n"
	s.hub.Push("mended", map[string]string{file: broken + "# EVALS=$(list)\n"})
	s.hub.Push(fakegithub.DefaultBranch, map[string]string{file: broken})
	err := s.runner().Start(t.Context(), s.job(tuner.Candidate))
	if checks := s.runner().Diagnose(t.Context()); !input.IsError(err) || !strings.Contains(fmt.Sprint(checks[1].Err), "never sets EVALS") {
		t.Errorf("got %v and %+v", err, checks)
	}
	s.wrote("dispatch", 0)
	s.cfg.Ref = "mended"
	s.whole(s.candidate())
}

func TestCancelOfARunThatHasJustEndedIsNoError(t *testing.T) {
	s := newSite(t)
	s.must(s.runner().Start(t.Context(), s.job(tuner.Candidate)))
	s.pollAfter(10 * time.Minute)
	s.hub.Intercept(func(r *http.Request) fakegithub.Fault {
		if strings.HasSuffix(r.URL.Path, "/cancel") {
			s.hub.Clock.Advance(time.Hour)
		}
		return fakegithub.Fault{}
	})
	s.must(s.runner().Cancel(t.Context(), s.job().Key))
	s.whole(s.finish().Launches[0])
	s.wrote("cancel", 0)
}

func TestRefusedRerunEndsTheJobWithItsFailure(t *testing.T) {
	s := newSite(t)
	s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) { r.Failed = t.Point.Conc == 8 }
	s.strikeOnce("/rerun-failed-jobs", fakegithub.Fault{Status: http.StatusForbidden, Message: "Unable to retry this workflow run because it was created over a month ago"})
	s.failed(s.candidate(), tuner.Crashed, "c8")
	s.wrote("rerun", 0)
}

func TestRerunTakesNoAggregateOfTheAttemptBefore(t *testing.T) {
	s := newSite(t)
	s.cluster.Behave = func(t cluster.Trial, r *cluster.Result) { r.Failed = t.Point.Conc == 8 && t.Attempt == 1 }
	s.alter("e2e-tests.yml", func(p *fakegithub.Plan) {
		collector := &p.Stages[2][0]
		usual := collector.Run
		collector.Run = func(attempt int, uploaded []fakegithub.Artifact) fakegithub.Outcome {
			if attempt > 1 {
				return fakegithub.Outcome{Failed: true}
			}
			return usual(attempt, uploaded)
		}
	})
	s.whole(s.candidate())
}

func TestRunThatFailsWithoutAFailedJobIsNotRunAgain(t *testing.T) {
	s := newSite(t)
	s.alter("e2e-tests.yml", func(p *fakegithub.Plan) { p.Invalid, p.Stages[1] = true, p.Stages[1][:5] })
	s.failed(s.candidate(), tuner.Infrastructure, "gave no accuracy score. Its state is failure, though no job failed")
	s.wrote("rerun", 0)
}

func TestWorkflowThatTheDefaultBranchLacksIsDiagnosed(t *testing.T) {
	s := newSite(t)
	s.hub.Push("trial", map[string]string{".github/workflows/bench.yml": ownWorkflow})
	s.cfg.Workflow, s.cfg.Ref, s.cfg.Inputs = "bench.yml", "trial", map[string]string{"title": "$NAME", "sha": "$COMMIT"}
	if checks := s.runner().Diagnose(t.Context()); !strings.Contains(fmt.Sprint(checks[0].Err), "default branch") {
		t.Errorf("got %+v", checks)
	}
}
