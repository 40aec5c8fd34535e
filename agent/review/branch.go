package review

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// updateBranch pushes what has been built, and builds anew if the change, its
// base or its link has moved on. Once someone else has pushed, the branch is theirs.
func (t turn) updateBranch() Errand {
	a, p := t.a, t.a.Pull
	inputs := store.Digest(a.Change().String(), string(p.Base), strconv.Itoa(p.Number))
	switch {
	case !p.Ours():
		return nil
	case p.Head != p.Pushed:
		return t.push()
	case inputs != p.Built && a.State != store.Preflight:
		return t.build(inputs)
	default:
		return nil
	}
}

// build makes the branch's next commit, whose tree is the base with the edit.
// Making the edit afresh is what keeps a changelog from conflicting.
func (t turn) build(inputs string) Errand {
	p, proof, baseBranch := t.a.Pull.Copy(), proofOf(t.a), t.a.BaseBranch
	draft := git.Draft{From: p.Base, Message: report.CommitMessage(t.a.Attempt), At: t.a.World.Now, Owner: t.a.Token}
	if p.Head != "" && proof.candidate == 1 {
		draft.Message = "chore: link the changelog entry to its pull request"
	}
	return func(ctx context.Context) (Apply, error) {
		base, err := t.Repo.At(ctx, p.Base)
		if err != nil {
			return nil, err
		}
		edit, err := base.Edit(proof.keys, proof.change, seam.PullLink{Number: p.Number, URL: p.URL})
		if input.IsError(err) {
			return func(a *attempt.Attempt) {
				if proof.current(a) {
					a.Close(store.ReasonSuperseded, "The change no longer applies to %s: %v", baseBranch, err)
				}
			}, nil
		}
		if err != nil {
			return nil, err
		}
		draft.Files = edit.Files
		head, err := t.commitOn(ctx, p, draft, baseBranch)
		if err != nil {
			return nil, err
		}
		// The candidate's own diff was made before there was a pull request for its changelog to link to.
		diff, err := t.Repo.Diff(ctx, p.Base, head)
		return func(a *attempt.Attempt) {
			a.Pull.Head = head
			a.Pull.Built = inputs
			a.Candidates[proof.candidate-1].Diff = diff
		}, err
	}
}

// commitOn puts a draft on top of the branch, as a merge if the branch lacks its base.
func (t turn) commitOn(ctx context.Context, p store.Pull, draft git.Draft, baseBranch string) (tuner.Commit, error) {
	if p.Head == "" {
		draft.Parents = []tuner.Commit{p.Base}
		return t.Repo.Commit(ctx, draft)
	}
	holdsBase, err := t.Repo.IsAncestor(ctx, p.Base, p.Head)
	if err != nil {
		return "", err
	}
	if !holdsBase {
		draft.Parents = []tuner.Commit{p.Head, p.Base}
		draft.Message = fmt.Sprintf("Merge %s into %s", baseBranch, p.Branch)
		return t.Repo.Commit(ctx, draft)
	}
	draft.Parents = []tuner.Commit{p.Head}
	head, err := t.Repo.Commit(ctx, draft)
	if err != nil {
		return "", err
	}
	if changed, err := t.Repo.Changed(ctx, p.Head, head); err != nil || len(changed) == 0 {
		return p.Head, err
	}
	return head, nil
}

func (t turn) push() Errand {
	p, reuseCommand := t.a.Pull.Copy(), t.conventions.ReuseCommand
	pushed := func(a *attempt.Attempt) {
		a.Pull.Pushed = p.Head
		t.sought = t.sought || p.Pushed == ""
	}
	return func(ctx context.Context) (Apply, error) {
		remote, err := t.Repo.Head(ctx, p.Branch)
		switch {
		case err != nil:
			return nil, err
		case remote == p.Head:
			return pushed, nil
		case remote == "" && p.Pushed != "":
			return nil, fmt.Errorf("branch %s has been deleted", p.Branch)
		case remote != p.Pushed:
			return t.moved(ctx, p.Branch)
		}
		if sweeps, err := t.pushWouldSweep(ctx, p, reuseCommand); sweeps || err != nil {
			return func(a *attempt.Attempt) { takeLabelOff(a.Pull.Sweep) }, err
		}
		return pushed, t.Repo.Push(ctx, p.Head, p.Branch)
	}
}

// pushWouldSweep reports whether a push would start a sweep that no budget has granted. The reuse
// command, Nightjar's or a person's, prevents that, and works at merge only while the label is on.
func (t turn) pushWouldSweep(ctx context.Context, p store.Pull, reuseCommand string) (bool, error) {
	if !p.Sweep.Labelled() {
		return false, nil
	}
	if p.Sweep.State != store.SweepPassed || t.Sweeps == nil {
		return true, nil
	}
	reused, err := t.Sweeps.Reused(ctx, p.Number, reuseCommand)
	return !reused, err
}

// removeBranch deletes the branch, unless someone else has pushed to it.
func (t turn) removeBranch() Errand {
	var p store.Pull
	if t.a.Pull != nil && t.a.Pull.Stage != store.PullWatched {
		p = t.a.Pull.Copy()
	}
	return func(ctx context.Context) (Apply, error) {
		var err error
		if p.Head != "" {
			err = t.Repo.DeleteBranch(ctx, p.Branch, p.Head)
		}
		if errors.Is(err, git.ErrMoved) && p.Pushed != p.Head {
			err = t.Repo.DeleteBranch(ctx, p.Branch, p.Pushed)
		}
		moved := errors.Is(err, git.ErrMoved)
		if err != nil && !moved {
			return nil, fmt.Errorf("deleting branch %s: %w", p.Branch, err)
		}
		return func(a *attempt.Attempt) {
			if moved {
				a.Log("Branch %s stays, since someone else pushed to it", p.Branch)
			}
		}, nil
	}
}
