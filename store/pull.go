package store

import (
	"time"

	"nightjar/tuner"
)

// PullStage is what Nightjar wants of a pull request.
type PullStage string

// The stages. One of Nightjar's goes from drafted, through sweeping where the repository
// has a sweep of its own, to ready; and back to drafted if its change must be measured again.
const (
	PullDrafted  PullStage = "drafted"  // the change is unproven, or waits for a person
	PullSweeping PullStage = "sweeping" // the repository's sweep must bear the verdict out
	PullReady    PullStage = "ready"
	PullRetiring PullStage = "retiring" // it is being closed, for another to take its place
	PullWatched  PullStage = "watched"  // someone else's, on which Nightjar only comments
)

// Pull is an attempt's pull request and branch. It is saved before either exists.
type Pull struct {
	Stage  PullStage       `json:"stage"`
	Number int             `json:"number,omitempty"`
	URL    string          `json:"url,omitempty"`
	State  tuner.PullState `json:"state,omitempty"` // as last seen
	Branch string          `json:"branch"`
	Fork   bool            `json:"fork,omitempty"`

	Base    tuner.Commit `json:"base,omitempty"`    // the newest base commit that the branch is to hold
	Synced  time.Time    `json:"synced,omitzero"`   // when Base last moved
	Head    tuner.Commit `json:"head,omitempty"`    // what the branch is to be
	Built   string       `json:"built,omitempty"`   // a digest of what Head was built from
	Pushed  tuner.Commit `json:"pushed,omitempty"`  // the last commit that Nightjar saw arrive
	Foreign tuner.Commit `json:"foreign,omitempty"` // someone else's commit on the branch

	Asked tuner.PullState `json:"asked,omitempty"` // the state last asked for
	Sent  string          `json:"sent,omitempty"`  // a digest of the text that the forge has

	Retired string `json:"retired,omitempty"` // why it is retiring

	Style Style  `json:"style,omitzero"`
	Sweep *Sweep `json:"sweep,omitempty"`
}

// Ours reports whether Nightjar may push to the branch.
func (p *Pull) Ours() bool { return p.Stage != PullWatched && p.Foreign == "" }

// Made reports whether a commit is one that Nightjar has pushed, or is about to.
func (p *Pull) Made(commit tuner.Commit) bool { return commit == p.Head || commit == p.Pushed }

// Copy returns a value that later changes to p leave as it is.
func (p *Pull) Copy() Pull {
	c := *p
	if p.Sweep != nil {
		c.Sweep = new(*p.Sweep)
	}
	return c
}

// Style is how the repository wants pull requests written.
type Style struct {
	Chinese    bool `json:"chinese,omitempty"`
	Disclosure bool `json:"disclosure,omitempty"`
}

// SweepState is how far the repository's own sweep has come.
type SweepState string

// The states, in their usual order. A failed sweep that a person reruns goes through them again.
const (
	SweepAwaited SweepState = "awaited" // no run has been seen
	SweepQueued  SweepState = "queued"
	SweepRunning SweepState = "running"
	SweepPassed  SweepState = "passed"
	SweepFailed  SweepState = "failed"
	SweepLapsed  SweepState = "lapsed" // the branch has moved on, and needs another
)

// LabelState is where the label that starts a sweep stands.
type LabelState string

// The states. Adding and removing are saved first, so that after a crash
// neither is taken for a person's doing.
const (
	LabelAdding   LabelState = "adding"
	LabelOn       LabelState = "on"
	LabelRemoving LabelState = "removing"
	LabelOff      LabelState = "off"
	LabelWithheld LabelState = "withheld" // only a person may put it on: one took it off, or the cap cannot pay
)

// Sweep is the repository's own sweep of a pull request.
type Sweep struct {
	State     SweepState   `json:"state"`
	Label     string       `json:"label"`
	Labelling LabelState   `json:"labelling"`
	Head      tuner.Commit `json:"head"`
	Night     NightID      `json:"night"`
	Reserved  Spend        `json:"reserved,omitzero"`
	Charged   Spend        `json:"charged,omitzero"`

	Run     string       `json:"run,omitempty"`
	Links   []tuner.Link `json:"links,omitempty"`
	Problem string       `json:"problem,omitempty"` // why it failed
	Reuse   string       `json:"reuse,omitempty"`   // the command that publishes it at merge
}

// UnderWay reports whether the sweep has a run that has not ended.
func (s *Sweep) UnderWay() bool { return s.State == SweepQueued || s.State == SweepRunning }

// Labelled reports whether there is a sweep whose label may be on.
func (s *Sweep) Labelled() bool {
	return s != nil && s.Labelling != LabelOff && s.Labelling != LabelWithheld
}

// Unpaid reports whether there is a sweep that still holds a reservation.
func (s *Sweep) Unpaid() bool { return s != nil && s.Reserved != Spend{} }
