package jobdir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"nightjar/internal/runners/container"
	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/tuner"
)

// This file is about jobs whose worker runs on this machine.

const (
	// liveDir lists the jobs that have not ended, so nobody reads all the rest.
	liveDir = ".live"
	// orphanGrace is short because a caller of Poll waits for it.
	orphanGrace = time.Second
)

func (d Dir) liveFile() string { return filepath.Join(d.Jobs(), liveDir, filepath.Base(string(d))) }

// Enlist adds the job to those that Live returns.
func (d Dir) Enlist() error {
	if err := os.MkdirAll(filepath.Dir(d.liveFile()), 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.liveFile(), nil, 0o600)
}

// LockFile returns the path of the lock that the worker holds.
func (d Dir) LockFile() string { return d.Path("lock") }

// Gate must be held to touch the worker's lock from outside. With it, a held
// lock means a living worker and never someone who is only looking.
func (d Dir) Gate(ctx context.Context) (*process.Lock, error) {
	return process.WaitLock(ctx, d.Path("gate"), process.Exclusive)
}

// UseEngine records that the job is about to make containers.
func (d Dir) UseEngine(engine policies.ContainerEngine) error {
	return Write(d.Path("engine.json"), engine)
}

// Wrappers returns the wrappers through which the job's scripts make containers.
func (d Dir) Wrappers(mark process.Mark) container.Wrappers {
	return container.Wrappers{Dir: d.Path("bin"), Job: mark, Checkouts: d.Path("checkouts")}
}

// Settle returns a job's status. If its worker has died, it first ends
// whatever that left behind.
func (d Dir) Settle(ctx context.Context) (tuner.JobStatus, error) {
	gate, err := d.Gate(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return tuner.JobStatus{State: tuner.Absent}, os.RemoveAll(d.liveFile())
	} else if err != nil {
		return tuner.JobStatus{}, err
	}
	defer gate.Release()
	lock, err := process.TryLock(d.LockFile(), process.Exclusive)
	if errors.Is(err, process.ErrHeld) {
		return d.Progress()
	} else if err != nil {
		return tuner.JobStatus{}, err
	}
	defer lock.Release()
	status, err := d.Outcome()
	if err == nil && status.State == tuner.Absent && (d.Has(Submitted) || d.Has(Claimed)) {
		status, err = d.reap(ctx)
	}
	if err != nil {
		return tuner.JobStatus{}, err
	}
	return status, os.RemoveAll(d.liveFile())
}

func (d Dir) reap(ctx context.Context) (tuner.JobStatus, error) {
	spec, err := d.Spec()
	if errors.Is(err, fs.ErrNotExist) { // torn by a power cut, which nothing outlives
		return tuner.JobStatus{State: tuner.Absent}, d.Remove()
	} else if err != nil {
		return tuner.JobStatus{}, err
	}
	lingered, err := spec.Mark.End(orphanGrace)
	if engine, unused := Read[policies.ContainerEngine](d.Path("engine.json")); unused == nil && err == nil {
		var found bool
		found, err = container.Engine{Containers: policies.Containers{Engine: engine}, Job: spec.Mark}.Remove(ctx)
		lingered = lingered || found
	}
	if err == nil {
		var found bool
		found, err = d.Wrappers(spec.Mark).Remove(ctx)
		lingered = lingered || found
	}
	if lingered {
		_ = d.Beat() // a missed beat only lowers the cost
	}
	if err != nil {
		return tuner.JobStatus{}, err
	}
	cause := tuner.Failure{Kind: tuner.Infrastructure, Detail: "the worker died before the job ended", Excerpt: Excerpt(d.WorkerLog())}
	if stopped := d.Stopped(spec.Job, d.LastBeat()); stopped != nil {
		cause = *stopped
	}
	return d.Finish(spec.Job, d.LastBeat(), cause)
}

// Live settles the jobs in a folder, and returns those that have not ended.
// One that cannot be settled is among them.
func Live(ctx context.Context, jobsDir string) ([]Dir, error) {
	entries, err := os.ReadDir(filepath.Join(jobsDir, liveDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var live []Dir
	for _, e := range entries {
		d := Dir(filepath.Join(jobsDir, e.Name()))
		status, failed := d.Settle(ctx)
		if failed != nil || status.State == tuner.Queued || status.State == tuner.Running {
			live = append(live, d)
		}
		err = errors.Join(err, failed)
	}
	return live, err
}
