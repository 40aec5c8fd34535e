package web

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAPanicInARequestIsAnsweredAndLoggedAsABug(t *testing.T) {
	t.Parallel()
	for path, kind := range map[string]string{"/attempts": "text/plain", "/api/v1/status": "application/json"} {
		var log strings.Builder
		s := &Server{log: slog.New(slog.NewTextHandler(&log, nil))}
		reply := httptest.NewRecorder()
		faulty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("a mistake") })
		s.reportBugs(faulty).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if reply.Code != http.StatusInternalServerError || !strings.Contains(reply.Body.String(), "a bug in Nightjar") ||
			!strings.HasPrefix(reply.Header().Get("Content-Type"), kind) {
			t.Errorf("%s: %d %s", path, reply.Code, reply.Body)
		}
		if !strings.Contains(log.String(), "a mistake") || !strings.Contains(log.String(), "bug_test.go") {
			t.Errorf("%s: the log is %s", path, &log)
		}
	}
}
