// Package repo reads the recipes of a repository at any commit, and keeps the
// base branch as it was last fetched. It runs git, so the loop never calls it.
package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/store"
	"nightjar/tuner"
)

// Repo is Nightjar's clone with the means to read it. It is safe for concurrent use.
type Repo struct {
	seam.Clone

	format   func(fs.FS) seam.Format
	branch   string // as the settings name it; empty for the repository's own
	store    store.Reader
	now      func() time.Time
	fetching *semaphore.Weighted
	base     atomic.Pointer[Base]
	merged   atomic.Pointer[merges]
}

// Base is the base branch as it was fetched.
type Base struct {
	*Snapshot
	Branch  string
	fetched time.Time
}

// New returns a repository of which nothing has been fetched yet.
func New(clone seam.Clone, format func(fs.FS) seam.Format, branch string, s store.Reader, now func() time.Time) *Repo {
	return &Repo{Clone: clone, format: format, branch: branch, store: s, now: now, fetching: semaphore.NewWeighted(1)}
}

// Base returns the base branch, fetched at most maxAge ago.
func (r *Repo) Base(ctx context.Context, maxAge time.Duration) (*Base, error) {
	if err := r.fetching.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.fetching.Release(1)
	now := r.now()
	if last := r.base.Load(); last != nil && now.Sub(last.fetched).Abs() < maxAge {
		return last, nil
	}
	branch, commit, err := r.fetchBase(ctx)
	// The repository's own may have been renamed since it was last fetched.
	if errors.Is(err, git.ErrNoRef) && r.branch == "" && r.base.Swap(nil) != nil {
		branch, commit, err = r.fetchBase(ctx)
	}
	if errors.Is(err, git.ErrNoRef) {
		return nil, fmt.Errorf("%w; if it was renamed, set branch in nightjar.yaml", err)
	}
	if err != nil {
		return nil, err
	}
	snapshot, err := r.At(ctx, commit)
	if err != nil {
		return nil, err
	}
	base := &Base{Snapshot: snapshot, Branch: branch, fetched: now}
	r.base.Store(base)
	return base, nil
}

func (r *Repo) fetchBase(ctx context.Context) (branch string, commit tuner.Commit, err error) {
	if branch, err = r.baseBranch(ctx); err != nil {
		return "", "", err
	}
	if commit, err = r.Fetch(ctx, "refs/heads/"+branch); err != nil {
		err = fmt.Errorf("fetching branch %s: %w", branch, err)
	}
	return branch, commit, err
}

// baseBranch returns the branch that the settings name, or else the repository's own. A checkout may
// have none but the branch that it is on, so while a reviewer is on another, attempts under way decide.
func (r *Repo) baseBranch(ctx context.Context) (string, error) {
	if r.branch != "" {
		return r.branch, nil
	}
	if last := r.base.Load(); last != nil {
		return last.Branch, nil
	}
	live, err := store.Read(r.store, (*store.Tx).LiveAttempts)
	if err != nil {
		return "", err
	}
	for i := len(live) - 1; i >= 0; i-- {
		a := live[i]
		if a.BaseBranch == "" || !a.Kind.Proposes() {
			continue
		}
		if head, err := r.Head(ctx, a.BaseBranch); head != "" || err != nil {
			return a.BaseBranch, err
		}
	}
	branch, err := r.DefaultBranch(ctx)
	if strings.HasPrefix(branch, git.BranchPrefix) {
		return "", fmt.Errorf("the repository is on %s, one of Nightjar's own branches; "+
			"check out the base branch, or set branch in nightjar.yaml", branch)
	}
	return branch, err
}

// At reads a commit that the clone holds.
func (r *Repo) At(ctx context.Context, commit tuner.Commit) (*Snapshot, error) {
	if last := r.base.Load(); last != nil && last.Commit == commit {
		return last.Snapshot, nil
	}
	// The tree is read lazily, and outlives the call.
	tree, err := r.Tree(context.WithoutCancel(ctx), commit)
	if err != nil {
		return nil, err
	}
	return read(commit, tree, r.format(tree))
}

// Sides reads a head, and the commit of the base that it grew from.
func (r *Repo) Sides(ctx context.Context, base, head tuner.Commit) (from, to *Snapshot, err error) {
	fork, err := r.MergeBase(ctx, base, head)
	if err != nil {
		return nil, nil, err
	}
	if from, err = r.At(ctx, fork); err != nil {
		return nil, nil, err
	}
	to, err = r.At(ctx, head)
	return from, to, err
}
