package attempt

import (
	"slices"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// A trial's first round begins with the candidate, which is its own canary. Where the control is
// remembered, that launch may end the job before the control has run. It never wins without one.

// samePoints reports whether both sides run the subject's own recipe at the same points.
func samePoints(t *store.Trial) bool {
	return t.Differs() && t.Candidate.Recipe == nil && slices.Equal(t.Control.Points, t.Candidate.Points)
}

// evidence returns what the judge may know of a trial, apart from its rounds. The attempt's
// earlier candidates lend it their launches of the control, and divide the attempt's risk with it.
func (a *Attempt) evidence(s *store.Subject, t *store.Trial) judge.Input {
	in := judge.Input{
		Points: t.Control.Points, Goal: t.Goal, Policy: a.World.Config.Verdict, Noise: s.Noise, Tries: t.Tries,
	}
	for _, j := range a.Jobs {
		if j.Candidate < len(a.Candidates) && j.Recipe.Key == t.Key && !j.Open() {
			in.Noise = learnNoise(in.Noise, j, t.Control.Commit, a.controlFingerprint(s))
		}
	}
	for _, c := range a.Candidates[:len(a.Candidates)-1] {
		rival := c.Trial(t.Key)
		if rival != nil && rival.Judgement != nil && rival.Goal == tuner.MustGain &&
			rival.Control.Commit == t.Control.Commit {
			in.Rivals++
		}
	}
	return in
}

// controlFingerprint is the recipe's own, unless the control is a bump that has passed.
func (a *Attempt) controlFingerprint(s *store.Subject) string {
	if over := a.Latest().Over; over > 0 {
		if bump := a.Candidates[over-1].Trial(s.Recipe.Key); bump != nil {
			return bump.Fingerprint
		}
	}
	return s.Recipe.Fingerprint
}

// open makes a job the first round of its trial.
func (a *Attempt) open(s *store.Subject, t *store.Trial, job *tuner.Job) {
	if len(t.Whole) > 0 || t.From > 0 { // the candidate has run, and the memory has had its say
		return
	}
	// Whoever retries, or accepts a drift, doubts what is remembered. And a search's winner has
	// just beaten the control, so that a loss now would sooner be the cluster's.
	searched := a.Latest().Origin == store.FromSearch
	doubted := a.RetryOf > 0 || a.Accepts(store.AcceptDrift) || searched
	if a.Kind.Proposes() && samePoints(t) && !doubted {
		job.Cutoff = judge.Cutoff(a.evidence(s, t), a.controlFingerprint(s), a.World.Now, s.Recipe.Uniform)
	}
	job.InTurn = t.Differs() && (!searched || len(a.Subjects) > 1)
}

// weighFirstPoint plans the proof again once the first point of a recipe that has never run here
// shows what it costs. If no verdict fits the cap, the rest of the round is not paid for.
func (a *Attempt) weighFirstPoint(j *store.Job) {
	s, first := a.Subject(j.Recipe.Key), j.Status.Launches[0]
	if s == nil || s.Timing.Timed() || a.Ending != nil || j.Purpose != tuner.ForProof ||
		j.Candidate != len(a.Candidates) || len(first.Measurements) == 0 || first.Started.IsZero() {
		return
	}
	first.Finished = first.Started // its start-up is not known yet
	costs := costsOf(s)
	if costs.Timing = costs.Learn(tuner.Launch{}, first); first.Measurements[0].Took > 0 {
		t := a.Latest().Trial(s.Recipe.Key)
		a.planProofAt(t, costs, a.share(t.Key)+j.Reserved)
	}
}

// shorten gives both arms of a later round the same, fewer requests. The first, which the baseline check reads, has all.
func (a *Attempt) shorten(s *store.Subject, t *store.Trial, job *tuner.Job) {
	if !a.World.Runner.Shortens || !samePoints(t) {
		return
	}
	control, candidate := a.results(t.Key)
	for i := range control {
		if len(unevenlyShort(control[i], candidate[i])) > 0 {
			return
		}
	}
	evidence := a.evidence(s, t)
	evidence.Rounds = roundsOf(control, candidate)
	requests := judge.Requests(evidence, s.Recipe)
	for i := range job.Launches {
		job.Launches[i].Requests = requests
	}
}

// tookCutoff reports whether a job was ended by its cutoff. A change that must gain is then given up.
// A loss of any other is confirmed by fresh rounds, on the points that showed it.
func (a *Attempt) tookCutoff(s *store.Subject, j *store.Job) bool {
	stop, cut := j.Cut()
	if !cut {
		return false
	}
	a.Faults = 0
	if hardware := s.Recipe.Hardware; !j.Cutoff.Recent {
		a.remember(s.Recipe.Key, func(m *store.Memory) {
			noise := m.Noise[hardware]
			noise.Unchecked = true
			m.Noise[hardware] = noise
		})
	}
	t := a.Latest().Trial(s.Recipe.Key)
	if t.Goal == tuner.MustGain {
		t.Judgement = new(stop.Judgement(j.Cutoff.Metric))
		return true
	}
	t.Whole = t.Control.Points
	t.Control.Points = tuner.Pick(t.Whole, stop.Suspects())
	t.Candidate.Points = t.Control.Points
	a.Log("In the first launch of %s, %s. Fresh rounds must confirm that", t.Key, stop.Why)
	return true
}

// confirm judges the rounds on the points that lost. If they do not bear the loss out, the trial starts afresh.
func (a *Attempt) confirm(t *store.Trial, evidence judge.Input, control, candidate []tuner.LaunchResult) {
	evidence.Rounds = roundsOf(control, candidate)
	if j, holds := judge.Confirm(evidence, len(t.Whole)); holds {
		t.Judgement = &j
		return
	}
	a.Log("A fresh control does not confirm the loss of %s, so every point is measured", t.Key)
	t.Control.Points = t.Whole
	t.Candidate.Points = t.Whole
	t.Whole = nil
	t.Judgement = nil
	t.Capped = false
	t.From = len(a.Jobs) + 1
}

// roundsOf pairs the sides' launches, round by round.
func roundsOf(control, candidate []tuner.LaunchResult) []tuner.Round {
	rounds := make([]tuner.Round, len(candidate))
	for i, l := range candidate {
		rounds[i].Candidate = byPoint(l.Measurements)
	}
	for i, l := range control {
		rounds[i].Control = byPoint(l.Measurements)
		rounds[i].Lengths = map[tuner.PointID]tuner.Length{}
		for _, m := range l.Measurements {
			rounds[i].Lengths[m.Point.ID()] = m.Length
		}
		for _, id := range unevenlyShort(l, candidate[i]) {
			delete(rounds[i].Control, id)
			delete(rounds[i].Candidate, id)
		}
	}
	return rounds
}

// unevenlyShort lists the points that one arm shortened as asked while the other's harness sent more.
// That is no doing of the servers', and the two cannot be compared.
func unevenlyShort(control, candidate tuner.LaunchResult) (ids []tuner.PointID) {
	outruns := func(long, short tuner.Measurement) bool {
		return short.Length.Short() && !long.Length.Short() &&
			long.Metrics.Requests(long.Point) > short.Metrics.Requests(short.Point)
	}
	for _, m := range control.Measurements {
		uneven := func(other tuner.Measurement) bool {
			return other.Point == m.Point && (outruns(m, other) || outruns(other, m))
		}
		if slices.ContainsFunc(candidate.Measurements, uneven) {
			ids = append(ids, m.Point.ID())
		}
	}
	return ids
}
