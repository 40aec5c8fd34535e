package store

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"nightjar/internal/list"
	"nightjar/tuner"
)

// FirstPause is how long a change stays out after a transient loss. It ends
// before the next night, and doubles with each repeat.
const FirstPause = 12 * time.Hour

const (
	longestPause = 7 * 24 * time.Hour
	maxLosses    = 200 // a recipe
)

// Loss is a change or a search that led to no merge.
type Loss struct {
	Fingerprint string       `json:"fingerprint"`
	Change      tuner.Change `json:"change,omitzero"`
	Search      string       `json:"search,omitempty"` // a digest of the knobs searched
	Reason      Reason       `json:"reason"`
	Attempt     ID           `json:"attempt"`
	// Judged is set if the change had rounds and did not pass them.
	Judged bool `json:"judged,omitempty"`
	// Until is when it may be proposed again; zero for when the recipe changes.
	Until time.Time `json:"until,omitzero"`
}

// Digest is the short hash by which records name a longer text.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

func (l Loss) is(change tuner.Change, search string) bool {
	return l.Search == search && l.Change.String() == change.String()
}

// AddLoss keeps a loss, and forgets those of the recipe as it once was.
func (m *Memory) AddLoss(loss Loss, now time.Time) {
	m.Losses = list.Filter(m.Losses, func(l Loss) bool { return l.Fingerprint == loss.Fingerprint })
	if !loss.Until.IsZero() && !loss.Judged {
		pause := FirstPause
		for _, l := range m.Losses {
			if l.Reason == loss.Reason && l.is(loss.Change, loss.Search) && now.Sub(l.Until) < longestPause {
				pause = min(2*pause, longestPause)
			}
		}
		loss.Until = loss.Until.Add(pause - FirstPause)
	}
	m.Losses = append(m.Losses, loss)
	m.Losses = m.Losses[max(len(m.Losses)-maxLosses, 0):]
}

// Barred returns the loss that keeps a change or a search from being proposed.
func (m Memory) Barred(r tuner.Recipe, change tuner.Change, search string, now time.Time) (Loss, bool) {
	for _, l := range slices.Backward(m.Losses) {
		if l.Fingerprint == r.Fingerprint && l.is(change, search) && (l.Until.IsZero() || now.Before(l.Until)) {
			return l, true
		}
	}
	return Loss{}, false
}

// Tries counts the earlier attempts in which a change had rounds and did not pass.
func (m Memory) Tries(r tuner.Recipe, change tuner.Change) int {
	var attempts []ID
	for _, l := range m.Losses {
		if l.Judged && l.Fingerprint == r.Fingerprint && l.is(change, "") {
			attempts = list.AppendNew(attempts, l.Attempt)
		}
	}
	return len(attempts)
}
