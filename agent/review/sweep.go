package review

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// sweepLabel returns the label that starts the repository's own sweep, or "" if a pull request needs none.
func (t turn) sweepLabel() string {
	if t.Sweeps == nil || len(t.conventions.SweepLabels) == 0 {
		return ""
	}
	return cmp.Or(t.a.World.Config.PullRequest.SweepLabel, t.conventions.SweepLabels[0])
}

// sweep has the repository sweep the pull request at its exact head.
func (t turn) sweep() Errand {
	a, s := t.a, t.a.Pull.Sweep
	outdated := s == nil || s.Head != a.Pull.Head || s.State == store.SweepLapsed
	switch {
	case !outdated:
	case s != nil && s.Labelling == store.LabelWithheld:
		// Whoever puts the label back sweeps the branch as it now is.
		s.Head = a.Pull.Head
		s.State = store.SweepAwaited
		s.Problem = ""
	case s.Unpaid():
		return t.writeOffSweep()
	default:
		t.startSweep()
		return nil
	}
	if t.due(t.polled, a.World.Runner.SlowestPoll) {
		return t.pollSweep()
	}
	switch {
	case s.State == store.SweepFailed:
		t.waitForPerson("The repository's sweep did not pass: " + s.Problem + " Rerun it, or accept it")
	case s.Labelling == store.LabelWithheld:
		t.waitForPerson("The label " + s.Label + " is off; " +
			"Nightjar waits for a person to put it on, or to accept the change without a sweep")
	case s.State == store.SweepAwaited && a.World.Now.Sub(a.Moved) > attempt.LongestQueue:
		t.waitForPerson("The label has started no sweep")
	}
	return nil
}

// startSweep reserves a sweep's cost, and saves the intent to put the label on.
func (t turn) startSweep() {
	a, p := t.a, t.a.Pull
	if !a.Funded() {
		return
	}
	need := a.SweepCost()
	s := &store.Sweep{Label: t.sweepLabel(), State: store.SweepAwaited, Head: p.Head, Night: a.Night}
	switch {
	case a.Cost+need.GPUHours > a.World.Config.Budget.AttemptGPUHours*attempt.Headroom:
		s.Labelling = store.LabelWithheld
		a.Move(store.Judged, "The attempt's cap cannot pay for the repository's sweep, so the label is left to a person")
	case a.Affords(need):
		s.Labelling = store.LabelAdding
		s.Reserved = need
		a.Reserve(s.Night, need)
		a.Move(store.Judged, "Waiting for the repository's own sweep of %.8s", p.Head)
	default:
		return
	}
	p.Sweep = s
	t.polled = time.Time{}
}

// takeLabelOff saves the intent to remove the label, which also cancels the sweep.
func takeLabelOff(s *store.Sweep) {
	s.Labelling = store.LabelRemoving
	if s.State != store.SweepPassed && s.State != store.SweepFailed {
		s.State = store.SweepLapsed
	}
}

// askSweep returns the errand that fetches the sweep's status, for the recipes as the pull request has them.
func (t turn) askSweep(limit policies.GPUHours, apply func(*attempt.Attempt, []tuner.Recipe, seam.SweepStatus)) Errand {
	var recipes []tuner.Recipe
	for _, trial := range t.a.Latest().Trials {
		if s := t.a.Subject(trial.Key); s != nil {
			r := s.Recipe
			if own := trial.Candidate.Recipe; own != nil {
				r = *own
			}
			r.Image = trial.Candidate.Image
			recipes = append(recipes, r)
		}
	}
	branch, head := t.a.Pull.Branch, t.a.Pull.Sweep.Head
	return func(ctx context.Context) (_ Apply, err error) {
		var status seam.SweepStatus
		if t.Sweeps != nil {
			status, err = t.Sweeps.Sweep(ctx, branch, head, recipes, limit)
		}
		return func(a *attempt.Attempt) { apply(a, recipes, status) }, err
	}
}

// writeOffSweep pays for a sweep whose end Nightjar will not wait for.
func (t turn) writeOffSweep() Errand {
	return t.askSweep(0, func(a *attempt.Attempt, _ []tuner.Recipe, status seam.SweepStatus) {
		chargeSweep(a, spentOn(status))
	})
}

func spentOn(status seam.SweepStatus) store.Spend {
	spent := store.Spend{GPUHours: status.Cost}
	for _, l := range status.Launches {
		spent.Measurements += len(l.Measurements)
	}
	return spent
}

// chargeSweep turns a sweep's reservation into what it has cost in all.
func chargeSweep(a *attempt.Attempt, spent store.Spend) {
	s := a.Pull.Sweep
	a.Charge(s.Night, s.Reserved, spent.Minus(s.Charged))
	s.Reserved = store.Spend{}
	s.Charged = spent
}

var sweepStates = map[tuner.JobState]store.SweepState{
	tuner.Absent:  store.SweepAwaited,
	tuner.Queued:  store.SweepQueued,
	tuner.Running: store.SweepRunning,
}

// sweepLimit returns the most that the sweep may cost in all: its own, and what its night has left while that lasts.
func (t turn) sweepLimit() policies.GPUHours {
	s, night := t.a.Pull.Sweep, t.a.World.Night
	limit := s.Charged.GPUHours + s.Reserved.GPUHours
	if night != nil && night.ID == s.Night {
		limit += min(night.Left().GPUHours, t.a.Allowance())
	}
	return limit
}

func (t turn) pollSweep() Errand {
	return t.askSweep(t.sweepLimit(), func(a *attempt.Attempt, recipes []tuner.Recipe, status seam.SweepStatus) {
		t.polled = a.World.Now
		s := a.Pull.Sweep
		ended := status.State == tuner.Ended
		if ended && s.State == store.SweepFailed && status.Run == s.Run && status.Cost == s.Charged.GPUHours {
			return
		}
		if status.Run != s.Run {
			s.Run = status.Run
			s.Charged = store.Spend{}
		}
		if len(status.Launches) > 0 {
			s.Links = status.Launches[0].Links
		}
		if s.Problem = ""; !ended {
			s.State = sweepStates[status.State]
			if more := status.Committed - s.Charged.GPUHours - s.Reserved.GPUHours; more > 0 {
				s.Reserved.GPUHours += more
				a.Reserve(s.Night, store.Spend{GPUHours: more})
			}
			return
		}
		chargeSweep(a, spentOn(status))
		a.Progress()
		if s.Problem = problemOf(a, recipes, status); s.Problem != "" {
			s.State = store.SweepFailed
			return
		}
		s.State = store.SweepPassed
		a.Log("The repository's own sweep agrees with the rounds")
	})
}

// problemOf says what keeps a sweep that has ended from passing, if anything.
func problemOf(a *attempt.Attempt, recipes []tuner.Recipe, status seam.SweepStatus) string {
	for i, r := range recipes {
		if i >= len(status.Launches) {
			return fmt.Sprintf("It has no results for %s.", r.Key)
		}
		if problem := a.JudgeSweep(&a.Latest().Trials[i], r, status.Launches[i]); problem != "" {
			return problem
		}
	}
	return ""
}
