package actions

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
	"nightjar/policies"
	"nightjar/tuner"
)

// sweepLogs is the folder for the logs of failed sweeps. No job key starts with a dot.
const sweepLogs = ".sweeps"

// sweepsKept bounds the ended sweeps in memory, and their logs on disk.
const sweepsKept = 100

// Sweep reports on the newest sweep at exactly this head, and runs its flaky jobs again within the limit.
func (r *Runner) Sweep(
	ctx context.Context, branch string, head tuner.Commit, recipes []tuner.Recipe, limit policies.GPUHours,
) (seam.SweepStatus, error) {
	runs, err := r.sweeps(ctx, branch, head)
	if err != nil {
		return seam.SweepStatus{}, err
	}
	var s scope
	for _, recipe := range recipes {
		s.possible, s.nodeGPUs = union(s.possible, recipe.Points), max(s.nodeGPUs, recipe.NodeGPUs)
	}
	s.asked = s.possible
	v, err := r.newestSweep(ctx, runs, s)
	if v == nil {
		return seam.SweepStatus{JobStatus: tuner.JobStatus{State: tuner.Absent}}, err
	}
	id := runAttempt{v.GetID(), v.GetRunAttempt()}
	r.mu.Lock()
	status, known := r.swept[id]
	_, stopping := r.stopping[branch]
	r.mu.Unlock()
	if known {
		return status, nil
	}
	status, err = r.sweepStatus(ctx, *v, recipes, !stopping && v.costWithRerun() <= limit)
	if status.State == tuner.Ended && completed(v.WorkflowRun) {
		r.remember(id, status)
		r.pruneSweepLogs()
	}
	return status, err
}

func (r *Runner) remember(id runAttempt, status seam.SweepStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.swept) == sweepsKept {
		clear(r.swept)
	}
	r.swept[id] = status
}

type runAttempt struct {
	id      int64
	attempt int
}

// pruneSweepLogs keeps the newest, whose jobs have the highest IDs.
func (r *Runner) pruneSweepLogs() {
	logs, _ := filepath.Glob(filepath.Join(r.dir, sweepLogs, "*.log"))
	slices.SortFunc(logs, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(b, a)) })
	for _, log := range logs[min(len(logs), sweepsKept):] {
		_ = os.Remove(log) // the next sweep tries again
	}
}

// newestSweep passes over runs that sweep nothing. One that has yet to show
// whether it will stands in only for a cancelled sweep, or for none.
func (r *Runner) newestSweep(ctx context.Context, runs []*github.WorkflowRun, s scope) (*view, error) {
	var starting *view
	for _, w := range runs {
		switch v, err := r.view(ctx, w, s); {
		case err != nil:
			return nil, err
		case v.idle():
		case v.starting():
			starting = cmp.Or(starting, &v)
		case starting != nil && v.GetConclusion() == "cancelled":
			return starting, nil
		default:
			return &v, nil
		}
	}
	return starting, nil
}

// idle reports whether a run ended with nothing to sweep. Every label starts a
// run, and so does a push after the reuse command.
func (v view) idle() bool {
	return v.ended && slices.Contains([]string{"skipped", "success", ""}, v.GetConclusion()) && !v.running()
}

func (v view) starting() bool {
	return !v.ended && !slices.ContainsFunc(v.all, func(t task) bool { return t.gpus > 0 })
}

// sweeps lists the sweeps of a branch of the repository itself, the newest
// first; with a head, only those of that commit.
func (r *Runner) sweeps(ctx context.Context, branch string, head tuner.Commit) ([]*github.WorkflowRun, error) {
	runs, err := r.runs(ctx, path.Base(r.cfg.SweepWorkflow), github.ListWorkflowRunsOptions{Event: "pull_request", Branch: branch, HeadSHA: string(head)})
	if githubapi.Status(err) == http.StatusNotFound {
		// Without the workflow there are none, unless it is the repository that is hidden.
		_, err = r.api.Repository(ctx)
	}
	return slices.DeleteFunc(runs, func(w *github.WorkflowRun) bool {
		return head != "" && w.GetHeadSHA() != string(head) || w.GetHeadBranch() != branch ||
			!strings.EqualFold(w.GetHeadRepository().GetFullName(), w.GetRepository().GetFullName())
	}), err
}

func (r *Runner) sweepStatus(ctx context.Context, v view, recipes []tuner.Recipe, mayRerun bool) (seam.SweepStatus, error) {
	status := seam.SweepStatus{Run: strconv.FormatInt(v.GetID(), 10), JobStatus: tuner.JobStatus{State: tuner.Queued, Cost: v.cost()}}
	for range recipes {
		result := tuner.LaunchResult{Links: r.links(v.WorkflowRun)}
		v.place(&result)
		status.Launches = append(status.Launches, result)
	}
	if v.running() {
		status.State = tuner.Running
	}
	if !v.ended {
		return status, nil
	}
	h, err := r.harvest(ctx, v)
	if err != nil {
		return seam.SweepStatus{}, err
	}
	gaps := make([]gap, len(recipes))
	for i, recipe := range recipes {
		launch := tuner.Launch{Image: recipe.Image, Points: recipe.Points, Eval: true}
		h.fill(&status.Launches[i], v, recipe, launch, true)
		gaps[i] = v.shortfall(recipe, launch, status.Launches[i])
	}
	// The attempt's number bounds the reruns, and GitHub refuses one while another runs.
	if mayRerun && r.mayRerun(v) && curable(gaps) {
		if pending, err := r.rerun(ctx, v.GetID()); pending || err != nil {
			status.Committed = v.costWithRerun()
			return status, err
		}
	}
	for i, g := range gaps {
		if g.none() {
			continue
		}
		if err := r.explain(ctx, v, g, &status.Launches[i], filepath.Join(r.dir, sweepLogs)); err != nil {
			return seam.SweepStatus{}, err
		}
	}
	status.State = tuner.Ended
	return status, nil
}

// CancelSweeps asks every unfinished sweep of a branch to end, and reports whether all have.
func (r *Runner) CancelSweeps(ctx context.Context, branch string) (ended bool, err error) {
	asked := r.markStopping(branch)
	runs, err := r.sweeps(ctx, branch, "")
	if err != nil {
		return false, err
	}
	ended = true
	for _, w := range slices.DeleteFunc(runs, completed) {
		stalled, err := r.stop(ctx, w, asked)
		if err != nil {
			return false, err
		}
		ended = ended && stalled
	}
	return ended, nil
}

// markStopping returns when a branch's sweeps were first asked to end.
func (r *Runner) markStopping(branch string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.stopping, func(_ string, asked time.Time) bool { return r.now().Sub(asked) > queueLimit })
	if _, ok := r.stopping[branch]; !ok {
		r.stopping[branch] = r.now()
	}
	return r.stopping[branch]
}

// Reused goes by InferenceX's own rule: the command stands alone on a line, by a member.
func (r *Runner) Reused(ctx context.Context, pull int, command string) (bool, error) {
	if command == "" {
		return false, nil
	}
	comments, err := r.api.Comments(ctx, pull)
	line := reuseLine(command)
	return slices.ContainsFunc(comments, func(c *github.IssueComment) bool {
		return slices.Contains([]string{"OWNER", "MEMBER", "COLLABORATOR"}, c.GetAuthorAssociation()) && line.MatchString(c.GetBody())
	}), err
}

// reuseLine matches a repository's reuse command. /use needs a run's number, and
// where it is known, the command that it replaced is still obeyed.
func reuseLine(command string) *regexp.Regexp {
	forms := regexp.QuoteMeta(command) + `([ \t]+\d+)?`
	if command == "/use" {
		forms = `/use[ \t]+\d+|/reuse-sweep-run([ \t]+\d+)?`
	}
	return regexp.MustCompile(`(?m)^\s*(` + forms + `)\s*$`)
}
