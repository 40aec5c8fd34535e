package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"nightjar/internal/recipes/native"
	"nightjar/internal/redact"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/process"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// launch is one start of one arm.
type launch struct {
	*worker
	tuner.Launch
	index   int
	recipe  jobdir.Recipe
	command string // its commandText
	log     *launchLog
	result  tuner.LaunchResult

	withheld    []string      // the variables that the stage under way does not inherit
	current     tuner.PointID // the point under way
	retaken     tuner.PointID // the last that was begun again for a compilation
	startStatus int           // the exit status of a server that never was ready
}

// stage is the points of a launch that one server can serve.
type stage struct {
	native.Setup
	steps []step
	asks  bool // whether its answers are checked
}

type step struct {
	point tuner.Point
	setup native.Setup
}

// launch runs one launch and saves its result. An error means that the job
// cannot go on, whatever its purpose.
func (w *worker) launch(ctx context.Context, index int) (failed bool, err error) {
	l := &launch{worker: w, Launch: w.Job.Launches[index], index: index}
	l.result = tuner.LaunchResult{Node: w.node, Started: time.Now(), Log: w.dir.LogFile(index)}
	stages, outcome := l.plan()
	l.command = l.commandText()
	known := slices.Concat(w.secrets, redact.Find(l.command, l.recipe.Eval))
	for _, s := range stages {
		known = append(known, redact.In(slices.Concat(entries(s.Env), flagEntries(l.words(s.Setup))))...)
	}
	redactor := redact.New(known)
	if l.log, err = openLog(l.result.Log, func(text string) string { return w.censor.Clean(redactor.Replace(text)) }); err != nil {
		return true, err
	}
	if outcome == nil {
		outcome = l.noteHardware(ctx)
	}
	err = l.save()
	for i := 0; i < len(stages) && outcome == nil && err == nil; i++ {
		if err = neighbour.AwaitIdle(ctx, w.watched, w.GPUs); err != nil {
			break
		}
		outcome = l.runSteady(ctx, stages[i])
		err = w.endAll()
	}
	if logErr := l.log.close(); logErr != nil {
		l.warn("the log is incomplete: " + logErr.Error())
	}
	if outcome == nil && err != nil {
		outcome = err
	}
	if outcome != nil {
		l.result.Failure = l.blame(ctx, outcome)
		l.result.Failure.Detail = l.log.clean(l.result.Failure.Detail)
	}
	l.result.Finished = time.Now()
	return outcome != nil, errors.Join(err, l.save())
}

func (l *launch) save() error { return l.dir.Save(l.index, l.result) }

func (l *launch) warn(warnings ...string) {
	for _, text := range warnings {
		if text = l.log.clean(text); !slices.Contains(l.result.Warnings, text) {
			l.result.Warnings = append(l.result.Warnings, text)
		}
	}
}

// blame turns what stopped a launch into its failure. Whatever fails while
// the job is being stopped is no fault of the arm's.
func (l *launch) blame(ctx context.Context, outcome error) *tuner.Failure {
	f := failure(outcome)
	f.Excerpt = jobdir.Excerpt(l.result.Log)
	switch {
	case ctx.Err() != nil:
		stop := failure(context.Cause(ctx))
		f.Kind, f.Detail = stop.Kind, stop.Detail
	case f.Kind == tuner.NoStart && l.contained(l.recipe) && l.engine.Refused(l.startStatus, f.Excerpt):
		f.Kind, f.Detail = tuner.Infrastructure, fmt.Sprintf("%s could not run the container", l.engine.Engine)
	}
	return &f
}

// plan groups the launch's points by the settings that they need.
func (l *launch) plan() (stages []stage, err error) {
	if l.recipe, err = l.worker.recipe(l.Launch); err != nil {
		return nil, faultf(tuner.NoStart, "the recipe cannot be read at commit %.12s: %v", l.Commit, err)
	}
	if err := l.checkImageRuns(); err != nil {
		return nil, err
	}
	points := l.Points
	if len(points) == 0 && l.Eval { // any point will do to start a server
		points = l.Job.Recipe.Points[:min(1, len(l.Job.Recipe.Points))]
	}
	for _, p := range points {
		setup, err := l.recipe.AtLoad(p, os.Getenv)
		if err != nil {
			return nil, at(p, faultf(tuner.NoStart, "the recipe cannot run this point at commit %.12s: %v", l.Commit, err))
		}
		if setup.Workload.Requests == 0 {
			setup.Workload.Requests = l.Requests[p.ID()]
		}
		i := slices.IndexFunc(stages, func(s stage) bool { return s.SameServer(setup) })
		if i < 0 {
			i, stages = len(stages), append(stages, stage{Setup: setup})
		}
		stages[i].steps = append(stages[i].steps, step{p, setup})
	}
	if (l.Smoke || l.Eval) && len(stages) > 0 {
		stages[l.changedStage(stages)].asks = true
	}
	return stages, nil
}

// changedStage picks where to evaluate: the last stage whose settings are not
// the control's, or a conditional change could go unchecked.
func (l *launch) changedStage(stages []stage) int {
	if control, err := l.worker.recipe(l.control()); err == nil {
		for i, s := range slices.Backward(stages) {
			for _, step := range s.steps {
				if before, err := control.At(step.point.ID(), os.Getenv); err != nil || !before.SameServer(s.Setup) {
					return i
				}
			}
		}
	}
	return len(stages) - 1
}

// control returns the job's first launch of the control, or else this one.
func (l *launch) control() tuner.Launch {
	if i := slices.IndexFunc(l.Job.Launches, func(other tuner.Launch) bool { return other.Arm == tuner.Control }); i >= 0 {
		return l.Job.Launches[i]
	}
	return l.Launch
}

// form is one of the two ways to run a recipe.
type form interface {
	measure(context.Context, step) (tuner.Metrics, error)
	evaluate(context.Context, step) error
}

// timed gives each measurement its time limit, and refuses one that was interrupted.
type timed struct {
	launch *launch
	form
}

func (t timed) measure(ctx context.Context, st step) (tuner.Metrics, error) {
	ctx, cancel := within(ctx, t.launch.Timeouts.Measure, "the measurement did not finish", "measure")
	defer cancel()
	paused := watchPauses(t.launch.Host.Allocated)
	metrics, err := t.form.measure(ctx, st)
	if paused() {
		return nil, errors.New("the job was suspended during the measurement, which would have counted against one arm")
	}
	return metrics, err
}

func (l *launch) runStage(ctx context.Context, s stage) error {
	port, release, err := reservePort()
	if err != nil {
		return err
	}
	defer release()
	if l.withheld = l.unneeded(s.Setup); len(l.withheld) > 0 {
		l.log.notef("not passed on, since the recipe does not name them: %s", strings.Join(l.withheld, ", "))
	}
	ctx, stop := l.watchPorts(ctx, port)
	defer stop()
	begin := func() (form, error) {
		if l.recipe.Serve == "" {
			return script{l, port}, nil
		}
		return l.serve(ctx, s, port)
	}
	f, err := begin()
	if err != nil {
		return err
	}
	if f = (timed{l, f}); l.Job.Capacity {
		f = &capacitySearch{launch: l, form: f, restart: func() (form, error) {
			if err := l.clear(ctx); err != nil {
				return nil, err
			}
			f, err := begin()
			return timed{l, f}, err
		}}
	}
	for _, step := range s.steps[:min(len(s.steps), len(l.Points))] {
		l.current = step.point.ID()
		l.log.notef("measuring %s", l.current)
		start := time.Now()
		metrics, err := f.measure(ctx, step)
		if err := cmp.Or(l.checkLoopback(port), err); errors.Is(err, errExposed) || errors.Is(err, errCompiled) {
			return err
		} else if err != nil {
			return at(step.point, err)
		}
		l.record(tuner.Measurement{Point: step.point, Metrics: metrics, Took: time.Since(start)})
		if err := l.save(); err != nil {
			return err
		}
		if stop, cut := judge.Cut(l.Job.Cutoff, l.result.Measurements); cut && l.index == 0 {
			return faultf(tuner.Interrupted, "%s", stop.Why)
		}
	}
	if !s.asks {
		return nil
	}
	limited, cancel := within(ctx, l.Timeouts.Eval, "the evaluation did not finish", "eval")
	defer cancel()
	return f.evaluate(limited, s.steps[len(s.steps)-1])
}

// clear makes way for another server.
func (l *launch) clear(ctx context.Context) error {
	if err := l.endAll(); err != nil {
		return err
	}
	return neighbour.AwaitIdle(ctx, l.watched, l.GPUs)
}

// record keeps the measurements in the order of the launch's points.
func (l *launch) record(m tuner.Measurement) {
	l.result.Measurements = append(l.result.Measurements, m)
	slices.SortStableFunc(l.result.Measurements, func(a, b tuner.Measurement) int {
		return slices.Index(l.Points, a.Point) - slices.Index(l.Points, b.Point)
	})
}

func within(ctx context.Context, limit time.Duration, what, key string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, faultf(tuner.TimedOut, "%s within %s (runner.timeouts.%s)", what, limit, key))
}

// at records the point at which an error struck.
func at(p tuner.Point, err error) error {
	f := failure(err)
	f.Point = p.ID()
	return &fault{f}
}

// variables returns what Nightjar adds to the environment of a server or a
// script: the recipe's variables, then its own, which win.
func (l *launch) variables(s native.Setup, port int) []string {
	env := maps.Clone(s.Env)
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"} {
		if l.givenDevices(name) {
			delete(env, name)
		}
	}
	return append(entries(env), "IMAGE="+l.recipe.Image, "MODEL="+l.recipe.Model, fmt.Sprint("PORT=", port),
		fmt.Sprint("GPUS=", s.GPUs),
		fmt.Sprintf("%s=%s-%d", process.Variable, l.Mark, l.index+1))
}

// givenDevices reports whether the job's devices were chosen for it, so that a
// recipe must not name others in the variable.
func (w *worker) givenDevices(variable string) bool {
	_, allocated := os.LookupEnv(variable)
	return len(w.gpus.Devices) > 0 || allocated && w.Host.Allocated
}

func entries(env map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

// flagEntries spells each word with the next as NAME=VALUE, so that the value
// of a flag such as --hf-token can be recognised.
func flagEntries(args []string) []string {
	list := slices.Clone(args)
	for i := 1; i < len(args); i++ {
		list = append(list, args[i-1]+"="+args[i])
	}
	return list
}
