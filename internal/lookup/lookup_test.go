package lookup

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestTransport(t *testing.T) {
	const drop = 0
	for _, tc := range []struct {
		name       string
		statuses   []int
		retryAfter string
		requests   int
		busy       bool
		waited     time.Duration
	}{
		{name: "recovers", statuses: []int{503, drop, 429, 200}, requests: 4},
		{name: "gives up", statuses: []int{500, 500, 500, 500, 200}, requests: 4, busy: true},
		{name: "takes no for an answer", statuses: []int{404, 200}, requests: 1},
		{name: "waits as asked", statuses: []int{429, 200}, retryAfter: "1", requests: 2, waited: time.Second},
		{name: "does not sleep for long", statuses: []int{429, 200}, retryAfter: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), requests: 1, busy: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				status := tc.statuses[requests.Add(1)-1]
				if status == drop {
					panic(http.ErrAbortHandler)
				}
				w.Header().Set("Retry-After", tc.retryAfter)
				w.WriteHeader(status)
			}))
			defer server.Close()
			transport := NewTransport(time.Minute, time.Minute)
			transport.Backoff = time.Millisecond
			start := time.Now()
			resp, err := (&http.Client{Transport: transport}).Get(server.URL)
			if err == nil {
				resp.Body.Close()
			}
			_, busy := errors.AsType[*BusyError](err)
			if busy != tc.busy || !busy && err != nil || int(requests.Load()) != tc.requests || time.Since(start) < tc.waited {
				t.Errorf("got %v after %d requests and %s", err, requests.Load(), time.Since(start))
			}
		})
	}
}

func TestCache(t *testing.T) {
	c, start := Cache[int]{Fresh: time.Hour, Pause: time.Minute}, time.Now()
	var calls int
	var fail error
	get := func(after time.Duration) int {
		n, _ := c.Get(t.Context(), "key", start.Add(after), func() (int, error) { calls++; return calls, fail })
		return n
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { get(0) })
	}
	wg.Wait()
	for _, step := range []struct {
		minutes time.Duration
		fail    error
		want    int
	}{
		{59, nil, 1}, {60, errors.New("down"), 2}, {60, nil, 2}, {61, &BusyError{Wait: 10 * time.Minute}, 3}, {70, nil, 3}, {71, nil, 4},
	} {
		if fail = step.fail; get(step.minutes*time.Minute) != step.want {
			t.Errorf("after %d minutes: %d calls, want %d", step.minutes, calls, step.want)
		}
	}
}
