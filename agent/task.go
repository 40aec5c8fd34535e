package agent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/review"
	"nightjar/store"
)

// task is a live attempt as the loop holds it. A turn changes it freely, and
// save makes all of that durable at once; a turn that fails has it read again.
type task struct {
	*attempt.Attempt
	saved    [sha256.Size]byte // a digest of the attempt as the store has it
	revision review.Revision
	stale    bool // it may differ from the store, and must be read again

	epoch int // the loop's, at the last step
	next  timer

	// An attempt has three kinds of lane, so that none of them holds up the others.
	work  lane             // preflight, the search and the advisor
	jobs  map[int]*jobLane // one for each open job, by its number
	forge lane             // the pull request, its branch and its sweep

	review  *review.Review
	verdict *attempt.Review // the last decision, if it was for a review
}

func newTask(a *attempt.Attempt) *task {
	return &task{Attempt: a, revision: 1, jobs: map[int]*jobLane{}, review: &review.Review{}}
}

// load takes up the live attempts that the loop does not hold yet, and reads stale ones again.
func (l *loop) load() error {
	return l.Store.View(func(tx *store.Tx) error {
		for _, id := range tx.Live() {
			if l.task(id) == nil {
				t := newTask(&attempt.Attempt{Attempt: &store.Attempt{ID: id}})
				t.stale = true
				l.tasks = append(l.tasks, t)
			}
		}
		for _, t := range l.tasks {
			if !t.stale {
				continue
			}
			stored, jobs := tx.Attempt(t.ID), tx.Jobs(t.ID)
			if stored != nil && tx.Err() == nil {
				*t.Attempt = attempt.Attempt{Attempt: stored, Jobs: jobs}
				t.saved = digestOf(stored)
				t.revision++
				t.stale = false
			}
		}
		return nil
	})
}

func (l *loop) task(id store.ID) *task {
	if i := slices.IndexFunc(l.tasks, func(t *task) bool { return t.ID == id }); i >= 0 {
		return l.tasks[i]
	}
	return nil
}

func digestOf(a *store.Attempt) [sha256.Size]byte {
	data, _ := json.Marshal(a) // saving reports what cannot be encoded
	return sha256.Sum256(data)
}

// world returns what an attempt's decisions may know.
func (l *loop) world() (attempt.World, error) {
	control, night, err := l.tonight()
	w := attempt.World{
		Now: l.now(), Config: l.Config, Knowledge: l.Knowledge, Runner: l.traits, Paused: control.Paused, Night: night,
	}
	for _, t := range l.tasks {
		w.Live = append(w.Live, t.Attempt)
	}
	return w, err
}

var errStale = errors.New("the attempt could not be read from the store")

// turn lets a function change an attempt, and saves all that it did or nothing.
func (l *loop) turn(t *task, change func()) error {
	if t.stale {
		return errStale
	}
	err := l.guard(func() (err error) {
		if t.World, err = l.world(); err != nil {
			return err
		}
		phase, ending := t.Phase(), t.Ending
		change()
		if t.Phase() != phase {
			t.work.interrupt()
			t.work.reset()
		}
		if ending == nil && t.Ending != nil {
			t.forge.interrupt()
		}
		t.showTrouble()
		return l.save(t)
	})
	if err != nil {
		t.stale = true
		return errors.Join(err, l.load())
	}
	return nil
}

func (l *loop) save(t *task) error {
	journal := t.Journal
	digest := digestOf(t.Attempt.Attempt)
	if digest == t.saved && len(journal.Jobs)+len(journal.Events)+len(journal.Writes) == 0 && !journal.Progressed {
		return nil
	}
	err := l.write(func(tx *store.Tx) {
		tx.PutAttempt(t.Attempt.Attempt)
		for _, j := range journal.Jobs {
			tx.PutJob(t.ID, j)
		}
		for _, e := range journal.Events {
			e.Attempt = t.ID
			e.At = t.World.Now
			tx.AddEvent(e)
		}
		for _, write := range journal.Writes {
			write(tx)
		}
	})
	if err != nil {
		return err
	}
	for _, e := range journal.Events {
		l.Log.Info(e.Text, "attempt", int(t.ID), "state", e.State)
	}
	if journal.Progressed {
		l.epoch++
	}
	t.Journal = attempt.Journal{}
	t.saved = digest
	t.revision++
	return nil
}

// lanes lists the work lane, those of the jobs in order, and the forge's.
func (t *task) lanes() []*lane {
	lanes := []*lane{&t.work}
	for _, j := range t.Jobs {
		if n := t.jobs[j.Seq]; n != nil && j.Open() {
			lanes = append(lanes, &n.lane)
		}
	}
	return append(lanes, &t.forge)
}

// showTrouble puts the errors of all lanes where people see them.
func (t *task) showTrouble() {
	var trouble *store.Trouble
	for _, n := range t.lanes() {
		switch {
		case n.err == nil:
		case trouble == nil:
			trouble = &store.Trouble{Error: n.err.Error(), Times: n.failures}
		default:
			trouble.Error += "; " + n.err.Error()
		}
	}
	t.Trouble = trouble
}

// stalled reports whether the attempt's measuring is stuck on an error.
func (t *task) stalled() bool {
	return slices.ContainsFunc(t.lanes(), func(n *lane) bool { return n != &t.forge && n.stalled() })
}

// again asks for a step at a time.
func (t *task) again(at time.Time) {
	if at.Before(t.next.at) {
		t.next.at = at
	}
}

// hurry has everything looked at afresh, since a person is waiting.
func (t *task) hurry() {
	t.next = timer{}
	t.review = &review.Review{}
	for _, n := range t.lanes() {
		if n.next = (timer{}); n.stalled() {
			n.failures = 0
		}
	}
}

// sendFor sends an errand on one of an attempt's lanes. What it returns is applied in a
// turn of its own, and then, whether all went well or not, the lanes that are free go on.
func (l *loop) sendFor(t *task, n *lane, work func(context.Context) (apply func(), err error)) {
	send(l, n, work, func(apply func(), err error) error {
		if errors.Is(err, errInterrupted) {
			t.next = timer{}
			return nil
		}
		if err == nil {
			err = l.turn(t, apply)
		}
		if err != nil {
			err = l.fail(t, n, err)
		}
		if l.pollJobs(t); n == &t.work || n == &t.forge {
			err = errors.Join(err, l.stepReview(t))
		}
		return err
	})
}

// fail records that a lane's errand or turn failed. It returns an error only if the store fails.
func (l *loop) fail(t *task, n *lane, cause error) error {
	isNew := n.err == nil || n.err.Error() != cause.Error()
	n.backOff(l.now(), l.traits.Retry, cause)
	t.again(n.next.at)
	if n == &t.forge {
		t.review = &review.Review{}
	}
	return l.turn(t, func() {
		if isNew {
			t.Log("Will try again: %v", cause)
		}
		if n == &t.work && n.stalled() && t.State == store.Preflight {
			t.Close(store.ReasonInfrastructure, "Preflight could not finish: %v", cause)
		}
		// A forge that will not close the pull request does not keep a cancelled attempt alive; it is asked on.
		if n == &t.forge && n.stalled() && t.State == store.Cleanup && t.Ending.Reason == store.ReasonCancelled && !t.Running() {
			t.CleanedUp()
		}
	})
}
