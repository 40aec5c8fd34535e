package store

import (
	"iter"
	"time"
)

// Housekeeping records how far the digest and retention have come.
type Housekeeping struct {
	// Digested is the newest night whose digest has been sent or given up.
	Digested NightID `json:"digested,omitempty"`
	// Doubted are the nights whose digests may not have arrived, and which the next one therefore covers.
	Doubted []NightID `json:"doubted,omitempty"`
	// The job files of every attempt up to Purged are gone, but for those in Spared.
	Purged ID   `json:"swept,omitempty"`
	Spared []ID `json:"spared,omitempty"`
	// Tidied is when the clone last dropped what no attempt needs.
	Tidied time.Time `json:"tidied,omitzero"`
}

var housekeepingKey = []byte("housekeeping")

// Housekeeping returns the record.
func (tx *Tx) Housekeeping() Housekeeping {
	h, _ := get[Housekeeping](tx, metaBucket, housekeepingKey)
	return h
}

// Housekeep changes the record.
func (tx *Tx) Housekeep(change func(*Housekeeping)) {
	h := tx.Housekeeping()
	change(&h)
	put(tx, metaBucket, housekeepingKey, h)
}

// SummariesAfter walks the attempts above an ID, oldest first.
func (tx *Tx) SummariesAfter(id ID) iter.Seq[Summary] {
	return values[Summary](tx, summaryBucket, nil, ascending, int(id))
}

// NightsAfter walks the nights above an ID, oldest first.
func (tx *Tx) NightsAfter(id NightID) iter.Seq[*Night] {
	return values[*Night](tx, nightsBucket, nil, ascending, int(id))
}
