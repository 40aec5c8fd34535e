package git

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"nightjar/tuner"
)

// LastChanged returns when each of some lines of a file reached a commit's
// branch: for a merged line, the time of its merge.
func (c *Clone) LastChanged(ctx context.Context, commit tuner.Commit, file string, lines []int) (map[int]time.Time, error) {
	args := []string{"blame", "--line-porcelain", "--first-parent", "--ignore-revs-file=", "-w"}
	for _, line := range lines {
		args = append(args, "-L", fmt.Sprintf("%d,%d", line, line))
	}
	out, err := c.git(ctx, append(args, string(commit), "--", file)...)
	if err != nil {
		return nil, err
	}
	changed, line, header := map[int]time.Time{}, 0, true
	for text := range strings.Lines(out) {
		// Each line has a header "COMMIT OLD-LINE LINE", its fields, and its text after a tab.
		if f := strings.Fields(text); header && len(f) > 2 {
			line, _ = strconv.Atoi(f[2])
		} else if strings.HasPrefix(text, "committer-time ") {
			seconds, _ := strconv.ParseInt(f[1], 10, 64)
			changed[line] = time.Unix(seconds, 0)
		}
		header = text[0] == '\t'
	}
	return changed, nil
}

// Earlier returns what a commit's branch held some time before it was made, or else its first commit.
func (c *Clone) Earlier(ctx context.Context, commit tuner.Commit, by time.Duration) (tuner.Commit, error) {
	out, err := c.git(ctx, "rev-list", "--first-parent", "--timestamp", "--max-count=5000", string(commit), "--")
	var limit int64
	for line := range strings.Lines(out) {
		stamp, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		seconds, _ := strconv.ParseInt(stamp, 10, 64) // git wrote it
		if limit == 0 {
			limit = seconds - int64(by.Seconds())
		}
		if commit = tuner.Commit(hash); seconds <= limit {
			break
		}
	}
	return commit, err
}
