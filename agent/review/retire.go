package review

import (
	"context"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

// retire gives up a pull request and its branch, and keeps the evidence. Another takes its place when one is due.
func retire(a *attempt.Attempt, why string) {
	a.Pull.Stage = store.PullRetiring
	a.Pull.Retired = why
	if a.State == store.InReview {
		a.Move(store.Judged, "%s", why)
	} else {
		a.Log("%s", why)
	}
}

// retiring returns the next errand that does away with a retired pull request.
func (t turn) retiring() Errand {
	p := t.a.Pull
	switch {
	case p.Number == 0 && p.Pushed != "" && !t.sought:
		return t.seek()
	case p.Sweep.Labelled():
		takeLabelOff(p.Sweep)
		return t.update(seam.Desired{RemoveLabels: []string{p.Sweep.Label}})
	case p.Sweep.Unpaid() && !t.sweepsEnded:
		return t.cancelSweeps(func(*attempt.Attempt) { t.sweepsEnded = true })
	case p.Sweep.Unpaid():
		return t.writeOffSweep()
	case p.Number > 0 && p.State.Live():
		return t.update(seam.Desired{State: tuner.PullClosed, Comments: []seam.Comment{{Marker: "retired", Body: p.Retired}}})
	}
	remove := t.removeBranch()
	return func(ctx context.Context) (Apply, error) {
		removed, err := remove(ctx)
		return func(a *attempt.Attempt) {
			removed(a)
			a.Pull = nil
			a.RetiredPulls++
			*t.Review = Review{}
		}, err
	}
}
