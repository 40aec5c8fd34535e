// Package seam declares what the agent needs of the world outside: a runner, a
// repository's format, git, a forge, official results, a registry and an
// advisor. Every call may be slow, may fail and may be repeated, and calls come
// from several goroutines at once.
package seam

import (
	"context"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// Runner runs jobs somewhere. No call waits for a benchmark, or for a call about
// another job. An error means "ask again"; a failed benchmark is a result.
type Runner interface {
	Traits() Traits
	// Start is idempotent by the job's key, across restarts too.
	Start(context.Context, tuner.Job) error
	// Poll reports Absent for a job that Start has not fully submitted.
	Poll(context.Context, tuner.JobKey) (tuner.JobStatus, error)
	// Cancel asks a job to end; Poll confirms it. An absent or ended job is no error.
	Cancel(context.Context, tuner.JobKey) error
	// Forget deletes all that is kept of a job that has ended, logs included.
	Forget(context.Context, tuner.JobKey) error
	// Tidy removes what ended jobs have left that could not be removed at the time.
	Tidy(context.Context) error
}

// JobLister is a Runner that can find jobs without their keys. Those of any other are found by their branches.
type JobLister interface {
	// Jobs lists those of Nightjar's jobs that have not ended, whichever store they are for.
	Jobs(context.Context) ([]tuner.JobKey, error)
}

// Limiter is a Runner that can change the Limit of a job under way.
type Limiter interface {
	Limit(context.Context, tuner.JobKey, policies.GPUHours) error
}

// Traits are all that the agent knows of where jobs run.
type Traits struct {
	// A new job is polled at the first interval, and an old one at the second.
	Poll, SlowestPoll time.Duration
	// Retry is the first pause after an error or a fault.
	Retry time.Duration
	// Parallel is how many attempts may use the runner at once, unless the settings say.
	Parallel int
	// Queues says that every job waits long, so that few wide jobs beat many narrow ones.
	Queues bool
	// Shortens says that a launch's Requests are heeded, and Screens that its Brief is.
	Shortens, Screens bool
	// EndsWithNight says that the GPUs are lent for the night, so a job must fit into it.
	EndsWithNight bool
	// Attended says that jobs must not outlive a daemon that is asked to stop.
	Attended bool
}
