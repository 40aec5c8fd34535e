// Package github keeps pull requests on GitHub or GitHub Enterprise, and
// reads the commands in their comments.
//
// It keeps no state of its own. Every write follows a read that shows it to be
// needed, so a call whose reply was lost can simply be made again.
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

// Forge is a seam.Forge and a seam.Community.
type Forge struct{ api *githubapi.Client }

// New returns the forge of the repository that a client reaches.
func New(api *githubapi.Client) *Forge { return &Forge{api} }

// Observe reports a pull request as it is.
func (f *Forge) Observe(ctx context.Context, ref seam.PullRef) (seam.Pull, error) {
	pr, err := f.find(ctx, ref)
	if err != nil {
		return seam.Pull{}, f.about(ref, err)
	}
	return describe(pr), nil
}

// OpenPulls lists the open pull requests that target a branch.
func (f *Forge) OpenPulls(ctx context.Context, base string) ([]seam.Pull, error) {
	prs, err := f.list(ctx, gh.PullRequestListOptions{State: "open", Base: base})
	if err != nil {
		return nil, fmt.Errorf("listing the pull requests of %s: %w", f.api.FullName(), err)
	}
	pulls := make([]seam.Pull, len(prs))
	for i, pr := range prs {
		pulls[i] = describe(pr)
	}
	return pulls, nil
}

// Queued asks GraphQL, since REST does not show merge queues. A server that does not know the field has none.
func (f *Forge) Queued(ctx context.Context, pull int) (bool, error) {
	query := fmt.Sprintf("query($owner: String!, $name: String!) "+
		"{ repository(owner: $owner, name: $name) { pullRequest(number: %d) { isInMergeQueue } } }", pull)
	var data struct {
		Repository struct{ PullRequest struct{ IsInMergeQueue bool } }
	}
	err := f.api.GraphQL(ctx, query, map[string]string{"owner": f.api.Owner, "name": f.api.Name}, &data)
	if errors.Is(err, githubapi.ErrGraphQL) {
		return false, nil
	}
	return data.Repository.PullRequest.IsInMergeQueue, err
}

// list returns pull requests, the newest first.
func (f *Forge) list(ctx context.Context, filter gh.PullRequestListOptions) ([]*gh.PullRequest, error) {
	return githubapi.All(func(page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		filter.ListOptions = page
		return f.api.PullRequests.List(ctx, f.api.Owner, f.api.Name, &filter)
	})
}

func (f *Forge) find(ctx context.Context, ref seam.PullRef) (*gh.PullRequest, error) {
	if ref.Number == 0 {
		return f.findByBranch(ctx, ref.Branch)
	}
	pr, _, err := f.api.PullRequests.Get(ctx, f.api.Owner, f.api.Name, ref.Number)
	if githubapi.Status(err) != http.StatusNotFound {
		return pr, err
	}
	if _, err := f.api.Repository(ctx); err != nil {
		return nil, err
	}
	return nil, seam.ErrNoPull
}

// findByBranch prefers an open pull request, then the newest.
func (f *Forge) findByBranch(ctx context.Context, branch string) (*gh.PullRequest, error) {
	// The redirect of a transferred repository leaves its old owner in the filter.
	repo, err := f.api.Repository(ctx)
	if err != nil {
		return nil, err
	}
	prs, err := f.list(ctx, gh.PullRequestListOptions{State: "all", Head: repo.GetOwner().GetLogin() + ":" + branch})
	if err != nil {
		return nil, err
	}
	var found *gh.PullRequest
	for _, pr := range prs {
		if pr.GetHead().GetRef() == branch && !fromFork(pr) && (found == nil || state(pr).Live()) {
			found = pr
		}
	}
	if found == nil {
		return nil, seam.ErrNoPull
	}
	return found, nil
}

func (f *Forge) about(ref seam.PullRef, err error) error {
	if ref.Number == 0 {
		return fmt.Errorf("%s, branch %s: %w", f.api.FullName(), ref.Branch, err)
	}
	return fmt.Errorf("%s#%d: %w", f.api.FullName(), ref.Number, err)
}

func describe(pr *gh.PullRequest) seam.Pull {
	pull := seam.Pull{
		PullRef: seam.PullRef{Number: pr.GetNumber(), Branch: pr.GetHead().GetRef()},
		State:   state(pr),
		URL:     pr.GetHTMLURL(),
		Base:    pr.GetBase().GetRef(),
		Head:    tuner.Commit(pr.GetHead().GetSHA()),
		HeadRef: fmt.Sprintf("refs/pull/%d/head", pr.GetNumber()),
		Fork:    fromFork(pr),
	}
	for _, label := range pr.Labels {
		pull.Labels = append(pull.Labels, label.GetName())
	}
	return pull
}

// fromFork holds too for a fork that has been deleted, whose head has no repository.
func fromFork(pr *gh.PullRequest) bool {
	return !strings.EqualFold(pr.GetHead().GetRepo().GetFullName(), pr.GetBase().GetRepo().GetFullName())
}

func state(pr *gh.PullRequest) tuner.PullState {
	switch {
	case pr.MergedAt != nil: // lists lack the field "merged"
		return tuner.PullMerged
	case pr.GetState() == "closed":
		return tuner.PullClosed
	case pr.GetDraft():
		return tuner.PullDraft
	default:
		return tuner.PullOpen
	}
}
