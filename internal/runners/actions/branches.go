package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"nightjar/internal/git"
	"nightjar/tuner"
)

// branch brings one of a job's commits to GitHub, for as long as the job lasts.
type branch struct {
	Name    string       `json:"name"`
	Commit  tuner.Commit `json:"commit"`
	Tip     tuner.Commit `json:"tip,omitempty"` // where the branch stands, if not at Commit
	Pushed  bool         `json:"pushed"`
	Refused time.Time    `json:"refused"` // when a push first failed
	Deleted bool         `json:"deleted"`
}

func (b *branch) tip() tuner.Commit { return cmp.Or(b.Tip, b.Commit) }

// pushWithin is how long a push may go on failing before its job does.
const pushWithin = time.Hour

// branchOf returns the branch of a commit, and plans one if it has none.
func (rec *record) branchOf(commit tuner.Commit) string {
	for _, b := range rec.Branches {
		if b.Commit == commit {
			return b.Name
		}
	}
	name := fmt.Sprintf("%srun/%s-%d", git.BranchPrefix, rec.Job.Key, len(rec.Branches)+1)
	rec.Branches = append(rec.Branches, &branch{Name: name, Commit: commit})
	return name
}

// disarm keeps a fork's commit from starting workflows, which on a branch would have the
// repository's secrets. GitHub reads them from the branch's tip, so that is a child with none.
func (r *Runner) disarm(ctx context.Context, rec *record) (err error) {
	for _, b := range rec.Branches {
		if b.Tip, err = r.clone.Without(ctx, b.Commit, ".github/workflows", rec.Created); err != nil {
			return err
		}
	}
	return nil
}

// pushBranches pushes them all before any dispatch, so that the arms start together.
func (r *Runner) pushBranches(ctx context.Context, rec *record) error {
	for _, b := range rec.Branches {
		if b.Pushed || rec.Stop != "" || rec.ended() {
			continue
		}
		err := r.clone.Push(ctx, b.tip(), b.Name)
		// Each is saved by itself, or a daemon that keeps dying would never get through a wide job.
		if b.Pushed = err == nil; b.Pushed {
			if err := rec.save(); err != nil {
				return err
			}
			continue
		}
		if b.Refused.IsZero() {
			b.Refused = r.now()
		}
		if r.now().Sub(b.Refused) < pushWithin {
			return errors.Join(fmt.Errorf("pushing %s: %w", b.Name, err), rec.save())
		}
		for _, run := range rec.Runs {
			rec.fail(run, tuner.Infrastructure, fmt.Sprintf("Branch %s cannot be pushed: %v.", b.Name, err))
		}
	}
	return nil
}

// deleteBranches includes those not known to be pushed, whose reply may have been lost.
func (r *Runner) deleteBranches(ctx context.Context, rec *record) error {
	var errs []error
	for _, b := range rec.Branches {
		if b.Deleted {
			continue
		}
		err := r.clone.DeleteBranch(ctx, b.Name, b.tip())
		if b.Deleted = err == nil || errors.Is(err, git.ErrMoved); !b.Deleted {
			errs = append(errs, fmt.Errorf("branch %s could not be deleted: %w", b.Name, err))
		} else if err := rec.save(); err != nil {
			return err
		}
	}
	return firstOf(errs)
}

// owed is the folder that names the ended jobs whose branches are still there.
const owed = ".owed"

func (r *Runner) owe(key tuner.JobKey) error {
	if err := os.MkdirAll(filepath.Join(r.dir, owed), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.dir, owed, string(key)), nil, 0o600)
}

// Tidy deletes the branches that could not be deleted when their jobs ended.
func (r *Runner) Tidy(ctx context.Context) error {
	jobs, _ := os.ReadDir(filepath.Join(r.dir, owed)) // there is no folder until one is owed
	var errs []error
	for _, job := range jobs {
		errs = append(errs, r.tidy(ctx, tuner.JobKey(job.Name())))
	}
	return errors.Join(errs...)
}

func (r *Runner) tidy(ctx context.Context, key tuner.JobKey) error {
	unlock, err := r.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	rec, err := load(r.dir, key)
	if err == nil {
		err = r.deleteBranches(ctx, rec)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil // it has been forgotten, branches and all
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(r.dir, owed, string(key)))
}
