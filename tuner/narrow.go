package tuner

import (
	"fmt"
	"math"
	"slices"
)

// conditions lists the simple ways to pick some of the points, each subset
// once and under its plainest condition. The first picks them all.
func conditions(points []Point) []Condition {
	var clauses []Clause
	for _, field := range []Field{FieldConc, FieldDPAttention, FieldISL, FieldOSL, FieldTP, FieldEP} {
		for _, p := range points {
			value := map[Field]int{FieldConc: p.Conc, FieldISL: p.ISL, FieldOSL: p.OSL, FieldTP: p.Workers.TP, FieldEP: max(p.Workers.EP, 1)}[field]
			if field == FieldDPAttention {
				clauses = append(clauses, Clause{Field: field})
			} else if value > 0 {
				clauses = append(clauses, Clause{field, AtLeast, value}, Clause{field, AtMost, value})
			}
		}
	}
	var all []Condition
	seen := map[string]bool{}
	add := func(c Condition) {
		subset := picked(c, points)
		if key := fmt.Sprint(subset); !seen[key] && slices.Contains(subset, true) {
			seen[key], all = true, append(all, c)
		}
	}
	add(nil)
	for _, clause := range clauses {
		add(Condition{clause})
	}
	single := slices.Clone(all[min(1, len(all)):])
	for i, a := range single {
		for _, b := range single[:i] {
			if a[0].Field != b[0].Field {
				add(Condition{a[0], b[0]})
			}
		}
	}
	return all
}

func picked(c Condition, points []Point) []bool {
	subset := make([]bool, len(points))
	for i, p := range points {
		subset[i] = c.Holds(p)
	}
	return subset
}

// Narrow limits a mixed change to where it gains: the condition that keeps the
// most gain and no point that was harmed. The result is a new candidate, and
// needs a proof of its own.
func Narrow(r Recipe, c Change, j Judgement) (Change, bool) {
	c, ok := conditional(r, c)
	if !ok {
		return Change{}, false
	}
	var best Condition
	most := 0.0
	for _, when := range conditions(r.Points) {
		when = tightened(c.When, when)
		gain, kept := 0.0, 0
		for _, p := range j.Points {
			if when.Holds(p.Point) {
				gain, kept = gain+worth(p), kept+1
				if sharesBrokenTail(p, j) {
					gain = math.Inf(-1)
				}
			}
		}
		if kept < len(j.Points) && gain > most {
			best, most = when, gain
		}
	}
	if best == nil {
		return Change{}, false
	}
	c.When = best
	return c, true
}

// worth is what a point adds to a narrowed change.
func worth(p PointResult) float64 {
	lost := p.Gain == nil || p.Gain.High != nil && *p.Gain.High < 0
	if lost || slices.ContainsFunc(p.Guards, func(g Guard) bool { return g.State == GuardBroken }) {
		return math.Inf(-1)
	}
	return float64(p.Gain.Value)
}

// sharesBrokenTail reports a point whose tail grew at least half as much as one
// that broke its guard. With few requests its own guard would not say so.
func sharesBrokenTail(p PointResult, j Judgement) bool {
	tails := slices.Concat(tailFamilies...)
	return slices.ContainsFunc(j.Points, func(other PointResult) bool {
		return slices.ContainsFunc(other.Guards, func(g Guard) bool {
			control, candidate, ok := armPair{p.Control, p.Candidate}.readings(g.Metric)
			broken := g.State == GuardBroken && g.Limit == 0 && slices.Contains(tails, g.Metric)
			return ok && broken && math.Log(candidate/control) >= math.Log1p(-float64(g.Change.Value))/2
		})
	})
}

// conditional rewrites a change so that a condition limits all of it. Images
// and removals reach every point, though a native switch can be set to Off, and
// so does whatever is in a deployment's file.
func conditional(r Recipe, c Change) (Change, bool) {
	for _, name := range c.Unset {
		if !r.Benchmark && r.Settings.Args[name] == On {
			c = c.With(Change{Set: map[string]string{name: Off}})
		}
	}
	return c, !r.Uniform && c.Image == "" && len(c.Unset)+len(c.UnsetEnv) == 0 && !c.Empty()
}

// tightened returns the condition that both hold, less the bounds that another
// of its bounds implies.
func tightened(a, b Condition) Condition {
	both := slices.Clone(a)
	for _, clause := range b {
		i := slices.IndexFunc(both, func(c Clause) bool { return c.Field == clause.Field && c.Op == clause.Op })
		switch {
		case i >= 0 && clause.Op == AtLeast:
			both[i].Value = max(both[i].Value, clause.Value)
		case i >= 0 && clause.Op == AtMost:
			both[i].Value = min(both[i].Value, clause.Value)
		case !slices.Contains(both, clause):
			both = append(both, clause)
		}
	}
	return both
}
