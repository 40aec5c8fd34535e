package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"nightjar/tuner"
)

// Filter picks attempts. A zero field picks all.
type Filter struct {
	Recipe tuner.Key
	State  State
	Reason Reason
	Before ID // only older ones
}

// Find walks the attempts that pass a filter, newest first.
func (tx *Tx) Find(f Filter) iter.Seq[Summary] {
	records := tx.walk(summaryBucket, nil, descending, int(f.Before))
	if f.Recipe != "" {
		records = tx.walk(byRecipeBucket, recipePrefix(f.Recipe), descending, int(f.Before))
	}
	state, reason := []byte(`"state":"`+f.State), []byte(`"reason":"`+f.Reason)
	return func(yield func(Summary) bool) {
		for key, data := range records {
			if f.Recipe != "" {
				data = tx.bucket(summaryBucket).Get(key)
			}
			// Searching the bytes first spares decoding most of a large store.
			if !bytes.Contains(data, state) || f.Reason != "" && !bytes.Contains(data, reason) {
				continue
			}
			s, ok := decode[Summary](tx, summaryBucket, key, data)
			passes := (f.State == "" || s.State == f.State) && (f.Reason == "" || s.Reason == f.Reason)
			if !ok || passes && !yield(s) {
				return
			}
		}
	}
}

// NightsBefore walks the nights below one, or all if it is 0, newest first.
func (tx *Tx) NightsBefore(id NightID) iter.Seq[*Night] {
	return values[*Night](tx, nightsBucket, nil, descending, int(id))
}

// LastAttempt returns the newest ID that has been given out.
func (tx *Tx) LastAttempt() ID { return ID(tx.bucket(attemptsBucket).Sequence()) }

// RecipeSummary is what a list shows of a recipe.
type RecipeSummary struct {
	Key      tuner.Key
	Attempts int
	Latest   Summary
}

// Recipes walks, in order, the wanted recipes with an attempt whose keys sort after one.
func (tx *Tx) Recipes(after tuner.Key, wanted func(tuner.Key) bool) iter.Seq[RecipeSummary] {
	const suffix = 1 + 8 // NUL and an attempt
	return func(yield func(RecipeSummary) bool) {
		c := tx.bucket(byRecipeBucket).Cursor()
		for k, _ := c.Seek(append([]byte(after), 1)); len(k) > suffix; {
			r := RecipeSummary{Key: tuner.Key(k[:len(k)-suffix])}
			var latest ID
			for prefix := recipePrefix(r.Key); len(k) > suffix && bytes.HasPrefix(k, prefix); k, _ = c.Next() {
				r.Attempts++
				latest = ID(binary.BigEndian.Uint64(k[len(k)-8:]))
			}
			if r.Attempts == 0 {
				tx.fail(damaged(tx.bolt.DB().Path(), fmt.Errorf("a key of %s names no attempt", byRecipeBucket)))
				return
			}
			if !wanted(r.Key) {
				continue
			}
			var ok bool
			if r.Latest, ok = tx.Summary(latest); ok && !yield(r) {
				return
			}
		}
	}
}
