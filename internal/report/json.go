package report

import (
	"maps"
	"time"

	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// AttemptJSON is an attempt as programs read it. Every key is always present.
type AttemptJSON struct {
	ID           string             `json:"id"`
	Kind         store.Kind         `json:"kind"`
	Recipes      []tuner.Key        `json:"recipes"`
	State        store.State        `json:"state"`
	Reason       store.Reason       `json:"reason"`
	Detail       string             `json:"detail"`
	Error        string             `json:"error"`
	Change       ChangeJSON         `json:"change"`
	Verdict      tuner.Verdict      `json:"verdict"`
	Gain         *policies.Fraction `json:"gain"`
	Low          *policies.Fraction `json:"low"`
	High         *policies.Fraction `json:"high"`
	Rounds       int                `json:"rounds"`
	Measurements int                `json:"measurements"`
	GPUHours     policies.GPUHours  `json:"gpu_hours"`
	PullRequest  *store.PullSummary `json:"pull_request"`
	Bisect       *store.Pair        `json:"bisect"`
	RetryOf      string             `json:"retry_of"`
	Created      time.Time          `json:"created"`
}

// ChangeJSON is a change as programs read it.
type ChangeJSON struct {
	Image    string            `json:"image"`
	Set      map[string]string `json:"set"`
	Unset    []string          `json:"unset"`
	Env      map[string]string `json:"env"`
	UnsetEnv []string          `json:"unset_env"`
	Rename   map[string]string `json:"rename"`
	When     string            `json:"when"`
	Parts    []tuner.Part      `json:"parts,omitempty"`
	Rows     tuner.Rows        `json:"rows,omitempty"`
	New      *tuner.Addition   `json:"new,omitempty"`
}

// List returns a slice that is [] in JSON where s would be null.
func List[T any](s []T) []T { return append([]T{}, s...) }

// Object returns a map that is {} in JSON where m would be null.
func Object[K comparable, V any](m map[K]V) map[K]V {
	out := map[K]V{}
	maps.Copy(out, m)
	return out
}

// NewChangeJSON fills in every key of a change.
func NewChangeJSON(c tuner.Change) ChangeJSON {
	return ChangeJSON{c.Image, Object(c.Set), List(c.Unset), Object(c.Env), List(c.UnsetEnv), Object(c.Rename), c.When.String(),
		c.Parts, c.Rows, c.New}
}

// NewAttemptJSON fills in every key of an attempt.
func NewAttemptJSON(s store.Summary) AttemptJSON {
	a := AttemptJSON{
		ID: s.ID.String(), Kind: s.Kind, Recipes: List(s.Recipes), State: s.State, Reason: s.Reason, Detail: s.Activity, Error: s.Trouble,
		Change: NewChangeJSON(s.Change), Verdict: s.Verdict, Rounds: s.Rounds, Measurements: s.Measurements, GPUHours: s.Cost,
		PullRequest: s.Pull, Bisect: s.Bisect, Created: s.Created.UTC(),
	}
	if s.Gain != nil {
		a.Gain, a.Low, a.High = &s.Gain.Value, s.Gain.Low, s.Gain.High
	}
	if s.RetryOf != 0 {
		a.RetryOf = s.RetryOf.String()
	}
	return a
}

// AttemptsJSON is the result of run and status.
type AttemptsJSON struct {
	Attempts []AttemptJSON `json:"attempts"`
}

// NewAttemptsJSON lists attempts.
func NewAttemptsJSON(list []store.Summary) AttemptsJSON {
	out := AttemptsJSON{make([]AttemptJSON, len(list))}
	for i, s := range list {
		out.Attempts[i] = NewAttemptJSON(s)
	}
	return out
}

// EvidenceJSON is one attempt with what it measured and logged.
type EvidenceJSON struct {
	AttemptJSON
	Base     tuner.Commit  `json:"base"`
	Diff     string        `json:"diff"`
	Log      string        `json:"log"` // of the launch whose failure ended it
	Next     string        `json:"next"`
	Outcomes []outcomeJSON `json:"outcomes"`
	Events   []eventJSON   `json:"events"`
}

type outcomeJSON struct {
	Recipe   tuner.Key           `json:"recipe"`
	Verdict  tuner.Verdict       `json:"verdict"`
	Why      string              `json:"why"`
	Baseline judge.BaselineState `json:"baseline"`
	Accuracy judge.AccuracyState `json:"accuracy"`
	Warnings []string            `json:"warnings"`
	Points   []pointJSON         `json:"points"`

	Against tuner.Key       `json:"against"` // the control's recipe; empty for one measured alone
	Added   []tuner.PointID `json:"added"`
	Lost    []tuner.PointID `json:"lost"`
}

type pointJSON struct {
	ID        tuner.PointID      `json:"id"`
	Partner   tuner.PointID      `json:"partner"` // the point of the candidate
	Rounds    int                `json:"rounds"`
	Gain      *policies.Fraction `json:"gain"`
	Low       *policies.Fraction `json:"low"`
	High      *policies.Fraction `json:"high"`
	Guards    string             `json:"guards"`
	Control   tuner.Metrics      `json:"control"`
	Candidate tuner.Metrics      `json:"candidate"`
}

type eventJSON struct {
	At    time.Time   `json:"at"`
	State store.State `json:"state"`
	Text  string      `json:"text"`
}

// NewEvidenceJSON fills in every key of an attempt and its evidence.
func NewEvidenceJSON(e store.Evidence) EvidenceJSON {
	a := e.Attempt
	out := EvidenceJSON{AttemptJSON: NewAttemptJSON(a.Summary()), Base: a.Base, Next: Next(a), Outcomes: []outcomeJSON{}, Events: []eventJSON{}}
	if a.Ending != nil {
		out.Log = a.Ending.Log
	}
	if c := a.Latest(); c != nil {
		out.Diff = c.Diff
		for _, o := range c.Trials {
			outcome := newOutcomeJSON(o, a.Subject(o.Key))
			outcome.Warnings = List(warnings(a, e.Jobs, o.Key))
			out.Outcomes = append(out.Outcomes, outcome)
		}
	}
	for _, event := range e.Events {
		out.Events = append(out.Events, eventJSON{event.At.UTC(), event.State, event.Text})
	}
	return out
}

func newOutcomeJSON(o store.Trial, s *store.Subject) outcomeJSON {
	out := outcomeJSON{Recipe: o.Key, Accuracy: judge.AccuracyUnchecked, Points: []pointJSON{}}
	out.Added, out.Lost = tuner.IDs(o.Pairing.Added), tuner.IDs(o.Pairing.Lost)
	switch {
	case o.Control.Recipe != nil:
		out.Against = o.Control.Recipe.Key
	case !o.Alone:
		out.Against = o.Key
	}
	if s != nil {
		out.Baseline = s.Baseline.State
	}
	if o.Accuracy != nil {
		out.Accuracy = o.Accuracy.State
	}
	if o.Judgement == nil {
		return out
	}
	if o.Settled() {
		out.Verdict, out.Why = o.Judgement.Verdict, o.Judgement.Why
	}
	for _, r := range o.Judgement.Points {
		p := pointJSON{ID: r.Point.ID(), Partner: r.Of(tuner.Candidate).Point.ID(), Rounds: r.Rounds, Guards: guards(r), Control: Object(r.Control), Candidate: Object(r.Candidate)}
		if r.Gain != nil {
			p.Gain, p.Low, p.High = &r.Gain.Value, r.Gain.Low, r.Gain.High
		}
		out.Points = append(out.Points, p)
	}
	return out
}
