package actions

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/githubapi"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// queueLimit is just under the day after which GitHub cancels a job that has no runner.
	queueLimit = 23 * time.Hour
	// stalledAfter is how long a run may stay open with nothing to do. Now and
	// then GitHub leaves one so for good, and refuses to cancel it.
	stalledAfter = time.Hour
)

// view is a workflow run with its jobs. Those are called tasks here, since a
// job is something else to Nightjar.
type view struct {
	*github.WorkflowRun
	all    []task // of every attempt, each once
	latest []task // of the latest attempt, with those that it carried over
	ended  bool   // it has completed, or stalled after its last task
}

type task struct {
	*github.WorkflowJob
	points []tuner.Point // those that its name fits
	gpus   int
	held   time.Duration // how long it has had its runner
}

// scope is what a run may measure, and what it was asked to.
type scope struct {
	possible, asked []tuner.Point
	nodeGPUs        int
}

func scopeOf(job tuner.Job, run *run) scope {
	s := scope{nodeGPUs: job.Recipe.NodeGPUs}
	for _, i := range run.Launches {
		s.asked = union(s.asked, job.Launches[i].Points)
		s.possible = union(s.possible, job.RecipeOf(job.Launches[i]).Points)
	}
	s.possible = union(s.asked, s.possible)
	return s
}

func union(a, b []tuner.Point) []tuner.Point {
	all := slices.Clone(a)
	for _, p := range b {
		if !holds(all, p.ID()) {
			all = append(all, p)
		}
	}
	return all
}

func holds(points []tuner.Point, id tuner.PointID) bool {
	return slices.ContainsFunc(points, func(p tuner.Point) bool { return p.ID() == id })
}

func (r *Runner) view(ctx context.Context, w *github.WorkflowRun, s scope) (view, error) {
	jobs, err := githubapi.All(func(page github.ListOptions) ([]*github.WorkflowJob, *github.Response, error) {
		list, resp, err := r.api.Actions.ListWorkflowJobs(ctx, r.api.Owner, r.api.Name, w.GetID(), &github.ListWorkflowJobsOptions{Filter: "all", ListOptions: page})
		if err != nil {
			return nil, nil, err
		}
		return list.Jobs, resp, nil
	})
	v := view{WorkflowRun: w}
	for _, job := range jobs {
		t := newTask(job, s, r.now())
		if job.GetRunAttempt() == int64(w.GetRunAttempt()) {
			v.latest = append(v.latest, t)
		}
		// A rerun lists the jobs that it kept once more, under new IDs.
		if !slices.ContainsFunc(v.all, t.copyOf) {
			v.all = append(v.all, t)
		}
	}
	recent := func(t task) bool { return r.now().Sub(t.GetCompletedAt().Time) < stalledAfter }
	v.ended = completed(w) || len(v.latest) > 0 && !v.busy() && !slices.ContainsFunc(v.latest, recent) &&
		r.now().Sub(w.GetRunStartedAt().Time) >= stalledAfter
	return v, err
}

// busy reports whether a task has a runner, or may yet get one.
func (v view) busy() bool {
	return slices.ContainsFunc(v.latest, func(t task) bool { return t.GetStatus() != "completed" })
}

func (t task) copyOf(o task) bool {
	return t.GetRunAttempt() != o.GetRunAttempt() && t.GetName() == o.GetName() &&
		t.GetRunnerName() == o.GetRunnerName() && t.GetStartedAt().Equal(o.GetStartedAt())
}

var standardLabel = regexp.MustCompile(
	`^(ubuntu|windows|macos)-(latest|slim|\d[\d.]*)(-(arm|intel|x?large|vs\d+))?$`)

// hosted reports whether a job is for one of GitHub's standard runners, which have no GPUs.
// An owner may give a runner any label, but cannot put it in GitHub's own group.
func hosted(job *github.WorkflowJob) bool {
	group := job.GetRunnerGroupName() // none while it is queued
	return len(job.Labels) == 1 && standardLabel.MatchString(job.Labels[0]) && (group == "" || group == "GitHub Actions")
}

func newTask(job *github.WorkflowJob, s scope, now time.Time) task {
	t := task{WorkflowJob: job}
	if hosted(job) || job.GetConclusion() == "skipped" {
		return t
	}
	t.points = named(job.GetName(), s.possible)
	sized := t.points
	if len(sized) == 0 {
		sized = s.asked
	}
	t.gpus = 1
	for _, p := range sized {
		t.gpus = max(t.gpus, p.GPUs())
	}
	if n := s.nodeGPUs; n > 0 {
		t.gpus = (t.gpus + n - 1) / n * n
	}
	// A queued job has a start time too, but no runner.
	if job.GetRunnerName() != "" {
		if job.CompletedAt != nil {
			now = job.CompletedAt.Time
		}
		t.held = max(now.Sub(job.GetStartedAt().Time), 0)
	}
	return t
}

func (t task) ran() bool       { return t.gpus > 0 && t.GetRunnerName() != "" }
func (t task) succeeded() bool { return t.GetConclusion() == "success" }
func (t task) failed() bool {
	return t.GetConclusion() == "failure" || t.GetConclusion() == "timed_out"
}
func (t task) evalOnly() bool { return strings.HasSuffix(t.GetName(), "eval-only") }

// starved reports whether GitHub gave up waiting for a runner.
func (t task) starved() bool {
	return t.GetRunnerName() == "" && t.GetConclusion() != "skipped" && t.GetCompletedAt().Sub(t.GetCreatedAt().Time) >= queueLimit
}

// lost reports whether a task failed although none of its steps did, as when its runner dies.
func (t task) lost() bool {
	return t.GetConclusion() == "failure" && !slices.ContainsFunc(t.Steps, func(s *github.TaskStep) bool { return s.GetConclusion() == "failure" })
}

// rejected reports whether every task that could have measured a point failed.
func (v view) rejected(id tuner.PointID) bool {
	own := slices.DeleteFunc(slices.Clone(v.latest), func(t task) bool { return t.evalOnly() || !holds(t.points, id) })
	return len(own) > 0 && !slices.ContainsFunc(own, func(t task) bool { return !t.failed() })
}

func (v view) running() bool { return slices.ContainsFunc(v.all, task.ran) }

func (v view) cost() policies.GPUHours {
	var cost policies.GPUHours
	for _, t := range v.all {
		cost += policies.GPUHours(float64(t.gpus) * t.held.Hours())
	}
	return cost
}

// costWithRerun estimates the cost if the tasks that did not succeed run again, each as long as those that did.
func (v view) costWithRerun() policies.GPUHours {
	var sum, n time.Duration
	for _, t := range v.latest {
		if t.ran() && t.succeeded() {
			sum, n = sum+t.held, n+1
		}
	}
	cost := v.cost()
	for _, t := range v.latest {
		if !t.succeeded() {
			cost += policies.GPUHours(float64(t.gpus) * max(t.held, sum/max(n, 1)).Hours())
		}
	}
	return cost
}

// flaky reports whether running the failed tasks again could help: their
// runner was at fault, or their siblings worked. A cancelled run may be a
// person's doing, and one in which everything failed would fail again.
func (v view) flaky() bool {
	if slices.ContainsFunc(v.latest, task.starved) {
		return true
	}
	return v.GetConclusion() == "failure" && slices.ContainsFunc(v.latest, task.failed) &&
		slices.ContainsFunc(v.latest, func(t task) bool { return t.lost() || t.ran() && t.succeeded() })
}

// place records where and when the run had its GPUs.
func (v view) place(result *tuner.LaunchResult) {
	var nodes []string
	var first, last time.Time
	for _, t := range v.latest {
		if !t.ran() {
			continue
		}
		nodes = append(nodes, t.GetRunnerName())
		if at := t.GetStartedAt().Time; first.IsZero() || at.Before(first) {
			first = at
		}
		if at := t.GetCompletedAt().Time; v.ended && at.After(last) {
			last = at
		}
	}
	slices.Sort(nodes)
	result.Node, result.Started, result.Finished = strings.Join(slices.Compact(nodes), ", "), first, last
}

// took estimates how long a point held its GPUs, from the tasks that could be its own.
func (v view) took(id tuner.PointID) time.Duration {
	var sum, n time.Duration
	for _, t := range v.latest {
		if t.succeeded() && !t.evalOnly() && holds(t.points, id) {
			sum, n = sum+t.held/time.Duration(len(concurrencies(t.points))), n+1
		}
	}
	return sum / max(n, 1)
}

// current reports whether something made at a time belongs to the latest
// attempt, or to a task that it carried over.
func (v view) current(made time.Time) bool {
	return !made.Before(v.GetRunStartedAt().Time) || slices.ContainsFunc(v.latest, func(t task) bool {
		return t.succeeded() && !made.Before(t.GetStartedAt().Time) && !made.After(t.GetCompletedAt().Time)
	})
}
