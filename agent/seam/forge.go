package seam

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// Forge keeps pull requests. Every call can be repeated. The agent pushes and
// deletes branches itself, with git.
type Forge interface {
	// Observe reports a pull request as it is, or returns ErrNoPull.
	Observe(context.Context, PullRef) (Pull, error)
	// Ensure makes a pull request as desired, and changes only what differs.
	// It opens one only if the branch has never had one and the state is
	// draft or open; otherwise it returns ErrNoPull. It never reopens one.
	Ensure(context.Context, Desired) (Pull, error)
}

// ErrNoPull means that the forge has no such pull request.
var ErrNoPull = errors.New("no such pull request")

// ErrNoDrafts means that the forge cannot make a pull request a draft. Ensure then opens none.
var ErrNoDrafts = errors.New("the repository takes no drafts")

// PullRef finds a pull request by its number or, without one, by its branch.
type PullRef struct {
	Number int
	Branch string
}

// Pull is a pull request as the forge has it.
type Pull struct {
	PullRef
	State tuner.PullState
	URL   string
	Base  string       // the branch that it targets
	Head  tuner.Commit // its newest commit
	// HeadRef fetches Head from the repository, even if it comes from a fork.
	HeadRef string
	Fork    bool
	Labels  []string
}

// Has reports whether the pull request has a label, in any letter case.
func (p Pull) Has(label string) bool {
	return slices.ContainsFunc(p.Labels, func(l string) bool { return strings.EqualFold(l, label) })
}

// Desired is what a pull request should be. A zero field is left as it is.
type Desired struct {
	PullRef
	Base         string
	Title, Body  string
	State        tuner.PullState
	AddLabels    []string // never one that a person has removed
	RemoveLabels []string
	Comments     []Comment
}

// Comment is a comment of Nightjar's, found again by its marker and edited in
// place. Its body stays under 65,000 bytes.
type Comment struct {
	Marker string // letters, digits and hyphens
	Body   string
}

// Community is the part of a forge where other people act.
type Community interface {
	// OpenPulls lists open pull requests that target a branch.
	OpenPulls(ctx context.Context, base string) ([]Pull, error)
	// Queued reports whether a pull request is in a merge queue, where its branch takes no push.
	Queued(ctx context.Context, pull int) (bool, error)
	// Commands lists the commands in comments written since a time, oldest
	// first, on open and closed pull requests alike. It leaves out quoted
	// commands and Nightjar's own. One may be listed again by a later call.
	Commands(ctx context.Context, since time.Time) ([]Command, error)
}

// Command is a "/nightjar" line in a comment.
type Command struct {
	ID      string // letters, digits and hyphens; the same each time it is listed
	Pull    int
	Author  string
	Allowed bool     // whether the author has write permission
	Words   []string // what follows "/nightjar"
	At      time.Time
}

// Sweeps follows the sweep that a repository itself runs on a pull request.
type Sweeps interface {
	// Sweep reports on the newest sweep at exactly this head, with a launch
	// for each of the recipes, which are as that head has them. It starts no rerun that would take the sweep past the limit.
	Sweep(
		ctx context.Context, branch string, head tuner.Commit, recipes []tuner.Recipe, limit policies.GPUHours,
	) (SweepStatus, error)
	// CancelSweeps asks every unfinished sweep of a branch to end, and reports
	// whether all have.
	CancelSweeps(ctx context.Context, branch string) (ended bool, err error)
	// Reused reports whether a pull request has a reuse command that the repository heeds.
	Reused(ctx context.Context, pull int, command string) (bool, error)
}

// SweepStatus is the state of a repository's own sweep.
type SweepStatus struct {
	tuner.JobStatus
	Run string // the ID that the reuse command takes
}

// RetryError is a failure that names when to ask again, as a rate limit does.
type RetryError struct {
	At  time.Time
	Err error
}

func (e *RetryError) Error() string { return e.Err.Error() }
func (e *RetryError) Unwrap() error { return e.Err }
