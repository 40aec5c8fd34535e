// Command nightjar tunes LLM inference servers overnight, and asks for a
// review only when it can prove the change.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"nightjar/internal/bug"
	"nightjar/internal/input"
	"nightjar/internal/redact"
)

// errFound ends a command that has printed the problem it was asked to look for.
var errFound = errors.New("found a problem")

// readers are the commands that have nothing to clean up, so that Ctrl-C ends
// them at once, even while they compute or wait on a pipe.
var readers = []string{"baseline", "compare", "init", "lint", "next-image", "recipes"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: redact.Writer(stdout, os.Environ()), stderr: redact.Writer(stderr, os.Environ()), terminal: stderr}
	root := newRoot(a)
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	// Whatever cobra refuses before a command runs is bad usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		if slices.Contains(readers, cmd.Name()) {
			signal.Reset(os.Interrupt, syscall.SIGTERM)
		}
		return err
	}
	cmd := root
	err := bug.Catch(func() (err error) {
		cmd, err = root.ExecuteContextC(ctx)
		return err
	})
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFound):
		return 1
	case !started && bug.Stack(err) == "":
		fmt.Fprintf(a.stderr, "nightjar: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return 2
	}
	fmt.Fprintln(a.stderr, "nightjar:", bug.Describe(err))
	if input.IsError(err) {
		return 2
	}
	return 1
}
