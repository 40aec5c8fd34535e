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
func (p page) guardTable(j *tuner.Judgement) {
	var rows [][]string
	for _, group := range byMetric(findings(j)) {
		f := slices.MinFunc(group, func(a, b finding) int {
			return cmp.Or(cmp.Compare(severity(b.State), severity(a.State)),
				cmp.Compare(a.Change.Value+a.Margin, b.Change.Value+b.Margin))
		})
		allowed, state := "any change", "not guarded"
		if f.guarded {
			allowed = "a margin of " + f.margin(j)
			state = string(f.State)
		}
		if f.Traded {
			state = "waived for a shorter queue"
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
	if len(rows) > 0 {
		p.table([]string{"Figure", "Worst point", "Control → candidate", "Allowed", "Standing"}, rows)
	}
	if j.Rules != nil && !j.Alone {
		p.paragraph("", fmt.Sprintf("Over all points, a gain counts from %s, and no harm means a loss of under %s. "+
			"A margin is how much worse a figure may get at one point. These are the settings that judged it.",
			tuner.Percent(j.Rules.MinGain), tuner.Percent(j.Rules.MaxLoss)))
	}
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
		measured := "was not measured"
		if l.at != nil {
			measured = fmt.Sprintf("reaches %s at %s", reading(l.metric, l.at.Candidate[l.metric]), pointName(*l.at))
		}
		texts = append(texts, fmt.Sprintf("%s %s, against a limit of %s: %s.",
			figureName(l.metric), measured, reading(l.metric, l.limit), l.state))
	}
	return texts
}
