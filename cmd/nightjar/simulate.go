package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"nightjar/internal/demo/simulated"
)

func newSimulateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "simulate [flags]",
		Short:   "Stand in for llama-server, with simulated timing",
		Example: "  nightjar simulate --port 8080 -np 32",
		Hidden:  true,
		// The flags are llama-server's, such as -np, which cobra cannot spell.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "-h") || slices.Contains(args, "--help") {
				return cmd.Help()
			}
			options, err := simulated.Parse(args)
			if err == nil {
				err = simulated.Serve(cmd.Context(), options, a.stderr)
			}
			if err != nil {
				// Its log and exit status are read as an engine's would be.
				fmt.Fprintln(a.stderr, err)
				return errFound
			}
			return nil
		},
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		fmt.Fprintf(a.stdout, "%s\n\nExample:\n%s\n\nFlags:\n", cmd.Short, cmd.Example)
		simulated.Usage(a.stdout)
	})
	return cmd
}
