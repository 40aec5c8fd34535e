package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
	"nightjar/tuner"
)

const (
	maxTitle = 256   // characters
	maxBody  = 65000 // bytes, which leaves room for markers under GitHub's 65,536
)

// Ensure makes a pull request as desired. Comments come before labels and
// closing, so that a reader is told why first; and it is ready before it is
// labelled, since some repositories do not sweep a draft.
func (f *Forge) Ensure(ctx context.Context, want seam.Desired) (seam.Pull, error) {
	want.Title, want.Body = clipTitle(want.Title), clipBody(want.Body)
	pr, err := f.find(ctx, want.PullRef)
	if errors.Is(err, seam.ErrNoPull) && want.Number == 0 && want.State.Live() {
		pr, err = f.open(ctx, want)
	}
	if err != nil {
		return seam.Pull{}, f.about(want.PullRef, err)
	}
	for _, step := range []func(context.Context, *gh.PullRequest, seam.Desired) error{
		f.rewrite, f.comment, f.removeLabels, f.setDraft, f.addLabels, f.close,
	} {
		if err := step(ctx, pr, want); err != nil {
			return seam.Pull{}, f.about(seam.PullRef{Number: pr.GetNumber()}, err)
		}
	}
	return describe(pr), nil
}

func (f *Forge) open(ctx context.Context, want seam.Desired) (*gh.PullRequest, error) {
	pr, _, err := f.api.PullRequests.Create(ctx, f.api.Owner, f.api.Name, &gh.NewPullRequest{
		Title: &want.Title, Body: &want.Body, Head: &want.Branch, Base: &want.Base,
		Draft: new(want.State == tuner.PullDraft),
	})
	// Opened as ready instead, it would ask for a review of what is unproven.
	if githubapi.Status(err) == http.StatusUnprocessableEntity && strings.Contains(err.Error(), "Draft pull requests are not supported") {
		return nil, seam.ErrNoDrafts
	}
	return pr, err
}

// edit changes fields of a pull request, and brings pr up to date.
func (f *Forge) edit(ctx context.Context, pr *gh.PullRequest, fields gh.PullRequest) error {
	edited, _, err := f.api.PullRequests.Edit(ctx, f.api.Owner, f.api.Name, pr.GetNumber(), &fields)
	if err == nil {
		*pr = *edited
	}
	return err
}

// rewrite leaves the base alone: a maintainer who moved it meant to.
func (f *Forge) rewrite(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	var fields gh.PullRequest
	if want.Title != "" && want.Title != pr.GetTitle() {
		fields.Title = &want.Title
	}
	if body := withRemovalNotes(want.Body, pr.GetBody()); want.Body != "" && !sameText(body, pr.GetBody()) {
		fields.Body = &body
	}
	if fields.Title == nil && fields.Body == nil {
		return nil
	}
	return f.edit(ctx, pr, fields)
}

// setDraft uses GraphQL, since REST cannot change whether one is a draft.
func (f *Forge) setDraft(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	if !want.State.Live() || !state(pr).Live() || want.State == state(pr) {
		return nil
	}
	mutation := "markPullRequestReadyForReview"
	if want.State == tuner.PullDraft {
		mutation = "convertPullRequestToDraft"
	}
	query := "mutation($id: ID!) { " + mutation + "(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"
	err := f.api.GraphQL(ctx, query, map[string]string{"id": pr.GetNodeID()}, nil)
	// Whatever the reason for refusing, it must not stay ready.
	if errors.Is(err, githubapi.ErrGraphQL) && want.State == tuner.PullDraft {
		return fmt.Errorf("%w (%w)", seam.ErrNoDrafts, err)
	}
	if err != nil {
		return err
	}
	pr.Draft = new(want.State == tuner.PullDraft)
	return nil
}

func (f *Forge) close(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	if want.State != tuner.PullClosed || !state(pr).Live() {
		return nil
	}
	return f.edit(ctx, pr, gh.PullRequest{State: new("closed")})
}

// sameText overlooks what GitHub's editor does to line ends and margins.
func sameText(a, b string) bool {
	plain := func(s string) string { return strings.TrimSpace(strings.ReplaceAll(s, "\r\n", "\n")) }
	return plain(a) == plain(b)
}

func clipTitle(title string) string {
	runes := []rune(strings.Join(strings.Fields(title), " "))
	if len(runes) > maxTitle {
		runes = append(runes[:maxTitle-1], '…')
	}
	return string(runes)
}

// clipBody is a last resort; reports fit themselves, and keep what matters.
func clipBody(body string) string {
	const notice = "\n\n(cut to fit GitHub's limit)"
	body = strings.ToValidUTF8(body, "\uFFFD")
	if len(body) <= maxBody {
		return body
	}
	return strings.ToValidUTF8(body[:maxBody-len(notice)], "") + notice
}
