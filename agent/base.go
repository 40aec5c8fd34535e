package agent

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/tuner"
)

// snapshot is the repository at one commit.
type snapshot struct {
	Repository
	commit tuner.Commit
	tree   fs.FS
	format Format
}

// base is the base branch as last fetched.
type base struct {
	*snapshot
	branch  string
	fetched time.Time
}

// fetchBase returns the base branch, fetched at most maxAge ago.
func (a *Agent) fetchBase(ctx context.Context, maxAge time.Duration) (*base, error) {
	now := a.now()
	if a.base != nil && now.Sub(a.base.fetched).Abs() < maxAge {
		return a.base, nil
	}
	branch := a.p.Config.Branch
	if branch == "" && a.base != nil {
		branch = a.base.branch
	}
	if branch == "" {
		var err error
		if branch, err = a.defaultBranch(ctx); err != nil {
			return nil, err
		}
	}
	commit, err := a.p.Clone.Fetch(ctx, "refs/heads/"+branch)
	if err != nil {
		return nil, fmt.Errorf("fetching branch %s: %w", branch, err)
	}
	s, err := a.snapshot(ctx, commit)
	if err != nil {
		return nil, err
	}
	a.base = &base{snapshot: s, branch: branch, fetched: now}
	return a.base, nil
}

// defaultBranch returns the repository's own. A checkout may have none but the
// branch that it is on, so while a reviewer is on another, attempts under way decide.
func (a *Agent) defaultBranch(ctx context.Context) (string, error) {
	for _, t := range slices.Backward(a.tasks) {
		if t.BaseBranch == "" || !t.Kind.Proposes() {
			continue
		}
		if head, err := a.p.Clone.Head(ctx, t.BaseBranch); head != "" || err != nil {
			return t.BaseBranch, err
		}
	}
	branch, err := a.p.Clone.DefaultBranch(ctx)
	if strings.HasPrefix(branch, git.BranchPrefix) {
		return "", fmt.Errorf("the repository is on %s, one of Nightjar's own branches; check out the base branch, or set branch in nightjar.yaml", branch)
	}
	return branch, err
}

func (a *Agent) snapshot(ctx context.Context, commit tuner.Commit) (*snapshot, error) {
	if a.base != nil && a.base.commit == commit {
		return a.base.snapshot, nil
	}
	// The tree is read lazily, and outlives the call.
	tree, err := a.p.Clone.Tree(context.WithoutCancel(ctx), commit)
	if err != nil {
		return nil, err
	}
	s := &snapshot{commit: commit, tree: tree, format: a.p.Format(tree)}
	s.Repository, err = s.format.Read(tree)
	return s, err
}

func (s *snapshot) recipe(key tuner.Key) (tuner.Recipe, bool) {
	if i := slices.IndexFunc(s.Recipes, func(r tuner.Recipe) bool { return r.Key == key }); i >= 0 {
		return s.Recipes[i], true
	}
	return tuner.Recipe{}, false
}

// find returns the recipes that a user named.
func (s *snapshot) find(keys []tuner.Key) ([]tuner.Recipe, error) {
	recipes := make([]tuner.Recipe, len(keys))
	for i, key := range keys {
		var ok bool
		if recipes[i], ok = s.recipe(key); ok {
			continue
		}
		if len(s.Recipes) == 0 {
			return nil, input.Errorf("no recipe %q: the base commit has none; commit one to the base branch, as recipes/%s.yaml at the top of the repository", key, key)
		}
		return nil, input.Errorf("no recipe %q in the base commit; the nearest is %q, and a new one must first be committed to the base branch", key, input.Nearest(string(key), keysOf(s.Recipes)))
	}
	return recipes, nil
}

// differing lists the recipes that other has too, but runs differently.
func (s *snapshot) differing(other *snapshot) []tuner.Key {
	var keys []tuner.Key
	for _, r := range s.Recipes {
		if o, ok := other.recipe(r.Key); ok && o.Fingerprint != r.Fingerprint {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

func keysOf(recipes []tuner.Recipe) []tuner.Key {
	keys := make([]tuner.Key, len(recipes))
	for i, r := range recipes {
		keys[i] = r.Key
	}
	return keys
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(v T) bool { return slices.Contains(b, v) })
}
