package inpod

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/worker"
	"nightjar/internal/shellword"
	"nightjar/policies"
	"nightjar/tuner"
)

// Program is the name of nightjar in its image's PATH, and in the pod's work folder.
const Program = "nightjar"

// Install copies the running program into the pod's work folder, where the
// containers of other images find it.
func Install(work string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	from, err := os.Open(self)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(filepath.Join(work, Program), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// Launch is one container's work.
type Launch struct {
	Index   int    // in the job
	Work    string // a folder that the pod's containers share
	Bundle  string // the folder of the bundle's parts
	Secrets string // a folder of files whose texts no log may hold; it need not exist
}

// Run runs the launch with a worker, and reports to out. An error means that the
// job's later launches must not run.
func (l Launch) Run(ctx context.Context, out io.Writer) error {
	dir := jobdir.Dir(filepath.Join(l.Work, fmt.Sprint("launch-", l.Index+1)))
	defer os.RemoveAll(string(dir))
	job, err := l.prepare(dir)
	if err != nil {
		return err
	}
	withheld, err := json.Marshal(l.secrets())
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(ctx, dir, bytes.NewReader(withheld)) }()
	report := reporter{out: out, logFile: dir.LogFile(l.Index)}
	for ticks, running := time.Tick(250*time.Millisecond), true; running; {
		select {
		case err = <-ended:
			running = false
		case <-ticks:
			if status, _ := dir.Progress(); l.Index < len(status.Launches) {
				report.progress(status.Launches[l.Index])
			}
		}
	}
	status, readErr := dir.Outcome()
	if l.Index >= len(status.Launches) {
		return errors.Join(errors.New("the worker left no result"), err, readErr)
	}
	result := status.Launches[l.Index]
	if result.Finished.IsZero() { // it was stopped before it began
		result.Finished = time.Now()
	}
	report.finish(result)
	goesOn := job.Purpose == tuner.ForSearch && ctx.Err() == nil
	if f := result.Failure; f != nil && (!goesOn || f.Kind == tuner.Interrupted) {
		return errors.New("the launch failed, so the job ends here")
	}
	return nil
}

// prepare makes a job's folder in which only this launch is left to do.
func (l Launch) prepare(dir jobdir.Dir) (tuner.Job, error) {
	b, err := open(l.Bundle)
	if err != nil {
		return tuner.Job{}, err
	}
	spec := b.Spec
	if l.Index < 0 || l.Index >= len(spec.Job.Launches) {
		return spec.Job, fmt.Errorf("the job has no launch %d", l.Index+1)
	}
	home, err := os.Getwd()
	if err != nil {
		return spec.Job, err
	}
	// An image may keep its server where it starts and not on PATH, as llama.cpp's does.
	if err := os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+home); err != nil {
		return spec.Job, err
	}
	for i, launch := range spec.Job.Launches {
		name := jobdir.Side(launch)
		if side, ok := b.Sides[name]; ok {
			delete(b.Sides, name)
			err = errors.Join(err, b.unpack(side.Files, dir.Checkout(launch)))
			spec.Recipes[name] = complete(spec.Recipes[name], side, home)
		}
		if i != l.Index {
			err = errors.Join(err, dir.Save(i, tuner.LaunchResult{Finished: time.Now()}))
		}
	}
	// The job's limit counts from the pod's first step, not from this container's start.
	if installed, statErr := os.Stat(filepath.Join(l.Work, Program)); statErr == nil && spec.Job.Limit > 0 {
		spent := policies.GPUHours(float64(spec.Count) * time.Since(installed.ModTime()).Hours())
		err = errors.Join(err, dir.SetLimit(max(spec.Job.Limit-spent, math.SmallestNonzeroFloat64)))
	}
	return spec.Job, errors.Join(err, jobdir.Write(dir.Path("job.json"), spec))
}

// Later stands for the value of a variable that only the pod has, such as a Secret's.
func Later(variable string) string { return "<<nightjar:" + variable + ">>" }

var later = regexp.MustCompile(Later(`[^>]+`))

// complete fills in what the daemon could not know of a recipe.
func complete(r jobdir.Recipe, side Side, home string) jobdir.Recipe {
	fill := func(text string) string {
		return later.ReplaceAllStringFunc(text, func(mark string) string {
			_, name, _ := strings.Cut(strings.TrimRight(mark, ">"), ":")
			return os.Getenv(name)
		})
	}
	for id, setup := range r.Setups {
		for i, word := range setup.Args {
			setup.Args[i] = fill(word)
		}
		for name, value := range setup.Env {
			setup.Env[name] = fill(value)
		}
		setup.ServedModel = fill(setup.ServedModel)
		r.Setups[id] = setup
	}
	if side.Deployed {
		r.Serve = "cd " + shellword.Quote(home) + " && " + r.Serve
	}
	return r
}

func (l Launch) secrets() (values []string) {
	entries, _ := os.ReadDir(l.Secrets)
	for _, entry := range entries {
		if data, err := os.ReadFile(filepath.Join(l.Secrets, entry.Name())); err == nil {
			values = append(values, string(data))
		}
	}
	return values
}
