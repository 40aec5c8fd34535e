// Package git drives the git program in Nightjar's own bare clone. It builds
// commits without a working tree, pushes only nightjar/* branches, and never
// overwrites a commit of anyone's.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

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

// commandTimeout is generous because a first fetch can be large.
const commandTimeout = 20 * time.Minute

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

// call is one run of git.
type call struct {
	args   []string
	env    []string
	stdin  []byte
	stdout io.Writer // if nil, the output is returned
}

var urlUser = regexp.MustCompile(`://[^/@\s]+@`)

// repositoryVariables would point git away from the clone if Nightjar were
// started from a hook.
var repositoryVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE"}

func run(ctx context.Context, dir string, c call) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", c.args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.Contains(repositoryVariables, name)
	})
	cmd.Env = slices.Concat(cmd.Env, []string{"GIT_TERMINAL_PROMPT=0", "LC_ALL=C"}, c.env)
	cmd.WaitDelay = time.Second
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.stdin), &stdout, &stderr
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	if err := cmd.Run(); err != nil {
		said := urlUser.ReplaceAllString(strings.Join(strings.Fields(stderr.String()), " "), "://")
		return "", fmt.Errorf("git %s: %s (%w)", c.args[0], said, err)
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func (c *Clone) run(ctx context.Context, cl call) (string, error) {
	cl.env = append(cl.env, "GIT_DIR=.")
	return run(ctx, c.dir, cl)
}

func (c *Clone) git(ctx context.Context, args ...string) (string, error) {
	return c.run(ctx, call{args: args})
}

// answeredNo reports whether git exited with 1, which its queries use for "no".
func answeredNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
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

// Diff returns the patch from one commit to another.
func (c *Clone) Diff(ctx context.Context, from, to tuner.Commit) (string, error) {
	return c.git(ctx, "diff-tree", "-p", "--no-color", "--no-ext-diff", string(from), string(to))
}

// Changed lists the paths that differ between two commits.
func (c *Clone) Changed(ctx context.Context, from, to tuner.Commit) ([]string, error) {
	out, err := c.git(ctx, "diff-tree", "-r", "-z", "--name-only", string(from), string(to))
	return splitNUL(out), err
}

func splitNUL(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == 0 }) }

// Landed reports whether base has taken in a branch: by a merge, or by a squash
// or rebase that made the same edits and kept the branch's name or a commit's
// subject.
func (c *Clone) Landed(ctx context.Context, head, base tuner.Commit, branch string) (bool, error) {
	fork, err := c.MergeBase(ctx, head, base)
	if err != nil || fork == head || fork == base {
		return fork == head, err
	}
	paths, err := c.Changed(ctx, fork, head)
	if err != nil || len(paths) == 0 {
		return false, err
	}
	log, err := c.run(ctx, call{args: append([]string{"log", "--format=%B", string(fork) + ".." + string(base), "--"}, paths...), env: []string{"GIT_LITERAL_PATHSPECS=1"}})
	if err != nil {
		return false, err
	}
	messages, err := c.git(ctx, "log", "--format=%s", string(fork)+".."+string(head))
	if err != nil {
		return false, err
	}
	traces := append(strings.Split(messages, "\n"), branch)
	if !slices.ContainsFunc(traces, func(trace string) bool { return trace != "" && strings.Contains(log, trace) }) {
		return false, nil
	}
	differing, err := c.Changed(ctx, head, base)
	return !slices.ContainsFunc(paths, func(p string) bool { return slices.Contains(differing, p) }), err
}
