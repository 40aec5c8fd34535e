package fakegithub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"nightjar/tuner"
)

// Run is a workflow run as a test sees it.
type Run struct {
	ID                     int64
	Workflow, Title, Event string
	Branch                 string
	Head                   tuner.Commit
	Inputs                 map[string]string
	Attempt                int
	Conclusion             string        // empty until it has ended
	Idle                   bool          // it has no job to run
	Held                   time.Duration // the time that its jobs have had on the cluster's runners, together
}

type run struct {
	Run
	repository, actor             string
	plan                          Plan
	created, shown, started, ends time.Time
	cancelled, deleted            bool
	jobs                          []*job
	artifacts                     []*artifact
}

// Runs returns every run, the oldest first.
func (s *Server) Runs() []Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncPulls()
	var runs []Run
	for _, r := range s.runs {
		r.Conclusion, r.Held = r.conclusion(s.now()), r.held(s.now())
		runs = append(runs, r.Run)
	}
	return runs
}

// CancelRun cancels a run as a person.
func (s *Server) CancelRun(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run(id).stop(s.now())
}

// DeleteRun deletes a run as a person.
func (s *Server) DeleteRun(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.run(id)
	r.stop(s.now())
	r.deleted = true
}

func (s *Server) start(public Run, repository, actor string, trigger Trigger) *run {
	public.ID = s.nextID()
	r := &run{Run: public, repository: repository, actor: actor, plan: s.Workflows[public.Workflow](trigger), created: s.now(), shown: s.now().Add(s.ListDelay)}
	for _, other := range s.runs {
		if r.plan.Group != "" && other.plan.Group == r.plan.Group {
			other.stop(s.now().Add(s.CancelDelay))
		}
	}
	r.Idle = len(r.plan.Stages) == 0
	s.runs = append(s.runs, r)
	s.attempt(r)
	return r
}

// run returns a run that the API shows, or nil.
func (s *Server) run(id int64) *run {
	for _, r := range s.runs {
		if r.ID == id && s.shows(r) {
			return r
		}
	}
	return nil
}

func (s *Server) shows(r *run) bool { return !r.deleted && !s.now().Before(r.shown) }

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *Server) renderRun(r *run) object {
	url := s.api("/actions/runs/%d", r.ID)
	return withURLs(object{
		"id": r.ID, "node_id": fmt.Sprint("WR_", r.ID), "run_number": r.ID, "run_attempt": r.Attempt, "url": url, "html_url": s.web("/actions/runs/%d", r.ID),
		"display_title": r.Title, "event": r.Event, "actor": s.user(r.actor), "workflow_id": workflowID(r.Workflow), "path": ".github/workflows/" + r.Workflow,
		"status": r.status(s.now()), "conclusion": orNull(r.conclusion(s.now())),
		"head_branch": r.Branch, "head_sha": r.Head, "head_commit": nil, "pull_requests": []object{},
		"repository": s.repository(Repository), "head_repository": s.repository(r.repository),
		"created_at": r.created, "run_started_at": r.started, "updated_at": r.started,
	}, url, "jobs", "logs", "check_suite", "cancel", "rerun", "artifacts", "workflow")
}

func (s *Server) listRuns(c call) reply {
	const searchLimit = 1000
	file := c.PathValue("workflow_id")
	if _, found := s.definition(file); !found {
		return notFound
	}
	s.syncPulls()
	since, _ := time.Parse(time.RFC3339, strings.TrimPrefix(c.URL.Query().Get("created"), ">="))
	var runs []*run
	for _, r := range slices.Backward(s.runs) {
		if r.Workflow == file && s.shows(r) && !r.created.Before(since) && len(runs) < searchLimit &&
			c.wants("event", r.Event) && c.wants("actor", r.actor) && c.wants("branch", r.Branch) && c.wants("head_sha", string(r.Head)) {
			runs = append(runs, r)
		}
	}
	return paged(c, "workflow_runs", runs, s.renderRun)
}

func (s *Server) getRun(c call) reply {
	if r := s.run(c.number("run_id")); r != nil {
		return ok(s.renderRun(r))
	}
	return notFound
}

func (s *Server) cancelRun(c call) reply {
	r := s.run(c.number("run_id"))
	switch {
	case r == nil:
		return notFound
	case r.conclusion(s.now()) != "":
		return refuse(http.StatusConflict, "Cannot cancel a workflow run that is completed.")
	case r.plan.Stalls:
		return refuse(http.StatusConflict, "Cannot cancel a workflow run that has not been queued yet.")
	case strings.HasSuffix(c.URL.Path, "force-cancel"):
		r.stop(s.now())
		s.record("force-cancel %d", r.ID)
	default:
		r.stop(s.now().Add(s.CancelDelay))
		s.record("cancel %d", r.ID)
	}
	return reply{status: http.StatusAccepted, body: object{}}
}

func (s *Server) rerunFailed(c call) reply {
	r := s.run(c.number("run_id"))
	if r == nil {
		return notFound
	}
	if conclusion := r.conclusion(s.now()); conclusion != "failure" && conclusion != "cancelled" {
		return refuse(http.StatusForbidden, "This workflow run cannot be retried")
	}
	if s.RerunsDropArtifacts {
		r.artifacts = nil
	}
	s.attempt(r)
	s.record("rerun %d", r.ID)
	return created(object{})
}

func (s *Server) listJobs(c call) reply {
	r := s.run(c.number("run_id"))
	if r == nil {
		return notFound
	}
	jobs := r.latest()
	if c.URL.Query().Get("filter") == "all" {
		jobs = slices.Clone(r.jobs)
	}
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.created.After(s.now()) })
	return paged(c, "jobs", jobs, func(j *job) object { return s.renderJob(r, j) })
}

func (s *Server) renderJob(r *run, j *job) object {
	now := s.now()
	o := object{
		"id": j.id, "node_id": fmt.Sprint("J_", j.id), "name": j.name, "run_id": r.ID, "run_attempt": j.attempt, "workflow_name": r.Title,
		"url": s.api("/actions/jobs/%d", j.id), "run_url": s.api("/actions/runs/%d", r.ID), "check_run_url": s.api("/check-runs/%d", j.id), "html_url": nil,
		"head_sha": r.Head, "head_branch": r.Branch, "labels": []string{"self-hosted", "gpu"}, "steps": []object{},
		"status": "queued", "conclusion": nil, "created_at": j.created, "started_at": j.created, "completed_at": nil,
		"runner_id": nil, "runner_name": nil, "runner_group_id": nil, "runner_group_name": nil,
	}
	if j.hosted {
		o["labels"] = []string{"ubuntu-latest"}
	}
	step := object{"name": "Run", "number": 1, "status": "in_progress", "conclusion": nil}
	if j.hadRunner(now) {
		with(o, object{"status": "in_progress", "started_at": j.started, "runner_id": 1, "runner_name": j.Runner, "steps": []object{step}})
	}
	if !now.Before(j.ends) {
		with(o, object{"status": "completed", "conclusion": j.conclusion, "completed_at": j.ends})
		if !j.Lost {
			with(step, object{"status": "completed", "conclusion": j.conclusion})
		}
	}
	return o
}

func (s *Server) listAnnotations(c call) reply {
	var notes []string
	for _, r := range s.runs {
		for _, j := range r.jobs {
			if j.id == c.number("check_run_id") && j.Overran {
				notes = append(notes, fmt.Sprint("The job has exceeded the maximum execution time of ", j.Takes))
			}
		}
	}
	return paged(c, "", notes, func(message string) object {
		return object{
			"path": ".github", "start_line": 1, "end_line": 1, "start_column": nil, "end_column": nil,
			"annotation_level": "failure", "title": "", "message": message, "raw_details": "", "blob_href": s.web("/blob"),
		}
	})
}
