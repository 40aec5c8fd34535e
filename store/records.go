package store

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// Records answers questions from the store alone, without waiting for the loop.
type Records struct {
	reader Reader
}

// NewRecords returns the records of a store.
func NewRecords(r Reader) Records { return Records{r} }

// Query picks attempts.
type Query struct {
	Recipe tuner.Key `json:"recipe,omitempty"`
	State  State     `json:"state,omitempty"`
	Reason Reason    `json:"reason,omitempty"`
	Before ID        `json:"before,omitempty"` // only older ones
	Limit  int       `json:"limit,omitempty"`  // the newest so many; 0 lists all
	// Unfinished adds the unfinished attempts that Limit would leave out.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Attempts lists attempts, oldest first.
func (r Records) Attempts(q Query) (list []Summary, err error) {
	err = r.reader.View(func(tx *Tx) error {
		for s := range tx.Find(Filter{Recipe: q.Recipe, State: q.State, Reason: q.Reason, Before: q.Before}) {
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

// SummariesOf returns the summaries of some attempts.
func (tx *Tx) SummariesOf(ids []ID) (list []Summary) {
	for _, id := range ids {
		if s, ok := tx.Summary(id); ok {
			list = append(list, s)
		}
	}
	return list
}

func unfinished(tx *Tx) []Summary {
	return slices.DeleteFunc(tx.SummariesOf(tx.Live()), func(s Summary) bool { return s.State.Finished() })
}

// Unfinished lists the unfinished attempts, oldest first.
func (r Records) Unfinished() ([]Summary, error) { return Read(r.reader, unfinished) }

// Standing lists, oldest first, the attempts that outlast their night: the unfinished
// ones, and those that a drift closed and that still await a decision.
func (tx *Tx) Standing() (ids []ID) {
	for _, s := range unfinished(tx) {
		ids = append(ids, s.ID)
	}
	for s := range tx.Find(Filter{State: Closed, Reason: ReasonBaselineDrift}) {
		if s.Awaits != "" && !tx.triedAgain(s) {
			ids = append(ids, s.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// triedAgain reports whether a later attempt has taken up the same question.
func (tx *Tx) triedAgain(s Summary) bool {
	if len(s.Recipes) == 0 {
		return false
	}
	for id := range values[ID](tx, byRecipeBucket, recipePrefix(s.Recipes[0]), ascending, int(s.ID)) {
		later, _ := tx.Summary(id)
		if later.Kind == s.Kind && (s.Kind == KindSearch || s.Kind != KindCheck && later.Change.String() == s.Change.String()) {
			return true
		}
	}
	return false
}

// Attempt returns an attempt by its ID, or the newest on a recipe by its key.
func (r Records) Attempt(ref string) (e Evidence, err error) {
	err = r.reader.View(func(tx *Tx) error {
		if n, err := strconv.Atoi(strings.TrimPrefix(ref, "#")); err == nil {
			e.Attempt = tx.Attempt(ID(n))
		}
		if ids := tx.AttemptsOn(tuner.Key(ref)); e.Attempt == nil && len(ids) > 0 {
			// A newer attempt that yielded to an open one is not the one meant.
			id := ids[0]
			if i := slices.IndexFunc(ids, func(id ID) bool { s, _ := tx.Summary(id); return !s.State.Finished() }); i >= 0 {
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
	Paused   bool      `json:"paused"`
	Night    *Night    `json:"night"` // nil before the first
	Attempts []Summary `json:"attempts"`
	Events   []Event   `json:"events"`
	// Running reports whether a job that the night paid for has yet to end.
	Running bool `json:"running"`
}

// Night reports on a night, or the newest if id is 0, with its attempts' events
// after a sequence number. A negative one asks for none.
func (r Records) Night(id NightID, after int) (n NightReport, err error) {
	err = r.reader.View(func(tx *Tx) error {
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
		n.Attempts = tx.SummariesOf(n.Night.Attempts)
		for _, id := range n.Night.Attempts {
			if after >= 0 {
				n.Events = append(n.Events, tx.Events(id, after)...)
			}
		}
		return nil
	})
	slices.SortFunc(n.Events, func(a, b Event) int { return a.Seq - b.Seq })
	return n, err
}

// Nights lists the newest nights below an ID, or of all if that is 0, newest first.
func (r Records) Nights(before NightID, limit int) (list []NightReport, err error) {
	err = r.reader.View(func(tx *Tx) error {
		for night := range tx.NightsBefore(before) {
			list = append(list, NightReport{Night: night, Attempts: tx.SummariesOf(night.Attempts), Running: night.Reserved.Measurements > 0})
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
	Night *Night
	// Attempts are those of Night and of any since, and all that are still standing, oldest first.
	Attempts []Summary
	Total    int // attempts ever made
}

// Overview reports on last night, and on whatever is unfinished or awaits a decision.
func (r Records) Overview() (o Overview, err error) {
	err = r.reader.View(func(tx *Tx) error {
		var recent []*Night
		for night := range tx.Nights() {
			if len(recent) > 0 && recent[0].Started.Sub(night.Started) > 24*time.Hour {
				break
			}
			if recent = append(recent, night); night.Proposes {
				break
			}
		}
		var ids []ID
		for _, night := range recent {
			if ids = append(ids, night.Attempts...); o.Night == nil || night.Proposes {
				o.Night = night
			}
		}
		ids = append(ids, tx.Standing()...)
		slices.Sort(ids)
		o.Paused, o.Attempts, o.Total = tx.Control().Paused, tx.SummariesOf(slices.Compact(ids)), int(tx.LastAttempt())
		return nil
	})
	return o, err
}

// Recipes lists, by key, the recipes that have had an attempt: at most limit of
// those that sort after one key and contain some text in any letter case.
func (r Records) Recipes(after tuner.Key, containing string, limit int) (list []RecipeSummary, err error) {
	containing = strings.ToLower(containing)
	err = r.reader.View(func(tx *Tx) error {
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
func (r Records) Ledger(key tuner.Key) (ledger Ledger, err error) {
	err = r.reader.View(func(tx *Tx) error {
		if l := tx.Memory(key).Ledger; l != nil {
			ledger = *l
		}
		return nil
	})
	return ledger, err
}

// Paused reports whether nights are paused.
func (r Records) Paused() (paused bool, err error) {
	err = r.reader.View(func(tx *Tx) error { paused = tx.Control().Paused; return nil })
	return paused, err
}
