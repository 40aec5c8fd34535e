package actions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"nightjar/internal/atomicfile"
	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

const recordFile = "runs.json"

// record is all that the runner knows of a job.
type record struct {
	Job      tuner.Job            `json:"job"`
	Workflow string               `json:"workflow"`
	Ref      string               `json:"ref"`
	Whole    bool                 `json:"whole"` // one run measures every launch, and reports as "nightjar measure" does
	Created  time.Time            `json:"created"`
	Branches []*branch            `json:"branches"`
	Runs     []*run               `json:"runs"`
	Results  []tuner.LaunchResult `json:"results"` // one for each launch
	Stop     string               `json:"stop"`    // why the job must end early, if it must

	dir   jobdir.Dir
	saved []byte
}

// run is one workflow run, from the intent to dispatch it to its end.
type run struct {
	Name     string            `json:"name"` // stands in its title, and in no other
	Inputs   map[string]string `json:"inputs"`
	Launches []int             `json:"launches"`
	Brief    bool              `json:"brief,omitempty"` // its agentic points are shortened

	Sent     time.Time `json:"sent"`     // of the dispatch that may have arrived
	Accepted bool      `json:"accepted"` // GitHub is known to have taken it
	Resent   bool      `json:"resent"`   // an earlier one was given up for lost
	ID       int64     `json:"id"`

	Collected int       `json:"collected"` // the last attempt whose results are in
	Rerun     time.Time `json:"rerun"`     // when its failed jobs were last asked for
	Cancelled time.Time `json:"cancelled"` // when it was first asked to end

	Running bool              `json:"running"` // it has had GPUs
	Done    bool              `json:"done"`
	Cost    policies.GPUHours `json:"cost"`
	// Committed is its estimated cost with its last rerun.
	Committed policies.GPUHours `json:"committed,omitempty"`
}

func load(root string, key tuner.JobKey) (*record, error) {
	dir, err := jobdir.Of(root, key)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(dir.Path(recordFile))
	if err != nil {
		return nil, err
	}
	// A damaged record is never taken for an absent one, which would be dispatched again.
	rec := &record{dir: dir, saved: data}
	if err := json.Unmarshal(data, rec); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); cancel the job's runs on GitHub, then delete the file", dir.Path(recordFile), err)
	}
	return rec, nil
}

// save is atomic and synced, since an intent must outlast a power cut.
func (rec *record) save() error {
	data, err := json.Marshal(rec)
	if err != nil || bytes.Equal(data, rec.saved) {
		return err
	}
	if err := atomicfile.Write(rec.dir.Path(recordFile), data); err != nil {
		return err
	}
	rec.saved = data
	return nil
}

func (rec *record) ended() bool {
	return !slices.ContainsFunc(rec.Runs, func(r *run) bool { return !r.Done })
}

// fail ends a run that will bring no more results.
func (rec *record) fail(r *run, kind tuner.FailureKind, detail string) {
	for _, i := range r.Launches {
		rec.Results[i].Failure = &tuner.Failure{Kind: kind, Detail: detail}
	}
	r.Done = true
}

// hasTurn reports whether a run may be dispatched. One that follows a canary waits for it, and ends if that fell short.
func (rec *record) hasTurn(r *run) bool {
	first := rec.Runs[0]
	if !rec.Job.InTurn || r == first || !r.Sent.IsZero() || rec.Stop != "" {
		return true
	}
	stop, cut := judge.Cut(rec.Job.Cutoff, rec.Results[0].Measurements)
	switch {
	case !first.Done:
	case rec.Results[0].Failure != nil:
		rec.fail(r, tuner.Skipped, "An earlier launch of the job failed.")
	case cut:
		rec.fail(r, tuner.Interrupted, stop.Why)
	default:
		return true
	}
	return false
}

func (rec *record) status() tuner.JobStatus {
	status := tuner.JobStatus{State: tuner.Queued, Launches: rec.Results}
	var ahead policies.GPUHours
	for _, r := range rec.Runs {
		if status.Cost += r.Cost; !r.Done {
			ahead += max(r.Committed-r.Cost, 0)
		}
		if r.Brief {
			markLengths(status.Launches[r.Launches[0]].Measurements)
		}
		if r.Running {
			status.State = tuner.Running
		}
	}
	if ahead > 0 {
		status.Committed = status.Cost + ahead
	}
	if rec.ended() {
		status.State = tuner.Ended
	}
	return status
}
