package fakegithub

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	hourlyQuota     = 5000
	writesPerMinute = 80
)

type limits struct {
	used   int // in the hour that ends at reset
	reset  time.Time
	spent  int
	writes []time.Time
}

// Spent counts the requests that have cost quota.
func (s *Server) Spent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spent
}

// LeaveQuota uses up all but n requests of this hour, and returns when the hour ends.
func (s *Server) LeaveQuota(n int) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renewQuota()
	s.used = hourlyQuota - n
	return s.reset
}

func (s *Server) renewQuota() {
	if now := s.now(); !now.Before(s.reset) {
		s.used, s.reset = 0, now.Add(time.Hour)
	}
}

func (s *Server) throttle(c call) (refusal reply, limited bool) {
	if s.renewQuota(); s.used >= hourlyQuota {
		return refuse(http.StatusForbidden, "API rate limit exceeded"), true
	}
	if c.Method == http.MethodGet {
		return reply{}, false
	}
	s.writes = append(s.writes, s.now())
	if n := len(s.writes); n <= writesPerMinute || s.now().Sub(s.writes[n-1-writesPerMinute]) >= time.Minute {
		return reply{}, false
	}
	refusal = refuse(http.StatusTooManyRequests, "You have exceeded a secondary rate limit")
	refusal.header = http.Header{"Retry-After": {"60"}}
	return refusal, true
}

func (s *Server) charge(out reply) {
	if out.status != http.StatusNotModified && s.used < hourlyQuota {
		s.used++
		s.spent++
	}
	out.header.Set("X-RateLimit-Limit", strconv.Itoa(hourlyQuota))
	out.header.Set("X-RateLimit-Remaining", strconv.Itoa(hourlyQuota-s.used))
	out.header.Set("X-RateLimit-Reset", strconv.FormatInt(s.reset.Unix(), 10))
}

// Fault is what goes wrong with a request. The zero value is nothing.
type Fault struct {
	LoseRequest bool // the connection breaks, and the request has no effect
	LoseReply   bool // it has its effect, and then the connection breaks

	// Status, if set, is answered without a look at the request.
	Status  int
	Message string
	Header  http.Header
}

// Intercept has f see each request to the API first. Nil ends that.
func (s *Server) Intercept(f func(*http.Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

func (s *Server) faultFor(req *http.Request, body []byte) Fault {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept == nil {
		return Fault{}
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return intercept(req)
}
