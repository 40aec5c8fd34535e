package results

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"nightjar/tuner"
)

// Limits on a comparison. A whole model's published results are under 2,000
// points, of which about 200 share a load.
const (
	maxPoints  = 10_000
	maxAtLoad  = 1000
	maxRepeats = 1000 // different results of one point in one launch
)

// sheet is the rows of one file or folder: one launch of one arm.
type sheet struct {
	name string
	rows []Row
}

// subject is one point of a comparison, with each sheet's rows of it.
type subject struct {
	Row  // the fullest description of it
	from *sheet
	rows map[*sheet][]Row
}

func (n *Names) fields() []*string {
	return []*string{(*string)(&n.Recipe), &n.Model, &n.Family, &n.Hardware, &n.Framework, &n.Precision}
}

// keepTellingNames clears the names that are the same throughout each sheet.
// Those are what the arms may differ in, as when one engine is compared with
// another; the rest tell apart the recipes within a sheet.
func keepTellingNames(sheets []*sheet) {
	telling := map[int]bool{}
	for _, s := range sheets {
		first := map[int]string{}
		for r := range s.rows {
			for i, name := range s.rows[r].fields() {
				first[i] = cmp.Or(first[i], *name)
				telling[i] = telling[i] || *name != "" && !strings.EqualFold(*name, first[i])
			}
		}
	}
	for _, s := range sheets {
		for r := range s.rows {
			for i, name := range s.rows[r].fields() {
				if !telling[i] {
					*name = ""
				}
			}
		}
	}
}

func sameSeries(a, b *Row) bool {
	theirs := b.fields()
	for i, name := range a.fields() {
		if *name != "" && *theirs[i] != "" && !strings.EqualFold(*name, *theirs[i]) {
			return false
		}
	}
	return a.Traces == "" || b.Traces == "" || a.Traces == b.Traces
}

// dropOtherRecipes removes the API's rows for recipes that the other arm does
// not have, since a response holds every recipe of a model. It counts them.
func (s *sheet) dropOtherRecipes(other *sheet) int {
	type series struct {
		Names
		speculation string
	}
	wanted := map[series]bool{}
	kept := slices.DeleteFunc(slices.Clone(s.rows), func(row Row) bool {
		key := series{row.Names, row.Point.Speculation}
		if _, known := wanted[key]; !known && row.kind == apiKind {
			wanted[key] = slices.ContainsFunc(other.rows, func(o Row) bool {
				return sameSeries(&row, &o) && (!o.stated.has(facetSpeculation) || o.Point.Speculation == key.speculation)
			})
		}
		return row.kind == apiKind && !wanted[key]
	})
	if len(kept) == 0 || !slices.ContainsFunc(other.rows, func(o Row) bool { return o.kind != apiKind }) {
		return 0
	}
	dropped := len(s.rows) - len(kept)
	s.rows = kept
	return dropped
}

func (r Row) detail() int {
	detail := 2 * bits.OnesCount(uint(r.stated&^facetAverage))
	if r.stated.has(facetAverage) {
		detail--
	}
	for _, name := range r.fields() {
		if *name != "" {
			detail += 100
		}
	}
	return detail
}

// markSoleRows marks the rows that have their load to themselves.
func (s *sheet) markSoleRows() {
	load := func(r Row) [2]float64 { return [2]float64{float64(r.Point.Conc), r.Point.Rate} }
	rows := map[[2]float64]int{}
	for _, row := range s.rows {
		rows[load(row)]++
	}
	for i, row := range s.rows {
		s.rows[i].sole = rows[load(row)] == 1
	}
}

// identify groups the rows of all sheets by point. The fullest rows go first,
// so that a vaguer one sees every point that it could be.
func identify(sheets []*sheet) ([]*subject, error) {
	type entry struct {
		row    *Row
		from   *sheet
		detail int
	}
	var entries []entry
	for _, s := range sheets {
		s.markSoleRows()
		for i := range s.rows {
			entries = append(entries, entry{&s.rows[i], s, s.rows[i].detail()})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.detail - a.detail })
	type load struct {
		conc int
		rate float64
	}
	var subjects []*subject
	byLoad := map[load][]*subject{} // the zero load is one that is not stated
	for _, e := range entries {
		at, candidates := load{e.row.Point.Conc, e.row.Point.Rate}, subjects
		if at != (load{}) {
			candidates = slices.Concat(byLoad[at], byLoad[load{}])
		}
		s, err := subjectOf(e.row, e.from, candidates)
		if err != nil {
			return nil, err
		}
		if s == nil {
			s = &subject{Row: *e.row, from: e.from, rows: map[*sheet][]Row{}}
			if subjects, byLoad[at] = append(subjects, s), append(byLoad[at], s); len(subjects) > maxPoints || len(byLoad[at]) > maxAtLoad {
				return nil, origin{file: e.from.name}.errorf("compare fewer recipes at a time", "there are more than %d points, or %d at one load", maxPoints, maxAtLoad)
			}
		}
		s.rows[e.from] = append(s.rows[e.from], *e.row)
	}
	nameSubjects(subjects, sheets)
	return subjects, nil
}

// sameRequests is how far the average lengths of one workload's runs differ.
const sameRequests = 0.04

// subjectOf returns the one subject that a row is of, or nil if it is new.
func subjectOf(row *Row, from *sheet, subjects []*subject) (*subject, error) {
	var near []*subject
	var rows []*Row
	for _, s := range subjects {
		if agree(row, &s.Row) && sameSeries(row, &s.Row) &&
			(s.from != from || !(s.stated & row.stated).has(facetAverage) || lengthGap(row, &s.Row) < sameRequests) {
			near, rows = append(near, s), append(rows, &s.Row)
		}
	}
	found := fits(row, rows)
	if len(found) == 0 {
		return nil, nil
	}
	s := near[found[0]]
	if len(found) > 1 {
		return nil, ambiguity(*row, s.Row, near[found[1]].Row)
	}
	if earlier := s.rows[from]; len(earlier) > 0 && (!agree(&earlier[0], row) || !sameSeries(&earlier[0], row)) {
		return nil, ambiguity(s.Row, earlier[0], *row)
	}
	return s, nil
}

func ambiguity(vague, a, b Row) error {
	return vague.errorf("state what tells them apart, such as isl, osl, tp, ep, spec_decoding or hw, in a column or in the file's name",
		"%s could be either %s (%s) or %s (%s)", vague.label(), a.label(), a.where(), b.label(), b.where())
}

func (r Row) label() string { return strings.TrimSpace(r.String() + " " + string(r.Point.ID())) }

// nameSubjects completes each subject's point from its other rows, and gives
// it an identity of its own.
func nameSubjects(subjects []*subject, sheets []*sheet) {
	traces := map[string]bool{}
	for _, s := range subjects {
		traces[s.Traces] = true
	}
	delete(traces, "")
	taken := map[tuner.PointID]int{}
	for _, s := range subjects {
		for _, from := range sheets {
			for _, row := range s.rows[from] {
				s.complete(row)
			}
		}
		if s.Point.Shape = s.String(); len(traces) > 1 {
			s.Point.Shape = strings.TrimSpace(s.Point.Shape + " " + s.Traces)
		}
		id := s.Point.ID()
		if taken[id]++; taken[id] > 1 {
			s.Point.Shape += fmt.Sprintf("#%d", taken[id])
		}
	}
	slices.SortStableFunc(subjects, func(a, b *subject) int {
		return cmp.Or(cmp.Compare(a.Point.Shape, b.Point.Shape), tuner.ComparePoints(a.Point, b.Point))
	})
}

func (s *subject) complete(row Row) {
	p, q := &s.Point, row.Point
	if row.stated.has(facetLengths) && (!s.stated.has(facetLengths) || s.stated.has(facetAverage) && !row.stated.has(facetAverage)) {
		p.ISL, p.OSL = q.ISL, q.OSL
		s.stated = s.stated&^facetAverage | row.stated&(facetLengths|facetAverage)
	}
	if p.GPUs() == 0 {
		p.Workers, p.Decode = q.Workers, q.Decode
	}
	if p.Conc == 0 && p.Rate == 0 {
		p.Conc, p.Rate = q.Conc, q.Rate
	}
}

// Collapse makes one measurement of a launch's rows of one point, and reports
// whether they differed. Runs that a benchmark repeated give their median, and
// the API's give the newest. A table must not disagree with itself.
func Collapse(rows []Row) (row Row, repeated bool, err error) {
	row = slices.MaxFunc(rows, func(a, b Row) int { return a.Date.Compare(b.Date) })
	var distinct []Row
	for _, r := range rows {
		stale := r.kind == apiKind && r.Date.Before(row.Date)
		if !stale && !slices.ContainsFunc(distinct, func(d Row) bool { return sameFigures(d, r) || d.Failed() && r.Failed() }) {
			distinct = append(distinct, r)
		}
		if len(distinct) > maxRepeats {
			return row, true, r.errorf("give the results of one launch", "there are more than %d results for %s", maxRepeats, r.Point.ID())
		}
	}
	if len(distinct) == 1 {
		return distinct[0], false, nil
	}
	if a, b := distinct[0], distinct[1]; a.kind == tableKind && a.file == b.file {
		return row, true, b.errorf("keep one row a point, with a file for each round, or add the column that tells them apart",
			"%s has other figures on line %d", b.Point.ID(), a.line)
	}
	if i := slices.IndexFunc(distinct, Row.Failed); i >= 0 {
		return distinct[i], true, nil
	}
	row.Metrics = maps.Clone(row.Metrics)
	for metric := range row.Metrics {
		var values []float64
		for _, r := range distinct {
			if v, ok := r.Metrics[metric]; ok {
				values = append(values, v)
			}
		}
		if slices.Sort(values); len(values) > 0 {
			row.Metrics[metric] = (values[len(values)/2] + values[(len(values)-1)/2]) / 2
		}
	}
	return row, true, nil
}
