package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// commandLines returns the arguments of each call of nightjar in a shell script.
func commandLines(t *testing.T, script string) (lines [][]string) {
	t.Helper()
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Errorf("%v in\n%s", err, script)
		return nil
	}
	shell := &expand.Config{
		Env:      expand.FuncEnviron(func(string) string { return "1" }),
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "1"); return err },
	}
	syntax.Walk(parsed, func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "nightjar" {
			words, err := expand.Fields(shell, call.Args[1:]...)
			if err != nil {
				t.Errorf("%v in\n%s", err, script)
			}
			lines = append(lines, words)
		}
		return true
	})
	return lines
}

// checkUsage parses a command line without running it, and returns its command's name.
func checkUsage(t *testing.T, args []string) string {
	t.Helper()
	cmd, rest, err := newRoot(&app{}).Find(args)
	if err == nil {
		cmd.InitDefaultHelpFlag()
		err = cmd.ParseFlags(rest)
	}
	for _, check := range []func() error{func() error { return cmd.ValidateArgs(cmd.Flags().Args()) }, cmd.ValidateRequiredFlags, cmd.ValidateFlagGroups} {
		if err == nil && !cmd.Flags().Changed("help") {
			err = check()
		}
	}
	if err != nil {
		t.Errorf("nightjar %s: %v", strings.Join(args, " "), err)
	}
	return cmd.Name()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	root := newRoot(&app{})
	for _, cmd := range append(root.Commands(), root) {
		var shown []string
		for _, args := range commandLines(t, cmd.Example) {
			shown = append(shown, checkUsage(t, args))
		}
		if !cmd.Hidden && (cmd.Short == "" || len(shown) == 0 || cmd != root && !slices.Contains(shown, cmd.Name())) {
			t.Errorf("the help of %s lacks a summary, or an example of itself", cmd.Name())
		}
	}
}
