// Package attempt decides what an attempt does next, and how it ends. It does
// no I/O and reads no clock.
//
// Decide returns an Action. The loop carries that out and hands back what came
// of it, through Prepared, Probed, Advised or Settle. Each of these changes the
// attempt in memory only, and notes in its Journal what must be saved with it.
//
// states.go has the table of states. What sets one kind of attempt apart is in
// that kind's file: change.go, search.go, check.go, bisect.go and calibration.go.
// What they share is the trial, in trial.go.
package attempt

import (
	"fmt"
	"slices"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
)

// Attempt is a live attempt with its jobs.
type Attempt struct {
	*store.Attempt
	Jobs []*store.Job

	World   World
	Journal Journal
	// Idle says that it can do nothing more with tonight's means.
	Idle bool
	// WantsNight says that it would go on at once if a night were begun for it.
	WantsNight bool
}

// World is all that a decision may know beyond its own attempt. The loop renews it before each.
type World struct {
	Now       time.Time
	Config    policies.Config
	Knowledge engines.Knowledge
	Runner    seam.Traits
	Paused    bool
	Night     *store.Night // the one under way, or nil
	Live      []*Attempt   // oldest first
}

// Journal is what must be saved in one transaction with the attempt.
type Journal struct {
	Progressed bool // other attempts may be unblocked by it
	Jobs       []*store.Job
	Events     []store.Event
	Writes     []func(*store.Tx)
}

// kind is the decisions in which the kinds of attempt differ.
type kind interface {
	// prepare says what preflight is to fetch and make.
	prepare(*Attempt) Action
	// begin takes that in, once the recipes are the attempt's subjects.
	begin(*Attempt, Prepared)
	// measure returns the next job, or moves on when the evidence is in.
	measure(*Attempt) Action
	// settle takes in a job of the latest candidate that has ended.
	settle(*Attempt, *store.Subject, *store.Job)
	// conclude acts on the verdict.
	conclude(*Attempt) Action
}

var kinds = map[store.Kind]kind{
	store.KindChange:      change{},
	store.KindSearch:      searching{},
	store.KindCheck:       check{},
	store.KindBisect:      change{},
	store.KindCalibration: calibration{},
}

// kind returns what decides for the attempt now.
func (a *Attempt) kind() kind {
	if b := a.Bisecting(); b != nil {
		return bisection{b}
	}
	return kinds[a.Kind]
}

// New returns a proposed attempt. The token must be random; saving gives it an ID.
func New(kind store.Kind, recipes []tuner.Recipe, asked tuner.Change, token string, now time.Time) *Attempt {
	return &Attempt{Attempt: &store.Attempt{
		Token:        token,
		Kind:         kind,
		Keys:         tuner.Keys(recipes),
		Fingerprints: tuner.Fingerprints(recipes),
		Asked:        asked,
		Next:         firstCandidate(recipes, asked),
		State:        store.Proposed,
		Activity:     "Waiting for a night",
		Created:      now,
	}}
}

// Decide returns what to do next, or nil if there is nothing to do for now.
func (a *Attempt) Decide() Action {
	switch a.State {
	case store.Proposed:
		return Admit{}
	case store.Preflight:
		if a.Running() || a.Blocked() {
			return nil // the last candidate's jobs end first
		}
		return a.kind().prepare(a)
	case store.Baseline, store.Searching, store.Measuring:
		return a.kind().measure(a)
	case store.Judged:
		if c := a.Latest(); c.Unconfirmed {
			return Resolve{c.Change.Image}
		}
		return a.kind().conclude(a)
	default:
		return nil
	}
}

// Phase changes whenever the answer to an earlier action would be out of date.
type Phase struct {
	state      store.State
	candidates int
	next       string
}

// Phase returns where the attempt stands.
func (a *Attempt) Phase() Phase {
	p := Phase{state: a.State, candidates: len(a.Candidates)}
	if a.Next != nil {
		p.next = string(a.Next.Origin) + a.Next.Change.String()
	}
	return p
}

// Name sets the attempt apart from those of every store.
func (a *Attempt) Name() string { return a.ID.String() + "-" + a.Token }

// Also adds a write to the transaction that saves the attempt.
func (a *Attempt) Also(write func(*store.Tx)) { a.Journal.Writes = append(a.Journal.Writes, write) }

// Log adds a line to the attempt's log.
func (a *Attempt) Log(format string, args ...any) {
	a.Journal.Events = append(a.Journal.Events, store.Event{State: a.State, Text: fmt.Sprintf(format, args...)})
}

// Progress notes a step that others may be waiting for.
func (a *Attempt) Progress() {
	a.Moved = a.World.Now
	a.Journal.Progressed = true
}

// Announce says what the attempt is doing now.
func (a *Attempt) Announce(activity string) {
	a.Activity = activity
	a.Starved = false
	a.Log("%s", activity)
}

// Wait says, once, what the attempt waits for, and lets the night end without it.
func (a *Attempt) Wait(format string, args ...any) {
	a.Idle = true
	if text := fmt.Sprintf(format, args...); text != a.Activity {
		a.Left.Until = time.Time{}
		a.Announce(text)
	}
}

// Overdue reports whether the attempt has stood still for as long as it may wait for a person.
func (a *Attempt) Overdue() bool {
	return a.World.Now.Sub(a.Moved) > a.World.Config.PullRequest.DraftExpiry
}

// ChangeJob has a job saved with the attempt.
func (a *Attempt) ChangeJob(j *store.Job) { a.Journal.Jobs = list.AppendNew(a.Journal.Jobs, j) }

// Running reports whether a job has yet to end.
func (a *Attempt) Running() bool { return slices.ContainsFunc(a.Jobs, (*store.Job).Open) }

// StopJobs has every open job cancelled.
func (a *Attempt) StopJobs() {
	for _, j := range a.Jobs {
		if j.Open() && !j.Stopping {
			j.Stopping = true
			a.ChangeJob(j)
		}
	}
}
