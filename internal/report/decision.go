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
		// Where there is little room, the recipe that speaks for the rest takes it.
		if o.Judgement != nil && (p.rows >= len(c.Trials) || o == c.Decisive()) {
			p.balance(c, o)
		}
	}
	p.labelled("Take note", p.cautions(), "")
}

// balance writes what a change gains on one recipe, against what, at what loss and with what left unproven.
func (p page) balance(c *store.Candidate, o *store.Trial) {
	j := o.Judgement
	p.labelled("Compared", slices.Concat(sides(o), p.overBump(c, o), p.narrowed(o)), "")
	if j.Gain != nil && o.Differs() {
		lost := trades(j)
		if bump := p.BumpUnder(c, o.Key); bump != nil {
			for _, text := range trades(bump) {
				lost = append(lost, "By the image alone, "+text)
			}
		}
		p.labelled("Gains", gains(j), "none is proven.")
		p.labelled("Trades", lost, "no throughput or latency that was checked is clearly worse.")
		p.labelled("Capacity", capacities(j), "")
		p.labelled("Price", j.Prices(p.GPUPrice), "")
	}
	p.labelled("Limits", limits(j), "")
	if o.Accuracy != nil && o.Accuracy.State == judge.AccuracyHeld {
		p.labelled("Accuracy", accuracy(o), "")
	}
	p.labelled("Looser than the defaults", looser(j), "")
	p.labelled("Unproven", slices.Concat(p.unproven(o), p.reach(o)), "")
}

// overBump says that the verdict is on part of the change, and what the rest did.
func (p page) overBump(c *store.Candidate, o *store.Trial) []string {
	bump := p.BumpUnder(c, o.Key)
	if bump == nil {
		return nil
	}
	return []string{fmt.Sprintf("The verdict and figures are those of the flags alone, since the control has the new "+
		"image too. Against the base, the image alone was judged %s: %s.", bump.Verdict, Estimate(bump.Gain))}
}

// narrowed says that a change leaves some points alone, and why if it once reached them.
func (p page) narrowed(o *store.Trial) []string {
	all, touched := len(p.subject(o.Key).Recipe.Points), max(len(o.Control.Points), len(o.Whole))
	if touched >= all || !o.Pairing.Identical() {
		return nil
	}
	text := fmt.Sprintf("The change reaches %d of the recipe's %d points, and the figures are of those alone.", touched, all)
	for _, c := range slices.Backward(p.Candidates[:len(p.Candidates)-1]) {
		for _, t := range c.Trials {
			if t.Key == o.Key && t.Judgement != nil && t.Judgement.Verdict == tuner.Mixed {
				return []string{text + " Before it was limited, the verdict was mixed. " + t.Judgement.Why}
			}
		}
	}
	return []string{text}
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

func gains(j *tuner.Judgement) (texts []string) {
	measured := list.Filter(j.Points, func(r tuner.PointResult) bool { return r.Gain != nil })
	byGain := func(a, b tuner.PointResult) int { return cmp.Compare(a.Gain.Value, b.Gain.Value) }
	at := func(r tuner.PointResult) string {
		f := finding{Guard: tuner.Guard{Metric: j.Objective, Change: r.Gain}, at: r}
		return f.figures() + " " + f.place()
	}
	if j.Verdict != tuner.Improved && j.Verdict != tuner.Mixed || len(measured) == 0 {
		return nil
	}
	text := fmt.Sprintf("%s: %s", figureName(j.Objective), at(slices.MaxFunc(measured, byGain)))
	if len(measured) > 1 {
		text += fmt.Sprintf(", the best of %d points; the worst is %s",
			len(measured), at(slices.MinFunc(measured, byGain)))
	}
	texts = append(texts, text+".")
	for _, group := range byMetric(list.Filter(findings(j), finding.better)) {
		best := slices.MaxFunc(group, byChange)
		if best.Metric != j.Objective && !isTail(best.Metric) {
			texts = append(texts, fmt.Sprintf("%s: %s %s%s.",
				figureName(best.Metric), best.figures(), best.place(), among("best", "gain", len(group))))
		}
	}
	return texts
}

func among(which, verb string, points int) string {
	if points == 1 {
		return ""
	}
	return fmt.Sprintf(", the %s of %d points that %s", which, points, verb)
}

// loss is a figure at its worst point, among so many points that lose.
type loss struct {
	finding
	points int
}

func worstLosses(j *tuner.Judgement) (all []loss) {
	for _, group := range byMetric(list.Filter(findings(j), finding.worse)) {
		f := slices.MinFunc(group, func(a, b finding) int {
			return cmp.Or(cmp.Compare(severity(b.State), severity(a.State)), byChange(a, b))
		})
		all = append(all, loss{f, len(group)})
	}
	return all
}

// trades tells of each figure that gets worse, at its worst point, with the margin that it met.
func trades(j *tuner.Judgement) (texts []string) {
	if len(j.Lost) > 0 {
		texts = append(texts, fmt.Sprintf("The recipe no longer has %s.", pointList(lostPoints(j))))
	}
	for _, r := range j.Points {
		if r.Fault != "" {
			texts = append(texts, fmt.Sprintf("At %s %s.", pointName(r), r.Fault))
		}
	}
	for _, f := range worstLosses(j) {
		texts = append(texts, fmt.Sprintf("%s: %s %s%s. %s", figureName(f.Metric), f.figures(),
			f.place(), among("worst", "lose", f.points), f.allowance(j)))
	}
	return texts
}

func lostPoints(j *tuner.Judgement) (ids []tuner.PointID) {
	for _, u := range j.Lost {
		ids = append(ids, u.Point.ID())
	}
	return ids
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
	lost := lostPoints(j)
	if missing := list.Filter(j.Missing, func(id tuner.PointID) bool { return !slices.Contains(lost, id) }); len(missing) > 0 {
		texts = append(texts, fmt.Sprintf("Without a usable result, and so never a pass: %s.", pointList(missing)))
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
	var names []string
	for _, r := range o.Judgement.Points {
		switch {
		case r.Gain == nil && !alone(r):
		case o.Judgement.Objective == policies.Capacity:
			names = list.AppendNew(names, r.Point.Workload())
		default:
			names = append(names, string(r.Point.ID()))
		}
	}
	if len(names) > 0 {
		texts = append(texts, fmt.Sprintf("Other traffic may fare differently: the verdict covers %s.", Few(names, 4)))
	}
	return texts
}
