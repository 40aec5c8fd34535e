package github

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	gh "github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
)

var pullComment = regexp.MustCompile(`/pull/(\d+)#`)

// Commands lists the commands in comments written since a time, oldest first.
//
// An edited comment holds none. Any writer can edit anyone's comment, and
// GitHub goes on showing it under its first author's name and date.
func (f *Forge) Commands(ctx context.Context, since time.Time) ([]seam.Command, error) {
	commands, err := f.commands(ctx, since)
	if err != nil {
		return nil, fmt.Errorf("reading the comments of %s: %w", f.api.FullName(), err)
	}
	return commands, nil
}

func (f *Forge) commands(ctx context.Context, since time.Time) ([]seam.Command, error) {
	self, err := f.api.Self(ctx)
	if err != nil {
		return nil, err
	}
	comments, err := f.commentsSince(ctx, since)
	if err != nil {
		return nil, err
	}
	var commands []seam.Command
	for _, c := range comments {
		own := self.Is(c.GetUser()) && (self.Bot || markerOf(c, self) != "")
		on := pullComment.FindStringSubmatch(c.GetHTMLURL())
		if own || on == nil || c.GetUser().GetLogin() == "" || c.GetUpdatedAt().After(c.GetCreatedAt().Time) {
			continue
		}
		number, _ := strconv.Atoi(on[1])
		for i, words := range commandLines(c.GetBody()) {
			commands = append(commands, seam.Command{
				ID:   fmt.Sprintf("%d-%d", c.GetID(), i+1),
				Pull: number, Author: c.GetUser().GetLogin(), Words: words, At: c.GetCreatedAt().Time,
			})
		}
	}
	return commands, f.authorize(ctx, commands)
}

// commentsSince reads from the newest comment back. GitHub could filter by
// time, but each new time would be a new address, with no ETag to spare quota.
func (f *Forge) commentsSince(ctx context.Context, since time.Time) ([]*gh.IssueComment, error) {
	var comments []*gh.IssueComment
	seen := map[int64]bool{} // a new comment pushes others on to the next page
	for c, err := range githubapi.Each(func(page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		const everyIssue = 0
		return f.api.Issues.ListComments(ctx, f.api.Owner, f.api.Name, everyIssue,
			&gh.IssueListCommentsOptions{Sort: new("created"), Direction: new("desc"), ListOptions: page})
	}) {
		if err != nil {
			return nil, err
		}
		if c.GetCreatedAt().Before(f.api.OnGitHub(since).Truncate(time.Second)) {
			break
		}
		if !seen[c.GetID()] {
			seen[c.GetID()], comments = true, append(comments, c)
		}
	}
	slices.Reverse(comments)
	return comments, nil
}

func (f *Forge) authorize(ctx context.Context, commands []seam.Command) error {
	writers := map[string]bool{}
	for i, c := range commands {
		allowed, known := writers[c.Author]
		if !known {
			var err error
			if allowed, err = f.mayWrite(ctx, c.Author); err != nil {
				return err
			}
			writers[c.Author] = allowed
		}
		commands[i].Allowed = allowed
	}
	return nil
}

// mayWrite asks for the permission itself; a comment's author_association is not one.
func (f *Forge) mayWrite(ctx context.Context, login string) (bool, error) {
	level, _, err := f.api.Repositories.GetPermissionLevel(ctx, f.api.Owner, f.api.Name, login)
	if githubapi.Status(err) == http.StatusNotFound {
		return false, nil
	}
	return level.GetPermission() == "admin" || level.GetPermission() == "write", err
}
