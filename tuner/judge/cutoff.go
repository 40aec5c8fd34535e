package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

const (
	// A control is recent for recentAge, and may stop a clear loser for staleAge.
	recentAge = 6 * time.Hour
	staleAge  = 14 * 24 * time.Hour
	// The standard deviation by which a cluster is taken to have moved since then.
	recentDrift = 0.005
	staleDrift  = 0.015
	// lostRisk is the chance that a point which is just at its margin counts as lost.
	lostRisk = 0.025
	// levelLaunches is how many of the latest launches give the control's level.
	levelLaunches = 4
	// mostSuspects is how many of the points that lost are measured to confirm it.
	mostSuspects = 2
)

// Cutoff returns what the first launch of a trial's candidate must keep to, or nil if too little is
// remembered of the control with that fingerprint. If uniform, the change cannot be limited to some loads.
func Cutoff(t Input, fingerprint string, now time.Time, uniform bool) *tuner.Cutoff {
	if t.Noise.Unchecked {
		return nil
	}
	ids := tuner.IDs(t.Points)
	c := &tuner.Cutoff{Marks: map[tuner.PointID]tuner.Mark{}, Recent: true}
	drift := recentDrift
	past := t.Noise.Latest(fingerprint, now.Add(-recentAge), ids, levelLaunches)
	if len(past) == 0 {
		c.Recent = false
		drift = staleDrift
		past = t.Noise.Latest(fingerprint, now.Add(-staleAge), ids, levelLaunches)
	}
	// To stop a few points, only to measure them again, would save nothing.
	if len(past) == 0 || len(ids) == 0 || t.Goal == tuner.MustNotHarm && len(ids) <= mostSuspects {
		return nil
	}
	c.Metric = Objective(t.Policy, func(m policies.Metric) bool { return past[0].Points[ids[0]][m] > 0 })
	axis := stat.Axis(c.Metric)
	c.Promise = axis.Step(t.Policy.MinGain)
	// recall returns the control's level over some points, and the spread of one new launch about it.
	recall := func(points ...tuner.PointID) (level float64, spread stat.Contrast, ok bool) {
		levels := stat.Noise{Launches: past}.Means(c.Metric, points)
		v := t.Noise.Prior(c.Metric, points).Variance
		if len(levels) == 0 || v.DF == 0 || v.DF < policies.MinRounds-1 && t.Rivals == 0 {
			return 0, spread, false
		}
		v.Value = max(v.Value, stat.VarianceOf(levels).Value)*(1+1/float64(len(levels))) + drift*drift
		v.Value /= 2 // a contrast has it twice
		return stat.Mean(levels), stat.Contrast{Rounds: 1, Variance: v}, true
	}
	for _, id := range ids {
		level, spread, ok := recall(id)
		if !ok {
			return nil
		}
		lost := axis.Step(-t.Policy.Margin(c.Metric)) + spread.At(-spread.CriticalValue(lostRisk))
		c.Marks[id] = tuner.Mark{Level: level, Lost: max(lost, -math.MaxFloat64)}
	}
	if !uniform || t.Goal == tuner.MustNotHarm {
		c.Ends = tuner.IDs(EndsFirst(t.Points)[:min(len(ids), 2)])
	}
	if _, spread, ok := recall(ids...); ok && c.Recent && t.Goal == tuner.MustGain {
		// Few launches say little of the noise, so it is widened as Student's t would.
		spread.Variance.Value *= 1 + 2/spread.Variance.DF
		c.Least = new(min(c.Promise-futilityZ*spread.StdErr(), refutedBelow(c.Promise, spread)))
	}
	return c
}

// EndsFirst orders a launch's points: the lightest load, which is the cheapest, then
// the heaviest, which is the likeliest to fail, then the rest as they were.
func EndsFirst(points []tuner.Point) []tuner.Point {
	if len(points) < 2 {
		return points
	}
	byLoad := slices.SortedFunc(slices.Values(points), func(a, b tuner.Point) int {
		return cmp.Or(cmp.Compare(a.Conc, b.Conc), cmp.Compare(a.Rate, b.Rate), tuner.ComparePoints(a, b))
	})
	ends := []tuner.Point{byLoad[0], byLoad[len(byLoad)-1]}
	return append(ends, list.Filter(points, func(p tuner.Point) bool { return !slices.Contains(ends, p) })...)
}

// Stop is why a candidate's first launch ends its job.
type Stop struct {
	Why  string          // a phrase
	Lost []tuner.PointID // the points that are clearly lost, the worst first; none if the launch only shows no gain
}

// Cut applies a job's cutoff, if it has one, to what its first launch has measured so far.
func Cut(c *tuner.Cutoff, measured []tuner.Measurement) (Stop, bool) {
	if c == nil {
		return Stop{}, false
	}
	axis := stat.Axis(c.Metric)
	var stop Stop
	var seen []tuner.PointID
	var steps []float64
	for _, m := range measured {
		id := m.Point.ID()
		value, ok := m.Metrics.Reading(c.Metric)
		mark, marked := c.Marks[id]
		if !ok || !marked {
			continue
		}
		step := axis.Of(value) - mark.Level
		seen = append(seen, id)
		steps = append(steps, step)
		if step < mark.Lost {
			stop.Lost = append(stop.Lost, id)
		}
	}
	if len(stop.Lost) > 0 {
		stepAt := func(id tuner.PointID) float64 { return steps[slices.Index(seen, id)] }
		slices.SortStableFunc(stop.Lost, func(a, b tuner.PointID) int { return cmp.Compare(stepAt(a), stepAt(b)) })
		stop.Why = fmt.Sprintf("the candidate's %s at %s is %s than the remembered control's",
			c.Metric, stop.Lost[0], betterOrWorse(axis.Gain(stepAt(stop.Lost[0]))))
		spanned := !slices.ContainsFunc(c.Ends, func(id tuner.PointID) bool { return !slices.Contains(seen, id) })
		return stop, len(c.Ends) == 0 || spanned && slices.Max(steps) < c.Promise
	}
	if c.Least == nil || len(steps) < len(c.Marks) || stat.Mean(steps) >= *c.Least {
		return Stop{}, false
	}
	stop.Why = fmt.Sprintf("the candidate's %s is %s against the control's launches of the last few hours",
		c.Metric, tuner.SignedPercent(axis.Gain(stat.Mean(steps))))
	return stop, true
}

// Judgement is that of a trial which the stop has ended.
func (s Stop) Judgement(objective policies.Metric) tuner.Judgement {
	return tuner.Judgement{
		Verdict: tuner.Inconclusive, Objective: objective, Points: []tuner.PointResult{}, Hopeless: true,
		Why: "In its first launch " + s.Why + ": that proves nothing, but a gain is too unlikely to pay for a round. " +
			"If the cluster may have slowed since, retry: that runs a fresh control.",
	}
}

// Suspects returns the points on which the loss is to be confirmed.
func (s Stop) Suspects() []tuner.PointID { return s.Lost[:min(len(s.Lost), mostSuspects)] }

// Confirm judges fresh rounds on a stop's suspects, which were picked from some more points. They are held
// to one point's margin. It reports whether the loss holds, or may yet; no other verdict can come of so few.
func Confirm(t Input, of int) (tuner.Judgement, bool) {
	t.Policy.MaxLoss = t.Policy.Margin(t.Policy.Objective)
	j := Decide(t)
	j.Why += fmt.Sprintf(" That is at %d of %d points, where its first launch lost against the remembered control.",
		len(t.Points), of)
	return j, j.Verdict == tuner.Regressed || len(j.Next) > 0 && j.Gain != nil && j.Gain.Value < -t.Policy.MaxLoss
}
