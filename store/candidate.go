package store

import (
	"slices"

	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// Origin says what gave rise to a candidate.
type Origin string

// The origins.
const (
	FromRequest   Origin = "request"   // the change as asked or proposed
	FromSearch    Origin = "search"    // a search's winner
	FromRunnerUp  Origin = "runner-up" // a search's next best, after a guard stopped the last
	FromRepair    Origin = "repair"    // mended after a failed launch
	FromNarrowing Origin = "narrowing" // limited to the points that gain
	FromNewBase   Origin = "new-base"  // the recipe changed underneath it
	FromDeferred  Origin = "deferred"  // tuning flags on top of a proven bump
	FromBisection Origin = "bisection" // the last good image, or one that is rid of a known harm
	FromBumpAlone Origin = "bump"      // the proven bump, after its tuning flags failed
)

// Pending is a candidate that has not passed preflight.
type Pending struct {
	Change tuner.Change `json:"change"`
	Origin Origin       `json:"origin"`
	Note   string       `json:"note,omitempty"`
	// Signature is that of the failure which a repair answers.
	Signature string `json:"signature,omitempty"`
	// Deferred are tuning flags that wait until Change, a bump, is proven.
	Deferred tuner.Change `json:"deferred,omitzero"`
	// Over counts, from 1, the candidate that serves as the control; 0 is the base.
	Over int `json:"over,omitempty"`
}

// Candidate is one change on one base, with rounds of its own.
type Candidate struct {
	Pending
	Base     tuner.Commit `json:"base"`
	Commit   tuner.Commit `json:"commit"`
	Diff     string       `json:"diff,omitempty"`
	Cautions []string     `json:"cautions,omitempty"`
	// Digest is what the image's tag stood for at preflight, if the recipe does not pin it.
	// It is Unconfirmed until the registry has been asked again, after the rounds.
	Digest      string `json:"digest,omitempty"`
	Unconfirmed bool   `json:"unconfirmed,omitempty"`
	// Losses say what a request may no longer be. They head every report.
	Losses    []string `json:"losses,omitempty"`
	Eval      bool     `json:"eval,omitempty"`       // whether accuracy is at stake
	Failures  int      `json:"failures,omitempty"`   // launches of it that failed for no known cause
	FailedJob int      `json:"failed_job,omitempty"` // the job whose failure awaits the advisor
	Trials    []Trial  `json:"trials"`

	Servers map[tuner.Key]Servers `json:"servers,omitempty"` // by the candidate's recipe
}

// Trial sets a candidate against its control on one recipe.
type Trial struct {
	Key         tuner.Key        `json:"key"`
	Control     tuner.Side       `json:"control"`
	Candidate   tuner.Side       `json:"candidate"`
	Fingerprint string           `json:"fingerprint"` // with the change
	Goal        tuner.Goal       `json:"goal"`
	Proof       []tuner.PointID  `json:"proof,omitempty"`
	Tries       int              `json:"tries,omitempty"`
	Judgement   *tuner.Judgement `json:"judgement,omitempty"`
	Accuracy    *judge.Accuracy  `json:"accuracy,omitempty"`
	Capped      bool             `json:"capped,omitempty"` // the attempt's cap cut its rounds short

	// Whole has all its points, while the sides have only those at which a loss is being confirmed.
	Whole []tuner.Point `json:"whole,omitempty"`
	// From is its first job that counts, where a loss was not confirmed and it started afresh.
	From int `json:"from,omitempty"`

	// Pairing is set where the sides' points differ. Their Points are then the paired ones.
	Pairing tuner.Pairing `json:"pairing,omitzero"`
	// Alone is set where nothing pairs. The control is never launched, and lists the candidate's points.
	Alone bool `json:"alone,omitempty"`
	// Ranged is set once the points that only one side has were measured, or given up.
	Ranged bool `json:"ranged,omitempty"`
}

// Settled reports whether the verdict stands, and the finding on accuracy too
// where that could matter.
func (t *Trial) Settled() bool {
	switch {
	case t.Judgement == nil:
		return false
	case t.Capped || t.Inaccurate():
		return true
	}
	matters := t.Goal.Passes(t.Judgement.Verdict) || t.Judgement.Verdict == tuner.Mixed
	return len(t.Judgement.Next) == 0 && (!matters || t.Accuracy == nil || !t.Accuracy.Again)
}

func (t *Trial) accuracyIs(state judge.AccuracyState) bool {
	return t.Accuracy != nil && t.Accuracy.State == state
}

// Inaccurate reports whether the change harms accuracy.
func (t *Trial) Inaccurate() bool { return t.accuracyIs(judge.AccuracyRegressed) }

// Unscored reports whether the eval ran and gave nothing to compare.
func (t *Trial) Unscored() bool { return t.accuracyIs(judge.AccuracyMissing) }

// Doubted reports whether accuracy may have fallen.
func (t *Trial) Doubted() bool { return t.accuracyIs(judge.AccuracyDoubtful) }

// MeetsGoal reports whether nothing stands against the trial, unless it is a doubt about accuracy.
func (t *Trial) MeetsGoal() bool {
	return t.Settled() && t.Goal.Passes(t.Judgement.Verdict) && !t.Inaccurate() && !t.Unscored()
}

// Passed reports whether the trial meets its goal, accuracy included.
func (t *Trial) Passed() bool { return t.MeetsGoal() && !t.Doubted() }

// Sunk reports whether the verdict stands, and neither a person nor a narrowing could save the change.
func (t *Trial) Sunk() bool {
	return t.Settled() && !t.MeetsGoal() && (t.Inaccurate() || t.Unscored() || t.Judgement.Verdict != tuner.Mixed)
}

// Differs reports whether the sides run different commits, as they do in all but a calibration.
func (t *Trial) Differs() bool { return t.Control.Commit != t.Candidate.Commit }

// Settled reports whether every trial is.
func (c *Candidate) Settled() bool {
	return !slices.ContainsFunc(c.Trials, func(t Trial) bool { return !t.Settled() })
}

// Passed reports whether the candidate passed on every recipe.
func (c *Candidate) Passed() bool { return c.MeetsGoal() && c.Doubted() == nil }

// MeetsGoal reports whether every trial does.
func (c *Candidate) MeetsGoal() bool {
	return !slices.ContainsFunc(c.Trials, func(t Trial) bool { return !t.MeetsGoal() })
}

// Doubted returns the first trial whose accuracy is in doubt, or nil.
func (c *Candidate) Doubted() *Trial {
	for i := range c.Trials {
		if c.Trials[i].Doubted() {
			return &c.Trials[i]
		}
	}
	return nil
}

// Trial returns the candidate's trial on one recipe, or nil.
func (c *Candidate) Trial(key tuner.Key) *Trial {
	for i := range c.Trials {
		if c.Trials[i].Key == key {
			return &c.Trials[i]
		}
	}
	return nil
}

// Decisive returns the judged trial that speaks for the candidate: the
// worst, or the first where all passed. It is nil before the first round.
func (c *Candidate) Decisive() *Trial {
	var worst *Trial
	for i := range c.Trials {
		if t := &c.Trials[i]; t.Judgement != nil && (worst == nil || t.severity() > worst.severity()) {
			worst = t
		}
	}
	return worst
}

func (t *Trial) severity() int {
	switch {
	case t.Passed():
		return 0
	case t.MeetsGoal():
		return 1
	case !t.Settled():
		return 2
	case !t.Sunk():
		return 3
	case t.Inaccurate():
		return 6
	case t.Judgement.Verdict == tuner.Regressed:
		return 5
	default:
		return 4
	}
}
