package git

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Tidy lets go of the pull requests and nightjar/* branches that Fetch brought,
// but for the wanted refs, and drops what has been unreachable for a while.
// Kept commits and base branches stay.
func (c *Clone) Tidy(ctx context.Context, wanted []string, age time.Duration) error {
	const fetched = "refs/fetched/"
	refs, err := c.git(ctx, "for-each-ref", "--format=%(refname)", fetched+"pull/", fetched+"heads/"+BranchPrefix)
	if err != nil {
		return err
	}
	var deletions []byte
	for ref := range strings.FieldsSeq(refs) {
		if !slices.Contains(wanted, "refs/"+strings.TrimPrefix(ref, fetched)) {
			deletions = fmt.Appendf(deletions, "delete %s\n", ref)
		}
	}
	// Unlike gc, these two take no lock that a kill could leave behind.
	before := time.Now().Add(-age).UTC().Format("2006-01-02 15:04:05 -0700")
	for _, step := range []call{
		{args: []string{"update-ref", "--stdin"}, stdin: deletions},
		{args: []string{"repack", "-q", "-A", "-d", "-n", "--no-write-bitmap-index", "--unpack-unreachable=" + before}},
		{args: []string{"prune", "--expire=" + before}},
	} {
		if _, err := c.run(ctx, step); err != nil {
			return err
		}
	}
	return nil
}
