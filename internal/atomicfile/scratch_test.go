package atomicfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"nightjar/internal/atomicfile"
)

func TestScratchClearsAwayOnlyItsOwnAbandonedFolders(t *testing.T) {
	parent := t.TempDir()
	for name, age := range map[string]time.Duration{"work-old": 2 * time.Hour, "work-busy": 0, "other": 2 * time.Hour} {
		path, then := filepath.Join(parent, name), time.Now().Add(-age)
		if err := errors.Join(os.MkdirAll(filepath.Join(path, "inner"), 0o700), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
	}
	made, err := atomicfile.Scratch(parent, "work-")
	left, _ := filepath.Glob(filepath.Join(parent, "*"))
	if want := []string{filepath.Join(parent, "other"), made, filepath.Join(parent, "work-busy")}; !slices.Equal(left, want) {
		t.Errorf("left %q (%v), want %q", left, err, want)
	}
}
