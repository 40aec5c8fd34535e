package git_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

const branch = "nightjar/tune"

func (f *fixture) wantHead(branch string, want tuner.Commit) {
	f.t.Helper()
	if got, err := f.Head(f.t.Context(), branch); err != nil || got != want {
		f.t.Errorf("%s is at %q, %v; want %q", branch, got, err, want)
	}
}

func script(t *testing.T, path, body string) {
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

func TestNobodysCommitIsLost(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, map[string]string{"a": "1"})
	ours := f.commit(f.base, map[string]string{"a": "2"})
	for range 2 {
		check(t, f.Push(ctx, ours, branch))
	}
	testenv.Git(t, f.repo, "switch", "--quiet", branch)
	theirs := tuner.Commit(testenv.Commit(t, f.repo, map[string]string{"b": "1"}))
	testenv.Git(t, f.repo, "switch", "--quiet", "main")

	next := f.commit(ours, map[string]string{"a": "3"})
	wantError(t, f.Push(ctx, next, branch), "rejected")
	wantError(t, f.Push(ctx, "+"+next, branch), "not a commit")
	wantError(t, f.Push(ctx, "", branch), "not a commit")
	if err := f.DeleteBranch(ctx, branch, ours); !errors.Is(err, git.ErrMoved) {
		t.Errorf("deleting gave %v", err)
	}
	f.wantHead(branch, theirs)

	wantError(t, f.Push(ctx, next, "main"), "outside nightjar/*")
	wantError(t, f.DeleteBranch(ctx, "main", f.base), "outside nightjar/*")
	f.wantHead("main", f.base)
}

func TestRefusalsCanBeRetried(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, map[string]string{"a": "1"})
	first := f.commit(f.base, map[string]string{"a": "2"})
	second := f.commit(first, map[string]string{"a": "3"})
	hook := filepath.Join(f.repo, ".git", "hooks", "pre-receive")
	script(t, hook, "echo frozen for the release; exit 1")
	wantError(t, f.Push(ctx, first, branch), "frozen for the release")
	check(t, os.Remove(hook))
	check(t, f.Push(ctx, first, branch))

	testenv.Git(t, f.repo, "switch", "--quiet", branch)
	wantError(t, f.Push(ctx, second, branch), "switch to another")
	wantError(t, f.DeleteBranch(ctx, branch, first), "switch to another")
	wantFiles(t, os.DirFS(f.repo), map[string]string{"a": "2"})

	testenv.Git(t, f.repo, "switch", "--quiet", "main")
	check(t, f.Push(ctx, second, branch))
	for range 2 {
		check(t, f.DeleteBranch(ctx, branch, second))
	}
	f.wantHead(branch, "")
}

func TestCancelledPushDoesNotLandLater(t *testing.T) {
	t.Parallel()
	f, pipe := newFixture(t, map[string]string{"a": "1"}), filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	script(t, filepath.Join(f.repo, ".git", "hooks", "pre-receive"), "exec sleep 60 >'"+pipe+"'")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	commit, pushed := f.commit(f.base, map[string]string{"a": "2"}), make(chan error)
	go func() { pushed <- f.Push(ctx, commit, branch) }()

	hook := must(os.Open(pipe)) // returns once the hook runs, and ends when it does
	defer hook.Close()
	cancel()
	if err := <-pushed; !errors.Is(err, context.Canceled) {
		t.Errorf("the push gave %v", err)
	}
	check(t, hook.SetReadDeadline(time.Now().Add(20*time.Second)))
	if _, err := io.ReadAll(hook); err != nil {
		t.Errorf("the hook outlives the push: %v", err)
	}
	f.wantHead(branch, "")
}

func TestFetch(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, map[string]string{"a": "1"})
	testenv.Git(t, f.repo, "branch", "old/refs/heads/absent")
	f.wantHead("absent", "")
	testenv.Git(t, f.repo, "commit", "--quiet", "--amend", "--message", "Rewritten")
	want := tuner.Commit(testenv.Git(t, f.repo, "rev-parse", "HEAD"))
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			if got, err := f.Fetch(ctx, "refs/heads/main"); err != nil || got != want {
				t.Errorf("fetched %s, %v; want %s", got, err, want)
			}
		})
	}
	all.Wait()
	if name := must(f.DefaultBranch(ctx)); name != "main" {
		t.Errorf("the default branch is %q", name)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := f.Fetch(cancelled, "refs/heads/main"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled fetch gave %v", err)
	}
	// A repository that is away has not lost its branches.
	check(t, os.RemoveAll(filepath.Join(f.repo, ".git")))
	if head, err := f.Head(ctx, "main"); err == nil {
		t.Errorf("an absent repository gave %q", head)
	}
}

func TestShallowRepository(t *testing.T) {
	t.Parallel()
	full, shallow := testenv.Repo(t, map[string]string{"a": "0"}), t.TempDir()
	testenv.Commit(t, full, map[string]string{"a": "1"})
	testenv.Git(t, shallow, "clone", "--quiet", "--depth=1", "file://"+full, ".")
	f := cloneOf(t, shallow)
	head := f.commit(f.base, map[string]string{"a": "2"})
	check(t, f.Push(t.Context(), head, branch))
	f.wantHead(branch, head)
}

func TestLocksLeftByACrash(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, map[string]string{"a": "1"})
	want := tuner.Commit(testenv.Commit(t, f.repo, map[string]string{"a": "2"}))
	lock := func(name string, age time.Duration) {
		path := filepath.Join(f.dir, name+".lock")
		check(t, os.WriteFile(path, nil, 0o600))
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	lock("config", time.Hour)
	f.Clone = must(git.Open(ctx, f.dir, f.repo, nil))
	lock("refs/fetched/heads/main", -time.Hour)
	_, err := f.Fetch(ctx, "refs/heads/main")
	wantError(t, err, "main.lock")
	lock("refs/fetched/heads/main", time.Hour)
	if got, err := f.Fetch(ctx, "refs/heads/main"); err != nil || got != want {
		t.Errorf("fetched %s, %v; want %s", got, err, want)
	}
}

// home gives the test a user with these files.
func home(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		check(t, os.CopyFS(dir, fstest.MapFS{name: {Data: []byte(text), Mode: 0o700}}))
	}
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(dir, ".config"))
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(dir, ".gitconfig"))
}

func TestUserSettingsDoNotInterfere(t *testing.T) {
	ctx, plain := t.Context(), newFixture(t, map[string]string{"bench.sh": "#!/bin/sh\n", "a": "1\n"})
	edit := map[string]string{"a": "2\n"}
	want := plain.commit(plain.base, edit)
	// The repository's own hooks are its maintainers' business.
	testenv.Git(t, plain.repo, "config", "core.hooksPath", os.DevNull)

	dir, refuse := t.TempDir(), "#!/bin/sh\nexit 1\n"
	home(t, dir, map[string]string{
		"hooks/pre-push": refuse, "hooks/reference-transaction": refuse, ".config/git/attributes": "* text eol=crlf\n",
		".gitconfig": fmt.Sprintf("[core]\nhooksPath=%s/hooks\nautocrlf=true\n[commit]\ngpgSign=true\n[push]\ngpgSign=true\npushOption=ci.skip\n"+
			"[i18n]\ncommitEncoding=latin1\n[safe]\nbareRepository=explicit\n[user]\nname=Someone\n", dir),
	})
	// The way to the remote is the user's to set, here in the environment.
	for name, value := range map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url." + plain.repo + ".insteadOf", "GIT_CONFIG_VALUE_0": dir + "/alias",
		"GIT_DIR": dir, "GIT_INDEX_FILE": dir, "GIT_QUARANTINE_PATH": dir, "GIT_GLOB_PATHSPECS": "1", "GIT_AUTHOR_NAME": "Someone"} {
		t.Setenv(name, value)
	}
	f := cloneOf(t, dir+"/alias")
	if got := f.commit(f.base, edit); got != want {
		t.Fatalf("the commit is %s, want %s", got, want)
	}
	check(t, f.Push(ctx, want, branch))
	check(t, f.DeleteBranch(ctx, branch, want))
	out := t.TempDir()
	check(t, f.Export(ctx, want, out))
	wantFiles(t, os.DirFS(out), map[string]string{"bench.sh": "#!/bin/sh\n", "a": "2\n"})
}

func TestCredentials(t *testing.T) {
	const secret = "s3cret-token"
	ctx, repo, dir := t.Context(), testenv.Repo(t, map[string]string{"a": "1"}), t.TempDir()
	backend := &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + repo, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=nightjar"}}
	var revoked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); sent != "Bearer "+secret || revoked.Load() {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "refused: "+sent, http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	home(t, dir, map[string]string{".gitconfig": "[core]\nlogAllRefUpdates=always\n[credential]\nhelper=!touch " + dir + "/asked\n"})
	t.Setenv("no_proxy", "127.0.0.1")

	f := &fixture{t: t, dir: filepath.Join(dir, "clone")}
	f.Clone = must(git.Open(ctx, f.dir, server.URL+"/.git", func(context.Context) (string, error) { return "Bearer " + secret, nil }))
	head := f.commit(must(f.Fetch(ctx, "refs/heads/main")), map[string]string{"a": "2"})
	check(t, f.Push(ctx, head, branch))
	f.wantHead(branch, head)

	revoked.Store(true)
	_, refused := f.Fetch(ctx, "refs/heads/main")
	if !strings.Contains(fmt.Sprint(refused), "refuses the forge's credential") {
		t.Errorf("a revoked token gives %v", refused)
	}
	if _, err := os.Stat(filepath.Join(dir, "asked")); err == nil {
		t.Error("git asked for the user's own login")
	}
	// With a name and no password, git quotes the name when it cannot ask for one.
	inURL := must(git.Open(ctx, f.dir, strings.Replace(server.URL, "://", "://"+secret+"@", 1)+"/.git", nil))
	_, refusedInURL := inURL.Fetch(ctx, "refs/heads/main")
	for _, err := range []error{refused, refusedInURL} {
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want an error without the secret", err)
		}
	}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && bytes.Contains(must(os.ReadFile(path)), []byte(secret)) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
}
