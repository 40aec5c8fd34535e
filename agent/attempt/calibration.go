package attempt

import (
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// calibration measures the control against itself, to learn the cluster's noise.
// It is how one learns about a drifted cluster too, so no baseline stops it.
type calibration struct{}

// calibrationRounds gives the noise memory twice as many launches.
const calibrationRounds = 4

func (calibration) prepare(a *Attempt) Action { return a.order() }

func (calibration) begin(a *Attempt, _ Prepared) {
	if a.Ending != nil {
		return
	}
	c := store.Candidate{Pending: store.Pending{Origin: store.FromRequest}, Base: a.Base, Commit: a.Base}
	for _, s := range a.Subjects {
		r := s.Recipe
		side := tuner.Side{Commit: a.Base, Image: r.Image, Points: r.Points}
		c.Trials = append(c.Trials, store.Trial{
			Key: r.Key, Control: side, Candidate: side, Fingerprint: r.Fingerprint, Goal: tuner.MustNotHarm,
		})
	}
	a.start(c)
}

func (calibration) measure(a *Attempt) Action {
	a.updateBaselines(false)
	if a.State == store.Baseline {
		a.Move(store.Measuring, measuring)
	}
	if !a.Latest().Settled() {
		return a.forEachFree(a.nextRound)
	}
	if a.endTrials() {
		a.EnterLedger(tuner.Control)
	}
	return nil
}

// settle asks for a fixed number of rounds, whatever the judge makes of them.
func (calibration) settle(a *Attempt, s *store.Subject, j *store.Job) {
	if !j.Complete() {
		a.candidateFailed(s, j) // never, since both arms are the control
		return
	}
	a.tookRound(s, j)
	t := a.Latest().Trial(s.Recipe.Key)
	if t.Judgement.Next = nil; len(a.completed(t.Key, tuner.ForProof)) < calibrationRounds {
		t.Judgement.Next = replicated(t)
	}
}

func (calibration) conclude(a *Attempt) Action {
	s := &a.Subjects[0]
	noise := s.Noise
	for _, j := range a.Jobs {
		if j.Recipe.Key == s.Recipe.Key {
			noise = learnNoise(noise, j, a.Base, j.Recipe.Fingerprint)
		}
	}
	a.Finish(store.Checked, "%s", judge.DescribeNoise(noise))
	return nil
}
