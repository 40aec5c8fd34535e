// Package store keeps Nightjar's state in one bbolt file: attempts with their
// jobs and events, nights, requests, and what is remembered of each recipe.
//
// Records are JSON. Whatever one Update writes is durable as a whole or not at
// all. Logs and checkouts live beside the file, never in it.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked means that another process holds the store.
var ErrLocked = errors.New("another process holds the store")

// lockWait is short because the holder is usually a daemon that will not let go.
const lockWait = 150 * time.Millisecond

// Store is an open state file. It is safe for concurrent use.
type Store struct {
	db      *bolt.DB
	written atomic.Bool
}

// Open opens the file, and creates or migrates it as needed. A file that is
// damaged, or from a newer version, is refused untouched; so is the lack of one beside its copy.
func Open(path string) (*Store, error) {
	return open(path, migrations)
}

func open(path string, steps []migration) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if kept := keptCopy(path); kept != "" {
			return nil, fmt.Errorf("%s is missing; copy %s in its place, or move that away too to start afresh", path, kept)
		}
		if err := create(path, len(steps)+1); err != nil {
			return nil, err
		}
	}
	if err := inspect(path, len(steps)+1); err != nil {
		return nil, err
	}
	s, err := openFile(path, false)
	if err != nil {
		return nil, err
	}
	if err := s.migrate(steps); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func openFile(path string, readOnly bool) (*Store, error) {
	s := &Store{}
	err := guard(path, func() (err error) {
		s.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, ReadOnly: readOnly})
		return err
	})
	if err != nil {
		return nil, unopened(path, err)
	}
	return s, nil
}

// unopened calls a file damaged only if the fault is not the system's.
func unopened(path string, err error) error {
	_, named := errors.AsType[*fs.PathError](err)
	_, bare := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s: %w", path, ErrLocked)
	case named, errors.Is(err, errDamaged):
		return err
	case bare: // from flock or mmap
		return fmt.Errorf("cannot lock or map %s: %w; keep the state on a local disk, and check ulimit -v", path, err)
	default:
		return damaged(path, err)
	}
}

// create builds the file under another name, so that a crash never leaves a
// half-made store that looks like a damaged one.
func create(path string, version int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fresh := filepath.Join(dir, "store")
	s, err := openFile(fresh, false)
	if err != nil {
		return err
	}
	if err := errors.Join(s.Update(func(tx *Tx) error { return tx.initialise(version) }), s.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace a store that another process has just made.
	if err := os.Link(fresh, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return os.Rename(fresh, path)
	}
	return nil
}

// inspect reads the file without the right to write it.
func inspect(path string, newest int) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return damaged(path, errors.New("it is empty"))
	}
	s, err := openFile(path, true)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.View(func(tx *Tx) error {
		if info, err := os.Stat(path); err == nil && tx.bolt.Size() > info.Size() {
			return damaged(path, errors.New("it is cut short"))
		}
		version := tx.version()
		switch {
		case version == 0:
			return damaged(path, errors.New("it has no format version"))
		case version > newest:
			return fmt.Errorf("%s has format version %d, and this Nightjar reads up to %d; the file is untouched, so use a newer Nightjar", path, version, newest)
		}
		return nil
	})
}

var errDamaged = errors.New("the store is damaged")

func damaged(path string, cause error) error {
	if kept := keptCopy(path); kept != "" {
		return fmt.Errorf("%s: %w (%w); copy %s or a file made by 'nightjar backup' over it, or move both away to start afresh", path, errDamaged, cause, kept)
	}
	return fmt.Errorf("%s: %w (%w); copy a file made by 'nightjar backup' over it, or move it away to start afresh", path, errDamaged, cause)
}

// guard turns what a bad page raises into an error: a memory fault, or a panic
// of bbolt's own. Any other panic is a bug, and passes through.
func guard(path string, do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		if _, fault := value.(interface{ Addr() uintptr }); !fault && !raisedByBolt() {
			panic(value)
		}
		err = damaged(path, fmt.Errorf("%v", value))
	}()
	return do()
}

// raisedByBolt reports whether the panic under way began in bbolt, or in a library
// that bbolt called. It is for a deferred function, which runs on top of the panic's stack.
func raisedByBolt() bool {
	const skipped = 3 // runtime.Callers, this function and the deferred one
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipped, callers)])
	for {
		frame, more := frames.Next()
		switch name := frame.Function; {
		case strings.HasPrefix(name, "go.etcd.io/bbolt"):
			return true
		case strings.HasPrefix(name, "nightjar/"), !more:
			return false
		}
	}
}

// Close releases the file. bbolt has two head pages, and takes a spoilt one for a torn
// write: it falls back on the commit before. After an empty commit both lead to the same records.
func (s *Store) Close() error {
	if s.written.Swap(false) {
		_ = guard(s.db.Path(), func() error { // on a full disk the file is whole without it
			return s.db.Update(func(*bolt.Tx) error { return nil })
		})
	}
	return s.db.Close()
}

// View reads one consistent state.
func (s *Store) View(read func(*Tx) error) error {
	return guard(s.db.Path(), func() error { return s.db.View(within(read)) })
}

// Update writes all that write does, or nothing if it or any record fails.
func (s *Store) Update(write func(*Tx) error) error {
	err := guard(s.db.Path(), func() error { return s.db.Update(within(write)) })
	if err == nil {
		s.written.Store(true)
	}
	return err
}

func within(use func(*Tx) error) func(*bolt.Tx) error {
	return func(b *bolt.Tx) (err error) {
		tx := &Tx{bolt: b}
		defer func() {
			// A record that cannot be read comes back as nil, and may trip its reader.
			if errors.Is(tx.err, errDamaged) {
				_ = recover()
			}
			err = cmp.Or(tx.err, err)
		}()
		return use(tx)
	}
}
