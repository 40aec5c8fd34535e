// Package retention deletes the files that the settings no longer keep, and
// tells the loop which records to delete. It runs beside the loop. Each part
// may be repeated, so a crash loses nothing.
package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nightjar/agent/seam"
	"nightjar/policies"
	"nightjar/store"
)

// batch keeps one pass, and the transaction after it, short.
const batch = 100

// commentsListed is far longer than a comment is listed again, so its answer can then be forgotten.
const commentsListed = 30 * 24 * time.Hour

// Pass is one look at what has grown old.
type Pass struct {
	Policy    policies.Retention
	Store     store.Reader
	Clone     seam.Clone
	Runner    seam.Runner
	Officials seam.Officials // may be nil
	Now       time.Time
	// Repack allows for a repack of the clone, which can take minutes.
	Repack bool
}

// Result is what a pass leaves for the loop to write.
type Result struct {
	Attempts []store.ID
	Nights   []store.NightID
	More     bool // another pass is due at once

	was, is  store.Housekeeping
	answered []string
}

// Empty reports whether there is nothing to write.
func (r Result) Empty() bool {
	return len(r.Attempts)+len(r.Nights)+len(r.answered) == 0 &&
		r.is.Purged == r.was.Purged && slices.Equal(r.is.Spared, r.was.Spared) && r.is.Tidied.Equal(r.was.Tidied)
}

// Write deletes the old records, and notes how far retention has come.
func (r Result) Write(tx *store.Tx) {
	for _, id := range r.Attempts {
		tx.DeleteAttempt(id)
	}
	for _, id := range r.Nights {
		tx.DeleteNight(id)
	}
	for _, id := range r.answered {
		tx.ForgetAnswered(id)
	}
	tx.Housekeep(func(h *store.Housekeeping) {
		h.Purged = r.is.Purged
		h.Spared = r.is.Spared
		h.Tidied = r.is.Tidied
	})
}

// pass is a Pass under way.
type pass struct {
	Pass
	Result
	live []*store.Attempt
}

// Run does the pass. Its result holds even beside an error.
func (p Pass) Run(ctx context.Context) (Result, error) {
	run := pass{Pass: p}
	err := p.Store.View(func(tx *store.Tx) error {
		run.was = tx.Housekeeping()
		run.live = tx.LiveAttempts()
		// A forge that has been out of reach still lists all since it was last heard.
		run.answered = tx.AnsweredBefore(tx.Control().Heard.Add(-commentsListed))
		return nil
	})
	if err != nil {
		return Result{}, err
	}
	run.is = run.was
	err = errors.Join(run.purgeLogs(ctx), run.pruneOfficials(), run.findOldRecords(), run.repack(ctx), p.Runner.Tidy(ctx))
	return run.Result, err
}

func (p *pass) isLive(id store.ID) bool {
	return slices.ContainsFunc(p.live, func(a *store.Attempt) bool { return a.ID == id })
}

// expired reports whether an attempt has been over since before a time.
func (p *pass) expired(s store.Summary, cutoff time.Time) bool {
	return s.State.Finished() && s.Moved.Before(cutoff) && !p.isLive(s.ID)
}

// logsKept is 0 for ever. Logs never outlive their attempt.
func (p *pass) logsKept() time.Duration {
	if r := p.Policy; r.Logs == 0 || r.Attempts > 0 && r.Attempts < r.Logs {
		return r.Attempts
	}
	return p.Policy.Logs
}

// pruneOfficials deletes old responses that no live attempt rests on.
func (p *pass) pruneOfficials() error {
	if p.Officials == nil || p.logsKept() == 0 {
		return nil
	}
	var cited []string
	for _, a := range p.live {
		for _, s := range a.Subjects {
			cited = append(cited, s.Official.Evidence)
		}
	}
	return p.Officials.Prune(p.Now.Add(-p.logsKept()), cited)
}

// purgeLogs has the runner forget the jobs of old attempts.
func (p *pass) purgeLogs(ctx context.Context) error {
	if p.logsKept() == 0 {
		return nil
	}
	cutoff := p.Now.Add(-p.logsKept())
	old, err := store.Read(p.Store, func(tx *store.Tx) []store.Summary {
		old := tx.SummariesOf(p.was.Spared)
		for s := range tx.SummariesAfter(p.was.Purged) {
			if !s.Created.Before(cutoff) || len(old) >= len(p.was.Spared)+batch {
				break
			}
			old = append(old, s)
		}
		return old
	})
	if err != nil {
		return err
	}
	p.is.Spared = nil
	for _, s := range old {
		p.is.Purged = max(p.is.Purged, s.ID)
		if !p.expired(s, cutoff) {
			p.is.Spared = append(p.is.Spared, s.ID)
		} else if failure := p.forgetJobs(ctx, s.ID); failure != nil {
			p.is.Spared = append(p.is.Spared, s.ID)
			err = fmt.Errorf("deleting the logs of attempt %s: %w", s.ID, failure)
		}
	}
	p.More = err == nil && len(old) >= batch && p.is.Purged != p.was.Purged
	return err
}

func (p *pass) forgetJobs(ctx context.Context, id store.ID) error {
	jobs, err := store.Read(p.Store, func(tx *store.Tx) []*store.Job { return tx.Jobs(id) })
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = p.Runner.Forget(ctx, jobs[i].Key)
	}
	return err
}

// findOldRecords lists old nights, and old attempts whose logs are gone. Merged
// attempts are a recipe's history and stay, as does the memory of what lost.
func (p *pass) findOldRecords() error {
	if p.Policy.Attempts == 0 {
		return nil
	}
	cutoff := p.Now.Add(-p.Policy.Attempts)
	return p.Store.View(func(tx *store.Tx) error {
		for s := range tx.SummariesAfter(0) {
			if s.ID > p.is.Purged || !s.Created.Before(cutoff) || len(p.Attempts) == batch {
				break
			}
			if s.State != store.Merged && p.expired(s, cutoff) && !slices.Contains(p.is.Spared, s.ID) {
				p.Attempts = append(p.Attempts, s.ID)
			}
		}
		for n := range tx.NightsAfter(0) {
			if !n.Started.Before(cutoff) || len(p.Nights) == batch {
				break
			}
			if !n.Ended.IsZero() && n.Ended.Before(cutoff) && !slices.ContainsFunc(n.Attempts, p.isLive) {
				p.Nights = append(p.Nights, n.ID)
			}
		}
		p.More = p.More || len(p.Attempts) == batch || len(p.Nights) == batch
		return nil
	})
}

// repack drops from the clone what no attempt needs.
func (p *pass) repack(ctx context.Context) error {
	if p.Policy.Clone == 0 || !p.Repack {
		return nil
	}
	since, err := store.Read(p.Store, func(tx *store.Tx) time.Time {
		for first := range tx.NightsAfter(0) {
			if p.was.Tidied.IsZero() {
				return first.Started
			}
			break
		}
		return p.was.Tidied
	})
	if err != nil || since.IsZero() || p.Now.Sub(since).Abs() < p.Policy.Clone/2 {
		return err
	}
	var wanted []string
	for _, a := range p.live {
		if a.Pull != nil {
			wanted = append(wanted, "refs/heads/"+a.Pull.Branch)
		}
	}
	if err := p.Clone.Tidy(ctx, wanted, p.Policy.Clone); err != nil {
		return fmt.Errorf("tidying the clone: %w", err)
	}
	p.is.Tidied = p.Now
	return nil
}
