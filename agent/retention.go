package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nightjar/store"
	"nightjar/tuner"
)

// forgetter is a Runner that keeps files for its jobs.
type forgetter interface {
	Forget(context.Context, tuner.JobKey) error
}

// pruner is an Officials that keeps the responses it gets.
type pruner interface {
	Prune(before time.Time, except []string) error
}

const (
	retainEvery = time.Hour
	// retainBatch keeps one pass short, however much has piled up.
	retainBatch = 100
)

// retain deletes what the settings no longer keep. Each part may be repeated, so
// a crash loses nothing, and a failure only waits for the next time.
func (a *Agent) retain(ctx context.Context) {
	now := a.now()
	if now.Before(a.retainAt) && a.retainAt.Sub(now) <= retainEvery {
		return
	}
	a.retainAt = now.Add(retainEvery)
	if err := errors.Join(a.sweepLogs(ctx), a.pruneOfficials(), a.dropAttempts(), a.tidyClone(ctx), a.tidyRunner(ctx)); err != nil && ctx.Err() == nil {
		a.p.Log.Warn("Retention failed and will be repeated", "error", err)
	}
}

// retainMore asks for another pass at once.
func (a *Agent) retainMore() {
	a.retainAt = time.Time{}
	a.wakeAt(a.now())
}

// expired reports whether an attempt has been over since before a time.
func (a *Agent) expired(s store.Summary, cutoff time.Time) bool {
	return s.State.Finished() && s.Moved.Before(cutoff) && a.task(s.ID) == nil
}

// logsKept is 0 for ever. Logs never outlive their attempt.
func (a *Agent) logsKept() time.Duration {
	r := a.p.Config.Retention
	if r.Logs == 0 || r.Attempts > 0 && r.Attempts < r.Logs {
		return r.Attempts
	}
	return r.Logs
}

// pruneOfficials deletes old responses that no live attempt rests on.
func (a *Agent) pruneOfficials() error {
	source, ok := a.p.Officials.(pruner)
	if !ok || a.logsKept() == 0 {
		return nil
	}
	var cited []string
	for _, t := range a.tasks {
		for _, s := range t.Subjects {
			cited = append(cited, s.Official.Evidence)
		}
	}
	return source.Prune(a.now().Add(-a.logsKept()), cited)
}

// sweepLogs has the runner forget the jobs of old attempts.
func (a *Agent) sweepLogs(ctx context.Context) error {
	keep := a.logsKept()
	if keep == 0 {
		return nil
	}
	cutoff := a.now().Add(-keep)
	var was store.Housekeeping
	var old []store.Summary
	var swept store.ID
	err := a.store.View(func(tx *store.Tx) error {
		was = tx.Housekeeping()
		old, swept = summaries(tx, was.Spared), was.Swept
		for s := range tx.SummariesAfter(was.Swept) {
			if !s.Created.Before(cutoff) {
				break
			}
			if old, swept = append(old, s), s.ID; len(old) >= len(was.Spared)+retainBatch {
				break
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var spared []store.ID
	var failure error
	for _, s := range old {
		if !a.expired(s, cutoff) {
			spared = append(spared, s.ID)
		} else if err := a.forgetJobs(ctx, s.ID); err != nil {
			spared, failure = append(spared, s.ID), fmt.Errorf("deleting the logs of attempt %s: %w", s.ID, err)
		}
	}
	if swept == was.Swept && slices.Equal(spared, was.Spared) {
		return failure
	}
	err = errors.Join(failure, a.store.Update(func(tx *store.Tx) error {
		tx.Housekeep(func(h *store.Housekeeping) { h.Swept, h.Spared = swept, spared })
		return nil
	}))
	if err == nil && len(old) >= retainBatch && swept != was.Swept {
		a.retainMore()
	}
	return err
}

func (a *Agent) forgetJobs(ctx context.Context, id store.ID) error {
	runner, ok := a.p.Runner.(forgetter)
	if !ok {
		return nil
	}
	var jobs []*store.Job
	if err := a.store.View(func(tx *store.Tx) error { jobs = tx.Jobs(id); return nil }); err != nil {
		return err
	}
	for _, j := range jobs {
		if err := runner.Forget(ctx, j.Key); err != nil {
			return err
		}
	}
	return nil
}

// dropAttempts forgets old nights, and old attempts whose logs are gone. Merged
// attempts are a recipe's history and stay, as does the memory of what lost.
func (a *Agent) dropAttempts() error {
	keep := a.p.Config.Retention.Attempts
	if keep == 0 {
		return nil
	}
	cutoff := a.now().Add(-keep)
	var attempts []store.ID
	var nights []store.NightID
	err := a.store.View(func(tx *store.Tx) error {
		h := tx.Housekeeping()
		for s := range tx.SummariesAfter(0) {
			if s.ID > h.Swept || !s.Created.Before(cutoff) || len(attempts) == retainBatch {
				break
			}
			if s.State != store.Merged && a.expired(s, cutoff) && !slices.Contains(h.Spared, s.ID) {
				attempts = append(attempts, s.ID)
			}
		}
		for n := range tx.NightsAfter(0) {
			if !n.Started.Before(cutoff) || len(nights) == retainBatch {
				break
			}
			if !n.Ended.IsZero() && n.Ended.Before(cutoff) && !slices.ContainsFunc(a.tasks, func(t *task) bool { return slices.Contains(n.Attempts, t.ID) }) {
				nights = append(nights, n.ID)
			}
		}
		return nil
	})
	if err != nil || len(attempts)+len(nights) == 0 {
		return err
	}
	err = a.store.Update(func(tx *store.Tx) error {
		for _, id := range attempts {
			tx.DeleteAttempt(id)
		}
		for _, id := range nights {
			tx.DeleteNight(id)
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.p.Log.Info("Old records are deleted", "attempts", len(attempts), "nights", len(nights))
	if len(attempts) == retainBatch || len(nights) == retainBatch {
		a.retainMore()
	}
	return nil
}

// tidyClone repacks the clone. That can take minutes, so only a daemon does it,
// while nothing waits for the loop.
func (a *Agent) tidyClone(ctx context.Context) error {
	keep := a.p.Config.Retention.Clone
	if keep == 0 || !a.p.Scheduled || slices.ContainsFunc(a.tasks, (*task).running) {
		return nil
	}
	due := false
	err := a.store.View(func(tx *store.Tx) error {
		since := tx.Housekeeping().Tidied
		for first := range tx.NightsAfter(0) {
			if since.IsZero() {
				since = first.Started
			}
			break
		}
		due = tx.Control().Night == 0 && !since.IsZero() && a.now().Sub(since).Abs() >= keep/2
		return nil
	})
	if err != nil || !due {
		return err
	}
	var wanted []string
	for _, t := range a.tasks {
		if p := t.Pull; p != nil {
			wanted = append(wanted, "refs/heads/"+p.Branch, fmt.Sprintf("refs/pull/%d/head", p.Number))
		}
	}
	if err := a.p.Clone.Tidy(ctx, wanted, keep); err != nil {
		return fmt.Errorf("tidying the clone: %w", err)
	}
	return a.store.Update(func(tx *store.Tx) error {
		tx.Housekeep(func(h *store.Housekeeping) { h.Tidied = a.now() })
		return nil
	})
}

// tidyRunner has a runner that pushes branches delete those that it could not at the time.
func (a *Agent) tidyRunner(ctx context.Context) error {
	if runner, ok := a.p.Runner.(interface{ Tidy(context.Context) error }); ok {
		return runner.Tidy(ctx)
	}
	return nil
}
