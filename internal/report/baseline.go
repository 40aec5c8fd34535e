package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/tuner"
	"nightjar/tuner/judge"
)

func (p page) baselines() {
	if len(p.Subjects) == 0 {
		return
	}
	p.fold("Baseline check", p.baselineChecks)
}

func (p page) baselineChecks() {
	for _, s := range p.Subjects {
		b := s.Baseline
		p.paragraph(string(s.Recipe.Key), b.Why)
		if b.State == judge.BaselineNone {
			notes := b.Notes
			if s.Official.Source != "" {
				notes = append([]string{"Source: " + s.Official.Source}, notes...)
			}
			p.list(p.capped(items(notes...)))
			continue
		}
		var rows [][]string
		for _, r := range b.Rows {
			if r.Gap != nil && len(rows) < p.rows/4/len(p.Subjects) {
				rows = append(rows, []string{
					string(r.Point.ID()), figureName(r.Metric),
					reading(r.Metric, r.Official), reading(r.Metric, r.Measured), Percent(*r.Gap),
				})
			}
		}
		reference, absent := "Official", "not published"
		if s.Official.IsLedger() {
			reference, absent = "Ledger", "not in the ledger"
		}
		if len(rows) > 0 {
			p.table([]string{"Point", "Figure", reference, "Control", "Gap"}, rows)
		}
		list := []Item{source(s.Official)}
		if len(b.Retired) > 0 {
			list = append(list, Item{Text: fmt.Sprintf("Published, but no longer in the recipe: %s.", pointList(b.Retired))})
		}
		if len(b.Unpublished) > 0 {
			list = append(list, Item{Text: fmt.Sprintf("In the recipe, but %s: %s.", absent, pointList(b.Unpublished))})
		}
		p.list(p.capped(append(list, items(b.Notes...)...)))
	}
}

func source(o tuner.Official) Item {
	it := Item{Text: "Source: " + o.Source}
	if len(o.Rows) > 0 {
		row := slices.MaxFunc(o.Rows, func(a, b tuner.OfficialRow) int { return a.Date.Compare(b.Date) })
		if day := row.Date.Format(time.DateOnly); !row.Date.IsZero() && !strings.Contains(o.Source, day) {
			it.Text += ", " + day
		}
		if row.Image != "" {
			it.Text += ", on " + row.Image
		}
		if safeURL.MatchString(row.Run) {
			it.Links = []tuner.Link{{Title: "run", URL: row.Run}}
		}
	}
	return it
}
