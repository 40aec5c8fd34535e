package agent

import (
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// Records answers questions from the store alone, without waiting for the loop.
type Records struct {
	store Store
}

// NewRecords returns the records in a store.
func NewRecords(s Store) Records { return Records{s} }

// Query picks attempts.
type Query struct {
	Recipe tuner.Key `json:"recipe,omitempty"`
	Before store.ID  `json:"before,omitempty"` // only older ones
	// Limit bounds the finished attempts listed; 0 lists all. Unfinished ones
	// are listed regardless, unless Recipe or Before is set.
	Limit int `json:"limit,omitempty"`
}

// Attempts lists attempts, oldest first.
func (r Records) Attempts(q Query) (list []store.Summary, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		ids := tx.AttemptsBefore(q.Before)
		if q.Recipe != "" {
			ids = slices.Values(slices.DeleteFunc(tx.AttemptsOn(q.Recipe), func(id store.ID) bool { return q.Before > 0 && id >= q.Before }))
		}
		var oldest store.ID
		for id := range ids {
			if q.Limit > 0 && len(list) >= q.Limit {
				break
			}
			if s, ok := tx.Summary(id); ok {
				list, oldest = append(list, s), id
			}
		}
		for _, id := range slices.Backward(tx.Live()) {
			if s, ok := tx.Summary(id); ok && id < oldest && q.Recipe == "" && q.Before == 0 {
				list = append(list, s)
			}
		}
		return nil
	})
	slices.Reverse(list)
	return list, err
}

// Attempt returns an attempt by its ID, or the newest on a recipe by its key.
func (r Records) Attempt(ref string) (e store.Evidence, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		if n, err := strconv.Atoi(strings.TrimPrefix(ref, "#")); err == nil {
			e.Attempt = tx.Attempt(store.ID(n))
		}
		if ids := tx.AttemptsOn(tuner.Key(ref)); e.Attempt == nil && len(ids) > 0 {
			// A newer attempt that yielded to an open one is not the one meant.
			id := ids[0]
			if i := slices.IndexFunc(ids, func(id store.ID) bool { s, _ := tx.Summary(id); return !s.State.Finished() }); i >= 0 {
				id = ids[i]
			}
			e.Attempt = tx.Attempt(id)
		}
		if e.Attempt == nil {
			return input.Errorf("%q is neither an attempt's ID nor a recipe with an attempt; 'nightjar status' lists them", ref)
		}
		e.Jobs, e.Events = tx.Jobs(e.Attempt.ID), tx.Events(e.Attempt.ID, 0)
		return nil
	})
	return e, err
}

// NightReport is a night with its attempts.
type NightReport struct {
	Paused   bool            `json:"paused"`
	Night    *store.Night    `json:"night"` // nil before the first
	Attempts []store.Summary `json:"attempts"`
	Events   []store.Event   `json:"events"`
	// Running reports whether a job that the night paid for has yet to end.
	Running bool `json:"running"`
}

// Night reports on a night, or the newest if id is 0, with its attempts' events
// after a sequence number. A negative one asks for none.
func (r Records) Night(id store.NightID, after int) (n NightReport, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		n.Paused, n.Night = tx.Control().Paused, tx.Night(id)
		if id == 0 {
			for night := range tx.Nights() {
				n.Night = night
				break
			}
		}
		if n.Night == nil {
			return nil
		}
		n.Running = n.Night.Reserved.Measurements > 0
		for _, id := range n.Night.Attempts {
			if s, ok := tx.Summary(id); ok {
				n.Attempts = append(n.Attempts, s)
			}
			if after >= 0 {
				n.Events = append(n.Events, tx.Events(id, after)...)
			}
		}
		return nil
	})
	slices.SortFunc(n.Events, func(a, b store.Event) int { return a.Seq - b.Seq })
	return n, err
}
