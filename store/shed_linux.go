package store

import (
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// Shed unmaps the pages of the file that reads have touched. They stay in the
// kernel's cache, but no longer count toward the size of a process that would
// otherwise grow with the file.
func (s *Store) Shed() {
	// The mapping is read-only, and cannot move while a transaction is open. Failing costs only memory.
	_ = s.db.View(func(tx *bolt.Tx) error {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, s.db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		return nil
	})
}
