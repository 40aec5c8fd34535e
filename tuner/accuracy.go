package tuner

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
)

// accuracyRisk is the chance, shared among the scores, that sampling error alone
// is called a loss. Both arms answer the same questions, so the true one is less.
const accuracyRisk = 0.025

// AccuracyState is how a candidate's accuracy stands.
type AccuracyState string

// The states.
const (
	AccuracyUnchecked AccuracyState = "unchecked" // no eval; a smoke check that finds nothing leaves it so
	AccuracyHeld      AccuracyState = "held"
	AccuracyRegressed AccuracyState = "regressed"
	AccuracyMissing   AccuracyState = "missing" // there is an eval, but an arm lacks a score: never a pass
)

// Accuracy is the comparison of the arms' answers.
type Accuracy struct {
	State AccuracyState  `json:"state"`
	Why   string         `json:"why"`
	Tasks []TaskAccuracy `json:"tasks,omitempty"`
	Smoke *smokeCheck    `json:"smoke,omitempty"` // set if the smoke check could be judged
}

// TaskAccuracy is one task's scores, each the mean over an arm's launches.
type TaskAccuracy struct {
	Task      string        `json:"task"`
	Point     PointID       `json:"point,omitempty"`
	State     AccuracyState `json:"state"`
	Control   *Score        `json:"control"` // nil if missing, like the next
	Candidate *Score        `json:"candidate"`
	Margin    float64       `json:"margin"`           // the fall that is allowed
	Floor     float64       `json:"floor,omitempty"`  // the least score, if one applies
	Detail    string        `json:"detail,omitempty"` // a phrase
}

type scoreKey struct {
	task  string
	point PointID
}

// CheckAccuracy compares the scores of the arms' launches. For a recipe with no
// eval it runs the smoke check on their Outputs.
func CheckAccuracy(r Recipe, control, candidate []LaunchResult, p policies.Verdict) Accuracy {
	before, after := meanScores(control), meanScores(candidate)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(keys, func(a, b scoreKey) int { return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(a.point, b.point)) })
	keys = slices.Compact(keys)
	switch {
	case len(keys) == 0 && r.Eval:
		return Accuracy{State: AccuracyMissing, Why: "The recipe has an eval, but neither arm has a score."}
	case len(keys) == 0:
		return checkSmoke(control, candidate)
	}
	a := Accuracy{State: AccuracyHeld}
	sigmas := distuv.UnitNormal.Quantile(1 - accuracyRisk/float64(len(keys)))
	for _, key := range keys {
		t := TaskAccuracy{Task: key.task, Point: key.point, Control: before[key], Candidate: after[key]}
		t.judge(r, p, sigmas)
		a.Tasks = append(a.Tasks, t)
	}
	for _, state := range []AccuracyState{AccuracyRegressed, AccuracyMissing, AccuracyHeld} {
		if i := slices.IndexFunc(a.Tasks, func(t TaskAccuracy) bool { return t.State == state }); i >= 0 {
			a.State, a.Why = state, fmt.Sprintf("On %s %s.", a.Tasks[i].name(), a.Tasks[i].Detail)
			break
		}
	}
	if a.State == AccuracyHeld && len(keys) > 1 {
		a.Why = fmt.Sprintf("All %d scores hold. %s", len(keys), a.Why)
	}
	return a
}

func (t TaskAccuracy) name() string {
	if t.Point == "" {
		return t.Task
	}
	return fmt.Sprintf("%s at %s", t.Task, t.Point)
}

func (t *TaskAccuracy) judge(r Recipe, p policies.Verdict, sigmas float64) {
	switch {
	case t.Candidate == nil:
		t.State, t.Detail = AccuracyMissing, "the candidate has no score"
		return
	case t.Control == nil:
		t.State, t.Detail = AccuracyMissing, "the control has no score"
		return
	}
	before, after := t.Control.Value, t.Candidate.Value
	t.Margin = max(float64(p.MaxAccuracyLoss), sigmas*math.Hypot(t.Control.StdErr, t.Candidate.StdErr))
	// InferenceX's floors are for frontier models. They bind a team's own
	// recipe only if its control is clear of them.
	if floor, chosen := p.AccuracyFloor(t.Task, r.Family, r.Model); chosen || r.Benchmark || before-t.Margin >= float64(floor) {
		t.Floor = float64(floor)
	}
	const rounding = 1e-9
	t.State, t.Detail = AccuracyRegressed, fmt.Sprintf("the score went from %.3f to %.3f", before, after)
	switch {
	case after < t.Floor-rounding && before < t.Floor-rounding:
		t.Detail += fmt.Sprintf(", and both arms are below the floor of %.3g", t.Floor)
	case after < t.Floor-rounding:
		t.Detail += fmt.Sprintf(", below the floor of %.3g", t.Floor)
	case before-after > t.Margin+rounding:
		t.Detail += fmt.Sprintf(", a fall beyond the %.3f allowed", t.Margin)
	case before == 0 && after == 0:
		t.State, t.Detail = AccuracyMissing, "both arms score 0, so the eval shows nothing"
	default:
		t.State, t.Detail = AccuracyHeld, t.Detail+fmt.Sprintf(", where a fall of %.3f is allowed", t.Margin)
	}
}

// meanScores averages an arm's scores and their standard errors. Repeats ask
// the same questions, so they do not shrink the error.
func meanScores(launches []LaunchResult) map[scoreKey]*Score {
	means, counts := map[scoreKey]*Score{}, map[scoreKey]float64{}
	for _, l := range launches {
		for _, s := range l.Scores {
			if usable := s.Value >= 0 && s.Value <= 1 && s.StdErr >= 0 && s.StdErr <= 1; !usable {
				continue
			}
			key := scoreKey{s.Task, s.Point}
			if means[key] == nil {
				means[key] = &Score{Task: s.Task, Point: s.Point}
			}
			counts[key]++
			means[key].Value += (s.Value - means[key].Value) / counts[key]
			means[key].StdErr += (s.StdErr - means[key].StdErr) / counts[key]
		}
	}
	return means
}
