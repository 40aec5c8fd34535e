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

// page writes the sections that the reports share.
type page struct {
	writer
	*store.Attempt
	jobs []*store.Job
	rows int // the most that one table or list may have
}

// subject tolerates a recipe that a newer base no longer ties to the attempt.
func (p page) subject(key tuner.Key) *store.Subject { return cmp.Or(p.Subject(key), &store.Subject{}) }

// verdict writes the verdict in a sentence for each recipe.
func (p page) verdict() {
	if c := p.Latest(); c != nil {
		for i := range c.Trials {
			p.verdictOn(c, &c.Trials[i])
		}
	}
}

func (p page) verdictOn(c *store.Candidate, o *store.Trial) {
	j := o.Judgement
	if j == nil {
		return
	}
	label, rounds := "Verdict"+on(c, o), Count(j.Rounds, "round")
	switch {
	case cutShort(p.Attempt, o):
		p.paragraph(label, fmt.Sprintf("none on speed. Measuring ended after %s, with the change at %s.",
			rounds, Estimate(j.Gain)))
	case o.Settled():
		p.paragraph(label, string(j.Verdict)+". "+j.Why)
	default:
		p.paragraph(label, fmt.Sprintf("none yet. After %s the change stands at %s.", rounds, Estimate(j.Gain)))
	}
	if o.Doubted() {
		p.paragraph("Accuracy is in doubt", o.Accuracy.Why)
	}
	if o.Inaccurate() && (p.Ending == nil || !strings.Contains(p.Ending.Detail, o.Accuracy.Why)) {
		p.paragraph("Accuracy fell", o.Accuracy.Why)
	}
	if texts := warnings(p.Attempt, p.jobs, o.Key); len(texts) > 0 {
		p.paragraph("Warning", "the figures may be less than they seem.")
		p.list(p.capped(items(texts...)))
	}
}

// cutShort reports a trial that ended, for another cause than its speed, while it still wanted rounds.
func cutShort(a *store.Attempt, o *store.Trial) bool {
	return len(o.Judgement.Next) > 0 && (o.Inaccurate() || a.Ending != nil && !o.Settled())
}

// on names a trial's recipe, where there are several.
func on(c *store.Candidate, o *store.Trial) string {
	if len(c.Trials) == 1 {
		return ""
	}
	return " on " + string(o.Key)
}

func (p page) ending() {
	e := p.Ending
	if e == nil {
		return
	}
	label := "Ended"
	switch {
	case e.Reason != "" && (p.State.Finished() || e.Stage == store.StageClose):
		label = "Closed as " + string(e.Reason)
	case e.Reason != "":
		label = "Closing as " + string(e.Reason)
	}
	detail := e.Detail
	if c := p.Latest(); c != nil && c.Decisive() != nil && c.Decisive().Judgement.Why == detail {
		if e.Reason == "" {
			return
		}
		detail = "see the verdict."
	}
	p.paragraph(label, detail)
}

func (p page) failureLog() {
	if e := p.Ending; e != nil && e.Excerpt != "" {
		p.fold("Log of the failed launch", func() {
			if e.Log != "" {
				p.paragraph("Kept in", e.Log)
			}
			p.code("text", Clip(p.Excerpt(), 2000+16*p.rows))
		})
	}
}

// eachMeasured visits the trials of the newest candidate that have figures, each with its share of the rows.
func (p page) eachMeasured(visit func(c *store.Candidate, o *store.Trial, rows int)) {
	c := p.Latest()
	for i := 0; c != nil && i < len(c.Trials); i++ {
		if o := &c.Trials[i]; o.Judgement != nil && len(o.Judgement.Points) > 0 {
			visit(c, o, max(p.rows/len(c.Trials), 1))
		}
	}
}

// evidence draws the curves, and folds all that lies behind the verdict.
func (p page) evidence() {
	p.eachMeasured(func(c *store.Candidate, o *store.Trial, rows int) {
		if len(c.Trials) > 1 {
			p.heading(string(o.Key))
		}
		p.charts(o.Judgement, min(rows/chartRows, mostPlots))
		p.curves(o, min(rows/plotRows, mostPlots))
		p.fold("Results on "+string(o.Key), func() {
			p.points(o, rows)
			p.list(p.capped(items(caveats(o)...)))
		})
		if rows >= chartRows {
			p.guardTable("Guards and limits"+on(c, o), o.Judgement)
			p.fold("Machines, images and command lines"+on(c, o), func() { p.servers(c, o) })
		}
	})
	p.baselines()
}

// results writes the tables alone.
func (p page) results() {
	p.eachMeasured(func(_ *store.Candidate, o *store.Trial, rows int) {
		p.heading("Results on " + string(o.Key))
		p.points(o, rows)
	})
}

func (p page) capped(all []Item) []Item {
	if limit := max(p.rows/4, 4); len(all) > limit {
		return append(slices.Clone(all[:limit]), Item{Text: fmt.Sprintf("and %d more", len(all)-limit)})
	}
	return all
}

func (p page) points(o *store.Trial, limit int) {
	j, requests := o.Judgement, p.requests(o)
	shown := worst(j.Points, limit)
	rows := make([][]string, len(shown))
	for i, r := range shown {
		row := newPointRow(r)
		rows[i] = []string{
			row.Name, fmt.Sprint(r.Rounds), requests(r), row.Total, row.Output, row.TTFT, row.TPOT,
			Estimate(r.Gain), row.Guards,
		}
	}
	p.table([]string{
		"Point", "Rounds", "Requests in all", "Total tok/s/GPU", "Output tok/s/GPU", "TTFT ms", "TPOT ms",
		"Gain in " + figureName(j.Objective) + " (95% interval)", "Guards",
	}, rows)
	if omitted := len(j.Points) - len(shown); omitted > 0 {
		p.paragraph("", fmt.Sprintf("%s omitted for length; those shown are the worst.", Count(omitted, "row")))
	}
	p.unpaired(j, max(limit/2, 1))
}

// worst returns the points as they are if they fit, and else the worst of them, worst first.
func worst(points []tuner.PointResult, limit int) []tuner.PointResult {
	if len(points) <= limit {
		return points
	}
	points = slices.Clone(points)
	slices.SortStableFunc(points, func(a, b tuner.PointResult) int {
		return cmp.Or(cmp.Compare(harm(b), harm(a)), cmp.Compare(gainOf(a), gainOf(b)))
	})
	return points[:limit]
}

// harm ranks a proven loss above a missing result, and that above a doubt.
func harm(r tuner.PointResult) int {
	has := func(state tuner.GuardState) bool {
		return slices.ContainsFunc(r.Guards, func(g tuner.Guard) bool { return g.State == state })
	}
	switch {
	case has(tuner.GuardBroken):
		return 3
	case r.Gain == nil && (!alone(r) || r.Fault != ""):
		return 2
	case has(tuner.GuardDoubtful):
		return 1
	default:
		return 0
	}
}

// warnings lists, once each, what the runner said about the launches that a verdict rests on.
func warnings(a *store.Attempt, jobs []*store.Job, key tuner.Key) (texts []string) {
	for _, j := range jobs {
		if j.Candidate != len(a.Candidates) || j.Recipe.Key != key || j.Purpose != tuner.ForProof {
			continue
		}
		for i, r := range j.Status.Launches[:min(len(j.Status.Launches), len(j.Launches))] {
			for _, text := range r.Warnings {
				texts = list.AppendNew(texts, fmt.Sprintf("Measuring the %s: %s", j.Launches[i].Arm, text))
			}
		}
	}
	return texts
}

func gainOf(r tuner.PointResult) policies.Fraction {
	if r.Gain == nil {
		return -1
	}
	return r.Gain.Value
}

// alone reports a point that was measured without a control.
func alone(r tuner.PointResult) bool { return r.Gain == nil && r.Rounds > 0 && len(r.Control) == 0 }

func guards(r tuner.PointResult) string {
	if alone(r) {
		return cmp.Or(r.Fault, "runs")
	}
	if r.Gain == nil {
		return cmp.Or(r.Fault, "no result")
	}
	var faults []string
	for _, state := range []string{string(tuner.GuardBroken), string(tuner.GuardDoubtful), waived} {
		var metrics []string
		for _, g := range r.Guards {
			if standing(g) == state {
				metrics = list.AppendNew(metrics, shortName(g.Metric))
			}
		}
		if len(metrics) > 0 {
			faults = append(faults, state+": "+strings.Join(metrics, ", "))
		}
	}
	return cmp.Or(strings.Join(faults, "; "), string(tuner.GuardHeld))
}

// caveats lists how to read a table, and the limits of its evidence.
func caveats(o *store.Trial) []string {
	j := o.Judgement
	notes := []string{"Cells are control → candidate, typical over the rounds. Throughput is per GPU, never the aggregate; latencies are medians where known, else means."}
	if j.Rounds > 1 {
		notes = append(notes, "A point's interval is for reading the table. The verdict's is stricter, since it must hold wherever the rounds stop.")
	}
	if j.Objective == policies.Capacity {
		notes = append(notes, "Each row shows its workload's lightest load, and the gain in that workload's capacity.")
	}
	if slices.ContainsFunc(j.Points, func(r tuner.PointResult) bool { return r.Partner == nil && r.Point.Disaggregated() }) {
		notes = append(notes, "At disaggregated points, output is divided by the decode GPUs and total by all GPUs.")
	}
	if len(o.Proof) > 0 {
		notes = append(notes, "The points marked (proof) are replicated and carry the proof; the cap allows the rest only once.")
	}
	proven := list.Filter(j.Notes, func(note string) bool { return !slices.Contains(j.Unproven, note) })
	if o.Accuracy != nil && o.Accuracy.State != judge.AccuracyHeld {
		notes = append(notes, accuracy(o)...)
	}
	return append(notes, proven...)
}

func pointList(ids []tuner.PointID) string { return Few(ids, 20) }

// uncheckedAccuracy says why no score vouches for accuracy. It is empty if one was compared.
func uncheckedAccuracy(o *store.Trial, r tuner.Recipe) string {
	switch {
	case o.Accuracy == nil && r.Eval:
		return "Accuracy is unchecked: the eval was not run."
	case o.Accuracy == nil:
		return "Accuracy is unchecked: the recipe has no eval."
	case !o.Doubted() && !o.Inaccurate() && (o.Accuracy.State != judge.AccuracyHeld || len(o.Accuracy.Tasks) == 0):
		return o.Accuracy.Why
	default:
		return ""
	}
}

func accuracy(o *store.Trial) (notes []string) {
	score := func(s *tuner.Score) string {
		if s == nil {
			return unknown
		}
		return fmt.Sprintf("%.3f ± %.3f", s.Value, s.StdErr)
	}
	for _, t := range o.Accuracy.Tasks {
		state := string(t.State)
		if t.State == judge.AccuracyHeld && !o.Alone {
			state += fmt.Sprintf(", where a fall of %.3f is allowed", t.Margin)
		}
		if t.State == judge.AccuracyUnchecked {
			state = "passed over, since it is near zero in both arms"
		}
		notes = append(notes, fmt.Sprintf("%s: %s → %s, %s.", t.Name(), score(t.Control), score(t.Candidate), state))
	}
	return notes
}
