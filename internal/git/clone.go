// Package git drives the git program in Nightjar's own bare clone. It builds
// commits without a working tree, pushes only nightjar/* branches, and never
// overwrites a commit of anyone's.
package git

import (
	"context"
	"os"
	"strings"

	"nightjar/tuner"
)

// Credentials returns the Authorization header for the remote.
type Credentials func(context.Context) (string, error)

// Clone is a bare clone of one remote.
type Clone struct {
	dir         string
	remote      string
	credentials Credentials
}

// Open returns the clone in dir, and creates it if need be. It does not reach
// the remote, which is an absolute path or a URL. Credentials may be nil.
func Open(ctx context.Context, dir, remote string, credentials Credentials) (*Clone, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c := &Clone{dir: dir, remote: remote, credentials: credentials}
	if _, err := c.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return nil, err
	}
	return c, nil
}

// IsAncestor reports whether b contains a.
func (c *Clone) IsAncestor(ctx context.Context, a, b tuner.Commit) (bool, error) {
	_, err := c.git(ctx, "merge-base", "--is-ancestor", string(a), string(b))
	if answeredNo(err) {
		return false, nil
	}
	return err == nil, err
}

// MergeBase returns the commit at which two histories part.
func (c *Clone) MergeBase(ctx context.Context, a, b tuner.Commit) (tuner.Commit, error) {
	out, err := c.git(ctx, "merge-base", string(a), string(b))
	return tuner.Commit(out), err
}

// Changed lists the paths that differ between two commits.
func (c *Clone) Changed(ctx context.Context, from, to tuner.Commit) ([]string, error) {
	out, err := c.git(ctx, "diff-tree", "-r", "-z", "--name-only", string(from), string(to))
	return splitNUL(out), err
}

func splitNUL(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == 0 }) }
