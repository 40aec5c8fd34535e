package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"nightjar/internal/bug"
	"nightjar/tuner"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// filled returns the path of a closed store of n attempts, each with a job and an event.
func filled(t *testing.T, n int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nightjar.db")
	s, err := Open(path)
	must(t, err)
	must(t, s.Update(func(tx *Tx) error {
		for i := range n {
			a := &Attempt{Kind: KindChange, Keys: []tuner.Key{tuner.Key(fmt.Sprint("recipe-", i%3))}, State: Proposed}
			tx.PutAttempt(a)
			tx.PutJob(a.ID, &Job{Seq: 1})
			tx.AddEvent(Event{Attempt: a.ID, Text: fmt.Sprint("event of ", a.ID)})
		}
		return nil
	}))
	must(t, s.Close())
	return path
}

func mustOpen(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// readAll reads every attempt with its evidence, and counts them.
func readAll(s *Store) (n int, err error) {
	err = s.View(func(tx *Tx) error {
		for summary := range tx.Summaries() {
			tx.Attempt(summary.ID)
			tx.Jobs(summary.ID)
			tx.Events(summary.ID, 0)
			n++
		}
		tx.Live()
		return nil
	})
	return n, err
}

func TestEachAttemptKeepsItsOwnEventsAndJobs(t *testing.T) {
	s := mustOpen(t, filled(t, 300))
	must(t, s.Update(func(tx *Tx) error {
		tx.AddEvent(Event{Attempt: 256, Text: "later"})
		tx.DeleteAttempt(1)
		return nil
	}))
	must(t, s.View(func(tx *Tx) error {
		events := tx.Events(256, 0)
		if len(events) != 2 || events[0].Text != "event of 256" || len(tx.Events(256, events[0].Seq)) != 1 || len(tx.Jobs(256)) != 1 {
			t.Errorf("attempt 256 has events %v and %d jobs", events, len(tx.Jobs(256)))
		}
		on := tx.AttemptsOn("recipe-0")
		if tx.Attempt(1) != nil || len(tx.Events(1, 0))+len(tx.Jobs(1)) > 0 || slices.Contains(tx.Live(), 1) || len(on) != 99 || on[0] != 298 {
			t.Errorf("after deleting attempt 1, its recipe has %v", on)
		}
		return nil
	}))
}

func TestTheRoomOfDeletedAttemptsIsReused(t *testing.T) {
	s := mustOpen(t, filled(t, 0))
	var sizes []int64
	for range 20 {
		a := &Attempt{Keys: []tuner.Key{tuner.Key(strings.Repeat("k", 20_000))}}
		must(t, s.Update(func(tx *Tx) error { tx.PutAttempt(a); return nil }))
		must(t, s.Update(func(tx *Tx) error { tx.DeleteAttempt(a.ID); sizes = append(sizes, tx.bolt.Size()); return nil }))
	}
	if sizes[19] > 2*sizes[2] {
		t.Errorf("the file grew through %v", sizes)
	}
}

func TestAFailedUpdateWritesNothing(t *testing.T) {
	s := mustOpen(t, filled(t, 2))
	refusal := errors.New("refused")
	err := s.Update(func(tx *Tx) error { tx.PutAttempt(&Attempt{}); return refusal })
	if n, _ := readAll(s); !errors.Is(err, refusal) || n != 2 {
		t.Errorf("%d attempts after %v", n, err)
	}
}

func TestALockedStoreGivesAMessage(t *testing.T) {
	path := filled(t, 1)
	mustOpen(t, path)
	if _, err := Open(path); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), path) {
		t.Errorf("the second Open: %v", err)
	}
}

func TestAPanicInATransactionIsABugAndNoDamage(t *testing.T) {
	s := mustOpen(t, filled(t, 3))
	var unmade map[ID]bool
	for name, use := range map[string]func(*Tx) error{
		"a nil map":    func(*Tx) error { unmade[1] = true; return nil },
		"a nil record": func(tx *Tx) error { return errors.New(string(tx.Attempt(99).State)) },
		"a library":    func(*Tx) error { return errors.New(strings.Repeat("-", len(unmade)-1)) },
		"within bbolt's own loop": func(tx *Tx) error {
			return tx.bucket(attemptsBucket).ForEach(func(_, _ []byte) error { panic("a mistake") })
		},
	} {
		for _, transact := range []func(func(*Tx) error) error{s.View, s.Update} {
			err := bug.Catch(func() error { return transact(use) })
			if errors.Is(err, errDamaged) || !strings.Contains(bug.Stack(err), t.Name()+".func") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if n, err := readAll(s); n != 3 || err != nil {
		t.Errorf("afterwards the store has %d attempts: %v", n, err)
	}
}

func TestADiskWithoutLocksIsNoDamage(t *testing.T) {
	if err := unopened("store", syscall.ENOLCK); errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "local disk") {
		t.Error(err)
	}
}

func renameRecipes(tx *Tx) error {
	for _, id := range tx.Live() {
		a := tx.Attempt(id)
		a.Keys = []tuner.Key{"renamed"}
		tx.PutAttempt(a)
	}
	return nil
}

func TestAMigrationRunsOnceAndKeepsTheOldFile(t *testing.T) {
	path, runs := filled(t, 3), 0
	steps := append(slices.Clone(migrations), func(tx *Tx) error { runs++; return renameRecipes(tx) })
	for range 2 {
		s, err := open(path, steps)
		must(t, err)
		must(t, s.View(func(tx *Tx) error {
			if on := tx.AttemptsOn("renamed"); len(on) != 3 || runs != 1 {
				t.Errorf("%d runs migrated %v", runs, on)
			}
			return nil
		}))
		must(t, s.Close())
	}
	if n, err := readAll(mustOpen(t, fmt.Sprintf("%s.v%d", path, len(steps)))); n != 3 || err != nil {
		t.Errorf("the copy of the old file has %d attempts: %v", n, err)
	}

	before := contents(t, path)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "use a newer Nightjar") {
		t.Errorf("opening a newer file: %v", err)
	}
	if !bytes.Equal(before, contents(t, path)) {
		t.Error("the newer file was touched")
	}
}

func TestAFailedMigrationLeavesTheOldFormat(t *testing.T) {
	path := filled(t, 3)
	if _, err := open(path, append(slices.Clone(migrations), renameRecipes, func(*Tx) error { return errors.New("no room") })); err == nil {
		t.Fatal("the migration passed")
	}
	must(t, mustOpen(t, path).View(func(tx *Tx) error {
		if on := tx.AttemptsOn("renamed"); len(on) > 0 {
			t.Errorf("half a migration was kept: %v", on)
		}
		return nil
	}))
}

func TestBackupReplacesOnlyABackup(t *testing.T) {
	path := filled(t, 5)
	s := mustOpen(t, path)
	backup, notes := filepath.Join(t.TempDir(), "backup.db"), filepath.Join(t.TempDir(), "notes.txt")
	must(t, errors.Join(s.Backup(backup), s.Backup(backup), os.WriteFile(notes, []byte("mine"), 0o600)))
	if n, err := readAll(mustOpen(t, backup)); n != 5 || err != nil {
		t.Errorf("the backup has %d attempts: %v", n, err)
	}
	for _, target := range []string{notes, path, filepath.Dir(notes), filepath.Join(notes, "deeper")} {
		before, _ := os.ReadFile(target)
		err := s.Backup(target)
		if after, _ := os.ReadFile(target); err == nil || !bytes.Equal(before, after) {
			t.Errorf("a backup to %s: %v", target, err)
		}
	}
}

func TestADamagedStoreNamesItsCopyAndNeverReplacesIt(t *testing.T) {
	path := filled(t, 5)
	s := mustOpen(t, path)
	must(t, errors.Join(s.KeepCopy(), s.Close()))
	must(t, os.WriteFile(path, bytes.ReplaceAll(contents(t, path), []byte(`"token":`), []byte("\x00token\x00:")), 0o600))
	s = mustOpen(t, path)
	if err := s.KeepCopy(); !errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "copy "+path+".bak (of ") {
		t.Errorf("copying a damaged store: %v", err)
	}
	must(t, errors.Join(s.Close(), os.Remove(path)))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "is missing; copy "+path+".bak") {
		t.Errorf("opening a store that is gone: %v", err)
	}
	must(t, os.Rename(path+".bak", path))
	if n, err := readAll(mustOpen(t, path)); n != 5 || err != nil {
		t.Errorf("the copy has %d attempts: %v", n, err)
	}
}

func TestADamagedStoreIsRefusedUntouched(t *testing.T) {
	whole := contents(t, filled(t, 200))
	page := os.Getpagesize()
	for name, data := range map[string][]byte{
		"empty":                      {},
		"text":                       []byte("repo: .\n"),
		"zeros":                      make([]byte, len(whole)),
		"one page":                   whole[:page],
		"only its heads":             whole[:2*page],
		"cut short":                  whole[:10*page+17],
		"only zeros after its heads": append(bytes.Clone(whole[:2*page]), make([]byte, len(whole)-2*page)...),
	} {
		path := filepath.Join(t.TempDir(), "nightjar.db")
		must(t, os.WriteFile(path, data, 0o600))
		if _, err := Open(path); !errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "nightjar backup") {
			t.Errorf("%s: %v", name, err)
		}
		if !bytes.Equal(data, contents(t, path)) {
			t.Errorf("%s: the file was touched", name)
		}
	}
}

func TestASpoiltPageGivesAnErrorOrLosesNothing(t *testing.T) {
	// A spoilt head page looks like a commit that a power cut tore, and bbolt
	// goes back to the one before. So the last commit here is an empty one.
	source := filled(t, 60)
	last := mustOpen(t, source)
	must(t, errors.Join(last.Update(func(*Tx) error { return nil }), last.Close()))
	whole := contents(t, source)
	page, random, noticed := os.Getpagesize(), rand.NewChaCha8([32]byte{1}), 0
	for at := 0; at < len(whole); at += page {
		for _, skip := range []int{0, 16, 200} { // the page's header, its index, its records
			data := bytes.Clone(whole)
			_, _ = random.Read(data[at+skip : at+page]) // it cannot fail
			path := filepath.Join(t.TempDir(), "nightjar.db")
			must(t, os.WriteFile(path, data, 0o600))
			n := 0
			s, err := Open(path)
			if err == nil {
				if n, err = readAll(s); err == nil {
					err = s.Update(renameRecipes)
				}
				s.Close()
			}
			if errors.Is(err, errDamaged) {
				noticed++
			} else if err != nil || n != 60 {
				t.Errorf("page %d spoilt from byte %d: %d of 60 attempts, and error %v", at/page, skip, n, err)
			}
		}
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}
