package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"nightjar/store"
	"nightjar/tuner"
)

// sweepLabel returns the label that starts the repository's own sweep, or ""
// if a pull request needs none.
func (a *Agent) sweepLabel() string {
	if a.p.Sweeps == nil || a.base == nil || len(a.base.Conventions.SweepLabels) == 0 {
		return ""
	}
	return cmp.Or(a.p.Config.PullRequest.SweepLabel, a.base.Conventions.SweepLabels[0])
}

func (c Conventions) labelsBut(label string) []string {
	return slices.DeleteFunc(slices.Clone(c.SweepLabels), func(l string) bool { return l == label })
}

func sweepCost(t *task) tuner.Cost {
	var cost tuner.Cost
	for i := range t.Subjects {
		s := &t.Subjects[i]
		cost = cost.Plus(costsOf(s).Launch(s.Recipe.Points, s.Recipe.Eval))
	}
	return cost
}

// lastMile has the repository sweep the pull request at its exact head, and
// reports whether that sweep bears the verdict out.
func (a *Agent) lastMile(ctx context.Context, t *task, label string) (bool, error) {
	p, conventions := t.Pull, a.base.Conventions
	if s := p.Sweep; s != nil && (s.Passed || t.Accepts(store.AcceptSweep)) {
		err := a.offerReuse(ctx, t, conventions)
		return err == nil, err
	}
	if s := p.Sweep; s == nil || !s.Removed && s.Head != p.Head {
		return false, a.startSweep(ctx, t, label, conventions)
	}
	s := p.Sweep
	if s.Head != p.Pushed && s.Removed {
		// Whoever puts the label back sweeps the branch as it now is.
		s.Head, s.State, s.Problem, t.dirty = p.Pushed, tuner.Absent, "", true
	}
	if s.State == "" {
		if err := a.tell(ctx, t, Desired{AddLabels: []string{s.Label}, RemoveLabels: conventions.labelsBut(s.Label)}); err != nil {
			return false, err
		}
		s.State, t.dirty = tuner.Absent, true
	}
	if t.ripe(&t.pollAt, a.now(), a.pace().slowestPoll) {
		if err := a.pollSweep(ctx, t); err != nil || t.Ending != nil {
			return false, err
		}
	}
	switch {
	case s.Passed:
		err := a.offerReuse(ctx, t, conventions)
		return err == nil, err
	case s.Problem != "":
		return false, a.linger(t, "The repository's sweep did not pass: "+s.Problem+" Rerun it, or accept it")
	case s.Removed:
		return false, a.linger(t, "The label "+s.Label+" is off; Nightjar waits for a person to put it on, or to accept the change without a sweep")
	case s.State == tuner.Absent && a.now().Sub(t.Moved) > longestQueue:
		return false, a.linger(t, "The label has started no sweep")
	}
	return false, nil
}

// linger leaves a sweep that went wrong to a person, for as long as a draft may wait.
func (a *Agent) linger(t *task, why string) error {
	if a.now().Sub(t.Moved) > a.p.Config.PullRequest.DraftExpiry {
		t.close(store.ReasonExpired, "%s; nobody did.", why)
		return nil
	}
	t.wait("%s", why)
	return nil
}

// startSweep readies the pull request, reserves a sweep's cost, and saves the
// intent to put the label on.
func (a *Agent) startSweep(ctx context.Context, t *task, label string, conventions Conventions) error {
	p := t.Pull
	state := tuner.PullOpen
	if conventions.DraftsSweep {
		state = tuner.PullDraft
	}
	if p.Wanted != state {
		// Under another label, becoming ready would start a sweep of its own.
		if p.Number > 0 {
			if err := a.tell(ctx, t, Desired{RemoveLabels: conventions.labelsBut(label)}); err != nil {
				return err
			}
		}
		p.Wanted, t.dirty = state, true
	}
	if err := a.save(t); err != nil {
		return err
	}
	if err := a.publish(ctx, t); err != nil || t.Ending != nil || p.Foreign != "" {
		return err
	}
	if err := a.writeOffSweep(ctx, t); err != nil {
		return err
	}
	night, err := a.funding(t)
	if night == nil {
		return err
	}
	need := spendOf(sweepCost(t))
	if t.Cost+need.GPUHours > a.p.Config.Budget.AttemptGPUHours*headroom {
		p.Sweep = &store.Sweep{Label: label, Removed: true, Head: p.Head, Night: night.ID, State: tuner.Absent}
		t.move(store.Judged, "The attempt's cap cannot pay for the repository's sweep, so the label is left to a person")
		return nil
	}
	if !a.affordable(t, night, need) {
		return nil
	}
	p.Sweep = &store.Sweep{Label: label, Labelled: true, Head: p.Head, Night: night.ID, Reserved: need}
	reserve(t, night.ID, need)
	t.move(store.Judged, "Waiting for the repository's own sweep of %.8s", p.Head)
	return nil
}

func releaseSweep(t *task) {
	if s := t.Pull.Sweep; s.Reserved != (store.Spend{}) {
		charge(t, s.Night, s.Reserved, store.Spend{})
		s.Reserved = store.Spend{}
	}
}

// sweptRecipes returns the recipes as the pull request's head has them.
func sweptRecipes(t *task) []tuner.Recipe {
	var recipes []tuner.Recipe
	for _, o := range t.Latest().Outcomes {
		if s := t.Subject(o.Key); s != nil {
			r := s.Recipe
			r.Image = o.Image
			recipes = append(recipes, r)
		}
	}
	return recipes
}

// chargeSweep turns a sweep's reservation into what it has cost.
func chargeSweep(t *task, status SweepStatus) {
	s, spent := t.Pull.Sweep, store.Spend{GPUHours: status.Cost}
	for _, l := range status.Launches {
		spent.Measurements += len(l.Measurements)
	}
	charge(t, s.Night, s.Reserved, spent.Minus(s.Charged))
	s.Reserved, s.Charged = store.Spend{}, spent
}

// writeOffSweep pays for a sweep whose end Nightjar will not wait for.
func (a *Agent) writeOffSweep(ctx context.Context, t *task) error {
	p := t.Pull
	if p.Sweep == nil || p.Sweep.Reserved == (store.Spend{}) || a.p.Sweeps == nil {
		return nil
	}
	status, err := a.p.Sweeps.Sweep(ctx, p.Branch, p.Sweep.Head, sweptRecipes(t))
	if err == nil {
		chargeSweep(t, status)
	}
	return err
}

func (a *Agent) pollSweep(ctx context.Context, t *task) error {
	p, s, recipes := t.Pull, t.Pull.Sweep, sweptRecipes(t)
	status, err := a.p.Sweeps.Sweep(ctx, p.Branch, s.Head, recipes)
	if err != nil {
		return err
	}
	if status.State == s.State && status.Run == s.Run && (status.State != tuner.Ended || status.Cost == s.Charged.GPUHours) {
		return nil
	}
	if status.Run != s.Run {
		s.Charged = store.Spend{}
	}
	s.State, s.Run, s.Problem, t.dirty = status.State, status.Run, "", true
	if len(status.Launches) > 0 {
		s.Links = status.Launches[0].Links
	}
	if status.State != tuner.Ended {
		return nil
	}
	chargeSweep(t, status)
	t.moved = true
	for i, r := range recipes {
		if i >= len(status.Launches) {
			s.Problem = fmt.Sprintf("It has no results for %s.", r.Key)
		} else if s.Problem == "" {
			s.Problem = a.faultOfSweep(t, r, status.Launches[i])
		}
	}
	if s.Passed = s.Problem == ""; s.Passed {
		t.log("The repository's own sweep agrees with the rounds")
	}
	return nil
}

// faultOfSweep holds a sweep's results against those of the candidate's rounds.
func (a *Agent) faultOfSweep(t *task, r tuner.Recipe, result tuner.LaunchResult) string {
	if result.Failure != nil {
		return result.Failure.Detail
	}
	measured := tuner.Official{Source: "Nightjar's rounds", Rows: rowsOf(t.Latest().Outcome(r.Key), tuner.Candidate)}
	check := tuner.CheckBaseline(r, measured, [][]tuner.Measurement{result.Measurements}, t.Subject(r.Key).Noise, a.p.Config.Official)
	if check.State == tuner.BaselineDoubtful || check.State == tuner.BaselineDrift {
		return fmt.Sprintf("Its figures for %s are not those of the candidate's rounds.", r.Key)
	}
	if len(result.Scores) == 0 {
		return ""
	}
	// Without scores of the control's own, the sweep's are held to the floor alone.
	control, candidate := proofs(t, r.Key)
	if !slices.ContainsFunc(control, func(l tuner.LaunchResult) bool { return len(l.Scores) > 0 }) {
		control = []tuner.LaunchResult{result}
	}
	if accuracy := tuner.CheckAccuracy(r, control, []tuner.LaunchResult{result}, a.p.Config.Verdict); accuracy.State == tuner.AccuracyRegressed {
		t.close(store.ReasonAccuracyRegressed, "In the repository's own sweep: %s", accuracy.Why)
		return accuracy.Why
	}
	pooled := tuner.CheckAccuracy(r, control, append(candidate, result), a.p.Config.Verdict)
	if doubt := pooled.Doubt(); doubt != "" && !t.Accepts(store.AcceptAccuracy) {
		return doubt
	}
	return ""
}

// offerReuse posts the command that spares a second sweep at merge.
func (a *Agent) offerReuse(ctx context.Context, t *task, conventions Conventions) error {
	s := t.Pull.Sweep
	releaseSweep(t)
	if !a.p.Config.PullRequest.Reuse || conventions.ReuseCommand == "" || !s.Passed || s.Reuse != "" {
		return nil
	}
	command := conventions.ReuseCommand + " " + s.Run
	if err := a.tell(ctx, t, Desired{Comments: []Comment{{Marker: "reuse-" + s.Run, Body: command}}}); err != nil {
		return err
	}
	s.Reuse, t.dirty = command, true
	return nil
}

// clearForPush keeps a push from starting a sweep that no budget has granted.
// The reuse command does that by itself, for as long as its sweep holds.
func (a *Agent) clearForPush(ctx context.Context, t *task) error {
	s := t.Pull.Sweep
	if s == nil {
		return nil
	}
	if s.Passed && s.Labelled && a.p.Sweeps != nil {
		base, err := a.fetchBase(ctx, idleCheck)
		if err != nil {
			return err
		}
		// The command, Nightjar's or a person's, works at merge only while the label is on.
		if reused, err := a.p.Sweeps.Reused(ctx, t.Pull.Number, base.Conventions.ReuseCommand); reused || err != nil {
			return err
		}
	}
	if !s.Passed && s.Reuse != "" {
		// Left standing, it would publish the figures of another recipe at merge.
		withdrawn := Comment{Marker: "reuse-" + s.Run, Body: fmt.Sprintf("Run %s is not to be reused: the recipe has changed since.", s.Run)}
		if err := a.tell(ctx, t, Desired{Comments: []Comment{withdrawn}}); err != nil {
			return err
		}
		s.Reuse, t.dirty = "", true
	}
	return a.unlabel(ctx, t)
}

// unlabel takes the sweep label off, which also cancels the sweep.
func (a *Agent) unlabel(ctx context.Context, t *task) error {
	s := t.Pull.Sweep
	if s == nil || !s.Labelled {
		return nil
	}
	// Without a state, a label found missing after a crash is not taken for a person's doing.
	if s.State != "" {
		s.State, t.dirty = "", true
	}
	if err := a.tell(ctx, t, Desired{RemoveLabels: []string{s.Label}}); err != nil {
		return err
	}
	s.Labelled, t.dirty = false, true
	return a.save(t)
}
