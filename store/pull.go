package store

import (
	"time"

	"nightjar/tuner"
)

// Pull is an attempt's pull request and branch. It is saved before either exists.
type Pull struct {
	Number int             `json:"number,omitempty"`
	URL    string          `json:"url,omitempty"`
	State  tuner.PullState `json:"state,omitempty"` // as last seen
	Branch string          `json:"branch"`
	// Theirs marks the pull request of a check. Nightjar only comments on it.
	Theirs bool `json:"theirs,omitempty"`

	Base    tuner.Commit `json:"base,omitempty"`    // the newest base commit that the branch is to hold
	Synced  time.Time    `json:"synced,omitzero"`   // when Base last moved
	Head    tuner.Commit `json:"head,omitempty"`    // what the branch is to be; a check's pinned head
	Built   string       `json:"built,omitempty"`   // a digest of what Head was built from
	Pushed  tuner.Commit `json:"pushed,omitempty"`  // the last commit that Nightjar saw arrive
	Foreign tuner.Commit `json:"foreign,omitempty"` // someone else's commit on the branch

	Wanted tuner.PullState `json:"wanted,omitempty"` // the state to ask for
	Asked  tuner.PullState `json:"asked,omitempty"`  // the state last asked for
	Told   string          `json:"told,omitempty"`   // a digest of the text that the forge has

	Style Style  `json:"style,omitzero"`
	Sweep *Sweep `json:"sweep,omitempty"`
}

// Style is how the repository wants pull requests written.
type Style struct {
	Chinese    bool `json:"chinese,omitempty"`
	Disclosure bool `json:"disclosure,omitempty"`
}

// Sweep is the repository's own sweep of a pull request.
type Sweep struct {
	Label    string       `json:"label"`
	Labelled bool         `json:"labelled,omitempty"` // Nightjar may have put the label on, and has not taken it off
	Removed  bool         `json:"removed,omitempty"`  // a person took it off
	Head     tuner.Commit `json:"head"`
	Night    NightID      `json:"night"`
	Reserved Spend        `json:"reserved,omitzero"`
	Charged  Spend        `json:"charged,omitzero"`

	State   tuner.JobState `json:"state"` // empty until the label is on
	Run     string         `json:"run,omitempty"`
	Links   []tuner.Link   `json:"links,omitempty"`
	Passed  bool           `json:"passed,omitempty"`
	Problem string         `json:"problem,omitempty"` // what keeps an ended sweep from passing
	Reuse   string         `json:"reuse,omitempty"`   // the command that publishes it at merge
}
