// Package testenv gives tests the real components and data that they run on.
package testenv

import (
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Need skips a test that lacks a real component. In CI, which installs them
// all, it fails the test instead.
func Need(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must provide %s", what)
	}
	t.Skipf("skipped: needs %s", what)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Need(t, name+" on PATH")
	}
	return path
}

// packageDir is where go test starts a package's tests, whichever folder they move to.
var packageDir, _ = os.Getwd()

// Root returns the top folder of the source tree.
func Root() string {
	dir := packageDir
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// DataPath returns the path of a file of the public data set, which is not
// part of the repository, and whether it is there. NIGHTJAR_DATA names its folder.
func DataPath(name string) (string, bool) {
	dir := os.Getenv("NIGHTJAR_DATA")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared", "data")
	}
	path := filepath.Join(dir, name)
	_, err := os.Stat(path)
	return path, err == nil
}

// Data is DataPath for a test that skips without the file.
func Data(t testing.TB, name string) string {
	t.Helper()
	path, ok := DataPath(name)
	if !ok {
		t.Skipf("skipped: needs %s of the public data set; set NIGHTJAR_DATA to its folder", name)
	}
	return path
}

// Git runs git in dir as a maintainer would, and returns what it printed.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Maintainer", "-c", "user.email=maintainer@example.com", "-c", "commit.gpgsign=false"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// Repo returns a new repository whose branch main holds the files.
func Repo(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	Git(t, dir, "init", "--quiet", "--initial-branch=main")
	Commit(t, dir, files)
	return dir
}

// Commit writes files into a repository, commits them and returns the commit.
// A file that starts with "#!" is executable.
func Commit(t testing.TB, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	Git(t, dir, "add", "--all")
	Git(t, dir, "commit", "--quiet", "--allow-empty", "--message", "Update the recipes")
	return Git(t, dir, "rev-parse", "HEAD")
}

// Logger writes an agent's log to w, by a virtual clock. It fails the test if the
// agent survives a panic, which would otherwise go unseen.
func Logger(t testing.TB, w io.Writer, now func() time.Time) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.TimeKey:
			a.Value = slog.StringValue(now().Format("01-02T15:04:05"))
		case "stack":
			t.Errorf("the agent panicked: %s", a.Value)
		}
		return a
	}}))
}
