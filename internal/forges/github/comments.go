package github

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
)

var markerPattern = regexp.MustCompile(`<!-- nightjar:([\w-]+) -->`)

// marked puts the marker last, because a repository's own commands, such as
// the one that reuses a sweep, must start their comment.
func marked(c seam.Comment) string {
	return strings.TrimSpace(clipBody(c.Body)) + "\n\n<!-- nightjar:" + c.Marker + " -->"
}

// markerOf returns the last marker of a comment of Nightjar's own; an earlier
// one is quoted text. Anyone can type a marker, so the author counts too.
func markerOf(c *gh.IssueComment, self githubapi.Account) string {
	if !self.Is(c.GetUser()) {
		return ""
	}
	var marker string
	for line := range strings.Lines(c.GetBody()) {
		if m := markerPattern.FindStringSubmatch(line); m != nil && m[0] == strings.TrimSpace(line) {
			marker = m[1]
		}
	}
	return marker
}

func (f *Forge) comment(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	if len(want.Comments) == 0 {
		return nil
	}
	own, err := f.ownComments(ctx, pr.GetNumber())
	if err != nil {
		return err
	}
	for _, c := range want.Comments {
		next := &gh.IssueComment{Body: new(marked(c))}
		switch have := own[c.Marker]; {
		case have == nil:
			own[c.Marker], _, err = f.api.Issues.CreateComment(ctx, f.api.Owner, f.api.Name, pr.GetNumber(), next)
		case !sameText(have.GetBody(), next.GetBody()):
			own[c.Marker], _, err = f.api.Issues.EditComment(ctx, f.api.Owner, f.api.Name, have.GetID(), next)
		}
		// A conversation that a maintainer has locked must not keep a pull request from closing.
		if err != nil && (!pr.GetLocked() || githubapi.Status(err) != http.StatusForbidden) {
			return err
		}
	}
	return nil
}

// ownComments returns Nightjar's comments on a pull request, by marker.
func (f *Forge) ownComments(ctx context.Context, number int) (map[string]*gh.IssueComment, error) {
	self, err := f.api.Self(ctx)
	if err != nil {
		return nil, err
	}
	comments, err := f.api.Comments(ctx, number)
	own := map[string]*gh.IssueComment{}
	for _, c := range comments {
		if marker := markerOf(c, self); marker != "" && own[marker] == nil {
			own[marker] = c
		}
	}
	return own, err
}
