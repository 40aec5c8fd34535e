package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"nightjar/agent/attempt"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/internal/report"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
)

func newCheckCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check REF",
		Short: "Judge a branch or commit against the commit that it grew from",
		Long: "Judge each recipe that REF changes or adds. Points pair by workload and users per GPU. A new\n" +
			"recipe is set against its nearest sibling, or measured alone. Nothing is repaired or opened.",
		Example: "  nightjar check my-branch\n  nightjar check HEAD --base v1.2 --dry-run",
		Args:    cobra.ExactArgs(1),
	}
	base := cmd.Flags().String("base", "", "the revision `REV` that REF grew from, in place of the base branch")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the pairs and the cost from the checkout, and measure nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if *dryRun {
			plan, err := a.planCheck(ctx, args[0], *base)
			if err != nil {
				return err
			}
			return show(a, plan, plan.WriteText)
		}
		attempts, err := a.night(ctx, store.Request{
			Action: store.ActionCheck, By: whoami(), Target: a.resolve(ctx, args[0]), Base: a.resolve(ctx, *base),
		})
		if err != nil {
			return err
		}
		text := func(w io.Writer) { printAttempts(w, attempts) }
		return cmp.Or(show(a, report.NewAttemptsJSON(attempts), text), stalled(attempts))
	}
	return cmd
}

// resolve returns the commit that the checkout means by a revision. What it does not know is left to the remote.
func (a *app) resolve(ctx context.Context, rev string) string {
	root, err := a.workTree()
	if err != nil || rev == "" {
		return rev
	}
	defer root.Close()
	commit, _ := git.WorkTree(root.Name()).Resolve(ctx, rev)
	return cmp.Or(commit, rev)
}

// planCheck works out a check from the checkout alone.
func (a *app) planCheck(ctx context.Context, ref, base string) (plan report.CheckPlan, err error) {
	cfg, err := a.config()
	if err != nil {
		return plan, err
	}
	known, err := engines.Load(cfg.Tuning)
	if err != nil {
		return plan, err
	}
	root, err := a.workTree()
	if err != nil {
		return plan, err
	}
	defer root.Close()
	checkout := git.WorkTree(root.Name())
	if _, err := checkout.Root(ctx); err != nil {
		return plan, input.Errorf("%s is not in a git repository, so it has no revision %q; name a checkout with --repo",
			root.Name(), ref)
	}
	head, err := checkout.Resolve(ctx, ref)
	if err != nil {
		return plan, err
	}
	fork, err := checkout.Fork(ctx, head, cmp.Or(base, cfg.Branch))
	if err == nil && fork == head && base == "" { // one that is on the base branch grew from its parent
		fork, err = checkout.Resolve(ctx, head+"^")
	}
	if err != nil && base == "" || fork == head {
		return plan, input.Errorf("%s grew from no commit of its base; name an earlier one with --base", ref)
	}
	if err != nil {
		return plan, err
	}
	var sides [2][]tuner.Recipe
	for i, commit := range []string{fork, head} {
		tree, err := checkout.Tree(ctx, commit)
		if err != nil {
			return plan, err
		}
		repository, err := recipes.Detect(tree).Read(tree)
		if err != nil {
			return plan, err
		}
		sides[i] = repository.Recipes
	}
	plan = report.CheckPlan{Base: tuner.Commit(fork), Head: tuner.Commit(head), Cap: cfg.Budget.AttemptGPUHours}
	plan.Removed = report.List(tuner.Removed(sides[0], sides[1]))
	plan.Recipes = []report.RecipePlan{}
	for _, m := range tuner.MatchRecipes(sides[0], sides[1]) {
		planned := report.NewRecipePlan(m)
		if !m.Candidate.Runnable() {
			planned.Refusal = fmt.Sprintf("it cannot be run: %s", strings.Join(m.Candidate.Problems, "; "))
		} else if _, err := knobs.Comparable(m, known); err != nil {
			planned.Refusal = err.Error()
		} else {
			t := attempt.NewCheckTrial(m, plan.Base, plan.Head)
			planned.GPUHours = attempt.CheckCost(&t, cost.Model{Recipe: m.Subject()}).GPUHours
		}
		plan.Recipes = append(plan.Recipes, planned)
	}
	return plan, nil
}
