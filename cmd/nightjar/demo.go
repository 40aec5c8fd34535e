package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"nightjar/internal/demo"
	"nightjar/internal/report"
	"nightjar/internal/shellword"
	"nightjar/store"
	"nightjar/tuner"
)

func newDemoCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a whole night on a sample repository",
		Example: "  nightjar demo\n  nightjar demo --dir demo --engine simulated",
		Args:    cobra.NoArgs,
	}
	dir := cmd.Flags().String("dir", "", "write the sample into `DIR` (default: a new temporary folder)")
	engine := cmd.Flags().String("engine", "", "`llama.cpp` or simulated (default: llama.cpp if llama-server is on PATH)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := demo.Write(cmd.Context(), *dir, demo.Engine(*engine))
		if err != nil {
			return err
		}
		what := "a real llama-server with a toy model"
		if d.Engine == demo.Simulated {
			what = "the built-in simulated server, so every figure is simulated"
		}
		fmt.Fprintf(a.stderr, "One night on three sample recipes in %s, tuning %s.\n", d.Repo(), what)
		a.configFile, a.repoDir, a.stateDir = d.Config(), "", cmp.Or(a.stateDir, d.State())
		attempts, err := a.night(cmd.Context(), store.Request{Action: store.ActionRun, By: whoami()})
		if err != nil {
			return err
		}
		result := struct {
			report.AttemptsJSON
			Engine demo.Engine `json:"engine"`
			Dir    string      `json:"dir"`
		}{report.NewAttemptsJSON(attempts), d.Engine, d.Dir}
		return cmp.Or(show(a, result, func(w io.Writer) {
			fmt.Fprintf(w, "\nThe night on %s:\n\n%s", what, report.Attempts(attempts))
			a.printNextSteps(w, d, attempts)
		}), stalled(attempts))
	}
	return cmd
}

func (a *app) printNextSteps(w io.Writer, d demo.Demo, attempts []store.Summary) {
	nightjar := shellword.Quote(os.Args[0], "--config", d.Config(), "--state", a.stateDir)
	if !slices.ContainsFunc(attempts, func(s store.Summary) bool { return s.State == store.InReview }) {
		fmt.Fprintln(w, "\nNo win was proved, though neglected has one. On a busy machine the noise can hide it; "+
			"try again when it is idle.")
	}
	fmt.Fprintf(w, "\nThe reports are in %s. What to try next:\n", stateDir(a.stateDir).path("pulls"))
	step := func(what, command string) { fmt.Fprintf(w, "\n  # %s\n  %s\n", what, command) }
	for _, s := range attempts {
		if s.Pull != nil && s.Pull.State == tuner.PullOpen {
			step("read the evidence for the win", nightjar+" status "+s.ID.String())
			step("see its branch", shellword.Quote("git", "-C", d.Repo(), "diff", "main..."+s.Pull.Branch))
		}
	}
	step("put a change of your own to the test", nightjar+" run placebo --set flash-attn=off")
	step("see the night in a browser", nightjar+" serve --no-schedule")
}
