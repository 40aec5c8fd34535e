package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// longestQueue is how long a job may wait for GPUs before that counts as a fault.
const longestQueue = 48 * time.Hour

// submit reserves budget for a job and saves it; tend then starts it. If the
// job cannot go now, submit says why and leaves the attempt waiting.
func (a *Agent) submit(t *task, s *store.Subject, j *store.Job) error {
	now := a.now()
	night, err := a.funding(t)
	if night == nil {
		return err
	}
	cost := price(t, s, j)
	if !a.affordable(t, night, spendOf(cost)) || !a.roomFor(t, s) || !a.inTime(t, night, j, cost.Time) {
		return nil
	}
	j.Seq, j.Candidate, j.Night, j.Created = len(t.jobs)+1, len(t.Candidates), night.ID, now
	// After a backup is restored, the runner may hold another job of this number, whose results must not pass for this one's.
	launches, _ := json.Marshal(j.Launches) // plain data
	name := fmt.Sprintf("a%s-%d", t.name(), j.Seq)
	j.Key = tuner.JobKey(name + "-" + digest(string(launches))[:4])
	j.Recipe, j.Limits, j.Estimate = s.Recipe, a.p.Config.Verdict.Limits, cost.Time
	if j.Seed == 0 {
		j.Seed = seed(name)
	}
	j.Reserved = min(reservation(s, cost).GPUHours, night.Left().GPUHours, a.allowance(t))
	j.Status.State = tuner.Absent
	reserve(t, night.ID, store.Spend{GPUHours: j.Reserved, Measurements: j.Planned()})
	t.jobs = append(t.jobs, j)
	t.changeJob(j)
	t.moved, t.pollAt = true, time.Time{}
	t.announce(report.JobName(j, len(t.completed(s.Recipe.Key, tuner.ForProof))+1))
	a.forecast(t)
	return a.save(t)
}

func seed(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64() >> 11 // small enough for any JSON reader
}

// roomFor keeps to the limits on attempts at once and on jobs in a pool.
func (a *Agent) roomFor(t *task, s *store.Subject) bool {
	others, inPool := 0, 0
	for _, other := range a.tasks {
		if other != t && other.running() {
			others++
		}
		for _, j := range other.jobs {
			if j.Open() && j.Recipe.Pool == s.Recipe.Pool {
				inPool++
			}
		}
	}
	limit := a.p.Config.Runner.PerPool
	if (t.running() || others < a.pace().parallel) && (limit == 0 || inPool < limit) {
		return true
	}
	if !t.running() {
		t.wait("Waiting for other jobs to free the runner")
	}
	return false
}

// inTime keeps a job within the runner's window and, on this machine, the night.
func (a *Agent) inTime(t *task, night *store.Night, j *store.Job, takes time.Duration) bool {
	now, runner := a.now(), a.p.Config.Runner
	closes, open := runner.Window.Closes(now)
	if !open {
		opens := runner.Window.Opens(now)
		t.wait("Waiting for the runner's window, which opens at %s", opens.Format("15:04 MST"))
		t.idle = night.Trigger != store.BySchedule || opens.After(night.Deadline)
		t.again(opens)
		return false
	}
	j.Deadline = closes
	end := closes
	if runner.Kind == policies.LocalRunner && (end.IsZero() || night.Deadline.Before(end)) {
		end = night.Deadline
	}
	// A night's first job is always tried, or a long one would never run.
	if !end.IsZero() && now.Add(takes).After(end) && night.Spent.Plus(night.Reserved) != (store.Spend{}) {
		t.starve("too little time is left for the next job, so it goes on next night")
		return false
	}
	return true
}

// tend starts, polls and cancels the attempt's open jobs, and takes in the
// results of those that have ended.
func (a *Agent) tend(ctx context.Context, t *task) error {
	if err := a.save(t); err != nil {
		return err
	}
	open := slices.DeleteFunc(slices.Clone(t.jobs), func(j *store.Job) bool { return !j.Open() })
	if len(open) == 0 {
		return nil
	}
	pace, now := a.pace(), a.now()
	period := min(max(now.Sub(open[len(open)-1].Created)/20, pace.poll), pace.slowestPoll)
	if slices.ContainsFunc(open, func(j *store.Job) bool { return j.Stopping }) {
		period = pace.poll
	}
	if !t.ripe(&t.pollAt, now, period) {
		return nil
	}
	for _, j := range open {
		if err := a.tendJob(ctx, t, j); err != nil {
			return fmt.Errorf("job %d: %w", j.Seq, err)
		}
		if err := a.save(t); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) tendJob(ctx context.Context, t *task, j *store.Job) error {
	if j.Stopping {
		if err := a.p.Runner.Cancel(ctx, j.Key); err != nil {
			return err
		}
	}
	status, err := a.p.Runner.Poll(ctx, j.Key)
	if err != nil {
		return err
	}
	switch {
	case status.State == tuner.Ended:
		return a.settle(ctx, t, j, status)
	case status.State == tuner.Absent && j.Stopping:
		return a.settle(ctx, t, j, neverRan(j, tuner.Interrupted, "The job was cancelled before it started."))
	case status.State == tuner.Absent:
		err := a.p.Runner.Start(ctx, j.Job)
		// A daemon sits out an outage rather than lose the rounds that it has paid for.
		patient := a.p.Scheduled && t.Measurements > 0 && a.now().Sub(j.Created) < longestQueue
		if err != nil && t.troubled(patience-1) && !patient && ctx.Err() == nil {
			// Whether it arrived is unknown, so it is cancelled like any other.
			j.Stopping = true
			t.changeJob(j)
			t.close(store.ReasonInfrastructure, "The runner would not start a job: %v", err)
			return nil
		}
		return err
	case status.State == tuner.Queued && !j.Stopping && a.now().Sub(j.Created) > longestQueue:
		t.close(store.ReasonInfrastructure, "Job %d waited more than %.0f hours for GPUs.", j.Seq, longestQueue.Hours())
	}
	before, was := j.Measured(), j.Status
	j.Status = status
	if status.State != was.State || j.Measured() != before || countLinks(status) != countLinks(was) {
		t.changeJob(j)
		a.forecast(t)
	}
	return a.extend(t, j)
}

func countLinks(status tuner.JobStatus) int {
	n := 0
	for _, l := range status.Launches {
		n += len(l.Links)
	}
	return n
}

func neverRan(j *store.Job, kind tuner.FailureKind, detail string) tuner.JobStatus {
	status := tuner.JobStatus{State: tuner.Ended, Cost: j.Status.Cost}
	for range j.Launches {
		status.Launches = append(status.Launches, tuner.LaunchResult{Failure: &tuner.Failure{Kind: kind, Detail: detail}})
	}
	return status
}

// settle takes in an ended job: its cost, what it teaches, and what follows
// from it. All of that is saved as one.
func (a *Agent) settle(ctx context.Context, t *task, j *store.Job, status tuner.JobStatus) error {
	j.Status, j.Ended = complete(j, status), a.now()
	t.changeJob(j)
	t.moved = true
	charge(t, j.Night, store.Spend{GPUHours: j.Reserved, Measurements: j.Planned()}, store.Spend{GPUHours: status.Cost, Measurements: j.Measured()})
	s := t.Subject(j.Recipe.Key)
	if s == nil {
		return nil
	}
	a.learn(t, s, j)
	if t.Ending != nil || t.State == store.Preflight || j.Candidate != len(t.Candidates) {
		return nil
	}
	if j.Purpose == tuner.ForSearch {
		a.settleWave(t, s, j)
		return nil
	}
	if i := j.Failed(); i >= 0 {
		return a.failed(ctx, t, s, j, i)
	}
	t.Faults = 0
	if j.Purpose == tuner.ForProof {
		a.judge(t, s, false)
	}
	return nil
}

// complete holds a runner to its word: a launch that lacks a point has failed.
func complete(j *store.Job, status tuner.JobStatus) tuner.JobStatus {
	results := make([]tuner.LaunchResult, len(j.Launches))
	copy(results, status.Launches)
	for i, l := range j.Launches {
		got := byPoint(results[i].Measurements)
		for _, p := range l.Points {
			if _, ok := got[p.ID()]; !ok && results[i].Failure == nil {
				results[i].Failure = &tuner.Failure{Kind: tuner.BadResult, Point: p.ID(), Detail: "No result came back for " + string(p.ID()) + "."}
			}
		}
	}
	status.Launches = results
	return status
}

func byPoint(measurements []tuner.Measurement) map[tuner.PointID]tuner.Metrics {
	metrics := make(map[tuner.PointID]tuner.Metrics, len(measurements))
	for _, m := range measurements {
		metrics[m.Point.ID()] = m.Metrics
	}
	return metrics
}
