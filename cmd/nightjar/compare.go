package main

import (
	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/internal/results"
	"nightjar/tuner"
)

func newCompareCommand(a *app) *cobra.Command {
	var controls, candidates []string
	var objective string
	var bump bool
	cmd := &cobra.Command{
		Use:   "compare --control FILE --candidate FILE",
		Short: "Judge results that you already have",
		Long: `Judge a candidate against a control from result files: those of vllm bench serve
or SGLang, InferenceX aggregates or API rows, CSV or TSV, or a folder of them.

Repeat both flags, a pair for each round. A round is a fresh launch of each arm;
one round proves no gain, and the same data given twice counts once.
Points pair by workload and users per GPU, so TP8 at 64 users meets TP4 at 32.`,
		Example: `  nightjar compare --control before.csv --candidate after.csv
  nightjar compare --control a1/ --candidate b1/ --control a2/ --candidate b2/ --control a3/ --candidate b3/`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			if objective != "" {
				if err := cfg.Verdict.Objective.UnmarshalText([]byte(objective)); err != nil {
					return input.Errorf("--objective: %v", err)
				}
			}
			goal := tuner.MustGain
			if bump {
				goal = tuner.MustNotHarm
			}
			c, err := results.Compare(controls, candidates, goal, cfg)
			if err != nil {
				return err
			}
			return show(a, c, c.WriteText)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&controls, "control", nil, "the control's results in one round, a `FILE` or folder")
	flags.StringArrayVar(&candidates, "candidate", nil, "the candidate's results in the same round, a `FILE` or folder")
	flags.StringVar(&objective, "objective", "", "the `METRIC` to judge, in place of verdict.objective")
	flags.BoolVar(&bump, "bump", false, "judge as an image bump, which need only do no harm")
	cobra.CheckErr(cmd.MarkFlagRequired("control"))
	cobra.CheckErr(cmd.MarkFlagRequired("candidate"))
	return cmd
}
