package actions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/runners/jobdir"
	"nightjar/tuner"
)

// gap is what a launch asked for and did not get.
type gap struct {
	points []tuner.Point
	scores bool
}

func (g gap) none() bool { return len(g.points) == 0 && !g.scores }

// gapOf holds results against a launch. Workflows evaluate only some points,
// so scores are owed only where every point ran.
func gapOf(recipe tuner.Recipe, launch tuner.Launch, result tuner.LaunchResult) gap {
	return gap{
		points: slices.DeleteFunc(slices.Clone(launch.Points), func(p tuner.Point) bool { return measured(result, p.ID()) }),
		scores: wantsScores(recipe, launch) && len(result.Scores) == 0 && len(launch.Points) >= len(recipe.Points),
	}
}

// shortfall adds to gapOf the evaluations that failed while others gave scores.
func (v view) shortfall(recipe tuner.Recipe, launch tuner.Launch, result tuner.LaunchResult) gap {
	g := gapOf(recipe, launch, result)
	scored := func(p tuner.Point) bool {
		return slices.ContainsFunc(result.Scores, func(s tuner.Score) bool { return s.Point == p.ID() })
	}
	for _, t := range v.latest {
		if wantsScores(recipe, launch) && t.evalOnly() && len(t.points) > 0 && !t.succeeded() && !slices.ContainsFunc(t.points, scored) {
			g.scores = true
		}
	}
	return g
}

// lacks reports whether a run owes something, and has not said why.
func (rec *record) lacks(run *run, v view) bool {
	return slices.ContainsFunc(run.Launches, func(i int) bool {
		return rec.Results[i].Failure == nil && !v.shortfall(rec.Job.Recipe, rec.Job.Launches[i], rec.Results[i]).none()
	})
}

// finish ends a run, with a failure for each launch that lacks something.
func (r *Runner) finish(ctx context.Context, rec *record, run *run, v view) error {
	for _, i := range run.Launches {
		result := &rec.Results[i]
		g := v.shortfall(rec.Job.Recipe, rec.Job.Launches[i], *result)
		switch {
		case g.none() || result.Failure != nil:
		case rec.Stop != "":
			result.Failure = &tuner.Failure{Kind: tuner.Interrupted, Detail: rec.Stop}
		default:
			if err := r.explain(ctx, v, g, result, string(rec.dir)); err != nil {
				return err
			}
			// A benchmark's failure would be in the report, so this one is the workflow's.
			if rec.Whole && result.Failure.Kind == tuner.Crashed {
				result.Failure.Kind = tuner.Infrastructure
			}
		}
	}
	run.Done = true
	return nil
}

// explain gives a result the failure behind a gap, and keeps the log in dir.
func (r *Runner) explain(ctx context.Context, v view, g gap, result *tuner.LaunchResult, dir string) error {
	f := &tuner.Failure{Kind: tuner.BadResult, Detail: fmt.Sprintf("Run %d gave no accuracy score.", v.GetID())}
	if len(g.points) > 0 {
		f.Point = g.points[0].ID()
		f.Detail = fmt.Sprintf("Run %d gave no result for %s.", v.GetID(), f.Point)
	}
	switch t, found := v.culprit(g); {
	case found:
		f.Kind, f.Detail = t.blame(v.GetID())
		if i := slices.IndexFunc(g.points, func(p tuner.Point) bool { return holds(t.points, p.ID()) }); i >= 0 {
			f.Point = g.points[i].ID()
		}
		log, err := r.keepLog(ctx, t, dir)
		if err != nil {
			return fmt.Errorf("the log of %q: %w", t.GetName(), err)
		}
		result.Log, f.Excerpt = log, jobdir.Excerpt(log)
	case v.GetConclusion() == "cancelled":
		f.Kind, f.Detail = tuner.Interrupted, fmt.Sprintf("Run %d was cancelled on GitHub, or a job reached its time limit.", v.GetID())
	case v.GetConclusion() != "success":
		f.Kind, f.Detail = tuner.Infrastructure, fmt.Sprintf("Run %d ended as %s.", v.GetID(), v.GetConclusion())
	case slices.ContainsFunc(result.Warnings, func(w string) bool { return strings.Contains(w, artifactGone) }):
		f.Kind, f.Detail = tuner.Infrastructure, fmt.Sprintf("The artifacts of run %d have expired or been deleted.", v.GetID())
	case len(result.Warnings) > 0:
		f.Detail += " " + result.Warnings[0]
	}
	result.Failure = f
	return nil
}

// culprit picks the failed task that best explains a gap.
func (v view) culprit(g gap) (best task, found bool) {
	rank := func(t task) int {
		switch {
		case t.evalOnly() && len(g.points) == 0,
			!t.evalOnly() && slices.ContainsFunc(g.points, func(p tuner.Point) bool { return holds(t.points, p.ID()) }):
			return 2
		case t.gpus > 0:
			return 1
		}
		return 0
	}
	for _, t := range v.latest {
		if (t.failed() || t.starved()) && (!found || rank(t) > rank(best)) {
			best, found = t, true
		}
	}
	return best, found
}

func (t task) blame(run int64) (tuner.FailureKind, string) {
	kind, what := tuner.Crashed, "failed"
	switch {
	case t.starved():
		kind, what = tuner.Infrastructure, "waited a day for a runner"
	case t.lost():
		kind, what = tuner.Infrastructure, "lost its runner"
	case t.gpus == 0:
		kind = tuner.Infrastructure
	case t.GetConclusion() == "timed_out":
		kind, what = tuner.TimedOut, "reached its time limit"
	}
	return kind, fmt.Sprintf("Job %q of run %d %s.", t.GetName(), run, what)
}

var (
	timestamp = regexp.MustCompile(`(?m)^\x{FEFF}?\d{4}-\d\d-\d\dT[\d:.]+Z `)
	// A step's script is echoed in this colour, with every error message that it could print.
	echoedScript = regexp.MustCompile(`(?m)^\x1b\[36;1m.*\n`)
)

// keepLog saves a task's log, whose secrets GitHub has masked. It returns "" if there is none.
func (r *Runner) keepLog(ctx context.Context, t task, dir string) (string, error) {
	link, resp, err := r.api.Actions.GetWorkflowJobLogs(ctx, r.api.Owner, r.api.Name, t.GetID(), redirects)
	if gone(resp) {
		return "", nil
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, fmt.Sprintf("job-%d.log", t.GetID()))
	err = fetch(ctx, link, func(body io.Reader) error {
		return writeLog(name, body, func(lines string) string {
			return echoedScript.ReplaceAllString(timestamp.ReplaceAllString(lines, ""), "")
		})
	})
	if err != nil && ctx.Err() == nil {
		return "", nil //nolint:nilerr // a lost runner leaves a link to no log, and the failure stands without one
	}
	return name, err
}

func writeLog(name string, log io.Reader, clean func(string) string) error {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(jobdir.CopyLog(file, log, clean), file.Close())
}
