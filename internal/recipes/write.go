package recipes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// Write puts an edit's files into a working tree: all of them, or none. A file
// keeps its mode, and a symbolic link stays one.
func Write(root *os.Root, files map[string][]byte) error {
	var swaps []swap
	defer func() {
		for _, s := range swaps {
			s.clean(root)
		}
	}()
	// Whatever can run out of space or permission happens before any file moves.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s, err := prepare(root, name, files[name])
		if swaps = append(swaps, s); err != nil {
			return fmt.Errorf("nothing was changed, since %s cannot be written: %w", name, err)
		}
	}
	for i, s := range swaps {
		if err := root.Rename(s.fresh, s.name); err != nil {
			for _, done := range swaps[:i] {
				err = errors.Join(err, done.undo(root))
			}
			return fmt.Errorf("the edit was undone, since %s cannot be replaced: %w", s.name, err)
		}
	}
	return nil
}

// swap is a file, and beside it its new content and a copy of its old.
type swap struct{ name, fresh, old string }

func prepare(root *os.Root, name string, data []byte) (s swap, err error) {
	s.name = name
	for range 40 {
		target, err := root.Readlink(s.name)
		if err != nil {
			break
		}
		s.name = path.Join(path.Dir(s.name), target)
	}
	mode := fs.FileMode(0o644)
	if info, err := root.Stat(name); err == nil {
		mode = info.Mode().Perm()
		old, err := root.ReadFile(name)
		if err != nil {
			return s, err
		}
		if s.old, err = writeBeside(root, s.name, old, mode); err != nil {
			return s, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	} else if err := root.MkdirAll(path.Dir(s.name), 0o755); err != nil {
		return s, err
	}
	s.fresh, err = writeBeside(root, s.name, data, mode)
	return s, err
}

func writeBeside(root *os.Root, name string, data []byte, mode fs.FileMode) (string, error) {
	temporary := path.Join(path.Dir(name), ".nightjar-"+rand.Text())
	f, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	return temporary, errors.Join(err, f.Chmod(mode), f.Sync(), f.Close())
}

func (s swap) undo(root *os.Root) error {
	if s.old == "" {
		return root.Remove(s.name)
	}
	return root.Rename(s.old, s.name)
}

func (s swap) clean(root *os.Root) {
	for _, temporary := range []string{s.fresh, s.old} {
		if temporary != "" {
			_ = root.Remove(temporary) // gone already if it was put in place
		}
	}
}
