package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "nightjar",
		Short:         "Tune LLM inference servers overnight, and prove each change",
		Example:       "  nightjar demo\n  nightjar init 'vllm serve Qwen/Qwen3-8B'\n  nightjar doctor\n  nightjar run",
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.configFile, "config", "", "settings `FILE` (default nightjar.yaml, if there is one)")
	flags.StringVar(&a.repoDir, "repo", "", "the repository's `DIR`, in place of the one in the settings")
	flags.StringVar(&a.stateDir, "state", "", "state `DIR` (default: one per repository under the user's state directory)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	root.AddCommand(newControlCommands(a)...)
	root.AddCommand(
		newBackupCommand(a),
		newDemoCommand(a),
		newPlanCommand(a),
		newRunCommand(a), newBisectCommand(a),
		newCheckCommand(a),
		newServeCommand(a),
		newStatusCommand(a),
		newBaselineCommand(a),
		newBenchCommand(a),
		newCompareCommand(a),
		newCompletionCommand(a),
		newDoctorCommand(a),
		newEditCommand(a),
		newLintCommand(a),
		newInitCommand(a),
		newMeasureCommand(a),
		newNewCommand(a),
		newNextImageCommand(a),
		newRecipesCommand(a),
		newSchemaCommand(a),
		newSimulateCommand(a),
		newVersionCommand(a),
		newWorkerCommand(),
	)
	// The engines' own benchmark scripts take --request_rate too.
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ToLower(strings.ReplaceAll(name, "_", "-")))
	})
	addCompletions(a, root)
	return root
}
