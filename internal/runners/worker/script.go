package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"nightjar/internal/loadgen"
	"nightjar/internal/results"
	"nightjar/internal/runners/process"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

// maxResult leaves room for a result that lists every request's timings.
const maxResult = 512 << 20

// script runs a team's own harness. What it leaves running, such as a server,
// stays for the other points of its stage.
type script struct {
	*launch
	port int
}

func (s script) measure(ctx context.Context, st step) (tuner.Metrics, error) {
	// The name is new each time, so no earlier result can pass for this one.
	resultFile := s.dir.Path(fmt.Sprintf("result-%d-script-%d.json", s.index+1, len(s.result.Measurements)+1))
	defer os.Remove(resultFile)
	s.log.startTiming(s.Compilations, harnessStarts)
	if err := s.run(ctx, "script", s.recipe.Script, st, resultFile); err != nil {
		return nil, err
	}
	switch compiled, err := s.log.endTiming(ctx); {
	case err != nil:
		return nil, err
	case compiled && s.retaken != s.current:
		return nil, errCompiled
	case compiled:
		s.warn(fmt.Sprintf("the server compiles at every start, and %s includes that; have the script warm it up", st.point.ID()))
	}
	data, err := readResult("script", resultFile)
	if err != nil {
		return nil, err
	}
	row, err := results.Serving(data, st.point)
	if err != nil {
		return nil, faultf(tuner.BadResult, "the script's result cannot be used: %v", err)
	}
	if row.Contradiction != "" {
		s.warn(fmt.Sprintf("the script's result for %s counts as failed: its %s", st.point.ID(), row.Contradiction))
	}
	return row.Metrics, nil
}

// errCompiled marks a run of a script that timed a compilation.
var errCompiled = errors.New("the server compiled a kernel")

// runSteady runs a stage, and resumes it once at each point where a script timed a compilation, which is
// then in the engine's cache on disk. The server starts afresh, since the script may send the same prompts again.
func (l *launch) runSteady(ctx context.Context, s stage) error {
	for {
		if err := l.runConfined(ctx, s); !errors.Is(err, errCompiled) {
			return err
		}
		l.retaken = l.current
		l.warn(fmt.Sprintf("the server compiled a kernel during %s, so the point was measured again", l.retaken))
		s.steps = s.steps[slices.IndexFunc(s.steps, func(st step) bool { return st.point.ID() == l.retaken }):]
		if err := l.clear(ctx); err != nil {
			return err
		}
	}
}

func (s script) evaluate(ctx context.Context, st step) error {
	if !s.Eval || s.recipe.Eval == "" {
		return nil
	}
	s.log.notef("evaluating")
	// The folder is new, so whatever the harness leaves in it is this evaluation's.
	dir, err := os.MkdirTemp(s.dir.Path("."), "evaluation-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := s.run(ctx, "evaluation", s.recipe.Eval, st, filepath.Join(dir, resultName+".json")); err != nil {
		return err
	}
	files, err := evaluationFiles(dir)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return noResult("evaluation")
	}
	for _, file := range files {
		data, err := readResult("evaluation", file)
		if err != nil {
			return err
		}
		scores, err := results.Scores(data)
		if err != nil {
			return faultf(tuner.BadResult, "the evaluation's result cannot be used: %v", err)
		}
		s.result.Scores = append(s.result.Scores, scores...)
	}
	return nil
}

// resultName is the stem of an evaluation's RESULT_FILE, and of the files that
// lm-evaluation-harness names itself.
const resultName = "results"

// evaluationFiles lists an evaluation's results: RESULT_FILE itself, or else
// those of lm-evaluation-harness, which adds the time to the name, and a folder
// for the model if it takes the path for a folder.
func evaluationFiles(dir string) ([]string, error) {
	exact := filepath.Join(dir, resultName+".json")
	if info, err := os.Stat(exact); err == nil && !info.IsDir() {
		return []string{exact}, nil
	}
	var files []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(entry.Name(), resultName) && filepath.Ext(path) == ".json" {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func noResult(what string) error {
	return faultf(tuner.BadResult, "the %s succeeded but wrote no result; it must write JSON to $RESULT_FILE", what)
}

// run runs a command of the recipe, which is to write resultFile.
func (s script) run(ctx context.Context, what, command string, st step, resultFile string) error {
	p := st.point
	env := append(s.variables(st.setup, s.port), "ARGS="+shellword.Quote(st.setup.Args...), "RESULT_FILE="+resultFile,
		fmt.Sprint("ISL=", p.ISL), fmt.Sprint("OSL=", p.OSL), fmt.Sprint("CONC=", p.Conc))
	if _, own := st.setup.Env["REQUESTS"]; !own {
		load := loadgen.Config{Workload: st.setup.Workload, Concurrency: p.Conc, Rate: p.Rate}
		env = append(env, fmt.Sprint("REQUESTS=", load.Requests()))
	}
	if p.Dataset != "" {
		env = append(env, "DATASET="+s.datasetPath(st))
	}
	if p.Rate > 0 {
		env = append(env, fmt.Sprint("REQUEST_RATE=", p.Rate))
	}
	child, err := s.start(s.shell(command), append(s.onHost(env), s.gpus.Env()...))
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-child.Done():
	}
	if child.Err() != nil {
		return died(ctx, tuner.Crashed, "the "+what, child, "")
	}
	return nil
}

func readResult(what, path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, noResult(what)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxResult:
		return nil, faultf(tuner.BadResult, "the %s's $RESULT_FILE is not a plain file of at most %d MiB", what, maxResult>>20)
	}
	return os.ReadFile(path)
}

// shell returns the words that run a command line. A script that was
// committed without its executable bit gets it.
func (l *launch) shell(command string) []string {
	if name, _, _ := strings.Cut(command, " "); strings.Contains(name, "/") && filepath.IsLocal(name) {
		path := filepath.Join(l.dir.Checkout(l.Launch), name)
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 == 0 {
			_ = os.Chmod(path, 0o755) // the shell reports it otherwise
		}
	}
	return []string{"/bin/sh", "-c", command}
}

// preferBash runs its $0 with Bash, if there is one. Images such as TensorRT-LLM's set their
// library path in the file that BASH_ENV names, which no other shell reads.
const preferBash = `command -v bash >/dev/null && exec bash --norc -c "$0"; exec /bin/sh -c "$0"`

// serverShell returns the words that run a server's command line.
func (l *launch) serverShell(command string) []string {
	words := l.shell(command)
	if l.contained(l.recipe) || l.Host.InImage || os.Getenv("BASH_ENV") != "" {
		return slices.Insert(words, len(words)-1, preferBash)
	}
	return words
}

// onHost returns the whole environment of a recipe's command that runs outside a container.
func (l *launch) onHost(variables []string) []string {
	// Unbuffered, a harness's lines stand in order with its server's.
	env := slices.Concat([]string{"PYTHONUNBUFFERED=1"}, l.inherited(os.Environ()), variables)
	if l.wrappers == "" {
		return env
	}
	var path string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return append(env, "PATH="+l.wrappers+string(os.PathListSeparator)+path)
}

// start starts a program in the arm's checkout, with its output in the log.
func (l *launch) start(words, env []string) (*process.Child, error) {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = l.dir.Checkout(l.Launch), l.log.pipe, l.log.pipe
	cmd.Env = slices.Concat(env, []string{"PWD=" + cmd.Dir})
	return l.family.Start(cmd)
}

// died describes a program's death. A signal that is meant for the whole job
// can reach the program first, so it gives the worker's a moment to arrive.
func died(ctx context.Context, kind tuner.FailureKind, who string, child *process.Child, when string) error {
	if child.Status() == 128+int(syscall.SIGTERM) {
		_ = process.Pause(ctx, 500*time.Millisecond) // blame looks at the context
	}
	return faultf(kind, "%s %s%s", who, process.Describe(child.Err()), when)
}
