package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"nightjar/internal/report"
)

// longestPass is well beyond the slowest thing that a pass waits for, a first fetch.
const longestPass = time.Hour

// checkHealth says why the daemon should be restarted or, if ready is set, why it
// cannot do its work just now. It is nil if all is well.
func (s *Server) checkHealth(ready bool) error {
	if _, err := s.agent.Nights(0, 1); err != nil {
		return fmt.Errorf("the store cannot be read: %w", err)
	}
	switch p := s.agent.Pulse(); {
	case !p.Began.IsZero() && s.now().Sub(p.Began) > longestPass:
		return fmt.Errorf("the loop has been in one pass for %s", report.Span(s.now().Sub(p.Began)))
	case ready && p.Ended.IsZero():
		return errors.New("the loop has not finished its first pass")
	case ready && p.Err != nil:
		return fmt.Errorf("the loop's last pass failed: %w", p.Err)
	}
	return nil
}

// probe needs no token, and gives its reason only to those who have one.
func (s *Server) probe(ready bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := s.checkHealth(ready); {
		case err == nil:
			fmt.Fprintln(w, "ok")
		case s.admitted(r):
			http.Error(w, report.Line(err.Error()), http.StatusServiceUnavailable)
		default:
			http.Error(w, "not ok", http.StatusServiceUnavailable)
		}
	}
}
