package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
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
	page("/recipes", "recipes", s.recipesPage)
	page("/recipes/{key}", "recipe", s.recipePage)
	mux.HandleFunc("GET "+apiRoot+"/attempts/{id}/logs/{job}/{launch}", s.serveLog)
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
	v := listing[nightView]{Next: list.Next}
	for _, n := range list.Items {
		v.Items = append(v.Items, newNightView(n.Night, n.Attempts, s.now()))
	}
	f.Title, f.Page = "Nights", v
	return err
}

type filter struct {
	Name, Query string
	Current     bool
}

func (s *Server) attemptsPage(r *http.Request, f *frame) error {
	list, err := s.listAttempts(r, "")
	query := r.URL.Query()
	query.Del("before")
	filters := []filter{{Name: "All", Query: "/attempts"}}
	for _, state := range []store.State{store.InReview, store.Merged, store.Closed} {
		filters = append(filters, filter{Name: string(state), Query: "/attempts?state=" + string(state)})
	}
	for _, reason := range []store.Reason{store.ReasonRegressed, store.ReasonNoGain, store.ReasonInconclusive, store.ReasonIncompatible, store.ReasonInfrastructure} {
		filters = append(filters, filter{Name: string(reason), Query: "/attempts?reason=" + string(reason)})
	}
	for i := range filters {
		filters[i].Current = filters[i].Query == strings.TrimSuffix("/attempts?"+query.Encode(), "?")
	}
	f.Title, f.Page = "Attempts", struct {
		listing[row]
		Filters []filter
	}{listing[row]{newRows(list.Items, s.now()), list.Next}, filters}
	return err
}

func (s *Server) attemptPage(r *http.Request, f *frame) error {
	e, err := s.attempt(r)
	if err != nil {
		return err
	}
	v := newAttemptView(e, s.now())
	f.Title = v.Title
	f.Page = v
	f.Live = e.Attempt.Live()
	return nil
}

func (s *Server) recipesPage(r *http.Request, f *frame) error {
	list, err := s.listRecipes(r)
	f.Title, f.Live, f.Page = "Recipes", false, struct {
		listing[store.RecipeSummary]
		Search string
	}{list, r.URL.Query().Get("q")}
	return err
}

// narrow returns what an attempt on several recipes came to on one of them.
func narrow(a store.Summary, key tuner.Key) store.Summary {
	a.Results = slices.DeleteFunc(a.Results, func(r store.Result) bool { return r.Key != key })
	if len(a.Recipes) > 1 {
		a.Gain, a.Verdict = nil, ""
		for _, r := range a.Results {
			a.Gain, a.Verdict = r.Gain, r.Verdict
		}
	}
	return a
}

func (s *Server) recipePage(r *http.Request, f *frame) error {
	key := tuner.Key(r.PathValue("key"))
	list, err := s.listAttempts(r, key)
	if err == nil && len(list.Items) == 0 {
		return notFound("Recipe %q has no such attempts.", key)
	}
	merged := 0
	for i, a := range list.Items {
		if list.Items[i] = narrow(a, key); a.State == store.Merged {
			merged++
		}
	}
	rows := newRows(list.Items, s.now())
	for i := range rows {
		rows[i].Lead = true
	}
	f.Title, f.Page = string(key), struct {
		listing[row]
		Tally   string
		History *chart
	}{
		listing[row]{rows, list.Next},
		fmt.Sprintf("%s shown, %d merged", report.Count(len(list.Items), "attempt"), merged), history(list.Items),
	}
	return err
}
