package digest

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/internal/test/storetest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

const secretPath = "/services/T1/B2/secret"

// rig is a store, and a webhook that keeps what it accepts.
type rig struct {
	t        *testing.T
	store    *store.Store
	settings Settings
	server   *httptest.Server

	mu     sync.Mutex
	posted []string
	fault  func(http.ResponseWriter, *http.Request) // answers in the webhook's place
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, store: storetest.Open(t, t.TempDir())}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		var payload struct{ Text string }
		switch err := json.NewDecoder(request.Body).Decode(&payload); {
		case err != nil || payload.Text == "" || request.Header.Get("Content-Type") != "application/json":
			http.Error(w, "invalid_payload", http.StatusBadRequest)
		case r.fault != nil:
			r.fault(w, request)
		default:
			r.posted = append(r.posted, payload.Text)
		}
	}))
	t.Cleanup(r.server.Close)
	r.settings = Settings{Config: policies.Default(), Webhook: r.server.URL + secretPath}
	r.settings.Config.Repo = "/srv/recipes"
	return r
}

func (r *rig) breakWith(fault func(http.ResponseWriter, *http.Request)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// send tries once, some hours after the first night began, and checks how many digests have arrived in all.
func (r *rig) send(hours int, fails bool, total int) {
	r.t.Helper()
	_, err := Send(r.t.Context(), r.store, r.settings, storetest.Start.Add(time.Duration(hours)*time.Hour))
	r.mu.Lock()
	defer r.mu.Unlock()
	if (err != nil) != fails || len(r.posted) != total || err != nil && strings.Contains(err.Error(), secretPath) {
		r.t.Fatalf("%d digests, want %d; error: %v", len(r.posted), total, err)
	}
}

func (r *rig) night(day int, stories ...storetest.Story) *store.Night {
	var attempts []store.Evidence
	for _, s := range stories {
		attempts = append(attempts, s.Evidence())
	}
	return storetest.Night(r.t, r.store, storetest.Start.AddDate(0, 0, day), attempts...)
}

func TestMessage(t *testing.T) {
	r := newRig(t)
	r.settings.Config.Dashboard.URL = "https://nightjar.example.com/"
	r.night(-3, storetest.Story{Gain: 0.084}, storetest.Story{Reason: store.ReasonNoGain})
	r.night(0, storetest.Story{Key: "<!channel> @here [a](b)", Reason: store.ReasonRegressed, Gain: -0.064, Change: tuner.Change{Image: "x:2"}})
	r.send(7, false, 1)
	want := "*Nightjar on recipes: 1 change is ready for review*\n" +
		"<https://nightjar.example.com/nights/2|Night 2>, " + storetest.Start.Local().Format("Mon 2 Jan") + ": 15.9 GPU-hours of 200 GPU-hours.\n\n" +
		"*Ready for review* (1)\n" +
		"• <https://nightjar.example.com/attempts/1|#1> dsr1-fp8-h200-sglang: set max-running-requests to 256 · improved +8.4% (+7.5% to +9.3%) · " +
		"<https://github.example.com/lab/recipes/pull/412|pull request 412>\n\n" +
		"*Rejected* (1)\n" +
		"• <https://nightjar.example.com/attempts/3|#3> &lt;!channel&gt; @\u200bhere [a]\u200b(b): move to x:2 · regressed · -6.4% (-7.3% to -5.5%)\n"
	if r.posted[0] != want {
		t.Errorf("got:\n%s\nwant:\n%s", r.posted[0], want)
	}
}

func TestEachNightHasOneDigest(t *testing.T) {
	r := newRig(t)
	r.night(0)
	r.send(1, false, 0)
	r.send(6, false, 1)
	r.send(7, false, 1)
	retry := r.night(0)
	retry.Trigger, retry.Proposes = store.ByRequest, false
	if err := r.store.Update(func(tx *store.Tx) error { tx.PutNight(retry); return nil }); err != nil {
		t.Fatal(err)
	}
	r.send(8, false, 1)
	var many []storetest.Story
	for n := range 70 {
		many = append(many, storetest.Nth(n, storetest.Start))
	}
	r.night(1, many...)
	r.send(30, false, 2)
	if text := r.posted[1]; len(text) > 4000 || !strings.Contains(text, "*Rejected* (50)") || !strings.Contains(text, "and 45 more") {
		t.Errorf("a crowded night takes %d bytes:\n%s", len(text), text)
	}
}

func TestAScheduleHoldsItUntilMorningAndNoLonger(t *testing.T) {
	r := newRig(t)
	r.settings.Config.Digest.Schedule = "0 9 * * *"
	r.night(0)
	r.send(6, false, 0)
	r.send(7, false, 1)
	r.night(1, storetest.Story{State: store.Measuring})
	r.send(24+7, false, 2)
	if !strings.Contains(r.posted[1], "so far") {
		t.Errorf("the digest of a night under way does not say so:\n%s", r.posted[1])
	}
}

func TestWhatDidNotArriveIsSentAgain(t *testing.T) {
	r := newRig(t)
	r.night(0)
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusNotFound, http.StatusFound} {
		r.breakWith(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Location", "/"); w.WriteHeader(status) })
		r.send(6, true, 0)
	}
	r.breakWith(nil)
	// The connection opens, and TLS fails before a byte of the digest is sent.
	working := r.settings.Webhook
	r.settings.Webhook = strings.Replace(working, "http:", "https:", 1)
	r.send(6, true, 0)
	r.settings.Webhook = working
	if _, err := Send(t.Context(), fullDisk{r.store}, r.settings, storetest.Start.Add(6*time.Hour)); err == nil {
		t.Error("a digest that could not be marked gave no error")
	}
	r.send(6, false, 1)
}

type fullDisk struct{ *store.Store }

func (fullDisk) Update(func(*store.Tx) error) error { return errors.New("no space left on device") }

func TestWhatMayHaveArrivedIsCoveredByTheNextAndNotSentAgain(t *testing.T) {
	r := newRig(t)
	r.night(0, storetest.Story{Key: "unheard-of", Reason: store.ReasonNoGain})
	r.breakWith(func(http.ResponseWriter, *http.Request) {
		// This is what a daemon that crashed now would find when it started again.
		if night, err := Send(t.Context(), r.store, r.settings, storetest.Start.Add(6*time.Hour)); night != 0 || err != nil {
			t.Errorf("a restart sends night %d again (%v)", night, err)
		}
		panic(http.ErrAbortHandler)
	})
	r.send(6, true, 0)
	r.breakWith(nil)
	r.send(6, false, 0)
	r.night(1)
	r.send(30, false, 1)
	r.night(2)
	r.send(54, false, 2)
	if !strings.Contains(r.posted[0], "unheard-of") || !strings.Contains(r.posted[0], "back to night 1") ||
		strings.Contains(r.posted[1], "unheard-of") {
		t.Errorf("the next two digests are %q", r.posted)
	}
}
