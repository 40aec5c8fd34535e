// Package local runs jobs on this machine. Each has a detached worker that
// outlives the process which started it, so a restart finds its jobs still
// running and adopts them.
package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/process"
	"nightjar/internal/runners/secrets"
	"nightjar/policies"
	"nightjar/tuner"
)

// Runner is a seam.Runner. It keeps all its state in its folder.
type Runner struct {
	cfg        policies.Config
	jobsDir    string
	clone      *git.Clone
	executable string
}

// New returns a runner whose workers are the given nightjar program.
func New(cfg policies.Config, jobsDir string, clone *git.Clone, executable string) *Runner {
	if abs, err := filepath.Abs(jobsDir); err == nil {
		jobsDir = abs
	}
	return &Runner{cfg, jobsDir, clone, executable}
}

func (r *Runner) keeper() neighbour.Keeper {
	env, _ := secrets.Withhold(os.Environ(), r.cfg.SecretVariables())
	return neighbour.Keeper{JobsDir: r.jobsDir, Executable: r.executable, Env: env}
}

// Start starts the job's worker, unless it has had one.
func (r *Runner) Start(ctx context.Context, job tuner.Job) error {
	dir, err := jobdir.Of(r.jobsDir, job.Key)
	if err != nil {
		return err
	}
	if status, err := dir.Settle(ctx); err != nil || status.State != tuner.Absent {
		return err
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return err
	}
	if err := r.keeper().Assign(ctx, r.cfg.Runner); err != nil {
		return err
	}
	gate, err := dir.Gate(ctx)
	if err != nil {
		return err
	}
	defer gate.Release()
	if dir.Has(jobdir.Submitted) {
		return nil
	}
	spec := jobdir.NewSpec(jobdir.Host{Engines: container.OnHost}, r.cfg, job)
	if err := dir.Prepare(ctx, r.clone, spec); err != nil {
		return err
	}
	if err := dir.Enlist(); err != nil {
		return err
	}
	if err := r.keeper().Ensure(); err != nil {
		return fmt.Errorf("starting the keeper of the restore hook: %w", err)
	}
	if err := r.spawn(dir, spec.Mark); err != nil {
		return fmt.Errorf("starting the worker of job %s: %w", job.Key, err)
	}
	_, err = dir.Raise(jobdir.Submitted)
	return err
}

func (r *Runner) spawn(dir jobdir.Dir, mark process.Mark) error {
	log, err := os.OpenFile(dir.WorkerLog(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// The worker learns the secrets only to redact them. On its standard input
	// they are neither on disk nor in an environment that a benchmark can read.
	env, withheld := secrets.Withhold(os.Environ(), r.cfg.SecretVariables())
	message, err := json.Marshal(withheld)
	if err != nil {
		return err
	}
	lock, err := process.TryLock(dir.LockFile(), process.Exclusive)
	if err != nil {
		return err
	}
	cmd := exec.Command(r.executable, "worker", string(dir))
	env = append(env, mark.Entry())
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, bytes.NewReader(message), log, log
	return lock.Detach(cmd)
}

// Poll reports on a job, and clears up after its worker if that has died.
func (r *Runner) Poll(ctx context.Context, key tuner.JobKey) (tuner.JobStatus, error) {
	dir, err := jobdir.Of(r.jobsDir, key)
	if err != nil {
		return tuner.JobStatus{}, err
	}
	status, err := dir.Settle(ctx)
	if err != nil || status.State == tuner.Absent {
		return status, err
	}
	if status.State == tuner.Ended {
		return status, r.keeper().EnsureIfOwed()
	}
	return status, errors.Join(r.keeper().Ensure(), endIfStuck(dir))
}

// patience is how long a worker's heart may stand still. It applies only once
// the job should have stopped, since a suspended machine stops hearts too.
const patience = 30 * time.Second

// endIfStuck kills a worker that is frozen past a request to stop. The next
// Poll clears up after it.
func endIfStuck(dir jobdir.Dir) error {
	if !dir.Has(jobdir.Claimed) || time.Since(dir.LastBeat()) < patience {
		return nil
	}
	spec, err := dir.Spec()
	if err == nil && dir.Stopped(spec.Job, time.Now()) != nil {
		_, err = spec.Mark.End(0)
	}
	return err
}

// Cancel asks the job's worker to stop.
func (r *Runner) Cancel(_ context.Context, key tuner.JobKey) error {
	dir, err := jobdir.Of(r.jobsDir, key)
	if err != nil {
		return err
	}
	return dir.Cancel()
}

// Forget deletes the files of a job that has ended or is absent, logs included.
func (r *Runner) Forget(ctx context.Context, key tuner.JobKey) error {
	dir, err := jobdir.Of(r.jobsDir, key)
	if err != nil {
		return err
	}
	if status, err := dir.Settle(ctx); err != nil {
		return err
	} else if status.State != tuner.Ended && status.State != tuner.Absent {
		return fmt.Errorf("job %s is still %s", key, status.State)
	}
	return dir.Remove()
}

// Restore ends whatever dead workers left behind and, if no job is queued or
// running, gives the GPUs back to their day job at once. It is meant for
// start-up and for the end of a night.
func (r *Runner) Restore(ctx context.Context) error { return r.keeper().Restore(ctx) }

// Tidy has nothing to do: a job's files go when it is forgotten.
func (*Runner) Tidy(context.Context) error { return nil }

// Traits says that jobs start at once, on GPUs that are lent for the night.
func (*Runner) Traits() seam.Traits {
	return seam.Traits{
		Poll: 20 * time.Millisecond, SlowestPoll: 2 * time.Second, Retry: 200 * time.Millisecond,
		Parallel: 1, EndsWithNight: true, Attended: true, Shortens: true,
	}
}

// Limit tells the job's worker how much GPU time it may have.
func (r *Runner) Limit(_ context.Context, key tuner.JobKey, limit policies.GPUHours) error {
	dir, err := jobdir.Of(r.jobsDir, key)
	if err != nil {
		return err
	}
	return dir.SetLimit(limit)
}

// Jobs lists the jobs in the runner's folder that have been started and have not ended.
func (r *Runner) Jobs(ctx context.Context) (keys []tuner.JobKey, err error) {
	entries, _ := os.ReadDir(r.jobsDir) // there is none before the first job
	for _, entry := range entries {
		key := tuner.JobKey(entry.Name())
		dir, err := jobdir.Of(r.jobsDir, key)
		if err != nil || !dir.Has(jobdir.Submitted) || dir.Has("end.json") {
			continue
		}
		if status, err := dir.Settle(ctx); err == nil && status.State != tuner.Ended {
			keys = append(keys, key)
		}
	}
	return keys, ctx.Err()
}
