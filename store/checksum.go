package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	bolt "go.etcd.io/bbolt"
)

// A record is its JSON, a line feed, and in hexadecimal the CRC-32C of its key and that JSON.
// The format version alone has none, so that every release can read it.
const checksumSize = 1 + 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, text []byte) []byte {
	return fmt.Appendf(nil, "\n%08x", crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, text))
}

// seal returns the record of some JSON.
func seal(key, text []byte) []byte { return append(bytes.Clone(text), checksum(key, text)...) }

var errChecksum = errors.New("it does not match its checksum")

// unseal returns the JSON of a record.
func unseal(key, record []byte) ([]byte, error) {
	end := len(record) - checksumSize
	if end < 0 || !bytes.Equal(record[end:], checksum(key, record[:end])) {
		return nil, errChecksum
	}
	return record[:end], nil
}

// eachRecord visits everything but the format version.
func (tx *Tx) eachRecord(visit func(b *bolt.Bucket, key, record []byte) error) error {
	return tx.bolt.ForEach(func(name []byte, b *bolt.Bucket) error {
		return b.ForEach(func(key, record []byte) error {
			if bucket(name) == metaBucket && bytes.Equal(key, versionKey) {
				return nil
			}
			if err := visit(b, key, record); err != nil {
				return fmt.Errorf("a record of %s: %w", name, err)
			}
			return nil
		})
	})
}

// Verify checks every record, and returns how many there are.
func (s *Store) Verify() (records int, err error) {
	err = s.View(func(tx *Tx) (err error) {
		records, err = tx.verify()
		return err
	})
	return records, err
}

func (tx *Tx) verify() (records int, err error) {
	sealed := tx.version() > 1 // the copy that is kept before a migration is not
	err = tx.eachRecord(func(_ *bolt.Bucket, key, record []byte) (err error) {
		if records++; sealed {
			_, err = unseal(key, record)
		} else if !json.Valid(record) {
			err = errors.New("it is not JSON")
		}
		return err
	})
	if err != nil {
		err = damaged(tx.bolt.DB().Path(), err)
	}
	return records, err
}
