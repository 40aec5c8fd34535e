package agent

import (
	"context"
	"fmt"
	"math"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// submit grants a job its budget and its place; pollJobs then starts it. If it cannot go now, the attempt waits.
func (l *loop) submit(t *task, run attempt.Run) {
	cost := t.Price(run)
	if t.Funded() && t.Affords(store.SpendOf(cost)) && l.roomFor(t, run.Subject.Recipe.Pool) && l.inTime(t, run.Job, cost.Time) {
		t.Submit(run)
	}
}

// roomFor keeps to the limits on attempts at once and on jobs in a pool.
func (l *loop) roomFor(t *task, pool string) bool {
	others, inPool := 0, 0
	for _, other := range l.tasks {
		if other != t && other.Running() {
			others++
		}
		for _, j := range other.Jobs {
			if j.Open() && j.Recipe.Pool == pool {
				inPool++
			}
		}
	}
	limit := l.Config.Runner.PerPool
	if (t.Running() || others < l.traits.Parallel) && (limit == 0 || inPool < limit) {
		return true
	}
	if !t.Running() {
		t.Wait("Waiting for other jobs to free the runner")
	}
	return false
}

// inTime keeps a job within the runner's window and, if the runner says so, the night.
func (l *loop) inTime(t *task, j *store.Job, takes time.Duration) bool {
	now, night, window := t.World.Now, t.World.Night, l.Config.Runner.Window
	closes, open := window.Closes(now)
	if !open {
		opens := window.Opens(now)
		t.Wait("Waiting for the runner's window, which opens at %s", opens.Format("15:04 MST"))
		t.Idle = night.Trigger != store.BySchedule || opens.After(night.Deadline)
		t.again(opens)
		return false
	}
	j.Deadline = closes
	end := closes
	if l.traits.EndsWithNight && (end.IsZero() || night.Deadline.Before(end)) {
		end = night.Deadline
	}
	// A night's first job is always tried, or a long one would never run.
	if !end.IsZero() && now.Add(takes).After(end) && night.Spent.Plus(night.Reserved) != (store.Spend{}) {
		t.Starve("too little time is left for the next job, so it goes on next night")
		return false
	}
	return true
}

// jobLane is the lane of one open job.
type jobLane struct {
	lane
	stopping bool // the job was, when the lane last looked
}

// pollJobs starts, polls or cancels each open job that is due, on a lane of its own.
func (l *loop) pollJobs(t *task) {
	for _, j := range t.Jobs {
		n := t.jobs[j.Seq]
		switch {
		case !j.Open():
			delete(t.jobs, j.Seq)
			continue
		case n == nil:
			n = &jobLane{}
			t.jobs[j.Seq] = n
		}
		if j.Stopping && !n.stopping {
			n.interrupt()
		}
		if n.stopping = j.Stopping; l.free(t, &n.lane) {
			l.pollJob(t, j, &n.lane)
		}
	}
}

func (l *loop) pollJob(t *task, j *store.Job, n *lane) {
	now := l.now()
	age := now.Sub(j.Created)
	period := min(max(age/20, l.traits.Poll), l.traits.SlowestPoll)
	if j.Stopping {
		period = l.traits.Poll
	}
	n.next = after(now, period)

	// A daemon sits out an outage rather than lose the rounds that it has paid for.
	patient := l.Scheduled && t.Measurements > 0 && age < attempt.LongestQueue
	lastTry := n.failures >= patience-1 && !patient
	runner, job, seq, stopping := l.Runner, j.Job, j.Seq, j.Stopping
	limiter, adjustable := runner.(seam.Limiter)
	moved := false
	if adjustable && !stopping {
		if limit := l.limitOf(t, j); limit > 0 && math.Abs(float64(limit-j.Limit)) > limitSlack*float64(limit) {
			job.Limit = limit
			moved = true
		}
	}
	l.sendFor(t, n, func(ctx context.Context) (func(), error) {
		status, err := poll(ctx, runner, job.Key, stopping)
		if err == nil && moved && (status.State == tuner.Queued || status.State == tuner.Running) {
			err = limiter.Limit(ctx, job.Key, job.Limit)
		}
		var unstarted error
		if err == nil && status.State == tuner.Absent && !stopping {
			unstarted = runner.Start(ctx, job)
			if !lastTry || ctx.Err() != nil {
				err = unstarted
			}
		}
		if err != nil {
			return nil, fmt.Errorf("job %d: %w", seq, err)
		}
		return func() {
			n.reset()
			if j := t.Jobs[seq-1]; moved && status.State != tuner.Ended {
				j.Limit = job.Limit
				t.ChangeJob(j)
			}
			if unstarted != nil {
				// Whether it arrived is unknown, so it is cancelled like any other.
				t.Close(store.ReasonInfrastructure, "The runner would not start a job: %v", unstarted)
			}
			l.polled(t, t.Jobs[seq-1], status, stopping)
		}, nil
	})
}

// limitSlack is the change in a job's limit that is not worth telling the runner.
const limitSlack = 0.01

// limitOf returns a job's reservation, and an equal share of what its night and its attempt have
// to spare. So the limits of all jobs keep within the budgets, should the daemon die at any instant.
func (l *loop) limitOf(t *task, j *store.Job) policies.GPUHours {
	night, _ := store.Read(l.Store, func(tx *store.Tx) *store.Night { return tx.Night(j.Night) })
	if night == nil {
		return j.Limit
	}
	var ofNight, ofAttempt policies.GPUHours
	for _, other := range l.tasks {
		for _, open := range list.Filter(other.Jobs, (*store.Job).Open) {
			if open.Night == j.Night {
				ofNight++
			}
			if other == t {
				ofAttempt++
			}
		}
	}
	return j.Reserved + min(night.Left().GPUHours/ofNight, t.Allowance()/ofAttempt)
}

func poll(ctx context.Context, runner seam.Runner, key tuner.JobKey, cancel bool) (tuner.JobStatus, error) {
	if cancel {
		if err := runner.Cancel(ctx, key); err != nil {
			return tuner.JobStatus{}, err
		}
	}
	return runner.Poll(ctx, key)
}

// polled takes in a job's status.
func (l *loop) polled(t *task, j *store.Job, status tuner.JobStatus, cancelled bool) {
	if status.State == tuner.Ended || status.State == tuner.Absent {
		l.running.Delete(j.Key)
	} else {
		l.running.Store(j.Key, status.Cost)
	}
	switch {
	case status.State == tuner.Ended:
		t.Settle(j, status)
	case status.State == tuner.Absent && cancelled:
		status = tuner.JobStatus{State: tuner.Ended, Cost: j.Status.Cost}
		for range j.Launches {
			failure := tuner.Failure{Kind: tuner.Interrupted, Detail: "The job was cancelled before it started."}
			status.Launches = append(status.Launches, tuner.LaunchResult{Failure: &failure})
		}
		t.Settle(j, status)
	case status.State != tuner.Absent:
		if t.Polled(j, status); status.Due() <= j.Reserved || j.Stopping {
			break
		}
		// If the night cannot be read, the next poll asks again.
		if granted, err := store.Read(l.Store, func(tx *store.Tx) *store.Night { return tx.Night(j.Night) }); err == nil {
			t.Extend(j, granted)
		}
	}
	if len(t.Journal.Jobs) > 0 {
		t.next = timer{} // the status comment follows
	}
}
