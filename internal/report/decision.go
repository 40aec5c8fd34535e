package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// decision writes what a reviewer decides on: for each recipe the verdict, what the change
// gains, what it trades and what is unproven.
func (p page) decision() {
	c := p.Latest()
	if c == nil {
		return
	}
	for i := range c.Trials {
		o := &c.Trials[i]
		p.verdictOn(c, o)
		j := o.Judgement
		// Where there is little room, the recipe that speaks for the rest takes it.
		if j == nil || p.rows < len(c.Trials) && o != c.Decisive() {
			continue
		}
		if j.Gain != nil && o.Differs() {
			p.labelled("Gains", gains(j, p.GPUPrice), "")
			p.labelled("Trades", trades(j), "no figure that was checked is clearly worse.")
		}
		p.labelled("Compared", sides(o), "")
		p.labelled("Limits", limits(j), "")
		if a := o.Accuracy; a != nil && a.State == judge.AccuracyHeld && len(a.Tasks) > 0 {
			p.paragraph("Accuracy", "held. The scores are with the results.")
		}
		p.labelled("Looser than the defaults", looser(j), "")
		p.labelled("Unproven", slices.Concat(p.unproven(o), p.reach(o)), "")
	}
	p.labelled("Take note", p.cautions(), "")
}

// labelled writes one sentence beside its label, and several below it.
func (p page) labelled(label string, sentences []string, none string) {
	switch {
	case len(sentences) > 1:
		p.paragraph(label, "")
		p.list(p.capped(items(sentences...)))
	case len(sentences) == 1:
		p.paragraph(label, sentences[0])
	case none != "":
		p.paragraph(label, none)
	}
}

// finding is one metric at one point.
type finding struct {
	tuner.Guard
	at      tuner.PointResult
	guarded bool
}

// findings lists the guards against the control, and the typical latencies that have none.
func findings(j *tuner.Judgement) (all []finding) {
	for _, r := range j.Points {
		var covered []policies.Latency
		for _, g := range r.Guards {
			if g.Limit == 0 && g.Change != nil {
				all = append(all, finding{g, r, true})
				_, latency, _ := g.Metric.Latency()
				covered = append(covered, latency)
			}
		}
		for _, l := range []policies.Latency{policies.TTFT, policies.TPOT} {
			m := policies.Median.Of(l)
			if r.Control[m] == 0 {
				m = policies.Mean.Of(l)
			}
			if r.Control[m] > 0 && r.Candidate[m] > 0 && !slices.Contains(covered, l) {
				change := &tuner.Estimate{Value: policies.Fraction(1 - r.Candidate[m]/r.Control[m])}
				all = append(all, finding{Guard: tuner.Guard{Metric: m, Change: change}, at: r})
			}
		}
	}
	return all
}

// byMetric groups findings, in the order in which their metrics first come.
func byMetric(all []finding) (groups [][]finding) {
	for _, f := range all {
		i := slices.IndexFunc(groups, func(group []finding) bool { return group[0].Metric == f.Metric })
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func byChange(a, b finding) int { return cmp.Compare(a.Change.Value, b.Change.Value) }

const (
	// leastTold is the least change that the lead mentions, where its interval shows it to be real.
	leastTold = 0.01
	// plainlyMoved is a change that it mentions whatever its interval.
	plainlyMoved = 0.1
)

func (f finding) better() bool {
	e := f.Change
	return e.Value >= leastTold && e.Low != nil && *e.Low > 0 || e.Value >= plainlyMoved && e.Low == nil
}

func (f finding) worse() bool {
	e := f.Change
	return e.Value <= -leastTold && e.High != nil && *e.High < 0 || e.Value <= -plainlyMoved ||
		f.Traded || f.State == tuner.GuardBroken || f.DefaultMargin > 0 && -e.Value > f.DefaultMargin
}

// figures writes both arms' readings, and the change between them.
func (f finding) figures() string {
	return fmt.Sprintf("%s (%s)", readings(f.Metric, f.at), movement(f.Metric, f.Change.Value))
}

func gains(j *tuner.Judgement, price policies.Price) (texts []string) {
	measured := list.Filter(j.Points, func(r tuner.PointResult) bool { return r.Gain != nil })
	byGain := func(a, b tuner.PointResult) int { return cmp.Compare(a.Gain.Value, b.Gain.Value) }
	at := func(r tuner.PointResult) string {
		f := finding{Guard: tuner.Guard{Metric: j.Objective, Change: r.Gain}, at: r}
		return f.figures() + " at " + pointName(r)
	}
	if j.Verdict != tuner.Improved && j.Verdict != tuner.Mixed || len(measured) == 0 {
		return slices.Concat([]string{"none is proven."}, capacities(j), j.Prices(price))
	}
	text := fmt.Sprintf("%s: %s", figureName(j.Objective), at(slices.MaxFunc(measured, byGain)))
	if len(measured) > 1 {
		text += fmt.Sprintf(", the best of %d points; the worst is %s",
			len(measured), at(slices.MinFunc(measured, byGain)))
	}
	texts = append(texts, text+".")
	for _, group := range byMetric(list.Filter(findings(j), finding.better)) {
		best := slices.MaxFunc(group, byChange)
		statistic, _, _ := best.Metric.Latency()
		if best.Metric != j.Objective && (statistic == policies.Median || statistic == policies.Mean) {
			texts = append(texts, fmt.Sprintf("%s: %s at %s%s.",
				figureName(best.Metric), best.figures(), pointName(best.at), among("best", "gain", len(group))))
		}
	}
	return slices.Concat(texts, capacities(j), j.Prices(price))
}

func among(which, verb string, points int) string {
	if points == 1 {
		return ""
	}
	return fmt.Sprintf(", the %s of %d points that %s", which, points, verb)
}

// trades tells of each figure that gets worse, at its worst point, with the margin that it met.
func trades(j *tuner.Judgement) (texts []string) {
	for _, group := range byMetric(list.Filter(findings(j), finding.worse)) {
		f := slices.MinFunc(group, func(a, b finding) int {
			return cmp.Or(cmp.Compare(severity(b.State), severity(a.State)), byChange(a, b))
		})
		texts = append(texts, fmt.Sprintf("%s: %s at %s%s. %s", figureName(f.Metric), f.figures(),
			pointName(f.at), among("worst", "lose", len(group)), f.allowance(j)))
	}
	return texts
}

// allowance says what let a loss pass, or did not.
func (f finding) allowance(j *tuner.Judgement) string {
	switch {
	case !f.guarded:
		return "No margin guards it."
	case f.Traded:
		return fmt.Sprintf("Its margin of %s is waived, since a queue was let go; max_tpot_loss would bound it.",
			f.margin(j))
	case f.State == tuner.GuardBroken:
		return fmt.Sprintf("That breaks its margin of %s.", f.margin(j))
	case f.State == tuner.GuardDoubtful:
		return fmt.Sprintf("Whether it keeps its margin of %s is in doubt.", f.margin(j))
	case j.Rules != nil && -f.Change.Value > f.Margin:
		return fmt.Sprintf("That is past its margin of %s, but within its own noise.", f.margin(j))
	default:
		return fmt.Sprintf("Its margin is %s.", f.margin(j))
	}
}

func (f finding) margin(j *tuner.Judgement) string {
	switch {
	case j.Rules == nil:
		return "unrecorded size"
	case f.DefaultMargin > 0:
		return fmt.Sprintf("%s (looser than the default %s)", tuner.Percent(f.Margin), tuner.Percent(f.DefaultMargin))
	default:
		return tuner.Percent(f.Margin)
	}
}

func looser(j *tuner.Judgement) []string {
	if j.Rules == nil || len(j.Rules.Looser) == 0 {
		return nil
	}
	var parts []string
	for _, l := range j.Rules.Looser {
		parts = append(parts, fmt.Sprintf("%s is %s (default %s)",
			l.Setting, tuner.Percent(l.Value), tuner.Percent(l.Default)))
	}
	return []string{strings.Join(parts, "; ") + "."}
}

// unproven lists what a trial's evidence does not show.
func (p page) unproven(o *store.Trial) (texts []string) {
	j := o.Judgement
	if len(j.Missing) > 0 {
		texts = append(texts, fmt.Sprintf("Without a result, and so never a pass: %s.", pointList(j.Missing)))
	}
	if unchecked := uncheckedAccuracy(o, p.subject(o.Key).Recipe); unchecked != "" {
		texts = append(texts, unchecked)
	}
	if len(j.Unchecked) > 0 {
		texts = append(texts, "Unchecked, since the results lack the metric: "+strings.Join(j.Unchecked, ", ")+".")
	}
	if o.Capped {
		texts = append(texts, "The attempt's cap allowed no further round.")
	}
	return append(texts, j.Unproven...)
}

// reach says which traffic was measured, and whether anything vouches for the control.
func (p page) reach(o *store.Trial) (texts []string) {
	if b := p.subject(o.Key).Baseline; b.State != judge.BaselineHeld && b.Why != "" && !o.Alone {
		texts = append(texts, b.Why)
	}
	var ids []tuner.PointID
	for _, r := range o.Judgement.Points {
		ids = append(ids, r.Point.ID())
	}
	if len(ids) > 0 {
		texts = append(texts, fmt.Sprintf("Other traffic may fare differently: the verdict covers %s.", Few(ids, 4)))
	}
	return texts
}
