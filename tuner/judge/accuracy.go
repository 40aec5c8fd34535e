package judge

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// accuracyRisk is the chance, shared among the scores, that sampling error alone
	// is called a loss. Both arms answer the same questions, so the true one is less.
	accuracyRisk = 0.025
	// nearZero is the score under which a filter finds next to no answers, as a
	// strict one does if the prompt never asks for its phrase.
	nearZero = 0.05
	// mostEvals is how often each arm is evaluated before a doubt or a lack stands.
	mostEvals = 2
)

// AccuracyState is how a candidate's accuracy stands.
type AccuracyState string

// The states.
const (
	AccuracyUnchecked AccuracyState = "unchecked" // no eval ran; of one score, that it is passed over
	AccuracyHeld      AccuracyState = "held"
	AccuracyDoubtful  AccuracyState = "doubtful" // it fell too far, but that may be chance: a person decides
	AccuracyRegressed AccuracyState = "regressed"
	AccuracyMissing   AccuracyState = "missing" // there is an eval, but an arm lacks a score: never a pass
)

// Accuracy is the comparison of the arms' answers.
type Accuracy struct {
	State AccuracyState  `json:"state"`
	Why   string         `json:"why"`
	Tasks []TaskAccuracy `json:"tasks,omitempty"`
	Smoke *smokeCheck    `json:"smoke,omitempty"` // set if the smoke check could be judged
	Again bool           `json:"again,omitempty"` // another round may change the state
}

// WantsEval reports whether the next round should evaluate both arms again.
func (a Accuracy) WantsEval() bool {
	return a.Again && (a.State == AccuracyMissing || a.Doubt() != "")
}

// Doubt describes the first score whose fall is in doubt, or returns "".
func (a Accuracy) Doubt() string { return a.first(AccuracyDoubtful) }

func (a Accuracy) first(state AccuracyState) string {
	for _, t := range a.Tasks {
		if t.State == state {
			return fmt.Sprintf("On %s %s.", t.Name(), t.Detail)
		}
	}
	return ""
}

// TaskAccuracy is one score of one task, the mean over each arm's evaluations.
type TaskAccuracy struct {
	Task      string        `json:"task"`
	Metric    string        `json:"metric,omitempty"`
	Point     tuner.PointID `json:"point,omitempty"`
	State     AccuracyState `json:"state"`
	Control   *tuner.Score  `json:"control"` // nil if missing, like the next
	Candidate *tuner.Score  `json:"candidate"`
	Runs      int           `json:"runs,omitempty"`   // the evaluations of the arm that had fewer
	Margin    float64       `json:"margin"`           // the fall that is allowed
	Floor     float64       `json:"floor,omitempty"`  // the least score, if one applies
	Detail    string        `json:"detail,omitempty"` // a phrase
}

// Name says which score this is.
func (t TaskAccuracy) Name() string {
	name := t.Task
	if t.Metric != "" {
		name += " (" + t.Metric + ")"
	}
	if t.Point != "" {
		name += " at " + string(t.Point)
	}
	return name
}

// CheckAccuracy compares the scores of the arms' launches, and their answers to
// the smoke prompts. The worse finding stands.
func CheckAccuracy(r tuner.Recipe, control, candidate []tuner.LaunchResult, p policies.Verdict) Accuracy {
	smoke := CheckSmoke(r, control, candidate)
	tasks := pairScores(control, candidate)
	if len(tasks) == 0 && !r.Eval {
		return smoke
	}
	a := checkScores(r, tasks, p)
	if a.State == AccuracyMissing {
		a.Again = len(control) < mostEvals
	}
	a.Smoke = smoke.Smoke
	if smoke.State == AccuracyRegressed && a.State != AccuracyRegressed ||
		smoke.State == AccuracyDoubtful && a.State == AccuracyHeld {
		a.State = smoke.State
		a.Why = smoke.Why
		a.Again = smoke.Again
	}
	return a
}

func checkScores(r tuner.Recipe, tasks []TaskAccuracy, p policies.Verdict) Accuracy {
	if len(tasks) == 0 {
		return Accuracy{State: AccuracyMissing, Why: "The recipe has an eval, but neither arm has a score."}
	}
	telling := 0
	answered := map[string]bool{}
	for _, t := range tasks {
		if !t.nearZero() {
			telling++
			answered[t.Task] = true
		}
	}
	sigmas := distuv.UnitNormal.Quantile(1 - accuracyRisk/float64(max(telling, 1)))
	a := Accuracy{Tasks: tasks}
	for i := range tasks {
		tasks[i].judge(r, p, sigmas, answered[tasks[i].Task])
	}
	for _, a.State = range []AccuracyState{AccuracyRegressed, AccuracyMissing, AccuracyDoubtful, AccuracyHeld} {
		if a.Why = a.first(a.State); a.Why != "" {
			break
		}
	}
	switch {
	case a.Why == "":
		a.State = AccuracyMissing
		a.Why = "Every score is near zero in both arms, so the eval shows nothing."
	case a.State == AccuracyDoubtful:
		a.Again = slices.ContainsFunc(tasks, func(t TaskAccuracy) bool {
			return t.State == AccuracyDoubtful && t.Runs < mostEvals
		})
	case a.State == AccuracyHeld && telling > 1:
		a.Why = fmt.Sprintf("All %d scores hold. %s", telling, a.Why)
	}
	return a
}

func (t TaskAccuracy) nearZero() bool {
	return t.Control != nil && t.Candidate != nil && max(t.Control.Value, t.Candidate.Value) < nearZero
}

// judge sets the score's state. answered is whether any score of its task is
// clear of zero; if none is, the task's floor still binds.
func (t *TaskAccuracy) judge(r tuner.Recipe, p policies.Verdict, sigmas float64, answered bool) {
	switch {
	case t.Candidate == nil:
		t.State, t.Detail = AccuracyMissing, "the candidate has no score"
		return
	case t.Control == nil:
		t.State, t.Detail = AccuracyMissing, "the control has no score"
		return
	}
	before, after := t.Control.Value, t.Candidate.Value
	t.Margin = float64(p.MaxAccuracyLoss)
	chance := sigmas * math.Hypot(t.Control.StdErr, t.Candidate.StdErr)
	// InferenceX's floors are for frontier models. They bind a team's own
	// recipe only if its control is clear of them.
	floor, chosen := p.AccuracyFloor(t.Task, r.Family, r.Model)
	binds := chosen || r.Benchmark || before-max(t.Margin, chance) >= float64(floor)
	if binds && (!t.nearZero() || !answered) {
		t.Floor = float64(floor)
	}
	t.Detail = fmt.Sprintf("the score went from %.3f to %.3f", before, after)
	if t.Runs > 1 {
		t.Detail += fmt.Sprintf(" over %d evaluations of each arm", t.Runs)
	}
	find := func(state AccuracyState, format string, args ...any) {
		t.State = state
		t.Detail += ", " + fmt.Sprintf(format, args...)
	}
	const rounding = 1e-9
	switch fall := before - after; {
	case max(before, after) < t.Floor-rounding:
		find(AccuracyRegressed, "and both arms are below the floor of %.3g", t.Floor)
	case after < t.Floor-rounding:
		find(AccuracyRegressed, "below the floor of %.3g", t.Floor)
	case t.nearZero():
		find(AccuracyUnchecked, "near zero in both arms, and is passed over")
	case fall <= t.Margin+rounding:
		find(AccuracyHeld, "where a fall of %.3f is allowed", t.Margin)
	case fall <= chance:
		find(AccuracyDoubtful, "a fall beyond the %.3f allowed, though within the sampling error of %.3f",
			t.Margin, chance)
	case chance == 0 && t.Runs < mostEvals:
		find(AccuracyDoubtful, "a fall beyond the %.3f allowed, in one evaluation that states no error", t.Margin)
	default:
		find(AccuracyRegressed, "a fall beyond the %.3f allowed", t.Margin)
	}
}
