package agent

import (
	"context"
	"slices"
	"time"

	"nightjar/store"
)

// tonight returns the daemon's state and the night under way, or nil.
func (k *kit) tonight() (control store.Control, night *store.Night, err error) {
	err = k.Store.View(func(tx *store.Tx) error {
		control = tx.Control()
		night = tx.Night(control.Night)
		return nil
	})
	return control, night, err
}

func (l *loop) openNight(tx *store.Tx, trigger store.Trigger, shared bool) *store.Night {
	now := l.now()
	night := &store.Night{
		Trigger:  trigger,
		Started:  now,
		Deadline: now.Add(l.Config.Budget.Wall),
		Budget:   store.NightlyBudget(l.Config.Budget),
		Proposes: trigger == store.BySchedule,
		Shared:   shared,
	}
	if shared {
		var since time.Time
		if !l.Scheduled {
			since = now.Add(-24 * time.Hour) // a day stands in for the schedule
		}
		night.Budget = night.Budget.Minus(tx.SharedSince(since))
	}
	tx.PutNight(night)
	control := tx.Control()
	control.Night = night.ID
	if trigger == store.BySchedule {
		control.Scheduled = now
	}
	tx.PutControl(control)
	return night
}

func (l *loop) closeNight(tx *store.Tx) {
	control := tx.Control()
	tx.ChangeNight(control.Night, func(n *store.Night) { n.Ended = l.now() })
	control.Night = 0
	tx.PutControl(control)
}

// beginNight ends a night whose time is up, and begins one if the schedule
// calls for it. However many firings were missed, one night makes up for them.
func (l *loop) beginNight() error {
	control, night, err := l.tonight()
	if err != nil {
		return err
	}
	now := l.now()
	if night != nil {
		if now.Before(night.Deadline) {
			l.wakeAt(night.Deadline)
			return nil
		}
		return l.endNight(night)
	}
	due := false
	if l.Scheduled {
		next := l.Config.Schedule.Next(control.Scheduled)
		due = !next.IsZero() && !next.After(now)
		// A first start, a clock set far back and a pause all owe no night.
		if control.Scheduled.IsZero() || control.Scheduled.Sub(now) > 24*time.Hour || due && control.Paused {
			control.Scheduled = now
			return l.update(func(tx *store.Tx) { tx.PutControl(control) })
		}
		if !next.IsZero() {
			l.wakeAt(next)
		}
	}
	if !due {
		return nil
	}
	l.Log.Info("A scheduled night begins")
	return l.update(func(tx *store.Tx) { l.openNight(tx, store.BySchedule, false) })
}

func (l *loop) endNight(night *store.Night) error {
	l.dropAgenda()
	if err := l.update(l.closeNight); err != nil {
		return err
	}
	l.Log.Info("The night is over",
		"night", int(night.ID), "attempts", len(night.Attempts), "gpu_hours", float64(night.Spent.GPUHours))
	if s := l.Store; l.backup.away == nil {
		send(l, &l.backup,
			func(context.Context) (struct{}, error) { return struct{}{}, s.KeepCopy() },
			func(_ struct{}, err error) error {
				l.warn("The store could not be backed up", err)
				return nil
			})
	}
	return nil
}

// forgePatience is how long a night waits for an errand to the forge before it goes on without.
const forgePatience = time.Minute

// keepNight adds an attempt to the night if there is room, and ends the night when nothing can use it.
func (l *loop) keepNight() error {
	control, night, err := l.tonight()
	switch {
	case err != nil:
		return err
	case control.Paused:
		return nil // the night waits for resume, until its deadline
	case night == nil && slices.ContainsFunc(l.tasks, func(t *task) bool { return t.WantsNight }):
		return l.update(func(tx *store.Tx) { l.openNight(tx, store.ByRequest, true) })
	case night == nil:
		return nil
	}
	searching := l.strays.step(l, night)
	// A pull request that has been merged frees its recipe, and one that is being written is not done.
	for _, t := range l.tasks {
		if e := t.forge.away; e != nil && t.forge.failures == 0 && l.now().Sub(e.left) < forgePatience {
			return nil
		}
	}
	if night.Proposes {
		if pending, err := l.propose(control, night); pending || err != nil {
			return err
		}
	}
	if searching || slices.ContainsFunc(l.tasks, func(t *task) bool { return t.needs(night) }) {
		return nil
	}
	return l.endNight(night)
}

// needs reports whether the attempt can still use a night.
func (t *task) needs(night *store.Night) bool {
	switch {
	case t.Running():
		return true
	case t.State.Finished():
		return false
	case t.work.err != nil:
		// A scheduled night can sit out an outage; a person at a terminal should not have to.
		return !t.work.stalled() || night.Trigger == store.BySchedule && t.State.Working()
	case t.forge.err != nil && (t.Idle || !t.State.Working()):
		return !t.forge.stalled()
	default:
		return !t.Idle && t.State != store.InReview
	}
}

// admit lets a proposed attempt begin once its recipes are free and there is room.
func (l *loop) admit(t *task) {
	switch {
	case t.Blocked(), !t.Funded():
	case l.working() >= l.traits.Parallel:
		t.Wait("Waiting for another attempt to finish")
	default:
		t.Move(store.Preflight, "Checking what can be checked without a GPU")
	}
}

// working counts the attempts that are using the night.
func (l *loop) working() int {
	n := 0
	for _, t := range l.tasks {
		if t.State.Working() && (t.Running() || !t.Idle && !t.stalled()) {
			n++
		}
	}
	return n
}

// strayFinder tells each night's reader of Nightjar's own branches and jobs that the store does not know.
type strayFinder struct {
	lane
	night store.NightID // the latest that it has looked for
}

// step reports whether the night should wait for it.
func (f *strayFinder) step(l *loop, night *store.Night) bool {
	if k := l.kit; f.night != night.ID && f.away == nil {
		f.night = night.ID
		find := func(ctx context.Context) ([]string, error) { return k.repo.Strays(ctx, k.Runner) }
		send(l, &f.lane, find, func(strays []string, err error) error {
			l.wakeAt(l.now())
			l.warn("Nightjar's own branches and jobs could not be listed", err)
			for _, stray := range strays {
				l.Log.Warn(stray)
			}
			return l.note(night.ID, strays[:min(len(strays), 20)]...)
		})
	}
	return f.away != nil && l.now().Sub(f.away.left) < forgePatience
}
