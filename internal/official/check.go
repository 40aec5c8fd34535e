package official

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/results"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

// Report is how a recipe, and any measured results, stand against the official ones.
type Report struct {
	OK          bool                `json:"ok"`
	Reason      store.Reason        `json:"reason"` // empty if OK
	State       judge.BaselineState `json:"state"`
	Why         string              `json:"why"`
	Matched     int                 `json:"matched"`
	Retired     int                 `json:"retired"`
	Unpublished int                 `json:"unpublished"`
	Gap         *policies.Fraction  `json:"gap"`
	Source      string              `json:"source"`
	Points      []ReportPoint       `json:"points"`
	Scores      []ReportScore       `json:"scores"`
	Notes       []string            `json:"notes"`
}

// Standing says on which sides a point is.
type Standing string

// The standings.
const (
	Matched     Standing = "matched"
	Retired     Standing = "retired"
	Unpublished Standing = "unpublished"
)

// ReportPoint is one point. Its figures are tokens/s/GPU of Metric.
type ReportPoint struct {
	ID       tuner.PointID      `json:"id"`
	Standing Standing           `json:"standing"`
	Metric   policies.Metric    `json:"metric"`
	Official *float64           `json:"official"`
	Measured *float64           `json:"measured"`
	Gap      *policies.Fraction `json:"gap"`
}

// ReportScore is an official accuracy score.
type ReportScore struct {
	Task   string        `json:"task"`
	Value  float64       `json:"value"`
	StdErr float64       `json:"stderr"`
	Point  tuner.PointID `json:"point"`
}

// Check lines a recipe up with a source, and checks against it the results in
// the measured files, a launch each and the oldest first.
func Check(ctx context.Context, source seam.Officials, r tuner.Recipe, measured []string, cfg policies.Official) (Report, error) {
	var launches [][]tuner.Measurement
	var notes []string
	var failed []tuner.PointID
	for _, file := range measured {
		l, err := readLaunch(r, file, cfg.Aliases)
		if err != nil {
			return Report{}, err
		}
		if slices.ContainsFunc(launches, func(earlier []tuner.Measurement) bool { return reflect.DeepEqual(earlier, l.measurements) }) {
			notes = append(notes, file+" repeats an earlier launch, and counts once.")
			continue
		}
		launches = append(launches, l.measurements)
		notes = append(notes, l.notes...)
		failed = l.failed
	}
	o, err := source.Results(ctx, r)
	if input.IsError(err) || ctx.Err() != nil {
		return Report{}, cmp.Or(err, ctx.Err())
	}
	b := judge.CheckBaseline(r, o, launches, stat.Noise{}, cfg)
	if b.State == judge.BaselineNone {
		lack := "There are no official results for the recipe."
		if o.IsLedger() {
			lack = o.Name() + " has no entry for the recipe."
		}
		b.Why, b.Notes = strings.Join(append([]string{lack}, b.Notes...), " "), nil
	}
	if err != nil {
		b = judge.Baseline{State: judge.BaselineNone, Why: fmt.Sprintf("The official results cannot be had: %v.", err)}
	} else if from, ok := source.(*api); ok && len(b.Matched) > 0 {
		notes = append(notes, from.explain(ctx, o))
	}
	report := reportOf(b, o, notes)
	switch {
	case b.State == judge.BaselineNone:
		report.Reason = store.ReasonBaselineUnavailable
	case b.State == judge.BaselineMismatch:
		report.Reason = store.ReasonPointMismatch
	case len(failed) > 0:
		report.Reason = store.ReasonBaselineDrift
		report.Why = fmt.Sprintf("%s The measured run failed at %s.", b.Why, join(failed))
	case len(measured) > 0 && b.Gap == nil:
		report.Reason = store.ReasonPointMismatch
		report.Why = "No measured result is a throughput at a point of " + o.Name() + "."
	case b.State == judge.BaselineDoubtful, b.State == judge.BaselineDrift:
		report.Reason = store.ReasonBaselineDrift
	}
	report.OK = report.Reason == ""
	return report, nil
}

// launch is a file of measured results, placed on a recipe's points.
type launch struct {
	measurements []tuner.Measurement
	failed       []tuner.PointID
	notes        []string
}

func readLaunch(r tuner.Recipe, file string, aliases map[string]string) (launch, error) {
	var l launch
	rows, err := results.ReadMeasured(file)
	if err != nil {
		return l, err
	}
	c := curveOf(r, rows, aliases)
	placed := 0
	for _, p := range r.Points {
		rows := c.placed[p.ID()]
		if placed += len(rows); len(rows) == 0 {
			continue
		}
		row, repeated, err := results.Collapse(rows)
		if err != nil {
			return l, err
		}
		if repeated {
			l.notes = append(l.notes, fmt.Sprintf("%s has several results for %s; their median counts once.", file, p.ID()))
		}
		if l.measurements = append(l.measurements, tuner.Measurement{Point: p, Metrics: row.Metrics}); row.Failed() {
			l.failed = append(l.failed, p.ID())
		}
	}
	for _, stray := range c.unplaced {
		if len(stray.Ambiguous) > 0 {
			l.notes = append(l.notes, fmt.Sprintf("%s in %s could be any of %s; state its tp, ep or lengths.", stray.Point.ID(), file, join(stray.Ambiguous)))
		}
	}
	if placed < len(rows) {
		l.notes = append(l.notes, fmt.Sprintf("Rows of %s that are not clearly one of the recipe's points, and are left out: %d of %d.", file, len(rows)-placed, len(rows)))
	}
	return l, nil
}

func join(ids []tuner.PointID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = string(id)
	}
	return strings.Join(names, ", ")
}

func reportOf(b judge.Baseline, o tuner.Official, notes []string) Report {
	r := Report{State: b.State, Why: b.Why, Matched: len(b.Matched), Retired: len(b.Retired), Unpublished: len(b.Unpublished),
		Gap: b.Gap, Source: o.Source, Points: []ReportPoint{}, Scores: []ReportScore{}}
	r.Notes = slices.DeleteFunc(append(append([]string{}, b.Notes...), notes...), func(note string) bool { return note == "" })
	for _, row := range b.Rows {
		p := ReportPoint{ID: row.Point.ID(), Standing: Matched, Metric: row.Metric, Official: &row.Official, Gap: row.Gap}
		if row.Gap != nil {
			p.Measured = &row.Measured
		}
		r.Points = append(r.Points, p)
	}
	for _, id := range b.Unpublished {
		r.Points = append(r.Points, ReportPoint{ID: id, Standing: Unpublished})
	}
	for _, id := range b.Retired {
		r.Points = append(r.Points, ReportPoint{ID: id, Standing: Retired})
	}
	for _, score := range o.Scores {
		r.Scores = append(r.Scores, ReportScore{Task: score.Task, Value: score.Value, StdErr: score.StdErr, Point: score.Point})
	}
	return r
}

// WriteText prints the outcome, and under it every point.
func (r Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s: %s\n", cmp.Or(string(r.Reason), "ok"), r.Why)
	fmt.Fprintf(w, "%d matched, %d retired, %d unpublished; source: %s\n\n", r.Matched, r.Retired, r.Unpublished, r.Source)
	figure := func(v *float64) string { return results.Figure(*cmp.Or(v, new(float64))) }
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	reference := "official"
	if r.Source == tuner.LedgerSource {
		reference = "ledger"
	}
	fmt.Fprintf(table, "point\tstanding\t%s\tmeasured\tgap\n", reference)
	for _, p := range r.Points {
		total := ""
		if p.Metric == policies.TotalThroughput {
			total = " (total)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s%s\t%s\t%s\n", p.ID, p.Standing, figure(p.Official), total, figure(p.Measured), results.Percent(p.Gap))
	}
	if len(r.Points) > 0 {
		table.Flush()
		fmt.Fprintln(w)
	}
	if r.Matched > 0 {
		fmt.Fprintln(w, "Figures are output tok/s/GPU.")
	}
	for _, s := range r.Scores {
		fmt.Fprintf(w, "Official %s at %s: %.3f ± %.3f\n", s.Task, s.Point, s.Value, s.StdErr)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, note)
	}
}
