package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"

	"nightjar/internal/redact"
)

// Tx is one transaction. Its methods return no errors: the first one is kept,
// and fails the View or Update as a whole.
type Tx struct {
	bolt *bolt.Tx
	err  error
}

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

func (tx *Tx) bucket(b bucket) *bolt.Bucket { return tx.bolt.Bucket([]byte(b)) }

func (tx *Tx) next(b bucket) int {
	n, err := tx.bucket(b).NextSequence()
	tx.fail(err)
	return int(n)
}

func (tx *Tx) delete(b bucket, key []byte) { tx.fail(tx.bucket(b).Delete(key)) }

func number[N ~int](n N) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func put[T any](tx *Tx, b bucket, key []byte, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		tx.fail(fmt.Errorf("saving a record of %s: %w", b, err))
		return
	}
	data = redact.JSON(data) // a job takes its recipe's credentials from the commit
	tx.fail(tx.bucket(b).Put(key, seal(key, data)))
}

func decode[T any](tx *Tx, b bucket, key, record []byte) (value T, ok bool) {
	if record == nil {
		return value, false
	}
	text, err := unseal(key, record)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		tx.fail(damaged(tx.bolt.DB().Path(), fmt.Errorf("a record of %s: %w", b, err)))
		return value, false
	}
	return value, true
}

func get[T any](tx *Tx, b bucket, key []byte) (T, bool) {
	return decode[T](tx, b, key, tx.bucket(b).Get(key))
}

// order is the direction of a walk.
type order int

const (
	ascending order = iota
	descending
)

// walk yields the records whose keys have a prefix, with the rest of each key. If
// that rest is a number, the walk can begin past one; with 0 it leaves none out.
func (tx *Tx) walk(b bucket, prefix []byte, o order, past int) iter.Seq2[[]byte, []byte] {
	return func(yield func(rest, data []byte) bool) {
		c := tx.bucket(b).Cursor()
		seek := func(n int) (key, data []byte) { return c.Seek(slices.Concat(prefix, number(n))) }
		var key, data []byte
		step := c.Next
		switch {
		case o == descending:
			step = c.Prev
			// Unsigned, -1 is the greatest number.
			if above, _ := seek(cmp.Or(past, -1)); above == nil {
				key, data = c.Last()
			} else {
				key, data = c.Prev()
			}
		case past > 0:
			key, data = seek(past + 1)
		default:
			key, data = c.Seek(prefix)
		}
		for key != nil && bytes.HasPrefix(key, prefix) && yield(key[len(prefix):], data) {
			key, data = step()
		}
	}
}

// values decodes a walk. It ends at a record that cannot be read.
func values[T any](tx *Tx, b bucket, prefix []byte, o order, past int) iter.Seq[T] {
	return func(yield func(T) bool) {
		for rest, data := range tx.walk(b, prefix, o, past) {
			if v, ok := decode[T](tx, b, slices.Concat(prefix, rest), data); !ok || !yield(v) {
				return
			}
		}
	}
}

// under lists, in order, the records whose keys have a prefix.
func under[T any](tx *Tx, b bucket, prefix []byte) []T {
	return slices.Collect(values[T](tx, b, prefix, ascending, 0))
}

func (tx *Tx) deleteUnder(b bucket, prefix []byte) {
	c := tx.bucket(b).Cursor()
	for k, _ := c.Seek(prefix); k != nil && bytes.HasPrefix(k, prefix) && tx.err == nil; k, _ = c.Seek(prefix) {
		tx.fail(c.Delete())
	}
}

// Err returns the first error of the transaction so far.
func (tx *Tx) Err() error { return tx.err }

// Reader is a store that can only be read.
type Reader interface {
	View(func(*Tx) error) error
}

// Read returns what a function finds in one consistent state.
func Read[T any](r Reader, read func(*Tx) T) (found T, err error) {
	err = r.View(func(tx *Tx) error {
		found = read(tx)
		return nil
	})
	return found, err
}
