package repo

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// Rivals finds the open pull requests on a recipe that are no attempt's: other people's,
// and Nightjar's own from another store. It is safe for concurrent use.
type Rivals struct {
	Repo      *Repo
	Community seam.Community // nil where pull requests are just branches
	Log       *slog.Logger

	touched sync.Map // a head that is open → the recipes that it changes, as they were before
}

// Claim is the wish to change some recipes of a base.
type Claim struct {
	Branch  string
	Base    tuner.Commit
	Recipes []tuner.Recipe
	// Strays limits the search to Nightjar's own.
	Strays bool
}

// Find says, in a sentence, what stands in a claim's way. It returns "" if nothing does.
func (r *Rivals) Find(ctx context.Context, claim Claim) (string, error) {
	pulls, err := r.open(ctx, claim.Branch)
	if err != nil {
		return "", err
	}
	for head := range r.touched.Range {
		if !slices.ContainsFunc(pulls, func(p seam.Pull) bool { return p.Head == head }) {
			r.touched.Delete(head)
		}
	}
	// The attempts' locks keep their own branches apart.
	known, err := r.Repo.known(r.Community == nil && len(pulls) > 0)
	if err != nil {
		return "", err
	}
	for _, p := range pulls {
		own := !p.Fork && strings.HasPrefix(p.Branch, git.BranchPrefix)
		if own && known.owns(p.Branch) || !own && claim.Strays {
			continue
		}
		before, err := r.recipesOf(ctx, p, claim.Base)
		if err != nil {
			return "", err
		}
		// A branch that was squashed and left behind no longer fits the recipe.
		claims := func(c tuner.Recipe) bool {
			return before[c.Key] != "" && (p.Number > 0 || before[c.Key] == c.Fingerprint)
		}
		switch {
		case !slices.ContainsFunc(claim.Recipes, claims):
		case p.Number == 0:
			return fmt.Sprintf("Branch %s, of an attempt that this state folder does not know, changes the same recipe.", p.Branch), nil
		case own:
			return fmt.Sprintf("Pull request #%d, of an attempt that this state folder does not know, is open on the same recipe.", p.Number), nil
		default:
			return fmt.Sprintf("Pull request #%d is open on the same recipe.", p.Number), nil
		}
	}
	return "", nil
}

func (r *Rivals) open(ctx context.Context, base string) ([]seam.Pull, error) {
	if r.Community != nil {
		return r.Community.OpenPulls(ctx, base)
	}
	branches, err := r.Repo.OwnBranches(ctx)
	var pulls []seam.Pull
	for _, branch := range slices.Sorted(maps.Keys(branches)) {
		pulls = append(pulls, seam.Pull{PullRef: seam.PullRef{Branch: branch}, Head: branches[branch], HeadRef: "refs/heads/" + branch})
	}
	return pulls, err
}

// recipesOf returns the fingerprints that a pull request changes. One that cannot be compared or read claims none.
func (r *Rivals) recipesOf(ctx context.Context, p seam.Pull, base tuner.Commit) (map[tuner.Key]string, error) {
	if before, ok := r.touched.Load(p.Head); ok && p.Number > 0 {
		return before.(map[tuner.Key]string), nil
	}
	head, err := r.Repo.Fetch(ctx, p.HeadRef)
	if err != nil {
		return nil, err
	}
	var before map[tuner.Key]string
	from, to, err := r.Repo.Sides(ctx, base, head)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		r.Log.Warn("A pull request cannot be compared with its base", "branch", p.Branch, "error", err)
	default:
		changed := from.Differing(to)
		before = tuner.Fingerprints(list.Filter(from.Recipes, func(r tuner.Recipe) bool { return slices.Contains(changed, r.Key) }))
	}
	r.touched.Store(p.Head, before)
	return before, nil
}
