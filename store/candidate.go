package store

import (
	"slices"

	"nightjar/tuner"
)

// Origin says what gave rise to a candidate.
type Origin string

// The origins.
const (
	FromRequest   Origin = "request"   // the change as asked or proposed
	FromSearch    Origin = "search"    // a search's winner
	FromRepair    Origin = "repair"    // mended after a failed launch
	FromNarrowing Origin = "narrowing" // limited to the points that gain
	FromNewBase   Origin = "new-base"  // the recipe changed underneath it
	FromRiders    Origin = "riders"    // tuning flags on top of a proven bump
	FromBumpAlone Origin = "bump"      // the proven bump, after its riders failed
)

// Pending is a candidate that has not passed preflight.
type Pending struct {
	Change tuner.Change `json:"change"`
	Origin Origin       `json:"origin"`
	Note   string       `json:"note,omitempty"`
	// Signature is that of the failure which a repair answers.
	Signature string `json:"signature,omitempty"`
	// Riders are tuning flags that wait until Change, a bump, is proven.
	Riders tuner.Change `json:"riders,omitzero"`
	// Over counts, from 1, the candidate that serves as the control; 0 is the base.
	Over int `json:"over,omitempty"`
}

// Candidate is one change on one base, with rounds of its own.
type Candidate struct {
	Pending
	Base     tuner.Commit `json:"base"`
	Control  tuner.Commit `json:"control"`
	Commit   tuner.Commit `json:"commit"`
	Diff     string       `json:"diff,omitempty"`
	Cautions []string     `json:"cautions,omitempty"`
	// Losses say what a request may no longer be. They head every report.
	Losses   []string  `json:"losses,omitempty"`
	Eval     bool      `json:"eval,omitempty"`     // whether accuracy is at stake
	Failures int       `json:"failures,omitempty"` // launches of it that failed for no known cause
	Outcomes []Outcome `json:"outcomes"`
}

// Outcome is how a candidate fares on one recipe.
type Outcome struct {
	Key         tuner.Key        `json:"key"`
	Image       string           `json:"image,omitempty"` // with the change
	Fingerprint string           `json:"fingerprint"`     // with the change
	Goal        tuner.Goal       `json:"goal"`
	Points      []tuner.Point    `json:"points"`
	Proof       []tuner.PointID  `json:"proof,omitempty"`
	Tries       int              `json:"tries,omitempty"`
	Judgement   *tuner.Judgement `json:"judgement,omitempty"`
	Accuracy    *tuner.Accuracy  `json:"accuracy,omitempty"`
	Capped      bool             `json:"capped,omitempty"` // the attempt's cap cut its rounds short
}

// Settled reports whether the verdict stands, and the finding on accuracy too
// where that could matter.
func (o *Outcome) Settled() bool {
	switch {
	case o.Judgement == nil:
		return false
	case o.Capped || o.Inaccurate():
		return true
	}
	matters := o.Goal.Passes(o.Judgement.Verdict) || o.Judgement.Verdict == tuner.Mixed
	return len(o.Judgement.Next) == 0 && (!matters || o.Accuracy == nil || !o.Accuracy.Again)
}

func (o *Outcome) accuracyIs(state tuner.AccuracyState) bool {
	return o.Accuracy != nil && o.Accuracy.State == state
}

// Inaccurate reports whether the change harms accuracy.
func (o *Outcome) Inaccurate() bool { return o.accuracyIs(tuner.AccuracyRegressed) }

// Unscored reports whether the eval ran and gave nothing to compare.
func (o *Outcome) Unscored() bool { return o.accuracyIs(tuner.AccuracyMissing) }

// Doubted reports whether accuracy may have fallen.
func (o *Outcome) Doubted() bool { return o.accuracyIs(tuner.AccuracyDoubtful) }

// MeetsGoal reports whether nothing stands against the outcome, unless it is a doubt about accuracy.
func (o *Outcome) MeetsGoal() bool {
	return o.Settled() && o.Goal.Passes(o.Judgement.Verdict) && !o.Inaccurate() && !o.Unscored()
}

// Passed reports whether the outcome meets its goal, accuracy included.
func (o *Outcome) Passed() bool { return o.MeetsGoal() && !o.Doubted() }

// Sunk reports whether the verdict stands, and neither a person nor a narrowing could save the change.
func (o *Outcome) Sunk() bool {
	return o.Settled() && !o.MeetsGoal() && (o.Inaccurate() || o.Unscored() || o.Judgement.Verdict != tuner.Mixed)
}

// Passed reports whether the candidate passed on every recipe.
func (c *Candidate) Passed() bool { return c.MeetsGoal() && c.Doubted() == nil }

// MeetsGoal reports whether every outcome does.
func (c *Candidate) MeetsGoal() bool {
	return !slices.ContainsFunc(c.Outcomes, func(o Outcome) bool { return !o.MeetsGoal() })
}

// Doubted returns the first outcome whose accuracy is in doubt, or nil.
func (c *Candidate) Doubted() *Outcome {
	for i := range c.Outcomes {
		if c.Outcomes[i].Doubted() {
			return &c.Outcomes[i]
		}
	}
	return nil
}

// Outcome returns the candidate's outcome on one recipe, or nil.
func (c *Candidate) Outcome(key tuner.Key) *Outcome {
	for i := range c.Outcomes {
		if c.Outcomes[i].Key == key {
			return &c.Outcomes[i]
		}
	}
	return nil
}

// Decisive returns the judged outcome that speaks for the candidate: the
// worst, or the first where all passed. It is nil before the first round.
func (c *Candidate) Decisive() *Outcome {
	var worst *Outcome
	for i := range c.Outcomes {
		if o := &c.Outcomes[i]; o.Judgement != nil && (worst == nil || o.severity() > worst.severity()) {
			worst = o
		}
	}
	return worst
}

func (o *Outcome) severity() int {
	switch {
	case o.Passed():
		return 0
	case o.MeetsGoal():
		return 1
	case !o.Settled():
		return 2
	case !o.Sunk():
		return 3
	case o.Inaccurate():
		return 6
	case o.Judgement.Verdict == tuner.Regressed:
		return 5
	default:
		return 4
	}
}
