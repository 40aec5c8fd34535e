package attempt

import (
	"encoding/json"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/stat"
)

func (a *Attempt) remember(key tuner.Key, change func(*store.Memory)) {
	a.Also(func(tx *store.Tx) { tx.Remember(key, change) })
}

// learn takes the timing of every launch, and the noise of every control.
func (a *Attempt) learn(s *store.Subject, j *store.Job) {
	if first := j.Status.Launches[0].Started; !first.IsZero() {
		s.Timing = s.Timing.Waited(first.Sub(j.Created))
	}
	for i, l := range j.Launches {
		if result := j.Status.Launches[i]; result.Failure == nil {
			s.Timing = costsOf(s).Learn(l, result)
		}
	}
	hardware, timing, base := s.Recipe.Hardware, s.Timing, a.Base
	a.remember(s.Recipe.Key, func(m *store.Memory) {
		m.Timing[hardware] = timing
		m.Noise[hardware] = learnNoise(m.Noise[hardware], j, base, j.Recipe.Fingerprint)
	})
}

// learnNoise adds a job's launches of a base to what is known of the noise.
func learnNoise(noise stat.Noise, j *store.Job, base tuner.Commit, fingerprint string) stat.Noise {
	for i, result := range j.Status.Launches {
		if j.Launches[i].Commit != base || j.Launches[i].Recipe != nil || result.Failure != nil {
			continue
		}
		at := result.Finished
		if at.IsZero() {
			at = j.Ended
		}
		noise = noise.Learn(fingerprint, at, result.Measurements)
	}
	return noise
}

// rememberTries keeps the fact of each trial that had rounds and did not pass.
func (a *Attempt) rememberTries() {
	c := a.Latest()
	for _, t := range c.Trials {
		if t.Judgement == nil || t.Passed() {
			continue
		}
		loss := store.Loss{Change: c.Change, Reason: reasonFor(&t), Judged: true}
		if !t.Settled() {
			loss.Reason = store.ReasonSuperseded
			loss.Until = a.World.Now
		}
		a.rememberLoss(a.Subject(t.Key).Recipe, loss)
	}
}

func (a *Attempt) rememberLoss(r tuner.Recipe, loss store.Loss) {
	loss.Fingerprint = r.Fingerprint
	loss.Attempt = a.ID
	now := a.World.Now
	a.remember(r.Key, func(m *store.Memory) { m.AddLoss(loss, now) })
}

func (a *Attempt) rememberWin() {
	c := a.Latest()
	flags, _ := splitChange(c.Change)
	for _, t := range c.Trials {
		if t.Goal == tuner.MustGain && t.Passed() && t.Judgement.Gain != nil && !flags.Empty() &&
			t.Candidate.Recipe == nil {
			win := knobs.Win{Recipe: a.Subject(t.Key).Recipe, Change: flags, Gain: t.Judgement.Gain.Value}
			a.remember(t.Key, func(m *store.Memory) { m.Win = &win })
		}
	}
}

// rememberEnding keeps nights from proposing again what has just been closed.
func (a *Attempt) rememberEnding() {
	e := a.Ending
	if e.State == store.Merged && a.Cleared() {
		a.EnterLedger(tuner.Candidate)
		if a.Change().New == nil { // what a new recipe measured says nothing of its sibling
			a.learnMerged()
		}
	}
	if e.Reason == store.ReasonCancelled || e.Reason == store.ReasonClosedByMaintainer {
		a.rememberAbandoned()
	}
	if e.State != store.Closed || !a.Kind.Proposes() {
		return
	}
	var decisive *store.Trial
	if c := a.Latest(); c != nil {
		decisive = c.Decisive()
	}
	for _, key := range a.Keys {
		// A recipe that was sunk by its sibling's verdict may try again alone.
		if decisive != nil && decisive.Key != key && decisive.Settled() && !decisive.Passed() {
			continue
		}
		loss := store.Loss{Change: a.Asked, Reason: e.Reason}
		if s := a.Subject(key); s != nil && a.Asked.Empty() {
			loss.Search = KnobsDigest(knobs.Of(s.Recipe, a.World.Knowledge))
		}
		if e.Reason.Transient() || e.Reason == store.ReasonBudgetExhausted && a.Measurements == 0 {
			loss.Until = a.World.Now.Add(store.FirstPause)
		}
		a.rememberLoss(tuner.Recipe{Key: key, Fingerprint: a.Fingerprints[key]}, loss)
	}
}

// KnobsDigest identifies a search among a recipe's losses.
func KnobsDigest(knobs []knobs.Knob) string {
	text, _ := json.Marshal(knobs) // plain data
	return store.Digest(string(text))
}

// rememberAbandoned counts rounds that a person cut short as a try. Otherwise
// one could cancel every unlucky start and retry for free.
func (a *Attempt) rememberAbandoned() {
	c := a.Latest()
	if c == nil {
		return
	}
	for _, t := range c.Trials {
		if s := a.Subject(t.Key); s != nil && t.Differs() && t.Judgement != nil && !t.Settled() {
			a.rememberLoss(s.Recipe, store.Loss{Change: c.Change, Reason: a.Ending.Reason, Judged: true, Until: a.World.Now})
		}
	}
}

// learnMerged takes the candidate's launches as the new control's, so that a
// merged gain is not mistaken for a cluster that has moved.
func (a *Attempt) learnMerged() {
	now := a.World.Now
	for _, t := range a.Latest().Trials {
		s := a.Subject(t.Key)
		if s == nil {
			continue
		}
		hardware := s.Recipe.Hardware
		_, launches := a.results(t.Key)
		a.remember(t.Key, func(m *store.Memory) {
			noise := m.Noise[hardware]
			for _, l := range launches {
				noise = noise.Learn(t.Fingerprint, now, l.Measurements)
			}
			noise.Unchecked = true
			m.Noise[hardware] = noise
		})
	}
}
