package actions_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nightjar/internal/githubapi"
	"nightjar/internal/runners/actions"
	"nightjar/tuner"
)

// stuckDownload holds up the first download of an artifact until its caller gives up.
type stuckDownload struct {
	struck  atomic.Bool
	reached chan struct{}
}

func (d *stuckDownload) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(r.URL.Path, "/zip") || d.struck.Swap(true) {
		return http.DefaultTransport.RoundTrip(r)
	}
	close(d.reached)
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestADownloadThatHangsHoldsUpNoOtherJob(t *testing.T) {
	s := newSite(t)
	download := &stuckDownload{reached: make(chan struct{})}
	api, err := githubapi.New(s.hub.Config(), s.hub.Dir, s.hub.Clock, download)
	s.must(err)
	runner := actions.New(s.cfg, s.state, api, s.branches)
	stuck, other := s.job(tuner.Candidate), s.job(tuner.Candidate)
	other.Key = "a2-test-1"
	s.must(runner.Start(t.Context(), stuck))
	s.hub.Clock.Advance(time.Hour)

	hanging, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	polled := make(chan error, 1)
	go func() {
		_, err := runner.Poll(hanging, stuck.Key)
		polled <- err
	}()
	select {
	case <-download.reached:
	case err := <-polled:
		t.Fatalf("nothing was downloaded: %v", err)
	}

	s.must(runner.Start(t.Context(), other))
	s.must(runner.Cancel(t.Context(), other.Key))
	for polls, state := 0, tuner.Queued; state != tuner.Ended; polls++ {
		s.hub.Clock.Advance(10 * time.Minute)
		status, err := runner.Poll(t.Context(), other.Key)
		if state = status.State; err != nil || polls == 10 {
			t.Fatalf("the other job is %s: %v", state, err)
		}
	}
	s.must(errors.Join(runner.Forget(t.Context(), other.Key), runner.Tidy(t.Context())))

	// The job itself takes one call at a time, even from a runner that a reload has built.
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := s.runner().Forget(brief, stuck.Key); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second call about the stuck job: %v", err)
	}
	giveUp()
	if err := <-polled; !errors.Is(err, context.Canceled) {
		t.Errorf("the download did not hang throughout: %v", err)
	}
	s.whole(s.finish().Launches[0])
}
