package tuner

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

// workSeries returns one of workFigures at a point, in each round where both arms state it.
func (p *pointEvidence) workSeries(m policies.Metric) series {
	var s series
	for _, pair := range p.pairs {
		control, hasControl := pair.control.work(m)
		candidate, hasCandidate := pair.candidate.work(m)
		if hasControl && hasCandidate {
			s.add(control, candidate)
		}
	}
	return s
}

// measured returns the rounds that have the point in both arms.
func (p *pointEvidence) measured() []armPair {
	return slices.DeleteFunc(slices.Clone(p.pairs), func(pair armPair) bool { return pair.control == nil })
}

// replayed reports a count that differs between rounds and never between arms,
// which shows that each round gave both the same requests.
func (p *pointEvidence) replayed(m policies.Metric) bool {
	s := p.workSeries(m)
	return len(s.control) > 1 && slices.Equal(s.control, s.candidate) && slices.Min(s.control) < slices.Max(s.control)
}

// workScatter is the variance that chance gives to one launch's figure. A
// candidate that loses work unevenly must not hide behind the scatter that it makes.
func (p *pointEvidence) workScatter(m policies.Metric, s series) variance {
	control := varianceOf(s.control)
	switch {
	case m == policies.InputTokens && p.replayed(policies.OutputTokens):
		return variance{0, control.df}
	case m == policies.OutputTokens && p.replayed(policies.InputTokens):
		apart := varianceOf(s.differences())
		return variance{apart.value / 2, apart.df}
	case control.value < 1e-18 || varianceOf(s.candidate).exceeds(control, strictLevel):
		return control
	default:
		return s.noise()
	}
}

// checkWork fails the points where the arms did different work, and leaves a
// doubt on those where more rounds must tell.
func (e *evidence) checkWork() {
	for _, m := range workFigures {
		// A point whose few readings happen to agree is held to the typical point's scatter.
		all, scatters := make([]series, len(e.points)), make([]variance, len(e.points))
		var variances []float64
		for i, p := range e.points {
			all[i] = p.workSeries(m)
			if len(all[i].control) > 1 {
				scatters[i] = p.workScatter(m, all[i])
				variances = append(variances, scatters[i].value)
			}
		}
		for i, p := range e.points {
			if len(all[i].control) == 0 || p.fault != "" {
				continue
			}
			if len(variances) > 0 && (scatters[i].value > 1e-18 || scatters[i].df == 0) {
				scatters[i].value = max(scatters[i].value, middle(variances))
			}
			e.weighWork(p, m, all[i], scatters[i])
		}
	}
}

func (e *evidence) weighWork(p *pointEvidence, m policies.Metric, s series, noise variance) {
	pairs := p.measured()
	counted := func(pair armPair) bool { return !pair.timed(p.Point) }
	if m == policies.RequestsCompleted && !slices.ContainsFunc(pairs, counted) {
		return
	}
	rule := workRuleOf(m, p.Point, pairs[0].control)
	if !p.replayed(policies.InputTokens) && !p.replayed(policies.OutputTokens) {
		noise.value = max(noise.value, rule.least(s.control))
	}
	gaps := s.differences()
	if rule.ofRequests() {
		forgiveMishap(gaps, float64(e.Policy.MaxErrorRise))
	}
	c := contrast{mean: stat.Mean(gaps, nil), rounds: len(gaps), noise: noise}
	stdErr := math.Sqrt(2 * noise.value / float64(c.rounds))
	if !rule.exceeded(c.mean, stdErr, workStdErrs) {
		return
	}
	detail := rule.describe(stat.Mean(s.differences(), nil))
	// Requests that fail now and then may yet do so in the control too.
	steady := !rule.ofRequests() || !slices.Contains(s.differences(), 0)
	if e.spent() || c.rounds >= policies.MinRounds && steady && rule.exceeded(c.mean, stdErr, c.reach(workRisk)) {
		p.fault = detail
		p.failing = m == policies.ErrorRate && c.rounds >= policies.MinRounds
		return
	}
	c.mean = -math.Abs(c.mean)
	p.doubts = append(p.doubts, guardCheck{Guard: Guard{Metric: m, State: GuardDoubtful, Detail: detail}, room: c})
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
			if len(p.workSeries(m).control) == 0 {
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
