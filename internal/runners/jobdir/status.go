package jobdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// Holding is the GPUs that a job has been given.
type Holding struct {
	Since   time.Time
	Count   int
	Devices []string // empty for the whole machine
}

// cost returns the GPU time from the start of the holding until a moment.
func (h Holding) cost(until time.Time) policies.GPUHours {
	return policies.GPUHours(float64(h.Count) * max(until.Sub(h.Since), 0).Hours())
}

// Hold records that the job has its GPUs. Its cost starts here.
func (d Dir) Hold(h Holding) error { return Write(d.Path("held.json"), h) }

// Holding returns what Hold recorded, if it was called.
func (d Dir) Holding() (Holding, bool) {
	h, err := Read[Holding](d.Path("held.json"))
	return h, err == nil
}

// Beat records that the job is still at work.
func (d Dir) Beat() error {
	now := time.Now()
	return os.Chtimes(d.Path(string(Claimed)), now, now)
}

// LastBeat returns when the job was last known to be at work.
func (d Dir) LastBeat() time.Time { return d.Raised(Claimed) }

func (d Dir) resultFile(launch int) string { return d.Path(fmt.Sprintf("launch-%d.json", launch+1)) }

// LogFile returns the path of a launch's log.
func (d Dir) LogFile(launch int) string { return d.Path(fmt.Sprintf("launch-%d.log", launch+1)) }

// WorkerLog returns the path of the worker's own output.
func (d Dir) WorkerLog() string { return d.Path("worker.log") }

// Save records a launch's results so far. They are whole once Finished is set.
func (d Dir) Save(launch int, r tuner.LaunchResult) error { return Write(d.resultFile(launch), r) }

func (d Dir) results() ([]tuner.LaunchResult, error) {
	var results []tuner.LaunchResult
	for {
		r, err := Read[tuner.LaunchResult](d.resultFile(len(results)))
		if errors.Is(err, fs.ErrNotExist) {
			return results, nil
		} else if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
}

// Progress returns the status of a job that has not ended.
func (d Dir) Progress() (tuner.JobStatus, error) {
	held, ok := d.Holding()
	if !ok {
		return tuner.JobStatus{State: tuner.Queued}, nil
	}
	results, err := d.results()
	return tuner.JobStatus{State: tuner.Running, Launches: results, Cost: held.cost(time.Now())}, err
}

// Outcome returns the final status, or Absent if Finish has not recorded one.
func (d Dir) Outcome() (tuner.JobStatus, error) {
	status, err := Read[tuner.JobStatus](d.Path("end.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return tuner.JobStatus{State: tuner.Absent}, nil
	}
	return status, err
}

// Finish records the final status of a job of which nothing runs any more,
// and removes its checkouts. It held its GPUs until the given moment, and
// cause is why it has launches left, if it has.
func (d Dir) Finish(job tuner.Job, until time.Time, cause tuner.Failure) (tuner.JobStatus, error) {
	results, err := d.results()
	if err != nil {
		return tuner.JobStatus{}, err
	}
	results = append(results, make([]tuner.LaunchResult, max(len(job.Launches)-len(results), 0))...)
	for i := range results {
		r := &results[i]
		if !r.Finished.IsZero() {
			continue
		}
		failure := cause
		if r.Log != "" {
			r.Finished, failure.Excerpt = until, Excerpt(r.Log)
		}
		if i > 0 && results[i-1].Failure != nil && job.Purpose != tuner.ForSearch && cause.Kind != tuner.Interrupted {
			failure = tuner.Failure{Kind: tuner.Skipped, Detail: "an earlier launch of the job failed"}
		}
		r.Failure = &failure
	}
	status := tuner.JobStatus{State: tuner.Ended, Launches: results}
	if held, ok := d.Holding(); ok {
		status.Cost = held.cost(until)
	}
	_ = removeTree(d.Path("checkouts")) // what will not go must not cost the results; Remove reports it
	return status, Write(d.Path("end.json"), status)
}

// Stopped returns why a job must not go on at a moment, or nil if it may.
func (d Dir) Stopped(job tuner.Job, now time.Time) *tuner.Failure {
	switch {
	case d.Has(Cancelled):
		return &tuner.Failure{Kind: tuner.Interrupted, Detail: "the job was cancelled"}
	case d.overLimit(job, now):
		return &tuner.Failure{Kind: tuner.Interrupted, Detail: "the job was stopped at the limit of its budget"}
	case !job.Deadline.IsZero() && !now.Before(job.Deadline):
		return &tuner.Failure{Kind: tuner.Interrupted, Detail: "the job was stopped at its deadline, " + job.Deadline.Format(time.RFC3339)}
	}
	return nil
}

// SetLimit replaces the job's own limit.
func (d Dir) SetLimit(limit policies.GPUHours) error { return Write(d.Path("limit.json"), limit) }

func (d Dir) overLimit(job tuner.Job, now time.Time) bool {
	limit, err := Read[policies.GPUHours](d.Path("limit.json"))
	if err != nil {
		limit = job.Limit
	}
	held, ok := d.Holding()
	return ok && limit > 0 && held.cost(now) >= limit
}

// Cancel asks the job's worker to stop. An absent job is no error.
func (d Dir) Cancel() error {
	if _, err := d.Raise(Cancelled); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
