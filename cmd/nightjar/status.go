package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/internal/web"
	"nightjar/policies"
	"nightjar/store"
)

const (
	standstill = "Nightjar is not running, so unfinished attempts stand as it left them until the next 'nightjar run' or 'nightjar serve'."
	pausedNote = "Nightjar is paused; 'nightjar resume' lets nights run again."
)

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [ID|KEY]",
		Short:   "List attempts, or show one with its evidence",
		Example: "  nightjar status\n  nightjar status 12\n  nightjar status 12 --html > attempt.html",
		Args:    cobra.MaximumNArgs(1),
	}
	limit := cmd.Flags().Uint("limit", 50, "list the newest `N` attempts and all unfinished ones; 0 lists every one; with --json the default is 500")
	html := cmd.Flags().Bool("html", false, "print the attempt as one HTML file, with its charts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *html && (len(args) == 0 || a.json) {
			return input.Errorf("--html takes one attempt and no --json, as in 'nightjar status 12 --html > attempt.html'")
		}
		s, err := a.connect(cmd.Context(), needStore)
		if err != nil {
			return err
		}
		defer s.close()
		reviewsSeen, err := s.catchUp(cmd.Context())
		if err != nil {
			fmt.Fprintln(a.stderr, "warning: a merge may have gone unnoticed:", report.Line(err.Error()))
		}
		stale := func(at store.Summary) bool {
			return s.agent != nil && !at.State.Finished() && (at.State != store.InReview || !reviewsSeen)
		}
		if len(args) == 1 {
			return a.showAttempt(s, args[0], *html, stale)
		}
		if a.json && !cmd.Flags().Changed("limit") {
			*limit = 500
		}
		attempts, err := s.Attempts(store.Query{Limit: int(*limit), Unfinished: true})
		if err != nil {
			return err
		}
		night, err := s.Night(0, -1)
		if err != nil {
			return err
		}
		s.close() // before a pager can hold up the output, and with it the store
		result := struct {
			report.AttemptsJSON
			Paused bool `json:"paused"`
		}{report.NewAttemptsJSON(attempts), night.Paused}
		return show(a, result, func(w io.Writer) {
			printAttempts(w, attempts)
			if *limit > 0 && len(attempts) >= int(*limit) {
				fmt.Fprintln(w, "Older attempts may be left out; --limit 0 lists every one.")
			}
			if slices.ContainsFunc(attempts, stale) {
				fmt.Fprintln(w, standstill)
			}
			if night.Paused {
				fmt.Fprintln(w, pausedNote)
			}
		})
	}
	return cmd
}

func (a *app) showAttempt(s *session, ref string, html bool, stale func(store.Summary) bool) error {
	e, err := s.Attempt(ref)
	if err != nil {
		return err
	}
	s.close()
	if html {
		return web.WriteAttempt(a.stdout, e, s.config)
	}
	result := struct {
		Attempts []report.EvidenceJSON `json:"attempts"`
	}{[]report.EvidenceJSON{report.NewEvidenceJSON(e)}}
	return show(a, result, func(w io.Writer) {
		fmt.Fprint(w, report.Text(e, s.config.PullRequest.Notice))
		if stale(e.Attempt.Summary()) {
			fmt.Fprintf(w, "\n%s\n", standstill)
		}
	})
}

// catchUp records, where no daemon will, that a local pull request has been
// merged or refused. It reports whether it could look, which it does only
// without the network.
func (s *session) catchUp(ctx context.Context) (looked bool, err error) {
	if s.agent == nil || s.config.Forge.Kind != policies.LocalForge || policies.IsURL(s.config.Repo) {
		return false, nil
	}
	waiting, err := s.Attempts(store.Query{State: store.InReview})
	if err != nil || len(waiting) == 0 {
		return false, err
	}
	// In any other repository the branches would seem to have been deleted.
	if remote, _ := remoteOf(ctx, s.config); remote == "" || remote != s.dir.owner() {
		return false, nil
	}
	parts, err := wire(ctx, s.config, s.dir)
	if err != nil {
		return false, err
	}
	s.agent.Reconfigure(parts)
	for _, at := range waiting {
		if at.Pull == nil {
			continue
		}
		pull, err := parts.Forge.Observe(ctx, seam.PullRef{Number: at.Pull.Number, Branch: at.Pull.Branch})
		if err == nil && !pull.State.Live() {
			err = s.agent.Settle(ctx, at.ID)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}
