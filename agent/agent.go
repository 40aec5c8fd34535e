// Package agent runs nights and attempts.
//
// One loop steps every attempt that is due. A step saves its intent, acts,
// then saves the result, and can find its own earlier effect by a key: a
// branch name, a job key or a comment marker. So a restart at any instant
// resumes with nothing lost and nothing done twice.
package agent

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nightjar/internal/git"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// Store is the agent's state.
type Store interface {
	View(func(*store.Tx) error) error
	Update(func(*store.Tx) error) error
	KeepCopy() error
}

// Clone is Nightjar's own clone of the repository, as git.Clone has it.
type Clone interface {
	DefaultBranch(context.Context) (string, error)
	Fetch(ctx context.Context, ref string) (tuner.Commit, error)
	Head(ctx context.Context, branch string) (tuner.Commit, error)
	Push(ctx context.Context, commit tuner.Commit, branch string) error
	DeleteBranch(ctx context.Context, branch string, expected tuner.Commit) error
	Tree(context.Context, tuner.Commit) (fs.FS, error)
	Commit(context.Context, git.Draft) (tuner.Commit, error)
	Keep(ctx context.Context, owner string, commit tuner.Commit) error
	Release(ctx context.Context, owner string) error
	IsAncestor(ctx context.Context, a, b tuner.Commit) (bool, error)
	MergeBase(ctx context.Context, a, b tuner.Commit) (tuner.Commit, error)
	Diff(ctx context.Context, from, to tuner.Commit) (string, error)
	Changed(ctx context.Context, from, to tuner.Commit) ([]string, error)
	LastChanged(ctx context.Context, commit tuner.Commit, file string, lines []int) (map[int]time.Time, error)
	Tidy(ctx context.Context, wanted []string, age time.Duration) error
}

// Parts are what an agent works with.
type Parts struct {
	Config    policies.Config
	Knowledge policies.Knowledge
	Store     Store
	Clone     Clone
	Format    func(fs.FS) Format // picks the format of a tree
	Runner    Runner
	Forge     Forge

	// The rest may be nil.
	Community Community
	Sweeps    Sweeps
	Officials Officials // nil for the ledger
	Registry  Registry
	Advisor   Advisor
	// Restore gives borrowed GPUs back to their day job, if no job is left. It
	// is called after a start, after a night and before a stop.
	Restore func(context.Context) error
	Now     func() time.Time
	Log     *slog.Logger

	// Scheduled makes the schedule begin nights.
	Scheduled bool
}

// Agent is the loop and the commands that steer it. It is safe for concurrent use.
type Agent struct {
	Records

	mu   sync.Mutex // held for a whole tick or command
	p    Parts
	wake chan struct{}

	pulse atomic.Pointer[Pulse]

	tasks []*task // the live attempts, oldest first
	// epoch rises whenever something happens that could unblock an attempt.
	epoch int
	// alarm is the earliest time at which the current tick has asked to be woken.
	alarm time.Time

	base      *base
	agenda    agenda
	listenAt  time.Time
	nightHold time.Time // after a failure to plan
	retainAt  time.Time
	community community
	restored  bool // no job has run since Restore was called
}

// idleCheck is the longest that the loop sleeps, so that it notices a clock
// that jumped or a machine that was suspended.
const idleCheck = time.Minute

// New returns an agent that has not yet done anything.
func New(p Parts) *Agent {
	a := &Agent{Records: Records{p.Store}, wake: make(chan struct{}, 1), epoch: 1}
	a.Reconfigure(p)
	return a
}

// Reconfigure replaces everything but the store, between two ticks.
func (a *Agent) Reconfigure(p Parts) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p.Now == nil {
		p.Now = time.Now
	}
	if p.Log == nil {
		p.Log = slog.New(slog.DiscardHandler)
	}
	p.Store = a.store
	a.p, a.base, a.agenda, a.retainAt = p, nil, agenda{}, time.Time{}
	a.epoch++
	a.rouse()
}

// now drops the monotonic reading, which would not survive the store.
func (a *Agent) now() time.Time { return a.p.Now().Round(0) }

func (a *Agent) rouse() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *Agent) wakeAt(t time.Time) {
	if t.Before(a.alarm) {
		a.alarm = t
	}
}

// Tick does everything that is due, and returns when to call it again. An
// attempt's own troubles are recorded with the attempt and are no error here.
func (a *Agent) Tick(ctx context.Context) (next time.Time, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.alarm = a.now().Add(idleCheck)
	began := a.epoch
	err = errors.Join(a.load(), a.listen(ctx), a.beginNight(), a.load())
	for _, t := range a.tasks {
		err = errors.Join(err, a.attend(ctx, t))
	}
	a.tasks = slices.DeleteFunc(a.tasks, func(t *task) bool { return !t.Live() })
	// A night admits and ends only once every attempt has caught up.
	if a.epoch == began && err == nil {
		err = a.keepNight(ctx)
	}
	if a.epoch == began && err == nil {
		a.retain(ctx)
	}
	if a.epoch != began {
		a.wakeAt(a.now())
	}
	return a.alarm, errors.Join(err, a.restore(ctx))
}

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

// Serve ticks until ctx ends.
func (a *Agent) Serve(ctx context.Context) {
	for ctx.Err() == nil {
		pulse := a.Pulse()
		pulse.Began = time.Now()
		a.pulse.Store(&pulse)
		next, err := a.Tick(ctx)
		a.pulse.Store(&Pulse{Ended: time.Now(), Err: err})
		a.mu.Lock()
		pause := next.Sub(a.now())
		if err != nil && ctx.Err() == nil {
			a.p.Log.Error("A pass failed and will be repeated", "error", err)
			pause = max(pause, time.Second)
		}
		a.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-time.After(pause):
		}
	}
}

// Halt ends every job that is under way, and waits until the runner confirms
// it. The attempts run those jobs again when they resume.
func (a *Agent) Halt(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tasks = nil
	if err := a.load(); err != nil {
		return err
	}
	for _, t := range a.tasks {
		t.stopJobs()
	}
	for {
		for _, t := range a.tasks {
			t.pollAt = time.Time{}
			if err := a.tend(ctx, t); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(a.tasks, (*task).running) {
			return a.giveBack(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.pace().poll):
		}
	}
}

// pace holds the intervals that suit where jobs run.
type pace struct {
	poll, slowestPoll time.Duration
	retry             time.Duration // the first pause after an error or a fault
	parallel          int
}

func (a *Agent) pace() pace {
	var p pace
	switch a.p.Config.Runner.Kind {
	case policies.ActionsRunner:
		p = pace{poll: 30 * time.Second, slowestPoll: 2 * time.Minute, retry: 30 * time.Second, parallel: 4}
	case policies.SlurmRunner:
		p = pace{poll: time.Second, slowestPoll: 30 * time.Second, retry: 5 * time.Second, parallel: 4}
	default:
		p = pace{poll: 20 * time.Millisecond, slowestPoll: 2 * time.Second, retry: 200 * time.Millisecond, parallel: 1}
	}
	if n := a.p.Config.Runner.Parallel; n > 0 {
		p.parallel = n
	}
	return p
}
