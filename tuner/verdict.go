package tuner

import (
	"encoding/json"

	"nightjar/policies"
)

// Verdict is what the rounds prove about a change.
type Verdict string

// The verdicts.
const (
	Improved     Verdict = "improved"
	Equivalent   Verdict = "equivalent"
	Regressed    Verdict = "regressed"
	Mixed        Verdict = "mixed" // a real gain with a real loss somewhere
	Inconclusive Verdict = "inconclusive"
)

// Goal is what a change must show to pass.
type Goal string

// The goals.
const (
	MustGain    Goal = "gain"    // a flag change: Improved
	MustNotHarm Goal = "no-harm" // an image bump: Improved or Equivalent
)

// Passes reports whether a verdict meets the goal.
func (g Goal) Passes(v Verdict) bool { return v == Improved || g == MustNotHarm && v == Equivalent }

// Round is one fresh launch of each arm, on all points or some. A point that
// only one arm has counts as missing, and rules out a pass.
type Round struct {
	Control   map[PointID]Metrics
	Candidate map[PointID]Metrics
	Lengths   map[PointID]Length // of the points that were shortened, in both arms alike
}

// Estimate is a relative change with its 95% interval. Positive is better,
// whichever way the metric points: a latency that doubles is -1. One round
// gives no interval, and a bound that is not known is nil.
type Estimate struct {
	Value policies.Fraction  `json:"value"`
	Low   *policies.Fraction `json:"low"`
	High  *policies.Fraction `json:"high"`
}

// Bounded reports whether the interval says anything. Two rounds that disagree
// give bounds of millions of percent.
func (e Estimate) Bounded() bool {
	const widest = 100
	return e.Low != nil && e.High != nil && *e.High-*e.Low <= widest
}

// Judgement is a verdict with its evidence, and what to measure next.
type Judgement struct {
	Verdict   Verdict         `json:"verdict"`
	Why       string          `json:"why"` // the verdict in one sentence
	Objective policies.Metric `json:"objective"`
	Gain      *Estimate       `json:"gain"` // geometric mean over the points of the proof; nil if nothing pairs
	Rounds    int             `json:"rounds"`
	Points    []PointResult   `json:"points"`
	Missing   []PointID       `json:"missing,omitempty"`   // absent or failed in an arm, or not the same work
	Unchecked []string        `json:"unchecked,omitempty"` // guards whose metric is absent
	Notes     []string        `json:"notes,omitempty"`     // limits of the evidence
	// Frontiers is the interpolated comparison that format version 1 stored. It is kept with its record, and never read.
	Frontiers json.RawMessage `json:"frontiers,omitempty"`
	Unproven  []string        `json:"unproven,omitempty"` // those of the notes that tell what is not shown
	Rules     *Rules          `json:"rules,omitempty"`    // nil in an older record, whose guards then state no margin

	// Added and Lost are the points that only the candidate has, and only the control. The lost are also Missing.
	Added []Unpaired `json:"added,omitempty"`
	Lost  []Unpaired `json:"lost,omitempty"`
	// Alone marks a verdict on a candidate that has no control, and so no gain.
	Alone bool `json:"alone,omitempty"`

	// Next lists the points of the next round. It is empty once the verdict stands.
	Next []PointID `json:"next,omitempty"`
	// Hopeless marks a stop because the gain cannot reach the policy's minimum.
	Hopeless bool `json:"hopeless,omitempty"`
	// MoreRounds estimates the further rounds that would settle an
	// inconclusive verdict.
	MoreRounds int `json:"more_rounds,omitempty"`
}

// Rules are the settings that a judgement was made under.
type Rules struct {
	MinGain policies.Fraction           `json:"min_gain"`
	MaxLoss policies.Fraction           `json:"max_loss"`
	Limits  map[policies.Metric]float64 `json:"limits,omitempty"` // in seconds
	Looser  []policies.Loosened         `json:"looser,omitempty"`
}

// PointResult is the evidence at one point.
type PointResult struct {
	// Partner is the candidate's point, if it is another. Both arms' rates are then over all their GPUs.
	Partner *Point `json:"partner,omitempty"`

	Point     Point     `json:"point"`
	Rounds    int       `json:"rounds"`
	Control   Metrics   `json:"control"` // typical values over the rounds
	Candidate Metrics   `json:"candidate"`
	Gain      *Estimate `json:"gain"`            // in the objective
	Proof     bool      `json:"proof,omitempty"` // one of the few that are repeated
	Fault     string    `json:"fault,omitempty"` // why the point counts as failed, though both arms have results
	Guards    []Guard   `json:"guards,omitempty"`
}

// GuardState is how a guard stands.
type GuardState string

// The states.
const (
	GuardHeld     GuardState = "held"
	GuardDoubtful GuardState = "doubtful"
	GuardBroken   GuardState = "broken"
)

// Guard is one check for harm at one point. A metric may have two: one
// against the control and one against an absolute limit.
type Guard struct {
	Metric policies.Metric `json:"metric"`
	State  GuardState      `json:"state"`
	Change *Estimate       `json:"change"`           // for the error rate, a difference of shares
	Limit  float64         `json:"limit,omitempty"`  // set for an absolute limit, in the metric's unit
	Detail string          `json:"detail,omitempty"` // a phrase, where it is not held or is traded
	Traded bool            `json:"traded,omitempty"` // its margin is waived, since a queue was let go

	// Margin is how much worse than the control it may get. DefaultMargin is set where the default allows less.
	Margin        policies.Fraction `json:"margin,omitempty"`
	DefaultMargin policies.Fraction `json:"default_margin,omitempty"`
}
