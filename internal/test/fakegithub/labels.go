package fakegithub

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// event is a label going on or coming off.
type event struct {
	id                 int64
	kind, label, actor string
	at                 time.Time
}

// Label puts a label on as a person.
func (s *Server) Label(number int, actor, label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLabel(s.pull(int64(number)), actor, label, true)
}

// Unlabel takes a label off as a person.
func (s *Server) Unlabel(number int, actor, label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLabel(s.pull(int64(number)), actor, label, false)
}

func (s *Server) setLabel(p *pull, actor, label string, on bool) (changed bool) {
	i, kind := slices.Index(p.Labels, label), "labeled"
	switch {
	case on == (i >= 0):
		return false
	case on:
		p.Labels = append(p.Labels, label)
		s.record("label #%d %s", p.Number, label)
	default:
		p.Labels, kind = slices.Delete(p.Labels, i, i+1), "unlabeled"
		s.record("unlabel #%d %s", p.Number, label)
	}
	p.events = append(p.events, event{s.nextID(), kind, label, actor, s.now()})
	s.notify(p, kind, label, actor)
	return true
}

func (s *Server) labels(p *pull) []object {
	labels := []object{}
	for i, name := range p.Labels {
		labels = append(labels, object{
			"id": i + 1, "node_id": "L_" + name, "url": s.api("/labels/%d", i+1), "name": name,
			"description": "", "color": "ededed", "default": false, "archived_at": nil, "archived_by": nil,
		})
	}
	return labels
}

func (s *Server) addLabels(c call) reply {
	p := s.pull(c.number("issue_number"))
	if p == nil {
		return notFound
	}
	if s.denied[WriteIssues] {
		return refuse(http.StatusForbidden, "You do not have permission to create labels on this repository.")
	}
	var in struct{ Labels []string }
	c.decode(&in)
	c.decode(&in.Labels)
	for _, label := range in.Labels {
		s.setLabel(p, c.actor.login, label, true)
	}
	return ok(s.labels(p))
}

func (s *Server) removeLabel(c call) reply {
	p := s.pull(c.number("issue_number"))
	if p == nil || !s.setLabel(p, c.actor.login, c.PathValue("name"), false) {
		return refuse(http.StatusNotFound, "Label does not exist")
	}
	return ok(s.labels(p))
}

func (s *Server) listEvents(c call) reply {
	p := s.pull(c.number("issue_number"))
	if p == nil {
		return notFound
	}
	return paged(c, "", p.events, func(e event) object {
		return object{
			"id": e.id, "node_id": fmt.Sprint("E_", e.id), "url": s.api("/issues/events/%d", e.id), "event": e.kind, "actor": s.user(e.actor),
			"label": object{"name": e.label, "color": "ededed"}, "created_at": e.at,
			"commit_id": nil, "commit_url": nil, "performed_via_github_app": nil,
		}
	})
}
