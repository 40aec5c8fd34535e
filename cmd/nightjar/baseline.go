package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/internal/official"
	"nightjar/policies"
	"nightjar/tuner"
)

func newBaselineCommand(a *app) *cobra.Command {
	var file string
	var measured []string
	cmd := &cobra.Command{
		Use:   "baseline KEY",
		Short: "Line a recipe up with its official results, and check measured ones",
		Long: `Pair the points of a recipe in the working tree with its official results, and
list those that are retired or unpublished. With --measured, also check that the
measured throughput is within official.tolerance of them.

The exit status is 1 if nothing pairs, or if the measured results are off.`,
		Example: `  nightjar baseline dsr1-fp8-mi325x-sglang-mtp
  nightjar baseline qwen3-8b --official published.csv --measured last-night/`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeKeys,
		RunE: func(cmd *cobra.Command, keys []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			all, err := a.workingRecipes()
			if err != nil {
				return err
			}
			picked, err := pickRecipes(all, keys)
			if err != nil {
				return err
			}
			if len(picked) > 1 {
				return input.Errorf("%s names %d recipes; name one, such as %s", keys[0], len(picked), picked[0].Key)
			}
			if cmd.Flags().Changed("official") {
				cfg.Official.Kind, cfg.Official.File = policies.FileOfficial, file
			}
			source := official.New(cfg.Official, "", time.Now)
			if source == nil {
				if source, err = a.ledger(cmd.Context(), picked[0].Key); err != nil {
					return err
				}
			}
			report, err := official.Check(cmd.Context(), source, picked[0], measured, cfg.Official)
			if err != nil {
				return err
			}
			if err := show(a, report, report.WriteText); err != nil || report.OK {
				return err
			}
			return errFound
		},
	}
	cmd.Flags().StringVar(&file, "official", "", "the official results, a `FILE` or folder, in place of the configured source")
	cmd.Flags().StringArrayVar(&measured, "measured", nil, "results of one launch to check, a `FILE` or folder; repeat for later launches")
	return cmd
}

func (a *app) ledger(ctx context.Context, key tuner.Key) (official.Ledger, error) {
	s, err := a.connect(ctx, needStore)
	if err != nil {
		return official.Ledger{}, err
	}
	defer s.close()
	entry, err := s.Ledger(key)
	return official.Ledger(entry), err
}
