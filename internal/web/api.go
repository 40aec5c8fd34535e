package web

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"nightjar/internal/control"
	"nightjar/internal/redact"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

const apiRoot = "/api/v1"

func (s *Server) routeAPI(mux *http.ServeMux) {
	route(s, mux, "GET", "/status", s.getStatus)
	route(s, mux, "GET", "/attempts", s.getAttempts)
	route(s, mux, "GET", "/attempts/{id}", s.getAttempt)
	route(s, mux, "GET", "/nights", s.getNights)
	route(s, mux, "GET", "/nights/{id}", s.getNight)
	route(s, mux, "GET", "/recipes", s.getRecipes)
	route(s, mux, "GET", "/plan", s.getPlan)
	route(s, mux, "POST", "/run", s.postRun)
	command := func(path string, action store.Action) {
		route(s, mux, "POST", path+string(action), func(r *http.Request) (answerJSON, error) { return s.answer(r, store.Request{Action: action}) })
	}
	for _, action := range attemptActions {
		command("/attempts/{id}/", action)
	}
	for _, action := range daemonActions {
		command("/", action)
	}
}

func route[T any](s *Server, mux *http.ServeMux, method, path string, answer func(*http.Request) (T, error)) {
	mux.HandleFunc(method+" "+apiRoot+path, func(w http.ResponseWriter, r *http.Request) {
		if result, err := answer(r); err != nil {
			s.fail(w, r, err)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(redact.Writer(w, nil)).Encode(value) // the caller may have gone
}

// instant is null where a time is not set.
func instant(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

type nightJSON struct {
	ID       store.NightID `json:"id"`
	Trigger  store.Trigger `json:"trigger"`
	Started  *time.Time    `json:"started"`
	Ended    *time.Time    `json:"ended"`
	Budget   store.Spend   `json:"budget"`
	Spent    store.Spend   `json:"spent"`
	Reserved store.Spend   `json:"reserved"`
	Attempts []string      `json:"attempts"`
	Notes    []string      `json:"notes"`
}

func newNightJSON(n *store.Night) *nightJSON {
	if n == nil {
		return nil
	}
	out := &nightJSON{n.ID, n.Trigger, instant(n.Started), instant(n.Ended), n.Budget, n.Spent, n.Reserved, []string{}, report.List(n.Notes)}
	for _, id := range n.Attempts {
		out.Attempts = append(out.Attempts, id.String())
	}
	return out
}

type reportJSON struct {
	Headline string     `json:"headline"`
	Night    *nightJSON `json:"night"`
	report.AttemptsJSON
}

func newReportJSON(n *store.Night, attempts []store.Summary) reportJSON {
	return reportJSON{headline(n, report.Sections(attempts)), newNightJSON(n), report.NewAttemptsJSON(attempts)}
}

type statusJSON struct {
	Paused    bool       `json:"paused"`
	NextNight *time.Time `json:"next_night"`
	reportJSON
}

func (s *Server) getStatus(*http.Request) (statusJSON, error) {
	o, err := s.agent.Overview()
	return statusJSON{o.Paused, instant(s.nextNight(o.Paused)), newReportJSON(o.Night, o.Attempts)}, err
}

type attemptsJSON struct {
	report.AttemptsJSON
	Next string `json:"next"`
}

func (s *Server) getAttempts(r *http.Request) (attemptsJSON, error) {
	list, err := s.listAttempts(r, tuner.Key(r.URL.Query().Get("recipe")))
	return attemptsJSON{report.NewAttemptsJSON(list.Items), list.Next}, err
}

func (s *Server) getAttempt(r *http.Request) (report.EvidenceJSON, error) {
	e, err := s.attempt(r)
	if err != nil {
		return report.EvidenceJSON{}, err
	}
	return report.NewEvidenceJSON(e), nil
}

type nightsJSON struct {
	Nights []*nightJSON `json:"nights"`
	Next   string       `json:"next"`
}

func (s *Server) getNights(r *http.Request) (nightsJSON, error) {
	list, err := s.listNights(r)
	out := nightsJSON{[]*nightJSON{}, list.Next}
	for _, n := range list.Items {
		out.Nights = append(out.Nights, newNightJSON(n.Night))
	}
	return out, err
}

func (s *Server) getNight(r *http.Request) (reportJSON, error) {
	n, err := s.night(r)
	return newReportJSON(n.Night, n.Attempts), err
}

type recipeJSON struct {
	Key      tuner.Key          `json:"key"`
	Attempts int                `json:"attempts"`
	Latest   report.AttemptJSON `json:"latest"`
}

type recipesJSON struct {
	Recipes []recipeJSON `json:"recipes"`
	Next    string       `json:"next"`
}

func (s *Server) getRecipes(r *http.Request) (recipesJSON, error) {
	list, err := s.listRecipes(r)
	out := recipesJSON{[]recipeJSON{}, list.Next}
	for _, recipe := range list.Items {
		out.Recipes = append(out.Recipes, recipeJSON{recipe.Key, recipe.Attempts, report.NewAttemptJSON(recipe.Latest)})
	}
	return out, err
}

func (s *Server) getPlan(r *http.Request) (control.PlanView, error) {
	var keys []tuner.Key
	for _, key := range r.URL.Query()["recipe"] {
		keys = append(keys, tuner.Key(key))
	}
	plan, err := s.agent.Plan(r.Context(), keys)
	return control.NewPlanView(plan), err
}

type answerJSON struct {
	Message string         `json:"message"`
	Night   *store.NightID `json:"night"`
	report.AttemptsJSON
}

func (s *Server) answer(r *http.Request, request store.Request) (answerJSON, error) {
	answer, err := s.submit(r, request)
	out := answerJSON{Message: answer.Text, AttemptsJSON: report.NewAttemptsJSON(nil)}
	if answer.Night != 0 {
		out.Night = &answer.Night
	}
	if err != nil || answer.Attempt == 0 {
		return out, err
	}
	e, err := s.agent.Attempt(answer.Attempt.String())
	if err == nil {
		out.Attempts = append(out.Attempts, report.NewAttemptJSON(e.Attempt.Summary()))
	}
	return out, err
}

// postRun takes no change. One can set any variable or image, and so run any
// program, which is for the owner of the control socket alone.
func (s *Server) postRun(r *http.Request) (answerJSON, error) {
	var body struct {
		Recipes   []tuner.Key `json:"recipes"`
		Calibrate bool        `json:"calibrate"`
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return answerJSON{}, badRequest(`%v; send nothing, or {"recipes": [KEY, …], "calibrate": false}; a change is for 'nightjar run'`, err)
	}
	out, err := s.answer(r, store.Request{Action: store.ActionRun, Keys: body.Recipes, Calibrate: body.Calibrate})
	if len(out.Attempts) == 0 {
		out.Message = "The night begins."
	}
	return out, err
}
