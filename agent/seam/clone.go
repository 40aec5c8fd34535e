package seam

import (
	"context"
	"io/fs"
	"time"

	"nightjar/internal/git"
	"nightjar/tuner"
)

// Clone is Nightjar's own clone of the repository, as git.Clone has it.
type Clone interface {
	DefaultBranch(context.Context) (string, error)
	Fetch(ctx context.Context, ref string) (tuner.Commit, error)
	Head(ctx context.Context, branch string) (tuner.Commit, error)
	OwnBranches(context.Context) (map[string]tuner.Commit, error)
	MadeByNightjar(ctx context.Context, base, head tuner.Commit) (bool, error)
	Push(ctx context.Context, commit tuner.Commit, branch string) error
	DeleteBranch(ctx context.Context, branch string, expected tuner.Commit) error
	Tree(context.Context, tuner.Commit) (fs.FS, error)
	Commit(context.Context, git.Draft) (tuner.Commit, error)
	Keep(ctx context.Context, owner string, commit tuner.Commit) error
	Release(ctx context.Context, owner string) error
	IsAncestor(ctx context.Context, a, b tuner.Commit) (bool, error)
	MergeBase(ctx context.Context, a, b tuner.Commit) (tuner.Commit, error)
	Diff(ctx context.Context, from, to tuner.Commit) (string, error)
	Changed(ctx context.Context, from, to tuner.Commit) ([]string, error)
	LastChanged(ctx context.Context, commit tuner.Commit, file string, lines []int) (map[int]time.Time, error)
	Earlier(ctx context.Context, commit tuner.Commit, by time.Duration) (tuner.Commit, error)
	Tidy(ctx context.Context, wanted []string, age time.Duration) error
}
