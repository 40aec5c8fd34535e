package lookup

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	attempts = 4
	// longestWait is the most that a lookup sleeps at once. A server that asks
	// for more gets a BusyError, and is left alone for that long.
	longestWait = 10 * time.Second
	longestBusy = 6 * time.Hour
)

// BusyError means that a server kept throttling or failing.
type BusyError struct {
	Status string
	Wait   time.Duration // what it asked for; 0 if it did not say
}

func (e *BusyError) Error() string {
	if e.Wait > 0 {
		return fmt.Sprintf("the server answers %s and asks for a pause of %s", e.Status, e.Wait)
	}
	return "the server keeps answering " + e.Status
}

// Transport repeats a request without a body after throttling, a server's
// error or a dropped connection. A server that cannot be reached, or that stays
// silent, is not tried again.
type Transport struct {
	Backoff time.Duration // the first wait, which doubles
	base    *http.Transport
}

// NewTransport returns a transport that waits so long for a connection, and so
// long for an answer to begin.
func NewTransport(connect, answer time.Duration) *Transport {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.DialContext = (&net.Dialer{Timeout: connect}).DialContext
	base.TLSHandshakeTimeout, base.ResponseHeaderTimeout = connect, answer
	return &Transport{Backoff: 300 * time.Millisecond, base: base}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	for try := 1; ; try++ {
		wait := t.Backoff << (try - 1)
		resp, err := t.base.RoundTrip(req)
		switch {
		case err == nil && transient(resp.StatusCode):
			resp.Body.Close()
			asked := min(max(retryAfter(resp.Header.Get("Retry-After")), nextPull(resp.Header), 0), longestBusy)
			err, wait = &BusyError{resp.Status, asked}, max(wait, asked)
		case err == nil:
			return resp, nil
		case !Dropped(err):
			return nil, err
		}
		if try == attempts || wait > longestWait || req.ContentLength != 0 {
			return nil, err
		}
		select {
		case <-req.Context().Done():
			return nil, errors.Join(err, req.Context().Err())
		case <-time.After(wait):
		}
	}
}

// Dropped reports whether err is a connection that broke once it was made.
func Dropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

// transient reports whether asking again may get another answer.
func transient(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= 500 && status != http.StatusNotImplemented
}

func retryAfter(header string) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		wait = time.Until(at).Round(time.Second)
	}
	return wait
}

// nextPull is how long Docker Hub takes on average to allow another pull once
// none is left. It need not send Retry-After.
func nextPull(header http.Header) time.Duration {
	var limit, window int32
	_, err := fmt.Sscanf(header.Get("RateLimit-Limit"), "%d;w=%d", &limit, &window)
	if err != nil || limit <= 0 || !strings.HasPrefix(header.Get("RateLimit-Remaining"), "0;") {
		return 0
	}
	return time.Duration(window/limit) * time.Second
}
