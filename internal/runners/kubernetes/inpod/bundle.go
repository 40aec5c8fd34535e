// Package inpod is the part of the Kubernetes runner that works inside a pod, and
// the two formats in which the daemon talks to it. A job goes in as a bundle, which
// the pod mounts. Each launch's log and result come out on its container's output.
package inpod

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"nightjar/internal/runners/jobdir"
)

// Bundle is all that a pod needs of a job.
type Bundle struct {
	Spec     jobdir.Spec       // with its Recipes
	Sides    map[string]Side   // by jobdir.Side
	Contents map[string][]byte // by digest, so that what the arms share travels once
}

// Side is what the launches of one arm at one commit need.
type Side struct {
	Files []File
	// Deployed says that serve is the image's own command, and runs where the container starts.
	Deployed bool
}

// File is a file or a symbolic link of a checkout.
type File struct {
	Path   string
	Mode   fs.FileMode
	Digest string
}

// MaxFiles bounds the bytes of a bundle's files before they are compressed.
const MaxFiles = 256 << 20

// ErrTooLarge is the error of a bundle that passes a limit.
var ErrTooLarge = errors.New("the job's files are too large to send to a pod")

// Add adds the files at or under some paths of a checkout, and returns their list.
func (b *Bundle) Add(checkout string, paths ...string) (files []File, err error) {
	size := int64(0)
	add := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if size += info.Size(); size > MaxFiles {
			return ErrTooLarge
		}
		content, err := read(filepath.Join(checkout, name), info.Mode())
		digest := fmt.Sprintf("%x", sha256.Sum256(content))
		b.Contents[digest] = content
		files = append(files, File{name, info.Mode(), digest})
		return err
	}
	for _, top := range paths {
		if err := fs.WalkDir(os.DirFS(checkout), top, add); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func read(name string, mode fs.FileMode) ([]byte, error) {
	if mode.IsRegular() {
		return os.ReadFile(name)
	}
	target, err := os.Readlink(name)
	return []byte(target), err
}

// Encode returns the bundle as a pod reads it.
func (b *Bundle) Encode() ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zipper).Encode(b), zipper.Close())
	return packed.Bytes(), err
}

// Part names the file that holds one piece of an encoded bundle.
func Part(index int) string { return fmt.Sprintf("part-%03d", index) }

// open reads the bundle whose parts are in a folder.
func open(dir string) (b Bundle, err error) {
	var parts []io.Reader
	for {
		data, err := os.ReadFile(filepath.Join(dir, Part(len(parts))))
		if errors.Is(err, fs.ErrNotExist) && len(parts) > 0 {
			break
		} else if err != nil {
			return b, err
		}
		parts = append(parts, bytes.NewReader(data))
	}
	unzipped, err := gzip.NewReader(io.MultiReader(parts...))
	if err != nil {
		return b, err
	}
	// An older image must not measure a job of which it understands only a part.
	decoder := json.NewDecoder(unzipped)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&b); err != nil {
		return b, fmt.Errorf("the job cannot be read (%w); runner.kubernetes.image must be of the daemon's version", err)
	}
	return b, nil
}

// unpack writes a checkout.
func (b *Bundle) unpack(files []File, checkout string) error {
	if err := os.MkdirAll(checkout, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(checkout)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range files {
		if err := root.MkdirAll(path.Dir(f.Path), 0o755); err != nil {
			return err
		}
		if f.Mode.IsRegular() {
			err = root.WriteFile(f.Path, b.Contents[f.Digest], f.Mode.Perm())
		} else {
			err = root.Symlink(string(b.Contents[f.Digest]), f.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
