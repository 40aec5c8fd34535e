package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// workSeries returns one of workFigures at a point, in each round where both arms state it.
func (p *pointEvidence) workSeries(m policies.Metric) stat.Series {
	s := stat.NewSeries(len(p.pairs))
	for _, pair := range p.pairs {
		control, hasControl := workOf(pair.control, m)
		candidate, hasCandidate := workOf(pair.candidate, m)
		if m == policies.RequestsCompleted { // as at full length
			control -= math.Log(pair.length.Share())
			candidate -= math.Log(pair.length.Share())
		}
		if hasControl && hasCandidate {
			s.Add(control, candidate)
		}
	}
	return s
}

// measured returns the rounds that have the point in both arms.
func (p *pointEvidence) measured() []armPair {
	return list.Filter(p.pairs, func(pair armPair) bool { return pair.control != nil })
}

// replayed reports a count that differs between rounds and never between arms,
// which shows that each round gave both the same requests.
func (p *pointEvidence) replayed(m policies.Metric) bool {
	s := p.workSeries(m)
	return len(s.Control) > 1 && slices.Equal(s.Control, s.Candidate) && slices.Min(s.Control) < slices.Max(s.Control)
}

// workVariance is the variance that chance gives to one launch's figure. A
// candidate that loses work unevenly must not hide behind the scatter that it makes.
func (p *pointEvidence) workVariance(m policies.Metric, s stat.Series) stat.Variance {
	control := stat.VarianceOf(s.Control)
	switch {
	case m == policies.InputTokens && p.replayed(policies.OutputTokens):
		return stat.Variance{Value: 0, DF: control.DF}
	case m == policies.OutputTokens && p.replayed(policies.InputTokens):
		apart := stat.VarianceOf(s.Differences())
		return stat.Variance{Value: apart.Value / 2, DF: apart.DF}
	case control.Value < 1e-18 || stat.VarianceOf(s.Candidate).Exceeds(control, stat.StrictLevel):
		return control
	default:
		return s.Variance()
	}
}

// checkWork fails the points where the arms did different work, and leaves a
// doubt on those where more rounds must tell.
func (e *evidence) checkWork() {
	for _, m := range workFigures {
		// A point whose few readings happen to agree is held to the typical point's scatter.
		all, scatters := make([]stat.Series, len(e.points)), make([]stat.Variance, len(e.points))
		var variances []float64
		for i, p := range e.points {
			all[i] = p.workSeries(m)
			if len(all[i].Control) > 1 {
				scatters[i] = p.workVariance(m, all[i])
				variances = append(variances, scatters[i].Value)
			}
		}
		for i, p := range e.points {
			if len(all[i].Control) == 0 || p.fault != "" {
				continue
			}
			if len(variances) > 0 && (scatters[i].Value > 1e-18 || scatters[i].DF == 0) {
				scatters[i].Value = max(scatters[i].Value, stat.Median(variances))
			}
			e.weighWork(p, m, all[i], scatters[i])
		}
	}
}

func (e *evidence) weighWork(p *pointEvidence, m policies.Metric, s stat.Series, noise stat.Variance) {
	pairs := p.measured()
	counted := func(pair armPair) bool { return !pair.timed(p.Point) }
	if m == policies.RequestsCompleted && !slices.ContainsFunc(pairs, counted) {
		return
	}
	shortest := slices.MinFunc(pairs, func(a, b armPair) int { return cmp.Compare(a.length.Share(), b.length.Share()) })
	rule := workRuleOf(m, p.Point, shortest.control)
	if e.otherRequests[p.id] {
		rule = rule.drawnApart()
	}
	if !p.replayed(policies.InputTokens) && !p.replayed(policies.OutputTokens) {
		noise.Value = max(noise.Value, rule.least(s.Control))
	}
	gaps := s.Differences()
	if rule.ofRequests() {
		forgiveMishap(gaps, float64(e.Policy.MaxErrorRise))
	}
	c := stat.Contrast{Mean: stat.Mean(gaps), Rounds: len(gaps), Variance: noise}
	stdErr := math.Sqrt(2 * noise.Value / float64(c.Rounds))
	if !rule.exceeded(c.Mean, stdErr, workZ) {
		return
	}
	detail := rule.describe(stat.Mean(s.Differences()))
	// Requests that fail now and then may yet do so in the control too.
	steady := !rule.ofRequests() || !slices.Contains(s.Differences(), 0)
	replicated := c.Rounds >= policies.MinRounds && steady
	if e.lastLook() || replicated && rule.exceeded(c.Mean, stdErr, c.CriticalValue(workAlpha)) {
		p.fault = detail
		p.failing = m == policies.ErrorRate && c.Rounds >= policies.MinRounds
		return
	}
	c.Mean = -math.Abs(c.Mean)
	p.doubts = append(p.doubts, guardCheck{
		Guard: tuner.Guard{Metric: m, State: tuner.GuardDoubtful, Detail: detail}, room: c,
	})
}

// forgiveMishap clears the widest of several gaps in requests, if it is no
// wider than most: one dropped connection says nothing about an arm.
func forgiveMishap(gaps []float64, most float64) {
	widest := 0
	for i, gap := range gaps {
		if math.Abs(gap) > math.Abs(gaps[widest]) {
			widest = i
		}
	}
	if len(gaps) > 1 && math.Abs(gaps[widest]) <= -math.Log1p(-min(most, 1))+1e-9 {
		gaps[widest] = 0
	}
}

// uncheckedWork names the counts that neither arm states.
func (e *evidence) uncheckedWork() (unchecked []string) {
	for _, m := range []policies.Metric{policies.RequestsCompleted, policies.InputTokens, policies.OutputTokens} {
		absent := 0
		for _, p := range e.paired {
			if len(p.workSeries(m).Control) == 0 {
				absent++
			}
		}
		if absent > 0 {
			unchecked = append(unchecked, e.atPoints(string(m), absent))
		}
	}
	return unchecked
}

// firstFault says why the first point that failed a check did so, or returns "".
func (e *evidence) firstFault() string {
	for _, p := range e.points {
		if p.fault != "" {
			return fmt.Sprintf(" At %s %s.", p.id, p.fault)
		}
	}
	return ""
}
