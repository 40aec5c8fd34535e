package local_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/forges/local"
	"nightjar/internal/git"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

const (
	branch  = "nightjar/1-chat"
	subject = "perf(chat): set seqs to 64"
	// The two recipes differ only in their names, so an edit of one must not pass for the other's.
	recipes = "chat:\n  seqs: 32\n  tp: 8\ncode:\n  seqs: 32\n  tp: 8\n"
	history = "- keys:\n  - old\n  link: 0\n"
	entry   = "- keys:\n  - chat\n  link: 1\n"
	other   = "- keys:\n  - code\n  link: 2\n"
)

var tuned = strings.Replace(recipes, "32", "64", 1)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// world is a maintainer's repository with a branch of two commits pushed to it.
type world struct {
	*local.Forge
	t         *testing.T
	repo, dir string
	clone     *git.Clone
	head      tuner.Commit
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, repo: testenv.Repo(t, map[string]string{"recipes": recipes, "changelog": history}), dir: filepath.Join(t.TempDir(), "my pulls")}
	w.clone = must(git.Open(t.Context(), t.TempDir(), w.repo, nil))
	w.Forge, w.head = local.New(w.dir, w.clone), must(w.clone.Fetch(t.Context(), "refs/heads/main"))
	for _, d := range []git.Draft{
		{Message: subject, Files: map[string][]byte{"recipes": []byte(tuned)}},
		{Message: "Link the changelog", Files: map[string][]byte{"changelog": []byte(history + entry)}},
	} {
		d.From, d.Parents, d.At, d.Owner = w.head, []tuner.Commit{w.head}, time.Unix(1e9, 0), "test"
		w.head = must(w.clone.Commit(t.Context(), d))
	}
	if err := w.clone.Push(t.Context(), w.head, branch); err != nil {
		t.Fatal(err)
	}
	return w
}

// git runs commands, in which BRANCH stands for the pull request's.
func (w *world) git(commands ...string) {
	w.t.Helper()
	for _, command := range commands {
		testenv.Git(w.t, w.repo, strings.Fields(strings.ReplaceAll(command, "BRANCH", branch))...)
	}
}

func (w *world) edit(recipes, changelog string) {
	testenv.Commit(w.t, w.repo, map[string]string{"recipes": recipes, "changelog": changelog})
}

func desired(state tuner.PullState) seam.Desired {
	return seam.Desired{PullRef: seam.PullRef{Branch: branch}, Base: "main", Title: "Tune chat", Body: "The evidence.\n", State: state}
}

func TestWhatMaintainersDo(t *testing.T) {
	const open, draft, merged, closed = tuner.PullOpen, tuner.PullDraft, tuner.PullMerged, tuner.PullClosed
	const unrelated, remove = "commit --allow-empty -m Unrelated", "branch -D BRANCH"
	for _, tc := range []struct {
		name       string
		from, want tuner.PullState
		act        func(*world)
	}{
		{"fast-forward and delete", open, merged, func(w *world) { w.git("merge --ff-only BRANCH", remove) }},
		{"merge", draft, merged, func(w *world) { w.git(unrelated, "merge --no-edit BRANCH") }},
		{"squash", draft, merged, func(w *world) { w.git("merge --squash BRANCH", "commit --no-edit") }},
		{"squash in their own words", open, merged, func(w *world) { w.git("merge --squash BRANCH", "commit -m Faster") }},
		{"squash and edit again", open, merged, func(w *world) {
			w.git("merge --squash BRANCH", "commit --no-edit", remove)
			w.edit(strings.Replace(recipes, "32", "96", 1), history+entry)
		}},
		{"squash among other edits", open, merged, func(w *world) {
			w.edit("# Recipes\n"+recipes, history+other)
			w.edit("# Recipes\n"+strings.ReplaceAll(tuned, "tp: 8", "tp: 4"), history+other+entry+other)
		}},
		{"rebase", open, merged, func(w *world) { w.git(unrelated, "rebase main BRANCH", "switch main", "merge --ff-only BRANCH") }},
		{"cherry-pick", draft, merged, func(w *world) { w.git(unrelated, "cherry-pick main..BRANCH") }},
		{"a draft's edits by another hand", draft, draft, func(w *world) { w.edit(tuned, history+entry) }},
		{"the same edit to another recipe", open, open, func(w *world) {
			w.edit(strings.Replace(recipes, "code:\n  seqs: 32", "code:\n  seqs: 64", 1), history+entry)
		}},
		{"half of it", open, open, func(w *world) { w.git(unrelated, "cherry-pick BRANCH~1") }},
		{"a commit on the branch", open, open, func(w *world) { w.git("switch BRANCH", unrelated) }},
		{"delete", open, closed, func(w *world) { w.git(unrelated, remove) }},
		{"reset to the base", open, closed, func(w *world) { w.git(unrelated, "branch --force BRANCH main") }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t)
			ref := must(w.Ensure(t.Context(), desired(tc.from))).PullRef
			tc.act(w)
			pull, err := w.Observe(t.Context(), ref)
			if err != nil || pull.State != tc.want {
				t.Fatalf("got %q, %v; want %s", pull.State, err, tc.want)
			}
			if tc.want.Live() {
				if head := testenv.Git(t, w.repo, "rev-parse", branch); string(pull.Head) != head {
					t.Errorf("the head is %s, want %s", pull.Head, head)
				}
			} else if again := must(w.Ensure(t.Context(), desired(open))); again.State != tc.want || again.Number != 1 {
				t.Errorf("asking for it again gave %+v", again)
			}
		})
	}
}

func TestEnsureCanBeRepeated(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	for _, d := range []seam.Desired{desired(tuner.PullClosed), {PullRef: seam.PullRef{Number: 7}, State: tuner.PullOpen}} {
		if _, err := w.Ensure(ctx, d); !errors.Is(err, seam.ErrNoPull) {
			t.Fatalf("%+v gave %v", d, err)
		}
	}
	d := desired(tuner.PullDraft)
	d.Comments = []seam.Comment{{Marker: "status", Body: "Measuring.\n"}}
	first := must(w.Ensure(ctx, d))
	page := must(url.Parse(first.URL)).Path
	written := must(os.Stat(page))
	// A restarted process finds it by its branch.
	again := must(local.New(w.dir, w.clone).Ensure(ctx, d))
	if again.Number != 1 || again.Head != w.head || again.State != tuner.PullDraft || !os.SameFile(written, must(os.Stat(page))) {
		t.Errorf("got %+v after %+v, or the page was written again", again, first)
	}

	must(w.Ensure(ctx, seam.Desired{PullRef: first.PullRef, State: tuner.PullOpen, Comments: []seam.Comment{{Marker: "status", Body: "Done.\n"}}}))
	const want = "# #1 Tune chat\n\n**State:** open · branch `" + branch + "` into `main`\n\nMerge it with `git merge " + branch +
		"`, or close it by deleting the branch.\n\nThe evidence.\n\n---\n\nDone.\n"
	if got := string(must(os.ReadFile(page))); got != want {
		t.Errorf("the page is\n%s", got)
	}

	w.git("branch nightjar/2-code BRANCH")
	d.Branch = "nightjar/2-code"
	if second := must(w.Ensure(ctx, d)); second.Number != 2 || must(w.Observe(ctx, seam.PullRef{Branch: branch})).Number != 1 {
		t.Errorf("another branch gave %+v", second)
	}
}

func TestAMergeOutranksClosing(t *testing.T) {
	w := newWorld(t)
	must(w.Ensure(t.Context(), desired(tuner.PullOpen)))
	w.git("merge --ff-only BRANCH")
	if pull := must(w.Ensure(t.Context(), desired(tuner.PullClosed))); pull.State != tuner.PullMerged {
		t.Errorf("it is %s", pull.State)
	}
}

func TestAnAbsentRepositoryClosesNothing(t *testing.T) {
	w := newWorld(t)
	ref := must(w.Ensure(t.Context(), desired(tuner.PullOpen))).PullRef
	away := filepath.Join(t.TempDir(), "away")
	if err := os.Rename(w.repo, away); err != nil {
		t.Fatal(err)
	}
	if pull, err := w.Observe(t.Context(), ref); err == nil || errors.Is(err, seam.ErrNoPull) {
		t.Errorf("got %+v, %v", pull, err)
	}
	if err := os.Rename(away, w.repo); err != nil {
		t.Fatal(err)
	}
	if pull := must(w.Observe(t.Context(), ref)); pull.State != tuner.PullOpen {
		t.Errorf("it is %s", pull.State)
	}
}

func TestPullRequestsOpenedAtOnceGetANumberEach(t *testing.T) {
	w := newWorld(t)
	var group sync.WaitGroup
	opened := make([]seam.Pull, 4)
	for i := range opened {
		name := branch + strings.Repeat("x", i)
		if err := w.clone.Push(t.Context(), w.head, name); err != nil {
			t.Fatal(err)
		}
		opened[i].Branch = name
	}
	for i := range opened {
		desired := seam.Desired{PullRef: opened[i].PullRef, Base: "main", State: tuner.PullOpen}
		group.Go(func() { opened[i] = must(w.Ensure(t.Context(), desired)) })
	}
	group.Wait()
	for _, pull := range opened {
		if found, err := w.Observe(t.Context(), seam.PullRef{Number: pull.Number}); err != nil || found.Branch != pull.Branch {
			t.Errorf("#%d was opened for %s, and is of %s: %v", pull.Number, pull.Branch, found.Branch, err)
		}
	}
}
