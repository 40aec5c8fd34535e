package agent

import (
	"encoding/json"
	"slices"
	"time"

	"nightjar/store"
	"nightjar/tuner"
)

const (
	// firstPause ends before the next night, and doubles with each repeat.
	firstPause   = 12 * time.Hour
	longestPause = 7 * 24 * time.Hour
	maxLosses    = 200 // a recipe
)

// rememberAbandoned counts rounds that a person cut short as a try. Otherwise
// one could cancel every unlucky start and retry for free.
func (a *Agent) rememberAbandoned(t *task) {
	c := t.Latest()
	if c == nil || t.Kind == store.KindCalibration {
		return
	}
	for _, o := range c.Outcomes {
		if s := t.Subject(o.Key); s != nil && o.Judgement != nil && !o.Settled() {
			t.rememberLoss(s.Recipe, store.Loss{Change: c.Change, Reason: t.Ending.Reason, Judged: true, Until: a.now()})
		}
	}
}

func (t *task) rememberLoss(r tuner.Recipe, loss store.Loss) {
	loss.Fingerprint, loss.Attempt = r.Fingerprint, t.ID
	moved := t.Moved
	t.remember(r.Key, func(m *store.Memory) {
		m.Losses = slices.DeleteFunc(m.Losses, func(l store.Loss) bool { return l.Fingerprint != r.Fingerprint })
		if !loss.Until.IsZero() && !loss.Judged {
			pause := firstPause
			for _, l := range m.Losses {
				if l.Reason == loss.Reason && same(l, loss.Change, loss.Search) && moved.Sub(l.Until) < longestPause {
					pause = min(2*pause, longestPause)
				}
			}
			loss.Until = loss.Until.Add(pause - firstPause)
		}
		m.Losses = append(m.Losses, loss)
		m.Losses = m.Losses[max(len(m.Losses)-maxLosses, 0):]
	})
}

func knobsDigest(knobs []tuner.Knob) string {
	text, _ := json.Marshal(knobs) // plain data
	return digest(string(text))
}

func same(l store.Loss, change tuner.Change, search string) bool {
	return l.Search == search && l.Change.String() == change.String()
}

// barred returns the loss that keeps a change or a search from being proposed.
func barred(m store.Memory, r tuner.Recipe, change tuner.Change, search string, now time.Time) (store.Loss, bool) {
	for _, l := range slices.Backward(m.Losses) {
		if l.Fingerprint == r.Fingerprint && same(l, change, search) && (l.Until.IsZero() || now.Before(l.Until)) {
			return l, true
		}
	}
	return store.Loss{}, false
}

// tries counts the earlier attempts in which the change had rounds and did not pass.
func tries(m store.Memory, r tuner.Recipe, change tuner.Change) int {
	var attempts []store.ID
	for _, l := range m.Losses {
		if l.Judged && l.Fingerprint == r.Fingerprint && same(l, change, "") {
			attempts = appendNew(attempts, l.Attempt)
		}
	}
	return len(attempts)
}
