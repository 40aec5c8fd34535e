package soak

import (
	"math"
	"slices"
	"strings"

	"nightjar/internal/git"
	"nightjar/internal/test/fakegithub"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// check fails the test unless all is in order. No fault has struck for some hours.
func (w *world) check() {
	w.t.Helper()
	w.Audit()
	w.checkPeoplesWork()
	w.checkPurges()
	w.View(func(tx *store.Tx) {
		w.checkAttempts(tx)
		w.checkBudgets(tx)
		w.checkCost(tx)
	})
}

func (w *world) checkPeoplesWork() {
	pulls := w.GitHub.Pulls()
	for number, commit := range w.pushed {
		if head := w.GitHub.Head(pulls[number-1].Branch); !w.GitHub.Contains(w.main(), commit) && (head == "" || !w.GitHub.Contains(head, commit)) {
			w.t.Errorf("a maintainer's commit on pull request #%d is lost", number)
		}
	}
	for number, commands := range w.commands {
		answers := 0
		for _, c := range w.GitHub.Comments(number) {
			answers += strings.Count(c.Body, "<!-- nightjar:reply-")
		}
		if answers != commands {
			w.t.Errorf("pull request #%d has %d answers to %d commands", number, answers, commands)
		}
	}
}

func (w *world) checkAttempts(tx *store.Tx) {
	// The longest that an attempt may wait its turn for budget, behind all the others.
	const patience = 10 * day
	pulls, open := w.GitHub.Pulls(), 0
	for s := range tx.Summaries() {
		if s.Trouble != "" || s.State == store.Cleanup || (s.State.Working() || s.State == store.Proposed) && w.GitHub.Clock.Now().Sub(s.Moved) > patience {
			w.t.Errorf("attempt %s is stuck, %s since %s: %s %s", s.ID, s.State, s.Moved, s.Activity, s.Trouble)
		}
		if s.Cost > w.Config.Budget.AttemptGPUHours {
			w.t.Errorf("attempt %s cost %.1f GPU-hours", s.ID, s.Cost)
		}
		if s.Pull == nil || !s.Kind.Proposes() {
			continue
		}
		state := pulls[s.Pull.Number-1].State
		if state.Live() == s.State.Finished() || (state == tuner.PullMerged) != (s.State == store.Merged) {
			w.t.Errorf("attempt %s is %s, and its pull request %s", s.ID, s.State, state)
		}
		if state.Live() {
			open++
		}
		if s.State == store.InReview {
			if a := tx.Attempt(s.ID); a.Pull.Foreign == "" && !a.Accepts(store.AcceptSweep) && (a.Pull.Sweep == nil || a.Pull.Sweep.State != store.SweepPassed) {
				w.t.Errorf("attempt %s is in review without the repository's sweep", s.ID)
			}
		}
	}
	for _, p := range pulls {
		if ours(p) && p.State.Live() {
			open--
		}
	}
	if open != 0 {
		w.t.Errorf("%d open pull requests belong to no attempt", -open)
	}
}

func (w *world) checkBudgets(tx *store.Tx) {
	reserved := map[store.NightID]int{}
	for _, id := range tx.Live() {
		for _, j := range tx.Jobs(id) {
			if j.Open() {
				reserved[j.Night] += j.Planned()
			}
		}
		if p := tx.Attempt(id).Pull; p != nil && p.Sweep != nil {
			reserved[p.Sweep.Night] += p.Sweep.Reserved.Measurements
		}
	}
	for n := range tx.Nights() {
		if n.Spent.GPUHours > n.Budget.GPUHours || n.Spent.Measurements > n.Budget.Measurements || n.Reserved.Measurements != reserved[n.ID] {
			w.t.Errorf("night %d has spent %+v of %+v, and reserves %+v for %d measurements", n.ID, n.Spent, n.Budget, n.Reserved, reserved[n.ID])
			w.logJobs(tx, n)
		}
	}
}

func (w *world) logJobs(tx *store.Tx, n *store.Night) {
	for _, id := range n.Attempts {
		for _, j := range tx.Jobs(id) {
			if j.Night == n.ID {
				w.t.Logf("job %s reserved %.1f GPU-hours for %d measurements, and cost %.1f", j.Key, j.Reserved, j.Planned(), j.Status.Cost)
			}
		}
	}
}

func dispatched(r fakegithub.Run) bool { return r.Event == "workflow_dispatch" }

func swept(r fakegithub.Run) bool {
	return !dispatched(r) && strings.HasPrefix(r.Branch, git.BranchPrefix)
}

// held is the GPU time that some runs have had, by the cluster's own count.
func (w *world) held(counts func(fakegithub.Run) bool) (total policies.GPUHours) {
	for _, r := range w.GitHub.Runs() {
		if counts(r) {
			total += policies.GPUHours(gpus * r.Held.Hours())
		}
	}
	return total
}

// checkCost holds what Nightjar has charged for its ended jobs against what they had.
func (w *world) checkCost(tx *store.Tx) {
	var open []string
	for s := range tx.Summaries() {
		for _, j := range tx.Jobs(s.ID) {
			if j.Open() {
				open = append(open, string(j.Key)+"-")
			} else {
				w.charged[j.Key] = j.Status.Cost
			}
		}
	}
	for key := range w.forgotten {
		if _, paid := w.charged[key]; !paid {
			open = append(open, string(key)+"-")
		}
	}
	var charged policies.GPUHours
	for _, cost := range w.charged {
		charged += cost
	}
	had := w.held(func(r fakegithub.Run) bool {
		return dispatched(r) && !slices.ContainsFunc(open, func(key string) bool { return strings.Contains(r.Title, key) })
	})
	if math.Abs(float64(had-charged)) > 0.5 {
		w.t.Errorf("the ended jobs had %.1f GPU-hours, and were charged %.1f", had, charged)
	}
}
