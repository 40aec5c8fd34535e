package actions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/runners/jobdir"
	"nightjar/tuner"
)

// A workflow that takes a whole job uploads Measure's folder under this name.
const (
	reportArtifact = "nightjar-report"
	reportFile     = "report.json"
)

// report is how a whole job went.
type report struct {
	Key      tuner.JobKey         `json:"key"`
	Commits  []tuner.Commit       `json:"commits"`
	Launches []tuner.LaunchResult `json:"launches"`
}

func commitsOf(job tuner.Job) []tuner.Commit {
	var commits []tuner.Commit
	for _, l := range job.Launches {
		commits = append(commits, l.Commit)
	}
	return commits
}

func logName(launch int) string { return fmt.Sprintf("launch-%d.log", launch+1) }

// Measure is the workflow's side of a whole job: it runs the job on this
// machine, and leaves its report and logs in a folder. When ctx ends it cancels
// the job, and still reports what was measured.
func Measure(ctx context.Context, local seam.Runner, job tuner.Job, dir string) (tuner.JobStatus, error) {
	const poll = 100 * time.Millisecond
	if err := errors.Join(os.MkdirAll(dir, 0o755), local.Start(ctx, job)); err != nil {
		return tuner.JobStatus{}, err
	}
	for rest := context.WithoutCancel(ctx); ; time.Sleep(poll) {
		if ctx.Err() != nil {
			if err := local.Cancel(rest, job.Key); err != nil {
				return tuner.JobStatus{}, err
			}
		}
		status, err := local.Poll(rest, job.Key)
		if err != nil {
			return status, errors.Join(err, local.Cancel(rest, job.Key))
		}
		if status.State == tuner.Ended {
			return status, writeReport(job, status, dir)
		}
	}
}

func writeReport(job tuner.Job, status tuner.JobStatus, dir string) error {
	for i, l := range status.Launches {
		if log, err := os.ReadFile(l.Log); err == nil {
			// The ends of the logs must fit the artifact together.
			log = log[max(len(log)-maxArtifact/2/len(status.Launches), 0):]
			if err := os.WriteFile(filepath.Join(dir, logName(i)), log, 0o600); err != nil {
				return err
			}
		}
	}
	return jobdir.Write(filepath.Join(dir, reportFile), report{job.Key, commitsOf(job), status.Launches})
}

// collectReport takes a whole job's results from one attempt alone, so that its arms stay paired.
func (r *Runner) collectReport(ctx context.Context, rec *record, v view) error {
	artifacts, err := r.artifacts(ctx, v)
	if err != nil {
		return err
	}
	for i := range rec.Results {
		rec.Results[i] = tuner.LaunchResult{Links: rec.Results[i].Links}
	}
	var problems []string
	if artifacts = matching(artifacts, reportArtifact); len(artifacts) == 0 {
		problems = []string{"It uploaded no artifact named " + reportArtifact + "."}
	}
	err = r.readEach(ctx, artifacts, rec.readReport, &problems)
	for i := range rec.Results {
		rec.Results[i].Warnings = append(rec.Results[i].Warnings, problems...)
	}
	return err
}

func (rec *record) readReport(archive []byte) error {
	files, err := unzip(archive)
	if err != nil {
		return err
	}
	var got report
	if err := json.Unmarshal(files[reportFile], &got); err != nil {
		return input.Errorf("its %s cannot be read: %v", reportFile, err)
	}
	if got.Key != rec.Job.Key || !slices.Equal(got.Commits, commitsOf(rec.Job)) || len(got.Launches) != len(rec.Results) {
		return input.Errorf("it reports on another job, %q", got.Key)
	}
	for i, result := range got.Launches {
		result.Links, result.Log = rec.Results[i].Links, ""
		if log, ok := files[logName(i)]; ok {
			result.Log = rec.dir.Path(logName(i))
			if err := writeLog(result.Log, bytes.NewReader(log), func(s string) string { return s }); err != nil {
				return err
			}
		}
		rec.Results[i] = result
	}
	return nil
}
