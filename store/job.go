package store

import (
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/search"
)

// Job is a job with its results. It is saved before the runner hears of it.
type Job struct {
	tuner.Job
	Seq       int            `json:"seq"`                 // from 1, within its attempt
	Candidate int            `json:"candidate,omitempty"` // from 1; 0 before there is one
	Probes    []search.Probe `json:"probes,omitempty"`    // of a search, one a launch, without results

	Night    NightID           `json:"night"`
	Reserved policies.GPUHours `json:"reserved"`
	Created  time.Time         `json:"created"`
	Stopping bool              `json:"stopping,omitempty"` // Nightjar wants it ended

	Status tuner.JobStatus `json:"status"`
	Ended  time.Time       `json:"ended,omitzero"` // when its results were taken in
}

// Open reports whether the job's results have yet to be taken in.
func (j *Job) Open() bool { return j.Ended.IsZero() }

// Planned counts the measurements that the job asks for.
func (j *Job) Planned() int {
	n := 0
	for _, l := range j.Launches {
		n += len(l.Points)
	}
	return n
}

// Measured counts the measurements run so far. A failed one counts.
func (j *Job) Measured() int {
	n := 0
	for i, r := range j.Status.Launches {
		n += len(r.Measurements)
		if r.Failure != nil && r.Failure.Kind != tuner.Skipped && r.Failure.Kind != tuner.Interrupted &&
			i < len(j.Launches) && len(r.Measurements) < len(j.Launches[i].Points) {
			n++
		}
	}
	return n
}

// Failed returns the index of the launch whose failure stopped the job, or -1.
func (j *Job) Failed() int {
	first := -1
	for i, r := range j.Status.Launches {
		switch {
		case r.Failure == nil:
		case r.Failure.Kind != tuner.Skipped:
			return i
		case first < 0:
			first = i
		}
	}
	return first
}

// Failure returns the failure that stopped the job, which must have failed.
func (j *Job) Failure() tuner.Failure { return *j.Status.Launches[j.Failed()].Failure }

// Cut reports whether the job was ended by its cutoff, and why.
func (j *Job) Cut() (judge.Stop, bool) {
	if j.Failed() < 0 || j.Failure().Kind != tuner.Interrupted {
		return judge.Stop{}, false
	}
	return judge.Cut(j.Cutoff, j.Status.Launches[0].Measurements)
}

// Complete reports whether the job ended with everything that it asked for.
func (j *Job) Complete() bool { return !j.Open() && j.Failed() < 0 }

// PutJob saves a job of an attempt.
func (tx *Tx) PutJob(id ID, j *Job) { put(tx, jobsBucket, append(number(id), number(j.Seq)...), j) }

// Jobs returns an attempt's jobs in order.
func (tx *Tx) Jobs(id ID) []*Job { return under[*Job](tx, jobsBucket, number(id)) }

// Evidence is an attempt with all that it ran and logged.
type Evidence struct {
	Attempt *Attempt `json:"attempt"`
	Jobs    []*Job   `json:"jobs"`
	Events  []Event  `json:"events"`
}
