package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"nightjar/store"
)

// Pulse tells how the loop of Serve is doing, by the real clock.
type Pulse struct {
	Began time.Time // of the pass under way; zero between passes
	Ended time.Time // of the last pass; zero before the first
	Err   error     // of the last pass
}

// Pulse never waits for the loop.
func (a *Agent) Pulse() Pulse {
	if p := a.pulse.Load(); p != nil {
		return *p
	}
	return Pulse{}
}

// Serve runs the loop until ctx ends, with each errand on a goroutine of its own.
// It then waits for the errands under way, and keeps what they have achieved.
func (a *Agent) Serve(ctx context.Context) {
	returned := make(chan *errand)
	away := 0
	var failure error // of the store, while an errand's result was taken in
	for ctx.Err() == nil {
		pulse := a.Pulse()
		pulse.Began = time.Now()
		a.pulse.Store(&pulse)
		err := errors.Join(failure, a.locked((*loop).step), a.locked((*loop).upkeep))
		a.pulse.Store(&Pulse{Ended: time.Now(), Err: err})

		for _, e := range a.takeErrands() {
			away++
			go func() {
				e.run(ctx)
				returned <- e
			}()
		}
		k := a.kit()
		pause := a.alarm().Sub(k.now())
		if err != nil && ctx.Err() == nil {
			k.Log.Error("A pass failed and will be repeated", "error", err)
			pause = max(pause, time.Second)
		}
		failure = nil
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-time.After(pause):
		case e := <-returned:
			away--
			failure = a.locked(e.finish)
		}
	}
	for ; away > 0; away-- {
		_ = a.locked((<-returned).finish) // what cannot be saved is found again at the next start
	}
}

// Tick is one pass of Serve with its errands run one after another, for a
// virtual clock. It returns when to call it again. An attempt's own troubles
// are recorded with the attempt and are no error here.
func (a *Agent) Tick(ctx context.Context) (next time.Time, err error) {
	for _, phase := range []func(*loop) error{(*loop).step, (*loop).upkeep} {
		err = errors.Join(err, a.locked(phase), a.runErrands(ctx))
	}
	return a.alarm(), err
}

func (a *Agent) takeErrands() []*errand {
	a.mu.Lock()
	defer a.mu.Unlock()
	errands := a.loop.errands
	a.loop.errands = nil
	return errands
}

// runErrands runs the errands that wait, and those that follow from them.
func (a *Agent) runErrands(ctx context.Context) (err error) {
	for errands := a.takeErrands(); len(errands) > 0; errands = a.takeErrands() {
		for _, e := range errands {
			e.run(ctx)
			err = errors.Join(err, a.locked(e.finish))
		}
	}
	return err
}

func (a *Agent) alarm() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loop.alarm()
}

// drive repeats a turn and its errands until it reports that it is done. It is for a time when Serve does not run.
func (a *Agent) drive(ctx context.Context, turn func(*loop) (done bool, err error)) error {
	for {
		done := false
		err := a.locked(func(l *loop) (err error) {
			if err = l.load(); err == nil {
				done, err = turn(l)
			}
			return err
		})
		if err = errors.Join(err, a.runErrands(ctx)); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(a.kit().traits.Poll, time.Second)):
		}
	}
}

// Halt ends the jobs that would run on unwatched once this process is gone, and waits
// until the runner confirms it. The attempts run those jobs again when they resume.
func (a *Agent) Halt(ctx context.Context) error {
	if !a.kit().traits.Attended {
		return nil
	}
	return a.drive(ctx, func(l *loop) (done bool, err error) {
		l.halting = true
		for _, t := range l.tasks {
			err = errors.Join(err, l.turn(t, t.StopJobs))
			l.pollJobs(t)
		}
		if slices.ContainsFunc(l.tasks, (*task).Running) {
			return false, err
		}
		l.restore.send(l)
		return true, err
	})
}

// Settle steps one attempt until it has finished or must wait. It is for a command given while no loop runs.
func (a *Agent) Settle(ctx context.Context, id store.ID) error {
	stepped := false
	return a.drive(ctx, func(l *loop) (done bool, err error) {
		t := l.task(id)
		switch {
		case t == nil || !t.Live() || t.Trouble != nil && t.State.Finished():
			return true, nil
		case t.stalled() || t.forge.stalled():
			return true, errors.New(t.Trouble.Error)
		case stepped && t.epoch == l.epoch && t.Trouble == nil && (t.Idle || t.State == store.InReview):
			return true, nil
		}
		stepped = true
		return false, l.stepTask(t)
	})
}
