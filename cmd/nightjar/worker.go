package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/worker"
)

func newWorkerCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:     "worker DIR",
		Short:   "Run the job in a folder; the local and Slurm runners start this",
		Example: "  nightjar worker ~/.local/state/nightjar/recipes/jobs/KEY",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if keep {
				return neighbour.Keep(cmd.Context(), dir)
			}
			return worker.Run(cmd.Context(), jobdir.Dir(dir), cmd.InOrStdin())
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "watch the jobs in DIR, and run the restore hook after the last")
	return cmd
}
