package git_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// fixture is a maintainer's repository, and a clone that has fetched its main.
type fixture struct {
	*git.Clone
	t         *testing.T
	repo, dir string
	base      tuner.Commit
}

func newFixture(t *testing.T, files map[string]string) *fixture {
	return cloneOf(t, testenv.Repo(t, files))
}

func cloneOf(t *testing.T, repo string) *fixture {
	f := &fixture{t: t, repo: repo, dir: t.TempDir()}
	f.Clone = must(git.Open(t.Context(), f.dir, repo, nil))
	f.base = must(f.Fetch(t.Context(), "refs/heads/main"))
	return f
}

func draft(parent tuner.Commit, files map[string]string) git.Draft {
	d := git.Draft{From: parent, Parents: []tuner.Commit{parent}, Files: map[string][]byte{}, Message: "Tune the café", At: time.Unix(1e9, 0), Owner: "one"}
	for name, text := range files {
		d.Files[name] = []byte(text)
	}
	return d
}

func (f *fixture) commit(parent tuner.Commit, files map[string]string) tuner.Commit {
	return must(f.Commit(f.t.Context(), draft(parent, files)))
}

func wantFiles(t *testing.T, fsys fs.FS, files map[string]string) {
	t.Helper()
	for name, want := range files {
		if got, err := fs.ReadFile(fsys, name); err != nil || string(got) != want {
			t.Errorf("%q holds %.80q, %v; want %.80q", name, got, err, want)
		}
	}
}

func TestOddNamesAndContents(t *testing.T) {
	t.Parallel()
	before := map[string]string{"a b.yaml": "", "-rf": "\n\n", "配方/é.yaml": "no end", "*": "\x00\xff", ":(top)x": "1", "tab\tand\nline": "1",
		`back\"slash`: "1", "a/[b]/c": strings.Repeat("large\n", 20_000)}
	after := map[string]string{"new/deep/file": "new"}
	for name, text := range before {
		after[name] = text + "\n"
	}
	f := newFixture(t, before)
	head := f.commit(f.base, after)
	wantFiles(t, must(f.Tree(t.Context(), f.base)), before)
	wantFiles(t, must(f.Tree(t.Context(), head)), after)
	out := t.TempDir()
	check(t, f.Export(t.Context(), head, out))
	wantFiles(t, os.DirFS(out), after)
	if got := must(f.Changed(t.Context(), f.base, head)); !slices.Equal(got, slices.Sorted(maps.Keys(after))) {
		t.Errorf("changed: %q", got)
	}
	if again := f.commit(f.base, after); again != head {
		t.Errorf("one draft gave %s and %s", head, again)
	}
}

func TestModesAndLineEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".gitattributes": "*.bat text eol=crlf\nbench.sh export-ignore\n", "bench.sh": "#!/bin/sh\n", "dos.yaml": "a: 1\r\n", "run.bat": "one\n"})
	edits := map[string]string{"bench.sh": "true\n", "dos.yaml": "a: 2\r\n", "run.bat": "two\n", "new.sh": "#!/bin/sh\n"}
	head := f.commit(f.base, edits)
	tree, out := must(f.Tree(t.Context(), head)), t.TempDir()
	wantFiles(t, tree, edits)
	check(t, f.Export(t.Context(), head, out))
	// A checkout follows the repository's own attributes, as a maintainer's does.
	edits["run.bat"] = "two\r\n"
	wantFiles(t, os.DirFS(out), edits)
	for _, fsys := range []fs.FS{tree, os.DirFS(out)} {
		for name := range edits {
			if mode := must(fs.Stat(fsys, name)).Mode(); (mode&0o100 != 0) != (name == "bench.sh") {
				t.Errorf("%s has mode %v", name, mode)
			}
		}
	}
}

func TestDiffShowsUTF16AsText(t *testing.T) {
	t.Parallel()
	wide := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	f := newFixture(t, map[string]string{"a.yaml": wide("x: 1\ny: 2\n"), "logo": "\x89\x01\x00\x01"})
	head := f.commit(f.base, map[string]string{"a.yaml": wide("x: 1\ny: 3\n"), "b.yaml": wide("z: 4\n"), "logo": "\x89\x01\x00\x02"})
	diff := must(f.Diff(t.Context(), f.base, head))
	for _, want := range []string{"+++ b/a.yaml\n@@ -1,2 +1,2 @@\n x: 1\n-y: 2\n+y: 3\n", "\n+z: 4\n", "Binary files a/logo and b/logo differ"} {
		if !strings.Contains(diff, want) {
			t.Errorf("no %q in\n%s", want, diff)
		}
	}
}

func linkedRepo(t *testing.T, links map[string]string) string {
	repo := testenv.Repo(t, map[string]string{"real/a.yaml": "a", "real/sub/b.sh": "#!b"})
	for name, target := range links {
		check(t, os.Symlink(target, filepath.Join(repo, name)))
	}
	base := testenv.Commit(t, repo, nil)
	testenv.Git(t, repo, "update-index", "--add", "--cacheinfo", "160000,"+base+",vendor")
	testenv.Git(t, repo, "commit", "--quiet", "--message", "Add a submodule")
	return repo
}

func TestTreeIsAFileSystem(t *testing.T) {
	t.Parallel()
	f := cloneOf(t, linkedRepo(t, map[string]string{"link.yaml": "real/a.yaml", "real/sub/up": "../a.yaml"}))
	check(t, fstest.TestFS(must(f.Tree(t.Context(), f.base)), "link.yaml", "real/a.yaml", "real/sub/b.sh", "real/sub/up"))
}

func TestLinks(t *testing.T) {
	t.Parallel()
	outside := filepath.Join(t.TempDir(), "outside")
	check(t, os.WriteFile(outside, []byte("private"), 0o600))
	f := cloneOf(t, linkedRepo(t, map[string]string{"link.yaml": "folder/a.yaml", "folder": "real", "absolute": outside, "above": "../x", "loop": "loop/loop"}))
	tree := must(f.Tree(t.Context(), f.base))
	wantFiles(t, tree, map[string]string{"link.yaml": "a", "folder/sub/b.sh": "#!b"})
	for name, want := range map[string]error{"absolute": fs.ErrNotExist, "above": fs.ErrNotExist, "vendor/x": fs.ErrNotExist, "loop": fs.ErrInvalid} {
		if data, err := fs.ReadFile(tree, name); !errors.Is(err, want) {
			t.Errorf("%s gave %q, %v", name, data, err)
		}
	}
	for name, want := range map[string]string{
		"link.yaml": "link.yaml is a symbolic link", "folder/a.yaml": "folder is a symbolic link", "vendor/x": "vendor is a submodule",
		"real": "in the way", "real/a.yaml/x": "in the way", "../x": "not a path within", ".git/config": "not a path within",
	} {
		_, err := f.Commit(t.Context(), draft(f.base, map[string]string{name: "x"}))
		wantError(t, err, want)
	}
	out := t.TempDir()
	check(t, f.Export(t.Context(), f.commit(f.base, map[string]string{"real/a.yaml": "edited"}), out))
	wantFiles(t, os.DirFS(out), map[string]string{"link.yaml": "edited"})
}

func TestCommitsAreKeptUntilReleased(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	released, kept := f.commit(f.base, map[string]string{"a": "2"}), f.commit(f.base, map[string]string{"a": "3"})
	check(t, f.Keep(t.Context(), "one-more", kept))
	for range 2 {
		check(t, f.Release(t.Context(), "one"))
	}
	testenv.Git(t, f.dir, "--git-dir=.", "prune", "--expire=now")
	wantFiles(t, must(f.Tree(t.Context(), kept)), map[string]string{"a": "3"})
	if _, err := f.Tree(t.Context(), released); err == nil {
		t.Error("a released commit is still kept")
	}
}

func TestWorkTree(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), must(filepath.EvalSymlinks(t.TempDir()))
	check(t, os.CopyFS(dir, fstest.MapFS{"sub/a b.yaml": {Data: []byte("1")}, "top": {}}))
	check(t, git.WorkTree(dir).Init(ctx, "Start"))
	for _, name := range []string{"sub/a b.yaml", "sub/新.yaml"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("2"), 0o600))
	}
	sub := git.WorkTree(filepath.Join(dir, "sub"))
	wantFiles(t, must(sub.Tree(ctx, "main")), map[string]string{"a b.yaml": "1"})
	if root, dirty := must(sub.Root(ctx)), must(sub.Uncommitted(ctx)); root != dir || !slices.Equal(dirty, []string{"sub/a b.yaml", "sub/新.yaml"}) {
		t.Errorf("root %s, uncommitted %q", root, dirty)
	}
	for _, rev := range []string{"absent", "--all"} {
		if _, err := sub.Tree(ctx, rev); !input.IsError(err) {
			t.Errorf("the revision %s gave %v", rev, err)
		}
	}
}
