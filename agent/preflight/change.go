package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/layout"
)

// Applied is a change made to a base.
type Applied struct {
	seam.Edit
	Change   tuner.Change // as migrated to its image
	Cautions []string
}

// Apply migrates a change's flags to its image, vets it, and edits a base. What it refuses is an input.Error.
func (f *Preflight) Apply(base *repo.Snapshot, recipes []tuner.Recipe, change tuner.Change) (a Applied, err error) {
	a.Change = change
	for _, r := range recipes {
		if err := r.ImageUse.Check(f.Containers); err != nil && change.Image != "" && change.Image != r.Image {
			return a, err
		}
		var notes []string
		if a.Change.Image != "" {
			a.Change, notes = knobs.Migrate(r, a.Change, f.Knowledge)
		}
		settings := a.Change
		if base.Conventions.OwnHarness { // its rows state the layout, and its points show it
			_, settings = layout.Split(r.Points, settings)
		}
		cautions, err := knobs.Vet(r, settings, f.Knowledge)
		if err != nil {
			return a, input.Errorf("%v", err)
		}
		a.Cautions = list.AppendNew(a.Cautions, slices.Concat(notes, cautions)...)
	}
	setsFlags := slices.ContainsFunc(a.Change.Steps(), func(p tuner.Part) bool { return len(p.Set) > 0 })
	if (setsFlags || change.New != nil) && slices.ContainsFunc(recipes, base.NeedsCookbook) {
		a.Cautions = append(a.Cautions, repo.CookbookCaution)
	}
	a.Edit, err = base.Edit(tuner.Keys(recipes), a.Change, seam.PullLink{})
	return a, err
}

// makeChange applies, commits and lints the ordered change, if there is one.
func (p *preparation) makeChange(ctx context.Context) error {
	if p.order.Change.Empty() {
		return nil
	}
	applied, err := p.Apply(p.base, p.Recipes, p.order.Change)
	if err != nil || len(applied.Files) == 0 {
		return p.refuse("The change cannot be made", err)
	}
	p.Change = applied.Change
	p.Cautions = applied.Cautions
	p.keys = list.AppendNew(p.keys, applied.Keys...)

	workspace := p.order.Workspace
	workspace.Base = p.Base
	commit, err := p.commit(ctx, workspace, applied.Edit, report.Describe(workspace.Keys, p.Change))
	if err != nil {
		return p.refuse("The change cannot be committed", err)
	}
	head, err := p.Repo.At(ctx, commit)
	if err != nil {
		return err
	}
	findings, err := p.base.Lint(head, seam.PullLink{})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(findings, func(f seam.Finding) bool { return f.Rule != seam.RuleChangelogLink }); i >= 0 {
		p.Refusal = "The change fails lint: " + findings[i].String()
		return nil
	}
	return p.describe(ctx, head)
}

// refuse makes a refusal of an input.Error, and returns any other error.
func (p *preparation) refuse(what string, err error) error {
	if !input.IsError(err) {
		return err
	}
	p.Refusal = fmt.Sprintf("%s: %v", what, err)
	return nil
}

func (f *Preflight) commit(ctx context.Context, w attempt.Workspace, edit seam.Edit, message string) (tuner.Commit, error) {
	return f.Repo.Commit(ctx, git.Draft{
		From: w.Base, Files: edit.Files, Parents: []tuner.Commit{w.Base}, Message: message, At: w.Created, Owner: w.Owner,
	})
}

// Probe works out a search's next step, and makes a commit for each change in it.
func (f *Preflight) Probe(ctx context.Context, order attempt.Probe) (attempt.Probed, error) {
	p := attempt.Probed{Step: order.Search.Next()}
	base, err := f.Repo.At(ctx, order.Base)
	if err != nil {
		return p, err
	}
	for _, probe := range p.Step.Probes {
		made := attempt.Made{Commit: order.Base}
		if !probe.Change.Empty() {
			made.Commit, err = f.commitProbe(ctx, base, order, probe.Change)
			if input.IsError(err) {
				made.Refusal = err.Error()
			} else if err != nil {
				return p, err
			}
		}
		p.Made = append(p.Made, made)
	}
	return p, nil
}

func (f *Preflight) commitProbe(ctx context.Context, base *repo.Snapshot, order attempt.Probe, change tuner.Change) (tuner.Commit, error) {
	// Knobs that each keep the GPUs and the service may not do so together.
	kept, err := knobs.Keep(order.Search.Recipe, tuner.Change{}, change, f.Knowledge)
	if err != nil {
		return "", err
	}
	edit, err := base.Edit(order.Keys, kept, seam.PullLink{})
	if err != nil {
		return "", err
	}
	commit, err := f.commit(ctx, order.Workspace, edit, "Probe "+change.String())
	before := order.Search.Recipe
	if err != nil || before.Benchmark {
		return commit, err
	}
	// What a configuration file or a variable does shows only when the recipe is read back.
	head, err := f.Repo.At(ctx, commit)
	if err != nil {
		return "", err
	}
	after, _ := head.Recipe(before.Key)
	err = cmp.Or(knobs.SameGPUs(before, after, f.Knowledge), knobs.SameService(before, after, f.Knowledge))
	if err != nil {
		return "", err
	}
	return commit, nil
}
