package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/internal/runners/actions"
	"nightjar/internal/runners/local"
	"nightjar/policies"
	"nightjar/tuner"
)

func newMeasureCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "measure DIR",
		Short:   "Run the job on standard input here, and leave its report in a folder; a workflow starts this",
		Example: `  nightjar measure "$RUNNER_TEMP/report" <<<"$JOB"`,
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var job tuner.Job
			if err := json.NewDecoder(cmd.InOrStdin()).Decode(&job); err != nil || len(job.Launches) == 0 {
				return input.Errorf("standard input holds no job; pass the workflow's input nightjar-job there")
			}
			cfg, err := a.config()
			if err != nil {
				return err
			}
			status, err := measureHere(cmd.Context(), cfg, job, args[0])
			if err != nil {
				return err
			}
			// A failed benchmark is a result, and no reason to fail the workflow.
			return show(a, status, func(w io.Writer) {
				for i, l := range status.Launches {
					outcome := report.Count(len(l.Measurements), "measurement")
					if l.Failure != nil {
						outcome += "; " + report.Line(l.Failure.Detail)
					}
					fmt.Fprintf(w, "%s: %s\n", job.Launches[i].Arm, outcome)
				}
			})
		},
	}
}

// measureHere runs a job with the local runner, on commits that the checkout holds.
func measureHere(ctx context.Context, cfg policies.Config, job tuner.Job, out string) (status tuner.JobStatus, err error) {
	checkout, err := remoteOf(ctx, cfg)
	if err != nil {
		return status, err
	}
	executable, err := os.Executable()
	if err != nil {
		return status, err
	}
	scratch, err := os.MkdirTemp("", "nightjar-measure-")
	if err != nil {
		return status, err
	}
	defer os.RemoveAll(scratch)
	clone, err := git.Open(ctx, filepath.Join(scratch, "clone"), checkout, nil)
	if err != nil {
		return status, err
	}
	for _, l := range job.Launches {
		if _, err := clone.Fetch(ctx, string(l.Commit)); err != nil {
			return status, input.Errorf("the checkout lacks commit %s (%v); check the repository out with fetch-depth: 0", l.Commit, err)
		}
	}
	runner := local.New(cfg, filepath.Join(scratch, "jobs"), clone, executable)
	status, err = actions.Measure(ctx, runner, job, out)
	return status, errors.Join(err, runner.Restore(context.WithoutCancel(ctx)))
}
