package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
)

// sides says what a trial's arms are, where they are not one recipe at the same points.
func sides(o *store.Trial) (notes []string) {
	switch {
	case o.Alone && len(o.Pairing.Lost) > 0:
		notes = append(notes, "No point pairs with one of the base's, so the candidate is measured alone.")
	case o.Alone:
		notes = append(notes, "The recipe is new, and no sibling has a point to pair with, so it is measured alone.")
	case o.Candidate.Recipe != nil && o.Candidate.Recipe.Key != o.Key:
		notes = append(notes, fmt.Sprintf("The candidate is the new recipe %s, and %s is its control.", o.Candidate.Recipe.Key, o.Key))
	case o.Control.Recipe != nil:
		notes = append(notes, fmt.Sprintf("The recipe is new. Its control is its nearest sibling, %s.", o.Control.Recipe.Key))
	}
	for _, pair := range o.Pairing.Pairs {
		if from, to := pair.Control.GPUs(), pair.Candidate.GPUs(); from != to && o.Candidate.Recipe.Resizable {
			notes = list.AppendNew(notes, replicas(from, to))
		}
	}
	return notes
}

// replicas says how many servers of a new size fill the GPUs of how many of the old.
func replicas(from, to int) string {
	gpus := from
	for gpus%to != 0 {
		gpus += from
	}
	return fmt.Sprintf("A server takes %s in place of %d, so the same %s now hold %s in place of %d.",
		Count(to, "GPU"), from, Count(gpus, "GPU"), Count(gpus/to, "replica"), gpus/from)
}

// unpairedTable lists the points that only one arm has, the lost ones first.
func unpairedTable(j *tuner.Judgement) (header []string, rows [][]string) {
	add := func(r tuner.PointResult, standing string) {
		row := newPointRow(r)
		rows = append(rows, []string{row.Name, row.Total, row.Output, row.TPOT, standing})
	}
	for _, u := range j.Lost {
		add(tuner.PointResult{Point: u.Point, Control: u.Metrics.OverAllGPUs(u.Point)}, "lost, which rules out a pass")
	}
	for _, u := range j.Added {
		add(tuner.PointResult{Point: u.Point, Candidate: u.Metrics.OverAllGPUs(u.Point)}, "added, "+u.Standing.Phrase())
	}
	return []string{"Point of one arm", "Total tok/s/GPU", "Output tok/s/GPU", "TPOT ms", "Standing"}, rows
}

func (p page) unpaired(j *tuner.Judgement, limit int) {
	header, rows := unpairedTable(j)
	if len(rows) == 0 {
		return
	}
	p.table(header, rows[:min(len(rows), limit)])
	p.paragraph("", fmt.Sprintf("%d lost and %d added. An added point widens the range: it earns no gain and blocks nothing.",
		len(j.Lost), len(j.Added)))
}

// The size of a chart in text, and how many a report has.
const (
	plotColumns = 60
	plotRows    = 14
	mostPlots   = 3
)

// curves draws both arms where their points differ. Otherwise the table says it all.
func (p page) curves(o *store.Trial, most int) {
	if o.Pairing.Identical() {
		return
	}
	curves := Curves(o.Judgement)
	for _, c := range curves[:min(len(curves), most)] {
		p.fold("Curves of "+c.Title, func() { p.code("text", c.plot()) })
	}
}

// plot draws a curve in characters. A pair shares a letter.
func (c Curve) plot() string {
	var right, top float64
	for _, m := range c.Marks() {
		right, top = max(right, m.X), max(top, m.Y)
	}
	grid := make([][]rune, plotRows)
	for i := range grid {
		grid[i] = slices.Repeat([]rune{' '}, plotColumns)
	}
	put := func(m *Mark, symbol rune) {
		if m == nil || right == 0 {
			return
		}
		cell := &grid[int(math.Round((1-m.Y/top)*(plotRows-1)))][int(math.Round(m.X/right*(plotColumns-1)))]
		if *cell != ' ' {
			symbol = '*'
		}
		*cell = symbol
	}
	var letter rune
	for _, r := range c.Rays {
		if r.Unpaired {
			put(r.Control, 'x')
			put(r.Candidate, '+')
			continue
		}
		put(r.Control, 'a'+letter)
		put(r.Candidate, 'A'+letter)
		letter = (letter + 1) % ('x' - 'a')
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s\n", Figure(top), c.YLabel)
	for _, row := range grid {
		fmt.Fprintf(&b, "|%s\n", strings.TrimRight(string(row), " "))
	}
	fmt.Fprintf(&b, "0%s %s\n%s\n", strings.Repeat("-", plotColumns), Figure(right), c.XLabel)
	b.WriteString("a control, A its partner, + added, x lost, * several")
	return b.String()
}
