package githubapi

import (
	"bytes"
	"context"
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

// bounded gives a request a deadline and reads its reply whole. It is a
// transport because go-github fetches redirects past its http.Client.
type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	resp, err := b.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxReply {
		return nil, fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	whole := *resp
	whole.Body = io.NopCloser(bytes.NewReader(data))
	return &whole, nil
}

// peek returns the body of a reply that bounded has read, and leaves it readable.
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

// manners spaces writes, and sends nothing while a rate limit is in force.
type manners struct {
	next  http.RoundTripper
	clock Clock

	writing   sync.Mutex // held for the length of a write
	lastWrite time.Time

	mu      sync.Mutex
	blocked map[quota]time.Time
	backoff time.Duration
	ahead   time.Duration // GitHub's clock, of ours
}

func (m *manners) RoundTrip(req *http.Request) (*http.Response, error) {
	primary := restQuota
	if strings.HasSuffix(req.URL.Path, "/graphql") {
		primary = graphQLQuota
	}
	if err := m.gate(primary); err != nil {
		return nil, err
	}
	resp, err := m.send(req)
	if err != nil {
		return nil, err
	}
	if m.note(primary, resp) {
		if err := m.gate(primary); err != nil {
			return nil, err
		}
	}
	// With this header go-github would keep a gate of its own, on the real clock.
	resp.Header.Del("X-RateLimit-Reset")
	return resp, nil
}

func (m *manners) send(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return m.next.RoundTrip(req)
	}
	m.writing.Lock()
	defer m.writing.Unlock()
	if wait := writeGap - m.clock.Now().Sub(m.lastWrite); wait > 0 {
		if err := m.clock.Sleep(req.Context(), min(wait, writeGap)); err != nil {
			return nil, &UnsentError{err}
		}
	}
	defer func() { m.lastWrite = m.clock.Now() }()
	return m.next.RoundTrip(req)
}

func (m *manners) gate(primary quota) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	limit := primary
	if m.blocked[secondaryQuota].After(m.blocked[primary]) {
		limit = secondaryQuota
	}
	until := m.blocked[limit]
	if !m.clock.Now().Before(until) {
		return nil
	}
	return &UnsentError{&seam.RetryError{At: until, Err: fmt.Errorf("GitHub's %s rate limit is in force until %s", limit, until.UTC().Format("15:04:05 MST"))}}
}

// note learns the limits from a reply, and reports whether one refused it.
func (m *manners) note(primary quota, resp *http.Response) (limited bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	// A small difference is only the header's resolution, and the reply's time on the way.
	if m.ahead = serverTime(resp.Header, now.Add(m.ahead)).Sub(now); m.ahead.Abs() < time.Minute {
		m.ahead = 0
	}
	spent := resp.Header.Get("X-RateLimit-Remaining") == "0"
	if spent {
		m.blocked[primary] = now.Add(untilReset(resp.Header, now))
	}
	after, named := retryAfter(resp.Header, now)
	switch {
	case resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests:
		m.backoff = 0
		return spent && primary == graphQLQuota && bytes.Contains(peek(resp), []byte(`"RATE_LIMIT`))
	case named:
		m.blocked[secondaryQuota] = now.Add(after)
	case spent:
	case resp.StatusCode == http.StatusTooManyRequests || bytes.Contains(bytes.ToLower(peek(resp)), []byte("rate limit")):
		m.backoff = min(max(2*m.backoff, firstBackoff), maxBackoff)
		m.blocked[secondaryQuota] = now.Add(m.backoff)
	default:
		return false // a missing permission
	}
	return true
}

// OnGitHub returns what GitHub's clock reads when ours reads t, going by its latest reply.
func (c *Client) OnGitHub(t time.Time) time.Time {
	c.manners.mu.Lock()
	defer c.manners.mu.Unlock()
	return t.Add(c.manners.ahead)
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
