package attempt

import (
	"fmt"
	"slices"

	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// mostRechecks bounds the launches that settle a baseline in doubt. Two are enough for any control that gives a throughput.
const mostRechecks = 3

// controls lists what the attempt has measured of a recipe at its base, at full length.
func (a *Attempt) controls(s *store.Subject) [][]tuner.Measurement {
	var launches [][]tuner.Measurement
	for _, j := range a.Jobs {
		if j.Open() || j.Recipe.Key != s.Recipe.Key {
			continue
		}
		for i, l := range j.Launches {
			r := j.Status.Launches[i]
			if full := tuner.AtFullLength(r.Measurements); l.Commit == a.Base && l.Recipe == nil && r.Failure == nil && len(full) > 0 {
				launches = append(launches, full)
			}
		}
	}
	return launches
}

// updateBaselines checks new measurements of the control against the official results.
// A drift that is heeded counts against the recipe's pool, and a control that holds clears the count.
func (a *Attempt) updateBaselines(heed bool) {
	for i := range a.Subjects {
		s := &a.Subjects[i]
		measured := a.controls(s)
		open := s.Baseline.State == judge.BaselineLinedUp || s.Baseline.State == judge.BaselineDoubtful
		if !open || len(measured) <= s.Controls {
			continue
		}
		b := judge.CheckBaseline(s.Recipe, s.Official, measured, s.Noise, a.World.Config.Official)
		s.Baseline = b
		s.Controls = len(measured)
		a.Log("Baseline of %s: %s", s.Recipe.Key, b.Why)
		switch r, night := s.Recipe, a.Night; {
		case b.State == judge.BaselineHeld:
			a.Also(func(tx *store.Tx) { tx.ClearDrift(r.Pool) })
		case b.State == judge.BaselineDrift && b.Gap != nil && heed:
			a.Also(func(tx *store.Tx) { tx.CountDrift(r, *b.Gap, night) })
		}
	}
}

// checkBaseline closes the attempt if the cluster has drifted, and reports whether it goes on.
// Once no baseline is pending, it leaves that state for the next.
func (a *Attempt) checkBaseline(next store.State, activity string) bool {
	heed := !a.Accepts(store.AcceptDrift)
	a.updateBaselines(heed)
	pending := false
	for _, s := range a.Subjects {
		if heed && s.Baseline.State == judge.BaselineDrift {
			a.Close(store.ReasonBaselineDrift, "%s", s.Baseline.Why)
			return false
		}
		pending = pending || a.doubts(s) || heed && s.Baseline.State == judge.BaselineLinedUp && s.Controls == 0
	}
	if a.State == store.Baseline && !pending {
		a.Move(next, "%s", activity)
	}
	return true
}

func (a *Attempt) doubts(s store.Subject) bool {
	return s.Baseline.State == judge.BaselineDoubtful && !a.Accepts(store.AcceptDrift)
}

func (a *Attempt) baselineInDoubt() bool { return slices.ContainsFunc(a.Subjects, a.doubts) }

// recheck measures the control once more before the cluster is called drifted.
func (a *Attempt) recheck(s *store.Subject) Action {
	rechecks := list.Filter(a.Jobs, func(j *store.Job) bool {
		return j.Recipe.Key == s.Recipe.Key && j.Purpose == tuner.ForBaseline && j.Complete() && j.Launches[0].Commit == a.Base
	})
	if len(rechecks) >= mostRechecks {
		a.Close(store.ReasonInfrastructure, "The control is far from %s, and %d further launches did not settle why.",
			s.Official.Name(), len(rechecks))
		return nil
	}
	var seen []tuner.PointID
	for _, m := range slices.Concat(a.controls(s)...) {
		seen = append(seen, m.Point.ID())
	}
	control := tuner.Side{Commit: a.Base, Image: s.Recipe.Image, Points: tuner.Pick(s.Recipe.Points, seen)}
	launches := []tuner.Launch{control.Launch(tuner.Control, s.Baseline.Matched)}
	run := Run{Subject: s, Job: &store.Job{Job: tuner.Job{Purpose: tuner.ForBaseline, Launches: launches}}}
	if !a.withinCap(run) {
		a.Close(store.ReasonBudgetExhausted, "The control is far from %s, and the attempt's cap cannot pay for a second look.",
			s.Official.Name())
		return nil
	}
	return run
}

// JudgeSweep holds the repository's own sweep of a recipe against the candidate's
// rounds. It returns what keeps the sweep from passing, if anything.
func (a *Attempt) JudgeSweep(t *store.Trial, r tuner.Recipe, result tuner.LaunchResult) (problem string) {
	if result.Failure != nil {
		return result.Failure.Detail
	}
	config := a.World.Config
	rounds := tuner.Official{Source: "Nightjar's rounds", Rows: rowsOf(t, tuner.Candidate)}
	b := judge.CheckBaseline(r, rounds, [][]tuner.Measurement{result.Measurements}, a.Subject(t.Key).Noise, config.Official)
	if b.State == judge.BaselineDoubtful || b.State == judge.BaselineDrift {
		return fmt.Sprintf("Its figures for %s are not those of the candidate's rounds.", r.Key)
	}
	if len(result.Scores) == 0 {
		return ""
	}
	// Without scores of the control's own, the sweep's are held to the floor alone.
	swept := []tuner.LaunchResult{result}
	control, candidate := a.results(t.Key)
	if !t.Pairing.Identical() {
		control = judge.AlignScores(t.Pairing, control, candidate)
	}
	if !slices.ContainsFunc(control, func(l tuner.LaunchResult) bool { return len(l.Scores) > 0 }) {
		control = swept
	}
	if accuracy := judge.CheckAccuracy(r, control, swept, config.Verdict); accuracy.State == judge.AccuracyRegressed {
		a.Close(store.ReasonAccuracyRegressed, "In the repository's own sweep: %s", accuracy.Why)
		return accuracy.Why
	}
	if a.Accepts(store.AcceptAccuracy) {
		return ""
	}
	return judge.CheckAccuracy(r, control, append(candidate, result), config.Verdict).Doubt()
}
