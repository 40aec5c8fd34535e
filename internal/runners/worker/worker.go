// Package worker runs one job in a process of its own, on this machine or in a
// Slurm allocation. It reads the job from its folder and leaves the results
// there. When it returns, nothing that it started is still running.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/loadgen"
	"nightjar/internal/recipes/native"
	"nightjar/internal/redact"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/tuner"
)

// worker is the state of one job.
type worker struct {
	jobdir.Spec
	dir      jobdir.Dir
	family   *process.Family
	secrets  []string // values to redact
	censor   loadgen.Censor
	node     string
	gpus     gpu.Set
	watched  gpu.Set            // the same GPUs, as the vendor's tool names them
	engine   container.Engine   // chosen once a launch needs one
	datasets map[string]dataset // by path
	wrappers string             // the folder that goes first on a script's PATH, if any
	servers  sync.Map           // whether each process.Listener seen so far is a server of the job's

	needsHost bool // whether the server listens beyond loopback unless it is given --host
}

// fault is a failure on its way to a result.
type fault struct{ tuner.Failure }

func (f *fault) Error() string { return f.Detail }

func faultf(kind tuner.FailureKind, format string, args ...any) error {
	return &fault{tuner.Failure{Kind: kind, Detail: fmt.Sprintf(format, args...)}}
}

// failure reads an error as a result. One that no step has laid at an arm's
// door is a fault of the infrastructure.
func failure(err error) tuner.Failure {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.Failure
	}
	return tuner.Failure{Kind: tuner.Infrastructure, Detail: err.Error()}
}

// Run runs the job in dir, unless another worker has taken it. Withheld gives
// a JSON list of secrets to redact, or nothing. Run marks the calling process
// as the job's, so that process should do nothing else.
func Run(ctx context.Context, dir jobdir.Dir, withheld io.Reader) error {
	spec, err := dir.Spec()
	if errors.Is(err, fs.ErrNotExist) {
		return input.Errorf("%s holds no job; workers are started by nightjar run and nightjar serve", dir)
	} else if err != nil {
		return err
	}
	// A scheduler knows for itself whether a job lives, and its shared disk may have no locks.
	lock, err := process.Inherit(dir.LockFile())
	if err != nil && !spec.Host.Allocated {
		return fmt.Errorf("job %s has a worker already: %w", spec.Job.Key, err)
	}
	defer lock.Release()
	if first, err := dir.Raise(jobdir.Claimed); err != nil || !first {
		return err
	}
	w := &worker{Spec: spec, dir: dir, family: process.Found(spec.Mark)}
	_ = json.NewDecoder(withheld).Decode(&w.secrets) // there is none under Slurm, or if the daemon died just now
	w.secrets = append(w.secrets, redact.In(os.Environ())...)
	w.node, _ = os.Hostname()
	return w.run(w.watch(ctx))
}

// watch returns a context that ends, with a fault, when the job must stop.
func (w *worker) watch(signals context.Context) context.Context {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(signals))
	check := func() {
		if f := w.dir.Stopped(w.Job, time.Now()); f != nil {
			stop(&fault{*f})
		} else if signals.Err() != nil {
			stop(faultf(tuner.Infrastructure, "a signal stopped the worker"))
		}
	}
	check()
	go func() {
		looks, beats := time.Tick(200*time.Millisecond), time.Tick(2*time.Second)
		for signalled := signals.Done(); ; check() {
			select {
			case <-signalled:
				signalled = nil
			case <-looks:
			case <-beats:
				if errors.Is(w.dir.Beat(), fs.ErrNotExist) {
					stop(faultf(tuner.Infrastructure, "the job's folder was removed"))
				}
			}
		}
	}()
	return ctx
}

func (w *worker) run(ctx context.Context) error {
	err := w.prepare(ctx)
	if err == nil {
		var release func()
		release, err = w.acquire(ctx)
		defer release()
	}
	if err == nil {
		err = w.launchAll(ctx)
	}
	// If something will not end, the job is left open for the runner to clear up.
	if err := w.endAll(); err != nil {
		return err
	}
	if err == nil && !w.Host.Allocated {
		// The next job would take this one's memory for a neighbour's. If it stays, that job says so.
		_ = neighbour.AwaitIdle(ctx, w.watched, w.GPUs)
	}
	cause := tuner.Failure{Kind: tuner.Skipped, Detail: "an earlier launch of the job failed"}
	if ctx.Err() != nil {
		cause = failure(context.Cause(ctx))
	} else if err != nil {
		cause = failure(err)
	}
	cause.Detail = redact.New(w.secrets).Replace(cause.Detail)
	_, err = w.dir.Finish(w.Job, time.Now(), cause)
	return err
}

// recipe returns the recipe as a launch's commit has it.
func (w *worker) recipe(l tuner.Launch) (jobdir.Recipe, error) {
	if r, ok := w.Recipes[jobdir.Side(l)]; ok {
		return r, nil
	}
	r, err := native.Load(os.DirFS(w.dir.Checkout(l)), w.Job.RecipeOf(l).Key)
	if err != nil {
		return jobdir.Recipe{}, err
	}
	if w.Recipes == nil {
		w.Recipes = map[string]jobdir.Recipe{}
	}
	w.Recipes[jobdir.Side(l)] = jobdir.Recipe{Recipe: r}
	return w.Recipes[jobdir.Side(l)], nil
}

func (w *worker) contained(r jobdir.Recipe) bool {
	return !w.Host.InImage && r.Serve != "" && r.Image != "" && w.Containers.Engine != policies.NoContainers
}

// prepare reads the recipes and datasets and pulls the images, before any GPU is held.
func (w *worker) prepare(ctx context.Context) error {
	w.readDatasets()
	wrappers := w.dir.Wrappers(w.Mark)
	if found, err := wrappers.Install(); err != nil {
		return err
	} else if found {
		w.wrappers = wrappers.Dir
	}
	var images []string
	for _, l := range w.Job.Launches {
		// One that cannot be read fails its own launch, later.
		if r, err := w.recipe(l); err == nil && w.contained(r) && !slices.Contains(images, r.Image) {
			images = append(images, r.Image)
		}
	}
	if len(images) == 0 {
		return nil
	}
	var err error
	engine := container.Engine{Containers: w.Containers, Job: w.Mark}
	if engine.Engine, err = container.Choose(engine.Engine, w.Host.Engines); err != nil {
		return err
	}
	if engine.Managed() {
		for _, image := range images {
			if err := engine.Pull(ctx, image, w.Timeouts.Start); err != nil {
				return err
			}
		}
		err = w.dir.UseEngine(engine.Engine)
	}
	w.engine = engine
	return err
}

// acquire waits for the job's GPUs. Its first result is never nil.
func (w *worker) acquire(ctx context.Context) (release func(), err error) {
	held := jobdir.Holding{Count: w.Count}
	if w.Host.Allocated {
		release = func() {}
		if err := w.findAllocated(ctx); err != nil {
			return release, err
		}
		if w.Host.WholeNode {
			held.Count = max(held.Count, len(w.watched.Devices))
		}
	} else {
		claim := neighbour.NewClaim(w.dir, w.Spec)
		if release, err = claim.Release, claim.Acquire(ctx); err != nil {
			return release, err
		}
		if w.gpus = claim.GPUs; len(w.GPUs.Devices) > 0 {
			held.Devices = w.gpus.Devices
		}
		w.watched = w.gpus
		if len(w.gpus.Devices) > 0 {
			_ = os.Unsetenv(gpu.ROCRVariable) // it would renumber the devices; a valid name cannot fail
		}
	}
	held.Since = time.Now()
	return release, w.dir.Hold(held)
}

func (w *worker) launchAll(ctx context.Context) error {
	for i := range w.Job.Launches {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if w.dir.Done(i) { // it is another worker's
			continue
		}
		failed, err := w.launch(ctx, i)
		if err != nil || failed && w.Job.Purpose != tuner.ForSearch {
			return err
		}
	}
	return nil
}

// endAll ends every process and container of the job.
func (w *worker) endAll() error {
	endErr := w.endOwn()
	_, err := w.dir.Wrappers(w.Mark).Remove(context.Background())
	return errors.Join(endErr, err)
}

// endOwn ends the processes, and the containers that the worker itself started.
func (w *worker) endOwn() error {
	if w.engine.Engine == policies.Pyxis {
		return errors.Join(w.family.End(w.Timeouts.Stop), container.AwaitSteps(context.Background()))
	}
	if !w.engine.Managed() {
		return w.family.End(w.Timeouts.Stop)
	}
	// Killing the client would leave its container running, so the engine is asked first.
	// Removal comes last, and also finds a container that its client was still creating.
	w.engine.Stop(context.Background(), w.Timeouts.Stop)
	endErr := w.family.End(w.Timeouts.Stop)
	_, err := w.engine.Remove(context.Background())
	return errors.Join(endErr, err)
}
