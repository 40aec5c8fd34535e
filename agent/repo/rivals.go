package repo

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// Rivals finds other people's open pull requests on a recipe. It is safe for concurrent use.
type Rivals struct {
	Repo      *Repo
	Community seam.Community // nil where the forge has none
	Log       *slog.Logger

	touched sync.Map // a head that is open → the keys of the recipes that it changes
}

// Claim is the wish to change some recipes of a base.
type Claim struct {
	Branch string
	Base   tuner.Commit
	Keys   []tuner.Key
	Own    []string // the branches of live attempts, whose locks keep them apart
}

// Find returns the number of a pull request that stands in a claim's way, or 0.
func (r *Rivals) Find(ctx context.Context, claim Claim) (int, error) {
	if r.Community == nil {
		return 0, nil
	}
	pulls, err := r.Community.OpenPulls(ctx, claim.Branch)
	if err != nil {
		return 0, err
	}
	for head := range r.touched.Range {
		if !slices.ContainsFunc(pulls, func(p seam.Pull) bool { return p.Head == head }) {
			r.touched.Delete(head)
		}
	}
	for _, p := range pulls {
		if !p.Fork && slices.Contains(claim.Own, p.Branch) {
			continue
		}
		keys, err := r.recipesOf(ctx, p, claim.Base)
		if err != nil {
			return 0, err
		}
		if list.Overlap(keys, claim.Keys) {
			return p.Number, nil
		}
	}
	return 0, nil
}

// recipesOf lists the recipes that a pull request changes. One that cannot be compared or read claims none.
func (r *Rivals) recipesOf(ctx context.Context, p seam.Pull, base tuner.Commit) ([]tuner.Key, error) {
	if keys, ok := r.touched.Load(p.Head); ok {
		return keys.([]tuner.Key), nil
	}
	head, err := r.Repo.Fetch(ctx, p.HeadRef)
	if err != nil {
		return nil, err
	}
	var keys []tuner.Key
	from, to, err := r.Repo.Sides(ctx, base, head)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		r.Log.Warn("A pull request cannot be compared with its base", "pull", p.Number, "error", err)
	default:
		keys = from.Differing(to)
	}
	r.touched.Store(p.Head, keys)
	return keys, nil
}
