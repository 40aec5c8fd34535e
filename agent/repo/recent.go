package repo

import (
	"context"
	"time"

	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// recently is how far before a commit the changes that led to it count as recent.
const recently = 30 * 24 * time.Hour

// merges is what the recent changes up to one commit gave to recipes.
type merges struct {
	commit tuner.Commit
	wins   []knobs.Win
}

// Merged lists the settings that recent changes gave to a snapshot's recipes. They are only ideas, so a
// history that cannot be read gives none.
func (r *Repo) Merged(ctx context.Context, now *Snapshot) []knobs.Win {
	if last := r.merged.Load(); last != nil && last.commit == now.Commit {
		return last.wins
	}
	if len(now.Recipes) < 2 {
		return nil
	}
	commit, err := r.Earlier(ctx, now.Commit, recently)
	if err != nil || commit == now.Commit {
		return nil
	}
	then, err := r.At(ctx, commit)
	if err != nil {
		return nil
	}
	found := &merges{now.Commit, knobs.Merged(then.Recipes, now.Recipes)}
	r.merged.Store(found)
	return found.wins
}
