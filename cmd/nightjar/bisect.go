package main

import (
	"strings"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

func newBisectCommand(a *app) *cobra.Command {
	var good, bad string
	cmd := &cobra.Command{
		Use:   "bisect KEY --bad IMAGE",
		Short: "Find the image that brought a loss or a failure",
		Long: "Find the last good image and the first bad one, among those that the registry has between two.\n" +
			"If the last good one is newer than the recipe's, it is then proved as a bump. Repeating the\n" +
			"command resumes or shows its attempt.",
		Example: "  nightjar bisect qwen --bad vllm/vllm-openai:v0.25.1\n" +
			"  nightjar bisect qwen --good vllm/vllm-openai:v0.21.0 --bad vllm/vllm-openai:v0.25.1",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := store.Request{
				Action: store.ActionRun, By: whoami(), Keys: keys(args),
				Bisect: true, Good: strings.TrimSpace(good), Change: tuner.Change{Image: strings.TrimSpace(bad)},
			}
			if request.Change.Image == "" {
				return input.Errorf("--bad must name the image that has the loss or the failure, as REPOSITORY:TAG")
			}
			return a.runNight(cmd.Context(), request)
		},
	}
	cmd.Flags().StringVar(&bad, "bad", "", "an `IMAGE` that has the loss or the failure")
	cmd.Flags().StringVar(&good, "good", "", "an older `IMAGE` that has not (default: the recipe's)")
	return cmd
}
