package review

import (
	"context"
	"errors"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

// cleanUp goes through the stages of an ending, and returns the errand of the first that needs one.
func (t turn) cleanUp() Errand {
	a, e, p := t.a, t.a.Ending, t.a.Pull
	var sweep *store.Sweep
	if p != nil {
		sweep = p.Sweep
	}
	t.textOf = 0 // each stage changes the text
	if e.Stage == store.StageAnnounce {
		if e.State == store.Closed {
			if errand := t.updateThen(seam.Desired{}, store.StageUnlabel); errand != nil {
				return errand
			}
		}
		e.Stage = store.StageUnlabel
	}
	// The sweep of a merged pull request is the repository's own business.
	if e.Stage == store.StageUnlabel {
		if sweep.Labelled() && e.State != store.Merged {
			takeLabelOff(sweep)
			return t.updateThen(seam.Desired{RemoveLabels: []string{sweep.Label}}, store.StageStopRuns)
		}
		e.Stage = store.StageStopRuns
	}
	if e.Stage == store.StageStopRuns {
		if sweep != nil && t.Sweeps != nil && e.State != store.Merged {
			return t.cancelSweeps(func(a *attempt.Attempt) { a.Ending.Stage = store.StageAwaitRuns })
		}
		e.Stage = store.StageAwaitRuns
	}
	if e.Stage == store.StageAwaitRuns {
		if sweep.Unpaid() {
			return t.writeOffSweep()
		}
		if a.Running() {
			return nil
		}
		e.Stage = store.StageClose
	}
	if e.Stage == store.StageClose {
		var wish seam.Desired
		if p != nil && p.Stage != store.PullWatched && p.State != tuner.PullMerged {
			wish.State = tuner.PullClosed
		}
		if errand := t.updateThen(wish, store.StageDeleteBranch); errand != nil {
			return errand
		}
		enterStage(a, store.StageDeleteBranch)
	}
	if e.Stage == store.StageDeleteBranch {
		return t.release()
	}
	return nil
}

func enterStage(a *attempt.Attempt, stage store.CleanupStage) {
	if a.Ending.Stage = stage; stage == store.StageDeleteBranch && a.State != a.Ending.State {
		a.CleanedUp()
	}
}

// updateThen is update, followed by a stage. A pull request that was only intended needs nothing.
func (t turn) updateThen(wish seam.Desired, next store.CleanupStage) Errand {
	if t.a.Pull == nil {
		return nil
	}
	update := t.update(wish)
	if t.textOf = 0; update == nil {
		return nil
	}
	return func(ctx context.Context) (Apply, error) {
		updated, err := update(ctx)
		exists := !errors.Is(err, seam.ErrNoPull)
		if exists && err != nil {
			return nil, err
		}
		return func(a *attempt.Attempt) {
			if exists {
				updated(a)
			}
			enterStage(a, next)
		}, nil
	}
}

// cancelSweeps asks the branch's sweeps to end, and applies then once they have.
func (t turn) cancelSweeps(then Apply) Errand {
	if !t.due(t.polled, t.a.World.Runner.Poll) {
		return nil
	}
	branch := t.a.Pull.Branch
	return func(ctx context.Context) (Apply, error) {
		ended, err := t.Sweeps.CancelSweeps(ctx, branch)
		return func(a *attempt.Attempt) {
			if t.polled = a.World.Now; ended {
				then(a)
			}
		}, err
	}
}

// release lets go of the branch and of the attempt's commits.
func (t turn) release() Errand {
	remove, owner := t.removeBranch(), t.a.Token
	return func(ctx context.Context) (Apply, error) {
		removed, err := remove(ctx)
		if err != nil {
			return nil, err
		}
		return func(a *attempt.Attempt) {
			removed(a)
			a.Ending.Stage = store.StageDone
		}, t.Repo.Release(ctx, owner)
	}
}
