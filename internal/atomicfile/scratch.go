package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// abandonedAfter is far longer than any scratch folder is in use.
const abandonedAfter = time.Hour

// Scratch makes a folder for a moment's work, which the caller removes. It
// clears away those with the same prefix that killed processes left.
func Scratch(parent, prefix string) (string, error) {
	entries, _ := os.ReadDir(parent) // only to tidy
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name())) // it may be another user's
		}
	}
	return os.MkdirTemp(parent, prefix)
}
