package github

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
)

// A user's token makes Nightjar and that user one actor in a pull request's
// history. So before it takes a label off with such a token, Nightjar notes in
// the body which removal of that label will be its own.
var removalNotePattern = regexp.MustCompile(`<!-- nightjar-unlabeled \S+ \d+ -->`)

func removalNote(label string, nth int) string {
	return fmt.Sprintf("<!-- nightjar-unlabeled %s %d -->", url.QueryEscape(strings.ToLower(label)), nth)
}

// withRemovalNotes carries the notes of an old body over to a new one. Only
// the latest few can still matter.
func withRemovalNotes(body, old string) string {
	const kept = 5
	notes := removalNotePattern.FindAllString(old, -1)
	parts := []string{strings.TrimSpace(removalNotePattern.ReplaceAllString(body, ""))}
	return strings.Join(append(parts, notes[max(len(notes)-kept, 0):]...), "\n\n")
}

// removals lists the times that a label was taken off, the oldest first.
func (f *Forge) removals(ctx context.Context, pr *gh.PullRequest, label string) ([]*gh.IssueEvent, error) {
	events, err := githubapi.All(func(page gh.ListOptions) ([]*gh.IssueEvent, *gh.Response, error) {
		return f.api.Issues.ListIssueEvents(ctx, f.api.Owner, f.api.Name, pr.GetNumber(), &page)
	})
	return slices.DeleteFunc(events, func(e *gh.IssueEvent) bool {
		return e.GetEvent() != "unlabeled" || !strings.EqualFold(e.GetLabel().GetName(), label)
	}), err
}

// withheld reports whether someone else was the last to take a label off.
func (f *Forge) withheld(ctx context.Context, pr *gh.PullRequest, label string) (bool, error) {
	removals, err := f.removals(ctx, pr, label)
	if err != nil || len(removals) == 0 {
		return false, err
	}
	self, err := f.api.Self(ctx)
	if err != nil {
		return false, err
	}
	n := len(removals)
	own := self.Is(removals[n-1].GetActor()) && (self.Bot || strings.Contains(pr.GetBody(), removalNote(label, n)))
	return !own, nil
}

func (f *Forge) addLabels(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	if !state(pr).Live() {
		return nil
	}
	for _, label := range want.AddLabels {
		if labelIndex(pr, label) >= 0 {
			continue
		}
		withheld, err := f.withheld(ctx, pr, label)
		if err == nil && !withheld {
			pr.Labels, _, err = f.api.Issues.AddLabelsToIssue(ctx, f.api.Owner, f.api.Name, pr.GetNumber(), []string{label})
		}
		if githubapi.Status(err) == http.StatusForbidden && strings.Contains(err.Error(), "create labels") {
			return fmt.Errorf("the repository has no label %s, and the credential may not make one; create it on the Labels page", label)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Forge) removeLabels(ctx context.Context, pr *gh.PullRequest, want seam.Desired) error {
	for _, label := range want.RemoveLabels {
		if labelIndex(pr, label) < 0 {
			continue
		}
		if err := f.noteRemoval(ctx, pr, label); err != nil {
			return err
		}
		// go-github puts the name into the path as it is.
		_, err := f.api.Issues.RemoveLabelForIssue(ctx, f.api.Owner, f.api.Name, pr.GetNumber(), url.PathEscape(label))
		if err != nil && githubapi.Status(err) != http.StatusNotFound {
			return err
		}
		if i := labelIndex(pr, label); i >= 0 {
			pr.Labels = slices.Delete(pr.Labels, i, i+1)
		}
	}
	return nil
}

func (f *Forge) noteRemoval(ctx context.Context, pr *gh.PullRequest, label string) error {
	self, err := f.api.Self(ctx)
	if err != nil || self.Bot || !state(pr).Live() {
		return err
	}
	removals, err := f.removals(ctx, pr, label)
	note := removalNote(label, len(removals)+1)
	if err != nil || strings.Contains(pr.GetBody(), note) {
		return err
	}
	return f.edit(ctx, pr, gh.PullRequest{Body: new(withRemovalNotes(pr.GetBody(), pr.GetBody()+note))})
}

func labelIndex(pr *gh.PullRequest, name string) int {
	return slices.IndexFunc(pr.Labels, func(l *gh.Label) bool { return strings.EqualFold(l.GetName(), name) })
}
