package agent

import (
	"maps"
	"slices"

	"nightjar/store"
	"nightjar/tuner"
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

func (a *Agent) rememberWin(t *task) {
	c := t.Latest()
	flags, _ := splitChange(c.Change)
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
	if e.State == store.Merged && t.Cleared() {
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
