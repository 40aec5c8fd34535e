// Package kubernetes runs each job as one Job with one pod, so both arms of a round
// share a node and its GPUs. Nothing is shared with the nodes but the API: the job
// goes in as Secrets, and results come back in the pod's logs, from which the job's
// folder is kept as a worker on this machine would keep it. A Job is found by its name.
//
// It runs kubectl, which heeds every kubeconfig and credential plug-in, and spares
// every other user of Nightjar the weight of client-go.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/keylock"
	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

// Runner is a seam.Runner. It keeps nothing in memory.
type Runner struct {
	cfg     policies.Config
	jobsDir string
	clone   *git.Clone
}

// New returns a runner that keeps its jobs' logs and results in a folder.
func New(cfg policies.Config, jobsDir string, clone *git.Clone) *Runner {
	return &Runner{cfg, jobsDir, clone}
}

// Traits spares the API server frequent questions.
func (*Runner) Traits() seam.Traits {
	return seam.Traits{
		Poll: time.Second, SlowestPoll: 15 * time.Second, Retry: 5 * time.Second, Parallel: 4, Shortens: true,
	}
}

// with does some work on a job's folder, one piece of work at a time.
func (r *Runner) with(ctx context.Context, key tuner.JobKey, work func(jobdir.Dir) error) error {
	dir, err := jobdir.Of(r.jobsDir, key)
	if err != nil {
		return err
	}
	unlock, err := keylock.Paths.Lock(ctx, string(dir))
	if err != nil {
		return err
	}
	defer unlock()
	return work(dir)
}

// submissionFile holds a job's manifests until the cluster has them all.
func submissionFile(dir jobdir.Dir) string { return dir.Path("submission.json") }

// Start submits the job, unless the cluster has or has had it.
func (r *Runner) Start(ctx context.Context, job tuner.Job) error {
	return r.with(ctx, job.Key, func(dir jobdir.Dir) error {
		if status, err := r.poll(ctx, dir); err != nil || status.State != tuner.Absent {
			return err
		}
		// A submission whose answer was lost may yet come through, so it is sent again as it was.
		s, err := jobdir.Read[submission](submissionFile(dir))
		if errors.Is(err, fs.ErrNotExist) {
			s, err = r.prepare(ctx, dir, job)
		}
		if err != nil || s.Job == nil {
			return err
		}
		uid, _, err := r.create(ctx, s.Job)
		if err == nil {
			return r.complete(ctx, dir, s, uid)
		}
		if !isRefusal(err.Error()) {
			return err
		}
		return refuse(dir, job, fault("Kubernetes refused the job; run nightjar doctor (%v)", err))
	})
}

// prepare writes a job's manifests. If it can have none, the job is ended instead.
func (r *Runner) prepare(ctx context.Context, dir jobdir.Dir, job tuner.Job) (submission, error) {
	spec := r.spec(job)
	if err := errors.Join(os.MkdirAll(string(dir), 0o700), dir.Prepare(ctx, r.clone, spec)); err != nil {
		return submission{}, err
	}
	if _, err := r.madePod(); err != nil { // no arm's doing
		return submission{}, refuse(dir, job, fault("%v", err))
	}
	sides, err := r.readSides(dir, job)
	if err != nil {
		return submission{}, err
	}
	if slices.Contains(sides, nil) && job.Purpose != tuner.ForSearch || len(distinct(sides)) == 0 {
		skipped := &tuner.Failure{Kind: tuner.Skipped, Detail: "another launch of the job cannot be run"}
		return submission{}, refuse(dir, job, skipped)
	}
	s, err := r.compose(dir, &spec, sides)
	if err != nil {
		return submission{}, refuse(dir, job, fault("%v", err))
	}
	return s, errors.Join(jobdir.Write(dir.Path("job.json"), spec), jobdir.Write(submissionFile(dir), s))
}

func (r *Runner) spec(job tuner.Job) jobdir.Spec {
	return jobdir.NewSpec(jobdir.Host{Allocated: true, InImage: true}, r.cfg, job)
}

// refuse ends a job that gets no pod.
func refuse(dir jobdir.Dir, job tuner.Job, cause *tuner.Failure) error {
	_, err := finish(dir, job, time.Now(), *cause)
	return err
}

// finish records a job's end. Launches that failed before it began may lie beyond one that never ran.
func finish(dir jobdir.Dir, job tuner.Job, until time.Time, cause tuner.Failure) (tuner.JobStatus, error) {
	for i := range job.Launches {
		if _, err := os.Stat(dir.LogFile(i)); err != nil && !dir.Done(i) {
			if err := dir.Save(i, tuner.LaunchResult{}); err != nil {
				return tuner.JobStatus{}, err
			}
		}
	}
	return dir.Finish(job, until, cause)
}

// complete makes what a Job owns. Its pod waits for that, and it goes with the
// Job, so the daemon needs no right to read or delete a Secret.
func (r *Runner) complete(ctx context.Context, dir jobdir.Dir, s submission, uid string) error {
	owner := object{"apiVersion": "batch/v1", "kind": "Job", "name": child(s.Job, "metadata")["name"], "uid": uid}
	for _, owned := range s.Owned {
		child(owned, "metadata")["ownerReferences"] = []object{owner}
		_, _, err := r.create(ctx, owned)
		if err == nil || strings.Contains(err.Error(), "(AlreadyExists)") {
			continue
		}
		// The pod would hold its GPUs while it waited, even for a quota that may pass.
		if !refused.MatchString(err.Error()) {
			return err
		}
		why := fault("Kubernetes refused the job's files; run nightjar doctor (%v)", err)
		if err := jobdir.Write(courseFile(dir), course{Cause: why}); err != nil {
			return err
		}
		break
	}
	if _, err := dir.Raise(jobdir.Submitted); err != nil {
		return err
	}
	return os.Remove(submissionFile(dir))
}

// Poll reports on a job. It has ended only once its pod has.
func (r *Runner) Poll(ctx context.Context, key tuner.JobKey) (status tuner.JobStatus, err error) {
	err = r.with(ctx, key, func(dir jobdir.Dir) (err error) {
		status, err = r.poll(ctx, dir)
		return err
	})
	return status, err
}

func (r *Runner) poll(ctx context.Context, dir jobdir.Dir) (tuner.JobStatus, error) {
	status, err := dir.Outcome()
	if err != nil || status.State == tuner.Ended {
		return status, err
	}
	spec, err := dir.Spec()
	if errors.Is(err, fs.ErrNotExist) {
		return status, nil
	} else if err != nil {
		return status, err
	}
	v, err := r.look(ctx, jobName(spec.Job.Key))
	if err != nil {
		return status, err
	}
	if !dir.Has(jobdir.Submitted) {
		if v.job == nil {
			return status, nil
		}
		s, err := jobdir.Read[submission](submissionFile(dir))
		if err == nil {
			err = r.complete(ctx, dir, s, v.job.Metadata.UID)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !dir.Has(jobdir.Cancelled) {
			return status, err
		}
	}
	return r.follow(ctx, dir, spec, v)
}

// Cancel deletes the Job. Poll asks again until it has gone.
func (r *Runner) Cancel(ctx context.Context, key tuner.JobKey) error {
	return r.with(ctx, key, func(dir jobdir.Dir) error {
		if _, err := dir.Spec(); errors.Is(err, fs.ErrNotExist) { // it may be the job of a state folder that was lost
			return r.remove(ctx, jobName(key))
		}
		if err := dir.Cancel(); err != nil {
			return err
		}
		status, err := r.poll(ctx, dir)
		if err == nil && status.State == tuner.Absent {
			return dir.Remove()
		}
		return err
	})
}

// Forget deletes the files of a job that has ended or is absent, logs included.
func (r *Runner) Forget(ctx context.Context, key tuner.JobKey) error {
	return r.with(ctx, key, func(dir jobdir.Dir) error {
		if status, err := r.poll(ctx, dir); err != nil {
			return err
		} else if status.State != tuner.Ended && status.State != tuner.Absent {
			return fmt.Errorf("job %s is still %s", key, status.State)
		}
		return dir.Remove()
	})
}

// Tidy has nothing to do: a Job is deleted before its end is reported.
func (*Runner) Tidy(context.Context) error { return nil }

// Jobs lists Nightjar's Jobs in the namespace that have not ended.
func (r *Runner) Jobs(ctx context.Context) (keys []tuner.JobKey, err error) {
	jobs, err := r.list(ctx, "jobs.batch", "--selector="+jobLabel)
	for _, job := range jobs {
		_, complete := job.condition("Complete")
		if _, failed := job.condition("Failed"); !complete && !failed && !job.deleting() {
			keys = append(keys, tuner.JobKey(job.Metadata.Annotations[keyAnnotation]))
		}
	}
	return keys, err
}
