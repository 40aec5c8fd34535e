package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/agent"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/internal/web"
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
		if len(args) == 1 {
			return a.showAttempt(s, args[0], *html)
		}
		if a.json && !cmd.Flags().Changed("limit") {
			*limit = 500
		}
		attempts, err := s.Attempts(agent.Query{Limit: int(*limit), Unfinished: true})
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
			if night.Paused {
				fmt.Fprintln(w, "Nightjar is paused; 'nightjar resume' lets nights run again.")
			}
		})
	}
	return cmd
}

func (a *app) showAttempt(s *session, ref string, html bool) error {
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
	return show(a, result, func(w io.Writer) { fmt.Fprint(w, report.Text(e, s.config.PullRequest.Notice)) })
}
