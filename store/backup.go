package store

import (
	"errors"
	"fmt"
	"os"

	"nightjar/internal/atomicfile"
)

const copySuffix = ".bak"

// Backup writes a consistent copy of the store. It replaces an earlier backup
// at that path, and nothing else.
func (s *Store) Backup(path string) error {
	if _, err := os.Stat(path); err == nil {
		if err := inspect(path, len(migrations)+1); err != nil {
			return fmt.Errorf("%s exists and is not an earlier backup; name another file", path)
		}
	}
	return s.copyTo(path)
}

// KeepCopy renews the backup that lies beside the file, and that the message
// about a damaged store points to.
func (s *Store) KeepCopy() error {
	path := s.db.Path() + copySuffix
	return errors.Join(atomicfile.RemoveDrafts(path), s.copyTo(path))
}

// keptCopy names the backup beside a store, with its time, or returns "".
func keptCopy(path string) string {
	info, err := os.Stat(path + copySuffix)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s (of %s)", path+copySuffix, info.ModTime().Format("2006-01-02 15:04 MST"))
}

// copyTo reads every record first, so that a damaged store never replaces a good copy.
func (s *Store) copyTo(path string) error {
	return s.View(func(tx *Tx) error {
		if _, err := tx.verify(); err != nil {
			return err
		}
		return atomicfile.WriteFrom(path, tx.bolt)
	})
}
