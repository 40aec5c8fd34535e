package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/kubernetes/inpod"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/worker"
)

func newWorkerCommand() *cobra.Command {
	var keep, install bool
	var pod inpod.Launch
	var original string
	var within []string
	cmd := &cobra.Command{
		Use:     "worker DIR",
		Short:   "Run the job in a folder; the runners start this",
		Example: "  nightjar worker ~/.local/state/nightjar/recipes/jobs/KEY",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			switch {
			case keep:
				return neighbour.Keep(cmd.Context(), dir)
			case install:
				return inpod.Install(dir)
			case original != "":
				return inpod.Shadow(original, dir, within)
			case pod.Bundle != "":
				pod.Work = dir
				return pod.Run(cmd.Context(), cmd.OutOrStdout())
			}
			return worker.Run(cmd.Context(), jobdir.Dir(dir), cmd.InOrStdin())
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "watch the jobs in DIR, and run the restore hook after the last")
	cmd.Flags().BoolVar(&install, "install", false, "copy this program into DIR, for a pod's other containers")
	cmd.Flags().StringVar(&original, "shadow", "", "in a pod, fill DIR so that it reads like this `folder`")
	cmd.Flags().StringArrayVar(&within, "within", nil, "a `subfolder` to shadow")
	cmd.Flags().StringVar(&pod.Bundle, "bundle", "", "in a pod, the `folder` that holds the job")
	cmd.Flags().IntVar(&pod.Index, "launch", 0, "in a pod, the `index` of the launch to run")
	cmd.Flags().StringVar(&pod.Secrets, "secrets", "", "in a pod, a `folder` of texts to keep out of the log")
	return cmd
}
