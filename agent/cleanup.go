package agent

import (
	"context"
	"errors"
	"fmt"

	"nightjar/internal/git"
	"nightjar/store"
	"nightjar/tuner"
)

// close begins the cleanup of an attempt that leads to no merge.
func (t *task) close(reason store.Reason, format string, args ...any) {
	t.end(store.Ending{State: store.Closed, Reason: reason, Detail: fmt.Sprintf(format, args...)})
}

// finish begins the cleanup of an attempt that did what it set out to do.
func (t *task) finish(state store.State, format string, args ...any) {
	t.end(store.Ending{State: state, Detail: fmt.Sprintf(format, args...)})
}

// end keeps the first ending that an attempt is given.
func (t *task) end(e store.Ending) {
	if t.Ending != nil {
		return
	}
	e.Stage = store.StageAnnounce
	t.Ending, t.Left = &e, store.Progress{}
	t.State, t.moved, t.dirty = store.Cleanup, true, true
}

// cleanup goes through the stages in order, and saves after each.
func (a *Agent) cleanup(ctx context.Context, t *task) error {
	for t.Live() {
		stage := t.Ending.Stage
		if err := a.cleanupStage(ctx, t); err != nil {
			return err
		}
		if t.Ending.Stage == stage {
			return nil
		}
		t.dirty = true
		if t.Pull != nil || !t.Live() {
			if err := a.save(t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Agent) cleanupStage(ctx context.Context, t *task) error {
	e, p := t.Ending, t.Pull
	// A pull request that was only intended does not exist, and needs nothing.
	exists := func(err error) error {
		if errors.Is(err, ErrNoPull) {
			return nil
		}
		return err
	}
	switch e.Stage {
	case store.StageAnnounce:
		if p != nil && e.State == store.Closed {
			if err := exists(a.tell(ctx, t, Desired{})); err != nil {
				return err
			}
		}
		e.Stage = store.StageUnlabel
	case store.StageUnlabel:
		if p != nil && e.State != store.Merged {
			if err := exists(a.unlabel(ctx, t)); err != nil {
				return err
			}
		}
		e.Stage = store.StageStopRuns
	case store.StageStopRuns:
		ended, err := a.stopRuns(ctx, t)
		if !ended {
			return err
		}
		e.Stage = store.StageClose
	case store.StageClose:
		if p != nil {
			var d Desired
			if !p.Theirs && p.State != tuner.PullMerged {
				d.State = tuner.PullClosed
			}
			if err := exists(a.tell(ctx, t, d)); err != nil {
				return err
			}
		}
		e.Stage = store.StageDeleteBranch
		if e.Reason != "" {
			t.move(e.State, "Closed as %s: %s", e.Reason, e.Detail)
		} else {
			t.move(e.State, "%s", e.Detail)
		}
		a.rememberEnding(t)
	default:
		if err := a.deleteBranch(ctx, t); err != nil {
			return err
		}
		e.Stage = store.StageDone
	}
	return nil
}

// stopRuns cancels the attempt's jobs and sweeps, and reports whether all have ended.
func (a *Agent) stopRuns(ctx context.Context, t *task) (bool, error) {
	t.stopJobs()
	if err := a.tend(ctx, t); err != nil {
		return false, err
	}
	if p := t.Pull; p != nil && p.Sweep != nil && a.p.Sweeps != nil {
		// The sweep of a merged pull request is the repository's own business.
		if t.Ending.State != store.Merged {
			ended, err := a.p.Sweeps.CancelSweeps(ctx, p.Branch)
			if !ended {
				t.again(a.now().Add(a.pace().poll))
				return false, err
			}
		}
		if err := a.writeOffSweep(ctx, t); err != nil {
			return false, err
		}
	}
	return !t.running(), nil
}

func (a *Agent) deleteBranch(ctx context.Context, t *task) error {
	if p := t.Pull; p != nil && !p.Theirs && p.Head != "" {
		err := a.p.Clone.DeleteBranch(ctx, p.Branch, p.Head)
		if errors.Is(err, git.ErrMoved) && p.Pushed != p.Head {
			err = a.p.Clone.DeleteBranch(ctx, p.Branch, p.Pushed)
		}
		if errors.Is(err, git.ErrMoved) {
			t.log("Branch %s stays, since someone else pushed to it", p.Branch)
		} else if err != nil {
			return fmt.Errorf("deleting branch %s: %w", p.Branch, err)
		}
	}
	return a.p.Clone.Release(ctx, t.Token)
}
