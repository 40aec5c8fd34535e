package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
)

// guardTable shows each margin and limit at the point that stands worst against it.
func (p page) guardTable(title string, j *tuner.Judgement) {
	var rows [][]string
	for _, r := range j.Points {
		if r.Fault != "" && !j.Alone && len(rows) < 4 {
			rows = append(rows, []string{"work done", pointName(r), r.Fault, "the same in both arms", "broken"})
		}
	}
	for _, group := range byAllowance(findings(j)) {
		f := slices.MinFunc(group, func(a, b finding) int {
			return cmp.Or(cmp.Compare(severity(b.State), severity(a.State)),
				cmp.Compare(a.Change.Value+a.Margin, b.Change.Value+b.Margin))
		})
		allowed, state := "any change", "not guarded"
		if f.guarded {
			allowed = "a margin of " + f.margin(j)
			state = standing(f.Guard)
		}
		rows = append(rows, []string{figureName(f.Metric), pointName(f.at), f.figures(), allowed, state})
	}
	for _, l := range limitsOf(j) {
		row := []string{figureName(l.metric), unknown, "not measured", "a limit of " + reading(l.metric, l.limit), l.state}
		if l.at != nil {
			row[1] = pointName(*l.at)
			row[2] = readings(l.metric, *l.at)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return
	}
	p.fold(title, func() {
		p.table([]string{"Figure", "Worst point", "Control → candidate", "Allowed", "Standing"}, rows)
		if j.Rules != nil && !j.Alone {
			p.paragraph("", fmt.Sprintf("Over all points, a gain counts from %s, and no harm means a loss of under %s. "+
				"A margin is how much worse a figure may get at one point. These are the settings that judged it.",
				tuner.Percent(j.Rules.MinGain), tuner.Percent(j.Rules.MaxLoss)))
		}
	})
}

// byAllowance groups findings by metric, and again where its points have different margins or none.
func byAllowance(all []finding) (groups [][]finding) {
	for _, group := range byMetric(all) {
		groups = append(groups, groupBy(group, func(f finding) policies.Fraction { return f.Margin })...)
	}
	return groups
}

const waived = "waived"

// standing words a guard's state. One that was traded away counts as held, but did not hold.
func standing(g tuner.Guard) string {
	if g.Traded {
		return waived
	}
	return string(g.State)
}

func severity(s tuner.GuardState) int {
	return slices.Index([]tuner.GuardState{tuner.GuardHeld, tuner.GuardDoubtful, tuner.GuardBroken}, s)
}

// limit is an absolute limit, at the point where the candidate stands worst against it.
type limit struct {
	metric policies.Metric
	limit  float64
	at     *tuner.PointResult // nil if no result has the metric
	state  string
}

func limitsOf(j *tuner.Judgement) (all []limit) {
	bounds := map[policies.Metric]float64{}
	if j.Rules != nil {
		maps.Copy(bounds, j.Rules.Limits)
	}
	states := map[policies.Metric]tuner.GuardState{}
	for _, r := range j.Points {
		for _, g := range r.Guards {
			if g.Limit > 0 {
				bounds[g.Metric] = g.Limit
				if severity(g.State) > severity(states[g.Metric]) {
					states[g.Metric] = g.State
				}
			}
		}
	}
	for _, m := range slices.Sorted(maps.Keys(bounds)) {
		l := limit{metric: m, limit: bounds[m], state: string(states[m])}
		for i, r := range j.Points {
			if value, ok := r.Candidate.Reading(m); ok && (l.at == nil || value > l.at.Candidate[m]) {
				l.at = &j.Points[i]
			}
		}
		switch {
		case l.state != "":
		case j.Objective.NeedsLimits():
			l.state = "counted in " + string(j.Objective)
		case l.at == nil:
			l.state = "unchecked"
		case l.at.Candidate[m] > l.limit:
			l.state = string(tuner.GuardBroken)
		default:
			l.state = string(tuner.GuardHeld)
		}
		all = append(all, l)
	}
	return all
}

// limits sets each limit on a latency beside its measured figure.
func limits(j *tuner.Judgement) (texts []string) {
	for _, l := range limitsOf(j) {
		if l.metric == policies.ErrorRate && l.state == string(tuner.GuardHeld) {
			continue
		}
		if j.Objective == policies.Capacity && l.metric != policies.ErrorRate {
			texts = append(texts, fmt.Sprintf("Capacity is the throughput at the heaviest load that keeps %s under %s.",
				figureName(l.metric), reading(l.metric, l.limit)))
			continue
		}
		measured := "was not measured"
		if l.at != nil {
			measured = fmt.Sprintf("reaches %s at %s", reading(l.metric, l.at.Candidate[l.metric]), pointName(*l.at))
		}
		texts = append(texts, fmt.Sprintf("%s %s, against a limit of %s: %s.",
			figureName(l.metric), measured, reading(l.metric, l.limit), l.state))
	}
	return texts
}
