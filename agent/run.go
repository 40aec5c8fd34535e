package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// requestRun begins a night now, or joins the one under way.
func (a *Agent) requestRun(ctx context.Context, r *store.Request) (outcome, error) {
	control, _, err := a.tonight()
	if err != nil {
		return outcome{}, err
	}
	if control.Paused {
		return outcome{}, errPaused
	}
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return outcome{}, err
	}
	recipes, err := base.find(appendNew(nil, r.Keys...))
	if err != nil {
		return outcome{}, err
	}
	if len(recipes) == 0 && (r.Calibrate || !r.Change.Empty()) {
		recipes = slices.DeleteFunc(slices.Clone(base.Recipes), func(r tuner.Recipe) bool { return !a.p.Config.Recipes.Includes(string(r.Key)) })
		if len(recipes) != 1 {
			return outcome{}, input.Errorf("the repository has %d recipes, so name the one to measure; 'nightjar recipes' lists them", len(recipes))
		}
	}
	if err := measurable(recipes); err != nil {
		return outcome{}, err
	}
	o := outcome{text: "begins."}
	switch {
	case r.Calibrate:
		o.task = a.newTask(store.KindCalibration, recipes, tuner.Change{}, r.By)
	case !r.Change.Empty():
		if o.about, err = a.earlier(base, recipes, r.Change); err != nil {
			return outcome{}, err
		}
		if o.about == 0 {
			o.task = a.newTask(store.KindChange, recipes, r.Change, r.By)
			if err := a.applicable(base.snapshot, o.task); err != nil {
				return outcome{}, err
			}
		}
	case len(base.Recipes) == 0:
		return outcome{}, input.Errorf("%s has no recipe; commit one as recipes/KEY.yaml, or let 'nightjar init' write it", base.branch)
	}
	if o.task != nil {
		o.task.log("Asked for by %s", r.By)
	}
	for _, t := range a.tasks {
		t.timers = timers{} // a person is waiting, so everything is looked at afresh
		if t.stalled() {
			t.Trouble.Times = 0
		}
	}
	a.agenda = agenda{}
	o.write = func(tx *store.Tx, answer *store.Answer) { answer.Night = a.joinNight(tx, r).ID }
	return o, nil
}

var errPaused = errors.New("nights are paused; 'nightjar resume' lets them run again")

func measurable(recipes []tuner.Recipe) error {
	for _, r := range recipes {
		if len(r.Points) == 0 {
			return input.Errorf("%s", strings.Join(r.Problems, "\n"))
		}
	}
	return nil
}

func (a *Agent) joinNight(tx *store.Tx, r *store.Request) *store.Night {
	night := tx.Night(tx.Control().Night)
	if night != nil && !a.now().Before(night.Deadline) {
		a.closeNight(tx)
		night = nil
	}
	if night == nil {
		night = a.openNight(tx, store.ByRun)
	}
	if night.Trigger == store.ByRequest {
		night.Trigger = store.ByRun
	}
	night.Budget = a.nightBudget()
	if r.Change.Empty() && !r.Calibrate {
		everything := len(r.Keys) == 0 || night.Proposes && len(night.Keys) == 0
		if night.Proposes, night.Keys = true, appendNew(night.Keys, r.Keys...); everything {
			night.Keys = nil
		}
	}
	tx.PutNight(night)
	return night
}

// earlier finds the attempt that a repeated change stands for: one that is
// unfinished or merged, or that closed on the recipes as they still are.
func (a *Agent) earlier(base *base, recipes []tuner.Recipe, change tuner.Change) (id store.ID, err error) {
	keys := slices.Sorted(slices.Values(keysOf(recipes)))
	edit, refused := base.format.Edit(base.tree, keys, change, PullLink{})
	inForce := refused == nil && len(edit.Files) == 0
	err = a.store.View(func(tx *store.Tx) error {
		for _, candidate := range tx.AttemptsOn(keys[0]) {
			old := tx.Attempt(candidate)
			if old == nil || !old.Kind.Proposes() || !slices.Equal(slices.Sorted(slices.Values(old.Keys)), keys) ||
				old.Asked.String() != change.String() && old.Change().String() != change.String() {
				continue
			}
			switch {
			case old.State == store.Closed && old.Ending.Reason == store.ReasonDuplicate && a.holder(keys[0]) == nil:
			case old.State == store.Merged && !inForce && !maps.Equal(merged(old), fingerprints(recipes)):
			case old.State == store.Closed && !inForce && !maps.Equal(old.Fingerprints, fingerprints(recipes)):
			default:
				id = old.ID
			}
			return nil
		}
		return nil
	})
	return id, err
}

// merged returns the fingerprints that a merged attempt gave its recipes.
func merged(old *store.Attempt) map[tuner.Key]string {
	m := map[tuner.Key]string{}
	for _, o := range old.Latest().Outcomes {
		if slices.Contains(old.Keys, o.Key) {
			m[o.Key] = o.Fingerprint
		}
	}
	return m
}

// applicable refuses at once a change that preflight would refuse.
func (a *Agent) applicable(base *snapshot, t *task) error {
	edit, err := a.apply(&store.Candidate{Pending: store.Pending{Change: t.Asked}}, base, t.Keys)
	if err != nil || len(edit.Files) > 0 {
		return err
	}
	if absent := slices.Concat(t.Asked.Unset, t.Asked.UnsetEnv); len(absent) > 0 {
		return input.Errorf("the recipe has no %s to remove, so there is nothing to measure; 'nightjar recipes %s' lists what it has", strings.Join(absent, " or "), t.Keys[0])
	}
	return input.Errorf("the recipe has %s already, so there is nothing to measure; --calibrate measures it against itself", t.Asked)
}
