package attempt

import (
	"cmp"
	"slices"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

// searching looks for a change to one recipe's flags, and then proves it as any other change.
type searching struct{ change }

// longQueue is the wait from which few, wide waves beat many narrow ones.
const longQueue = 20 * time.Minute

func (k searching) prepare(a *Attempt) Action {
	switch {
	case a.Next != nil:
		return k.change.prepare(a)
	case !a.Funded():
		return nil
	case a.Search != nil:
		return Consult{seam.Question{Recipe: a.Subjects[0].Recipe, History: a.Search.History}}
	}
	order := a.order()
	order.Survey = true
	return order
}

// begin sets a search's budget and its first guesses. The advisor then adds its own.
func (k searching) begin(a *Attempt, p Prepared) {
	if a.Next != nil {
		k.change.begin(a, p)
		return
	}
	if !a.mayBegin() || !a.Funded() {
		return
	}
	s := &a.Subjects[0]
	memory := p.memory(s.Recipe.Key)
	plan := &store.Search{Wide: a.World.Runner.Queues || s.Timing.Queue > longQueue, History: history(memory)}
	for _, loss := range memory.Losses {
		if loss.Fingerprint != s.Recipe.Fingerprint {
			continue
		}
		if loss.Reason == store.ReasonClosedByMaintainer {
			plan.Vetoed = append(plan.Vetoed, loss.Change)
		}
		if loss.Judged && loss.Change.Image == "" && a.By == "" {
			plan.Lost = append(plan.Lost, loss.Change)
		}
	}
	for _, knob := range knobs.Of(s.Recipe, a.World.Knowledge) {
		knob.Options = list.Filter(knob.Options, func(o knobs.Option) bool { return !vetoed(plan, o.Change) })
		if len(knob.Options) > 0 {
			plan.Knobs = append(plan.Knobs, knob)
		}
	}
	if len(plan.Knobs) == 0 {
		a.Close(store.ReasonNoGain, "No value is left to try that a maintainer has not refused.")
		return
	}
	a.Search = plan
	plan.Hints = knobs.Hints(s.Recipe, p.Peers, p.Wins, a.World.Knowledge)
	plan.Budget = SearchBudget(costsOf(s), plan.Knobs, k.usable(a, s), a.Allowance(), a.World.Config.Tuning)
	if plan.Budget == 0 {
		a.Close(store.ReasonBudgetExhausted, "A useful search and its proof do not fit the attempt's cap of %s.",
			report.GPUHours(a.World.Config.Budget.AttemptGPUHours))
	}
	a.Progress()
}

// advised starts the search, with the advisor's changes among its first guesses.
func (searching) advised(a *Attempt, changes []tuner.Change) {
	plan := a.Search
	plan.Hints = list.Filter(append(plan.Hints, changes...), func(c tuner.Change) bool { return !vetoed(plan, c) })
	plan.History = nil
	a.Move(store.Baseline, "Searching %s with at most %s",
		report.Count(len(plan.Knobs), "knob"), report.Count(plan.Budget, "measurement"))
	for _, hint := range plan.Hints {
		a.Log("To be tried first: %s", hint)
	}
}

// vetoed reports whether a change is part of a pull request that a maintainer closed. It stays
// out of a search altogether, or it would come back under a condition or beside another flag.
func vetoed(plan *store.Search, c tuner.Change) bool {
	c.When = nil
	return slices.ContainsFunc(plan.Vetoed, func(closed tuner.Change) bool { return closed.With(c).String() == closed.String() })
}

// SearchBudget returns how many measurements a search may make, or 0 if no useful one fits.
func SearchBudget(costs cost.Model, knobs []knobs.Knob, tonight store.Spend, limit policies.GPUHours, tuning policies.Tuning) int {
	measurements := min(tonight.Measurements, search.Affordable(costs, tonight.GPUHours))
	return min(search.Budget(costs.Recipe, knobs, measurements, search.Affordable(costs, limit)), tuning.MaxMeasurements)
}

// usable is what a search can still spend of the night. Where jobs start at once, the night's time bounds that too.
func (searching) usable(a *Attempt, s *store.Subject) store.Spend {
	w := a.World
	left := w.Night.Left()
	if whole := costsOf(s).Launch(s.Recipe.Points, false); !a.Search.Wide && whole.Time > 0 {
		end := w.Night.Deadline
		if closes, open := w.Config.Runner.Window.Closes(w.Now); open && !closes.IsZero() && closes.Before(end) {
			end = closes
		}
		launches := max(end.Sub(w.Now), 0).Hours() / whole.Time.Hours()
		left.GPUHours = min(left.GPUHours, whole.GPUHours*policies.GPUHours(launches))
	}
	return left
}

// refit shrinks a search that proves dearer than was thought, so that its proof
// still fits the attempt's cap and, if it was to end tonight, the night.
func (k searching) refit(a *Attempt, s *store.Subject, probes []search.Probe) {
	asked := 0
	for _, p := range probes {
		asked += len(p.Points)
	}
	costs := costsOf(s)
	a.Search.Wide = a.Search.Wide || s.Timing.Queue > longQueue
	limit := asked + search.Affordable(costs, a.Allowance())
	tonight := limit
	if left := k.usable(a, s); a.Jobs[0].Night == a.World.Night.ID {
		tonight = asked + min(left.Measurements, search.Affordable(costs, left.GPUHours))
	}
	a.Search.Budget = min(a.Search.Budget, search.Budget(s.Recipe, a.Search.Knobs, tonight, limit))
}

func (k searching) measure(a *Attempt) Action {
	if a.Latest() != nil {
		return k.change.measure(a)
	}
	if !a.checkBaseline(store.Searching, "Searching for better flags") {
		return nil
	}
	return a.nextJob(func(s *store.Subject) Action {
		if !a.Funded() {
			return nil
		}
		probes := k.probes(a, s)
		if len(a.Jobs) > 0 {
			k.refit(a, s, probes)
		}
		return Probe{Workspace: a.workspace(), Search: search.Search{
			Recipe:  s.Recipe,
			Knobs:   a.Search.Knobs,
			Hints:   a.Search.Hints,
			Lost:    a.Search.Lost,
			Policy:  a.World.Config.Verdict,
			Noise:   s.Noise,
			Budget:  a.Search.Budget,
			Wide:    a.Search.Wide,
			StartUp: costsOf(s).StartUp(),
			Seed:    seed(string(s.Recipe.Key) + s.Recipe.Fingerprint),
			Probes:  probes,
		}}
	})
}

// probes lists what the search has tried. A launch that the cluster spoiled says nothing of its change.
func (searching) probes(a *Attempt, s *store.Subject) []search.Probe {
	probes := slices.Clone(a.Search.Refused)
	for _, j := range a.Jobs {
		if j.Open() || nothingRan(j) {
			continue
		}
		for i, p := range j.Probes {
			r := j.Status.Launches[i]
			if r.Failure == nil || a.blames(s, p.Change, *r.Failure) {
				p.Measurements = r.Measurements
				p.Failed = r.Failure != nil
				probes = append(probes, p)
			}
		}
	}
	slices.SortStableFunc(probes, func(x, y search.Probe) int { return cmp.Compare(x.Wave, y.Wave) })
	return probes
}

// nothingRan reports whether even the control of a wave failed, so that its failures say nothing of its changes.
func nothingRan(j *store.Job) bool {
	return slices.ContainsFunc(j.Launches, func(l tuner.Launch) bool { return l.Arm == tuner.Control }) &&
		!slices.ContainsFunc(j.Status.Launches, func(r tuner.LaunchResult) bool { return len(r.Measurements) > 0 })
}

// Probed returns a search's next wave as a job, or hands its winner on to be proved.
func (a *Attempt) Probed(p Probed) Action {
	if len(p.Step.Probes) == 0 {
		a.endSearch(p.Step)
		return nil
	}
	s := &a.Subjects[0]
	// Every probe sends the same requests, so that only the change differs.
	j := &store.Job{Job: tuner.Job{Purpose: tuner.ForSearch, Seed: seed(a.Token)}}
	for i, probe := range p.Step.Probes {
		if why := p.Made[i].Refusal; why != "" {
			probe.Failed = true
			a.Search.Refused = append(a.Search.Refused, probe)
			a.Log("Left out %s: %s", probe.Change, why)
			a.Progress()
			continue
		}
		side := tuner.Side{Commit: p.Made[i].Commit, Image: s.Recipe.Image, Points: s.Recipe.Points}
		arm := tuner.Candidate
		if probe.Change.Empty() {
			arm = tuner.Control
		}
		j.Launches = append(j.Launches, side.Launch(arm, probe.Points))
		j.Probes = append(j.Probes, probe)
	}
	if len(j.Launches) == 0 || !a.Funded() {
		return nil
	}
	// A wave too big for what is left goes in part; the search asks for the rest again.
	run := Run{Subject: s, Job: j, Why: p.Step.Why}
	room := a.World.Night.Left()
	room.GPUHours = min(room.GPUHours, a.Allowance())
	for n := len(j.Launches) - 1; n > 0 && !room.Covers(a.reservation(run)); n-- {
		j.Launches, j.Probes = j.Launches[:n], j.Probes[:n]
	}
	if !a.withinCap(run) {
		a.Close(store.ReasonBudgetExhausted, "The attempt's cap ran out during the search.")
		return nil
	}
	return run
}

func (a *Attempt) endSearch(step search.Step) {
	a.Search.Why = step.Why
	switch {
	case !step.Winner.Empty():
		winner, err := knobs.Keep(a.Subjects[0].Recipe, tuner.Change{}, step.Winner, a.World.Knowledge)
		if err != nil {
			a.Close(store.ReasonNoGain, "The search's best change, %s, cannot be proposed: %v.", step.Winner, err)
			return
		}
		a.tryNext(store.Pending{Change: winner, Origin: store.FromSearch, Note: step.Why})
	case a.Search.Budget == 0:
		a.Close(store.ReasonBudgetExhausted,
			"The recipe costs more than was thought, and a search with its proof does not fit the attempt's cap.")
	default:
		a.Close(store.ReasonNoGain, "%s", step.Why)
	}
}

// settle counts a fault if the cluster spoiled a wave. A probe that fails through its own change is a finding.
func (k searching) settle(a *Attempt, s *store.Subject, j *store.Job) {
	if j.Purpose != tuner.ForSearch {
		k.change.settle(a, s, j)
		return
	}
	spoiled, measured := -1, false
	for i, r := range j.Status.Launches {
		switch change := j.Probes[i].Change; {
		case r.Failure == nil:
			measured = true
		case a.blames(s, change, *r.Failure):
			if !nothingRan(j) {
				a.Log("%s failed: %s", change, explain(*r.Failure, a.diagnose(s, change, *r.Failure)))
			}
		case spoiled < 0 && !a.stoppedOnPurpose(j, *r.Failure):
			spoiled = i
		}
	}
	switch {
	case spoiled >= 0 && (!measured || len(a.controls(s)) == 0):
		a.fault(j, spoiled)
	case measured:
		a.Faults = 0
	}
}

// Retry returns what a new attempt does that takes over from an old one.
// What a search found is proved again, without paying for the search again.
func Retry(old *store.Attempt) (store.Kind, tuner.Change) {
	if old.Search != nil && old.Latest() != nil {
		return store.KindChange, old.Change()
	}
	return old.Kind, old.Asked
}
