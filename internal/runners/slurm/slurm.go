// Package slurm runs each job in one Slurm allocation on one node, so both
// arms of a round share it. The nodes must see the jobs' folder and the
// nightjar program. A job is found by its name, never by a remembered ID.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/keylock"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/shellword"
	"nightjar/policies"
	"nightjar/tuner"
)

// Runner is a seam.Runner. All that it keeps in memory is a recent listing.
type Runner struct {
	cfg        policies.Config
	jobsDir    string
	clone      *git.Clone
	executable string

	listing   listing                   // guarded by the lock on jobsDir
	changedAt atomic.Pointer[time.Time] // when a job was last submitted or cancelled
}

// New returns a runner whose workers are the given nightjar program, unless
// the settings name another.
func New(cfg policies.Config, jobsDir string, clone *git.Clone, executable string) *Runner {
	return &Runner{cfg: cfg, jobsDir: jobsDir, clone: clone, executable: cmp.Or(cfg.Runner.Slurm.Worker, executable)}
}

// with does some work on a job's folder, one piece of work at a time.
func (r *Runner) with(ctx context.Context, key tuner.JobKey, work func(jobdir.Dir) error) error {
	// The folder may be a link from a disk that the nodes do not see.
	shared, _ := filepath.EvalSymlinks(r.jobsDir)
	dir, err := jobdir.Of(cmp.Or(shared, r.jobsDir), key)
	if err != nil {
		return err
	}
	unlock, err := keylock.Paths.Lock(ctx, string(dir))
	if err != nil {
		return err
	}
	defer unlock()
	return work(dir)
}

// Start submits the job, unless Slurm has or has had it.
func (r *Runner) Start(ctx context.Context, job tuner.Job) error {
	return r.with(ctx, job.Key, func(dir jobdir.Dir) error {
		if status, err := r.poll(ctx, dir, job.Key); err != nil || status.State != tuner.Absent {
			return err
		}
		p, err := r.partition(ctx)
		if err != nil {
			return err
		}
		// A submission whose answer was lost may yet come through. Then
		// whichever worker starts second does nothing.
		spec := r.spec(job)
		spec.Host.WholeNode = p.wholeNode(r.cfg.Runner.Slurm)
		if err := errors.Join(os.MkdirAll(string(dir), 0o700), dir.Prepare(ctx, r.clone, spec)); err != nil {
			return err
		}
		return r.submit(ctx, dir, spec, p)
	})
}

func (r *Runner) spec(job tuner.Job) jobdir.Spec {
	spec := jobdir.NewSpec(jobdir.Host{Allocated: true, Engines: container.InAllocation}, r.cfg, job)
	spec.Count = max(spec.Count, r.cfg.Runner.Slurm.GPUs)
	return spec
}

func (r *Runner) submit(ctx context.Context, dir jobdir.Dir, spec jobdir.Spec, p partition) error {
	script := dir.Path("job.sh")
	if err := os.WriteFile(script, []byte("#!/bin/sh\nexec "+shellword.Quote(r.executable, "worker", string(dir))+"\n"), 0o600); err != nil {
		return err
	}
	out, err := r.slurm(ctx, "sbatch", append(request(r.cfg.Runner.Slurm, dir, spec, p), script)...)
	r.changedAt.Store(new(time.Now()))
	if err == nil {
		id, _, _ := strings.Cut(strings.TrimSpace(out), ";")
		return jobdir.Write(idFile(dir), id)
	}
	if passing.MatchString(err.Error()) {
		return err
	}
	if status, pollErr := r.poll(ctx, dir, spec.Job.Key); pollErr != nil || status.State != tuner.Absent {
		return pollErr
	}
	_, err = r.conclude(dir, spec, allocation{}, fmt.Sprintf("Slurm refused the job; check runner.slurm (%v)", err))
	return err
}

// idFile is the proof of a submission, and the key to Slurm's accounts.
func idFile(dir jobdir.Dir) string { return dir.Path("slurm-id.json") }

// finalFile holds the worker's outcome as corrected by what Slurm knows.
func finalFile(dir jobdir.Dir) string { return dir.Path("slurm-end.json") }

// Poll reports on a job. It has ended only once Slurm has given its node back.
func (r *Runner) Poll(ctx context.Context, key tuner.JobKey) (status tuner.JobStatus, err error) {
	err = r.with(ctx, key, func(dir jobdir.Dir) (err error) {
		status, err = r.poll(ctx, dir, key)
		return err
	})
	return status, err
}

// closingPoll is how often Slurm is asked about a job that is about to end. It
// slows down if the ending drags on.
const closingPoll = 250 * time.Millisecond

func (r *Runner) poll(ctx context.Context, dir jobdir.Dir, key tuner.JobKey) (tuner.JobStatus, error) {
	if status, err := jobdir.Read[tuner.JobStatus](finalFile(dir)); !errors.Is(err, fs.ErrNotExist) {
		return status, err
	}
	spec, err := dir.Spec()
	if errors.Is(err, fs.ErrNotExist) {
		return tuner.JobStatus{State: tuner.Absent}, nil
	} else if err != nil {
		return tuner.JobStatus{}, err
	}
	id, _ := jobdir.Read[string](idFile(dir))
	maxAge := r.cfg.Runner.Slurm.Poll
	if id == "" {
		maxAge = 0
	} else if outcome, _ := dir.Outcome(); outcome.State == tuner.Ended {
		maxAge = min(maxAge, max(closingPoll, time.Since(dir.LastBeat())/4))
	}
	queue, err := r.queue(ctx, maxAge)
	if err != nil {
		return tuner.JobStatus{}, err
	}
	found := queue[jobName(key)]
	switch {
	case id == "" && len(found) > 0:
		if err := jobdir.Write(idFile(dir), found[0].id); err != nil {
			return tuner.JobStatus{}, err
		}
	case id == "" && !dir.Has(jobdir.Claimed):
		return tuner.JobStatus{State: tuner.Absent}, nil
	case id != "" && len(found) == 0:
		found = r.history(ctx, key, id)
	}
	if i := slices.IndexFunc(found, func(a allocation) bool { return !a.state.over() }); i >= 0 {
		return r.follow(ctx, dir, spec, found[i])
	}
	last := allocation{id: id}
	if len(found) > 0 {
		last = slices.MaxFunc(found, func(a, b allocation) int { return cmp.Compare(a.used, b.used) })
	}
	return r.settle(dir, spec, last)
}

// follow reports on a job that Slurm still has, and cancels it if it must not go on.
func (r *Runner) follow(ctx context.Context, dir jobdir.Dir, spec jobdir.Spec, a allocation) (tuner.JobStatus, error) {
	if doom := a.doom(); doom != "" {
		if err := jobdir.Write(doomFile(dir), doom); err != nil {
			return tuner.JobStatus{}, err
		}
	}
	if a.state != completing && (doomOf(dir) != "" || dir.Stopped(spec.Job, time.Now()) != nil) {
		if err := r.cancel(ctx, spec.Job.Key); err != nil {
			return tuner.JobStatus{}, err
		}
	}
	status, err := dir.Progress()
	if status.State == tuner.Queued && a.used > 0 {
		status.State = tuner.Running
	}
	status.Cost = max(status.Cost, cost(spec, a))
	return status, errors.Join(err, r.redact(status))
}

func doomFile(dir jobdir.Dir) string { return dir.Path("slurm-reason.json") }

// doomOf returns why Nightjar gave a job up, or "".
func doomOf(dir jobdir.Dir) string {
	doom, _ := jobdir.Read[string](doomFile(dir))
	return doom
}

func cost(spec jobdir.Spec, a allocation) policies.GPUHours {
	return policies.GPUHours(float64(spec.Count) * a.used.Hours())
}

func (r *Runner) cancel(ctx context.Context, key tuner.JobKey) error {
	_, err := r.slurm(ctx, "scancel", "--quiet", fmt.Sprint("--user=", os.Getuid()), "--name="+jobName(key))
	if err == nil {
		r.changedAt.Store(new(time.Now()))
	}
	return err
}

// Cancel asks Slurm to end the job. Poll asks again until it has.
func (r *Runner) Cancel(ctx context.Context, key tuner.JobKey) error {
	return r.with(ctx, key, func(dir jobdir.Dir) error {
		if status, err := r.poll(ctx, dir, key); err == nil && (status.State == tuner.Absent || status.State == tuner.Ended) {
			return nil
		}
		// The flag reaches the worker even while Slurm's controller is down.
		if err := dir.Cancel(); err != nil {
			return err
		}
		return r.cancel(ctx, key)
	})
}

// Forget deletes the files of a job that has ended or is absent, logs included.
func (r *Runner) Forget(ctx context.Context, key tuner.JobKey) error {
	return r.with(ctx, key, func(dir jobdir.Dir) error {
		if status, err := r.poll(ctx, dir, key); err != nil {
			return err
		} else if status.State != tuner.Ended && status.State != tuner.Absent {
			return fmt.Errorf("job %s is still %s", key, status.State)
		}
		return dir.Remove()
	})
}

// Tidy has nothing to do: a job's files go when it is forgotten.
func (*Runner) Tidy(context.Context) error { return nil }

// Traits spares the controller frequent questions.
func (*Runner) Traits() seam.Traits {
	return seam.Traits{Poll: time.Second, SlowestPoll: 30 * time.Second, Retry: 5 * time.Second, Parallel: 4, Shortens: true}
}

// Limit tells the job's worker how much GPU time it may have.
func (r *Runner) Limit(ctx context.Context, key tuner.JobKey, limit policies.GPUHours) error {
	return r.with(ctx, key, func(dir jobdir.Dir) error { return dir.SetLimit(limit) })
}

// Jobs lists this user's jobs in the queue that bear Nightjar's name.
func (r *Runner) Jobs(ctx context.Context) (keys []tuner.JobKey, err error) {
	queue, err := r.queue(ctx, r.cfg.Runner.Slurm.Poll)
	for _, name := range slices.Sorted(maps.Keys(queue)) {
		key, ours := strings.CutPrefix(name, jobName(""))
		if ours && slices.ContainsFunc(queue[name], func(a allocation) bool { return !a.state.over() }) {
			keys = append(keys, tuner.JobKey(key))
		}
	}
	return keys, err
}
