package official

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nightjar/internal/atomicfile"
)

// evidence keeps responses in a folder, if it has one. A file's time is when it
// was last received.
type evidence struct {
	dir string
	now func() time.Time
}

// keep stores data under a name made from its hash, so that a response is kept
// once and never overwritten by a later one.
func (e evidence) keep(name string, data []byte) (string, error) {
	if e.dir == "" {
		return "", nil
	}
	sum := sha256.Sum256(data)
	path := filepath.Join(e.dir, fmt.Sprintf("%x-%s", sum[:6], name))
	_, err := os.Stat(path)
	if err != nil {
		err = atomicfile.Write(path, data)
	}
	if err == nil {
		err = os.Chtimes(path, time.Time{}, e.now())
	}
	if err != nil {
		return "", fmt.Errorf("keeping the official results: %w", err)
	}
	return path, nil
}

// Prune deletes the responses last received before a time, but for some.
func (e evidence) Prune(before time.Time, except []string) error {
	entries, err := os.ReadDir(e.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(e.dir, entry.Name())
		if info, gone := entry.Info(); gone == nil && info.ModTime().Before(before) && !slices.Contains(except, path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
