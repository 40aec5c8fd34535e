package store

import (
	"maps"
	"slices"
	"time"

	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
	"nightjar/tuner/stat"
)

// Memory is what outlasts the attempts on one recipe.
type Memory struct {
	Attempted time.Time              `json:"attempted,omitzero"`
	Noise     map[string]stat.Noise  `json:"noise,omitempty"`  // by hardware
	Timing    map[string]cost.Timing `json:"timing,omitempty"` // by hardware
	Ledger    *Ledger                `json:"ledger,omitempty"`
	Losses    []Loss                 `json:"losses,omitempty"`
	Win       *knobs.Win             `json:"win,omitempty"`  // its latest proven flag change
	Idle      []knobs.Idle           `json:"idle,omitempty"` // what its latest search found to do nothing
	// Regression is what its latest bisection found.
	Regression *Regression `json:"regression,omitempty"`
}

// Ledger is what the merged recipe last measured. It holds only for as long as
// the recipe keeps its fingerprint.
type Ledger struct {
	Fingerprint string              `json:"fingerprint"`
	Rows        []tuner.OfficialRow `json:"rows"`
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
		m.Noise = map[string]stat.Noise{}
	}
	if m.Timing == nil {
		m.Timing = map[string]cost.Timing{}
	}
	change(&m)
	put(tx, memoryBucket, []byte(key), m)
}

// Memories returns what is remembered of some recipes.
func Memories(r Reader, keys []tuner.Key) (map[tuner.Key]Memory, error) {
	return Read(r, func(tx *Tx) map[tuner.Key]Memory {
		memories := make(map[tuner.Key]Memory, len(keys))
		for _, key := range keys {
			memories[key] = tx.Memory(key)
		}
		return memories
	})
}

// Wins lists the latest proven change of each recipe that has one.
func Wins(memories map[tuner.Key]Memory) (wins []knobs.Win) {
	for _, key := range slices.Sorted(maps.Keys(memories)) {
		if w := memories[key].Win; w != nil {
			wins = append(wins, *w)
		}
	}
	return wins
}

// IdleKnobs lists, by image, the knobs that the recipes' searches found to do nothing.
func IdleKnobs(memories map[tuner.Key]Memory) map[string][]knobs.Idle {
	byImage := map[string][]knobs.Idle{}
	for _, m := range memories {
		for _, idle := range m.Idle {
			byImage[idle.Image] = append(byImage[idle.Image], idle)
		}
	}
	return byImage
}

// LedgerOf returns the ledger as a baseline for a recipe. It has no rows if the recipe has changed since.
func (m Memory) LedgerOf(r tuner.Recipe) tuner.Official {
	o := tuner.Official{Source: tuner.LedgerSource}
	if m.Ledger != nil && m.Ledger.Fingerprint == r.Fingerprint {
		o.Rows = m.Ledger.Rows
	}
	return o
}
