package attempt

import (
	"cmp"
	"math"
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
	plan.Short = Shortens(a.World.Runner, s.Recipe)
	awake, idle := knobs.Awake(s.Recipe, knobs.Of(s.Recipe, a.World.Knowledge, p.Peers...), p.Idle[s.Recipe.Image])
	for _, change := range idle {
		a.Log("Left out %s: it did nothing for another recipe on this image", change)
	}
	for _, knob := range awake {
		knob.Options = list.Filter(knob.Options, func(o knobs.Option) bool { return !vetoed(plan, o.Change) })
		if len(knob.Options) > 0 {
			plan.Knobs = append(plan.Knobs, knob)
		}
	}
	if len(plan.Knobs) == 0 {
		a.Close(store.ReasonNoGain, "No value is left to try that a maintainer has not refused, or a search found idle.")
		return
	}
	a.Search = plan
	plan.Hints = list.Filter(knobs.Hints(s.Recipe, p.Peers, p.Wins, a.World.Knowledge), func(hint tuner.Change) bool {
		return !slices.ContainsFunc(idle, func(c tuner.Change) bool { return hint.With(c).String() == hint.String() })
	})
	plan.Budget = k.size(a, s, nil).Budget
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
	a.Move(store.Baseline, "Searching with at most %s", report.Count(plan.Budget, "measurement"))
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

// Shortens reports whether a runner can shorten any of a recipe's points.
func Shortens(runner seam.Traits, r tuner.Recipe) bool {
	return runner.Shortens && slices.ContainsFunc(r.Points, r.Shortens) || runner.Screens && r.Agentic()
}

// Sizing returns what decides the size of a search that has a whole night and its whole cap.
func Sizing(costs cost.Model, knobs []knobs.Knob, config policies.Config) search.Sizing {
	return search.Sizing{
		Costs:   costs,
		Knobs:   knobs,
		Tonight: search.Means{Measurements: config.Budget.Measurements, GPUHours: config.Budget.GPUHours},
		Cap:     search.Means{Measurements: math.MaxInt32, GPUHours: config.Budget.AttemptGPUHours},
		Limit:   config.Budget.AttemptGPUHours,
		Most:    config.Tuning.MaxMeasurements,
	}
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

// size fits the search to what launches have been seen to cost, so that its proof
// still fits the attempt's cap and, if it can end tonight, the night.
func (k searching) size(a *Attempt, s *store.Subject, probes []search.Probe) search.Size {
	z := Sizing(costsOf(s), a.Search.Knobs, a.World.Config)
	z.Short = a.Search.Short
	z.Panel = a.Search.Panel
	z.Probes = probes
	z.Cap.GPUHours = a.Allowance()
	z.Tonight = z.Cap
	if left := k.usable(a, s); len(a.Jobs) == 0 || a.Jobs[0].Night == a.World.Night.ID {
		z.Tonight = search.Means{Measurements: left.Measurements, GPUHours: left.GPUHours}
	}
	return z.Size()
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
		size := k.size(a, s, probes)
		a.Search.Wide = a.Search.Wide || s.Timing.Queue > longQueue
		a.Search.Budget = size.Budget
		if len(probes) > 1 {
			a.Search.Panel = size.Panel
		}
		return Probe{Workspace: a.workspace(), Search: search.Search{
			Recipe: s.Recipe,
			Knobs:  a.Search.Knobs,
			Hints:  a.Search.Hints,
			Lost:   a.Search.Lost,
			Policy: a.World.Config.Verdict,
			Size:   size,
			Wide:   a.Search.Wide,
			Seed:   seed(string(s.Recipe.Key) + s.Recipe.Fingerprint),
			Probes: probes,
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
		launch := probe.Launch(s.Recipe, a.Search.Short)
		launch.Commit = p.Made[i].Commit
		launch.Image = s.Recipe.Image
		j.Launches = append(j.Launches, launch)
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
	r := a.Subjects[0].Recipe
	a.Search.Why = step.Why
	a.Search.Worth = step.Worth
	a.Search.RunnersUp = step.RunnersUp
	a.remember(r.Key, func(m *store.Memory) { m.Idle = knobs.IdleOn(r, step.Idle) })
	switch {
	case !step.Winner.Empty():
		winner, err := knobs.Keep(r, tuner.Change{}, step.Winner, a.World.Knowledge)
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

// conclude tries the next runner-up where a guard stopped the candidate, and no condition can mend that.
func (k searching) conclude(a *Attempt) Action {
	t := a.Latest().Decisive()
	if a.Cleared() || a.Awaits() != "" || t.Capped || !t.Inaccurate() && !search.FailedGuard(*t.Judgement) {
		return k.change.conclude(a)
	}
	if _, narrows := a.narrowed(t); narrows && t.Judgement.Verdict == tuner.Mixed {
		return k.change.conclude(a)
	}
	why := t.Judgement.Why
	if t.Inaccurate() {
		why = t.Accuracy.Why
	}
	s := &a.Subjects[0]
	for a.Search != nil && len(a.Search.RunnersUp) > 0 {
		next, err := knobs.Keep(s.Recipe, tuner.Change{}, a.Search.RunnersUp[0], a.World.Knowledge)
		a.Search.RunnersUp = a.Search.RunnersUp[1:]
		points := list.Filter(s.Recipe.Points, next.When.Holds)
		if err == nil && a.untried(next) && costsOf(s).PlanProof(points, false, a.Allowance()).Fits {
			a.tryNext(store.Pending{Change: next, Origin: store.FromRunnerUp, Note: why + " The search's next best is tried."})
			return nil
		}
	}
	return k.change.conclude(a)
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
