// Package atomicfile replaces a file all at once: a reader, or a process that
// starts after a crash, finds the old contents or the new. The file is its owner's alone.
package atomicfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Write replaces a file so that it outlasts a power cut, and makes its folder if need be.
func Write(path string, data []byte) error {
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); err != nil {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		syncDir(filepath.Dir(dir))
	}
	return WriteFrom(path, bytes.NewReader(data))
}

// WriteFrom is Write for contents too large to hold, and a folder that exists.
func WriteFrom(path string, contents io.WriterTo) error {
	if err := replace(path, contents, (*os.File).Sync); err != nil {
		return err
	}
	syncDir(filepath.Dir(path))
	return nil
}

// WriteUnsynced does not wait for the disk, so a power cut may tear the file. Its folder must exist.
func WriteUnsynced(path string, data []byte) error {
	return replace(path, bytes.NewReader(data), func(*os.File) error { return nil })
}

// RemoveDrafts deletes what interrupted writes of a file left beside it. Nobody may be writing it.
func RemoveDrafts(path string) error {
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix(path)) {
			err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(path), entry.Name())))
		}
	}
	return err
}

func draftPrefix(path string) string { return "." + filepath.Base(path) + ".new-" }

func replace(path string, contents io.WriterTo, sync func(*os.File) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix(path))
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)}
	}
	_, err = contents.WriteTo(draft)
	if err = errors.Join(err, sync(draft), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		os.Remove(draft.Name())
	}
	return err
}

// syncDir reports nothing: the file is in place, and some file systems cannot sync a folder.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
