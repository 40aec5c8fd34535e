package store

import (
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// Summary is what a list shows of an attempt. It is stored apart, so that
// listing reads no evidence.
type Summary struct {
	ID       ID           `json:"id"`
	Kind     Kind         `json:"kind"`
	Recipes  []tuner.Key  `json:"recipes"`
	State    State        `json:"state"`
	Reason   Reason       `json:"reason,omitempty"`
	Activity string       `json:"activity,omitempty"` // what it is doing, or why it ended
	Trouble  string       `json:"trouble,omitempty"`
	Left     Progress     `json:"left,omitzero"`
	Change   tuner.Change `json:"change,omitzero"`
	Losses   []string     `json:"losses,omitempty"` // what the change takes from requests

	Verdict      tuner.Verdict     `json:"verdict,omitempty"` // once it stands
	Gain         *tuner.Estimate   `json:"gain,omitempty"`
	Rounds       int               `json:"rounds,omitempty"`
	Measurements int               `json:"measurements,omitempty"`
	Cost         policies.GPUHours `json:"cost,omitempty"`
	Pull         *PullSummary      `json:"pull,omitempty"`

	Results []Result `json:"results,omitempty"` // of each recipe that has had a round
	Awaits  Override `json:"awaits,omitempty"`  // what a person could accept
	Bisect  *Pair    `json:"bisect,omitempty"`

	RetriedAs ID        `json:"retried_as,omitempty"`
	RetryOf   ID        `json:"retry_of,omitempty"`
	Night     NightID   `json:"night,omitempty"`
	Created   time.Time `json:"created"`
	Moved     time.Time `json:"moved"`
}

// Result is how the latest candidate fares on one recipe.
type Result struct {
	Key     tuner.Key       `json:"key"`
	Verdict tuner.Verdict   `json:"verdict,omitempty"` // once it stands
	Gain    *tuner.Estimate `json:"gain,omitempty"`
	// Control and Candidate are each arm's output tokens/s/GPU at its best point.
	// They are zero unless every point was measured against the base, since only
	// then do they compare with those of other attempts.
	Control   float64 `json:"control,omitempty"`
	Candidate float64 `json:"candidate,omitempty"`
	// Untouched is the share of the recipe's points that the change leaves alone, and that Gain leaves out.
	Untouched policies.Fraction `json:"untouched,omitempty"`
	// Bump is the proven gain of the image that the flags were judged over, which Gain leaves out too.
	Bump policies.Fraction `json:"bump,omitempty"`
}

// PullSummary names a pull request.
type PullSummary struct {
	Number int             `json:"number"`
	State  tuner.PullState `json:"state"`
	Branch string          `json:"branch"`
	URL    string          `json:"url"`
}

// Summary condenses the attempt.
func (a *Attempt) Summary() Summary {
	s := Summary{
		ID: a.ID, Kind: a.Kind, Recipes: a.Recipes(), State: a.State, Activity: a.Activity, Left: a.Left, Change: a.Change(),
		Measurements: a.Measurements, Cost: a.Cost, RetryOf: a.RetryOf, Night: a.Night, Created: a.Created, Moved: a.Moved,
		Results: a.results(), Awaits: a.Awaits(), RetriedAs: a.RetriedAs, Bisect: a.Blamed(),
	}
	if a.Ending != nil {
		s.Reason, s.Activity = a.Ending.Reason, a.Ending.Detail
	}
	if a.Trouble != nil {
		s.Trouble = a.Trouble.Error
	}
	if c := a.Latest(); c != nil {
		s.Losses = c.Losses
		if t := c.Decisive(); t != nil {
			s.Gain, s.Rounds = t.Judgement.Gain, t.Judgement.Rounds
			if t.Settled() && (!t.Passed() || c.Passed()) {
				s.Verdict = t.Judgement.Verdict
			}
		}
	}
	if p := a.Pull; p != nil && p.Number > 0 {
		s.Pull = &PullSummary{Number: p.Number, State: p.State, Branch: p.Branch, URL: p.URL}
	}
	return s
}

// BumpUnder returns the verdict on the image that a candidate's flags are judged over, or nil.
func (a *Attempt) BumpUnder(c *Candidate, key tuner.Key) *tuner.Judgement {
	if c.Over == 0 {
		return nil
	}
	for _, t := range a.Candidates[c.Over-1].Trials {
		if t.Key == key && t.Judgement != nil && t.Judgement.Gain != nil {
			return t.Judgement
		}
	}
	return nil
}

func (a *Attempt) results() (results []Result) {
	c := a.Latest()
	if c == nil {
		return nil
	}
	for _, t := range c.Trials {
		j := t.Judgement
		if j == nil {
			continue
		}
		r := Result{Key: t.Key, Gain: j.Gain}
		if t.Settled() {
			r.Verdict = j.Verdict
		}
		if s := a.Subject(t.Key); s != nil && len(j.Points) == len(s.Recipe.Points) && len(j.Missing) == 0 && c.Over == 0 &&
			!t.Alone && t.Control.Recipe == nil && c.Change.New == nil {
			for _, p := range j.Points {
				r.Control, r.Candidate = max(r.Control, p.Control[policies.Throughput]), max(r.Candidate, p.Candidate[policies.Throughput])
			}
		}
		if bump := a.BumpUnder(c, t.Key); bump != nil && moved(bump.Verdict) {
			r.Bump = bump.Gain.Value
		}
		touched := max(len(t.Control.Points), len(t.Whole))
		if s := a.Subject(t.Key); s != nil && touched < len(s.Recipe.Points) {
			r.Untouched = 1 - policies.Fraction(touched)/policies.Fraction(len(s.Recipe.Points))
		}
		results = append(results, r)
	}
	return results
}

// Awaits returns the check that a person could now override, or "".
func (a *Attempt) Awaits() Override {
	if a.State == Closed && a.Ending != nil && a.Ending.Reason == ReasonBaselineDrift && a.RetriedAs == 0 && !a.Dismissed {
		return AcceptDrift
	}
	c := a.Latest()
	if a.State != Judged || !a.Kind.Proposes() || c == nil {
		return ""
	}
	mixed := !c.MeetsGoal() && !slices.ContainsFunc(c.Trials, func(t Trial) bool { return !t.Settled() || t.Sunk() })
	switch p := a.Pull; {
	case mixed && c.Change.Image != "" && c.Over == 0 && !a.Accepts(AcceptMixed):
		return AcceptMixed
	case (c.MeetsGoal() || a.Accepts(AcceptMixed)) && !a.Cleared():
		return AcceptAccuracy
	case p != nil && p.Sweep != nil && (p.Sweep.State == SweepFailed || p.Sweep.Labelling == LabelWithheld) && !a.Accepts(AcceptSweep):
		return AcceptSweep
	default:
		return ""
	}
}
