package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"nightjar/agent/repo"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
)

var errPaused = errors.New("nights are paused; 'nightjar resume' lets them run again")

// requestRun begins a night now, or joins the one under way.
func (k *kit) requestRun(ctx context.Context, r store.Request) (decision, error) {
	base, err := k.repo.Base(ctx, 0)
	if err != nil {
		return nil, err
	}
	recipes, err := k.named(base, r)
	if err != nil {
		return nil, err
	}
	var t *task
	var inForce bool
	var refusal error
	switch {
	case r.Calibrate:
		t = k.newAttempt(store.KindCalibration, recipes, tuner.Change{})
	case r.Bisect:
		t, refusal = k.newBisection(ctx, base, recipes[0], r)
	case !r.Change.Empty():
		t = k.newAttempt(store.KindChange, recipes, r.Change)
		inForce, refusal = k.applicable(base, recipes, r.Change)
	}
	return func(l *loop) (o outcome, err error) {
		control, _, err := l.tonight()
		if err != nil {
			return o, err
		}
		if control.Paused {
			return o, errPaused
		}
		if r.Bisect {
			o.about, err = l.earlierBisection(t)
		} else if !r.Change.Empty() {
			o.about, err = l.earlier(recipes, r.Change, inForce)
		}
		if err != nil {
			return o, err
		}
		if t != nil && o.about == 0 {
			if refusal != nil {
				return o, refusal
			}
			o.task = t
			o.change = func() {
				t.By = r.By
				t.Log("Asked for by %s", r.By)
			}
		}
		for _, t := range l.tasks {
			t.hurry()
		}
		l.dropAgenda()
		o.text = "begins."
		o.write = func(tx *store.Tx, answer *store.Answer) { answer.Night = l.joinNight(tx, r).ID }
		return o, nil
	}, nil
}

// named returns the recipes that a run is for, if they can be measured.
func (k *kit) named(base *repo.Base, r store.Request) ([]tuner.Recipe, error) {
	recipes, err := base.Find(list.AppendNew(nil, r.Keys...))
	switch {
	case err != nil:
		return nil, err
	case len(recipes) == 0 && (r.Calibrate || !r.Change.Empty()):
		if recipes = base.Selected(k.Config); len(recipes) != 1 {
			return nil, input.Errorf("the repository has %d recipes, so name the one to measure; 'nightjar recipes' lists them", len(recipes))
		}
	case len(base.Recipes) == 0:
		return nil, input.Errorf("%s has no recipe; commit one as recipes/KEY.yaml, or let 'nightjar init' write it", base.Branch)
	}
	for _, r := range recipes {
		if len(r.Points) == 0 {
			return nil, input.Errorf("%s", strings.Join(r.Problems, "\n"))
		}
	}
	return recipes, nil
}

// applicable refuses at once a change that preflight would refuse, or that is in force already.
func (k *kit) applicable(base *repo.Base, recipes []tuner.Recipe, change tuner.Change) (inForce bool, err error) {
	applied, err := k.preflight.Apply(base.Snapshot, recipes, change)
	if err != nil || len(applied.Files) > 0 {
		return false, err
	}
	if absent := slices.Concat(change.Unset, change.UnsetEnv); len(absent) > 0 {
		return true, input.Errorf("the recipe has no %s to remove, so there is nothing to measure; "+
			"'nightjar recipes %s' lists what it has", strings.Join(absent, " or "), recipes[0].Key)
	}
	return true, input.Errorf("the recipe has %s already, so there is nothing to measure; --calibrate measures it against itself", change)
}

func (l *loop) joinNight(tx *store.Tx, r store.Request) *store.Night {
	night := tx.Night(tx.Control().Night)
	if night != nil && !l.now().Before(night.Deadline) {
		l.closeNight(tx)
		night = nil
	}
	if night == nil {
		night = l.openNight(tx, store.ByRun, r.Remote)
	}
	if night.Trigger == store.ByRequest {
		night.Trigger = store.ByRun
	}
	if !r.Remote {
		night.Budget = store.NightlyBudget(l.Config.Budget)
	}
	if r.Action == store.ActionRun && r.Change.Empty() && !r.Calibrate {
		if everything := len(r.Keys) == 0 || night.Proposes && len(night.Keys) == 0; everything {
			night.Keys = nil
		} else {
			night.Keys = list.AppendNew(night.Keys, r.Keys...)
		}
		night.Proposes = true
	}
	tx.PutNight(night)
	return night
}

// earlier finds the attempt that a repeated change stands for: one that is
// unfinished or merged, or that closed on the recipes as they still are.
func (l *loop) earlier(recipes []tuner.Recipe, change tuner.Change, inForce bool) (store.ID, error) {
	keys := slices.Sorted(slices.Values(tuner.Keys(recipes)))
	old, err := store.Read(l.Store, func(tx *store.Tx) *store.Attempt {
		for _, id := range tx.AttemptsOn(keys[0]) {
			old := tx.Attempt(id)
			if old != nil && old.Kind.Proposes() && slices.Equal(slices.Sorted(slices.Values(old.Keys)), keys) &&
				(old.Asked.String() == change.String() || old.Change().String() == change.String()) {
				return old
			}
		}
		return nil
	})
	held := slices.ContainsFunc(l.tasks, func(t *task) bool { return t.Proposing() && slices.Contains(t.Recipes(), keys[0]) })
	now := tuner.Fingerprints(recipes)
	switch {
	case old == nil, old.State == store.Checked:
	case old.State == store.Closed && old.Ending.Reason == store.ReasonDuplicate && !held:
	case old.State == store.Merged && !inForce && !maps.Equal(merged(old), now):
	case old.State == store.Closed && !inForce && !maps.Equal(old.Fingerprints, now):
	default:
		return old.ID, err
	}
	return 0, err
}

// merged returns the fingerprints that a merged attempt gave its recipes.
func merged(old *store.Attempt) map[tuner.Key]string {
	m := map[tuner.Key]string{}
	for _, t := range old.Latest().Trials {
		if slices.Contains(old.Keys, t.Key) {
			m[t.Key] = t.Fingerprint
		}
	}
	return m
}
