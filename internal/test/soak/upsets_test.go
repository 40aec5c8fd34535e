package soak

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// upsets is what restores and rewrites have left.
type upsets struct {
	forgotten map[tuner.JobKey]bool // jobs that a restored store may never hear of again
	purged    []tuner.Commit
}

// restoreAfter runs until a time, and then puts back the store as it was before.
// Some hours later the maintainers do as Nightjar tells them with what it does not know.
func (w *world) restoreAfter(until time.Time) {
	file := filepath.Join(w.State, "nightjar.db")
	w.Restart()
	backup, err := os.ReadFile(file)
	w.must(err)
	w.runUntil(until)
	w.View(func(tx *store.Tx) {
		for s := range tx.Summaries() {
			for _, j := range tx.Jobs(s.ID) {
				if _, paid := w.charged[j.Key]; !paid {
					w.forgotten[j.Key] = true
				}
			}
		}
	})
	w.Restart()
	w.must(os.WriteFile(file, backup, 0o600))
	w.For(3 * time.Hour)

	strays, err := w.Agent().Strays(context.Background())
	w.must(err)
	for _, stray := range strays {
		branch := strings.Fields(stray)[1]
		for _, p := range w.GitHub.Pulls() {
			if p.Branch == branch && p.State.Live() {
				w.GitHub.Close(p.Number)
			}
		}
		for _, run := range w.GitHub.Runs() {
			if run.Conclusion == "" && (run.Branch == branch || strings.Contains(run.Title, jobOf(branch))) {
				w.GitHub.CancelRun(run.ID)
			}
		}
		testenv.Git(w.t, w.GitHub.Dir, "update-ref", "-d", "refs/heads/"+branch)
	}
}

// jobOf returns the job's key in the name of a run's branch, and any other name whole.
func jobOf(branch string) string {
	if name, ok := strings.CutPrefix(branch, "nightjar/run/"); ok {
		return name[:strings.LastIndex(name, "-")+1]
	}
	return branch
}

// purgeAfter leaks a file on main, where open pull requests will merge it in, and later rewrites main without it.
func (w *world) purgeAfter(until time.Time) {
	before := w.main()
	leak := w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{
		"prod.env": w.GitHub.Clock.Now().String(),
		changelog:  "# A note\n" + w.GitHub.File(before, changelog),
	})
	w.runUntil(until)
	testenv.Git(w.t, w.GitHub.Dir, "update-ref", "refs/heads/"+fakegithub.DefaultBranch, string(before))
	w.purged = append(w.purged, leak)
}

func (w *world) checkPurges() {
	for _, p := range w.GitHub.Pulls() {
		if n := len(w.purged); n > 0 && ours(p) && p.State.Live() && w.pushed[p.Number] == "" && w.GitHub.Contains(p.Head, w.purged[n-1]) {
			w.t.Errorf("pull request #%d would bring a purged commit back", p.Number)
		}
	}
}
