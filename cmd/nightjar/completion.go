package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// newCompletionCommand stands in for cobra's own, which has no example and
// answers an unknown shell with success.
func newCompletionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print the script that completes commands, flags and recipe keys in a shell",
		Long:  "Print a completion script. make install puts all three where the shells look for them.\nBash needs its bash-completion package.",
		Example: `  source <(nightjar completion bash)
  nightjar completion zsh > "${fpath[1]}/_nightjar"
  nightjar completion fish > ~/.config/fish/completions/nightjar.fish`,
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.stdout)
			default:
				return cmd.Root().GenFishCompletion(a.stdout, true)
			}
		},
	}
}

// addCompletions says what the arguments and the shared flags complete to,
// wherever a command has not said so itself.
func addCompletions(a *app, root *cobra.Command) {
	// These fail only for a flag that does not exist, which a test would show.
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	_ = root.MarkPersistentFlagDirname("repo")
	_ = root.MarkPersistentFlagDirname("state")
	for _, cmd := range root.Commands() {
		switch {
		case cmd.ValidArgsFunction != nil || cmd.ValidArgs != nil || strings.Contains(cmd.Use, "FILE"):
		case strings.Contains(cmd.Use, "KEY"):
			cmd.ValidArgsFunction = a.completeKeys
		default:
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}
