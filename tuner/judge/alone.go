package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// mostAloneRounds is how often a point is measured before its disagreement stands.
const mostAloneRounds = 4

// DecideAlone judges a candidate that has no control, on its own points. It is equivalent, to itself,
// once every point has run within the policy's limits and the rounds agree. No gain is ever claimed.
func DecideAlone(t Input, pairing tuner.Pairing) tuner.Judgement {
	e := &evidence{Input: t, objective: Objective(t.Policy, t.states)}
	j := tuner.Judgement{Verdict: tuner.Inconclusive, Objective: e.objective, Rounds: len(t.Rounds), Alone: true}
	j.Rules = rulesOf(t.Policy)
	margin := t.Policy.Margin(e.objective)
	var open []tuner.PointID
	var fault string
	once := 0
	for _, p := range t.Points {
		result, readings := e.alone(p)
		j.Points = append(j.Points, result)
		switch {
		case result.Fault != "":
			j.Missing = append(j.Missing, p.ID())
			fault = cmp.Or(fault, fmt.Sprintf("At %s %s.", p.ID(), result.Fault))
		case len(t.Proof) > 0 && !slices.Contains(t.Proof, p.ID()):
			once++
		case !agree(readings, e.objective, margin):
			open = append(open, p.ID())
		}
	}
	const lead = "Measured alone, so no gain is claimed"
	switch {
	case fault != "":
		j.Why = fmt.Sprintf("%s. %s", lead, fault)
	case len(open) == 0:
		j.Verdict = tuner.Equivalent
		j.Why = fmt.Sprintf("%s: every point runs, and %s agree within %s.",
			lead, tuner.Counted(len(t.Rounds), "round"), tuner.Percent(margin))
	case len(t.Rounds) < 2:
		j.Why = lead + ": every point runs, but one round cannot show that its figures repeat."
	default:
		j.Why = fmt.Sprintf("%s: every point runs, but at %s the rounds differ by more than %s.",
			lead, listPoints(open), tuner.Percent(margin))
	}
	if fault == "" && !t.spent() && len(t.Rounds) < mostAloneRounds {
		j.Next = open
	}
	if once > 0 {
		j.Notes = append(j.Notes, fmt.Sprintf("Measured only once: %s.", tuner.Counted(once, "point")))
	}
	withholdPass(&j, pairing)
	return j
}

// alone returns a point's evidence, and its objective in each round that has it.
func (e *evidence) alone(p tuner.Point) (result tuner.PointResult, readings []float64) {
	result = tuner.PointResult{Point: p, Proof: slices.Contains(e.Proof, p.ID())}
	result.Control, result.Candidate = e.typical(p.ID(), true)
	for _, r := range e.Rounds {
		ms, ran := r.Candidate[p.ID()]
		if value, ok := ms.Reading(e.objective); ok && ms.Usable() {
			readings = append(readings, stat.Axis(e.objective).Of(value))
			result.Fault = cmp.Or(result.Fault, Contradiction(p, ms, widestRange))
		} else if ran {
			result.Fault = "a round has no usable " + string(e.objective)
		}
	}
	if result.Rounds = len(readings); result.Rounds == 0 {
		result.Fault = "there is no usable result"
	}
	limits := GuardsOf(e.Policy, e.objective).Limits
	// With no control to share them, failed requests are all the candidate's own.
	limits[policies.ErrorRate] = cmp.Or(limits[policies.ErrorRate], float64(e.Policy.MaxErrorRise))
	for _, m := range slices.Sorted(maps.Keys(limits)) {
		if value, ok := result.Candidate.Reading(m); ok && value > limits[m] {
			result.Fault = cmp.Or(result.Fault, overLimit(m, value, limits[m]))
		}
	}
	return result, readings
}

func overLimit(m policies.Metric, value, limit float64) string {
	if m == policies.ErrorRate {
		return fmt.Sprintf("%s is %s, over the limit of %s",
			m, tuner.Percent(policies.Fraction(value)), tuner.Percent(policies.Fraction(limit)))
	}
	return fmt.Sprintf("%s is %s, over the limit of %s", m, roundedTime(value), roundedTime(limit))
}

// agree reports whether a point's readings lie within a margin of each other, but for one of three or more.
func agree(readings []float64, m policies.Metric, margin policies.Fraction) bool {
	sorted := slices.Sorted(slices.Values(readings))
	span := max(len(sorted)-2, 1)
	for i := 0; i+span < len(sorted); i++ {
		if sorted[i+span]-sorted[i] <= -stat.Axis(m).Step(-margin) {
			return true
		}
	}
	return false
}

// CheckFloors holds the scores of a candidate that has no control to their floors.
func CheckFloors(r tuner.Recipe, launches []tuner.LaunchResult, p policies.Verdict) Accuracy {
	tasks := pairScores(launches, launches)
	if len(tasks) == 0 && !r.Eval {
		return Accuracy{State: AccuracyUnchecked, Why: "Accuracy is unchecked: the recipe has no eval."}
	}
	a := checkScores(r, tasks, p)
	a.Again = a.State == AccuracyMissing && len(launches) < mostEvals
	floored := false
	for i := range a.Tasks {
		t := &a.Tasks[i]
		t.Control, t.Margin = nil, 0
		t.Detail = fmt.Sprintf("the score is %.3f", t.Candidate.Value)
		if t.Floor > 0 {
			floored = true
			t.Detail += fmt.Sprintf(", and its floor is %.3g", t.Floor)
		} else if floor, _ := p.AccuracyFloor(t.Task, r.Family, r.Model); t.Candidate.Value < float64(floor) {
			// That floor is for frontier models, and there is no control to say whether it suits this one.
			if t.State == AccuracyHeld {
				t.State = AccuracyDoubtful
			}
			t.Detail += fmt.Sprintf(", below InferenceX's floor of %.3g; set verdict.accuracy_floors for this model", floor)
		}
	}
	if a.State == AccuracyHeld && a.Doubt() != "" {
		a.State = AccuracyDoubtful
	}
	a.Why = cmp.Or(a.first(a.State), a.Why)
	if a.State == AccuracyHeld && !floored {
		a.State = AccuracyUnchecked
		a.Why = "Accuracy is unchecked: there is no control, and the settings give its scores no floor."
	}
	return a
}
