//go:build !linux

package store

// Shed does nothing here; on Linux it unmaps the pages that reads have touched.
func (s *Store) Shed() {}
