package official

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/results"
	"nightjar/tuner"
)

// curve is the published rows of one recipe.
type curve struct {
	recipe  tuner.Recipe
	names   results.Names
	aliases map[string]string

	placed    map[tuner.PointID][]results.Row
	unplaced  []tuner.OfficialRow // retired or ambiguous
	others    map[string]bool     // what the rest of the source is of
	recovered int
}

func curveOf(r tuner.Recipe, rows []results.Row, aliases map[string]string) *curve {
	c := &curve{recipe: r, names: results.NamesOf(r).Canonical(aliases), aliases: aliases,
		placed: map[tuner.PointID][]results.Row{}, others: map[string]bool{}}
	for _, row := range c.own(rows) {
		if placed, ok := row.Place(r.Points); ok {
			c.placed[placed.Point.ID()] = append(c.placed[placed.Point.ID()], placed)
			continue
		}
		stray := officialRow(row)
		for _, p := range row.Fits(r.Points) {
			stray.Ambiguous = append(stray.Ambiguous, p.ID())
		}
		c.unplaced = append(c.unplaced, stray)
	}
	return c
}

// own returns the rows that bear the recipe's names and are of its kind.
func (c *curve) own(rows []results.Row) []results.Row {
	agrees := map[results.Names]bool{}
	var own []results.Row
	for _, row := range rows {
		if _, known := agrees[row.Names]; !known {
			agrees[row.Names] = row.Canonical(c.aliases).Agree(c.names)
		}
		switch {
		case !agrees[row.Names]:
		case slices.ContainsFunc(c.recipe.Points, row.SameKind):
			own = append(own, row)
		default:
			c.others[kindOf(row.Point)] = true
		}
	}
	return own
}

func kindOf(p tuner.Point) string {
	kind := "fixed-length rows"
	if p.Dataset != "" {
		kind = p.Dataset + " rows"
	}
	if p.Speculation == "" {
		return kind + " without speculation"
	}
	return kind + " with " + p.Speculation
}

func officialRow(row results.Row) tuner.OfficialRow {
	return tuner.OfficialRow{Point: row.Point, Metrics: maps.Clone(row.Metrics), Image: row.Image, Date: row.Date, Run: row.Run}
}

// gaps returns the recipe's points that have no row.
func (c *curve) gaps() []tuner.Point {
	return list.Filter(c.recipe.Points, func(p tuner.Point) bool { return len(c.placed[p.ID()]) == 0 })
}

// recover fills gaps from history, with rows of the recipe's own image only: a
// partial run hides the points that it did not repeat.
func (c *curve) recover(history []results.Row) {
	gaps := c.gaps()
	for _, row := range c.own(history) {
		placed, ok := row.Place(c.recipe.Points)
		id := placed.Point.ID()
		if !ok || !c.ownImage(row) || !slices.Contains(gaps, placed.Point) {
			continue
		}
		if len(c.placed[id]) == 0 {
			c.recovered++
		}
		c.placed[id] = append(c.placed[id], placed)
	}
}

func (c *curve) ownImage(row results.Row) bool {
	return row.Image != "" && tuner.SameImage(row.Image, c.recipe.Image)
}

var runURL = regexp.MustCompile(`/runs/(\d+)(?:/attempts/(\d+))?`)

// runID is GitHub's number for a run. The API's workflow_run_id is its own.
func runID(url string) string {
	if m := runURL.FindStringSubmatch(url); m != nil {
		return m[1]
	}
	return ""
}

// run is the rows that one run has of the recipe's points.
type run struct {
	url      string
	date     time.Time
	ownImage int // 1 if it measured the recipe's image
	points   map[tuner.PointID][]results.Row
}

// runs ranks the runs: those of the recipe's image first, then the most
// complete, then the newest. The first is the one pinned.
func (c *curve) runs() []*run {
	byName := map[string]*run{}
	for id, rows := range c.placed {
		for _, row := range slices.DeleteFunc(slices.Clone(rows), results.Row.Failed) {
			name := cmp.Or(row.Run, row.Date.Format(time.DateOnly)+row.Image)
			r := byName[name]
			if r == nil {
				r = &run{url: name, points: map[tuner.PointID][]results.Row{}}
				byName[name] = r
			}
			if row.Date.After(r.date) {
				r.date = row.Date
			}
			if c.ownImage(row) {
				r.ownImage = 1
			}
			// History repeats a row under each later curve that inherits it.
			if !slices.ContainsFunc(r.points[id], func(seen results.Row) bool { return maps.Equal(seen.Metrics, row.Metrics) }) {
				r.points[id] = append(r.points[id], row)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *run) int {
		return cmp.Or(b.ownImage-a.ownImage, len(b.points)-len(a.points), b.date.Compare(a.date), len(b.url)-len(a.url), strings.Compare(b.url, a.url))
	})
}

// publish gives each point the row of the pinned run or, where that has none,
// of the best run that does. Two rows of one run stay, to be found ambiguous.
func (c *curve) publish(o *tuner.Official) {
	runs := c.runs()
	for _, p := range c.recipe.Points {
		id := p.ID()
		if i := slices.IndexFunc(runs, func(r *run) bool { return len(r.points[id]) > 0 }); i >= 0 {
			for _, row := range runs[i].points[id] {
				o.Rows = append(o.Rows, officialRow(row))
			}
		}
	}
	if len(runs) > 0 {
		pinned := runs[0]
		if id := runID(pinned.url); id != "" {
			o.Source += ", run " + id
		}
		if !pinned.date.IsZero() {
			o.Source += " of " + pinned.date.Format(time.DateOnly)
		}
		// The pinned run's rows come first.
		slices.SortStableFunc(o.Rows, func(a, b tuner.OfficialRow) int {
			return min(len(pinned.points[b.Point.ID()]), 1) - min(len(pinned.points[a.Point.ID()]), 1)
		})
	}
	o.Rows = append(o.Rows, c.unplaced...)
	o.Notes = append(o.Notes, c.notes(len(o.Rows))...)
}

func (c *curve) notes(rows int) []string {
	var notes []string
	names := c.names
	names.Recipe = ""
	name := cmp.Or(names.String(), string(c.recipe.Key))
	switch {
	case rows > 0:
	case len(c.placed) > 0:
		notes = append(notes, fmt.Sprintf("Every row for %s is of a failed run.", name))
	case len(c.others) > 0:
		notes = append(notes, fmt.Sprintf("For %s there are only %s.", name, strings.Join(slices.Sorted(maps.Keys(c.others)), " and ")))
	default:
		notes = append(notes, fmt.Sprintf("No row is for %s.", name))
	}
	if c.recovered > 0 {
		notes = append(notes, fmt.Sprintf("Points that the newest run left out, taken from earlier runs of the same image: %d.", c.recovered))
	}
	return notes
}

// scores returns the newest score of each task at each of the recipe's points.
// An evaluation states no image, so one from a run of the rows goes first.
func (c *curve) scores(evals []results.EvalRow, rows []tuner.OfficialRow) []tuner.Score {
	used := map[string]int{}
	for _, row := range rows {
		if id := runID(row.Run); id != "" {
			used[id] = 1
		}
	}
	evals = list.Filter(evals, func(e results.EvalRow) bool { return e.Canonical(c.aliases).Agree(c.names) })
	slices.SortStableFunc(evals, func(a, b results.EvalRow) int {
		return cmp.Or(used[runID(b.Run)]-used[runID(a.Run)], b.Date.Compare(a.Date))
	})
	var scores []tuner.Score
	for _, e := range evals {
		points := e.Fits(c.recipe.Points)
		if len(points) == 0 {
			continue
		}
		// Evaluations state no lengths, and run beside the longest prompts.
		e.Score.Point = slices.MaxFunc(points, func(a, b tuner.Point) int { return a.ISL - b.ISL }).ID()
		if !slices.ContainsFunc(scores, func(s tuner.Score) bool { return s.Task == e.Score.Task && s.Point == e.Score.Point }) {
			scores = append(scores, e.Score)
		}
	}
	return scores
}
