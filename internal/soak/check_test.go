//go:build !race

package soak

import (
	"io/fs"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"nightjar/internal/fakegithub"
	"nightjar/internal/git"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// check fails the test unless all is in order. No fault has struck for some hours.
func (w *world) check() {
	w.t.Helper()
	w.Audit()
	w.checkPeoplesWork()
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
			if a := tx.Attempt(s.ID); a.Pull.Foreign == "" && !a.Accepts(store.AcceptSweep) && (a.Pull.Sweep == nil || !a.Pull.Sweep.Passed) {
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
	var charged policies.GPUHours
	var open []string
	for s := range tx.Summaries() {
		for _, j := range tx.Jobs(s.ID) {
			if j.Open() {
				open = append(open, string(j.Key)+"-")
			} else {
				charged += j.Status.Cost
			}
		}
	}
	had := w.held(func(r fakegithub.Run) bool {
		return dispatched(r) && !slices.ContainsFunc(open, func(key string) bool { return strings.Contains(r.Title, key) })
	})
	if math.Abs(float64(had-charged)) > 0.5 {
		w.t.Errorf("the ended jobs had %.1f GPU-hours, and were charged %.1f", had, charged)
	}
}

// footprint is what the daemon takes up.
type footprint struct {
	goroutines int
	heapMiB    float64
	diskMiB    float64
}

const mib = 1 << 20

// footprint restarts the agent: what that frees is its share of a heap that the fakes fill too.
func (w *world) footprint() footprint {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / mib
	}
	f := footprint{goroutines: runtime.NumGoroutine(), heapMiB: heap()}
	w.Restart()
	f.heapMiB -= heap()
	err := filepath.WalkDir(w.State, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				f.diskMiB += float64(info.Size()) / mib
			}
		}
		return err
	})
	w.must(err)
	return f
}

// tally is what the nights came to, against the truth.
type tally struct {
	attempts, trueWins, falseWins, harmless, regressions int
	gpuHours                                             policies.GPUHours
	endings                                              map[string]int
}

func (w *world) tally() tally {
	t := tally{endings: map[string]int{}}
	w.View(func(tx *store.Tx) {
		for s := range tx.Summaries() {
			t.attempts++
			t.gpuHours += s.Cost
			t.endings[strings.TrimSpace(string(s.State)+" "+string(s.Reason))]++
			a := tx.Attempt(s.ID)
			if reviewed := slices.ContainsFunc(tx.Events(s.ID, 0), func(e store.Event) bool { return e.State == store.InReview }); reviewed && a.Latest().Passed() {
				w.weigh(&t, a)
			}
		}
	})
	return t
}

// weigh holds a candidate that was put up for review against the truth.
func (w *world) weigh(t *tally, a *store.Attempt) {
	c, policy := a.Latest(), w.Config.Verdict
	for _, o := range c.Outcomes {
		at := func(commit tuner.Commit) tuner.Recipe {
			recipes := w.Cluster.Recipes(commit)
			return recipes[slices.IndexFunc(recipes, func(r tuner.Recipe) bool { return r.Key == o.Key })]
		}
		mean, worst := 1.0, math.Inf(1)
		for _, p := range o.Points {
			ratio := w.speed(at(c.Commit), p) / w.speed(at(c.Control), p)
			mean, worst = mean*math.Pow(ratio, 1/float64(len(o.Points))), min(worst, ratio)
		}
		switch {
		case 1-mean > float64(policy.MaxLoss) || 1-worst > float64(policy.MaxPointLoss):
			t.regressions++
			w.t.Logf("attempt %s let a regression through: %.3f on average, %.3f at worst", a.ID, mean, worst)
		case o.Judgement.Verdict != tuner.Improved:
			t.harmless++
		case mean > 1.001:
			t.trueWins++
		default:
			t.falseWins++
			w.t.Logf("attempt %s claims a gain that is not there: %s", a.ID, o.Judgement.Why)
		}
	}
}
