package store

import (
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

	Verdict      tuner.Verdict     `json:"verdict,omitempty"` // once it stands
	Gain         *tuner.Estimate   `json:"gain,omitempty"`
	Rounds       int               `json:"rounds,omitempty"`
	Measurements int               `json:"measurements,omitempty"`
	Cost         policies.GPUHours `json:"cost,omitempty"`
	Pull         *PullSummary      `json:"pull,omitempty"`

	RetryOf ID        `json:"retry_of,omitempty"`
	Night   NightID   `json:"night,omitempty"`
	Created time.Time `json:"created"`
	Moved   time.Time `json:"moved"`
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
	}
	if a.Ending != nil {
		s.Reason, s.Activity = a.Ending.Reason, a.Ending.Detail
	}
	if a.Trouble != nil {
		s.Trouble = a.Trouble.Error
	}
	if c := a.Latest(); c != nil {
		if o := c.Decisive(); o != nil {
			s.Gain, s.Rounds = o.Judgement.Gain, o.Judgement.Rounds
			if o.Settled() && (!o.Passed() || c.Passed()) {
				s.Verdict = o.Judgement.Verdict
			}
		}
	}
	if p := a.Pull; p != nil && p.Number > 0 {
		s.Pull = &PullSummary{Number: p.Number, State: p.State, Branch: p.Branch, URL: p.URL}
	}
	return s
}
