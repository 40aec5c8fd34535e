package git

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
)

// WorkTree is the folder of a checkout. Nightjar only reads a user's own.
type WorkTree string

func (w WorkTree) git(ctx context.Context, args ...string) (string, error) {
	return run(ctx, string(w), call{args: args, env: []string{"GIT_OPTIONAL_LOCKS=0"}})
}

// Tree returns the folder's files at a revision.
func (w WorkTree) Tree(ctx context.Context, rev string) (fs.FS, error) {
	commit, err := w.Resolve(ctx, rev)
	if err != nil {
		return nil, err
	}
	return readTree(commit, func(cl call) (string, error) { return run(ctx, string(w), cl) })
}

// Resolve returns the full name of a revision's commit.
func (w WorkTree) Resolve(ctx context.Context, rev string) (string, error) {
	commit, err := w.git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", rev+"^{commit}")
	if answeredNo(err) {
		return "", input.Errorf("%q is no revision of %s; name a branch, a tag or a commit", rev, w)
	}
	return commit, err
}

// Fork returns the commit at which a revision left a base, or left the main line if that is empty.
func (w WorkTree) Fork(ctx context.Context, rev, base string) (string, error) {
	head, err := w.Resolve(ctx, rev)
	if err != nil {
		return "", err
	}
	from, err := w.Resolve(ctx, cmp.Or(base, w.mainLine(ctx), "HEAD"))
	if err != nil {
		return "", err
	}
	fork, err := w.git(ctx, "merge-base", from, head)
	if answeredNo(err) {
		return "", input.Errorf("%s shares no history with its base; name another with --base", rev)
	}
	return fork, err
}

// Root returns the top folder of the repository, or of a bare one.
func (w WorkTree) Root(ctx context.Context) (string, error) {
	if bare, err := w.git(ctx, "rev-parse", "--is-bare-repository"); err != nil || bare == "true" {
		return string(w), err
	}
	return w.git(ctx, "rev-parse", "--show-toplevel")
}

// Objects returns the folder in which the repository keeps what is pushed to it.
func (w WorkTree) Objects(ctx context.Context) (string, error) {
	return w.git(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
}

// mainLine returns the branch that a checkout's work goes to, whichever it is on
// for now, or "" if there is no telling. A bare repository's HEAD says it.
func (w WorkTree) mainLine(ctx context.Context) string {
	if bare, err := w.git(ctx, "rev-parse", "--is-bare-repository"); err != nil || bare == "true" {
		return ""
	}
	upstream, _ := w.git(ctx, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") // it may have no origin
	for _, branch := range []string{strings.TrimPrefix(upstream, "refs/remotes/origin/"), "main", "master"} {
		if _, err := w.git(ctx, "show-ref", "--verify", "--quiet", "refs/heads/"+branch); err == nil {
			return branch
		}
	}
	return ""
}

// Origin returns the URL of the remote "origin", or "" if there is none.
func (w WorkTree) Origin(ctx context.Context) string {
	url, _ := w.git(ctx, "config", "--get", "remote.origin.url")
	return url
}

// Uncommitted lists the files that differ from HEAD, new ones included.
func (w WorkTree) Uncommitted(ctx context.Context) ([]string, error) {
	out, err := w.git(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
	paths := splitNUL(out)
	for i, line := range paths {
		paths[i] = line[len("XY "):]
	}
	return paths, err
}

// Init makes the folder a repository whose branch main holds all its files.
func (w WorkTree) Init(ctx context.Context, message string) error {
	for _, args := range [][]string{{"init", "--quiet"}, {"symbolic-ref", "HEAD", "refs/heads/main"}, {"add", "--all"}, {"commit", "--quiet", "--message", message}} {
		if _, err := run(ctx, string(w), call{args: args, env: slices.Concat(stockGit, identity(time.Now()))}); err != nil {
			return err
		}
	}
	return nil
}
