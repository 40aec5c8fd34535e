package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/internal/report"
	"nightjar/store"
)

// newControlCommands returns the commands that save a request for the agent.
func newControlCommands(a *app) []*cobra.Command {
	command := func(action store.Action, target, short, example string) *cobra.Command {
		cmd := &cobra.Command{Use: string(action), Short: short, Example: "  nightjar " + string(action) + example, Args: cobra.NoArgs}
		if target != "" {
			cmd.Use, cmd.Args = cmd.Use+" "+target, cobra.ExactArgs(1)
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.control(cmd, action, args) }
		return cmd
	}
	return []*cobra.Command{
		command(store.ActionRetry, "ID|KEY", "Start a closed attempt again, as a linked new one", " 12"),
		command(store.ActionCancel, "ID|KEY", "End an attempt, its runs and its pull request", " qwen"),
		command(store.ActionAccept, "ID|KEY", "Override a drift, a mixed image bump or a doubt about accuracy, on the record", " 12"),
		command(store.ActionPause, "", "Let no night or job begin", ""),
		command(store.ActionResume, "", "Undo pause", ""),
	}
}

func (a *app) control(cmd *cobra.Command, action store.Action, args []string) error {
	ctx := cmd.Context()
	request, n := store.Request{Action: action, By: whoami()}, needStore
	if len(args) > 0 {
		request.Target, n = args[0], needAgent
	}
	s, err := a.connect(ctx, n)
	if err != nil {
		return err
	}
	defer s.close()
	answer, err := s.Submit(ctx, request)
	if err != nil {
		return err
	}
	var attempts []store.Summary
	if answer.Attempt != 0 {
		if attempts, err = settle(cmd, s, answer.Attempt); err != nil {
			return err
		}
	}
	result := struct {
		report.AttemptsJSON
		Message string `json:"message"`
	}{report.NewAttemptsJSON(attempts), answer.Text}
	return show(a, result, func(w io.Writer) {
		fmt.Fprintln(w, report.Line(answer.Text))
		if s.agent != nil && len(attempts) > 0 && attempts[0].State == store.Proposed {
			fmt.Fprintln(w, "No daemon is running, so it begins with the next 'nightjar run' or 'nightjar serve'.")
		}
	})
}

// settle does, where no daemon will, whatever of an attempt needs no night.
func settle(cmd *cobra.Command, s *session, id store.ID) ([]store.Summary, error) {
	e, err := s.Attempt(id.String())
	if err == nil && s.agent != nil && (e.Attempt.State == store.Cleanup || e.Attempt.State == store.Judged) {
		if err := s.agent.Settle(cmd.Context(), id); err != nil {
			return nil, fmt.Errorf("the request is saved, and the next run or serve completes it: %w", err)
		}
		e, err = s.Attempt(id.String())
	}
	if err != nil {
		return nil, err
	}
	return []store.Summary{e.Attempt.Summary()}, nil
}
