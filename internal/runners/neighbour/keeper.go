package neighbour

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"nightjar/internal/keylock"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/process"
	"nightjar/policies"
)

// Keeper gives the GPUs back to their day job. It is a process of its own,
// "nightjar worker --keep", so that restore runs even if both the daemon and
// the worker are killed.
type Keeper struct {
	JobsDir    string
	Executable string
	Env        []string // without secrets
}

// duty is what a keeper must do. It is saved, so a restore that is owed
// outlasts a change of the settings.
type duty struct {
	Lease  lease
	Window policies.Window
}

const (
	keeperPause  = 100 * time.Millisecond
	restoreTries = 5
)

func (k Keeper) dutyFile() string { return filepath.Join(k.JobsDir, ".keeper.json") }
func (k Keeper) lockFile() string { return filepath.Join(k.JobsDir, ".keeper") }

// Assign sets the hooks for the jobs to come. If they have changed, it first
// settles what is owed under the old ones.
func (k Keeper) Assign(ctx context.Context, cfg policies.Runner) error {
	// No job may drain under the new hooks while another's start is restoring under the old.
	unlock, err := keylock.Paths.Lock(ctx, k.dutyFile())
	if err != nil {
		return err
	}
	defer unlock()
	next := duty{lease{cfg.Hooks, cfg.GPUs.LockDir}, cfg.Window}
	last, err := jobdir.Read[duty](k.dutyFile())
	if err == nil && last.Lease.path(owedFile) != next.Lease.path(owedFile) {
		if live, _ := jobdir.Live(ctx, k.JobsDir); len(live) > 0 {
			return errors.New("runner.hooks has changed; waiting for the jobs that began under the old ones")
		}
		// A hook that fails may be the very reason for the change.
		_ = last.Lease.restore(ctx, k.JobsDir, k.Env)
	}
	if !cfg.Hooks.Any() {
		return os.RemoveAll(k.dutyFile())
	}
	return jobdir.Write(k.dutyFile(), next)
}

// Ensure starts the keeper if there are hooks and it is not running.
func (k Keeper) Ensure() error {
	if _, err := os.Stat(k.dutyFile()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := process.TryLock(k.lockFile(), process.Exclusive)
	if errors.Is(err, process.ErrHeld) {
		return nil
	} else if err != nil {
		return err
	}
	cmd := exec.Command(k.Executable, "worker", "--keep", k.JobsDir)
	cmd.Env = k.Env
	return lock.Detach(cmd)
}

// EnsureIfOwed is Ensure, but only if a restore is owed.
func (k Keeper) EnsureIfOwed() error {
	if d, err := jobdir.Read[duty](k.dutyFile()); err == nil && d.Lease.owed() {
		return k.Ensure()
	}
	return nil
}

// Restore clears away what dead workers left and, unless a job is queued or
// running, runs a restore that is owed without lingering.
func (k Keeper) Restore(ctx context.Context) error {
	live, err := jobdir.Live(ctx, k.JobsDir)
	if err != nil || len(live) > 0 {
		return errors.Join(err, k.Ensure())
	}
	d, err := jobdir.Read[duty](k.dutyFile())
	if err == nil {
		err = d.Lease.restore(ctx, k.JobsDir, k.Env)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(err, process.ErrHeld) {
		return k.Ensure()
	}
	return err
}

// Keep is the keeper's process. It returns once no job is left and nothing is owed.
func Keep(ctx context.Context, jobsDir string) error {
	k := Keeper{JobsDir: jobsDir, Env: os.Environ()}
	lock, err := process.Inherit(k.lockFile())
	for err == nil {
		err = k.watch(ctx)
		lock.Release()
		// A job that started a moment ago found the lock held, and relies on this process.
		if live, _ := jobdir.Live(ctx, jobsDir); err != nil || len(live) == 0 {
			return err
		}
		lock, err = process.TryLock(k.lockFile(), process.Exclusive)
	}
	if errors.Is(err, process.ErrHeld) {
		return nil
	}
	return err
}

func (k Keeper) watch(ctx context.Context) error {
	lastUsed, failures := time.Now(), 0
	for {
		d, err := jobdir.Read[duty](k.dutyFile())
		if err != nil {
			return err
		}
		// When told to stop, as at shutdown, it skips the lingering but not the restore.
		stopping, work := ctx.Err() != nil, context.WithoutCancel(ctx)
		_, open := d.Window.Closes(time.Now())
		switch live, _ := jobdir.Live(work, k.JobsDir); {
		case len(live) > 0:
			lastUsed = time.Now()
		case !d.Lease.owed():
			return nil
		case stopping || !open || time.Since(lastUsed) >= d.Lease.Hooks.Linger:
			if err := d.Lease.restore(work, k.JobsDir, k.Env); errors.Is(err, process.ErrHeld) {
				lastUsed = time.Now()
			} else if err != nil {
				if failures++; failures == restoreTries || stopping {
					return err
				}
				_ = process.Pause(ctx, time.Second<<(2*(failures-1))) // a stop brings the last try forward
			}
		}
		time.Sleep(keeperPause)
	}
}
