package agent

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// Records answers questions from the store alone, without waiting for the loop.
type Records struct {
	store Store
}

// Query picks attempts.
type Query struct {
	Recipe tuner.Key    `json:"recipe,omitempty"`
	State  store.State  `json:"state,omitempty"`
	Reason store.Reason `json:"reason,omitempty"`
	Before store.ID     `json:"before,omitempty"` // only older ones
	Limit  int          `json:"limit,omitempty"`  // the newest so many; 0 lists all
	// Unfinished adds the unfinished attempts that Limit would leave out.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Attempts lists attempts, oldest first.
func (r Records) Attempts(q Query) (list []store.Summary, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		for s := range tx.Find(store.Filter{Recipe: q.Recipe, State: q.State, Reason: q.Reason, Before: q.Before}) {
			if list = append(list, s); len(list) == q.Limit {
				break
			}
		}
		if !q.Unfinished || len(list) == 0 {
			return nil
		}
		oldest := list[len(list)-1].ID
		for _, s := range slices.Backward(unfinished(tx)) {
			if s.ID < oldest {
				list = append(list, s)
			}
		}
		return nil
	})
	slices.Reverse(list)
	return list, err
}

func summaries(tx *store.Tx, ids []store.ID) (list []store.Summary) {
	for _, id := range ids {
		if s, ok := tx.Summary(id); ok {
			list = append(list, s)
		}
	}
	return list
}

func unfinished(tx *store.Tx) []store.Summary {
	return slices.DeleteFunc(summaries(tx, tx.Live()), func(s store.Summary) bool { return s.State.Finished() })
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
		n.Attempts = summaries(tx, n.Night.Attempts)
		for _, id := range n.Night.Attempts {
			if after >= 0 {
				n.Events = append(n.Events, tx.Events(id, after)...)
			}
		}
		return nil
	})
	slices.SortFunc(n.Events, func(a, b store.Event) int { return a.Seq - b.Seq })
	return n, err
}

// Nights lists the newest nights below an ID, or of all if that is 0, newest first.
func (r Records) Nights(before store.NightID, limit int) (list []NightReport, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		for night := range tx.NightsBefore(before) {
			list = append(list, NightReport{Night: night, Attempts: summaries(tx, night.Attempts), Running: night.Reserved.Measurements > 0})
			if len(list) == limit {
				break
			}
		}
		return nil
	})
	return list, err
}

// Overview is where things stand.
type Overview struct {
	Paused bool
	// Night is the one that people mean by last night: a retry in the morning
	// begins a night of its own, and does not displace it. It is nil before the first.
	Night *store.Night
	// Attempts are those of Night and of any since, and all unfinished ones, oldest first.
	Attempts []store.Summary
	Total    int // attempts ever made
}

// Overview reports on last night, and on whatever is unfinished.
func (r Records) Overview() (o Overview, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		var recent []*store.Night
		for night := range tx.Nights() {
			if len(recent) > 0 && recent[0].Started.Sub(night.Started) > 24*time.Hour {
				break
			}
			if recent = append(recent, night); night.Proposes {
				break
			}
		}
		var ids []store.ID
		for _, night := range recent {
			if ids = append(ids, night.Attempts...); o.Night == nil || night.Proposes {
				o.Night = night
			}
		}
		for _, s := range unfinished(tx) {
			ids = append(ids, s.ID)
		}
		slices.Sort(ids)
		o.Paused, o.Attempts, o.Total = tx.Control().Paused, summaries(tx, slices.Compact(ids)), int(tx.LastAttempt())
		return nil
	})
	return o, err
}

// Recipes lists, by key, the recipes that have had an attempt: at most limit of
// those that sort after one key and contain some text in any letter case.
func (r Records) Recipes(after tuner.Key, containing string, limit int) (list []store.RecipeSummary, err error) {
	containing = strings.ToLower(containing)
	err = r.store.View(func(tx *store.Tx) error {
		for recipe := range tx.Recipes(after, func(key tuner.Key) bool { return strings.Contains(strings.ToLower(string(key)), containing) }) {
			if list = append(list, recipe); len(list) == limit {
				break
			}
		}
		return nil
	})
	return list, err
}

// Ledger returns what a merged recipe last measured, or the zero value.
func (r Records) Ledger(key tuner.Key) (ledger store.Ledger, err error) {
	err = r.store.View(func(tx *store.Tx) error {
		if l := tx.Memory(key).Ledger; l != nil {
			ledger = *l
		}
		return nil
	})
	return ledger, err
}

// Paused reports whether nights are paused.
func (r Records) Paused() (paused bool, err error) {
	err = r.store.View(func(tx *store.Tx) error { paused = tx.Control().Paused; return nil })
	return paused, err
}
