package git

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/tuner"
)

// Landing is the signs that a base has taken in a branch. A squash or a rebase
// leaves only the last two.
type Landing struct {
	Contained bool // the branch's head is in the base's history
	SameEdits bool // the base has made every edit of the branch, at the same place
	Named     bool // a commit to the same files bears the branch's name or first subject
}

// Landing looks for a branch in a base.
func (c *Clone) Landing(ctx context.Context, head, base tuner.Commit, branch string) (l Landing, err error) {
	fork, err := c.MergeBase(ctx, head, base)
	if answeredNo(err) {
		return l, nil // the two have no history in common
	}
	if err != nil || fork == head || fork == base {
		return Landing{Contained: fork == head}, err
	}
	paths, err := c.Changed(ctx, fork, head)
	if err != nil || len(paths) == 0 {
		return l, err
	}
	subjects, err := c.git(ctx, "log", "--reverse", "--no-merges", "--format=%s", string(fork)+".."+string(head))
	if err != nil {
		return l, err
	}
	args := []string{"rev-list", "--fixed-strings", "--grep=" + branch}
	if subject, _, _ := strings.Cut(subjects, "\n"); subject != "" {
		args = append(args, "--grep="+subject)
	}
	named, err := c.git(ctx, slices.Concat(args, []string{string(fork) + ".." + string(base), "--"}, paths)...)
	l.Named = named != ""
	// The lines may have been edited again since the commit that took them in.
	for _, commit := range append(strings.Fields(named), string(base)) {
		if err == nil && !l.SameEdits {
			l.SameEdits, err = c.sameEdits(ctx, fork, head, tuner.Commit(commit), paths)
		}
	}
	return l, err
}

// sameEdits reports whether other did to the paths all that head did, and perhaps more.
func (c *Clone) sameEdits(ctx context.Context, fork, head, other tuner.Commit, paths []string) (bool, error) {
	differing, err := c.Changed(ctx, head, other)
	if err != nil {
		return false, err
	}
	for _, path := range paths {
		if !slices.Contains(differing, path) {
			continue
		}
		ours, err := c.hunks(ctx, fork, head, path)
		if err != nil || len(ours) == 0 {
			return false, err
		}
		theirs, err := c.hunks(ctx, fork, other, path)
		if err != nil || slices.ContainsFunc(ours, func(h hunk) bool { return !h.among(theirs) }) {
			return false, err
		}
	}
	return true, nil
}

// hunk replaces the old lines from first up to end, which may be none.
type hunk struct {
	first, end int
	lines      []string // each with its + or -
}

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(,0)?`)

func (c *Clone) hunks(ctx context.Context, from, to tuner.Commit, path string) ([]hunk, error) {
	patch, err := c.git(ctx, "diff-tree", "-p", "--unified=0", "--text", string(from), string(to), "--", path)
	var all []hunk
	for line := range strings.SplitSeq(patch, "\n") {
		if m := hunkHeader.FindStringSubmatch(line); m != nil {
			first, _ := strconv.Atoi(m[1])
			if m[2] != "" {
				first++ // an insertion is numbered by the line before it
			}
			all = append(all, hunk{first: first, end: first})
		} else if len(all) > 0 && line != "" && line[0] != '\\' {
			h := &all[len(all)-1]
			if h.lines = append(h.lines, line); line[0] == '-' {
				h.end++
			}
		}
	}
	return all, err
}

// slide is how far a diff may place an insertion differently, where the
// inserted lines resemble their neighbours, as a changelog's entries do.
const slide = 3

// among reports whether other hunks, against the same old file, include this one.
func (h hunk) among(others []hunk) bool {
	reach := 0
	if h.first == h.end {
		reach = slide
	}
	found := map[string]int{}
	for _, o := range others {
		if o.first <= h.end+reach && h.first <= o.end+reach {
			for _, line := range o.lines {
				found[line]++
			}
		}
	}
	return !slices.ContainsFunc(h.lines, func(line string) bool { found[line]--; return found[line] < 0 })
}
