package agent

import (
	"encoding/json"
	"maps"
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

func (a *Agent) memories(keys []tuner.Key) (map[tuner.Key]store.Memory, error) {
	memories := make(map[tuner.Key]store.Memory, len(keys))
	err := a.store.View(func(tx *store.Tx) error {
		for _, key := range keys {
			memories[key] = tx.Memory(key)
		}
		return nil
	})
	return memories, err
}

func (t *task) remember(key tuner.Key, change func(*store.Memory)) {
	t.also(func(tx *store.Tx) { tx.Remember(key, change) })
}

// learn takes the timing of every launch, and the noise of every control.
func (a *Agent) learn(t *task, s *store.Subject, j *store.Job) {
	r := s.Recipe
	if first := j.Status.Launches[0].Started; !first.IsZero() {
		s.Timing = s.Timing.Waited(first.Sub(j.Created))
	}
	for i, l := range j.Launches {
		result := j.Status.Launches[i]
		if result.Failure != nil {
			continue
		}
		s.Timing = s.Timing.Learn(l, result)
		if l.Commit == t.Base {
			at := j.Ended
			if !result.Finished.IsZero() {
				at = result.Finished
			}
			t.remember(r.Key, func(m *store.Memory) {
				m.Noise[r.Hardware] = m.Noise[r.Hardware].Learn(r.Fingerprint, at, result.Measurements)
			})
		}
	}
	timing := s.Timing
	t.remember(r.Key, func(m *store.Memory) { m.Timing[r.Hardware] = timing })
}

// record keeps what a verdict leaves behind: the control's figures for the
// ledger, and the fact of a try that did not pass.
func (a *Agent) record(t *task) {
	c := t.Latest()
	if c.Over == 0 && t.Kind != store.KindCheck {
		a.enterLedger(t, tuner.Control)
	}
	for _, o := range c.Outcomes {
		if o.Judgement != nil && !o.Passed() && t.Kind != store.KindCalibration {
			loss := store.Loss{Change: c.Change, Reason: reasonFor(&o), Judged: true}
			if !o.Settled() {
				loss.Reason, loss.Until = store.ReasonSuperseded, a.now()
			}
			t.rememberLoss(t.Subject(o.Key).Recipe, loss)
		}
	}
}

func rowsOf(o *store.Outcome, arm tuner.Arm) []tuner.OfficialRow {
	if o.Judgement == nil {
		return nil
	}
	var rows []tuner.OfficialRow
	for _, p := range o.Judgement.Points {
		row := tuner.OfficialRow{Point: p.Point, Metrics: p.Control}
		if arm == tuner.Candidate {
			row.Metrics = p.Candidate
		}
		if len(row.Metrics) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// enterLedger records one arm of the latest candidate as what the merged recipe last measured.
func (a *Agent) enterLedger(t *task, arm tuner.Arm) {
	c := t.Latest()
	for i := range c.Outcomes {
		o := &c.Outcomes[i]
		s := t.Subject(o.Key)
		drifted := s.Baseline.State == tuner.BaselineDrift || s.Baseline.State == tuner.BaselineDoubtful
		entry := store.Ledger{Fingerprint: s.Recipe.Fingerprint, Rows: rowsOf(o, arm)}
		image := s.Recipe.Image
		if arm == tuner.Candidate {
			entry.Fingerprint, image = o.Fingerprint, o.Image
		}
		if len(entry.Rows) == 0 || drifted && !t.Accepts(store.AcceptDrift) {
			continue
		}
		for i := range entry.Rows {
			entry.Rows[i].Image, entry.Rows[i].Date, entry.Rows[i].Run = image, a.now(), "attempt "+t.ID.String()
		}
		t.remember(o.Key, func(m *store.Memory) {
			// Points that the change left alone keep their figures.
			if old := m.Ledger; old != nil && old.Fingerprint == s.Recipe.Fingerprint {
				for _, row := range old.Rows {
					if !slices.Contains(tuner.IDs(o.Points), row.Point.ID()) {
						entry.Rows = append(entry.Rows, row)
					}
				}
			}
			m.Ledger = &entry
		})
	}
}

func (a *Agent) rememberWin(t *task) {
	c := t.Latest()
	flags := tuner.Change{Set: c.Change.Set, Env: c.Change.Env, When: c.Change.When}
	for _, o := range c.Outcomes {
		if o.Goal == tuner.MustGain && o.Passed() && o.Judgement.Gain != nil && !flags.Empty() {
			win := tuner.Win{Recipe: t.Subject(o.Key).Recipe, Change: flags, Gain: o.Judgement.Gain.Value}
			t.remember(o.Key, func(m *store.Memory) { m.Win = &win })
		}
	}
}

func wins(memories map[tuner.Key]store.Memory) []tuner.Win {
	var wins []tuner.Win
	for _, key := range slices.Sorted(maps.Keys(memories)) {
		if w := memories[key].Win; w != nil {
			wins = append(wins, *w)
		}
	}
	return wins
}

// rememberEnding keeps nights from proposing again what has just been closed.
func (a *Agent) rememberEnding(t *task) {
	e, c := t.Ending, t.Latest()
	if e.State == store.Merged && c != nil && c.Passed() || e.State == store.Merged && t.Accepts(store.AcceptMixed) {
		a.enterLedger(t, tuner.Candidate)
		a.learnMerged(t)
	}
	if e.Reason == store.ReasonCancelled || e.Reason == store.ReasonClosedByMaintainer {
		a.rememberAbandoned(t)
	}
	if e.State != store.Closed || !t.Kind.Proposes() {
		return
	}
	for _, key := range t.Keys {
		r := tuner.Recipe{Key: key, Fingerprint: t.Fingerprints[key]}
		loss := store.Loss{Change: t.Asked, Reason: e.Reason}
		if s := t.Subject(key); s != nil && t.Kind == store.KindSearch {
			loss.Search = knobsDigest(tuner.Knobs(s.Recipe, a.p.Knowledge))
		}
		if e.Reason.Passing() || e.Reason == store.ReasonBudgetExhausted && t.Measurements == 0 {
			loss.Until = a.now().Add(firstPause)
		}
		// A recipe that was sunk by its sibling's verdict may try again alone.
		if c != nil && c.Decisive() != nil && c.Decisive().Key != key && c.Decisive().Settled() && !c.Decisive().Passed() {
			continue
		}
		t.rememberLoss(r, loss)
	}
}

// learnMerged takes the candidate's launches as the new control's, so that a
// merged gain is not mistaken for a cluster that has moved.
func (a *Agent) learnMerged(t *task) {
	now := a.now()
	for _, o := range t.Latest().Outcomes {
		hardware := t.Subject(o.Key).Recipe.Hardware
		_, launches := proofs(t, o.Key)
		t.remember(o.Key, func(m *store.Memory) {
			for _, l := range launches {
				m.Noise[hardware] = m.Noise[hardware].Learn(o.Fingerprint, now, l.Measurements)
			}
		})
	}
}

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
