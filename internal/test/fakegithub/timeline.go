package fakegithub

import (
	"cmp"
	"slices"
	"time"
)

const longestQueue = 24 * time.Hour

// job is one attempt of a Job. Its times are settled when the attempt starts,
// and only a cancellation changes them; the clock says how far it has come.
type job struct {
	id      int64
	name    string
	hosted  bool
	attempt int
	carried bool // over from the attempt before, and not run again
	Outcome
	conclusion             string
	created, started, ends time.Time
}

type artifact struct {
	Artifact
	id      int64
	created time.Time
}

// hadRunner reports whether the job has left the queue by now.
func (j *job) hadRunner(now time.Time) bool {
	return !now.Before(j.started) && !j.ends.Before(j.started)
}

// attempt runs what failed in the attempt before, and every later stage.
func (s *Server) attempt(r *run) {
	before := r.latest()
	r.Attempt++
	r.started, r.ends, r.cancelled = s.now(), s.now().Add(5*time.Second), false
	upstreamRan := false
	for _, stage := range r.plan.Stages {
		start, uploaded, ran := r.ends, r.uploaded(), false
		for _, planned := range stage {
			i := slices.IndexFunc(before, func(j *job) bool { return j.name == planned.Name && j.conclusion == "success" })
			var j job
			if i >= 0 && !upstreamRan {
				j = *before[i]
				j.carried = true
				before = slices.Delete(before, i, i+1) // two jobs may share a name
			} else {
				j, ran = s.runJob(r, planned, start, uploaded), true
			}
			j.id, j.attempt = s.nextID(), r.Attempt
			r.jobs = append(r.jobs, &j)
			if j.ends.After(r.ends) {
				r.ends = j.ends
			}
		}
		upstreamRan = upstreamRan || ran
	}
}

func (s *Server) runJob(r *run, planned Job, at time.Time, uploaded []Artifact) job {
	out := planned.Run(r.Attempt, uploaded)
	j := job{name: planned.Name, hosted: planned.Hosted, Outcome: out, conclusion: "success", created: at, started: at.Add(out.Queue)}
	j.Runner, j.ends = cmp.Or(out.Runner, "runner"), j.started.Add(out.Takes)
	switch {
	case out.Queue > longestQueue:
		j.conclusion, j.ends, j.Artifacts = "cancelled", at.Add(longestQueue), nil
	case out.Overran:
		j.conclusion, j.Artifacts = "cancelled", nil
	case out.Failed || out.Lost:
		j.conclusion = "failure"
	}
	for _, a := range j.Artifacts {
		r.artifacts = append(r.artifacts, &artifact{a, s.nextID(), j.ends})
	}
	return j
}

// stop cancels whatever of a run has not ended by a time.
func (r *run) stop(at time.Time) {
	if !at.Before(r.ends) {
		return
	}
	r.ends, r.cancelled = at, true
	r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool { return j.created.After(at) })
	r.artifacts = slices.DeleteFunc(r.artifacts, func(a *artifact) bool { return a.created.After(at) })
	for _, j := range r.jobs {
		if j.ends.After(at) {
			j.conclusion, j.ends = "cancelled", at
		}
	}
}

func (r *run) held(now time.Time) (total time.Duration) {
	for _, j := range r.jobs {
		if !j.hosted && !j.carried && j.hadRunner(now) {
			total += min(j.ends.Sub(j.started), now.Sub(j.started))
		}
	}
	return total
}

func (r *run) latest() []*job {
	return slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return j.attempt != r.Attempt })
}

func (r *run) uploaded() []Artifact {
	var all []Artifact
	for _, a := range r.artifacts {
		all = append(all, a.Artifact)
	}
	return all
}

// conclusion is empty until the run has ended.
func (r *run) conclusion(now time.Time) string {
	switch {
	case now.Before(r.ends) || r.plan.Stalls:
		return ""
	case r.cancelled || slices.ContainsFunc(r.latest(), func(j *job) bool { return j.Overran }):
		return "cancelled"
	case r.plan.Invalid:
		return "failure"
	case len(r.plan.Stages) == 0:
		return "skipped"
	case slices.ContainsFunc(r.latest(), func(j *job) bool { return j.conclusion != "success" }):
		return "failure"
	}
	return "success"
}

func (r *run) status(now time.Time) string {
	switch {
	case r.conclusion(now) != "":
		return "completed"
	case slices.ContainsFunc(r.latest(), func(j *job) bool { return j.hadRunner(now) && now.Before(j.ends) }):
		return "in_progress"
	}
	return "queued"
}
