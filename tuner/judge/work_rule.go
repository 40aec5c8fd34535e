package judge

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

const (
	// workZ is how many standard errors of its own scatter the arms' work may differ by.
	workZ = 4
	// workAlpha is the one-sided risk at which a difference is final while rounds are left.
	workAlpha = 0.0005
	// lengthSlack is the difference in mean length that counts as none.
	lengthSlack = 0.01
	// looseSlack is the same for agentic traces, of which a faster arm reaches
	// later turns, and for text that was split into tokens again.
	looseSlack = 0.15
	// randomSpread is the standard deviation of lengths drawn from 80% to 100%
	// of the nominal one, and answerSpread that of answers which end by themselves.
	randomSpread = 0.065
	answerSpread = 0.5
	// sameTime is how far apart the durations of two runs of a fixed duration may be.
	sameTime = 0.05
)

// workFigures are what two arms must agree in. Tokens are compared per request.
var workFigures = []policies.Metric{
	policies.ErrorRate, policies.RequestsCompleted, policies.OutputTokens, policies.InputTokens, policies.TextTokens,
	policies.TextBytes,
}

// workOf returns one of workFigures: the share of failed requests, or a logarithm.
func workOf(ms tuner.Metrics, m policies.Metric) (float64, bool) {
	value, ok := ms.Reading(m)
	switch m {
	case policies.ErrorRate:
		return value, ok
	case policies.RequestsCompleted:
		return math.Log(value), ok
	case policies.TextTokens, policies.TextBytes:
		_, ok = ms[m]
		value = max(value, 1)
	default:
	}
	return math.Log(value / cmp.Or(ms[policies.RequestsCompleted], 1)), ok
}

// workRule says how one of workFigures is compared at a point.
type workRule struct {
	metric policies.Metric
	slack  float64 // the difference that counts as none
	// chance is the least standard deviation of one launch, unless launches are seen to be alike.
	chance float64
	// unseen takes its place while there is a single launch to go by.
	unseen float64
}

func workRuleOf(m policies.Metric, p tuner.Point, control tuner.Metrics) workRule {
	r := workRule{metric: m}
	if r.ofRequests() {
		return r
	}
	root := math.Sqrt(control.Requests(p))
	r.slack = lengthSlack
	r.chance = randomSpread / root
	r.unseen = randomSpread / root
	if p.Dataset == tuner.Agentic || m == policies.TextTokens {
		r.slack = looseSlack
	}
	if p.Dataset != "" && m != policies.InputTokens {
		r.unseen = answerSpread / root
	}
	if m == policies.TextBytes { // answers of as many tokens are spelt longer or shorter
		r.slack = looseSlack
		r.chance = answerSpread / root
		r.unseen = answerSpread / root
	}
	return r
}

func (r workRule) ofRequests() bool {
	return r.metric == policies.ErrorRate || r.metric == policies.RequestsCompleted
}

// least returns the variance that a launch has at least, given the control's readings.
func (r workRule) least(control []float64) float64 {
	switch {
	case len(control) < 2:
		return r.unseen * r.unseen
	case slices.Min(control) == slices.Max(control):
		return 0
	default:
		return r.chance * r.chance
	}
}

// exceeded reports a gap beyond the slack and some standard errors. That fewer
// requests fail, or more text comes, is no loss of work.
func (r workRule) exceeded(gap, stdErr, stdErrs float64) bool {
	switch r.metric {
	case policies.ErrorRate:
	case policies.TextBytes:
		gap = -gap
	default:
		gap = math.Abs(gap)
	}
	return gap > max(r.slack, stdErrs*stdErr, 1e-9)
}

// describe words a gap from the control to the candidate.
func (r workRule) describe(gap float64) string {
	change := tuner.Percent(policies.Fraction(math.Abs(math.Expm1(gap))))
	count, length := "more", "longer"
	if gap < 0 {
		count, length = "fewer", "shorter"
	}
	switch r.metric {
	case policies.ErrorRate:
		return fmt.Sprintf("a further %s of the candidate's requests fail", tuner.Percent(policies.Fraction(gap)))
	case policies.RequestsCompleted:
		return fmt.Sprintf("the candidate completes %s %s requests", change, count)
	case policies.InputTokens:
		return fmt.Sprintf("the candidate's prompts are %s %s", change, length)
	default:
		return fmt.Sprintf("the candidate's answers are %s %s", change, length)
	}
}

// timed reports runs of a fixed duration, in which a faster arm completes more
// requests. Fewer requests are put down to speed only where failures are counted.
func (p armPair) timed(point tuner.Point) bool {
	if point.Dataset == tuner.Agentic {
		return true
	}
	control, candidate, ok := p.readings(policies.OutputTokens)
	if !ok {
		control, candidate, _ = p.readings(policies.RequestsCompleted)
	}
	controlRate, candidateRate, ok := p.readings(policies.Throughput)
	if !ok || math.Abs(math.Log(candidate/candidateRate*controlRate/control)) > sameTime {
		return false
	}
	_, _, counted := p.readings(policies.ErrorRate)
	return counted || p.candidate[policies.RequestsCompleted] >= p.control[policies.RequestsCompleted]
}

// oneSided names a figure that one arm has, and the other has not or has as
// zero or infinity. Of each family it looks at the first that either arm has.
func (p armPair) oneSided() string {
	for _, family := range twoSided {
		for _, m := range family {
			_, control := p.control.Reading(m)
			_, candidate := p.candidate.Reading(m)
			if control != candidate {
				arm := tuner.Control
				if control {
					arm = tuner.Candidate
				}
				return fmt.Sprintf("%s is absent, zero or infinite in the %s alone", m, arm)
			}
			if control {
				break
			}
		}
	}
	return ""
}

// twoSided lists the families that both arms must state if either does.
// Clients differ in whether they count failures, and any throughput will do.
var twoSided = slices.Concat(tailFamilies, [][]policies.Metric{
	append(typicalFirst(policies.TPOT), policies.Interactivity), typicalFirst(policies.TTFT),
	{policies.RequestsCompleted}, {policies.InputTokens}, {policies.OutputTokens},
})

// widestRange is the mean length, as a share of the nominal one, where lengths
// are drawn from nothing up to it. No client's is lower.
const widestRange = 0.5

// spreadShape matches the Shape of a workload whose lengths have a distribution of their own.
var spreadShape = regexp.MustCompile(`(uniform|normal)\d|max[io]sl\d`)

// Contradiction says why the counts cannot be those of the point, or returns "".
// Lengths are taken as drawn evenly up to the nominal one, with a mean of share of it.
func Contradiction(p tuner.Point, ms tuner.Metrics, share float64) string {
	const (
		shortest = 0.8 // of the expected mean
		longest  = 2   // of the nominal length
		template = 128 // tokens that a chat template may add
	)
	sent, completed := ms[policies.RequestsSent], ms[policies.RequestsCompleted]
	if sent > 0 && completed > sent {
		return fmt.Sprintf("completed requests are %.0f, of %.0f sent", completed, sent)
	}
	if completed <= 0 || p.Dataset != "" || spreadShape.MatchString(p.Shape) {
		return ""
	}
	low := shortest*share - workZ*(1-share)/math.Sqrt(3*completed)
	for _, side := range []struct {
		name            string
		tokens, nominal float64
	}{
		{"answers", ms[policies.OutputTokens], float64(p.OSL)},
		{"prompts", ms[policies.InputTokens], float64(p.ISL)},
	} {
		mean := side.tokens / completed
		if mean > 0 && side.nominal > 0 && (mean < low*side.nominal || mean > longest*side.nominal+template) {
			return fmt.Sprintf("%s average %.0f tokens where the point has %.0f", side.name, mean, side.nominal)
		}
	}
	return ""
}

// flaw says why one launch of each arm cannot be compared at a point, or returns "".
func (p armPair) flaw(point tuner.Point) string {
	if why := Contradiction(point, p.control, widestRange); why != "" {
		return "the control's " + why
	}
	if why := Contradiction(point, p.candidate, widestRange); why != "" {
		return "the candidate's " + why
	}
	return p.oneSided()
}

// LosesWork reports whether one launch of a candidate did other work than the
// control's launches, or states less of it.
func LosesWork(p tuner.Point, controls []tuner.Metrics, candidate tuner.Metrics) bool {
	if len(controls) == 0 {
		return false
	}
	latest := armPair{control: controls[len(controls)-1], candidate: candidate}
	if latest.flaw(p) != "" && (armPair{control: latest.control, candidate: latest.control}).flaw(p) == "" {
		return true
	}
	return slices.ContainsFunc(workFigures, func(m policies.Metric) bool {
		var seen []float64
		for _, control := range controls {
			if value, ok := workOf(control, m); ok {
				seen = append(seen, value)
			}
		}
		value, ok := workOf(candidate, m)
		if !ok || len(seen) == 0 || m == policies.RequestsCompleted && latest.timed(p) {
			return false
		}
		rule := workRuleOf(m, p, latest.control)
		noise := max(stat.VarianceOf(seen).Value, rule.least(seen))
		if len(seen) < policies.MinRounds && noise > 0 {
			noise = max(noise, rule.unseen*rule.unseen)
		}
		return rule.exceeded(value-stat.Mean(seen), math.Sqrt(2*noise), workZ)
	})
}
