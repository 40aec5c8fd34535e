package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/internal/control"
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
			s.close()
			view := control.NewPlanView(plan)
			return show(a, view, func(w io.Writer) { fmt.Fprint(w, view.Text()) })
		},
	}
}
