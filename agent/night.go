package agent

import (
	"context"
	"slices"
	"time"

	"nightjar/store"
)

// tonight returns the daemon's state and the night under way, or nil.
func (a *Agent) tonight() (control store.Control, night *store.Night, err error) {
	err = a.store.View(func(tx *store.Tx) error {
		control = tx.Control()
		night = tx.Night(control.Night)
		return nil
	})
	return control, night, err
}

func (a *Agent) openNight(tx *store.Tx, trigger store.Trigger) *store.Night {
	now := a.now()
	night := &store.Night{Trigger: trigger, Started: now, Deadline: now.Add(a.p.Config.Budget.Wall), Budget: a.nightBudget(), Proposes: trigger == store.BySchedule}
	tx.PutNight(night)
	control := tx.Control()
	control.Night = night.ID
	if trigger == store.BySchedule {
		control.Scheduled = now
	}
	tx.PutControl(control)
	return night
}

func (a *Agent) closeNight(tx *store.Tx) {
	control := tx.Control()
	changeNight(tx, control.Night, func(n *store.Night) { n.Ended = a.now() })
	control.Night = 0
	tx.PutControl(control)
}

func changeNight(tx *store.Tx, id store.NightID, change func(*store.Night)) {
	if n := tx.Night(id); n != nil {
		change(n)
		tx.PutNight(n)
	}
}

// update writes something that attempts may be waiting for.
func (a *Agent) update(write func(*store.Tx)) error {
	err := a.store.Update(func(tx *store.Tx) error { write(tx); return nil })
	if err == nil {
		a.epoch++
	}
	return err
}

// beginNight ends a night whose time is up, and begins one if the schedule or
// a person's request calls for it. However many firings were missed, one night
// makes up for them.
func (a *Agent) beginNight() error {
	control, night, err := a.tonight()
	if err != nil {
		return err
	}
	now := a.now()
	if night != nil {
		if now.Before(night.Deadline) {
			a.wakeAt(night.Deadline)
			return nil
		}
		return a.endNight(night)
	}
	due := false
	if a.p.Scheduled {
		next := a.p.Config.Schedule.Next(control.Scheduled)
		due = !next.IsZero() && !next.After(now)
		// A first start, a clock set far back and a pause all owe no night.
		if control.Scheduled.IsZero() || control.Scheduled.Sub(now) > 24*time.Hour || due && control.Paused {
			control.Scheduled = now
			return a.update(func(tx *store.Tx) { tx.PutControl(control) })
		}
		if !next.IsZero() {
			a.wakeAt(next)
		}
	}
	switch {
	case control.Paused:
		return nil
	case due:
		a.p.Log.Info("A scheduled night begins")
		return a.update(func(tx *store.Tx) { a.openNight(tx, store.BySchedule) })
	case slices.ContainsFunc(a.tasks, (*task).urgent):
		return a.update(func(tx *store.Tx) { a.openNight(tx, store.ByRequest) })
	}
	return nil
}

// urgent reports whether a person asked for the attempt and no night has taken it on.
func (t *task) urgent() bool { return t.By != "" && t.Night == 0 && t.State == store.Proposed }

func (a *Agent) endNight(night *store.Night) error {
	a.agenda = agenda{}
	a.p.Log.Info("The night is over", "night", int(night.ID), "attempts", len(night.Attempts), "gpu_hours", float64(night.Spent.GPUHours))
	if err := a.update(a.closeNight); err != nil {
		return err
	}
	if err := a.store.KeepCopy(); err != nil {
		a.p.Log.Warn("The store could not be backed up", "error", err)
	}
	return nil
}

// keepNight adds an attempt to the night if there is room, and ends the night
// when nothing can use it.
func (a *Agent) keepNight(ctx context.Context) error {
	control, night, err := a.tonight()
	if err != nil || night == nil {
		return err
	}
	if night.Proposes && !control.Paused {
		pending, err := a.propose(ctx, control, night)
		if pending || err != nil {
			return err
		}
	}
	busy := func(t *task) bool {
		if t.running() {
			return true
		}
		// A scheduled night can sit out an outage; a person at a terminal should not have to.
		if t.Trouble != nil && !t.State.Finished() {
			return !t.stalled() || night.Trigger == store.BySchedule && t.State.Working()
		}
		return !t.idle && !t.State.Finished() && t.State != store.InReview
	}
	if slices.ContainsFunc(a.tasks, busy) {
		return nil
	}
	return a.endNight(night)
}

// funding returns the night that the attempt may draw on, and enrols it there.
// Where there is none, it has the attempt wait.
func (a *Agent) funding(t *task) (*store.Night, error) {
	control, night, err := a.tonight()
	switch {
	case err != nil:
		return nil, err
	case control.Paused:
		t.wait("Waiting: Nightjar is paused")
		return nil, nil
	case night == nil, night.Trigger == store.ByRequest && t.Night != night.ID && !t.urgent():
		if t.Starved {
			t.idle = true
		} else {
			t.wait("Waiting for the next night")
		}
		return nil, nil
	}
	if t.Night != night.ID {
		t.Night = night.ID
		t.also(func(tx *store.Tx) {
			changeNight(tx, night.ID, func(n *store.Night) { n.Attempts = append(n.Attempts, t.ID) })
		})
	}
	return night, nil
}

// admit lets a proposed attempt begin once its recipes are free and there is room.
func (a *Agent) admit(t *task) error {
	night, err := a.funding(t)
	if night == nil || a.blocked(t) {
		return err
	}
	if a.working(t) >= a.pace().parallel {
		t.wait("Waiting for another attempt to finish")
		return nil
	}
	t.move(store.Preflight, "Checking what can be checked without a GPU")
	return nil
}

// working counts the attempts, other than except, that are using the night.
func (a *Agent) working(except *task) int {
	n := 0
	for _, t := range a.tasks {
		if t != except && t.State.Working() && (t.running() || !t.idle && !t.stalled()) {
			n++
		}
	}
	return n
}

// blocked has an attempt wait for, or yield to, another that holds one of its recipes.
func (a *Agent) blocked(t *task) bool {
	if !t.Kind.Proposes() {
		return false
	}
	for _, other := range a.tasks {
		holds := len(other.Subjects) > 0 || other.ID < t.ID && other.State != store.Proposed
		if other == t || !holds || !other.Kind.Proposes() || other.State.Finished() || !overlap(other.Recipes(), t.Recipes()) {
			continue
		}
		switch {
		case other.State == store.InReview || other.State == store.Judged && other.idle:
			t.close(store.ReasonDuplicate, "Attempt %s already awaits a decision on this recipe.", other.ID)
		case len(t.Subjects) > 0 && len(other.Subjects) > 0 && t.ID < other.ID && other.State == store.Preflight:
			continue // each reached the other's recipe through a shared file; the older goes first
		default:
			t.wait("Waiting for attempt %s, which holds the recipe", other.ID)
		}
		return true
	}
	return false
}
