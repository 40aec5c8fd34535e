package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// statusError is a refusal with its HTTP status.
type statusError struct {
	status int
	text   string
}

func (e statusError) Error() string { return e.text }

func badRequest(format string, args ...any) error {
	return statusError{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return statusError{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

// fail answers with an error, as JSON or as a page.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[statusError](err); ok {
		status = known.status
	} else if input.IsError(err) {
		status = http.StatusConflict // the agent refused, as things stand
	} else if r.Context().Err() == nil {
		s.log.Error("A request failed", "path", r.URL.Path, "error", err)
	}
	if forProgram(r) {
		writeJSON(w, status, map[string]string{"error": err.Error()})
		return
	}
	f := frame{}
	if s.admitted(r) {
		f = s.frame(r)
	}
	f.Title = http.StatusText(status)
	f.Page = errorView{err.Error(), explanations[status], cameFrom(r)}
	f.Live = false
	s.write(w, status, "error", f)
}

type errorView struct {
	Text, Explanation string
	Back              string // empty if no page led here
}

var explanations = map[int]string{
	http.StatusBadRequest:          "The address or the form asks for something that this page cannot give.",
	http.StatusForbidden:           "Nothing was done. Give commands from the dashboard's own pages.",
	http.StatusNotFound:            "The address may be mistyped, or what it named may have been deleted since.",
	http.StatusConflict:            "Nothing was done. Things may have moved on since the page was loaded.",
	http.StatusInternalServerError: "The daemon's log has the details, and 'nightjar doctor' tests its connections.",
}

// cameFrom returns the page of ours that led to a request. A proxy may rename the host, so only the browser can tell.
func cameFrom(r *http.Request) string {
	from, err := url.Parse(r.Referer())
	if err != nil || from.Host != r.Host && r.Header.Get("Sec-Fetch-Site") != "same-origin" {
		return ""
	}
	if path := ownPage(from.RequestURI()); path != "/" {
		return path
	}
	return ""
}

// number reads a parameter that counts from 1, and is 0 if absent.
func number(r *http.Request, name string) (int, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < 1) {
		return 0, badRequest("%s is %q; give a whole number from 1", name, text)
	}
	return n, nil
}

const (
	pageSize = 50
	maxLimit = 1000
)

// paging reads where a list resumes and how long it may be.
func paging(r *http.Request) (before, limit int, err error) {
	if before, err = number(r, "before"); err != nil {
		return 0, 0, err
	}
	switch limit, err = number(r, "limit"); {
	case limit > maxLimit:
		return 0, 0, badRequest("limit is %d; ask for at most %d, and then for the next page", limit, maxLimit)
	case limit == 0:
		limit = pageSize
	}
	return before, limit, err
}

var allStates = []store.State{
	store.Proposed, store.Preflight, store.Baseline, store.Searching, store.Measuring, store.Judged,
	store.InReview, store.Cleanup, store.Merged, store.Checked, store.Closed,
}

// listing is one page of a list.
type listing[T any] struct {
	Items []T
	Next  string // the address of the next page, or ""
}

// paginate cuts a list that was read one too long, and links to what follows.
func paginate[T any](r *http.Request, items []T, limit int, parameter string, position func(T) string) listing[T] {
	if len(items) <= limit {
		return listing[T]{Items: items}
	}
	query := r.URL.Query()
	query.Set(parameter, position(items[limit-1]))
	return listing[T]{items[:limit], r.URL.EscapedPath() + "?" + query.Encode()}
}

// listAttempts reads the attempts that a request asks for, newest first.
func (s *Server) listAttempts(r *http.Request, recipe tuner.Key) (listing[store.Summary], error) {
	before, limit, err := paging(r)
	if err != nil {
		return listing[store.Summary]{}, err
	}
	query := r.URL.Query()
	q := store.Query{Recipe: recipe, State: store.State(query.Get("state")), Reason: store.Reason(query.Get("reason")), Before: store.ID(before), Limit: limit + 1}
	switch {
	case q.State != "" && !slices.Contains(allStates, q.State):
		return listing[store.Summary]{}, badRequest("state is %q; give one of %v", q.State, allStates)
	case q.Reason != "" && report.Advice(q.Reason) == "":
		return listing[store.Summary]{}, badRequest("reason is %q; give one that attempts close for, such as %s", q.Reason, store.ReasonRegressed)
	}
	var list []store.Summary
	if name := query.Get("show"); name != "" {
		list, err = s.openAttempts(q, name)
	} else {
		list, err = s.agent.Attempts(q)
	}
	slices.Reverse(list)
	return paginate(r, list, limit, "before", func(a store.Summary) string { return a.ID.String() }), err
}

func (s *Server) listNights(r *http.Request) (listing[store.NightReport], error) {
	before, limit, err := paging(r)
	if err != nil {
		return listing[store.NightReport]{}, err
	}
	if !r.URL.Query().Has("limit") {
		limit = 14 // each is read with all its attempts
	}
	list, err := s.agent.Nights(store.NightID(before), limit+1)
	return paginate(r, list, limit, "before", func(n store.NightReport) string { return fmt.Sprint(n.Night.ID) }), err
}

func (s *Server) listRecipes(r *http.Request) (listing[store.RecipeSummary], error) {
	_, limit, err := paging(r)
	if err != nil {
		return listing[store.RecipeSummary]{}, err
	}
	list, err := s.agent.Recipes(tuner.Key(r.URL.Query().Get("after")), r.URL.Query().Get("q"), limit+1)
	return paginate(r, list, limit, "after", func(r store.RecipeSummary) string { return string(r.Key) }), err
}

// attempt reads the attempt that a path names.
func (s *Server) attempt(r *http.Request) (store.Evidence, error) {
	e, err := s.agent.Attempt(r.PathValue("id"))
	if input.IsError(err) {
		err = notFound("There is no attempt %q. One that was not merged is deleted after retention.attempts.", r.PathValue("id"))
	}
	return e, err
}

// night reads the night that a path names.
func (s *Server) night(r *http.Request) (n store.NightReport, err error) {
	if id, _ := strconv.Atoi(r.PathValue("id")); id > 0 {
		n, err = s.agent.Night(store.NightID(id), -1)
	}
	if err == nil && n.Night == nil {
		err = notFound("There is no night %q.", r.PathValue("id"))
	}
	return n, err
}

// The commands that pages and the API share.
var (
	attemptActions = []store.Action{store.ActionRetry, store.ActionCancel, store.ActionAccept}
	daemonActions  = []store.Action{store.ActionPause, store.ActionResume}
)

// submit gives a command, about the attempt in the path if there is one.
func (s *Server) submit(r *http.Request, request store.Request) (store.Answer, error) {
	if request.By = "the dashboard"; forProgram(r) {
		request.By = "the API"
	}
	if r.PathValue("id") != "" {
		e, err := s.attempt(r)
		if err != nil {
			return store.Answer{}, err
		}
		request.Target = e.Attempt.ID.String()
		// A page that offers these is out of date. Its button must not pay for the same attempt twice.
		if next := e.Attempt.RetriedAs; next != 0 && !forProgram(r) && request.Action != store.ActionCancel {
			return store.Answer{}, input.Errorf("Attempt %s has gone on as attempt %s already.", e.Attempt.ID, next)
		}
	}
	if paused, err := s.agent.Paused(); err == nil && paused && request.Action == store.ActionRun {
		return store.Answer{}, input.Errorf("nights are paused; resume lets them run again")
	}
	defer s.outdate()
	s.log.Info("A command came over HTTP", "action", request.Action, "target", request.Target, "from", r.RemoteAddr)
	request.Remote = true
	return s.agent.Submit(r.Context(), request)
}
