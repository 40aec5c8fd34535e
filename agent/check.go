package agent

import (
	"context"
	"maps"
	"slices"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// preflightCheck lints someone's pull request, and sets its pinned head against
// the commit that it grew from.
func (a *Agent) preflightCheck(ctx context.Context, t *task) error {
	pull := t.Pull
	// The newest base says whether sweeps cost anything, and is cached for the rest.
	if _, err := a.fetchBase(ctx, idleCheck); err != nil {
		return err
	}
	base, err := a.p.Clone.Fetch(ctx, "refs/heads/"+t.BaseBranch)
	if err != nil {
		return err
	}
	from, to, err := a.sides(ctx, base, pull.Head)
	if input.IsError(err) {
		t.close(store.ReasonEditRefused, "The pull request's recipes cannot be read: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	findings, err := from.format.Lint(from.tree, to.tree, PullLink{Number: pull.Number, URL: pull.URL})
	if err != nil {
		return err
	}
	c := store.Candidate{Pending: store.Pending{Origin: store.FromRequest}, Base: from.commit, Control: from.commit, Commit: to.commit}
	for _, f := range findings {
		c.Cautions = append(c.Cautions, "Lint: "+f.String())
	}
	if c.Diff, err = a.p.Clone.Diff(ctx, c.Base, c.Commit); err != nil {
		return err
	}
	t.Base, t.Keys = from.commit, from.differing(to)
	if ok, err := a.enrol(ctx, t, from, t.Keys); !ok {
		t.Candidates = append(t.Candidates, c)
		return err
	}
	memories, err := a.memories(t.Keys)
	if err != nil {
		return err
	}
	for _, s := range t.Subjects {
		after, _ := to.recipe(s.Recipe.Key)
		// A verdict on the rest would be read as one on the whole pull request.
		if err := a.compareServers(&c, s.Recipe, after); err != nil {
			c.Outcomes = nil
			t.Candidates = append(t.Candidates, c)
			t.finish(store.Checked, "The pull request is not measured. In %s, %v.", after.Key, err)
			return nil
		}
		a.outlineCheck(&c, s.Recipe, after, memories[after.Key])
	}
	if len(c.Outcomes) == 0 {
		t.Candidates = append(t.Candidates, c)
		t.finish(store.Checked, "The pull request changes no point that its base has too, so there is nothing to compare.")
		return nil
	}
	a.begin(t, c)
	return nil
}

func (a *Agent) outlineCheck(c *store.Candidate, before, after tuner.Recipe, m store.Memory) {
	o := store.Outcome{Key: before.Key, Image: after.Image, Fingerprint: after.Fingerprint, Goal: tuner.MustGain, Points: tuner.Pick(before.Points, tuner.IDs(after.Points))}
	if len(o.Points) == 0 {
		c.Cautions = append(c.Cautions, string(before.Key)+" keeps none of its points, so it is not measured.")
		return
	}
	change := difference(before, after, o.Points)
	if change.Image != "" {
		o.Goal = tuner.MustNotHarm
	}
	cautions, err := tuner.Vet(before, change, a.p.Knowledge)
	if err != nil {
		cautions = append(cautions, err.Error())
	}
	c.Cautions = appendNew(c.Cautions, cautions...)
	c.Eval = true // a commit may change more than its flags show, such as the model or a script
	c.Change = c.Change.With(change)
	o.Tries = tries(m, before, change)
	c.Outcomes = append(c.Outcomes, o)
}

// difference describes, for a reader, what changed between two versions of a recipe.
func difference(before, after tuner.Recipe, points []tuner.Point) tuner.Change {
	var change tuner.Change
	if before.Image != after.Image {
		change.Image = after.Image
	}
	for _, p := range points {
		x, y := before.At(p.ID()), after.At(p.ID())
		var at tuner.Change
		at.Set, at.Unset = mapDifference(x.Args, y.Args)
		at.Env, at.UnsetEnv = mapDifference(x.Env, y.Env)
		change = change.With(at)
	}
	return change
}

func mapDifference(before, after map[string]string) (set map[string]string, unset []string) {
	set = maps.Clone(after)
	maps.DeleteFunc(set, func(name, value string) bool {
		old, ok := before[name]
		return ok && old == value
	})
	return set, slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(name string) bool {
		_, kept := after[name]
		return kept
	})
}
