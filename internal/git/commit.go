package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nightjar/internal/atomicfile"
	"nightjar/internal/input"
	"nightjar/internal/redact"
	"nightjar/tuner"
)

// Draft describes a commit. The same draft always gives the same commit.
type Draft struct {
	From    tuner.Commit      // the commit whose tree it starts from
	Files   map[string][]byte // new contents; a file keeps its mode
	Parents []tuner.Commit
	Message string
	At      time.Time
	// Owner names a group of commits that are kept until Release.
	Owner string
}

// Commit writes a commit into the clone.
func (c *Clone) Commit(ctx context.Context, d Draft) (tuner.Commit, error) {
	tree, err := c.writeTree(ctx, d)
	if err != nil {
		return "", err
	}
	commit, err := c.commitTree(ctx, tree, d.Message, d.At, d.Parents...)
	if err != nil {
		return "", err
	}
	return commit, c.Keep(ctx, d.Owner, commit)
}

func (c *Clone) commitTree(ctx context.Context, tree, message string, at time.Time, parents ...tuner.Commit) (tuner.Commit, error) {
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	for _, p := range parents {
		args = append(args, "-p", string(p))
	}
	out, err := c.run(ctx, call{args: args, env: identity(at), stdin: []byte(redact.Text(message) + "\n")})
	return tuner.Commit(out), err
}

const ownEmail = "nightjar@localhost"

func identity(at time.Time) []string {
	var env []string
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		env = append(env, role+"NAME=Nightjar", role+"EMAIL="+ownEmail, fmt.Sprintf("%sDATE=@%d +0000", role, at.Unix()))
	}
	return env
}

func (c *Clone) writeTree(ctx context.Context, d Draft) (string, error) {
	paths := slices.Sorted(maps.Keys(d.Files))
	if len(paths) == 0 {
		return string(d.From) + "^{tree}", nil
	}
	listing, err := c.git(ctx, "ls-tree", "-r", "-t", "-z", string(d.From))
	if err != nil {
		return "", err
	}
	modes := map[string]string{}
	for _, e := range parseListing(listing) {
		modes[e.path] = e.mode
	}
	var entries bytes.Buffer
	for _, path := range paths {
		mode, err := modeFor(path, modes)
		if err != nil {
			return "", err
		}
		blob, err := c.run(ctx, call{args: []string{"hash-object", "-w", "--stdin", "--no-filters"}, stdin: d.Files[path]})
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&entries, "%s %s\t%s\x00", mode, blob, path)
	}
	return c.editTree(ctx, d.From, entries.Bytes())
}

// editTree returns a commit's tree with some entries changed, as git update-index reads them.
func (c *Clone) editTree(ctx context.Context, from tuner.Commit, entries []byte) (tree string, err error) {
	err = c.withIndex(ctx, from, func(env []string) error {
		if _, err := c.run(ctx, call{args: []string{"update-index", "-z", "--index-info"}, env: env, stdin: entries}); err != nil {
			return err
		}
		tree, err = c.run(ctx, call{args: []string{"write-tree"}, env: env})
		return err
	})
	return tree, err
}

// modeFor returns the mode to write a file with. It refuses a path at which git
// would silently drop the file, or put it in the place of something else.
func modeFor(name string, modes map[string]string) (string, error) {
	parts := strings.Split(name, "/")
	if name == "." || !fs.ValidPath(name) || slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }) {
		return "", fmt.Errorf("%q is not a path within the repository", name)
	}
	for i := range parts {
		at := strings.Join(parts[:i+1], "/")
		switch mode := modes[at]; {
		case mode == linkMode:
			return "", input.Errorf("%s is a symbolic link, which other recipes may share; point the recipe at the file itself", at)
		case mode == submoduleMode:
			return "", input.Errorf("%s is a submodule; make the change in its own repository", at)
		case mode == folderMode && at == name, mode != "" && mode != folderMode && at != name:
			return "", fmt.Errorf("%s cannot be written, since %s is in the way", name, at)
		}
	}
	return cmp.Or(modes[name], regularMode), nil
}

// Without returns a child of a commit that lacks one folder. The same arguments always give the same commit.
func (c *Clone) Without(ctx context.Context, commit tuner.Commit, folder string, at time.Time) (tuner.Commit, error) {
	paths, err := c.git(ctx, "ls-tree", "-r", "-z", "--name-only", string(commit), "--", folder)
	if err != nil {
		return "", err
	}
	var entries bytes.Buffer
	for _, path := range splitNUL(paths) {
		fmt.Fprintf(&entries, "0 %s\t%s\x00", strings.Repeat("0", len(commit)), path)
	}
	tree, err := c.editTree(ctx, commit, entries.Bytes())
	if err != nil {
		return "", err
	}
	return c.commitTree(ctx, tree, "Leave out "+folder, at, commit)
}

// withIndex calls use with the environment of a private index that holds a commit's tree.
func (c *Clone) withIndex(ctx context.Context, commit tuner.Commit, use func(env []string) error) error {
	home, err := filepath.Abs(c.dir)
	if err != nil {
		return err
	}
	dir, err := atomicfile.Scratch(home, "index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	env := []string{"GIT_INDEX_FILE=" + filepath.Join(dir, "index")}
	if _, err := c.run(ctx, call{args: []string{"read-tree", string(commit)}, env: env}); err != nil {
		return err
	}
	return use(env)
}

// Export writes the files of a commit into dir.
func (c *Clone) Export(ctx context.Context, commit tuner.Commit, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return c.withIndex(ctx, commit, func(env []string) error {
		_, err := c.run(ctx, call{args: []string{"checkout-index", "--all", "--force"}, env: append(env, "GIT_WORK_TREE="+dir)})
		return err
	})
}

// Keep protects a commit from garbage collection until its owner is released.
func (c *Clone) Keep(ctx context.Context, owner string, commit tuner.Commit) error {
	_, err := c.git(ctx, "update-ref", "refs/kept/"+owner+"/"+string(commit), string(commit))
	return err
}

// Release lets go of the commits that were kept for an owner.
func (c *Clone) Release(ctx context.Context, owner string) error {
	deletions, err := c.git(ctx, "for-each-ref", "--format=delete %(refname)", "refs/kept/"+owner+"/")
	if err != nil || strings.TrimSpace(deletions) == "" {
		return err
	}
	_, err = c.run(ctx, call{args: []string{"update-ref", "--stdin"}, stdin: []byte(deletions + "\n")})
	return err
}
