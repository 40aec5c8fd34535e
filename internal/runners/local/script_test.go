package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/runners/local"
	"nightjar/internal/test/runnertest"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestMain(m *testing.M) { runnertest.Main(m) }

const result = runnertest.Result

type rig struct{ *runnertest.Rig }

func newRig(t testing.TB) rig { return rig{runnertest.New(t)} }

// runner returns a new runner each time, so every test is also one of restarts.
func (r rig) runner() *local.Runner { return local.New(r.Config, r.JobsDir, r.Clone, r.Executable) }

func (r rig) start(launches ...tuner.Launch) tuner.Job {
	return r.Start(r.runner(), runnertest.Job(launches...))
}

func (r rig) poll(job tuner.Job) tuner.JobStatus { return r.Poll(r.runner(), job) }
func (r rig) wait(job tuner.Job) tuner.JobStatus { return r.Wait(r.runner(), job) }

func (r rig) run(launches ...tuner.Launch) tuner.JobStatus { return r.wait(r.start(launches...)) }

func (r rig) log(launch tuner.LaunchResult) string {
	data, err := os.ReadFile(launch.Log)
	r.Must(err)
	return string(data)
}

func TestScriptGetsItsEnvironmentAndCheckout(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	files := map[string]string{
		"recipes/r.yaml": `engine: other
image: example/server:1
model: org/model
gpus: 2
script: ./bench.sh
args: {batch: 8, eager: true, note: "it's $(touch @OUT@/injected); a b"}
env: {MODE: fast}
workloads: [{isl: 128, osl: 16, concurrency: [1, 4]}]
`,
		"arm": "control",
		// Not executable, and it leaves a file for the other arm to trip over.
		"bench.sh": `eval "set -- $ARGS"
printf '%s|' "$(cat arm)" "$@" "$IMAGE" "$MODEL" "$MODE" "$ISL" "$OSL" "$CONC" "$GPUS" >> @OUT@/seen; echo >> @OUT@/seen
echo "$LAUNCH_ID $PORT" >> @OUT@/ids
env | cut -d= -f1 > @OUT@/names
echo "{\"output_throughput\": ${CONC}00}" > "$RESULT_FILE"`,
	}
	control := r.Arm(tuner.Control, files)
	job := r.start(control, r.Arm(tuner.Candidate, map[string]string{"arm": "candidate"}))
	status := r.wait(job)
	r.Expect(status, "", "")

	seen := strings.Split(r.Read("seen"), "\n")
	r.Contains(seen[0], "control|", "|--batch|8|", "|--eager|--", r.Expand("|--note|it's $(touch @OUT@/injected); a b|"), "|example/server:1|org/model|fast|128|16|1|2|")
	r.Contains(seen[3], "candidate|", "|128|16|4|")
	if _, err := os.Stat(filepath.Join(r.Out, "injected")); err == nil {
		t.Error("a flag's value ran as a command")
	}
	if ids := strings.Split(r.Read("ids"), "\n"); ids[0] != ids[1] || ids[2] != ids[3] || strings.Fields(ids[1])[0] == strings.Fields(ids[2])[0] {
		t.Errorf("LAUNCH_ID and PORT must last for one launch: %q", ids)
	}
	allowed := strings.Fields("ARGS IMAGE MODEL GPUS ISL OSL CONC PORT RESULT_FILE LAUNCH_ID MODE PWD OLDPWD SHLVL _")
	for name := range strings.Lines(r.Read("names")) {
		name = strings.TrimSpace(name)
		if _, inherited := os.LookupEnv(name); !inherited && !slices.Contains(allowed, name) && !strings.Contains(strings.Join(os.Environ(), "\n"), name) {
			t.Errorf("the script got %s", name)
		}
	}
	if m := status.Launches[1].Measurements; len(m) != 2 || m[1].Point.Conc != 4 || m[1].Metrics[policies.Throughput] != 200 {
		t.Errorf("measurements = %+v, want 400 tok/s over 2 GPUs in the second", m)
	}
	if busy := status.Launches[1].Finished.Sub(status.Launches[0].Started); float64(status.Cost) < 2*busy.Hours() {
		t.Errorf("cost %g is less than 2 GPUs for %s", status.Cost, busy)
	}
	if _, err := os.Stat(filepath.Join(r.JobsDir, string(job.Key), "checkouts")); err == nil {
		t.Error("the checkouts remain")
	}
}

func TestScriptFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		body, detail string
		kind         tuner.FailureKind
	}{
		"exit after a result": {result + "; exit 3", "status 3", tuner.Crashed},
		"signal":              {"kill -KILL $$", "killed", tuner.Crashed},
		"kills its group":     {"kill 0", "terminated", tuner.Crashed},
		"no result":           {"true", "wrote no result", tuner.BadResult},
		"not JSON":            {`echo done > "$RESULT_FILE"`, "cannot be used", tuner.BadResult},
		"no throughput":       {`echo '{"completed": 3}' > "$RESULT_FILE"`, "output_throughput", tuner.BadResult},
		"pipe as result":      {`mkfifo "$RESULT_FILE"`, "plain file", tuner.BadResult},
		"hang":                {"sleep 600", "runner.timeouts.measure", tuner.TimedOut},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			if c.kind == tuner.TimedOut {
				r.Config.Runner.Timeouts.Measure = 2 * time.Second
			}
			bad := r.Script(tuner.Candidate, "echo last words >&2\n"+c.body)
			status := r.run(bad, r.Script(tuner.Control, result))
			r.Expect(status, c.kind, tuner.Skipped)
			got := status.Launches[0]
			r.Contains(got.Failure.Detail, c.detail)
			r.Contains(got.Failure.Excerpt, "last words")
			if len(got.Measurements) > 0 || got.Failure.Point != bad.Points[0].ID() {
				t.Errorf("got %+v at %q", got.Measurements, got.Failure.Point)
			}
		})
	}
}

func TestAnEarlierResultIsNeverReused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	status := r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1, 2]}]\n",
		"bench.sh":       "#!/bin/sh\n[ $CONC = 2 ] || " + result,
	}))
	r.Expect(status, tuner.BadResult)
	if n := len(status.Launches[0].Measurements); n != 1 {
		t.Errorf("%d measurements, want the first alone", n)
	}
}

func TestScriptEval(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	good := r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\neval: ./eval.sh\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
		"bench.sh":       "#!/bin/sh\n" + result,
		"eval.sh":        "#!/bin/sh\n" + score,
	})
	silent := r.Arm(tuner.Candidate, map[string]string{"eval.sh": "#!/bin/sh\n"})
	unasked, alone := silent, good
	good.Eval, silent.Eval, alone.Eval, alone.Points = true, true, true, nil
	status := r.run(good, alone, unasked, silent)
	r.Expect(status, "", "", "", tuner.BadResult)
	for i, measurements := range []int{1, 0} {
		if got := status.Launches[i]; len(got.Scores) != 1 || got.Scores[0].Value != 0.9 || len(got.Measurements) != measurements {
			t.Errorf("launch %d = %+v", i+1, got)
		}
	}
}

func TestEvalResultsAsTheHarnessNamesThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var launches []tuner.Launch
	for _, name := range []string{
		`RESULT_FILE=${RESULT_FILE%.json}_2026-01-02T03-04-05.678.json`,
		`mkdir -p "$RESULT_FILE/org__model"; RESULT_FILE=$RESULT_FILE/org__model/results_2026-01-02T03-04-05.678.json`,
	} {
		l := r.Arm(tuner.Control, map[string]string{
			"recipes/r.yaml": "engine: other\nmodel: m\nscript: ./bench.sh\neval: ./eval.sh\n" +
				"workloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
			"bench.sh": "#!/bin/sh\n" + result,
			"eval.sh":  "#!/bin/sh\n" + name + "\n" + score + "\n" + `echo > "${RESULT_FILE%/*}/samples_gsm8k.jsonl"`,
		})
		l.Eval = true
		launches = append(launches, l)
	}
	status := r.run(launches...)
	r.Expect(status, "", "")
	for i, got := range status.Launches {
		if len(got.Scores) != 1 || got.Scores[0].Value != 0.9 {
			t.Errorf("launch %d = %+v", i+1, got)
		}
	}
}

func TestTheSmokeCheckRunsWithOrWithoutTheEval(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Write("eval.sh", score)
	smoked := r.served(tuner.Control, "eval: sh @OUT@/eval.sh\n")
	smoked.Smoke = true
	evaluated := smoked
	evaluated.Eval = true
	status := r.run(smoked, evaluated)
	r.Expect(status, "", "")
	for scores, got := range status.Launches {
		if len(got.Outputs) == 0 || len(got.Scores) != scores {
			t.Errorf("launch %d = %+v", scores+1, got)
		}
	}
}

const score = `echo '{"results": {"gsm8k": {"exact_match,strict-match": 0.9, "exact_match_stderr,strict-match": 0.01}}}' > "$RESULT_FILE"`

func TestABenchmarkGetsTheCredentialsThatItsFilesNeed(t *testing.T) {
	r := newRig(t)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "store-secret-value")
	t.Setenv("TRACKER_API_KEY", "tracker-secret-value")
	r.Expect(r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nscript: ./bench.sh" + onePoint,
		"bench.sh":       "#!/bin/sh\n. ./lib.sh\nenv > @OUT@/env\n" + result,
		"lib.sh":         "weights=s3://models/m\nkey=$TRACKER_API_KEY\n",
	})), "")
	r.Contains(r.Read("env"), "store-secret-value", "tracker-secret-value")
}

func TestSecretsReachNeitherScriptNorLog(t *testing.T) {
	r := newRig(t)
	r.Config.Advisor.APIKeyEnv = "MY_ADVISOR"
	t.Setenv("MY_ADVISOR", "advisor-secret-value")
	t.Setenv("GH_TOKEN", "forge-secret-value")
	t.Setenv("REMOTE", "https://bot:forge-secret-value@example.com/r.git")
	t.Setenv("HF_TOKEN", "hub-secret-value")
	t.Setenv("CLOUD_SECRET_ACCESS_KEY", "unneeded-secret-value")
	t.Setenv("DATABASE_URL", "postgres://app:unneeded-secret-value@db.invalid/app")
	t.Setenv("LISTED_TOKEN", "listed-secret-value")
	r.Config.Runner.Containers.Env = []string{"LISTED_TOKEN"}
	r.Write("credentials", "advisor-secret-value")
	job := runnertest.Job(r.Script(tuner.Control, `env > @OUT@/env; echo "key $(cat @OUT@/credentials), hub $HF_TOKEN"; exit 1`))
	job.Recipe.Settings.Args = map[string]string{"store": `{"password":"nested-secret-value"}`}
	job.Recipe.Serve = "API_KEY=inline-secret-value ./serve"
	r.Start(r.runner(), job)
	got := r.wait(job).Launches[0]
	r.Contains(r.Read("env"), "HF_TOKEN=hub-secret-value", "LISTED_TOKEN=listed-secret-value")
	r.Contains(r.log(got), "CLOUD_SECRET_ACCESS_KEY", "DATABASE_URL")
	if regexp.MustCompile("(advisor|forge|unneeded)-secret").MatchString(r.Read("env")) {
		t.Error("a secret is in the script's environment")
	}
	r.Contains(got.Failure.Excerpt, "key [redacted], hub [redacted]")
	files, _ := filepath.Glob(filepath.Join(r.JobsDir, string(job.Key), "*"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); strings.Contains(string(data), "secret-value") {
			t.Errorf("a secret is in %s", file)
		}
	}
}

func TestAFailedStartLeavesTheJobAbsent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	job := runnertest.Job(r.Script(tuner.Control, result))
	if local.New(r.Config, r.JobsDir, r.Clone, "/no/such/program").Start(t.Context(), job) == nil {
		t.Fatal("Start succeeded without a program")
	}
	if state := r.poll(job).State; state != tuner.Absent {
		t.Fatalf("the job is %s", state)
	}
	r.Expect(r.wait(r.Start(r.runner(), job)), "")
}

// BenchmarkOverhead times jobs whose script does nothing but write its result.
func BenchmarkOverhead(b *testing.B) {
	r := newRig(b)
	launches := make([]tuner.Launch, 51)
	for i := range launches {
		launches[i] = r.Script(tuner.Candidate, fmt.Sprintf("%s # %d", result, i))
	}
	best := func(tries int, work func()) time.Duration {
		times := make([]time.Duration, tries)
		for i := range times {
			start := time.Now()
			work()
			times[i] = time.Since(start)
		}
		return slices.Min(times)
	}
	for b.Loop() {
		one := best(20, func() { r.Expect(r.run(launches[0]), "") })
		each := (best(5, func() { r.Expect(r.run(launches...), "") }) - one) / 50
		running := r.start(launches[0], r.Script(tuner.Control, "sleep 600"))
		r.Await("the second launch", func() bool { return len(r.poll(running).Launches) == 2 })
		poll := best(200, func() { r.poll(running) })
		r.Must(r.runner().Cancel(b.Context(), running.Key))
		b.Logf("\njob of one launch\t%s\neach further launch\t%s\npoll\t%s", one, each, poll)
		if one > 100*time.Millisecond || each > 25*time.Millisecond || poll > time.Millisecond {
			b.Error("the targets are 100ms, 25ms and 1ms")
		}
	}
}

func TestCredentialsInACommandOrAURLReachTheScriptButNotItsLog(t *testing.T) {
	r := newRig(t)
	t.Setenv("INDEX_URL", "https://ci:made-up-password@index.invalid/simple")
	got := r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nscript: HF_TOKEN=made-up-token ./bench.sh" + onePoint,
		"bench.sh":       "#!/bin/sh\necho $HF_TOKEN $INDEX_URL | tee @OUT@/seen; PASSWORD=made-up-here; echo $PASSWORD; exit 1\n",
	})).Launches[0]
	r.Contains(r.Read("seen"), "made-up-token https://ci:made-up-password@")
	if log := r.log(got); strings.Contains(log, "made-up") || !strings.Contains(log, "https://ci:[redacted]@index.invalid") {
		t.Errorf("log:\n%s", log)
	}
}
