package review

import (
	"context"
	"slices"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
)

// mergeEvery spaces the merges of a base that has moved only in other files.
const mergeEvery = 24 * time.Hour

// proof is what an attempt's evidence rests on.
type proof struct {
	candidate int
	keys      []tuner.Key
	change    tuner.Change
	recipes   []tuner.Recipe
}

func proofOf(a *attempt.Attempt) proof {
	p := proof{candidate: len(a.Candidates), keys: a.Keys, change: a.Change()}
	for _, s := range a.Subjects {
		p.recipes = append(p.recipes, s.Recipe)
	}
	return p
}

// current reports whether the attempt still stands for this candidate.
func (p proof) current(a *attempt.Attempt) bool {
	return a.Ending == nil && a.State != store.Preflight && len(a.Candidates) == p.candidate
}

// lapse returns nil if the recipes are on a base what they were when they were
// measured. Otherwise its result closes the attempt, or has it measure again.
func (p proof) lapse(base *repo.Base) (Apply, error) {
	superseded := func(format string, args ...any) Apply {
		return func(a *attempt.Attempt) { a.Close(store.ReasonSuperseded, format, args...) }
	}
	for _, was := range p.recipes {
		now, ok := base.Recipe(was.Key)
		switch {
		case !ok:
			return superseded("%s is no longer in %s.", was.Key, base.Branch), nil
		case now.Fingerprint == was.Fingerprint:
			continue
		case p.change.Image != "" && now.Image != was.Image:
			return superseded("%s has moved %s to %s.", base.Branch, now.Key, now.Image), nil
		}
		edit, err := base.Edit(p.keys, p.change, seam.PullLink{})
		switch {
		case input.IsError(err):
			return superseded("The change no longer applies to %s: %v", base.Branch, err), nil
		case err != nil:
			return nil, err
		case len(edit.Files) == 0:
			return func(a *attempt.Attempt) {
				a.Close(store.ReasonSuperseded, "%s has this change already.", base.Branch)
				a.EnterLedger(tuner.Candidate)
			}, nil
		}
		return func(a *attempt.Attempt) { remeasure(a, base) }, nil
	}
	return nil, nil
}

func remeasure(a *attempt.Attempt, base *repo.Base) {
	if p := a.Pull; p != nil {
		p.Base = base.Commit
		p.Stage = store.PullDrafted
		if p.Sweep != nil {
			p.Sweep.State = store.SweepLapsed
			p.Sweep.Problem = ""
		}
	}
	a.Remeasure()
}

// baseFollower keeps a branch mergeable as the base branch moves.
type baseFollower struct {
	proof
	branch     string
	ready      int // the pull request's number, if it could be in a merge queue
	base, head tuner.Commit
	mayMerge   bool
	mergeDue   bool // even if the base has moved only in other files
}

func followerOf(a *attempt.Attempt) baseFollower {
	p := a.Pull
	f := baseFollower{proof: proofOf(a), branch: a.BaseBranch, base: p.Base, head: p.Head, mayMerge: true}
	if p.State == tuner.PullOpen {
		f.ready = p.Number
	}
	if s := p.Sweep; s == nil {
		f.mergeDue = p.Head == "" || a.World.Now.Sub(p.Synced) >= mergeEvery
	} else {
		// A merge would cancel a sweep that is under way, or pay for a failed one again each time that the base moves.
		failed := s.State == store.SweepFailed && s.Labelling != store.LabelWithheld && a.State == store.Judged
		f.mayMerge = !s.UnderWay() && !failed
	}
	return f
}

// follow returns what a base means for the attempt, or nil if nothing.
func (f baseFollower) follow(ctx context.Context, s *Services, base *repo.Base) (Apply, error) {
	r := s.Repo
	if base.Branch != f.branch {
		return f.renamed(ctx, r, base.Branch)
	}
	if base.Commit == f.base {
		return f.lapse(base)
	}
	// The branch holds what the base has dropped, such as a leaked key, and a merge would bring that back.
	if grew, err := r.IsAncestor(ctx, f.base, base.Commit); !grew {
		return func(a *attempt.Attempt) {
			retire(a, "The base branch was rewritten, so the change is made afresh on a new branch.")
		}, err
	}
	if lapse, err := f.lapse(base); lapse != nil || err != nil || !f.mayMerge {
		return lapse, err
	}
	if !f.mergeDue {
		ours, err := r.Changed(ctx, f.base, f.head)
		if err != nil {
			return nil, err
		}
		theirs, err := r.Changed(ctx, f.base, base.Commit)
		if err != nil || !list.Overlap(ours, theirs) {
			return nil, err
		}
	}
	if f.ready > 0 && s.Community != nil {
		if queued, err := s.Community.Queued(ctx, f.ready); queued || err != nil {
			return nil, err
		}
	}
	return func(a *attempt.Attempt) {
		a.Pull.Base = base.Commit
		a.Pull.Synced = a.World.Now
		a.Log("%s moved to %.8s without touching the recipe, so it is merged in and the evidence stands", base.Branch, base.Commit)
	}, nil
}

// renamed moves the attempt to the base branch that nights now work on, if its own is gone.
func (f baseFollower) renamed(ctx context.Context, r *repo.Repo, branch string) (Apply, error) {
	switch head, err := r.Head(ctx, f.branch); {
	case err != nil || head == f.base:
		return nil, err
	case head != "":
		return f.leftBehind(ctx, r)
	}
	return func(a *attempt.Attempt) {
		a.BaseBranch = branch
		a.Log("Branch %s is gone, so %s is the base now", f.branch, branch)
	}, nil
}

// leftBehind closes an attempt whose proof has lapsed on a base branch that nights no longer work on.
func (f baseFollower) leftBehind(ctx context.Context, r *repo.Repo) (Apply, error) {
	head, err := r.Fetch(ctx, "refs/heads/"+f.branch)
	if err != nil {
		return nil, err
	}
	grew, err := r.IsAncestor(ctx, f.base, head)
	if err != nil {
		return nil, err
	}
	now, err := r.At(ctx, head)
	if err != nil {
		return nil, err
	}
	changed := func(was tuner.Recipe) bool {
		is, _ := now.Recipe(was.Key)
		return is.Fingerprint != was.Fingerprint
	}
	if grew && !slices.ContainsFunc(f.recipes, changed) {
		return nil, nil
	}
	return func(a *attempt.Attempt) {
		a.Close(store.ReasonSuperseded, "%s has changed under the proof, and nights no longer work on it.", f.branch)
	}, nil
}
