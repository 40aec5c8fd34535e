package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/githubapi"
	"nightjar/internal/redact"
	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

// gap is what a launch asked for and did not get.
type gap struct {
	points []tuner.Point
	scores bool
	// spoilt is set if a failed task left a row. A rerun would report that beside the new one.
	spoilt bool
}

func (g gap) none() bool { return len(g.points) == 0 && !g.scores }

// curable reports whether something is lacking, and a rerun may bring it.
func curable(gaps []gap) bool {
	return slices.ContainsFunc(gaps, func(g gap) bool { return !g.none() }) && !slices.ContainsFunc(gaps, func(g gap) bool { return g.spoilt })
}

// shortfall holds results against a launch.
func (v view) shortfall(recipe tuner.Recipe, launch tuner.Launch, result tuner.LaunchResult) gap {
	g := gap{
		points: slices.DeleteFunc(slices.Clone(launch.Points), func(p tuner.Point) bool { return measured(result, p.ID()) }),
		// Workflows evaluate only some points, so scores are owed only where every point ran.
		scores: wantsScores(recipe, launch) && len(result.Scores) == 0 && len(launch.Points) >= len(recipe.Points),
	}
	// InferenceX fails an agentic job in which too many requests failed, and uploads its row all the same.
	for _, m := range result.Measurements {
		if m.Metrics[policies.ErrorRate] > 0 && v.rejected(m.Point.ID()) {
			g.points, g.spoilt = append(g.points, m.Point), true
		}
	}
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

// gaps lists what a run's launches owe, of those that have not said why.
func (rec *record) gaps(run *run, v view) []gap {
	var gaps []gap
	for _, i := range run.Launches {
		if rec.Results[i].Failure == nil {
			gaps = append(gaps, v.shortfall(rec.Job.RecipeOf(rec.Job.Launches[i]), rec.Job.Launches[i], rec.Results[i]))
		}
	}
	return gaps
}

// finish ends a run, with a failure for each launch that lacks something.
func (r *Runner) finish(ctx context.Context, rec *record, run *run, v view) error {
	for _, i := range run.Launches {
		result := &rec.Results[i]
		g := v.shortfall(rec.Job.RecipeOf(rec.Job.Launches[i]), rec.Job.Launches[i], *result)
		switch {
		case g.none() || result.Failure != nil:
		case rec.Stop != "":
			result.Failure = &tuner.Failure{Kind: tuner.Interrupted, Detail: rec.Stop}
		default:
			if err := r.explain(ctx, v, g, result, string(rec.dir)); err != nil {
				return err
			}
			// A benchmark's failure would be in the report, so this one is the workflow's.
			if rec.Whole && (result.Failure.Kind == tuner.Crashed || result.Failure.Kind == tuner.TimedOut) {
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
	if err := r.markOverrun(ctx, v); err != nil {
		return err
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
		f.Kind = tuner.Infrastructure
		f.Detail += fmt.Sprintf(" Its state is %s, though no job failed; see its page.", cmp.Or(v.GetConclusion(), v.GetStatus()))
	case slices.ContainsFunc(result.Warnings, func(w string) bool { return strings.Contains(w, artifactGone) }):
		f.Kind, f.Detail = tuner.Infrastructure, fmt.Sprintf("The artifacts of run %d have expired or been deleted.", v.GetID())
	case len(result.Warnings) > 0:
		f.Detail += " " + result.Warnings[0]
	}
	result.Failure = f
	return nil
}

// markOverrun finds out whether the longest of the cancelled tasks reached its
// time limit. GitHub calls such a job cancelled, and only an annotation says why.
func (r *Runner) markOverrun(ctx context.Context, v view) error {
	cancelled := slices.DeleteFunc(slices.Clone(v.latest), func(t task) bool { return !t.ran() || t.GetConclusion() != "cancelled" })
	if len(cancelled) == 0 {
		return nil
	}
	t := slices.MaxFunc(cancelled, func(a, b task) int { return cmp.Compare(a.held, b.held) })
	check, _ := strconv.ParseInt(path.Base(t.GetCheckRunURL()), 10, 64)
	notes, err := githubapi.All(func(page github.ListOptions) ([]*github.CheckRunAnnotation, *github.Response, error) {
		return r.api.Checks.ListCheckRunAnnotations(ctx, r.api.Owner, r.api.Name, check, &page)
	})
	if githubapi.Status(err)/100 == 4 {
		return nil // the permission is optional
	}
	for _, note := range notes {
		if strings.Contains(note.GetMessage(), "exceeded the maximum execution time") {
			t.Conclusion = new("timed_out")
		}
	}
	return err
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
			return redact.Text(echoedScript.ReplaceAllString(timestamp.ReplaceAllString(lines, ""), ""))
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
