package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/policies"
)

func newServeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon: nights on the schedule, the upkeep of pull requests, and the dashboard",
		Long: "Run the daemon: nights on the schedule, the upkeep of pull requests, and the dashboard.\n" +
			"The dashboard needs a token. With none configured, serve keeps one and prints a link that signs you in.\n" +
			"SIGHUP reads the settings again, and keeps the old ones if the new are bad. SIGTERM stops it.",
		Example: "  nightjar serve --config /etc/nightjar/nightjar.yaml\n  nightjar serve --no-schedule",
		Args:    cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "", "the dashboard's `HOST:PORT`, or off, in place of the one in the settings")
	unscheduled := cmd.Flags().Bool("no-schedule", false, "begin no night unless someone asks for one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var address policies.Address
		if err := address.UnmarshalText([]byte(*listen)); err != nil {
			return input.Errorf("--listen: %v", err)
		}
		// Until it is caught, a hangup would end the process.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		d := &daemon{app: a, address: address, scheduled: !*unscheduled}
		return d.run(cmd.Context(), hangups)
	}
	return cmd
}
