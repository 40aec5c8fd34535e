package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"nightjar/internal/redact"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/secrets"
	"nightjar/tuner"
)

// diskLag is how long a shared file system may hide a node's last writes.
const diskLag = 90 * time.Second

// settle gives the final status of a job that Slurm is done with. Its state
// is empty if Slurm has forgotten it.
func (r *Runner) settle(dir jobdir.Dir, spec jobdir.Spec, a allocation) (tuner.JobStatus, error) {
	outcome, err := dir.Outcome()
	if err != nil {
		return tuner.JobStatus{}, err
	}
	// With a short MinJobAge and no accounts, a job that went well is just gone.
	if outcome.State != tuner.Ended && (a.state == completed || a.state == "") {
		const overdue jobdir.Flag = "overdue"
		if _, err := dir.Raise(overdue); err != nil || time.Since(dir.Raised(overdue)) < diskLag {
			return tuner.JobStatus{State: tuner.Running, Cost: cost(spec, a)}, err
		}
	}
	job := "Slurm job " + a.id
	var why string
	switch doom := doomOf(dir); {
	case doom != "":
		why = job + " " + doom
	case takenAway[a.state] != "":
		why = job + " " + takenAway[a.state]
	case a.state == "":
		why = job + " is gone from the queue without a result"
	case !dir.Has(jobdir.Claimed):
		why = fmt.Sprintf("%s ended as %s before its worker started; the nodes must see %s and %s", job, a.state, r.executable, dir.Jobs())
	default:
		why = fmt.Sprintf("%s ended as %s, and its worker with it", job, a.state)
	}
	return r.conclude(dir, spec, a, why)
}

// conclude records the final status. Why explains whatever the worker left undone.
func (r *Runner) conclude(dir jobdir.Dir, spec jobdir.Spec, a allocation, why string) (tuner.JobStatus, error) {
	cause := tuner.Failure{Kind: tuner.Infrastructure, Detail: why, Excerpt: jobdir.Excerpt(dir.WorkerLog())}
	if stop := dir.Stopped(spec.Job, time.Now()); stop != nil && a.state == cancelled {
		cause = *stop
	}
	status, err := dir.Outcome()
	if err == nil && status.State != tuner.Ended {
		status, err = dir.Finish(spec.Job, dir.LastBeat(), cause)
	}
	if err != nil {
		return tuner.JobStatus{}, err
	}
	status.Cost = max(status.Cost, cost(spec, a))
	for _, launch := range status.Launches {
		// Slurm signals all of a job's processes, so a server can die of it
		// before the worker knows. No arm is blamed in such a job.
		if f := launch.Failure; f != nil && f.Kind != tuner.Skipped && takenAway[a.state] != "" {
			f.Kind, f.Detail = cause.Kind, cause.Detail
		}
	}
	if err := r.redact(status); err != nil {
		return tuner.JobStatus{}, err
	}
	return status, jobdir.Write(finalFile(dir), status)
}

// redact removes Nightjar's own secrets, which the worker was never told.
func (r *Runner) redact(status tuner.JobStatus) error {
	_, withheld := secrets.Withhold(os.Environ(), r.cfg.SecretVariables())
	redactor := redact.New(withheld)
	for _, launch := range status.Launches {
		if f := launch.Failure; f != nil {
			f.Detail, f.Excerpt = redactor.Replace(f.Detail), redactor.Replace(f.Excerpt)
		}
		if launch.Log == "" || len(withheld) == 0 || status.State != tuner.Ended {
			continue
		}
		if err := jobdir.Redact(launch.Log, redactor); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
