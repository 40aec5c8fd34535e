package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightjar/agent/attempt"
	"nightjar/agent/plan"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
)

// agenda is the plan that the night under way is working through.
type agenda struct {
	planning  lane
	night     store.NightID // zero until it is planned
	proposals []plan.Proposal
	recipes   []tuner.Recipe // all of the base that it was planned on
	finished  int            // how many of the night's attempts had finished by then
}

// dropAgenda has the night planned afresh. A plan that is being made is for the old agenda, and is lost with it.
func (l *loop) dropAgenda() {
	l.agenda.planning.interrupt()
	l.agenda = &agenda{}
}

// propose starts the best proposal that there is room and budget for. It
// reports whether the night should stay open for more.
func (l *loop) propose(control store.Control, night *store.Night) (pending bool, err error) {
	if l.working() >= l.traits.Parallel {
		return false, nil
	}
	claims, starved, finished := 0, false, len(night.Attempts)
	for _, t := range l.tasks {
		if t.Proposing() {
			claims++
		}
		if !t.State.Finished() && t.Night == night.ID {
			finished--
		}
		starved = starved || t.Starved && !t.State.Finished()
	}
	if limit := l.Config.PullRequest.MaxOpen; claims >= limit {
		return false, l.note(night.ID, fmt.Sprintf("As many attempts are open or under way as pull_request.max_open allows: %d.", limit))
	}
	// An attempt that closes frees its recipe for whatever comes next on it.
	g := l.agenda
	if g.night != night.ID || len(g.proposals) == 0 && g.finished != finished {
		l.replan(night, finished)
		return !g.planning.stalled() || night.Trigger == store.BySchedule, nil
	}
	for {
		i := slices.IndexFunc(g.proposals, func(p plan.Proposal) bool {
			d, moved := control.Drifted(p.Recipes)
			return !moved || d.Night == night.ID || !l.probing(d.Pool)
		})
		if i < 0 {
			return false, nil
		}
		p := g.proposals[i]
		g.proposals = slices.Delete(g.proposals, i, i+1)
		keys := tuner.Keys(p.Recipes)
		name := fmt.Sprint(keys, p.Change)
		held := slices.ContainsFunc(l.tasks, func(t *task) bool { return t.Proposing() && list.Overlap(t.Recipes(), keys) })
		need := p.FirstRound
		if starved && !p.Guessed {
			need = p.Spend // one attempt left waiting for budget is enough
		}
		switch d, moved := control.Drifted(p.Recipes); {
		case held || slices.Contains(night.Proposed, name):
		case moved && d.Night == night.ID:
			err = l.note(night.ID, plan.DescribeDrift(d))
		case !night.Left().Covers(need):
			err = l.note(night.ID, "The budget ran out before every proposal could be tried.")
		default:
			return true, l.begin(p, night.ID, name)
		}
		if err != nil {
			return false, err
		}
	}
}

// begin saves a proposal as an attempt. The next pass takes it up.
func (l *loop) begin(p plan.Proposal, night store.NightID, name string) error {
	t := l.newAttempt(p.Kind, p.Recipes, p.Change)
	return l.turn(t, func() {
		t.Why = p.Reasons
		if p.Recheck != nil {
			t.Bisect("", p.Recheck)
		}
		t.Progress()
		t.Log("Proposed: %s", strings.Join(p.Reasons, "; "))
		t.Also(func(tx *store.Tx) {
			tx.ChangeNight(night, func(n *store.Night) { n.Proposed = append(n.Proposed, name) })
		})
	})
}

func (k *kit) newAttempt(kind store.Kind, recipes []tuner.Recipe, change tuner.Change) *task {
	return newTask(attempt.New(kind, recipes, change, strings.ToLower(rand.Text()[:6]), k.now()))
}

// probing reports whether an attempt is about to show how a pool stands.
func (l *loop) probing(pool string) bool {
	inPool := tuner.Keys(list.Filter(l.agenda.recipes, func(r tuner.Recipe) bool { return r.Pool == pool }))
	return slices.ContainsFunc(l.tasks, func(t *task) bool {
		early := t.State == store.Proposed || t.State == store.Preflight || t.State == store.Baseline
		return early && t.Proposing() && list.Overlap(t.Recipes(), inPool)
	})
}

// replan has a plan made beside the loop, unless one is being made or the last has only just failed.
func (l *loop) replan(night *store.Night, finished int) {
	g, planner := l.agenda, l.planner
	if !g.planning.ready(l.now()) {
		if g.planning.away == nil {
			l.wakeAt(g.planning.next.at)
		}
		return
	}
	work := func(ctx context.Context) (plan.Plan, error) { return planner.Plan(ctx, night.Keys) }
	send(l, &g.planning, work, func(p plan.Plan, err error) error {
		l.wakeAt(l.now())
		switch {
		case g != l.agenda, errors.Is(err, errInterrupted):
			return nil
		case err != nil:
			g.planning.backOff(l.now(), l.traits.Retry, err)
			return l.note(night.ID, "Planning failed: "+err.Error())
		}
		*g = agenda{night: night.ID, proposals: p.Proposals, recipes: p.Recipes, finished: finished}
		if len(p.Proposals) > 0 || len(night.Attempts) > 0 {
			return nil
		}
		notes := []string{"There was nothing to propose."}
		for _, skip := range p.Skipped[:min(len(p.Skipped), 20)] {
			notes = append(notes, fmt.Sprintf("%s: %s", skip.Key, skip.Why))
		}
		return l.note(night.ID, notes...)
	})
}

// note tells a night's reader something, once.
func (l *loop) note(id store.NightID, notes ...string) error {
	night, err := store.Read(l.Store, func(tx *store.Tx) *store.Night { return tx.Night(id) })
	if err != nil || night == nil {
		return err
	}
	before := len(night.Notes)
	if night.Notes = list.AppendNew(night.Notes, notes...); len(night.Notes) == before {
		return nil
	}
	return l.write(func(tx *store.Tx) { tx.PutNight(night) })
}
