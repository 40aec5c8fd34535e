package store

import (
	"time"

	"nightjar/tuner"
)

// Memory is what outlasts the attempts on one recipe.
type Memory struct {
	Attempted time.Time               `json:"attempted,omitzero"`
	Noise     map[string]tuner.Noise  `json:"noise,omitempty"`  // by hardware
	Timing    map[string]tuner.Timing `json:"timing,omitempty"` // by hardware
	Ledger    *Ledger                 `json:"ledger,omitempty"`
	Losses    []Loss                  `json:"losses,omitempty"`
	Win       *tuner.Win              `json:"win,omitempty"` // its latest proven flag change
}

// Ledger is what the merged recipe last measured. It holds only for as long as
// the recipe keeps its fingerprint.
type Ledger struct {
	Fingerprint string              `json:"fingerprint"`
	Rows        []tuner.OfficialRow `json:"rows"`
}

// Loss is a change or a search that led to no merge.
type Loss struct {
	Fingerprint string       `json:"fingerprint"`
	Change      tuner.Change `json:"change,omitzero"`
	Search      string       `json:"search,omitempty"` // a digest of the knobs searched
	Reason      Reason       `json:"reason"`
	Attempt     ID           `json:"attempt"`
	// Judged is set if the change had rounds and did not pass them.
	Judged bool `json:"judged,omitempty"`
	// Until is when it may be proposed again; zero for when the recipe changes.
	Until time.Time `json:"until,omitzero"`
}

// Memory returns what is remembered of a recipe, which may be nothing.
func (tx *Tx) Memory(key tuner.Key) Memory {
	m, _ := get[Memory](tx, memoryBucket, []byte(key))
	return m
}

// Remember changes what is remembered of a recipe.
func (tx *Tx) Remember(key tuner.Key, change func(*Memory)) {
	m := tx.Memory(key)
	if m.Noise == nil {
		m.Noise = map[string]tuner.Noise{}
	}
	if m.Timing == nil {
		m.Timing = map[string]tuner.Timing{}
	}
	change(&m)
	put(tx, memoryBucket, []byte(key), m)
}
