package soak

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// largestDisk keeps a slip from filling a file system that others use.
const largestDisk = 1 << 30

// stateDir returns a folder for the daemon, on the file system that -disk names.
func stateDir(t *testing.T) string {
	if *disk == "" {
		return t.TempDir()
	}
	var stat syscall.Statfs_t
	if err := syscall.Statfs(*disk, &stat); err != nil || stat.Blocks*uint64(stat.Bsize) > largestDisk {
		t.Fatalf("-disk %s must be a file system of its own, of at most 1 GiB (%v)", *disk, err)
	}
	dir, err := os.MkdirTemp(*disk, "soak") //nolint:usetesting // it must be on that file system
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// fillDisk leaves a few blocks at most, so that writes fail part of the way.
func (w *world) fillDisk() (free func()) {
	f, err := os.Create(filepath.Join(w.State, "filler"))
	w.must(err)
	defer f.Close()
	size, chunk := 0, make([]byte, mib)
	for n := 0; err == nil; size += n {
		n, err = f.Write(chunk)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		w.t.Fatal(err)
	}
	w.must(f.Truncate(int64(size - w.pick(8)*4096)))
	return func() { w.must(os.Remove(f.Name())) }
}
