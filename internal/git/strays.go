package git

import (
	"context"
	"strings"

	"nightjar/tuner"
)

// OwnBranches lists the remote's branches under BranchPrefix, with their commits.
func (c *Clone) OwnBranches(ctx context.Context) (map[string]tuner.Commit, error) {
	out, err := c.reach(ctx, "ls-remote", "--", c.remote, "refs/heads/"+BranchPrefix+"*")
	branches := map[string]tuner.Commit{}
	for line := range strings.SplitSeq(out, "\n") {
		if commit, name, _ := strings.Cut(line, "\trefs/heads/"); strings.HasPrefix(name, BranchPrefix) {
			branches[name] = tuner.Commit(commit)
		}
	}
	return branches, err
}

// MadeByNightjar reports whether a head has commits that a base has not, and Nightjar committed them all.
func (c *Clone) MadeByNightjar(ctx context.Context, base, head tuner.Commit) (bool, error) {
	out, err := c.git(ctx, "log", "--format=%ce", string(base)+".."+string(head))
	for committer := range strings.SplitSeq(out, "\n") {
		if committer != ownEmail {
			return false, err
		}
	}
	return true, err
}
