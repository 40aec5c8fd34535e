package store

import (
	"fmt"
	"strconv"
)

// bucket names a table of the file.
type bucket string

// Numbers in keys are eight bytes, big-endian.
const (
	metaBucket     bucket = "meta"      // "version", "control", "housekeeping" and "worth/" with a recipe key
	attemptsBucket bucket = "attempts"  // attempt → Attempt
	summaryBucket  bucket = "summaries" // attempt → Summary
	liveBucket     bucket = "live"      // attempt, while it needs steps
	byRecipeBucket bucket = "by-recipe" // recipe key, NUL, attempt
	jobsBucket     bucket = "jobs"      // attempt, sequence → Job
	eventsBucket   bucket = "events"    // attempt, sequence → Event
	nightsBucket   bucket = "nights"    // night → Night
	memoryBucket   bucket = "memory"    // recipe key → Memory
	requestsBucket bucket = "requests"  // request → Request, until it is answered
	answeredBucket bucket = "answered"  // request → time, for those that can arrive twice
)

var buckets = []bucket{
	metaBucket, attemptsBucket, summaryBucket, liveBucket, byRecipeBucket, jobsBucket,
	eventsBucket, nightsBucket, memoryBucket, requestsBucket, answeredBucket,
}

// migration rewrites a store from one format version to the next.
type migration func(*Tx) error

// migrations[i] leads from version i+1, so the current version is one more
// than their number.
var migrations = []migration{fromVersion1}

var versionKey = []byte("version")

func (tx *Tx) initialise(version int) error {
	for _, b := range buckets {
		if _, err := tx.bolt.CreateBucket([]byte(b)); err != nil {
			return err
		}
	}
	return tx.setVersion(version)
}

func (tx *Tx) setVersion(version int) error {
	return tx.bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(version)))
}

// version returns 0 for a file that is not Nightjar's.
func (tx *Tx) version() int {
	meta := tx.bolt.Bucket([]byte(metaBucket))
	if meta == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(meta.Get(versionKey)))
	return version
}

// migrate keeps a copy of the file as it was, then runs every outstanding step
// in one transaction.
func (s *Store) migrate(steps []migration) error {
	var from int
	if err := s.View(func(tx *Tx) error { from = tx.version(); return nil }); err != nil || from > len(steps) {
		return err
	}
	if err := s.Backup(fmt.Sprintf("%s.v%d", s.db.Path(), from)); err != nil {
		return err
	}
	return s.Update(func(tx *Tx) error {
		for i, step := range steps[from-1:] {
			if err := step(tx); err != nil {
				return fmt.Errorf("migrating %s from format version %d: %w", s.db.Path(), from+i, err)
			}
		}
		return tx.setVersion(len(steps) + 1)
	})
}
