package agent

import (
	"context"
	"errors"
	"time"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

const (
	observeEvery = time.Minute
	// mergeEvery spaces the merges of a base that has moved only in other files.
	mergeEvery = 24 * time.Hour
)

// observe takes in what people have done to the pull request and its base.
func (a *Agent) observe(ctx context.Context, t *task) error {
	p := t.Pull
	if p == nil || p.Number == 0 || t.Ending != nil || !t.ripe(&t.observeAt, a.now(), observeEvery) {
		return nil
	}
	// The base comes first: one that holds the change is then surely seen to be merged.
	base, err := a.fetchBase(ctx, observeEvery/2)
	if err != nil {
		return err
	}
	pull, err := a.look(ctx, p, base)
	if errors.Is(err, ErrNoPull) {
		t.close(store.ReasonClosedByMaintainer, "Pull request #%d no longer exists.", p.Number)
		return nil
	}
	if err != nil {
		return err
	}
	if a.see(t, pull); t.Ending != nil || p.Theirs {
		return nil
	}
	seeLabel(t, pull)
	if p.Foreign == "" && pull.Head != p.Head && pull.Head != p.Pushed {
		// A forge can lag behind a push, so git has the last word.
		head, err := a.p.Clone.Head(ctx, p.Branch)
		if err != nil {
			return err
		}
		if head != "" && head != p.Head && head != p.Pushed {
			t.yield(head)
		}
	}
	return a.followBase(ctx, t, base)
}

// see records a pull request's state, and ends the attempt if a person has ended that.
func (a *Agent) see(t *task, pull Pull) {
	p := t.Pull
	if p.Number == 0 {
		t.log("Opened pull request #%d: %s", pull.Number, pull.URL)
	}
	if p.Number != pull.Number || p.State != pull.State || p.URL != pull.URL {
		p.Number, p.URL, p.State, t.dirty = pull.Number, pull.URL, pull.State, true
	}
	switch {
	case pull.State.Live():
	case p.Theirs:
		t.close(store.ReasonCancelled, "Pull request #%d was %s before its check ended.", p.Number, pull.State)
	case pull.State == tuner.PullMerged && t.Ending != nil && t.Ending.State != store.Merged:
		t.Ending.State, t.Ending.Reason, t.Ending.Detail = store.Merged, "", "The pull request was merged before it could be closed."
	case pull.State == tuner.PullMerged:
		t.finish(store.Merged, "Pull request #%d was merged.", p.Number)
	default:
		t.close(store.ReasonClosedByMaintainer, "A maintainer closed pull request #%d.", p.Number)
	}
}

// seeLabel notes that a person has taken the sweep label off, or put it back.
func seeLabel(t *task, pull Pull) {
	s := t.Pull.Sweep
	if s == nil {
		return
	}
	switch on := pull.has(s.Label); {
	case !on && s.Labelled && s.State != "":
		s.Labelled, s.Removed = false, true
		t.log("A person took off the label %s, and Nightjar will not put it back", s.Label)
	case on && s.Removed:
		s.Labelled, s.Removed = true, false
		t.log("A person put the label %s on", s.Label)
	}
}

// handOver leaves the last mile of a proven change to whoever else has pushed to its branch.
func (a *Agent) handOver(ctx context.Context, t *task) error {
	if err := a.writeOffSweep(ctx, t); err != nil {
		return err
	}
	if t.Pull.State != tuner.PullOpen {
		return a.linger(t, "Someone else has pushed to the branch, so it is theirs to sweep and to mark ready")
	}
	t.move(store.InReview, "Pull request #%d is in review, with commits that Nightjar has not measured", t.Pull.Number)
	a.rememberWin(t)
	return nil
}

// followBase keeps the branch mergeable as the base branch moves.
func (a *Agent) followBase(ctx context.Context, t *task, base *base) error {
	p := t.Pull
	if base.commit == p.Base || base.branch != t.BaseBranch || p.Foreign != "" || t.State == store.Preflight {
		return nil
	}
	if ok, err := a.stillHolds(t, base); !ok {
		return err
	}
	// A merge would cancel a sweep that is under way.
	if s := p.Sweep; s != nil && (s.State == tuner.Queued || s.State == tuner.Running) {
		return nil
	}
	// It would also pay for a failed sweep again, each time that the base moves.
	if s := p.Sweep; s != nil && s.Problem != "" && !s.Removed && t.State == store.Judged {
		return nil
	}
	if a.now().Sub(p.Synced) < mergeEvery || p.Sweep != nil {
		ours, err := a.p.Clone.Changed(ctx, p.Base, p.Head)
		if err != nil {
			return err
		}
		theirs, err := a.p.Clone.Changed(ctx, p.Base, base.commit)
		if err != nil || !overlap(ours, theirs) {
			return err
		}
	}
	p.Base, p.Synced = base.commit, a.now()
	t.log("%s moved to %.8s without touching the recipe, so it is merged in and the evidence stands", base.branch, base.commit)
	return nil
}

// stillHolds reports whether the attempt's recipes are on the base branch what
// they were when it was measured. If not, it closes the attempt or has it measure again.
func (a *Agent) stillHolds(t *task, base *base) (bool, error) {
	c := t.Latest()
	for _, s := range t.Subjects {
		now, ok := base.recipe(s.Recipe.Key)
		switch {
		case !ok:
			t.close(store.ReasonSuperseded, "%s is no longer in %s.", s.Recipe.Key, base.branch)
			return false, nil
		case now.Fingerprint == s.Recipe.Fingerprint:
			continue
		case c.Change.Image != "" && now.Image != s.Recipe.Image:
			t.close(store.ReasonSuperseded, "%s has moved %s to %s.", base.branch, now.Key, now.Image)
			return false, nil
		}
		edit, err := base.format.Edit(base.tree, t.Keys, c.Change, PullLink{})
		switch {
		case input.IsError(err):
			t.close(store.ReasonSuperseded, "The change no longer applies to %s: %v", base.branch, err)
		case err != nil:
			return false, err
		case len(edit.Files) == 0:
			t.close(store.ReasonSuperseded, "%s has this change already.", base.branch)
			a.enterLedger(t, tuner.Candidate)
		default:
			remeasure(t, base)
		}
		return false, nil
	}
	return true, nil
}

func remeasure(t *task, base *base) {
	c := t.Latest()
	next := store.Pending{Change: c.Change, Riders: c.Riders, Origin: store.FromNewBase, Note: "The recipe changed in " + base.branch + ", so the change is measured again."}
	if c.Over > 0 {
		next.Change = t.Candidates[c.Over-1].Change
	}
	if p := t.Pull; p != nil {
		p.Base, p.Wanted = base.commit, tuner.PullDraft
		if p.Sweep != nil {
			p.Sweep.Passed = false
		}
	}
	t.next(next)
}
