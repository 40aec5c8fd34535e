package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// publish returns the next errand that brings the branch and the pull request
// in line with the attempt. A new pull request takes two turns of this: its
// changelog entry can link to it only once it has a number.
func (t turn) publish() Errand {
	p := t.a.Pull
	if p.Number == 0 && p.Pushed != "" && !t.sought {
		return t.seek()
	}
	branch := t.updateBranch()
	if branch == nil {
		return t.update(t.wish(true))
	}
	// What must precede a push goes first. So does word of a trouble, since the push may be what fails.
	if wish := t.wish(false); p.Number > 0 && (asksMore(wish) || t.a.Trouble != nil && !t.pushFirst) {
		t.pushFirst = true
		if errand := t.update(wish); errand != nil {
			return errand
		}
	}
	return branch
}

// seek looks for a pull request that was opened by an errand whose answer was lost.
func (t turn) seek() Errand {
	ref := refOf(t.a.Pull)
	return func(ctx context.Context) (Apply, error) {
		pull, err := t.Forge.Observe(ctx, ref)
		found := err == nil
		if !found && !errors.Is(err, seam.ErrNoPull) {
			return nil, err
		}
		return func(a *attempt.Attempt) {
			if t.sought = true; found {
				notePull(a, pull)
			}
		}, nil
	}
}

// wish returns what is to be asked of the forge beyond the text. Nothing is
// called ready, or labelled, unless the branch has caught up with the evidence.
func (t turn) wish(caughtUp bool) (d seam.Desired) {
	p, settings := t.a.Pull, t.a.World.Config.PullRequest
	state := tuner.PullOpen
	if p.Stage == store.PullDrafted || p.Stage == store.PullSweeping && t.conventions.DraftsSweep && !t.a.NoDrafts {
		state = tuner.PullDraft
	}
	if p.Stage != store.PullWatched && state != p.Asked && (state == tuner.PullDraft || caughtUp && p.Ours()) {
		d.State = state
	}
	s := p.Sweep
	adding := s != nil && s.Labelling == store.LabelAdding && caughtUp
	// Under another label, becoming ready would start a sweep of its own.
	if adding || p.Stage == store.PullSweeping && d.State != "" {
		d.RemoveLabels = list.Filter(t.conventions.SweepLabels, func(l string) bool { return l != t.sweepLabel() })
	}
	switch {
	case s == nil:
		return d
	case adding:
		d.AddLabels = []string{s.Label}
		d.RemoveLabels = list.Filter(d.RemoveLabels, func(l string) bool { return l != s.Label })
	case s.Labelling == store.LabelRemoving:
		d.RemoveLabels = append(d.RemoveLabels, s.Label)
	}
	switch passed := s.State == store.SweepPassed; {
	case passed && s.Reuse == "" && t.a.State == store.Judged && settings.Reuse && t.conventions.ReuseCommand != "":
		// The command spares a second sweep at merge.
		d.Comments = []seam.Comment{{Marker: "reuse-" + s.Run, Body: t.conventions.ReuseCommand + " " + s.Run}}
	case !passed && s.Reuse != "":
		// Left standing, it would publish the figures of another recipe at merge.
		withdrawal := fmt.Sprintf("Run %s is not to be reused: the recipe has changed since.", s.Run)
		d.Comments = []seam.Comment{{Marker: "reuse-" + s.Run, Body: withdrawal}}
	}
	return d
}

func asksMore(d seam.Desired) bool {
	return d.State != "" || len(d.AddLabels)+len(d.RemoveLabels)+len(d.Comments) > 0
}

// update sends the forge a wish with the attempt's text. It returns nil if the forge has both.
func (t turn) update(wish seam.Desired) Errand {
	a, p := t.a, t.a.Pull
	if p.Number == 0 && p.Pushed == "" || !asksMore(wish) && t.textOf == t.revision {
		return nil
	}
	evidence := store.Evidence{Attempt: a.Attempt, Jobs: a.Jobs}
	notice := a.World.Config.PullRequest.Notice
	status := seam.Comment{Marker: "status-" + a.Name(), Body: report.Status(evidence, notice)}
	d := wish
	d.PullRef = refOf(p)
	d.Comments = append([]seam.Comment{status}, wish.Comments...)
	if p.Stage != store.PullWatched {
		d.Base = a.BaseBranch
		d.Title = report.Title(a.Attempt)
		d.Body = report.Body(evidence, notice)
	}
	text := store.Digest(d.Base, d.Title, d.Body, status.Body)
	if text == p.Sent && !asksMore(wish) {
		t.textOf = t.revision
		return nil
	}
	return func(ctx context.Context) (Apply, error) {
		pull, err := t.Forge.Ensure(ctx, d)
		if errors.Is(err, seam.ErrNoDrafts) {
			return func(a *attempt.Attempt) {
				a.NoDrafts = true
				if a.Ending == nil && a.Pull.Stage == store.PullDrafted {
					retire(a, "The repository takes no drafts, so the change has no pull request while it is unproven.")
				}
			}, nil
		}
		return func(a *attempt.Attempt) {
			a.Pull.Sent = text
			granted(a.Pull, wish)
			notePull(a, pull)
		}, err
	}
}

// granted records that the forge has done as wished.
func granted(p *store.Pull, wish seam.Desired) {
	p.Asked = cmp.Or(wish.State, p.Asked)
	s := p.Sweep
	switch {
	case s == nil:
		return
	case len(wish.AddLabels) > 0:
		s.Labelling = store.LabelOn
	case s.Labelling == store.LabelRemoving && len(wish.RemoveLabels) > 0:
		s.Labelling = store.LabelOff
	}
	if len(wish.Comments) > 0 && p.Stage != store.PullRetiring {
		if s.Reuse = ""; s.State == store.SweepPassed {
			s.Reuse = wish.Comments[0].Body
		}
	}
}
