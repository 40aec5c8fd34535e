package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type writer func(io.Writer) error

func (f writer) WriteTo(w io.Writer) (int64, error) { return 0, f(w) }

func expect(t *testing.T, path, want string, files int) {
	t.Helper()
	got, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); string(got) != want || len(entries) != files {
		t.Fatalf("the file holds %q among %v; want %q among %d files", got, entries, want, files)
	}
}

func TestAFailedWriteLeavesTheOldContents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "made", "file")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	err := WriteFrom(path, writer(func(w io.Writer) error {
		_, _ = io.WriteString(w, "ne")
		return io.ErrShortWrite
	}))
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
	expect(t, path, "old", 1)
	if err := WriteUnsynced(path, []byte("new")); err != nil {
		t.Fatal(err)
	}
	expect(t, path, "new", 1)
}

func TestRemoveDraftsTakesOnlyWhatACrashLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(Write(path, []byte("old")), Write(path+".new", nil)); err != nil {
		t.Fatal(err)
	}
	func() {
		defer func() { _ = recover() }()
		_ = WriteFrom(path, writer(func(io.Writer) error { panic("crash") }))
	}()
	expect(t, path, "old", 3)
	if err := RemoveDrafts(path); err != nil {
		t.Fatal(err)
	}
	expect(t, path, "old", 2)
}

func TestAMissingFolderIsReportedByTheFilesName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gone", "file")
	if err := WriteUnsynced(path, nil); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path+":") {
		t.Errorf("got %v", err)
	}
}
