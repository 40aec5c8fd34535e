package agent

import (
	"fmt"
	"slices"
	"time"

	"nightjar/store"
	"nightjar/tuner"
)

// task is a live attempt as the loop holds it. A step changes it freely, and
// save makes all of that durable at once; a step that fails has it read again.
type task struct {
	*store.Attempt
	jobs []*store.Job
	unsaved
	timers
}

type unsaved struct {
	dirty     bool
	moved     bool // other attempts may be unblocked by it
	dirtyJobs []*store.Job
	events    []store.Event
	writes    []func(*store.Tx)
}

// timers are lost in a restart, after which everything is simply due.
type timers struct {
	epoch     int // the agent's, at the last step
	due       time.Time
	retryAt   time.Time
	pollAt    time.Time
	observeAt time.Time
	published bool // nothing has changed since the forge was last brought up to date
	idle      bool // it can do nothing more with tonight's means
}

// load takes up the live attempts that the loop does not hold yet.
func (a *Agent) load() error {
	return a.store.View(func(tx *store.Tx) error {
		for _, id := range tx.Live() {
			if a.task(id) != nil {
				continue
			}
			if attempt := tx.Attempt(id); attempt != nil {
				a.tasks = append(a.tasks, &task{Attempt: attempt, jobs: tx.Jobs(id)})
			}
		}
		return nil
	})
}

func (a *Agent) task(id store.ID) *task {
	if i := slices.IndexFunc(a.tasks, func(t *task) bool { return t.ID == id }); i >= 0 {
		return a.tasks[i]
	}
	return nil
}

// reload drops whatever a failed step left unsaved.
func (a *Agent) reload(t *task) error {
	t.unsaved = unsaved{}
	err := a.store.View(func(tx *store.Tx) error {
		if attempt := tx.Attempt(t.ID); attempt != nil {
			t.Attempt, t.jobs = attempt, tx.Jobs(t.ID)
		}
		return nil
	})
	if err != nil {
		a.tasks = nil // nothing held can be trusted
	}
	return err
}

func (a *Agent) save(t *task) error {
	if !t.dirty {
		return nil
	}
	now := a.now()
	if t.moved {
		t.Moved = now
	}
	err := a.store.Update(func(tx *store.Tx) error {
		tx.PutAttempt(t.Attempt)
		for _, j := range t.dirtyJobs {
			tx.PutJob(t.ID, j)
		}
		for _, e := range t.events {
			e.Attempt, e.At = t.ID, now
			tx.AddEvent(e)
		}
		for _, write := range t.writes {
			write(tx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, e := range t.events {
		a.p.Log.Info(e.Text, "attempt", int(t.ID), "state", e.State)
	}
	if t.moved {
		a.epoch++
	}
	t.unsaved, t.published = unsaved{}, false
	return nil
}

// also adds a write to the transaction that saves the attempt.
func (t *task) also(write func(*store.Tx)) {
	t.dirty, t.writes = true, append(t.writes, write)
}

func (t *task) log(format string, args ...any) {
	t.dirty, t.events = true, append(t.events, store.Event{State: t.State, Text: fmt.Sprintf(format, args...)})
}

func (t *task) move(to store.State, format string, args ...any) {
	t.State, t.moved = to, true
	t.announce(fmt.Sprintf(format, args...))
}

func (t *task) announce(activity string) {
	t.Activity, t.Starved = activity, false
	t.log("%s", activity)
}

// wait says, once, what the attempt waits for, and lets the night end without it.
func (t *task) wait(format string, args ...any) {
	t.idle = true
	if text := fmt.Sprintf(format, args...); text != t.Activity {
		t.Left.Until = time.Time{}
		t.announce(text)
	}
}

// again asks for a step at a time.
func (t *task) again(at time.Time) {
	if at.Before(t.due) {
		t.due = at
	}
}

// ripe reports whether a timer has run out, and if so winds it up again. A
// timer further off than its period means that the clock was set back.
func (t *task) ripe(timer *time.Time, now time.Time, period time.Duration) bool {
	ripe := !now.Before(*timer) || timer.Sub(now) > period+time.Hour
	if ripe {
		*timer = now.Add(period)
	}
	t.again(*timer)
	return ripe
}

func (t *task) changeJob(j *store.Job) {
	t.dirty = true
	if !slices.Contains(t.dirtyJobs, j) {
		t.dirtyJobs = append(t.dirtyJobs, j)
	}
}

func (t *task) running() bool { return slices.ContainsFunc(t.jobs, (*store.Job).Open) }

func (t *task) runningOn(key tuner.Key) bool {
	return slices.ContainsFunc(t.jobs, func(j *store.Job) bool { return j.Open() && j.Recipe.Key == key })
}

func (t *task) stopJobs() {
	for _, j := range t.jobs {
		if j.Open() && !j.Stopping {
			j.Stopping, t.pollAt = true, time.Time{}
			t.changeJob(j)
		}
	}
}

// completed lists the latest candidate's jobs on a recipe that gave all their results.
func (t *task) completed(key tuner.Key, purpose tuner.Purpose) []*store.Job {
	return slices.DeleteFunc(slices.Clone(t.jobs), func(j *store.Job) bool {
		return j.Candidate != len(t.Candidates) || j.Recipe.Key != key || j.Purpose != purpose || !j.Complete()
	})
}

// name sets the attempt apart from those of every store.
func (t *task) name() string { return t.ID.String() + "-" + t.Token }
