package agent

import (
	"slices"

	"nightjar/store"
	"nightjar/tuner"
)

// mostRechecks is one more than any control that gives a throughput can need.
const mostRechecks = 3

// controls lists what the attempt has measured of a recipe at its base.
func controls(t *task, s *store.Subject) [][]tuner.Measurement {
	var launches [][]tuner.Measurement
	for _, j := range t.jobs {
		if j.Open() || j.Recipe.Key != s.Recipe.Key {
			continue
		}
		for i, l := range j.Launches {
			if r := j.Status.Launches[i]; l.Commit == t.Base && r.Failure == nil {
				launches = append(launches, r.Measurements)
			}
		}
	}
	return launches
}

// heedsDrift reports whether a drifted cluster stops the attempt. A
// calibration is how one learns about such a cluster.
func (t *task) heedsDrift() bool {
	return t.Kind != store.KindCalibration && !t.Accepts(store.AcceptDrift)
}

// validate checks new measurements of the control against the official
// results, and reports whether the attempt goes on.
func (a *Agent) validate(t *task) bool {
	pending := false
	for i := range t.Subjects {
		s := &t.Subjects[i]
		measured := controls(t, s)
		unsettled := func() bool {
			return slices.Contains([]tuner.BaselineState{tuner.BaselineLinedUp, tuner.BaselineDoubtful}, s.Baseline.State)
		}
		if unsettled() && len(measured) > s.Controls {
			s.Baseline = tuner.CheckBaseline(s.Recipe, s.Official, measured, s.Noise, a.p.Config.Official)
			s.Controls = len(measured)
			t.log("Baseline of %s: %s", s.Recipe.Key, s.Baseline.Why)
			t.noteBaseline(s)
		}
		if !t.heedsDrift() {
			continue
		}
		if s.Baseline.State == tuner.BaselineDrift {
			t.close(store.ReasonBaselineDrift, "%s", s.Baseline.Why)
			return false
		}
		pending = pending || unsettled() && (s.Controls == 0 || s.Baseline.State == tuner.BaselineDoubtful)
	}
	if t.State == store.Baseline && !pending {
		if t.Latest() == nil {
			t.move(store.Searching, "Searching for better flags")
		} else {
			t.move(store.Measuring, "Measuring the change against its control")
		}
	}
	return true
}

// recheck measures the control once more before the cluster is called drifted.
func (a *Agent) recheck(t *task, s *store.Subject) error {
	rechecks := slices.DeleteFunc(slices.Clone(t.jobs), func(j *store.Job) bool {
		return j.Recipe.Key != s.Recipe.Key || j.Purpose != tuner.ForBaseline || !j.Complete() || j.Launches[0].Commit != t.Base
	})
	if len(rechecks) >= mostRechecks {
		t.close(store.ReasonInfrastructure, "The control is far from %s, and %d further launches did not settle why.",
			s.Official.Name(), len(rechecks))
		return nil
	}
	var seen []tuner.PointID
	for _, launch := range controls(t, s) {
		for _, m := range launch {
			seen = append(seen, m.Point.ID())
		}
	}
	launch := tuner.Launch{Arm: tuner.Control, Commit: t.Base, Image: s.Recipe.Image, Points: tuner.Pick(tuner.Pick(s.Recipe.Points, seen), s.Baseline.Matched)}
	j := &store.Job{Job: tuner.Job{Purpose: tuner.ForBaseline, Launches: []tuner.Launch{launch}}}
	if !a.withinCap(t, s, j) {
		t.close(store.ReasonBudgetExhausted, "The control is far from %s, and the attempt's cap cannot pay for a second look.",
			s.Official.Name())
		return nil
	}
	return a.submit(t, s, j)
}
