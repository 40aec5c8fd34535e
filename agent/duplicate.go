package agent

import (
	"context"
	"strings"

	"nightjar/internal/git"
	"nightjar/store"
	"nightjar/tuner"
)

// pullsPerStep bounds the pull requests that one step fetches, to keep it short.
const pullsPerStep = 8

// unclaimed reports whether nobody else has an open pull request on the
// attempt's recipes. It closes the attempt if someone has.
func (a *Agent) unclaimed(ctx context.Context, t *task) (bool, error) {
	if a.p.Community == nil || !t.Kind.Proposes() || len(t.Candidates) > 0 || t.Search != nil {
		return true, nil
	}
	pulls, err := a.p.Community.OpenPulls(ctx, t.BaseBranch)
	if err != nil {
		return false, err
	}
	known, fetched := a.community.touched, 0
	a.community.touched = map[tuner.Commit][]tuner.Key{} // forgets the heads that are no longer open
	for _, p := range pulls {
		if keys, ok := known[p.Head]; ok {
			a.community.touched[p.Head] = keys
		}
	}
	for _, p := range pulls {
		if !p.Fork && strings.HasPrefix(p.Branch, git.BranchPrefix) && a.taskOfPull(p.Number) != nil {
			continue // the attempts' locks cover Nightjar's own
		}
		keys, ok := a.community.touched[p.Head]
		if !ok {
			if fetched++; fetched > pullsPerStep {
				t.again(a.now())
				return false, nil
			}
			if keys, err = a.recipesOf(ctx, p, t.Base); err != nil {
				return false, err
			}
			a.community.touched[p.Head] = keys
		}
		if overlap(keys, t.Recipes()) {
			t.close(store.ReasonDuplicate, "Pull request #%d is open on the same recipe.", p.Number)
			return false, nil
		}
	}
	return true, nil
}

// recipesOf lists the recipes that a pull request changes. One that cannot be
// compared or read claims none.
func (a *Agent) recipesOf(ctx context.Context, p Pull, base tuner.Commit) ([]tuner.Key, error) {
	head, err := a.p.Clone.Fetch(ctx, p.HeadRef)
	if err != nil {
		return nil, err
	}
	from, to, err := a.sides(ctx, base, head)
	if err != nil {
		a.p.Log.Warn("A pull request cannot be compared with its base", "pull", p.Number, "error", err)
		return nil, ctx.Err()
	}
	return from.differing(to), nil
}

// sides returns a pull request's head, and the base commit that it grew from.
func (a *Agent) sides(ctx context.Context, base, head tuner.Commit) (from, to *snapshot, err error) {
	fork, err := a.p.Clone.MergeBase(ctx, base, head)
	if err != nil {
		return nil, nil, err
	}
	if from, err = a.snapshot(ctx, fork); err != nil {
		return nil, nil, err
	}
	to, err = a.snapshot(ctx, head)
	return from, to, err
}

func (a *Agent) taskOfPull(number int) *task {
	for _, t := range a.tasks {
		if t.Pull != nil && t.Pull.Number == number && !t.State.Finished() {
			return t
		}
	}
	return nil
}
