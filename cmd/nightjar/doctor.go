package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/agent"
	"nightjar/internal/checklist"
	"nightjar/internal/doctor"
)

func newDoctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Test every connection and permission that a night needs",
		Long: `Test the state folder, the repository and its recipes, the forge's credential and
permissions, the runner, the registries, the official source and the advisor,
and say how to mend each failure. Exits with 1 if a check fails.

It runs no hook, starts no job and pushes no branch, and works while serve runs.`,
		Example: "  nightjar doctor\n  nightjar doctor --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			setup := doctor.Setup{
				Config:   cfg,
				Settings: a.configPath(),
				State: func(ctx context.Context) (string, error) {
					dir, err := a.state(ctx, cfg)
					return string(dir), err
				},
				Wire: func(ctx context.Context, dir string) (agent.Parts, error) { return wire(ctx, cfg, stateDir(dir)) },
			}
			report := doctor.Run(cmd.Context(), setup, func(c checklist.Check) {
				if !a.json && cmd.Context().Err() == nil {
					printCheck(a.stdout, c)
				}
			})
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := show(a, report, func(w io.Writer) { printTally(w, report) }); err != nil || report.OK {
				return err
			}
			return errFound
		},
	}
}

func printCheck(w io.Writer, c checklist.Check) {
	status := string(c.Status)
	if c.Status == checklist.Failed {
		status = "FAILED"
	}
	fmt.Fprintf(w, "%-8s %s: %s\n", status, printable(c.Name), printable(c.Detail))
	if c.Remedy != "" {
		fmt.Fprintf(w, "%-8s → %s\n", "", printable(c.Remedy))
	}
}

func printTally(w io.Writer, r doctor.Report) {
	n := map[checklist.Status]int{}
	for _, c := range r.Checks {
		n[c.Status]++
	}
	fmt.Fprintf(w, "\nPassed: %d. Warnings: %d. Failed: %d.\n", n[checklist.OK], n[checklist.Warning], n[checklist.Failed])
	if r.OK {
		fmt.Fprintln(w, "Nights can run. See what the next would try with nightjar plan.")
	}
}
