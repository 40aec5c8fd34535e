package web

import (
	"net/http"
	"slices"

	"nightjar/internal/report"
	"nightjar/store"
)

func (s *Server) routePages(mux *http.ServeMux) {
	page := func(path, name string, fill func(*http.Request, *frame) error) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			f := s.frame(r)
			if err := fill(r, &f); err != nil {
				s.fail(w, r, err)
				return
			}
			s.write(w, http.StatusOK, name, f)
		})
	}
	page("/{$}", "night", s.lastNightPage)
	page("/nights", "nights", s.nightsPage)
	page("/nights/{id}", "night", s.nightPage)
	page("/attempts", "attempts", s.attemptsPage)
	page("/attempts/{id}", "attempt", s.attemptPage)
	page("/attempts/{id}/logs/{job}/{launch}", "log", s.logPage)
	page("/attempts/{id}/report", "report", s.reportPage)
	page("/plan", "plan", s.planPage)
	page("/recipes", "recipes", s.recipesPage)
	page("/recipes/{key}", "recipe", s.recipePage)
	mux.HandleFunc("GET "+apiRoot+"/attempts/{id}/logs/{job}/{launch}", s.serveLog)
	mux.HandleFunc("POST /plan", s.planAgain)
	mux.HandleFunc("POST /run", s.runForm)
	// Whoever reaches these has signed in.
	mux.Handle("GET /login", http.RedirectHandler("/", http.StatusSeeOther))
	mux.Handle("GET /logout", http.RedirectHandler("/", http.StatusSeeOther))
	for _, action := range attemptActions {
		mux.HandleFunc("POST /attempts/{id}/"+string(action), s.form(action))
	}
	for _, action := range daemonActions {
		mux.HandleFunc("POST /"+string(action), s.form(action))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, notFound("Nothing answers to %s %s.", r.Method, r.URL.Path))
	})
}

// form gives a command, and leads to the page that shows what came of it.
func (s *Server) form(action store.Action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch answer, err := s.submit(r, store.Request{Action: action}); {
		case err != nil:
			s.fail(w, r, err)
		case answer.Attempt != 0:
			http.Redirect(w, r, "/attempts/"+answer.Attempt.String(), http.StatusSeeOther)
		default:
			http.Redirect(w, r, returnTo(r), http.StatusSeeOther)
		}
	}
}

func (s *Server) lastNightPage(_ *http.Request, f *frame) error {
	o, err := s.agent.Overview()
	v := newNightView(o.Night, o.Attempts, s.now())
	v.Latest = true
	v.Paused = o.Paused
	v.Next = s.nextNight(o.Paused)
	v.Until = about(v.Next.Sub(s.now()))
	f.Title, f.Page = v.Headline, v
	return err
}

func (s *Server) nightPage(r *http.Request, f *frame) error {
	n, err := s.night(r)
	f.Title, f.Page = "Night "+r.PathValue("id"), newNightView(n.Night, n.Attempts, s.now())
	return err
}

func (s *Server) nightsPage(r *http.Request, f *frame) error {
	list, err := s.listNights(r)
	if err != nil {
		return err
	}
	worth, err := s.agent.Worth()
	v := struct {
		listing[nightView]
		Worth worthView
	}{listing[nightView]{Next: list.Next}, newWorthView(worth...)}
	for _, n := range list.Items {
		v.Items = append(v.Items, newNightView(n.Night, n.Attempts, s.now()))
	}
	f.Title, f.Page = "Nights", v
	return err
}

func (s *Server) attemptsPage(r *http.Request, f *frame) error {
	list, err := s.listAttempts(r, "")
	usual, rare := newFilters(r.URL.Query())
	f.Title, f.Page = "Attempts", struct {
		listing[row]
		Filters, Rare []filter
	}{listing[row]{newRows(list.Items, s.now()), list.Next}, usual, rare}
	return err
}

func (s *Server) attemptPage(r *http.Request, f *frame) error {
	e, err := s.attempt(r)
	if err != nil {
		return err
	}
	for _, j := range e.Jobs {
		j.Status.Cost = s.agent.CostSoFar(j)
	}
	v := newAttemptView(e, s.now())
	f.Title = v.Title
	f.Page = v
	return nil
}

type reportView struct {
	Attempt        store.ID
	Pull           *store.PullSummary
	Next           string
	Lead, Evidence []report.Block
	Curves         []*chart
}

// reportPage shows a pull request's report, since a browser will not follow a link to a local one's file.
func (s *Server) reportPage(r *http.Request, f *frame) error {
	e, err := s.attempt(r)
	if err != nil {
		return err
	}
	a := e.Attempt
	pull := a.Summary().Pull
	if pull == nil {
		return notFound("Attempt %s has no pull request.", a.ID)
	}
	v := reportView{Attempt: a.ID, Pull: pull, Next: report.Next(a), Lead: report.BodyBlocks(e, f.Notice)}
	// The curves go where a forge would draw them: after the diff, which is the first code.
	if diff := slices.IndexFunc(v.Lead, func(b report.Block) bool { return b.Code != "" }); diff >= 0 {
		v.Lead, v.Evidence = v.Lead[:diff+1], v.Lead[diff+1:]
	}
	if c := a.Latest(); c != nil && c.Decisive() != nil {
		v.Curves = curves(c.Decisive().Judgement)
	}
	f.Title, f.Page = report.Title(a), v
	return nil
}
