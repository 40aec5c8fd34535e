package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFlippedDigitIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nightjar.db")
	s, err := Open(path)
	must(t, err)
	must(t, s.Update(func(tx *Tx) error { tx.PutAttempt(&Attempt{Cost: 123456}); return nil }))
	if records, err := s.Verify(); err != nil || records != 3 {
		t.Fatalf("a sound store has %d records: %v", records, err)
	}
	must(t, s.Close())
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("123456"), []byte("123457")), 0o600))
	s, err = Open(path)
	must(t, err)
	defer s.Close()
	_, verifying := s.Verify()
	_, reading := Read(s, func(tx *Tx) *Attempt { return tx.Attempt(1) })
	for _, err := range []error{verifying, reading, s.KeepCopy()} {
		if !errors.Is(err, errChecksum) || !errors.Is(err, errDamaged) {
			t.Errorf("got %v, want a damaged store", err)
		}
	}
}
