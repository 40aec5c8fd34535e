package githubtest

import (
	"slices"
	"strings"

	"nightjar/internal/git"
	"nightjar/internal/test/fakegithub"
	"nightjar/store"
)

// Audit fails the test if anything was done twice, left behind or lost. It
// holds whenever no write is half done, with attempts under way or not.
func (r *Rig) Audit() {
	r.t.Helper()
	r.auditPulls()
	var attempts []store.Evidence
	r.View(func(tx *store.Tx) {
		for s := range tx.Summaries() {
			attempts = append(attempts, store.Evidence{Attempt: tx.Attempt(s.ID), Jobs: tx.Jobs(s.ID)})
		}
	})
	r.auditRuns(attempts)
	r.auditBranches(attempts)
}

func (r *Rig) auditPulls() {
	r.t.Helper()
	branches := map[string]bool{}
	for _, p := range r.GitHub.Pulls() {
		if branches[p.Branch] && strings.HasPrefix(p.Branch, git.BranchPrefix) {
			r.t.Errorf("branch %s has two pull requests", p.Branch)
		}
		branches[p.Branch] = true
		markers := map[string]bool{}
		for _, c := range r.GitHub.Comments(p.Number) {
			_, marker, marked := strings.Cut(c.Body, "<!-- nightjar:")
			if marked && markers[marker] {
				r.t.Errorf("pull request #%d has two comments marked %s", p.Number, marker)
			}
			markers[marker] = true
		}
	}
}

func (r *Rig) auditRuns(attempts []store.Evidence) {
	r.t.Helper()
	titles := map[string]bool{}
	for _, run := range r.GitHub.Runs() {
		if run.Event == "workflow_dispatch" && titles[run.Title] {
			r.t.Errorf("%q was dispatched twice", run.Title)
		}
		titles[run.Title] = true
		if run.Conclusion == "" && !run.Idle && !slices.ContainsFunc(attempts, func(e store.Evidence) bool { return awaits(e, run) }) &&
			(run.Event == "workflow_dispatch" || strings.HasPrefix(run.Branch, git.BranchPrefix)) {
			r.t.Errorf("run %q is still going, and no attempt waits for it", run.Title)
		}
	}
}

func awaits(e store.Evidence, run fakegithub.Run) bool {
	if p := e.Attempt.Pull; p != nil && p.Branch == run.Branch {
		return e.Attempt.State != store.Closed || p.Foreign != ""
	}
	return slices.ContainsFunc(e.Jobs, func(j *store.Job) bool { return j.Open() && strings.Contains(run.Title, string(j.Key)+"-") })
}

func (r *Rig) auditBranches(attempts []store.Evidence) {
	r.t.Helper()
	for _, branch := range r.GitHub.Branches() {
		needed := func(e store.Evidence) bool {
			if p := e.Attempt.Pull; p != nil && p.Branch == branch {
				return e.Attempt.Live() || r.GitHub.Head(branch) != p.Pushed
			}
			return slices.ContainsFunc(e.Jobs, func(j *store.Job) bool { return j.Open() && strings.Contains(branch, string(j.Key)+"-") })
		}
		if strings.HasPrefix(branch, git.BranchPrefix) && !slices.ContainsFunc(attempts, needed) {
			r.t.Errorf("branch %s was left behind", branch)
		}
	}
}
