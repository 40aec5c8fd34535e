package main

import (
	"context"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/input"
)

var githubRemote = regexp.MustCompile(`(?i)(?:^|[@/.])github\.com(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$`)

// addPullFlag gives a command --pr. The function that it returns reads it, and
// adds the pull request's URL where a checkout's origin is on GitHub.
func addPullFlag(cmd *cobra.Command, usage string) func(ctx context.Context, checkout string) (seam.PullLink, error) {
	number := cmd.Flags().Int("pr", 0, usage)
	return func(ctx context.Context, checkout string) (seam.PullLink, error) {
		link := seam.PullLink{Number: *number}
		if !cmd.Flags().Changed("pr") {
			return link, nil
		}
		if link.Number < 1 {
			return link, input.Errorf("--pr %d is not a pull request's number; write 1 or more", link.Number)
		}
		if m := githubRemote.FindStringSubmatch(git.WorkTree(checkout).Origin(ctx)); m != nil {
			link.URL = fmt.Sprintf("https://github.com/%s/pull/%d", m[1], link.Number)
		}
		return link, nil
	}
}
