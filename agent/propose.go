package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"nightjar/store"
	"nightjar/tuner"
)

// agenda is the plan that the night under way is working through.
type agenda struct {
	night     store.NightID
	proposals []Proposal
	attempts  int // how many of the night's attempts had finished when it was made
	failures  int
}

// propose starts the best proposal that there is room and budget for. It
// reports whether the night should stay open for more.
func (a *Agent) propose(ctx context.Context, control store.Control, night *store.Night) (pending bool, err error) {
	if a.working(nil) >= a.pace().parallel {
		return false, nil
	}
	if now := a.now(); now.Before(a.nightHold) && a.nightHold.Sub(now) <= maxBackoff {
		a.wakeAt(a.nightHold)
		return true, nil
	}
	claims, starved, finished := 0, false, len(night.Attempts)
	for _, t := range a.tasks {
		if !t.State.Finished() {
			if t.Kind.Proposes() {
				claims++
			}
			if t.Night == night.ID {
				finished--
			}
			starved = starved || t.Starved
		}
	}
	if limit := a.p.Config.PullRequest.MaxOpen; claims >= limit {
		return false, a.note(night, fmt.Sprintf("As many attempts are open or under way as pull_request.max_open allows: %d.", limit))
	}
	// An attempt that closes frees its recipe for whatever comes next on it.
	if a.agenda.night != night.ID || len(a.agenda.proposals) == 0 && a.agenda.attempts != finished {
		if ok, err := a.replan(ctx, night, finished); !ok {
			return a.agenda.failures < patience || night.Trigger == store.BySchedule, err
		}
	}
	for {
		i := slices.IndexFunc(a.agenda.proposals, func(p Proposal) bool {
			d, moved := drifted(control, p)
			return !moved || d.Night == night.ID || !a.probing(d.Pool)
		})
		if i < 0 {
			return false, nil
		}
		p := a.agenda.proposals[i]
		keys := keysOf(p.Recipes)
		name := fmt.Sprint(keys, p.Change)
		need := p.first
		if starved && !p.Guessed {
			need = p.Spend // one attempt left waiting for budget is enough
		}
		held := slices.ContainsFunc(keys, func(key tuner.Key) bool { return a.holder(key) != nil })
		a.agenda.proposals = slices.Delete(a.agenda.proposals, i, i+1)
		if held || slices.Contains(night.Proposed, name) {
			continue
		}
		why := ""
		if d, moved := drifted(control, p); moved && d.Night == night.ID {
			why = describeDrift(d)
		} else if !night.Left().Covers(need) {
			why = "The budget ran out before every proposal could be tried."
		}
		if why != "" {
			if err := a.note(night, why); err != nil {
				return false, err
			}
			continue
		}
		t := a.newTask(p.Kind, p.Recipes, p.Change, "")
		t.Why, t.Fallbacks = p.Reasons, p.Fallbacks
		t.log("Proposed: %s", strings.Join(p.Reasons, "; "))
		t.also(func(tx *store.Tx) {
			changeNight(tx, night.ID, func(n *store.Night) { n.Proposed = append(n.Proposed, name) })
		})
		return true, a.save(t)
	}
}

func (a *Agent) replan(ctx context.Context, night *store.Night, finished int) (bool, error) {
	plan, err := a.plan(ctx, night.Keys)
	if err != nil {
		a.nightHold = a.now().Add(min(a.pace().retry<<min(a.agenda.failures, 20), maxBackoff))
		a.agenda.failures++
		a.wakeAt(a.nightHold)
		return false, a.note(night, "Planning failed: "+err.Error())
	}
	a.agenda = agenda{night: night.ID, proposals: plan.Proposals, attempts: finished}
	if len(plan.Proposals) > 0 || len(night.Attempts) > 0 {
		return true, nil
	}
	notes := []string{"There was nothing to propose."}
	for _, skip := range plan.Skipped[:min(len(plan.Skipped), 20)] {
		notes = append(notes, fmt.Sprintf("%s: %s", skip.Key, skip.Why))
	}
	return true, a.note(night, notes...)
}

// note tells the night's reader something, once.
func (a *Agent) note(night *store.Night, notes ...string) error {
	before := len(night.Notes)
	if night.Notes = appendNew(night.Notes, notes...); len(night.Notes) == before {
		return nil
	}
	return a.store.Update(func(tx *store.Tx) error {
		changeNight(tx, night.ID, func(n *store.Night) { n.Notes = night.Notes })
		return nil
	})
}

// newTask returns a proposed attempt. Saving it gives it an ID, and the next tick takes it up.
func (a *Agent) newTask(kind store.Kind, recipes []tuner.Recipe, change tuner.Change, by string) *task {
	t := &task{Attempt: &store.Attempt{
		Token: strings.ToLower(rand.Text()[:6]), Kind: kind, Keys: keysOf(recipes), Fingerprints: fingerprints(recipes),
		Asked: change, By: by, State: store.Proposed, Created: a.now(), Activity: "Waiting for a night",
	}}
	t.dirty, t.moved = true, true
	if kind != store.KindChange {
		return t
	}
	t.Next = &store.Pending{Change: change, Origin: store.FromRequest}
	bumps := slices.ContainsFunc(recipes, func(r tuner.Recipe) bool { return change.Image != "" && change.Image != r.Image })
	if riders, move := splitChange(change); bumps && !riders.Empty() {
		t.Next.Riders, t.Next.Change = riders, move
	}
	return t
}

// splitChange parts the values that a change tunes from the move to an image, with what that renames and removes.
func splitChange(c tuner.Change) (tuning, move tuner.Change) {
	return tuner.Change{Set: c.Set, Env: c.Env, When: c.When}, tuner.Change{Image: c.Image, Rename: c.Rename, Unset: c.Unset, UnsetEnv: c.UnsetEnv}
}
