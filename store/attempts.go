package store

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"nightjar/tuner"
)

// Attempt returns an attempt, or nil.
func (tx *Tx) Attempt(id ID) *Attempt {
	a, _ := get[*Attempt](tx, attemptsBucket, number(id))
	return a
}

// PutAttempt saves an attempt, and gives a new one its ID.
func (tx *Tx) PutAttempt(a *Attempt) {
	if a.ID == 0 {
		a.ID = ID(tx.next(attemptsBucket))
	}
	key := number(a.ID)
	put(tx, attemptsBucket, key, a)
	was, _ := tx.Summary(a.ID)
	is := a.Summary()
	tx.tally(was, is)
	put(tx, summaryBucket, key, is)
	for _, recipe := range a.Recipes() {
		put(tx, byRecipeBucket, append(recipePrefix(recipe), key...), a.ID)
	}
	if a.Live() {
		put(tx, liveBucket, key, a.ID)
	} else {
		tx.delete(liveBucket, key)
	}
}

// DeleteAttempt forgets an attempt with its jobs and events.
func (tx *Tx) DeleteAttempt(id ID) {
	key := number(id)
	if s, ok := tx.Summary(id); ok {
		for _, recipe := range s.Recipes {
			tx.delete(byRecipeBucket, append(recipePrefix(recipe), key...))
		}
	}
	for _, b := range []bucket{attemptsBucket, summaryBucket, liveBucket, jobsBucket, eventsBucket} {
		tx.deleteUnder(b, key)
	}
}

func recipePrefix(key tuner.Key) []byte { return append([]byte(key), 0) }

// Summary returns the summary of one attempt.
func (tx *Tx) Summary(id ID) (Summary, bool) { return get[Summary](tx, summaryBucket, number(id)) }

// Summaries walks every attempt, newest first.
func (tx *Tx) Summaries() iter.Seq[Summary] {
	return values[Summary](tx, summaryBucket, nil, descending, 0)
}

// Live lists the attempts that still need steps, oldest first.
func (tx *Tx) Live() []ID {
	ids := under[ID](tx, liveBucket, nil)
	for _, id := range ids {
		if tx.bucket(attemptsBucket).Get(number(id)) == nil {
			tx.fail(damaged(tx.bolt.DB().Path(), fmt.Errorf("attempt %d is live, and has no record", id)))
		}
	}
	return ids
}

// LiveAttempts returns the attempts that Live lists.
func (tx *Tx) LiveAttempts() (attempts []*Attempt) {
	for _, id := range tx.Live() {
		if a := tx.Attempt(id); a != nil {
			attempts = append(attempts, a)
		}
	}
	return attempts
}

// AttemptsOn lists the attempts on a recipe, newest first.
func (tx *Tx) AttemptsOn(key tuner.Key) []ID {
	ids := slices.DeleteFunc(under[ID](tx, byRecipeBucket, recipePrefix(key)), func(id ID) bool {
		return tx.bucket(summaryBucket).Get(number(id)) == nil
	})
	slices.Reverse(ids)
	return ids
}

// Event is one line of an attempt's log.
type Event struct {
	Seq     int       `json:"seq"` // rises through the whole store
	Attempt ID        `json:"attempt"`
	At      time.Time `json:"at"`
	State   State     `json:"state"`
	Text    string    `json:"text"`
}

// AddEvent appends to an attempt's log.
func (tx *Tx) AddEvent(e Event) {
	e.Seq = tx.next(eventsBucket)
	put(tx, eventsBucket, append(number(e.Attempt), number(e.Seq)...), e)
}

// Events returns an attempt's log after a sequence number.
func (tx *Tx) Events(id ID, after int) []Event {
	return slices.Collect(values[Event](tx, eventsBucket, number(id), ascending, after))
}

// LastEvent returns the newest sequence number of any event.
func (tx *Tx) LastEvent() int { return int(tx.bucket(eventsBucket).Sequence()) }
