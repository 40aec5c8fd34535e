package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"nightjar/agent/retention"
	"nightjar/store"
)

// idleCheck is the longest that the loop sleeps, so that it notices a clock
// that jumped or a machine that was suspended.
const idleCheck = time.Minute

// loop is all that the agent holds in memory. A restart loses it, after which everything is simply due.
type loop struct {
	*kit
	tasks   []*task   // the live attempts, oldest first
	errands []*errand // sent, and not yet running
	// epoch rises whenever something happens that could unblock an attempt.
	epoch int
	// passed is the epoch at the start of the latest pass.
	passed  int
	wakes   []time.Time // what the latest pass asked for, beside its tasks' timers
	halting bool

	advisee   *task // whose question the advisor has
	agenda    *agenda
	inbox     inbox
	restore   restorer
	strays    strayFinder
	running   sync.Map // the last polled cost of each open job, by its key; read without the lock
	retention lane
	backup    lane
}

func newLoop(k *kit) *loop { return &loop{kit: k, epoch: 1, agenda: &agenda{}} }

func (l *loop) reconfigure(k *kit) {
	l.kit = k
	l.retention.next = timer{}
	l.dropAgenda()
	l.epoch++
}

// step is the first half of a pass: commands, the night's clock, and every attempt that is due.
func (l *loop) step() error {
	l.passed = l.epoch
	l.wakes = nil
	err := errors.Join(l.load(), l.inbox.step(l), l.beginNight())
	for _, t := range l.tasks {
		if t.epoch != l.epoch || t.next.due(l.now()) {
			err = errors.Join(err, l.stepTask(t))
		}
	}
	return err
}

// upkeep is the second half: what needs every attempt to have caught up.
func (l *loop) upkeep() error {
	l.tasks = slices.DeleteFunc(l.tasks, func(t *task) bool { return !t.Live() && !t.stale })
	if l.epoch != l.passed || slices.ContainsFunc(l.tasks, func(t *task) bool { return t.stale }) {
		return nil
	}
	err := l.keepNight()
	control, night, unread := l.tonight()
	if unread != nil {
		return errors.Join(err, unread)
	}
	quiet := (night == nil || control.Paused) && !slices.ContainsFunc(l.tasks, (*task).Running)
	l.restore.step(l, quiet)
	l.retain(quiet && control.Night == 0)
	return err
}

func (l *loop) wakeAt(t time.Time) { l.wakes = append(l.wakes, t) }

// alarm returns when the next pass is due.
func (l *loop) alarm() time.Time {
	now := l.now()
	if l.epoch != l.passed {
		return now
	}
	times := append([]time.Time{now.Add(idleCheck)}, l.wakes...)
	for _, t := range l.tasks {
		times = append(times, t.next.at)
	}
	return slices.MaxFunc([]time.Time{now, slices.MinFunc(times, time.Time.Compare)}, time.Time.Compare)
}

// update writes something that attempts may be waiting for.
func (l *loop) update(write func(*store.Tx)) error {
	err := l.write(write)
	if err == nil {
		l.epoch++
	}
	return err
}

func (l *loop) write(write func(*store.Tx)) error {
	return l.Store.Update(func(tx *store.Tx) error {
		write(tx)
		return nil
	})
}

// warn logs the failure of an errand that belongs to no attempt, and will simply be repeated.
func (l *loop) warn(message string, err error) {
	if err != nil && !errors.Is(err, errInterrupted) {
		l.Log.Warn(message, "error", err)
	}
}

const retainEvery = time.Hour

// retain deletes what the settings no longer keep.
func (l *loop) retain(quiet bool) {
	now := l.now()
	if !l.retention.ready(now) {
		return
	}
	l.retention.next = after(now, retainEvery)
	pass := retention.Pass{
		Policy: l.Config.Retention, Store: l.Store, Clone: l.Clone, Runner: l.Runner, Officials: l.Officials,
		Now: now, Repack: quiet && l.Scheduled,
	}
	send(l, &l.retention, pass.Run, func(result retention.Result, err error) error {
		l.warn("Retention failed and will be repeated", err)
		if result.Empty() {
			return nil
		}
		if err := l.write(result.Write); err != nil {
			return err
		}
		if len(result.Attempts)+len(result.Nights) > 0 {
			l.Log.Info("Old records are deleted", "attempts", len(result.Attempts), "nights", len(result.Nights))
		}
		if result.More {
			l.retention.next = timer{}
			l.wakeAt(l.now())
		}
		return nil
	})
}

// restorer gives the GPUs back to their day job, once neither a night nor a job needs them.
type restorer struct {
	lane
	done bool // no job has run since
}

func (r *restorer) step(l *loop, quiet bool) {
	if slices.ContainsFunc(l.tasks, (*task).Running) {
		r.done = false
	}
	if quiet && !r.done {
		r.send(l)
	}
}

// send asks only once: the runner itself keeps at a restore that fails.
// A stop, such as follows the night of a run, does not cut it short.
func (r *restorer) send(l *loop) {
	restore := l.Restore
	if restore == nil || r.away != nil {
		return
	}
	r.done = true
	send(l, &r.lane,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, restore(context.WithoutCancel(ctx)) },
		func(_ struct{}, err error) error {
			if err != nil {
				l.Log.Error("The GPUs could not be given back", "error", err)
			}
			return nil
		})
}
