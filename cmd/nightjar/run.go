package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/user"

	"github.com/spf13/cobra"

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
	as := cmd.Flags().String("as", "", "write the new recipe `KEY` as 'new' does, and prove it against the one that is named")
	like := addLikeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request := store.Request{Action: store.ActionRun, By: whoami(), Keys: keys(args), Calibrate: *calibrate}
		if request.Change, err = change(); err != nil {
			return err
		}
		if *as != "" {
			request.Change.New = &tuner.Addition{Key: tuner.Key(*as), Like: like()}
		} else if like() != "" {
			return input.Errorf("--like is for a new recipe; name that with --as")
		}
		if request.Calibrate && !request.Change.Empty() {
			return input.Errorf("--calibrate measures the recipe as it is; leave out the change")
		}
		return a.runNight(cmd.Context(), request)
	}
	return cmd
}

// runNight follows a night to its end, and shows its attempts.
func (a *app) runNight(ctx context.Context, request store.Request) error {
	attempts, err := a.night(ctx, request)
	if err != nil {
		return err
	}
	return cmp.Or(show(a, report.NewAttemptsJSON(attempts), func(w io.Writer) { printAttempts(w, attempts) }), stalled(attempts))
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
