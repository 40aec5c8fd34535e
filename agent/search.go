package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// longQueue is the wait from which few, wide waves beat many narrow ones.
const longQueue = 20 * time.Minute

// beginSearch sets a search's budget and its first guesses.
func (a *Agent) beginSearch(ctx context.Context, t *task, base *snapshot, night *store.Night) error {
	s := &t.Subjects[0]
	memories, err := a.memories(keysOf(base.Recipes))
	if err != nil {
		return err
	}
	refused := refusedBy(memories[s.Recipe.Key], s.Recipe)
	knobs := without(tuner.Knobs(s.Recipe, a.p.Knowledge), refused)
	if len(knobs) == 0 {
		t.close(store.ReasonNoGain, "No value is left to try that a maintainer has not refused.")
		return nil
	}
	t.Search = &store.Search{Knobs: knobs, Wide: a.p.Config.Runner.Kind == policies.ActionsRunner || s.Timing.Queue > longQueue}
	if t.Search.Budget = a.searchBudget(costsOf(s), knobs, a.usable(t, s, night), a.allowance(t)); t.Search.Budget == 0 {
		t.close(store.ReasonBudgetExhausted, "A useful search and its proof do not fit the attempt's cap of %s.", report.GPUHours(a.p.Config.Budget.AttemptGPUHours))
		return nil
	}
	for _, loss := range memories[s.Recipe.Key].Losses {
		if loss.Fingerprint == s.Recipe.Fingerprint && loss.Judged && loss.Change.Image == "" && t.By == "" {
			t.Search.Lost = append(t.Search.Lost, loss.Change)
		}
	}
	advice := a.advise(ctx, t, Question{Recipe: s.Recipe, History: history(memories[s.Recipe.Key])})
	t.Search.Hints = slices.DeleteFunc(append(tuner.Hints(s.Recipe, base.Recipes, wins(memories), a.p.Knowledge), advice...), refused)
	t.move(store.Baseline, "Searching %s with at most %s", report.Count(len(knobs), "knob"), report.Count(t.Search.Budget, "measurement"))
	for _, hint := range t.Search.Hints {
		t.log("To be tried first: %s", hint)
	}
	return nil
}

// refusedBy returns a test for changes that are part of a pull request which a
// maintainer closed. They stay out of a search altogether, or they would come
// back under a condition or beside another flag.
func refusedBy(m store.Memory, r tuner.Recipe) func(tuner.Change) bool {
	return func(c tuner.Change) bool {
		c.When = nil
		return slices.ContainsFunc(m.Losses, func(l store.Loss) bool {
			return l.Reason == store.ReasonClosedByMaintainer && l.Fingerprint == r.Fingerprint && l.Change.With(c).String() == l.Change.String()
		})
	}
}

func without(knobs []tuner.Knob, refused func(tuner.Change) bool) []tuner.Knob {
	for i := range knobs {
		knobs[i].Options = slices.DeleteFunc(slices.Clone(knobs[i].Options), func(o tuner.Option) bool { return refused(o.Change) })
	}
	return slices.DeleteFunc(knobs, func(k tuner.Knob) bool { return len(k.Options) == 0 })
}

func (a *Agent) searchBudget(costs tuner.Costs, knobs []tuner.Knob, tonight store.Spend, limit policies.GPUHours) int {
	affordable := tuner.SearchBudget(costs.Recipe, knobs, min(tonight.Measurements, costs.AffordsSearch(tonight.GPUHours)), costs.AffordsSearch(limit))
	return min(affordable, a.p.Config.Tuning.MaxMeasurements)
}

// usable is what a search can still spend of a night. Where jobs start at once,
// the night's time bounds that too.
func (a *Agent) usable(t *task, s *store.Subject, night *store.Night) store.Spend {
	left := night.Left()
	if sweep := costsOf(s).Launch(s.Recipe.Points, false); !t.Search.Wide && sweep.Time > 0 {
		end := night.Deadline
		if closes, open := a.p.Config.Runner.Window.Closes(a.now()); open && !closes.IsZero() && closes.Before(end) {
			end = closes
		}
		left.GPUHours = min(left.GPUHours, sweep.GPUHours*policies.GPUHours(max(end.Sub(a.now()), 0).Hours()/sweep.Time.Hours()))
	}
	return left
}

// refit shrinks a search that proves dearer than was thought, so that its proof
// still fits the attempt's cap and, if it was to end tonight, the night.
func (a *Agent) refit(t *task, s *store.Subject, night *store.Night, asked int) {
	costs := costsOf(s)
	t.Search.Wide = t.Search.Wide || s.Timing.Queue > longQueue
	limit := asked + costs.AffordsSearch(a.allowance(t))
	tonight := limit
	if left := a.usable(t, s, night); t.jobs[0].Night == night.ID {
		tonight = asked + min(left.Measurements, costs.AffordsSearch(left.GPUHours))
	}
	t.Search.Budget = min(t.Search.Budget, tuner.SearchBudget(s.Recipe, t.Search.Knobs, tonight, limit))
}

// probes lists what the search has tried. A launch that the cluster spoiled
// says nothing of its change, and is left out.
func (a *Agent) probes(t *task, s *store.Subject) []tuner.Probe {
	probes := slices.Clone(t.Search.Refused)
	for _, j := range t.jobs {
		if j.Open() || void(j) {
			continue
		}
		for i, p := range j.Probes {
			r := j.Status.Launches[i]
			if r.Failure == nil || a.blames(s, p.Change, *r.Failure) {
				p.Measurements, p.Failed = r.Measurements, r.Failure != nil
				probes = append(probes, p)
			}
		}
	}
	slices.SortStableFunc(probes, func(x, y tuner.Probe) int { return cmp.Compare(x.Wave, y.Wave) })
	return probes
}

// void reports whether nothing ran in a wave, not even the control, so that its
// failures say nothing of its changes.
func void(j *store.Job) bool {
	return slices.ContainsFunc(j.Launches, func(l tuner.Launch) bool { return l.Arm == tuner.Control }) &&
		!slices.ContainsFunc(j.Status.Launches, func(r tuner.LaunchResult) bool { return len(r.Measurements) > 0 })
}

func (a *Agent) blames(s *store.Subject, change tuner.Change, f tuner.Failure) bool {
	return !change.Empty() && !blameless(f, tuner.Diagnose(s.Recipe, change, f, a.p.Knowledge))
}

// search submits the next wave of probes, or hands the winner on to be proved.
func (a *Agent) search(ctx context.Context, t *task, s *store.Subject) error {
	night, err := a.funding(t)
	if night == nil {
		return err
	}
	probes, asked := a.probes(t, s), 0
	for _, p := range probes {
		asked += len(p.Points)
	}
	if len(t.jobs) > 0 {
		a.refit(t, s, night, asked)
	}
	step := tuner.Search{
		Recipe: s.Recipe, Knobs: t.Search.Knobs, Hints: t.Search.Hints, Lost: t.Search.Lost, Policy: a.p.Config.Verdict, Noise: s.Noise,
		Budget: t.Search.Budget, Wide: t.Search.Wide, StartUp: costsOf(s).StartUp(), Seed: seed(string(s.Recipe.Key) + s.Recipe.Fingerprint), Probes: probes,
	}.Next()
	if len(step.Probes) == 0 {
		t.Search.Why = step.Why
		switch {
		case !step.Winner.Empty():
			winner, err := tuner.Keep(s.Recipe, tuner.Change{}, step.Winner, a.p.Knowledge)
			if err != nil {
				t.close(store.ReasonNoGain, "The search's best change, %s, cannot be proposed: %v.", step.Winner, err)
				break
			}
			t.next(store.Pending{Change: winner, Origin: store.FromSearch, Note: step.Why})
		case t.Search.Budget == 0:
			t.close(store.ReasonBudgetExhausted, "The recipe costs more than was thought, and a search with its proof does not fit the attempt's cap.")
		default:
			t.close(store.ReasonNoGain, "%s", step.Why)
		}
		return nil
	}
	j, err := a.wave(ctx, t, s, step.Probes)
	if err != nil || len(j.Launches) == 0 {
		return err
	}
	// A wave too big for what is left goes in part; the search asks for the rest again.
	room := night.Left()
	room.GPUHours = min(room.GPUHours, a.allowance(t))
	for len(j.Launches) > 1 && !room.Covers(reservation(s, price(t, s, j))) {
		j.Launches, j.Probes = j.Launches[:len(j.Launches)-1], j.Probes[:len(j.Probes)-1]
	}
	if !a.withinCap(t, s, j) {
		t.close(store.ReasonBudgetExhausted, "The attempt's cap ran out during the search.")
		return nil
	}
	if err := a.submit(t, s, j); err != nil || !t.running() {
		return err
	}
	t.log("%s", step.Why)
	return nil
}

// wave makes a job of probes, and sets aside those that cannot be made.
func (a *Agent) wave(ctx context.Context, t *task, s *store.Subject, probes []tuner.Probe) (*store.Job, error) {
	base, err := a.snapshot(ctx, t.Base)
	if err != nil {
		return nil, err
	}
	// Every probe sends the same requests, so that only the change differs.
	j := &store.Job{Job: tuner.Job{Purpose: tuner.ForSearch, Seed: seed(t.Token)}}
	for _, p := range probes {
		launch := tuner.Launch{Arm: tuner.Control, Commit: t.Base, Image: s.Recipe.Image, Points: tuner.Pick(s.Recipe.Points, p.Points)}
		if !p.Change.Empty() {
			// Knobs that each keep the GPUs and the service may not do so together.
			var edit Edit
			kept, err := tuner.Keep(s.Recipe, tuner.Change{}, p.Change, a.p.Knowledge)
			if err == nil {
				edit, err = base.format.Edit(base.tree, t.Keys, kept, PullLink{})
			}
			if input.IsError(err) {
				p.Failed = true
				t.Search.Refused, t.moved = append(t.Search.Refused, p), true
				t.log("Left out %s: %v", p.Change, err)
				continue
			}
			if err != nil {
				return nil, err
			}
			launch.Arm = tuner.Candidate
			if launch.Commit, err = a.commit(ctx, t, edit, "Probe "+p.Change.String()); err != nil {
				return nil, err
			}
		}
		j.Launches, j.Probes = append(j.Launches, launch), append(j.Probes, p)
	}
	return j, nil
}

// sparesCanary reports whether the latest candidate won a search whose jobs queue
// for long. Its probes have shown more than a canary would, which costs a wait.
func (t *task) sparesCanary() bool {
	return t.Search != nil && t.Search.Wide && t.Latest().Origin == store.FromSearch && len(t.Subjects) == 1
}

// commit writes an edit of the attempt's base into the clone.
func (a *Agent) commit(ctx context.Context, t *task, edit Edit, message string) (tuner.Commit, error) {
	return a.p.Clone.Commit(ctx, git.Draft{From: t.Base, Files: edit.Files, Parents: []tuner.Commit{t.Base}, Message: message, At: t.Created, Owner: t.Token})
}

// settleWave counts a fault if the cluster spoiled a wave. A probe that fails
// through its own change is a finding.
func (a *Agent) settleWave(t *task, s *store.Subject, j *store.Job) {
	spoiled, measured, ran := -1, false, !void(j)
	for i, r := range j.Status.Launches {
		switch change := j.Probes[i].Change; {
		case r.Failure == nil:
			measured = true
		case a.blames(s, change, *r.Failure):
			if ran {
				t.log("%s failed: %s", change, explain(*r.Failure, tuner.Diagnose(s.Recipe, change, *r.Failure, a.p.Knowledge)))
			}
		case spoiled < 0 && !a.expected(j, *r.Failure):
			spoiled = i
		}
	}
	switch {
	case spoiled >= 0 && (!measured || len(controls(t, s)) == 0):
		a.fault(t, j, spoiled)
	case measured:
		t.Faults = 0
	}
}
