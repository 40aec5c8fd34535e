package actions

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/githubapi"
	"nightjar/tuner"
)

const (
	// listedWithin is how long GitHub gets to show the effect of a request,
	// which takes it seconds. After that the request is taken never to have come.
	listedWithin = 10 * time.Minute
	// acceptedWithin applies instead to a dispatch that it said it had taken.
	acceptedWithin = time.Hour
	// clockSkew is how far the reckoning of GitHub's time may be off.
	clockSkew = time.Hour
)

// dispatch gets a run its ID, or ends it if it will never have one.
func (r *Runner) dispatch(ctx context.Context, rec *record, run *run) error {
	if !run.Sent.IsZero() {
		found, err := r.titled(ctx, rec, run)
		waited := r.now().Sub(run.Sent)
		switch {
		case err != nil:
			return err
		case len(found) > 0:
			run.ID = found[0].GetID()
			return nil
		case waited < listedWithin, run.Accepted && waited < acceptedWithin:
			return nil
		case run.Accepted:
			rec.fail(run, tuner.Infrastructure, fmt.Sprintf("GitHub took the dispatch of %s, but no run has %s in its title.", rec.Workflow, run.Name))
			return nil
		}
		run.Resent = true
	}
	if rec.Stop != "" {
		rec.fail(run, tuner.Interrupted, rec.Stop)
		return nil
	}
	return r.send(ctx, rec, run)
}

func (r *Runner) send(ctx context.Context, rec *record, run *run) error {
	run.Sent = r.now()
	if err := rec.save(); err != nil {
		run.Sent = time.Time{}
		return err
	}
	id, err := r.post(ctx, rec, run, true)
	if githubapi.Status(err) == http.StatusUnprocessableEntity && strings.Contains(err.Error(), "return_run_details") {
		id, err = r.post(ctx, rec, run, false) // Enterprise Server refuses the key
	}
	switch status := githubapi.Status(err); {
	case err == nil:
		run.ID, run.Accepted = id, true
		return rec.save()
	case status == http.StatusUnprocessableEntity || status == http.StatusNotFound || status == http.StatusForbidden:
		rec.fail(run, tuner.Infrastructure, fmt.Sprintf("GitHub refused to dispatch %s: %v.", rec.Workflow, err))
		return nil
	case githubapi.NoEffect(err):
		run.Sent = time.Time{}
	}
	return err
}

// post returns the run's ID if GitHub tells it. go-github cannot ask for that.
func (r *Runner) post(ctx context.Context, rec *record, run *run, details bool) (int64, error) {
	req, err := r.api.NewRequest(http.MethodPost, fmt.Sprintf("repos/%s/actions/workflows/%s/dispatches", r.api.FullName(), rec.Workflow), struct {
		Ref     string            `json:"ref"`
		Inputs  map[string]string `json:"inputs"`
		Details bool              `json:"return_run_details,omitempty"`
	}{rec.Ref, run.Inputs, details})
	if err != nil {
		return 0, &githubapi.UnsentError{Err: err}
	}
	var reply struct {
		ID int64 `json:"workflow_run_id"`
	}
	_, err = r.api.Do(ctx, req, &reply)
	return reply.ID, err
}

// titled lists the runs that Nightjar dispatched under a run's name, the oldest first.
func (r *Runner) titled(ctx context.Context, rec *record, run *run) ([]*github.WorkflowRun, error) {
	self, err := r.api.Self(ctx)
	if err != nil {
		return nil, err
	}
	// The actor keeps the search far below the 1,000 runs at which GitHub cuts it.
	runs, err := r.runs(ctx, rec.Workflow, github.ListWorkflowRunsOptions{
		Event: "workflow_dispatch", Actor: self.Login, Created: ">=" + rec.Created.Add(-clockSkew).UTC().Format(time.RFC3339),
	})
	name := regexp.MustCompile(regexp.QuoteMeta(run.Name) + `\b`)
	runs = slices.DeleteFunc(runs, func(w *github.WorkflowRun) bool { return !name.MatchString(w.GetDisplayTitle()) })
	slices.Reverse(runs)
	return runs, err
}

// runs lists a workflow's runs, the newest first.
func (r *Runner) runs(ctx context.Context, workflow string, filter github.ListWorkflowRunsOptions) ([]*github.WorkflowRun, error) {
	return githubapi.All(func(page github.ListOptions) ([]*github.WorkflowRun, *github.Response, error) {
		filter.ListOptions, filter.ExcludePullRequests = page, true
		list, resp, err := r.api.Actions.ListWorkflowRunsByFileName(ctx, r.api.Owner, r.api.Name, workflow, &filter)
		if err != nil {
			return nil, nil, err
		}
		return list.WorkflowRuns, resp, nil
	})
}

// cancelLatecomers ends a run that was given up for lost and came after all,
// and reports whether none is left.
func (r *Runner) cancelLatecomers(ctx context.Context, rec *record, run *run) (bool, error) {
	if !run.Resent {
		return true, nil
	}
	found, err := r.titled(ctx, rec, run)
	if err != nil {
		return false, err
	}
	found = slices.DeleteFunc(found, func(w *github.WorkflowRun) bool { return w.GetID() == run.ID || completed(w) })
	alone := true
	for _, late := range found {
		stalled, err := r.stop(ctx, late, late.GetCreatedAt().Time)
		if err != nil {
			return false, err
		}
		alone = alone && stalled
	}
	return alone, nil
}
