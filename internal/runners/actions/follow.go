package actions

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/githubapi"
	"nightjar/tuner"
)

// forceAfter leaves a cancelled run time for its clean-up steps, which free the cluster.
const forceAfter = 10 * time.Minute

func completed(w *github.WorkflowRun) bool { return w.GetStatus() == "completed" }

// follow brings a dispatched run's record up to date, and acts on how it stands.
func (r *Runner) follow(ctx context.Context, rec *record, run *run) error {
	alone, err := r.cancelLatecomers(ctx, rec, run)
	if err != nil {
		return err
	}
	w, _, err := r.api.Actions.GetWorkflowRunByID(ctx, r.api.Owner, r.api.Name, run.ID)
	if githubapi.Status(err) == http.StatusNotFound {
		return r.vanished(ctx, rec, run)
	}
	if err != nil {
		return err
	}
	stalled := false
	if rec.Stop != "" && !completed(w) {
		if run.Cancelled.IsZero() {
			run.Cancelled = r.now()
		}
		if stalled, err = r.stop(ctx, w, run.Cancelled); err != nil {
			return err
		}
	}
	v, err := r.view(ctx, w, scopeOf(rec.Job, run))
	if err != nil {
		return err
	}
	run.Cost, run.Running = v.cost(), v.running()
	for _, i := range run.Launches {
		rec.Results[i].Links = r.links(w)
		if !rec.Whole {
			v.place(&rec.Results[i])
		}
	}
	if !v.ended && !stalled {
		return nil
	}
	if !completed(w) && rec.Stop == "" {
		// Should it come to life again, it must take no GPUs. GitHub mostly refuses this.
		_ = r.cancel(ctx, run.ID, time.Time{})
	}
	// Artifacts can vanish when a run is repeated, so they are saved first.
	if run.Collected < w.GetRunAttempt() {
		if err := r.collect(ctx, rec, run, v); err != nil {
			return err
		}
		run.Collected, run.Rerun = w.GetRunAttempt(), time.Time{}
		if err := rec.save(); err != nil {
			return err
		}
	}
	pending, err := r.rerunIfFlaky(ctx, rec, run, v)
	if err != nil || pending || !alone {
		return err
	}
	return r.finish(ctx, rec, run, v)
}

// vanished ends a run that has been deleted, once it is sure of that.
func (r *Runner) vanished(ctx context.Context, rec *record, run *run) error {
	if r.now().Sub(run.Sent) < listedWithin {
		return nil
	}
	if _, err := r.api.Repository(ctx); err != nil {
		return err
	}
	rec.fail(run, tuner.Infrastructure, fmt.Sprintf("Run %d has been deleted.", run.ID))
	return nil
}

// rerunIfFlaky reports whether another attempt of a completed run is on its way.
func (r *Runner) rerunIfFlaky(ctx context.Context, rec *record, run *run, v view) (bool, error) {
	if !run.Rerun.IsZero() && r.now().Sub(run.Rerun) < listedWithin {
		return true, nil
	}
	if rec.Stop != "" || !curable(rec.gaps(run, v)) || !r.mayRerun(v) {
		return false, nil
	}
	run.Rerun, run.Committed = r.now(), v.costWithRerun()
	if err := rec.save(); err != nil {
		return false, err
	}
	pending, err := r.rerun(ctx, run.ID)
	if !pending && (err == nil || githubapi.NoEffect(err)) {
		run.Rerun = time.Time{}
	}
	return pending, err
}

func (r *Runner) mayRerun(v view) bool {
	return completed(v.WorkflowRun) && v.GetRunAttempt() <= r.cfg.Reruns && v.flaky()
}

// rerun reports whether the run is going again. A refusal is no error.
func (r *Runner) rerun(ctx context.Context, id int64) (bool, error) {
	_, err := r.api.Actions.RerunFailedJobsByID(ctx, r.api.Owner, r.api.Name, id)
	if githubapi.Status(err) != http.StatusForbidden {
		return err == nil, err
	}
	// It is too old, or someone was quicker.
	w, _, err := r.api.Actions.GetWorkflowRunByID(ctx, r.api.Owner, r.api.Name, id)
	return err == nil && !completed(w), err
}

// stop cancels a run, and reports whether it has stalled: it has long been
// asked to end, and has no task left that could take GPUs.
func (r *Runner) stop(ctx context.Context, w *github.WorkflowRun, asked time.Time) (stalled bool, err error) {
	err = r.cancel(ctx, w.GetID(), asked)
	if r.now().Sub(asked) >= stalledAfter {
		if v, unknown := r.view(ctx, w, scope{}); unknown == nil && !v.busy() {
			return true, nil
		}
	}
	return false, err
}

// cancel asks a run to end, and insists once it has had long enough since it was first asked.
func (r *Runner) cancel(ctx context.Context, id int64, asked time.Time) error {
	verb := "cancel"
	if r.now().Sub(asked) >= forceAfter {
		verb = "force-cancel"
	}
	req, err := r.api.NewRequest(http.MethodPost, fmt.Sprintf("repos/%s/actions/runs/%d/%s", r.api.FullName(), id, verb), nil)
	if err != nil {
		return err
	}
	_, err = r.api.Do(ctx, req, nil)
	// To go-github a 202 is an error; 409 means that the run has just ended, or stalled.
	if _, accepted := errors.AsType[*github.AcceptedError](err); accepted || githubapi.Status(err) == http.StatusConflict {
		return nil
	}
	return err
}

// The public visualiser draws the runs of one repository only.
const (
	publicRepository = "SemiAnalysisAI/InferenceX"
	publicVisualizer = "https://inferencex.semianalysis.com"
)

func (r *Runner) links(w *github.WorkflowRun) []tuner.Link {
	links := []tuner.Link{{Title: fmt.Sprintf("run %d", w.GetID()), URL: w.GetHTMLURL()}}
	site := strings.TrimSuffix(r.cfg.Visualizer, "/")
	if site == "" && strings.EqualFold(r.api.FullName(), publicRepository) {
		site = publicVisualizer
	}
	if site == "" {
		return links
	}
	return append(links,
		tuner.Link{Title: "visualiser", URL: fmt.Sprintf("%s/inference?unofficialRun=%d", site, w.GetID())},
		tuner.Link{Title: "evals", URL: fmt.Sprintf("%s/evaluation?unofficialRun=%d", site, w.GetID())})
}
