package report

import (
	"cmp"
	"fmt"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// finding is one metric at one point.
type finding struct {
	tuner.Guard
	at      tuner.PointResult
	guarded bool
}

// watched lists the latencies that are told of even where nothing guards them. Of each family, the first stated counts.
var watched = [][]policies.Metric{
	{policies.Median.Of(policies.TTFT), policies.Mean.Of(policies.TTFT)},
	{policies.Median.Of(policies.TPOT), policies.Mean.Of(policies.TPOT)},
	{policies.P99.Of(policies.TTFT)},
	{policies.P99.Of(policies.TPOT)},
	{policies.P99.Of(policies.ITL)},
}

// findings lists the guards against the control, and the watched latencies that have none.
func findings(j *tuner.Judgement) (all []finding) {
	for _, r := range j.Points {
		var covered []policies.Metric
		for _, g := range r.Guards {
			if g.Limit == 0 && g.Change != nil {
				all = append(all, finding{g, r, true})
				covered = append(covered, g.Metric)
			}
		}
		stated := func(m policies.Metric) bool { return r.Control[m] > 0 && r.Candidate[m] > 0 }
		for _, family := range watched {
			i := slices.IndexFunc(family, stated)
			if i < 0 || r.Gain == nil || slices.Contains(covered, family[i]) {
				continue
			}
			m := family[i]
			change := &tuner.Estimate{Value: policies.Fraction(1 - r.Candidate[m]/r.Control[m])}
			all = append(all, finding{Guard: tuner.Guard{Metric: m, Change: change}, at: r})
		}
	}
	return all
}

// isTail reports a latency's high percentile.
func isTail(m policies.Metric) bool {
	statistic, _, timed := m.Latency()
	return timed && statistic != policies.Median && statistic != policies.Mean
}

// widened reports a margin that is wider than its setting, since the tail rests on few requests.
func (f finding) widened() bool {
	if !f.guarded || !isTail(f.Metric) {
		return false
	}
	// A percentile that is a point's only reading of a latency, or its objective, is not held as a tail.
	_, latency, _ := f.Metric.Latency()
	first := slices.IndexFunc(f.at.Guards, func(g tuner.Guard) bool {
		_, l, _ := g.Metric.Latency()
		return l == latency
	})
	candidate := f.at.Of(tuner.Candidate)
	requests := min(f.at.Control.Requests(f.at.Point), candidate.Metrics.Requests(candidate.Point))
	return f.at.Guards[first].Metric != f.Metric && requests < judge.FullTail
}

// groupBy groups findings, in the order in which their keys first come.
func groupBy[K comparable](all []finding, key func(finding) K) (groups [][]finding) {
	for _, f := range all {
		i := slices.IndexFunc(groups, func(group []finding) bool { return key(group[0]) == key(f) })
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func byMetric(all []finding) [][]finding {
	return groupBy(all, func(f finding) policies.Metric { return f.Metric })
}

func byChange(a, b finding) int { return cmp.Compare(a.Change.Value, b.Change.Value) }

const (
	// leastTold is the least change that the lead mentions, where its interval shows it to be real.
	leastTold = 0.01
	// plainlyMoved is a change that it mentions whatever its interval.
	plainlyMoved = 0.1
	// plainTail is the same for a tail that nothing guards, which swings far more between healthy launches.
	plainTail = 0.25
)

func (f finding) better() bool {
	e := f.Change
	return e.Value >= leastTold && e.Low != nil && *e.Low > 0 || e.Value >= plainlyMoved && e.Low == nil
}

func (f finding) worse() bool {
	e := f.Change
	if !f.guarded && isTail(f.Metric) {
		return e.Value <= -plainTail
	}
	return e.Value <= -leastTold && e.High != nil && *e.High < 0 || e.Value <= -plainlyMoved ||
		f.Traded || f.State == tuner.GuardBroken || f.DefaultMargin > 0 && -e.Value > f.DefaultMargin
}

// figures writes both arms' readings, and the change between them.
func (f finding) figures() string {
	return fmt.Sprintf("%s (%s)", readings(f.Metric, f.at), movement(f.Metric, f.Change.Value))
}

// place says where a figure was measured. A capacity is a workload's, and not that of its lightest load.
func (f finding) place() string {
	if f.Metric == policies.Capacity {
		return "on " + f.at.Point.Workload()
	}
	return "at " + pointName(f.at)
}

// allowance says what let a loss pass, or did not.
func (f finding) allowance(j *tuner.Judgement) string {
	switch {
	case !f.guarded:
		return "No margin guards it."
	case f.Traded:
		return fmt.Sprintf("Its margin of %s is waived, since requests now queue less and throughput is up; "+
			"set verdict.max_tpot_loss to bound it.", f.margin(j))
	case f.State == tuner.GuardBroken:
		return fmt.Sprintf("That breaks its margin of %s.", f.margin(j))
	case f.State == tuner.GuardDoubtful && j.Rules != nil && -f.Change.Value > f.Margin:
		return fmt.Sprintf("That is past its margin of %s, though the rounds do not prove it at this point.", f.margin(j))
	case f.State == tuner.GuardDoubtful:
		return fmt.Sprintf("Whether it keeps its margin of %s is in doubt.", f.margin(j))
	case j.Rules != nil && -f.Change.Value > f.Margin:
		return fmt.Sprintf("That is past its margin of %s, but within its own noise.", f.margin(j))
	default:
		return fmt.Sprintf("Its margin is %s.", f.margin(j))
	}
}

func (f finding) margin(j *tuner.Judgement) string {
	if j.Rules == nil {
		return "unrecorded size"
	}
	text := tuner.Percent(f.Margin)
	if f.DefaultMargin > 0 {
		text += fmt.Sprintf(" (looser than the default %s)", tuner.Percent(f.DefaultMargin))
	}
	if f.widened() {
		text += fmt.Sprintf(" (widened for a tail of under %d requests)", judge.FullTail)
	}
	return text
}
