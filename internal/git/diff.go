package git

import (
	"context"
	"io/fs"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/redact"
	"nightjar/tuner"
)

// maxText is the size of the largest file that any format reads.
const maxText = 32 << 20

// Diff returns the changes from one commit to another, for people to read: a
// file in UTF-16, which git takes for binary, is shown as its text, and
// credentials are redacted.
func (c *Clone) Diff(ctx context.Context, from, to tuner.Commit) (string, error) {
	diff := func(a, b string) (string, error) {
		patch, err := c.git(ctx, "diff-tree", "-p", "--no-color", "--no-ext-diff", a, b)
		if err != nil {
			return "", err
		}
		// The name that marks a credential may lie before a hunk, or be cut off in its heading.
		wide, err := c.git(ctx, "diff-tree", "-p", "--no-color", "--no-ext-diff", "--unified=100", a, b)
		return redact.New(redact.Find(wide)).Replace(patch), err
	}
	patch, err := diff(string(from), string(to))
	if err != nil || !strings.Contains(patch, "\nBinary files ") {
		return patch, err
	}
	paths, err := c.Changed(ctx, from, to)
	if err != nil {
		return "", err
	}
	var trees [2]string
	for i, commit := range []tuner.Commit{from, to} {
		if trees[i], err = c.decoded(ctx, commit, paths); err != nil {
			return "", err
		}
	}
	return diff(trees[0], trees[1])
}

// decoded returns a commit's tree with the text among the paths in UTF-8.
func (c *Clone) decoded(ctx context.Context, commit tuner.Commit, paths []string) (string, error) {
	files, err := c.Tree(ctx, commit)
	if err != nil {
		return "", err
	}
	d := Draft{From: commit, Files: map[string][]byte{}}
	for _, name := range paths {
		if info, err := fs.Lstat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxText {
			continue
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return "", err
		}
		if text, err := input.Text(name, data); err == nil {
			d.Files[name] = text
		}
	}
	return c.writeTree(ctx, d)
}
