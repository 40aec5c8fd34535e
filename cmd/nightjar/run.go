package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"nightjar/agent"
	"nightjar/internal/control"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

func newRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [KEY...]",
		Short: "Run one night now",
		Long: "Run one night now. Unfinished attempts resume first. With a change, the night makes just\n" +
			"that attempt; repeating the change resumes or shows it.",
		Example: "  nightjar run\n  nightjar run qwen --set max-num-seqs=128\n  nightjar run qwen --calibrate",
	}
	change := addChangeFlags(cmd)
	calibrate := cmd.Flags().Bool("calibrate", false, "measure the control against itself, to learn its noise")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request := store.Request{Action: store.ActionRun, By: whoami(), Keys: keys(args), Calibrate: *calibrate}
		if request.Change, err = change(); err != nil {
			return err
		}
		if request.Calibrate && !request.Change.Empty() {
			return input.Errorf("--calibrate measures the recipe as it is; leave out the change")
		}
		attempts, err := a.night(cmd.Context(), request)
		if err != nil {
			return err
		}
		return cmp.Or(show(a, report.NewAttemptsJSON(attempts), func(w io.Writer) { printAttempts(w, attempts) }), stalled(attempts))
	}
	return cmd
}

func keys(args []string) []tuner.Key {
	keys := make([]tuner.Key, len(args))
	for i, arg := range args {
		keys[i] = tuner.Key(arg)
	}
	return keys
}

// whoami names the person at the terminal, for the record.
func whoami() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return cmp.Or(os.Getenv("USER"), "a local user")
}

func printAttempts(w io.Writer, attempts []store.Summary) {
	if len(attempts) == 0 {
		fmt.Fprintln(w, "No attempts. 'nightjar plan' shows what a night would try.")
		return
	}
	fmt.Fprintf(w, "%s\n'nightjar status ID' shows an attempt's evidence.\n", report.Attempts(attempts))
}

func stalled(attempts []store.Summary) error {
	for _, s := range attempts {
		if s.Trouble != "" && !s.State.Finished() {
			return fmt.Errorf("attempt %s is stuck on an error, and resumes with the next run: %s", s.ID, s.Trouble)
		}
	}
	return nil
}

// takeUp connects for a night, and holds the store if nobody else does.
func (a *app) takeUp(ctx context.Context) (*session, error) {
	s, err := a.connect(ctx, needAgent)
	if err != nil {
		return nil, err
	}
	if err := s.listen(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// night asks for a night, follows it to its end and returns its attempts.
func (a *app) night(ctx context.Context, request store.Request) ([]store.Summary, error) {
	s, err := a.takeUp(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { s.close() }()
	if s.agent == nil {
		fmt.Fprintln(a.stderr, "Another Nightjar holds the store, so it runs this night, with its own settings.")
	}
	a.warnUncommitted(ctx, s)
	answer, err := s.Submit(ctx, request)
	if err != nil {
		return nil, err
	}
	s.loop(ctx)
	progress := newProgress(a.stderr)
	defer progress.clear()
	var night agent.NightReport
	for seen := answer.Event; ; {
		night, err = s.Night(answer.Night, seen)
		if errors.Is(err, control.ErrGone) {
			next, err := a.takeUp(ctx)
			if err != nil {
				return nil, err
			}
			s = next
			s.loop(ctx)
			continue
		}
		if err != nil {
			return nil, err
		}
		if n := len(night.Events); n > 0 {
			seen = night.Events[n-1].Seq
		}
		progress.show(night)
		if !night.Night.Ended.IsZero() && !night.Running {
			break
		}
		select {
		case <-ctx.Done():
			return nil, errors.New("interrupted; unfinished attempts resume with the next run")
		case <-time.After(progress.interval()):
		}
	}
	progress.notes(night.Night.Notes)
	if answer.Attempt == 0 {
		return night.Attempts, nil
	}
	e, err := s.Attempt(answer.Attempt.String())
	if err != nil {
		return nil, err
	}
	if e.Attempt.Night != answer.Night && e.Attempt.State == store.Closed {
		progress.notes([]string{fmt.Sprintf("Attempt %[1]s has tried this change already; 'nightjar retry %[1]s' measures it again.", answer.Attempt)})
	}
	return []store.Summary{e.Attempt.Summary()}, nil
}
