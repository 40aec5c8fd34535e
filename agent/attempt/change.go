package attempt

import (
	"fmt"
	"slices"

	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
)

// change proves a given change, repairs or narrows it where that helps, and takes it to a review.
type change struct{}

func (change) prepare(a *Attempt) Action {
	order := a.order()
	order.Change = a.Next.Change
	order.CheckImage = isBump(*a.Next)
	return order
}

func (k change) begin(a *Attempt, p Prepared) {
	next := *a.Next
	switch {
	case a.Ending != nil:
		return
	case p.Refusal != "":
		k.refuse(a, p.Refusal)
		return
	case p.Commit == "" && next.Origin == store.FromRepair:
		a.lose(store.ReasonIncompatible, "The candidate does not run, and its repair would undo the change.")
		return
	case p.Commit == "":
		a.Close(store.ReasonSuperseded, "%s has this change already.", a.BaseBranch)
		return
	case !a.mayBegin():
		return
	}
	next.Change = p.Change
	c := store.Candidate{Pending: next, Base: a.Base, Commit: p.Commit, Diff: p.Diff, Cautions: p.Cautions}
	for _, s := range a.Subjects {
		after, affected := candidateOf(s, p)
		if !affected {
			continue
		}
		m := tuner.NewMatch(s.Recipe, after)
		err := a.compareServers(&c, m)
		if err == nil {
			err = provable(m, c.Change)
		}
		if err != nil {
			k.refuse(a, fmt.Sprintf("The change cannot be made to %s: %v", after.Key, err))
			return
		}
		k.addTrial(a, &c, m, p.memory(s.Recipe.Key))
	}
	if len(c.Trials) == 0 {
		a.lose(store.ReasonEditRefused, "No point meets the condition %s.", c.Change.When)
		return
	}
	a.start(c)
}

// refuse ends a candidate that cannot be made, for the reason that called for it.
func (change) refuse(a *Attempt, why string) {
	switch a.Next.Origin {
	case store.FromRepair:
		a.lose(store.ReasonIncompatible, "%s", why)
	case store.FromNarrowing:
		a.lose(store.ReasonRegressed, "%s It gains at %s, but cannot be limited to that. %s",
			a.Latest().Decisive().Judgement.Why, a.Next.Change.When, why)
	default:
		a.lose(store.ReasonEditRefused, "%s", why)
	}
}

// addTrial says what a candidate must show on one recipe, if it touches any of its points.
func (change) addTrial(a *Attempt, c *store.Candidate, match tuner.Match, m store.Memory) {
	before, after := match.Control, match.Candidate
	control := tuner.Side{Commit: a.Base, Image: before.Image}
	own := c.Change // what sets the candidate apart from its control
	if c.Over > 0 {
		bump := &a.Candidates[c.Over-1]
		control.Commit = bump.Commit
		if t := bump.Trial(before.Key); t != nil {
			control.Image = t.Candidate.Image
		}
		own, _ = splitChange(c.Change)
	}
	control.Points = list.Filter(before.Points, func(p tuner.Point) bool { return own.Alters(before, after, p) })
	if len(control.Points) == 0 && match.Identical() {
		return
	}
	t := store.Trial{
		Key:         before.Key,
		Control:     control,
		Candidate:   tuner.Side{Commit: c.Commit, Image: after.Image, Points: control.Points},
		Fingerprint: after.Fingerprint,
		Goal:        tuner.MustGain,
		Tries:       m.Tries(before, c.Change),
	}
	if !match.Identical() || match.New() {
		pairRows(&t, match, own)
		c.Cautions = list.AppendNew(c.Cautions, layoutCautions(match)...)
	}
	// A recipe that only shares a file with the one being tuned need not gain.
	if own.Image != "" && after.Image != before.Image && !match.New() || !slices.Contains(a.Keys, before.Key) {
		t.Goal = tuner.MustNotHarm
	}
	c.Trials = append(c.Trials, t)
	c.Eval = c.Eval || match.Moved() || match.New()
	c.Eval = c.Eval || own.Image != "" || knobs.TouchesNumerics(before, own, a.World.Knowledge)
}

// measure goes on until every verdict stands, or one has sunk the candidate.
func (change) measure(a *Attempt) Action {
	c := a.Latest()
	switch {
	case c.FailedJob > 0:
		return a.askForRepair()
	case !a.checkBaseline(store.Measuring, measuring):
		return nil
	case a.baselineInDoubt() || !c.Settled() && !slices.ContainsFunc(c.Trials, func(t store.Trial) bool { return t.Sunk() }):
		return a.nextJob(a.canaryOrRound)
	case a.owesRows():
		if action := a.forEachFree(a.measureRange); action != nil || a.Running() {
			return action
		}
		a.Progress()
		return nil
	case a.rowsFail():
		return nil
	}
	if a.endTrials() {
		if c.Over == 0 {
			a.EnterLedger(tuner.Control)
		}
		a.rememberTries()
	}
	return nil
}

func (change) settle(a *Attempt, s *store.Subject, j *store.Job) {
	switch {
	case j.Purpose == tuner.ForRange:
		a.tookRange(s, j)
	case j.Complete():
		a.tookRound(s, j)
	case !a.tookCutoff(s, j) && a.candidateFailed(s, j) && !a.backOff(s, j):
		a.repair(s, j)
	}
}

func (k change) conclude(a *Attempt) Action {
	c := a.Latest()
	t := c.Decisive()
	switch verdict := t.Judgement.Verdict; {
	case a.Awaits() == store.AcceptAccuracy:
		return Review{Hold: c.Doubted().Accuracy.Why + " It stays a draft until a person accepts it"}
	case a.Cleared() && isBump(c.Pending) && !c.Deferred.Empty():
		a.tryDeferred()
	case a.Cleared():
		return Review{}
	case t.Inaccurate():
		a.lose(store.ReasonAccuracyRegressed, "%s", t.Accuracy.Why)
	case t.Unscored() && verdict != tuner.Regressed:
		a.lose(store.ReasonInconclusive, "%s", t.Accuracy.Why)
	case verdict == tuner.Mixed && isBump(c.Pending):
		return Review{Hold: "The image gains at some points and loses at others, so it stays a draft until a person accepts it"}
	case verdict == tuner.Mixed:
		k.narrow(a, t)
	default:
		a.lose(reasonFor(t), "%s", t.Judgement.Why)
	}
	return nil
}

// maxNarrowings keeps a change from being cut down until it wins by luck.
const maxNarrowings = 2

// narrowed returns the latest change, limited to the points that gain, if the recipe can say so.
// Only a person's change may get a condition that one server cannot follow.
func (a *Attempt) narrowed(t *store.Trial) (tuner.Change, bool) {
	c := a.Latest()
	own := c.Change
	if c.Over > 0 {
		own = tuner.Change{Set: c.Deferred.Set, Env: c.Deferred.Env, When: c.Change.When, Parts: c.Deferred.Parts}
	}
	r := a.Subject(t.Key).Recipe
	allowed := r.Follows
	if a.By != "" && a.Kind == store.KindChange {
		allowed = func(tuner.Condition) bool { return true }
	}
	narrowed, ok := judge.Narrow(r, own, *t.Judgement, allowed)
	gains := func(p tuner.PointResult) bool {
		return narrowed.When.Holds(p.Point) && p.Gain != nil && p.Gain.Value >= a.World.Config.Verdict.MinGain
	}
	ok = ok && slices.ContainsFunc(t.Judgement.Points, gains)
	return narrowed, ok && len(a.candidatesFrom(store.FromNarrowing)) < maxNarrowings
}

// narrow proves a mixed change again where it gains.
func (change) narrow(a *Attempt, t *store.Trial) {
	c := a.Latest()
	r := a.Subject(t.Key).Recipe
	narrowed, ok := a.narrowed(t)
	switch {
	case t.Pairing.Moved():
		a.narrowRows(t)
	case r.Uniform:
		a.lose(store.ReasonRegressed, "%s The deployment runs with the same flags at every load, "+
			"so the change cannot be limited to where it gains.", t.Judgement.Why)
	case !ok && !r.Benchmark && (a.By == "" || a.Kind != store.KindChange):
		a.lose(store.ReasonRegressed, "%s One server meets every load, "+
			"so a night does not limit a change to some of them.", t.Judgement.Why)
	case !ok:
		a.lose(store.ReasonRegressed, "%s", t.Judgement.Why)
	default:
		a.tryNext(store.Pending{
			Change:   c.Change.With(narrowed),
			Origin:   store.FromNarrowing,
			Deferred: c.Deferred,
			Over:     c.Over,
			Note:     fmt.Sprintf("It gains at some points and loses at others, so it is limited to %s and proved again.", narrowed.When),
		})
	}
}
