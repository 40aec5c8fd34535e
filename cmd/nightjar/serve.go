package main

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
)

func newServeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "serve",
		Short:   "Run the daemon: nights on the schedule, and the upkeep of pull requests",
		Example: "  nightjar serve --config /etc/nightjar/nightjar.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			s, err := a.connect(ctx, needStore)
			if err != nil {
				return err
			}
			defer s.close()
			if s.agent == nil {
				return fmt.Errorf("another Nightjar is already running on %s; stop it first, or name another --state", s.dir)
			}
			parts, err := wire(ctx, s.config, s.dir)
			if err != nil {
				return err
			}
			log := slog.New(slog.NewTextHandler(a.stderr, nil))
			if a.json {
				log = slog.New(slog.NewJSONHandler(a.stderr, nil))
			}
			parts.Scheduled, parts.Log = true, log
			s.agent.Reconfigure(parts)
			if err := s.listen(); err != nil {
				return err
			}
			a.warnUncommitted(ctx, s)
			s.loop(ctx)
			log.Info("Serving", "state", string(s.dir), "next_night", s.config.Schedule.Next(time.Now()))
			<-ctx.Done()
			log.Info("Stopping")
			return nil
		},
	}
}
