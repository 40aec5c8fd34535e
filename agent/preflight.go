package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// preflight pins the base and makes the next candidate, at no cost in GPU time.
func (a *Agent) preflight(ctx context.Context, t *task) error {
	if t.running() {
		return nil // the last candidate's jobs are still ending
	}
	if t.Kind == store.KindCheck {
		return a.preflightCheck(ctx, t)
	}
	base, err := a.pin(ctx, t)
	if err != nil || t.Ending != nil {
		return err
	}
	switch {
	case t.Kind == store.KindCalibration:
		return a.beginCalibration(ctx, t, base)
	case t.Next != nil:
		return a.makeCandidate(ctx, t, base)
	}
	night, err := a.funding(t)
	if night == nil {
		return err
	}
	if ok, err := a.enrol(ctx, t, base, t.Keys); !ok {
		return err
	}
	return a.beginSearch(ctx, t, base, night)
}

func (a *Agent) beginCalibration(ctx context.Context, t *task, base *snapshot) error {
	if ok, err := a.enrol(ctx, t, base, t.Keys); !ok {
		return err
	}
	c := store.Candidate{Pending: store.Pending{Origin: store.FromRequest}, Base: t.Base, Control: t.Base, Commit: t.Base}
	for _, s := range t.Subjects {
		r := s.Recipe
		c.Outcomes = append(c.Outcomes, store.Outcome{Key: r.Key, Image: r.Image, Fingerprint: r.Fingerprint, Goal: tuner.MustNotHarm, Points: r.Points})
	}
	a.begin(t, c)
	return nil
}

// makeCandidate applies the pending change and checks all that needs no GPU.
func (a *Agent) makeCandidate(ctx context.Context, t *task, base *snapshot) error {
	c := store.Candidate{Pending: *t.Next, Base: t.Base, Control: t.Base}
	if c.Over > 0 {
		c.Control = t.Candidates[c.Over-1].Commit
	}
	edit, err := a.apply(&c, base, t.Keys)
	switch {
	case input.IsError(err):
		t.lose(refusal(c), "The change cannot be made: %v", err)
		return nil
	case err != nil:
		return err
	case len(edit.Files) == 0 && c.Origin == store.FromRepair:
		t.lose(store.ReasonIncompatible, "The candidate does not run, and its repair would undo the change.")
		return nil
	case len(edit.Files) == 0:
		t.close(store.ReasonSuperseded, "%s has this change already.", t.BaseBranch)
		return nil
	}
	if ok, err := a.enrol(ctx, t, base, slices.Concat(t.Keys, edit.Keys)); !ok {
		return err
	}
	if c.Commit, err = a.commit(ctx, t, edit, report.Describe(t.Keys, c.Change)); input.IsError(err) {
		t.lose(refusal(c), "The change cannot be committed: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	head, err := a.snapshot(ctx, c.Commit)
	if err != nil {
		return err
	}
	for _, s := range t.Subjects {
		after, _ := head.recipe(s.Recipe.Key)
		if err := a.compareServers(&c, s.Recipe, after); err != nil {
			t.lose(refusal(c), "The change cannot be made to %s: %v", after.Key, err)
			return nil
		}
	}
	findings, err := base.format.Lint(base.tree, head.tree, PullLink{})
	if err != nil {
		return err
	}
	if findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Rule == RuleChangelogLink }); len(findings) > 0 {
		t.lose(refusal(c), "The change fails lint: %s", findings[0])
		return nil
	}
	if err := a.outline(t, &c, head); err != nil {
		return err
	}
	if len(c.Outcomes) == 0 {
		t.lose(store.ReasonEditRefused, "No point meets the condition %s.", c.Change.When)
		return nil
	}
	if !a.imageExists(ctx, t, &c) {
		return nil
	}
	if c.Diff, err = a.p.Clone.Diff(ctx, c.Base, c.Commit); err != nil {
		return err
	}
	a.begin(t, c)
	if t.Ending == nil && a.opening(c) == policies.DraftFirst && !a.crowded(t) {
		a.want(t, base, tuner.PullDraft)
	}
	return nil
}

// compareServers refuses a candidate that takes other GPUs than its base, and
// notes what it takes from requests.
func (a *Agent) compareServers(c *store.Candidate, before, after tuner.Recipe) error {
	c.Losses = appendNew(c.Losses, tuner.ServiceLosses(before, after, a.p.Knowledge)...)
	return tuner.SameGPUs(before, after, a.p.Knowledge)
}

func (f Finding) String() string {
	return fmt.Sprintf("%s:%d: %s (%s)", f.File, f.Line, f.Message, f.Rule)
}

func refusal(c store.Candidate) store.Reason {
	if c.Origin == store.FromRepair {
		return store.ReasonIncompatible
	}
	return store.ReasonEditRefused
}

// apply migrates a candidate's flags to its image, vets it, and edits the base.
func (a *Agent) apply(c *store.Candidate, base *snapshot, keys []tuner.Key) (Edit, error) {
	recipes, err := base.find(keys)
	if err != nil {
		return Edit{}, err
	}
	for _, r := range recipes {
		var notes []string
		if c.Change.Image != "" {
			c.Change, notes = tuner.Migrate(r, c.Change, a.p.Knowledge)
		}
		cautions, err := tuner.Vet(r, c.Change, a.p.Knowledge)
		if err != nil {
			return Edit{}, input.Errorf("%v", err)
		}
		c.Cautions = appendNew(c.Cautions, slices.Concat(notes, cautions)...)
	}
	if len(c.Change.Set) > 0 && slices.ContainsFunc(recipes, base.needsCookbook) {
		c.Cautions = append(c.Cautions, cookbookCaution)
	}
	return base.format.Edit(base.tree, keys, c.Change, PullLink{})
}

const cookbookCaution = "This repository merges a new vLLM or SGLang flag only once the engine's own cookbook has it."

func appendNew[T comparable](list []T, values ...T) []T {
	for _, v := range values {
		if !slices.Contains(list, v) {
			list = append(list, v)
		}
	}
	return list
}

// outline says what the candidate must show on each recipe that it touches.
func (a *Agent) outline(t *task, c *store.Candidate, head *snapshot) error {
	memories, err := a.memories(t.Recipes())
	if err != nil {
		return err
	}
	own := c.Change // what sets it apart from its control
	if c.Over > 0 {
		own, _ = splitChange(c.Change)
	}
	_, move := splitChange(own)
	everywhere := !move.Empty()
	for _, s := range t.Subjects {
		r := s.Recipe
		after, _ := head.recipe(r.Key)
		o := store.Outcome{Key: r.Key, Image: after.Image, Fingerprint: after.Fingerprint, Goal: tuner.MustGain, Tries: tries(memories[r.Key], r, c.Change)}
		// A recipe that only shares a file with the one being tuned need not gain.
		if own.Image != "" && after.Image != r.Image || !slices.Contains(t.Keys, r.Key) {
			o.Goal = tuner.MustNotHarm
		}
		o.Points = slices.DeleteFunc(slices.Clone(r.Points), func(p tuner.Point) bool { return !everywhere && !own.When.Holds(p) })
		if len(o.Points) > 0 && after.Fingerprint != r.Fingerprint {
			c.Outcomes = append(c.Outcomes, o)
			c.Eval = c.Eval || own.Image != "" || tuner.TouchesNumerics(r, own, a.p.Knowledge)
		}
	}
	return nil
}

// imageExists closes the attempt if the registry says that its image does not
// exist. A registry that cannot be reached says nothing, and the canary decides.
func (a *Agent) imageExists(ctx context.Context, t *task, c *store.Candidate) bool {
	if c.Change.Image == "" || c.Over > 0 || a.p.Registry == nil {
		return true
	}
	var archs []string
	for _, s := range t.Subjects {
		archs = appendNew(archs, s.Recipe.Arch)
	}
	for _, arch := range archs {
		err := a.p.Registry.Check(ctx, c.Change.Image, arch)
		if errors.Is(err, ErrNoImage) {
			t.close(store.ReasonImageUnavailable, "%v", err)
			return false
		}
		if err != nil {
			c.Cautions = appendNew(c.Cautions, fmt.Sprintf("The registry could not confirm the image: %v", err))
		}
	}
	return true
}

// begin makes a candidate the attempt's latest, if a verdict on it fits the cap.
func (a *Agent) begin(t *task, c store.Candidate) {
	t.Candidates, t.Next = append(t.Candidates, c), nil
	for _, caution := range slices.Concat(c.Losses, c.Cautions) {
		t.log("%s", caution)
	}
	for i := range c.Outcomes {
		if o := &t.Latest().Outcomes[i]; !a.planProof(t, t.Subject(o.Key), o) {
			return
		}
	}
	t.move(store.Baseline, "Preflight passed")
}

func (a *Agent) opening(c store.Candidate) policies.Opening {
	if c.Change.Image != "" {
		return a.p.Config.PullRequest.Images
	}
	return a.p.Config.PullRequest.Flags
}
