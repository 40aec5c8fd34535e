package fakegithub

import (
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"nightjar/tuner"
)

// Workflow says what a run does. It must not call the server.
type Workflow func(Trigger) Plan

// Trigger is what started a run: a dispatch, or something done to a pull request.
type Trigger struct {
	Inputs map[string]string

	Pull   Pull
	Action string // labeled, unlabeled, synchronize or ready_for_review
	Label  string
	// Comments are the bodies of members' comments on the pull request.
	Comments []string
}

// Plan is a run's jobs. Those of a stage start together, once the stage before
// has ended in any way. A run without jobs is skipped.
type Plan struct {
	Stages [][]Job
	// Group, if set, cancels every unfinished run of the same group.
	Group string
	// Invalid fails the run though no job fails, as a matrix does that is malformed or too large.
	Invalid bool
	// Stalls keeps the run from ever completing, or being cancelled.
	Stalls bool
}

// Job is one job of a run.
type Job struct {
	Name   string
	Hosted bool // on one of GitHub's own machines
	// Run is called for each attempt that runs the job, with what earlier stages uploaded.
	Run func(attempt int, uploaded []Artifact) Outcome
}

// Outcome is how a job goes.
type Outcome struct {
	Queue, Takes time.Duration // after a day in the queue it is cancelled
	Runner       string
	Failed       bool // in a step
	Lost         bool // with its runner, so that it leaves no log
	Overran      bool // its time limit, which GitHub calls cancelled
	Log          string
	Artifacts    []Artifact
}

// Artifact is a named set of files.
type Artifact struct {
	Name  string
	Files map[string]string
	Bare  bool // its one file is served as it is, and not in a zip archive
}

// definition is what the server reads of a workflow's file.
type definition struct {
	Name    string
	RunName string `yaml:"run-name"`
	On      struct {
		Dispatch *struct {
			Inputs map[string]struct{ Required bool }
		} `yaml:"workflow_dispatch"`
		PullRequest *struct{ Types []string } `yaml:"pull_request"`
	}
}

func (s *Server) definition(file string) (def definition, found bool) {
	data := s.file(s.Head(DefaultBranch), ".github/workflows/"+file)
	return def, data != nil && yaml.Unmarshal(data, &def) == nil
}

var expression = regexp.MustCompile(`\$\{\{(.*?)\}\}`)

// title understands expressions of the form inputs.a || inputs.b.
func (d definition) title(inputs map[string]string) string {
	if d.RunName == "" {
		return d.Name
	}
	return expression.ReplaceAllStringFunc(d.RunName, func(text string) string {
		for choice := range strings.SplitSeq(strings.Trim(text, "${}"), "||") {
			if _, name, _ := strings.Cut(strings.TrimSpace(choice), "inputs."); inputs[name] != "" {
				return inputs[name]
			}
		}
		return ""
	})
}

func workflowID(file string) uint32 { return crc32.ChecksumIEEE([]byte(file)) >> 1 }

func (s *Server) getWorkflow(c call) reply {
	file := c.PathValue("workflow_id")
	def, found := s.definition(file)
	if !found {
		return notFound
	}
	url := s.api("/actions/workflows/%s", file)
	return ok(withURLs(object{
		"id": workflowID(file), "node_id": "W_" + file, "name": def.Name, "path": ".github/workflows/" + file, "state": "active",
		"url": url, "created_at": founded, "updated_at": founded,
	}, url, "html", "badge"))
}

func (s *Server) dispatch(c call) reply {
	var in struct {
		Ref     string
		Inputs  map[string]string
		Details *bool `json:"return_run_details"`
	}
	c.decode(&in)
	file := c.PathValue("workflow_id")
	def, found := s.definition(file)
	unprocessable := func(format string, args ...any) reply {
		return refuse(http.StatusUnprocessableEntity, fmt.Sprintf(format, args...))
	}
	switch {
	case !found || s.Workflows[file] == nil:
		return notFound
	case s.Enterprise && in.Details != nil:
		return unprocessable("Invalid request.\n\n%q is not a permitted key.", "return_run_details")
	case def.On.Dispatch == nil:
		return unprocessable("Workflow does not have 'workflow_dispatch' trigger")
	case s.Head(in.Ref) == "":
		return unprocessable("No ref found for: %s", in.Ref)
	case len(c.body) > maxText:
		return unprocessable("inputs are too large")
	}
	for name := range in.Inputs {
		if _, declared := def.On.Dispatch.Inputs[name]; !declared {
			return unprocessable("Unexpected inputs provided: [%q]", name)
		}
	}
	for name, input := range def.On.Dispatch.Inputs {
		if input.Required && in.Inputs[name] == "" {
			return unprocessable("Required input '%s' not provided", name)
		}
	}
	r := s.start(Run{Workflow: file, Title: def.title(in.Inputs), Event: "workflow_dispatch", Branch: in.Ref, Head: s.Head(in.Ref), Inputs: in.Inputs},
		Repository, c.actor.login, Trigger{Inputs: in.Inputs})
	s.record("dispatch %s", r.Title)
	if in.Details == nil || !*in.Details {
		return reply{status: http.StatusNoContent}
	}
	return ok(object{"workflow_run_id": r.ID, "run_url": s.api("/actions/runs/%d", r.ID), "html_url": s.web("/actions/runs/%d", r.ID)})
}

// notify starts the workflows that listen for something done to a pull request.
func (s *Server) notify(p *pull, action, label, actor string) {
	trigger := Trigger{Pull: p.snapshot(), Action: action, Label: label}
	for _, c := range s.commentsOn(p.Number) {
		if association(c.Author) == "MEMBER" {
			trigger.Comments = append(trigger.Comments, c.Body)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(s.Workflows)) {
		def, _ := s.definition(file)
		if on := def.On.PullRequest; on != nil && p.State.Live() && slices.Contains(on.Types, action) && s.mergeable(p.Head, s.Head(p.Base)) {
			s.start(Run{Workflow: file, Title: def.Name + " - " + p.Title, Event: "pull_request", Branch: p.Branch, Head: p.Head},
				p.headRepository(), actor, trigger)
		}
	}
}

// mergeable matters because a pull request with conflicts starts no run.
func (s *Server) mergeable(head, base tuner.Commit) bool {
	_, clean := s.git("merge-tree", "--write-tree", string(head), string(base))
	return clean
}
