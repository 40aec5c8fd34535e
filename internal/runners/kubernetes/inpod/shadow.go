package inpod

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// The limits on a shadow. What lies beyond them can be read, and not written.
const (
	maxEntries = 50_000
	maxCopy    = 1 << 20 // of one file
	maxCopied  = 256 << 20
)

// Shadow fills a folder so that it reads like an original, within some of its subfolders, and takes the
// writes that the original must not. Small files, such as locks, are copied, and the others are linked to.
func Shadow(original, folder string, within []string) error {
	for _, dir := range within {
		if err := os.MkdirAll(filepath.Join(folder, dir), 0o777); err != nil {
			return err
		}
	}
	s := shadow{original: original, folder: folder, queue: slices.Clone(within)}
	for i := 0; i < len(s.queue); i++ { // breadth first, so that the limits fall on the deepest
		// The containers of a pod may run as different users.
		if dir := filepath.Clean(s.queue[i]); dir != "." {
			if err := os.Chmod(filepath.Join(folder, dir), 0o777); err != nil {
				return err
			}
		}
		entries, err := os.ReadDir(filepath.Join(original, s.queue[i]))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		s.entries += len(entries)
		for _, entry := range entries {
			// Production may delete a file meanwhile, and an earlier arm may share the folder.
			err := s.add(filepath.Join(s.queue[i], entry.Name()), entry)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

type shadow struct {
	original, folder string
	queue            []string // folders, the filled ones first
	entries, copied  int
}

func (s *shadow) add(name string, entry fs.DirEntry) error {
	from, to := filepath.Join(s.original, name), filepath.Join(s.folder, name)
	if there, err := os.Lstat(to); err == nil {
		if there.IsDir() && entry.IsDir() && !slices.Contains(s.queue, name) {
			s.queue = append(s.queue, name)
		}
		return nil
	}
	if s.entries > maxEntries {
		return os.Symlink(from, to)
	}
	info, err := entry.Info()
	switch {
	case err != nil:
	case info.IsDir():
		s.queue = append(s.queue, name)
		return os.Mkdir(to, 0o777)
	case info.Mode()&fs.ModeSymlink != 0:
		if from, err = os.Readlink(from); err != nil {
			return err
		}
	case info.Mode().IsRegular() && info.Size() <= int64(min(maxCopy, maxCopied-s.copied)):
		if data, err := os.ReadFile(from); err == nil {
			s.copied += len(data)
			// A sync goes by a file's size and time.
			return errors.Join(os.WriteFile(to, data, 0o600), os.Chmod(to, info.Mode().Perm()|0o666),
				os.Chtimes(to, info.ModTime(), info.ModTime()))
		}
	}
	return os.Symlink(from, to)
}
