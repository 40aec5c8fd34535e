package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/internal/report"
)

func newLintCommand(a *app) *cobra.Command {
	var base string
	cmd := &cobra.Command{
		Use:   "lint --base REV",
		Short: "Check the working tree's changes to recipes",
		Long:  "Report the faults that the working tree has and REV has not.\nThe exit status is 1 if there are any.",
		Example: `  nightjar lint --base HEAD
  nightjar lint --base "$(git merge-base origin/main HEAD)" --pr 1234`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&base, "base", "", "the revision `REV` that the change starts from")
	readLink := addPullFlag(cmd, "the pull request's number `N`, which a new changelog entry must link to")
	cobra.CheckErr(cmd.MarkFlagRequired("base"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		root, err := a.workTree()
		if err != nil {
			return err
		}
		defer root.Close()
		link, err := readLink(cmd.Context(), root.Name())
		if err != nil {
			return err
		}
		checkout := git.WorkTree(root.Name())
		if _, err := checkout.Root(cmd.Context()); err != nil {
			return input.Errorf("%s is not in a git repository, so it has no revision %q; name a checkout with --repo", root.Name(), base)
		}
		before, err := checkout.Tree(cmd.Context(), base)
		if err != nil {
			return err
		}
		found, err := recipes.Detect(root.FS()).Lint(before, root.FS(), link)
		if err != nil {
			return err
		}
		result := lintView{report.List(found)}
		if err := show(a, result, result.print); err != nil || len(found) == 0 {
			return err
		}
		return errFound
	}
	return cmd
}

type lintView struct {
	Findings []seam.Finding `json:"findings"`
}

func (v lintView) print(w io.Writer) {
	if len(v.Findings) == 0 {
		fmt.Fprintln(w, "No findings.")
	}
	for _, f := range v.Findings {
		fmt.Fprintf(w, "%s:%d: %s: %s\n", printable(f.File), f.Line, f.Rule, printable(f.Message))
	}
}
