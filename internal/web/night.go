package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// row is an attempt in a list.
type row struct {
	store.Summary
	Group report.Group
	Label string // its state, or why it closed
	Why   string
	// Lead puts the change first, in a list that is all about one recipe.
	Lead bool
	Left string // until a verdict
	Bar  *bar
}

// newRows draws the gains on one scale. It is logarithmic beyond a few per cent,
// so that one great gain does not flatten the rest.
func newRows(attempts []store.Summary, now time.Time) []row {
	squeeze := func(gain float64) float64 { return math.Asinh(gain / 0.04) }
	reach := 0.05
	for _, a := range attempts {
		if a.Gain != nil {
			reach = max(reach, 1.3*math.Abs(float64(a.Gain.Value)))
		}
	}
	scale := func(gain float64) percent { return percent(50 + 50*squeeze(gain)/squeeze(reach)) }
	rows := make([]row, len(attempts))
	for i, a := range attempts {
		r := row{Summary: a, Group: report.GroupOf(a), Label: label(a), Why: a.Activity, Bar: newBar(a.Gain, scale)}
		r.Why = cmp.Or(a.Trouble, strings.TrimSpace(decisions[a.Awaits].why+" "+r.Why))
		if r.Bar != nil {
			// Only a verdict makes a claim, so only a verdict has a colour.
			r.Bar.Tone = cmp.Or(map[tuner.Verdict]tone{tuner.Improved: better, tuner.Regressed: worse}[a.Verdict], level)
		}
		if a.State.Working() && a.Left.Until.After(now) {
			r.Left = about(a.Left.Until.Sub(now))
		}
		rows[i] = r
	}
	return rows
}

// about words a wait without seconds, so that a live page changes once a minute.
func about(d time.Duration) string {
	switch minutes := int(math.Ceil(d.Minutes())); {
	case minutes < 60:
		return fmt.Sprintf("%d min", max(minutes, 1))
	case minutes < 48*60:
		return fmt.Sprintf("%d h %d min", minutes/60, minutes%60)
	default:
		return report.Count(minutes/(24*60), "day")
	}
}

// nightView is a night with its attempts in groups.
type nightView struct {
	Night    *store.Night
	Headline string
	Sections []section
	Attempts int
	Others   int // those of the attempts that this night did not work on
	// Spent and Committed are shares of the budget; the second counts jobs under way.
	Spent, Committed percent

	// The rest is set for last night alone.
	Latest, Paused bool
	Next           time.Time
	Until          string
}

const (
	openRows   = 3   // of a section, before the rest are folded away
	urgentRows = 10  // the same, where they wait for a person
	foldedRows = 100 // beyond which a section only counts
)

type section struct {
	report.Section
	Open, Folded []row
	Omitted      int
	From, Share  percent // its part of the bar of all attempts
}

func headline(night *store.Night, sections []report.Section) string {
	switch {
	case night == nil && len(sections) == 0:
		return "No night has run yet"
	case night != nil && night.Ended.IsZero() && len(sections) == 0:
		return "The night has begun"
	default:
		return report.Headline(sections)
	}
}

func newNightView(night *store.Night, attempts []store.Summary, now time.Time) nightView {
	sections := report.Sections(attempts)
	v := nightView{Night: night, Headline: headline(night, sections), Attempts: len(attempts)}
	if night != nil && night.Budget.GPUHours > 0 {
		v.Spent = percent(100 * night.Spent.GPUHours / night.Budget.GPUHours).bounded()
		v.Committed = percent(100 * (night.Spent.GPUHours + night.Reserved.GPUHours) / night.Budget.GPUHours).bounded()
	}
	for _, a := range attempts {
		if night != nil && !slices.Contains(night.Attempts, a.ID) {
			v.Others++
		}
	}
	var ordered []store.Summary
	for _, s := range sections {
		ordered = slices.Concat(ordered, s.Attempts)
	}
	rows, done := newRows(ordered, now), 0
	for _, s := range sections {
		n := len(s.Attempts)
		own, open := rows[done:done+min(n, foldedRows)], n
		limit := openRows
		if s.Group == report.ToReview || s.Group == report.ToDecide || s.Group == report.InProgress {
			limit = urgentRows
		}
		if n > limit+1 {
			open = limit
		}
		share := 100 / percent(len(attempts))
		v.Sections = append(v.Sections, section{s, own[:open], own[open:], n - len(own), percent(done) * share, percent(n) * share})
		done += n
	}
	return v
}
