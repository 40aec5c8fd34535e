package attempt

import (
	"fmt"
	"maps"
	"slices"

	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
)

// The sides of a trial may differ in their points, or in their recipe. A trial names each pair by its control's point.

// NewCheckTrial returns the trial that sets a recipe of someone's commit against its match in the base.
func NewCheckTrial(m tuner.Match, base, head tuner.Commit) store.Trial {
	t := store.Trial{
		Key:         m.Candidate.Key,
		Control:     tuner.Side{Commit: base, Image: m.Control.Image},
		Candidate:   tuner.Side{Commit: head, Image: m.Candidate.Image},
		Fingerprint: m.Candidate.Fingerprint,
		Goal:        tuner.MustGain,
	}
	pairSides(&t, m)
	return t
}

// pairSides gives each side its paired points. Where there are none, the candidate is measured alone.
func pairSides(t *store.Trial, m tuner.Match) {
	t.Control.Points = m.Points(tuner.Control)
	t.Candidate.Points = m.Points(tuner.Candidate)
	if !m.Identical() {
		t.Pairing = m.Pairing
		t.Candidate.Recipe = m.Candidate.Outline()
	}
	if t.Alone = len(m.Pairs) == 0; t.Alone {
		t.Control.Points = m.Candidate.Points
		t.Candidate.Points = m.Candidate.Points
		t.Pairing.Added = nil
		t.Goal = tuner.MustNotHarm
	} else if m.New() {
		t.Control.Recipe = m.Control.Outline()
	}
}

// layoutCautions says what a change of layout leaves to whoever deploys it.
func layoutCautions(m tuner.Match) []string {
	if !m.Candidate.Uniform || !m.Moved() {
		return nil
	}
	key, gpus := m.Candidate.Key, tuner.Counted(m.Pairs[0].Candidate.GPUs(), "GPU")
	if m.Candidate.Replicas == 0 {
		return []string{fmt.Sprintf("The deployment of %s must give each server %s. Its replicas are not edited.", key, gpus)}
	}
	return []string{fmt.Sprintf("The deployment of %s now has %s of %s in place of %d. Each asks for as much CPU "+
		"and memory as before.", key, tuner.Counted(m.Candidate.Replicas, "replica"), gpus, m.Control.Replicas)}
}

// launchesOf returns a launch of the control at some of its points, and one of the candidate at their partners.
func launchesOf(t *store.Trial, points []tuner.PointID) []tuner.Launch {
	candidate := t.Candidate.Launch(tuner.Candidate, t.Pairing.Partners(points))
	if t.Alone {
		return []tuner.Launch{candidate}
	}
	return []tuner.Launch{t.Control.Launch(tuner.Control, points), candidate}
}

// asForTwoArms returns what a cap is worth to a plan that prices two launches a round.
func asForTwoArms(t *store.Trial, limit policies.GPUHours) policies.GPUHours {
	if t.Alone {
		return 2 * limit
	}
	return limit
}

// CheckCost estimates a check's trial of the usual length, with the points that only one side has.
func CheckCost(t *store.Trial, costs cost.Model) (total cost.Estimate) {
	add := func(launches []tuner.Launch, eval bool, times int) {
		for _, l := range launches {
			total = total.Plus(costs.Launch(l.Points, eval).Times(times))
		}
	}
	round, rounds := launchesOf(t, tuner.IDs(t.Control.Points)), cost.UsualRounds
	if t.Alone {
		rounds = 2
	}
	add(round, costs.Recipe.Eval, 1)
	add(round, false, rounds-1)
	add(rangeLaunches(t, costs.Official), false, 1)
	return total
}

func checkAccuracy(
	r tuner.Recipe, t *store.Trial, control, candidate []tuner.LaunchResult, policy policies.Verdict,
) judge.Accuracy {
	switch {
	case t.Alone:
		return judge.CheckFloors(r, candidate, policy)
	case !t.Pairing.Identical():
		control = judge.AlignScores(t.Pairing, control, candidate)
	}
	return judge.CheckAccuracy(r, control, candidate, policy)
}

// decide judges a trial's complete rounds.
func (a *Attempt) decide(t *store.Trial, evidence judge.Input, control, candidate []tuner.LaunchResult) tuner.Judgement {
	evidence.Rounds = roundsOf(control, candidate)
	// No further round could lead to a pull request.
	evidence.Final = evidence.Final || len(t.Pairing.Lost) > 0 && a.Kind.Proposes()
	decide := judge.DecidePairs
	if t.Alone {
		decide = judge.DecideAlone
	}
	j := decide(evidence, t.Pairing)
	judge.PlaceUnpaired(&j, t.Pairing, []tuner.Round{{Control: published(a.Subject(t.Key).Official)}})
	return j
}

func published(o tuner.Official) map[tuner.PointID]tuner.Metrics {
	metrics := map[tuner.PointID]tuner.Metrics{}
	for _, row := range o.Rows {
		if len(row.Ambiguous) == 0 && row.Metrics.Usable() {
			metrics[row.Point.ID()] = row.Metrics
		}
	}
	return metrics
}

func owesRange(t store.Trial) bool { return !t.Ranged && len(t.Pairing.Added)+len(t.Pairing.Lost) > 0 }

// rangeLaunches measures the added points, and those lost points of which no figures are known.
func rangeLaunches(t *store.Trial, o tuner.Official) []tuner.Launch {
	known := published(o)
	control, candidate := t.Control.Launch(tuner.Control, nil), t.Candidate.Launch(tuner.Candidate, nil)
	candidate.Points = t.Pairing.Added
	if !t.Alone && t.Control.Recipe == nil { // a sibling keeps its points
		control.Points = list.Filter(t.Pairing.Lost, func(p tuner.Point) bool { return known[p.ID()] == nil })
	}
	return slices.DeleteFunc([]tuner.Launch{control, candidate}, func(l tuner.Launch) bool { return len(l.Points) == 0 })
}

// measureRange runs the points that only one side has, once, after the verdict.
// So neither their cost nor their failure can stand in its way.
func (a *Attempt) measureRange(s *store.Subject) Action {
	t := a.Latest().Trial(s.Recipe.Key)
	if t == nil || !owesRange(*t) {
		return nil
	}
	launches := rangeLaunches(t, s.Official)
	run := Run{Subject: s, Job: &store.Job{Job: tuner.Job{Purpose: tuner.ForRange, Launches: launches}}}
	if len(launches) > 0 && a.withinCap(run) {
		return run
	}
	if t.Ranged = true; len(launches) > 0 {
		a.Log("The attempt's cap leaves %s, too little for the points that only one arm of %s has",
			report.GPUHours(a.Allowance()), t.Key)
	}
	return nil
}

// tookRange takes in whatever such a job measured.
func (a *Attempt) tookRange(s *store.Subject, j *store.Job) {
	t := a.Latest().Trial(s.Recipe.Key)
	t.Ranged = true
	figures := tuner.Round{Control: published(s.Official)}
	for i, l := range j.Launches {
		result := j.Status.Launches[i]
		if l.Arm == tuner.Candidate {
			figures.Candidate = byPoint(result.Measurements)
		} else {
			maps.Copy(figures.Control, byPoint(result.Measurements))
		}
		if f := result.Failure; f != nil {
			t.Judgement.Notes = append(t.Judgement.Notes, fmt.Sprintf("At the points that only the %s has: %s", l.Arm, f.Detail))
		}
	}
	judge.PlaceUnpaired(t.Judgement, t.Pairing, []tuner.Round{figures})
}
