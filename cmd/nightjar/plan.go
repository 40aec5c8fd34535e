package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/agent/plan"
	"nightjar/internal/control"
	"nightjar/internal/report"
	"nightjar/policies"
)

func newPlanCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "plan [KEY...]",
		Short:   "Show tonight's proposals, ranked, and change nothing",
		Example: "  nightjar plan\n  nightjar plan --json qwen",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.connect(cmd.Context(), needAgent)
			if err != nil {
				return err
			}
			defer s.close()
			a.warnUncommitted(cmd.Context(), s)
			plan, err := s.Plan(cmd.Context(), keys(args))
			if err != nil {
				return err
			}
			night, err := s.Night(0, -1)
			if err != nil {
				return err
			}
			s.close()
			view := control.NewPlanView(plan)
			return show(a, view, func(w io.Writer) {
				fmt.Fprint(w, view.Text())
				printPlanEnd(w, plan, s.config)
				if night.Paused {
					fmt.Fprintln(w, pausedNote)
				}
			})
		},
	}
}

// printPlanEnd says how much of a plan one night takes on, or why it may be empty.
func printPlanEnd(w io.Writer, plan plan.Plan, cfg policies.Config) {
	switch {
	case len(plan.Proposals) > 1:
		fmt.Fprintf(w, "\nA night takes these %d proposals from the top, until it has spent %s or %s, or has %s open or under way.\n",
			len(plan.Proposals), report.GPUHours(cfg.Budget.GPUHours), report.Count(cfg.Budget.Measurements, "measurement"), report.Count(cfg.PullRequest.MaxOpen, "attempt"))
	case len(plan.Proposals)+len(plan.Skipped)+len(plan.Resumed) == 0:
		fmt.Fprintln(w, "'nightjar doctor' shows whether the base branch has recipes, and whether the settings select any.")
	}
}
