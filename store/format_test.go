package store_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"nightjar/internal/test/storetest"
	"nightjar/store"
	"nightjar/tuner"
)

// versionOne is never made again once it has been released.
const versionOne = "testdata/version-1.db.gz"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unpack(t *testing.T, name string) string {
	t.Helper()
	packed, err := os.ReadFile(name)
	check(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	data, err := io.ReadAll(r)
	path := filepath.Join(t.TempDir(), "nightjar.db")
	check(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
	return path
}

// within reports whether all that one JSON value holds is in another too.
func within(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		whole, ok := whole.(map[string]any)
		for key, value := range part {
			ok = ok && within(value, whole[key])
		}
		return ok
	case []any:
		whole, ok := whole.([]any)
		return ok && slices.EqualFunc(part, whole, within)
	default:
		return reflect.DeepEqual(part, whole)
	}
}

func TestAStoreOfVersionOneOpensWhole(t *testing.T) {
	number := func(key []byte) int { return int(binary.BigEndian.Uint64(key)) }
	readers := map[string]func(tx *store.Tx, key []byte) any{
		"attempts":  func(tx *store.Tx, key []byte) any { return storetest.AsVersion1(t, tx.Attempt(store.ID(number(key)))) },
		"summaries": func(tx *store.Tx, key []byte) any { s, _ := tx.Summary(store.ID(number(key))); return s },
		"live":      func(tx *store.Tx, _ []byte) any { return tx.Live()[0] },
		"jobs":      func(tx *store.Tx, key []byte) any { return tx.Jobs(store.ID(number(key)))[number(key[8:])-1] },
		"events":    func(tx *store.Tx, key []byte) any { return tx.Events(store.ID(number(key)), number(key[8:])-1)[0] },
		"nights":    func(tx *store.Tx, key []byte) any { return tx.Night(store.NightID(number(key))) },
		"memory":    func(tx *store.Tx, key []byte) any { return tx.Memory(tuner.Key(key)) },
	}
	raw, err := bolt.Open(unpack(t, versionOne), 0o600, nil)
	check(t, err)
	defer raw.Close()
	s, err := store.Open(unpack(t, versionOne))
	check(t, err)
	defer s.Close()
	for bucket, read := range readers {
		records := 0
		check(t, raw.View(func(old *bolt.Tx) error {
			return old.Bucket([]byte(bucket)).ForEach(func(key, saved []byte) error {
				records++
				return s.View(func(tx *store.Tx) error {
					var was, is any
					now, err := json.Marshal(read(tx, key))
					if err = errors.Join(err, json.Unmarshal(saved, &was), json.Unmarshal(now, &is)); err == nil && !within(was, is) {
						t.Errorf("a record of %s was\n%s\nand now reads\n%s", bucket, saved, now)
					}
					return err
				})
			})
		}))
		if records == 0 {
			t.Errorf("the sample has no %s", bucket)
		}
	}
	check(t, s.View(func(tx *store.Tx) error {
		if on, night := tx.AttemptsOn("a"), tx.Control().Night; !slices.Equal(on, []store.ID{3, 2, 1}) || night != 3 {
			t.Errorf("the recipe has attempts %v, and night %d is under way", on, night)
		}
		return nil
	}))
}

func TestAStoreOfVersionOneGainsItsWorth(t *testing.T) {
	s, err := store.Open(unpack(t, versionOne))
	check(t, err)
	defer s.Close()
	worth, err := store.NewRecords(s).Worth()
	check(t, err)
	if len(worth) != 1 || worth[0].Merged != 1 || worth[0].Spent <= 3 || math.Abs(float64(worth[0].Gain())-0.1) > 0.001 {
		t.Errorf("got %+v, want one merged gain of 10%%, for the cost of all three attempts", worth)
	}
}

func TestAStoreOfVersionOneLosesItsCredentials(t *testing.T) {
	path := unpack(t, versionOne)
	raw, err := bolt.Open(path, 0o600, nil)
	check(t, err)
	check(t, raw.Update(func(tx *bolt.Tx) error {
		events := tx.Bucket([]byte("events"))
		key, _ := events.Cursor().First()
		return events.Put(key, []byte(`{"text":"it ran HF_TOKEN=made-up-value ./bench.sh"}`))
	}))
	check(t, raw.Close())
	s, err := store.Open(path)
	check(t, err)
	defer s.Close()
	events, err := store.Read(s, func(tx *store.Tx) []store.Event { return tx.Events(1, 0) })
	check(t, err)
	if got := events[0].Text; got != "it ran HF_TOKEN=[redacted] ./bench.sh" {
		t.Errorf("the event reads %q", got)
	}
}

func TestASpoiltHeadPageLosesNothing(t *testing.T) {
	for page := range 2 {
		path := filepath.Join(t.TempDir(), "nightjar.db")
		s, err := store.Open(path)
		check(t, err)
		check(t, s.Update(func(tx *store.Tx) error {
			tx.Housekeep(func(h *store.Housekeeping) { h.Digested = 7 })
			return nil
		}))
		check(t, s.Close())
		data, err := os.ReadFile(path)
		check(t, err)
		data[page*os.Getpagesize()+40] ^= 1
		check(t, os.WriteFile(path, data, 0o600))
		s, err = store.Open(path)
		check(t, err)
		got, err := store.Read(s, (*store.Tx).Housekeeping)
		check(t, errors.Join(err, s.Close()))
		if got.Digested != 7 {
			t.Errorf("with page %d spoilt, the last write is gone", page)
		}
	}
}
