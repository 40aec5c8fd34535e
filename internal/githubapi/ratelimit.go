package githubapi

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"nightjar/agent/seam"
)

const (
	requestTimeout = 30 * time.Second
	maxReply       = 32 << 20
	writeGap       = time.Second
	firstBackoff   = time.Minute
	maxBackoff     = 32 * time.Minute
)

// peek returns the body of a reply that lookup.Bounded has read, and leaves it readable.
func peek(resp *http.Response) []byte {
	data, _ := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(data))
	return data
}

// quota is one of GitHub's allowances.
type quota string

const (
	restQuota      quota = "REST"
	graphQLQuota   quota = "GraphQL"
	secondaryQuota quota = "secondary"
)

// rateLimiter spaces writes, and sends nothing while a rate limit is in force.
type rateLimiter struct {
	next  http.RoundTripper
	clock Clock

	writing   sync.Mutex // held for the length of a write
	lastWrite time.Time

	mu      sync.Mutex
	blocked map[quota]time.Time
	backoff time.Duration
	ahead   time.Duration // GitHub's clock, of ours
}

func (l *rateLimiter) RoundTrip(req *http.Request) (*http.Response, error) {
	primary := restQuota
	if strings.HasSuffix(req.URL.Path, "/graphql") {
		primary = graphQLQuota
	}
	if err := l.gate(primary); err != nil {
		return nil, err
	}
	resp, err := l.send(req)
	if err != nil {
		return nil, err
	}
	if l.note(primary, resp) {
		if err := l.gate(primary); err != nil {
			return nil, err
		}
	}
	// With this header go-github would keep a gate of its own, on the real clock.
	resp.Header.Del("X-RateLimit-Reset")
	return resp, nil
}

func (l *rateLimiter) send(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return l.next.RoundTrip(req)
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if wait := writeGap - l.clock.Now().Sub(l.lastWrite); wait > 0 {
		if err := l.clock.Sleep(req.Context(), min(wait, writeGap)); err != nil {
			return nil, &UnsentError{err}
		}
	}
	defer func() { l.lastWrite = l.clock.Now() }()
	return l.next.RoundTrip(req)
}

func (l *rateLimiter) gate(primary quota) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := primary
	if l.blocked[secondaryQuota].After(l.blocked[primary]) {
		limit = secondaryQuota
	}
	until := l.blocked[limit]
	if !l.clock.Now().Before(until) {
		return nil
	}
	return &UnsentError{&seam.RetryError{At: until, Err: fmt.Errorf("GitHub's %s rate limit is in force until %s", limit, until.UTC().Format("15:04:05 MST"))}}
}

// note learns the limits from a reply, and reports whether one refused it.
func (l *rateLimiter) note(primary quota, resp *http.Response) (limited bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock.Now()
	// A small difference is only the header's resolution, and the reply's time on the way.
	if l.ahead = serverTime(resp.Header, now.Add(l.ahead)).Sub(now); l.ahead.Abs() < time.Minute {
		l.ahead = 0
	}
	spent := resp.Header.Get("X-RateLimit-Remaining") == "0"
	if spent {
		l.blocked[primary] = now.Add(untilReset(resp.Header, now))
	}
	after, named := retryAfter(resp.Header, now)
	switch {
	case resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests:
		l.backoff = 0
		return spent && primary == graphQLQuota && bytes.Contains(peek(resp), []byte(`"RATE_LIMIT`))
	case named:
		l.blocked[secondaryQuota] = now.Add(after)
	case spent:
	case resp.StatusCode == http.StatusTooManyRequests || bytes.Contains(bytes.ToLower(peek(resp)), []byte("rate limit")):
		l.backoff = min(max(2*l.backoff, firstBackoff), maxBackoff)
		l.blocked[secondaryQuota] = now.Add(l.backoff)
	default:
		return false // a missing permission
	}
	return true
}

// OnGitHub returns what GitHub's clock reads when ours reads t, going by its latest reply.
func (c *Client) OnGitHub(t time.Time) time.Time {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	return t.Add(c.limiter.ahead)
}

// serverTime lets waits be counted on GitHub's clock, since ours may be off.
func serverTime(h http.Header, now time.Time) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return now
}

func untilReset(h http.Header, now time.Time) time.Duration {
	reset, err := strconv.ParseInt(h.Get("X-RateLimit-Reset"), 10, 64)
	if err != nil {
		return firstBackoff
	}
	return withinAnHour(time.Unix(reset, 0).Sub(serverTime(h, now)))
}

func retryAfter(h http.Header, now time.Time) (time.Duration, bool) {
	if seconds, err := strconv.ParseInt(h.Get("Retry-After"), 10, 32); err == nil {
		return withinAnHour(time.Duration(seconds) * time.Second), true
	}
	at, err := http.ParseTime(h.Get("Retry-After"))
	return withinAnHour(at.Sub(serverTime(h, now))), err == nil
}

func withinAnHour(d time.Duration) time.Duration { return min(max(d, time.Second), time.Hour) }
