package agent

import (
	"context"
	"fmt"
	"slices"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// maxNarrowings keeps a change from being cut down until it wins by luck.
const maxNarrowings = 2

// conclude acts on a verdict.
func (a *Agent) conclude(ctx context.Context, t *task) error {
	c := t.Latest()
	o := c.Decisive()
	bump := c.Over == 0 && c.Change.Image != ""
	switch {
	case t.Kind == store.KindCalibration:
		return a.concludeCalibration(t)
	case t.Kind == store.KindCheck && (o.Inaccurate() || o.Unscored() || o.Doubted()):
		t.finish(store.Checked, "%s %s", o.Accuracy.Why, o.Judgement.Why)
		return nil
	case t.Kind == store.KindCheck:
		t.finish(store.Checked, "%s", o.Judgement.Why)
		return nil
	case t.Awaits() == store.AcceptAccuracy:
		return a.hold(ctx, t, c.Doubted().Accuracy.Why+" It stays a draft until a person accepts it")
	case t.Cleared():
		if bump && !c.Riders.Empty() {
			t.next(store.Pending{Change: c.Change.With(c.Riders), Origin: store.FromRiders, Riders: c.Riders, Over: len(t.Candidates),
				Note: "The image passed, so its tuning flags are now judged against it."})
			return nil
		}
		return a.ship(ctx, t)
	case o.Inaccurate():
		t.lose(store.ReasonAccuracyRegressed, "%s", o.Accuracy.Why)
	case o.Unscored() && o.Judgement.Verdict != tuner.Regressed:
		t.lose(store.ReasonInconclusive, "%s", o.Accuracy.Why)
	case o.Judgement.Verdict == tuner.Mixed && bump:
		return a.hold(ctx, t, "The image gains at some points and loses at others, so it stays a draft until a person accepts it")
	case o.Judgement.Verdict == tuner.Mixed:
		return a.narrow(ctx, t, o)
	default:
		t.lose(reasonFor(o), "%s", o.Judgement.Why)
	}
	return nil
}

func reasonFor(o *store.Outcome) store.Reason {
	switch j := o.Judgement; {
	case j.Verdict == tuner.Regressed || j.Verdict == tuner.Mixed:
		return store.ReasonRegressed
	case j.Verdict == tuner.Equivalent || j.Hopeless:
		return store.ReasonNoGain
	case o.Capped:
		return store.ReasonBudgetExhausted
	default:
		return store.ReasonInconclusive
	}
}

// narrow limits a mixed change to the points that gain, where the recipe can say so.
func (a *Agent) narrow(ctx context.Context, t *task, o *store.Outcome) error {
	c := t.Latest()
	change := c.Change
	if c.Over > 0 {
		change = tuner.Change{Set: c.Riders.Set, Env: c.Riders.Env, When: c.Change.When}
	}
	earlier := slices.DeleteFunc(slices.Clone(t.Candidates), func(c store.Candidate) bool { return c.Origin != store.FromNarrowing })
	r := t.Subject(o.Key).Recipe
	narrowed, ok := tuner.Narrow(r, change, *o.Judgement)
	switch {
	case r.Uniform:
		t.lose(store.ReasonRegressed, "%s The deployment runs with the same flags at every load, so the change cannot be limited to where it gains.", o.Judgement.Why)
		return nil
	case !ok || len(earlier) >= maxNarrowings:
		t.lose(store.ReasonRegressed, "%s", o.Judgement.Why)
		return nil
	}
	base, err := a.snapshot(ctx, t.Base)
	if err != nil {
		return err
	}
	if _, err := base.format.Edit(base.tree, t.Keys, c.Change.With(narrowed), PullLink{}); input.IsError(err) {
		t.lose(store.ReasonRegressed, "%s It gains at %s, but cannot be limited to that: %v", o.Judgement.Why, narrowed.When, err)
		return nil
	}
	t.next(store.Pending{Change: c.Change.With(narrowed), Origin: store.FromNarrowing, Riders: c.Riders, Over: c.Over,
		Note: fmt.Sprintf("It gains at some points and loses at others, so it is limited to %s and proved again.", narrowed.When)})
	return nil
}

// lose ends the latest candidate. Where that was tuning flags on a proven
// bump, the bump goes on alone; otherwise the attempt closes.
func (t *task) lose(reason store.Reason, format string, args ...any) {
	over := 0
	if t.Next != nil {
		over = t.Next.Over
	} else if c := t.Latest(); c != nil {
		over = c.Over
	}
	if over == 0 {
		t.close(reason, format, args...)
		return
	}
	bump := t.Candidates[over-1]
	bump.Origin, bump.Riders = store.FromBumpAlone, tuner.Change{}
	bump.Note = "The tuning flags are dropped. " + fmt.Sprintf(format, args...)
	t.Candidates, t.Next = append(t.Candidates, bump), nil
	for i, ok := range t.Accepted {
		if ok.Candidate == over {
			t.Accepted[i].Candidate = len(t.Candidates)
		}
	}
	t.stopJobs()
	t.move(store.Judged, "%s", bump.Note)
}

func (a *Agent) concludeCalibration(t *task) error {
	memories, err := a.memories(t.Recipes())
	if err != nil {
		return err
	}
	r := t.Subjects[0].Recipe
	t.finish(store.Checked, "%s", memories[r.Key].Noise[r.Hardware].Describe())
	return nil
}

// ship takes a candidate that passed to a review.
func (a *Agent) ship(ctx context.Context, t *task) error {
	if t.Pull == nil {
		if ok, err := a.open(ctx, t); !ok {
			return err
		}
	}
	if t.Pull.Foreign != "" {
		return a.handOver(ctx, t)
	}
	if label := a.sweepLabel(); label != "" {
		if passed, err := a.lastMile(ctx, t, label); !passed {
			return err
		}
	}
	if t.Pull.Wanted != tuner.PullOpen {
		t.Pull.Wanted, t.dirty = tuner.PullOpen, true
	}
	if t.Pull.Asked != tuner.PullOpen {
		t.again(a.now()) // publish asks for it first
		return nil
	}
	t.move(store.InReview, "Pull request #%d is ready for review", t.Pull.Number)
	a.rememberWin(t)
	return nil
}

// hold keeps a pull request as a draft until a person decides, or it expires.
func (a *Agent) hold(ctx context.Context, t *task, why string) error {
	if a.now().Sub(t.Moved) > a.p.Config.PullRequest.DraftExpiry {
		t.close(store.ReasonExpired, "Nobody accepted the draft within %.0f days.", a.p.Config.PullRequest.DraftExpiry.Hours()/24)
		return nil
	}
	if t.Pull == nil {
		if ok, err := a.open(ctx, t); !ok {
			return err
		}
	}
	if t.Pull.Wanted != tuner.PullDraft {
		t.Pull.Wanted, t.dirty = tuner.PullDraft, true
	}
	t.wait("%s", why)
	return nil
}

// open gives a judged attempt its pull request, if there is room and its proof still holds.
func (a *Agent) open(ctx context.Context, t *task) (bool, error) {
	if a.crowded(t) {
		t.wait("Waiting for room: pull_request.max_open, %d, is reached", a.p.Config.PullRequest.MaxOpen)
		return false, nil
	}
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return false, err
	}
	if ok, err := a.stillHolds(t, base); !ok {
		return false, err
	}
	a.want(t, base.snapshot, "")
	return true, nil
}

// crowded reports whether the attempt would need a pull request beyond the limit.
func (a *Agent) crowded(t *task) bool {
	open := 0
	for _, other := range a.tasks {
		if other.Pull != nil && other.Kind.Proposes() && !other.State.Finished() {
			open++
		}
	}
	return t.Pull == nil && open >= a.p.Config.PullRequest.MaxOpen
}
