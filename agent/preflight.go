package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// pin returns the attempt's base. It takes the newest at the start, and again
// when a recipe has changed underneath the attempt.
func (a *Agent) pin(ctx context.Context, t *task) (*snapshot, error) {
	if len(t.Subjects) > 0 && (t.Next == nil || t.Next.Origin != store.FromNewBase) {
		return a.snapshot(ctx, t.Base)
	}
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return nil, err
	}
	recipes, err := base.find(t.Keys)
	if err != nil {
		t.close(store.ReasonSuperseded, "The recipe is no longer in %s.", base.branch)
		return nil, nil //nolint:nilerr // a recipe that is gone is an outcome
	}
	if t.Base != base.commit {
		t.BaseBranch, t.Base, t.Subjects, t.dirty = base.branch, base.commit, nil, true
		t.Fingerprints = fingerprints(recipes)
	}
	return base.snapshot, a.p.Clone.Keep(ctx, t.Token, t.Base)
}

func fingerprints(recipes []tuner.Recipe) map[tuner.Key]string {
	m := make(map[tuner.Key]string, len(recipes))
	for _, r := range recipes {
		m[r.Key] = r.Fingerprint
	}
	return m
}

// enrol makes recipes the attempt's subjects, and reports whether they are
// free to be worked on and line up with their official results.
func (a *Agent) enrol(ctx context.Context, t *task, base *snapshot, keys []tuner.Key) (bool, error) {
	memories, err := a.memories(keys)
	if err != nil {
		return false, err
	}
	for _, key := range keys {
		r, ok := base.recipe(key)
		if !ok || t.Subject(key) != nil {
			continue
		}
		if !runnable(r) {
			t.close(store.ReasonEditRefused, "%s cannot be measured: %s", key, strings.Join(r.Problems, "; "))
			return false, nil
		}
		m := memories[key]
		s := store.Subject{Recipe: r, Noise: m.Noise[r.Hardware], Timing: m.Timing[r.Hardware]}
		if s.Official, err = a.official(ctx, r, m); err != nil {
			if !t.troubled(2) && !input.IsError(err) {
				return false, err
			}
			t.close(store.ReasonBaselineUnavailable, "The official results of %s cannot be had: %v", key, err)
			return false, nil
		}
		s.Baseline = tuner.CheckBaseline(r, s.Official, nil, s.Noise, a.p.Config.Official)
		t.Subjects = append(t.Subjects, s)
		t.also(func(tx *store.Tx) { tx.Remember(key, func(m *store.Memory) { m.Attempted = a.now() }) })
		if s.Baseline.State == tuner.BaselineMismatch && t.Kind != store.KindCalibration {
			t.close(store.ReasonPointMismatch, "%s", s.Baseline.Why)
			return false, nil
		}
	}
	if a.blocked(t) {
		return false, nil
	}
	return a.unclaimed(ctx, t)
}

// runnable reports whether a recipe can be measured. A benchmark's problems
// limit what can be edited; any other recipe's keep it from running.
func runnable(r tuner.Recipe) bool { return len(r.Points) > 0 && (r.Benchmark || len(r.Problems) == 0) }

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
	findings, err := base.format.Lint(base.tree, head.tree, PullLink{})
	if err != nil {
		return err
	}
	// The link is mended as soon as there is a pull request to link to.
	if findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Rule == "changelog-link" }); len(findings) > 0 {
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
		own = tuner.Change{Set: c.Change.Set, Env: c.Change.Env, When: c.Change.When}
	}
	everywhere := !tuner.Change{Image: own.Image, Rename: own.Rename, Unset: own.Unset, UnsetEnv: own.UnsetEnv}.Empty()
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
	for _, caution := range c.Cautions {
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
