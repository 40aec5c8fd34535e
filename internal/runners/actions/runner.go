// Package actions runs jobs as GitHub Actions workflow runs, and follows the
// sweep that a repository itself runs on a pull request.
//
// GitHub cannot be asked to dispatch a run only once. So each run has a unique
// title, the intent to dispatch it is saved first, and a dispatch whose fate is
// unknown is looked for by that title until GitHub has had ample time to list it.
package actions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/githubapi"
	"nightjar/internal/keylock"
	"nightjar/policies"
	"nightjar/tuner"
)

// Clone is the part of Nightjar's own clone that the runner uses.
type Clone interface {
	Push(ctx context.Context, commit tuner.Commit, branch string) error
	DeleteBranch(ctx context.Context, branch string, expected tuner.Commit) error
	Without(ctx context.Context, commit tuner.Commit, folder string, at time.Time) (tuner.Commit, error)
	Tree(context.Context, tuner.Commit) (fs.FS, error)
}

// Runner is a seam.Runner and a seam.Sweeps. It keeps all its state in its folder.
type Runner struct {
	cfg   policies.Actions
	dir   string
	api   *githubapi.Client
	clone Clone

	mu sync.Mutex // guards the two maps, and is never held across a request
	// stopping holds when each branch's sweeps were first asked to end.
	stopping map[string]time.Time
	// swept spares the artifacts of an ended sweep from being downloaded at every poll.
	swept map[runAttempt]seam.SweepStatus
}

// New returns a runner that keeps its jobs under dir.
func New(cfg policies.Actions, dir string, api *githubapi.Client, clone Clone) *Runner {
	return &Runner{
		cfg: cfg, dir: dir, api: api, clone: clone,
		stopping: map[string]time.Time{}, swept: map[runAttempt]seam.SweepStatus{},
	}
}

// lock waits for the other calls about one job.
func (r *Runner) lock(ctx context.Context, key tuner.JobKey) (unlock func(), err error) {
	return keylock.Paths.Lock(ctx, filepath.Join(r.dir, string(key)))
}

// now is GitHub's time, which is that of runs and jobs.
func (r *Runner) now() time.Time { return r.api.OnGitHub(r.api.Clock.Now()).Round(0) }

// Start saves the job and dispatches its runs, together unless they go in turn. Once the job is
// saved it counts as started: Poll finishes what is left, and reports what hinders that.
func (r *Runner) Start(ctx context.Context, job tuner.Job) error {
	unlock, err := r.lock(ctx, job.Key)
	if err != nil {
		return err
	}
	defer unlock()
	rec, err := load(r.dir, job.Key)
	if errors.Is(err, fs.ErrNotExist) {
		if rec, err = r.plan(ctx, job); err == nil {
			err = rec.save()
		}
	}
	if err != nil {
		return err
	}
	_ = r.advance(ctx, rec)
	return ctx.Err()
}

// Poll reports on a job, and moves it on: it collects results, runs flaky jobs
// again, and stops what has passed its deadline.
func (r *Runner) Poll(ctx context.Context, key tuner.JobKey) (tuner.JobStatus, error) {
	unlock, err := r.lock(ctx, key)
	if err != nil {
		return tuner.JobStatus{}, err
	}
	defer unlock()
	rec, err := load(r.dir, key)
	if errors.Is(err, fs.ErrNotExist) {
		return tuner.JobStatus{State: tuner.Absent}, nil
	}
	if err == nil {
		err = r.advance(ctx, rec)
	}
	if err != nil {
		return tuner.JobStatus{}, err
	}
	return rec.status(), nil
}

// Cancel asks a job's runs to end, and dispatches no more of them.
func (r *Runner) Cancel(ctx context.Context, key tuner.JobKey) error {
	unlock, err := r.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	rec, err := load(r.dir, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || rec.Stop != "" {
		return err
	}
	rec.Stop = "The job was cancelled."
	if err := rec.save(); err != nil {
		return err
	}
	return r.advance(ctx, rec)
}

// Forget deletes the files of a job that has ended or is absent, logs included.
func (r *Runner) Forget(ctx context.Context, key tuner.JobKey) error {
	unlock, err := r.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	rec, err := load(r.dir, key)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !rec.ended():
		return fmt.Errorf("job %s is still %s", key, rec.status().State)
	}
	if err := r.deleteBranches(ctx, rec); err != nil {
		return err
	}
	return rec.dir.Remove()
}

// advance takes every run one step on. A run that is stuck holds up no other.
func (r *Runner) advance(ctx context.Context, rec *record) error {
	if deadline := rec.Job.Deadline; rec.Stop == "" && !deadline.IsZero() && !r.api.Clock.Now().Before(deadline) {
		rec.Stop = "The job reached its deadline."
	}
	if err := r.pushBranches(ctx, rec); err != nil {
		return err
	}
	var errs []error
	for _, run := range rec.Runs {
		if err := r.step(ctx, rec, run); err != nil {
			errs = append(errs, fmt.Errorf("run %s: %w", run.Name, err))
		}
	}
	if err := errors.Join(firstOf(errs), rec.save()); err != nil || !rec.ended() {
		return err
	}
	// A branch that cannot be deleted costs no results; Tidy tries again, and reports it.
	if r.deleteBranches(ctx, rec) != nil {
		return r.owe(rec.Job.Key)
	}
	return nil
}

// firstOf keeps an outage from being told once for each of a wide job's runs.
func firstOf(errs []error) error {
	switch len(errs) {
	case 0:
		return nil
	case 1:
		return errs[0]
	default:
		return fmt.Errorf("%w (and %d more)", errs[0], len(errs)-1)
	}
}

func (r *Runner) step(ctx context.Context, rec *record, run *run) error {
	if run.ID == 0 && !run.Done && rec.hasTurn(run) {
		if err := r.dispatch(ctx, rec, run); err != nil {
			return err
		}
	}
	if run.ID == 0 || run.Done {
		return nil
	}
	return r.follow(ctx, rec, run)
}

// Traits keeps within GitHub's rate limit, and says that runs wait long for their runners.
func (*Runner) Traits() seam.Traits {
	return seam.Traits{
		Poll: 30 * time.Second, SlowestPoll: 2 * time.Minute, Retry: 30 * time.Second,
		Parallel: 4, Queues: true, Screens: true,
	}
}
