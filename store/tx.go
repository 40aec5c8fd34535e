package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"

	bolt "go.etcd.io/bbolt"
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
	tx.fail(tx.bucket(b).Put(key, data))
}

func decode[T any](tx *Tx, b bucket, data []byte) (value T, ok bool) {
	if data == nil {
		return value, false
	}
	if err := json.Unmarshal(data, &value); err != nil {
		tx.fail(damaged(tx.bolt.DB().Path(), fmt.Errorf("a record of %s: %w", b, err)))
		return value, false
	}
	return value, true
}

func get[T any](tx *Tx, b bucket, key []byte) (T, bool) {
	return decode[T](tx, b, tx.bucket(b).Get(key))
}

// under lists, in order, the records whose keys have a prefix and are not before from.
func under[T any](tx *Tx, b bucket, prefix, from []byte) []T {
	var values []T
	c := tx.bucket(b).Cursor()
	for k, data := c.Seek(append(bytes.Clone(prefix), from...)); k != nil && bytes.HasPrefix(k, prefix); k, data = c.Next() {
		if v, ok := decode[T](tx, b, data); ok {
			values = append(values, v)
		}
	}
	return values
}

// newestFirst walks a bucket whose keys are numbers.
func newestFirst[T any](tx *Tx, b bucket) iter.Seq[T] {
	return func(yield func(T) bool) {
		c := tx.bucket(b).Cursor()
		for k, data := c.Last(); k != nil; k, data = c.Prev() {
			if v, ok := decode[T](tx, b, data); !ok || !yield(v) {
				return
			}
		}
	}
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
