// Package review keeps an attempt's pull request, its branch and the
// repository's own sweep in line with the attempt, and the attempt in line with
// what people do to them.
//
// Next compares what is with what should be, and returns one Errand that closes
// part of the gap. The loop saves the attempt before it runs the errand, so the
// intent is always on disk first, and every errand can be repeated.
package review

import (
	"context"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// Services are what errands work with. They are safe for concurrent use.
type Services struct {
	Repo      *repo.Repo
	Rivals    *repo.Rivals
	Forge     seam.Forge
	Community seam.Community // may be nil
	Sweeps    seam.Sweeps    // may be nil

	listing listing
}

// Errand calls the forge or git, beside the loop. It reads nothing of the attempt but what it was made with.
type Errand func(context.Context) (Apply, error)

// Apply takes an errand's result into the attempt, on the loop.
type Apply func(*attempt.Attempt)

// Review is what is remembered of one pull request between errands. It is lost
// in a restart or with a failed errand, after which all is looked at afresh.
type Review struct {
	conventions seam.Conventions // of the base, as last seen
	observed    time.Time
	polled      time.Time // the sweep
	sought      bool      // the pull request, where its number is unknown
	sweepsEnded bool      // of a pull request that is retiring
	pushFirst   bool      // the forge has heard of the trouble, so the branch is next
	textOf      Revision  // the latest whose text the forge is known to have

	// Due is when Next should be called again, even if nothing else happens. It is zero for never.
	Due time.Time
}

// Revision counts the saves of an attempt, from 1.
type Revision int

// turn is one call of Next.
type turn struct {
	*Review
	*Services
	a        *attempt.Attempt
	revision Revision
}

// Next returns the errand to run, or nil if all is in line. The verdict is what
// the attempt last decided, if that was to hand its candidate over.
func (r *Review) Next(s *Services, a *attempt.Attempt, verdict *attempt.Review, revision Revision) Errand {
	r.Due = time.Time{}
	t := turn{r, s, a, revision}
	if a.State != store.Judged {
		verdict = nil
	}
	if verdict != nil && verdict.Hold != "" && a.Overdue() {
		days := a.World.Config.PullRequest.DraftExpiry.Hours() / 24
		a.Close(store.ReasonExpired, "Nobody accepted the draft within %.0f days.", days)
	}
	switch {
	case a.Ending != nil:
		return t.cleanUp()
	case a.Pull == nil:
		return t.openIfWanted(verdict)
	case a.Pull.Stage == store.PullRetiring:
		return t.retiring()
	case t.due(r.observed, observeEvery):
		return t.observe()
	}
	if verdict != nil && a.Pull.Foreign == "" {
		a.Pull.Stage = t.stageFor(verdict)
	}
	if errand := t.publish(); errand != nil || verdict == nil {
		return errand
	}
	return t.conclude(verdict)
}

// due reports whether a period has passed since a time, and otherwise asks to be called when it has.
func (t turn) due(last time.Time, period time.Duration) bool {
	if t.a.World.Now.Sub(last).Abs() >= period {
		return true
	}
	if next := last.Add(period); t.Due.IsZero() || next.Before(t.Due) {
		t.Due = next
	}
	return false
}

// stageFor returns the stage that a judged candidate's pull request belongs in.
func (t turn) stageFor(verdict *attempt.Review) store.PullStage {
	switch s := t.a.Pull.Sweep; {
	case verdict.Hold != "":
		return store.PullDrafted
	case t.sweepLabel() == "", s != nil && (s.State == store.SweepPassed || t.a.Accepts(store.AcceptSweep)):
		return store.PullReady
	default:
		return store.PullSweeping
	}
}

// conclude takes a judged candidate on, once the forge has all that there is to say.
func (t turn) conclude(verdict *attempt.Review) Errand {
	a, p := t.a, t.a.Pull
	switch {
	case verdict.Hold != "":
		a.Wait("%s", verdict.Hold)
	case p.Foreign != "" && p.Sweep.Unpaid():
		return t.writeOffSweep()
	case p.Foreign != "" && p.State != tuner.PullOpen:
		t.waitForPerson("Someone else has pushed to the branch, so it is theirs to sweep and to mark ready")
	case p.Foreign != "":
		a.HandToReviewers("Pull request #%d is in review, with commits that Nightjar has not measured", p.Number)
	case p.Stage == store.PullSweeping:
		return t.sweep()
	default:
		if p.Sweep.Unpaid() {
			chargeSweep(a, p.Sweep.Charged)
		}
		a.HandToReviewers("Pull request #%d is ready for review", p.Number)
	}
	return nil
}

// waitForPerson leaves the pull request to a person, for as long as a draft may wait.
func (t turn) waitForPerson(why string) {
	if t.a.Overdue() {
		t.a.Close(store.ReasonExpired, "%s; nobody did.", why)
	} else {
		t.a.Wait("%s", why)
	}
}

// openIfWanted gives a pull request to an attempt that has its verdict, or whose draft comes first.
func (t turn) openIfWanted(verdict *attempt.Review) Errand {
	a, settings := t.a, t.a.World.Config.PullRequest
	opening := settings.Flags
	if a.Change().Image != "" {
		opening = settings.Images
	}
	measuring := a.Latest() != nil && (a.State == store.Baseline || a.State == store.Measuring)
	if verdict == nil && (opening != policies.DraftFirst || !measuring || !a.Proposing() || a.NoDrafts) {
		return nil
	}
	if verdict != nil && verdict.Hold != "" && a.NoDrafts {
		a.Wait("%s. The repository takes no drafts, so it has no pull request until then", verdict.Hold)
		return nil
	}
	if !crowded(a) {
		return t.open()
	}
	if verdict != nil {
		a.Wait("Waiting for room: pull_request.max_open, %d, is reached", settings.MaxOpen)
	}
	return nil
}

// crowded reports whether one more pull request would be beyond the limit.
func crowded(a *attempt.Attempt) bool {
	open := list.Filter(a.World.Live, func(other *attempt.Attempt) bool { return other.Pull != nil && other.Proposing() })
	return len(open) >= a.World.Config.PullRequest.MaxOpen
}

// watched counts the pull requests that are observed.
func watched(a *attempt.Attempt) int {
	return len(list.Filter(a.World.Live, func(other *attempt.Attempt) bool { return other.Pull != nil && other.Ending == nil }))
}
