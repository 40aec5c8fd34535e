package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"nightjar/store"
)

const (
	// patience is how many errors in a row a step gets before its attempt
	// gives up on the thing, or stops holding up a night that someone waits for.
	patience   = 5
	maxBackoff = 30 * time.Minute
)

// attend steps an attempt if it is due. It returns an error only if the store fails.
func (a *Agent) attend(ctx context.Context, t *task) error {
	now := a.now()
	if now.Before(t.retryAt) && t.retryAt.Sub(now) <= 2*time.Hour {
		a.wakeAt(t.retryAt)
		return nil
	}
	if now.Before(t.due) && t.due.Sub(now) <= idleCheck && t.epoch == a.epoch {
		a.wakeAt(t.due)
		return nil
	}
	t.epoch, t.due, t.retryAt, t.idle = a.epoch, now.Add(idleCheck), time.Time{}, false
	err := a.guardedStep(ctx, t)
	if err == nil && t.Trouble != nil {
		t.Trouble, t.dirty = nil, true
	}
	if err == nil {
		err = a.save(t)
	}
	if err != nil {
		return a.stumble(ctx, t, err)
	}
	a.wakeAt(t.due)
	return nil
}

// guardedStep makes a panic of the runtime or of a library the trouble of one
// attempt. It would otherwise come again at each start, and stop all the others.
func (a *Agent) guardedStep(ctx context.Context, t *task) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case error, string:
			a.p.Log.Error("A step panicked", "attempt", t.ID.String(), "panic", v, "stack", string(debug.Stack()))
			err = fmt.Errorf("a fault in Nightjar, whose log has the details: %v", v)
		default:
			panic(v)
		}
	}()
	return a.step(ctx, t)
}

// step takes in what has happened outside, makes the next move, and brings
// the pull request up to date.
func (a *Agent) step(ctx context.Context, t *task) error {
	// A forge that is down must not keep jobs from being tended.
	unseen := a.observe(ctx, t)
	if unseen != nil {
		if err := a.reload(t); err != nil {
			return err
		}
	}
	if err := a.tend(ctx, t); err != nil {
		return err
	}
	if unseen != nil {
		return unseen
	}
	if err := a.advance(ctx, t); err != nil {
		return err
	}
	if err := a.save(t); err != nil {
		return err
	}
	return a.publish(ctx, t)
}

func (a *Agent) advance(ctx context.Context, t *task) error {
	if t.Ending != nil {
		return a.cleanup(ctx, t)
	}
	// The base says whether a sweep must be paid for and awaited, and a start or a reload forgets it.
	if a.base == nil && a.p.Sweeps != nil {
		if _, err := a.fetchBase(ctx, 0); err != nil {
			return err
		}
	}
	switch t.State {
	case store.Proposed:
		return a.admit(t)
	case store.Preflight:
		return a.preflight(ctx, t)
	case store.Baseline, store.Searching, store.Measuring:
		return a.measure(ctx, t)
	case store.Judged:
		return a.conclude(ctx, t)
	default:
		return nil
	}
}

// stumble records a failed step and sets the time to repeat it.
func (a *Agent) stumble(ctx context.Context, t *task, cause error) error {
	t.pollAt, t.observeAt, t.due = time.Time{}, time.Time{}, time.Time{}
	if err := a.reload(t); err != nil || ctx.Err() != nil {
		return err
	}
	if t.Trouble == nil {
		t.Trouble = &store.Trouble{}
	}
	if t.Trouble.Error != cause.Error() {
		t.Trouble.Error = cause.Error()
		t.log("Will try again: %v", cause)
	}
	if limit, ok := errors.AsType[*RetryError](cause); ok && limit.At.After(a.now()) {
		t.retryAt = limit.At
	} else {
		t.retryAt = a.now().Add(min(a.pace().retry<<min(t.Trouble.Times, 20), maxBackoff))
		t.Trouble.Times++
	}
	t.dirty = true
	a.wakeAt(t.retryAt)
	switch {
	case !t.stalled():
	case t.State == store.Preflight:
		t.close(store.ReasonInfrastructure, "Preflight could not finish: %v", cause)
		t.Trouble, t.retryAt = nil, time.Time{}
	case t.Ending != nil:
		// The order of cleanup gives way before GPUs are left to burn.
		t.stopJobs()
	}
	if err := a.save(t); err != nil {
		return errors.Join(err, a.reload(t))
	}
	return nil
}

// troubled reports whether the step has failed at least n times in a row.
func (t *task) troubled(n int) bool { return t.Trouble != nil && t.Trouble.Times >= n }

func (t *task) stalled() bool { return t.troubled(patience) }
