package web

import (
	"context"
	"fmt"
	"net/http"

	"nightjar/agent/plan"
	"nightjar/internal/control"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// maxPlanned bounds each list of the plan's page. The API gives all of it.
const maxPlanned = 150

// planner keeps only what the page shows of a plan, and none of its recipes.
func planner(work func(context.Context, []tuner.Key) (plan.Plan, error)) func(context.Context) (planView, error) {
	return func(ctx context.Context) (planView, error) {
		p, err := work(ctx, nil)
		v := planView{PlanView: control.NewPlanView(p)}
		for _, proposal := range p.Proposals {
			v.Changes = append(v.Changes, proposal.Change)
		}
		return v, err
	}
}

type planView struct {
	control.PlanView
	Changes []tuner.Change // of each proposal
}

func (s *Server) planPage(_ *http.Request, f *frame) error {
	a, cfg := s.plan.get(s), s.settings.Load().Config
	v := &a.Value
	proposals, skipped := len(v.Proposals), len(v.Skipped)
	v.Proposals = v.Proposals[:min(proposals, maxPlanned)]
	v.Skipped = v.Skipped[:min(skipped, maxPlanned)]
	omitted := proposals + skipped - len(v.Proposals) - len(v.Skipped)
	f.Title = "Tonight's plan"
	f.Soon = a.Pending
	f.Page = struct {
		answer[planView]
		Proposals, Skipped, Omitted int
		Budget                      policies.Budget
		MaxOpen                     int
	}{a, proposals, skipped, omitted, cfg.Budget, cfg.PullRequest.MaxOpen}
	return nil
}

func (s *Server) planAgain(w http.ResponseWriter, r *http.Request) {
	s.outdate()
	http.Redirect(w, r, "/plan", http.StatusSeeOther)
}

// outdate is for whatever may change the plan or the list of recipes.
func (s *Server) outdate() {
	s.plan.outdate()
	s.catalogue.outdate()
}

// runForm begins a night, for every recipe or for those that the form names.
func (s *Server) runForm(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		s.fail(w, r, badRequest("The form cannot be read: %v.", err))
		return
	}
	request := store.Request{Action: store.ActionRun}
	for _, key := range r.PostForm["recipe"] {
		request.Keys = append(request.Keys, tuner.Key(key))
	}
	answer, err := s.submit(r, request)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	http.Redirect(w, r, fmt.Sprint("/nights/", answer.Night), http.StatusSeeOther)
}
