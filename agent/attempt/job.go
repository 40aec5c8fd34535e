package attempt

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// LongestQueue is how long a job may wait for GPUs before that counts as a fault.
const LongestQueue = 48 * time.Hour

// Submit adds a job that the night has granted, and reserves its cost.
func (a *Attempt) Submit(run Run) {
	j, night := run.Job, a.World.Night
	j.Estimate = a.Price(run).Time
	j.Limit = min(night.Left().GPUHours, a.Allowance())
	j.Reserved = min(a.reservation(run).GPUHours, j.Limit)
	j.Seq = len(a.Jobs) + 1
	j.Candidate = len(a.Candidates)
	j.Night = night.ID
	j.Created = a.World.Now
	j.Recipe = run.Subject.Recipe
	j.Limits = a.World.Config.Verdict.Limits
	j.Capacity = a.World.Config.Verdict.Objective == policies.Capacity
	j.Fork = a.Pull != nil && a.Pull.Fork
	j.Status.State = tuner.Absent
	a.GPUPrice = a.World.Config.Budget.Price

	// After a backup is restored, the runner may hold another job of this
	// number, whose results must not pass for this one's.
	launches, _ := json.Marshal(j.Launches) // plain data
	name := fmt.Sprintf("a%s-%d", a.Name(), j.Seq)
	j.Key = tuner.JobKey(name + "-" + store.Digest(string(launches))[:4])
	if j.Seed == 0 {
		j.Seed = seed(name)
	}

	a.Jobs = append(a.Jobs, j)
	a.ChangeJob(j)
	a.Reserve(night.ID, store.Spend{GPUHours: j.Reserved, Measurements: j.Planned()})
	a.Progress()
	a.Announce(report.JobName(j, len(a.completed(j.Recipe.Key, tuner.ForProof))+1))
	if run.Why != "" {
		a.Log("%s", run.Why)
	}
	a.forecast()
}

func seed(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64() >> 11 // small enough for any JSON reader
}

// Polled takes in the status of a job that is queued or running.
func (a *Attempt) Polled(j *store.Job, status tuner.JobStatus) {
	if status.State == tuner.Queued && !j.Stopping && a.World.Now.Sub(j.Created) > LongestQueue {
		a.Close(store.ReasonInfrastructure, "Job %d waited more than %.0f hours for GPUs.", j.Seq, LongestQueue.Hours())
	}
	was := *j
	j.Status = status
	if was.Measured() == 0 && j.Measured() > 0 {
		a.weighFirstPoint(j)
	}
	if status.State != was.Status.State || j.Measured() != was.Measured() || countLinks(j) != countLinks(&was) {
		a.ChangeJob(j)
		a.forecast()
	}
}

func countLinks(j *store.Job) int {
	n := 0
	for _, l := range j.Status.Launches {
		n += len(l.Links)
	}
	return n
}

// Settle takes in a job that has ended: its cost, what it teaches, and what follows from it.
func (a *Attempt) Settle(j *store.Job, status tuner.JobStatus) {
	j.Status = failIncomplete(j, status)
	j.Ended = a.World.Now
	if j.Limit > 0 && status.Cost >= j.Limit && j.Failed() >= 0 && !j.Stopping {
		j.Stopping = true
		a.Log("Job %d stopped itself at its limit of %s", j.Seq, report.GPUHours(j.Limit))
	}
	a.ChangeJob(j)
	a.Progress()
	a.Charge(j.Night,
		store.Spend{GPUHours: j.Reserved, Measurements: j.Planned()},
		store.Spend{GPUHours: status.Cost, Measurements: j.Measured()})
	s := a.Subject(j.Recipe.Key)
	if s == nil {
		return
	}
	a.learn(s, j)
	if a.Ending == nil && a.State != store.Preflight && j.Candidate == len(a.Candidates) {
		a.kind().settle(a, s, j)
	}
}

// failIncomplete holds a runner to its word: a launch that lacks a point has failed.
// It notes the length of each measurement too.
func failIncomplete(j *store.Job, status tuner.JobStatus) tuner.JobStatus {
	results := make([]tuner.LaunchResult, len(j.Launches))
	copy(results, status.Launches)
	for i, l := range j.Launches {
		for k, m := range results[i].Measurements {
			results[i].Measurements[k].Length = l.Ran(m)
		}
		got := byPoint(results[i].Measurements)
		for _, id := range tuner.IDs(l.Points) {
			if _, ok := got[id]; !ok && results[i].Failure == nil {
				results[i].Failure = &tuner.Failure{Kind: tuner.BadResult, Point: id, Detail: "No result came back for " + string(id) + "."}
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

// completed lists the latest candidate's jobs on a recipe that gave all their results.
func (a *Attempt) completed(key tuner.Key, purpose tuner.Purpose) []*store.Job {
	from := 0
	if c := a.Latest(); c != nil && c.Trial(key) != nil {
		from = c.Trial(key).From
	}
	return list.Filter(a.Jobs, func(j *store.Job) bool {
		return j.Seq >= from && j.Candidate == len(a.Candidates) && j.Recipe.Key == key && j.Purpose == purpose && j.Complete()
	})
}
