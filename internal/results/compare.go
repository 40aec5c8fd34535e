package results

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"nightjar/internal/input"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// Comparison is the verdict on result files.
type Comparison struct {
	Verdict    tuner.Verdict   `json:"verdict"`
	Why        string          `json:"why"`
	Objective  policies.Metric `json:"objective"`
	Unit       string          `json:"unit"` // of each point's control and candidate
	Gain                       // over all points
	Rounds     int             `json:"rounds"`
	MoreRounds int             `json:"more_rounds"` // to settle an inconclusive verdict
	Missing    []tuner.PointID `json:"missing"`
	Added      []tuner.PointID `json:"added"`    // the points that only the candidate has
	Frontier   []tuner.PointID `json:"frontier"` // those of them that no point beats on both axes
	Points     []ComparedPoint `json:"points"`   // those that both arms measured
	Unchecked  []string        `json:"unchecked"`
	Notes      []string        `json:"notes"`
}

// Gain is a relative change with its interval. What is unknown is nil.
type Gain struct {
	Value *policies.Fraction `json:"gain"`
	Low   *policies.Fraction `json:"low"`
	High  *policies.Fraction `json:"high"`
}

func gainOf(e *tuner.Estimate) Gain {
	if e == nil {
		return Gain{}
	}
	return Gain{&e.Value, e.Low, e.High}
}

// ComparedPoint is the evidence at one point.
type ComparedPoint struct {
	ID        tuner.PointID `json:"id"`
	Partner   tuner.PointID `json:"partner"` // the candidate's point
	ISL       int           `json:"isl"`
	OSL       int           `json:"osl"`
	Conc      int           `json:"conc"`
	GPUs      *int          `json:"gpus"`
	Rounds    int           `json:"rounds"`
	Control   float64       `json:"control"`
	Candidate float64       `json:"candidate"`
	Gain
	Guards []ComparedGuard `json:"guards"`
}

// ComparedGuard is one check for harm at a point.
type ComparedGuard struct {
	Metric policies.Metric  `json:"metric"`
	State  tuner.GuardState `json:"state"`
	Gain
	Detail string `json:"detail"`
}

// Compare judges files or folders of results, a control and a candidate for
// each round.
func Compare(controls, candidates []string, goal tuner.Goal, cfg policies.Config) (Comparison, error) {
	if cfg.Verdict.Objective == policies.Capacity {
		return Comparison{}, input.Errorf("capacity must be searched for on a running server, and a grid of loads would fake a gain; " +
			"use nightjar check or bench --capacity, or another verdict.objective")
	}
	p, err := pair(controls, candidates, cfg.Official.Aliases)
	if err != nil {
		return Comparison{}, err
	}
	if cfg.Verdict.Objective, err = p.objective(cfg.Verdict.Objective); err != nil {
		return Comparison{}, err
	}
	evidence := judge.Input{Points: p.Points(tuner.Control), Rounds: p.rounds, Goal: goal, Policy: cfg.Verdict, Final: true}
	j := judge.DecidePairs(evidence, p.Pairing)
	judge.PlaceUnpaired(&j, p.Pairing, p.rounds)
	c := Comparison{Verdict: j.Verdict, Why: j.Why, Objective: j.Objective, Unit: p.unit(j.Objective), Gain: gainOf(j.Gain),
		Rounds: j.Rounds, MoreRounds: j.MoreRounds, Points: []ComparedPoint{},
		Missing: append([]tuner.PointID{}, j.Missing...), Unchecked: append([]string{}, j.Unchecked...)}
	c.Added, c.Frontier = tuner.IDs(p.Added), []tuner.PointID{}
	for _, added := range j.Added {
		p.note("Added, and earning no gain: %s, %s.", added.Point.ID(), added.Standing.Phrase())
		if added.Standing == tuner.OnFrontier {
			c.Frontier = append(c.Frontier, added.Point.ID())
		}
	}
	for _, result := range j.Points {
		if result.Fault != "" {
			p.note("%s counts as failed: %s.", result.Point.ID(), result.Fault)
		}
		if result.Gain != nil {
			c.Points = append(c.Points, comparedPoint(result, j.Objective))
		}
	}
	if !p.whole {
		p.notes = append(p.notes, j.Prices(cfg.Budget.Price)...)
	}
	c.Notes = append([]string{}, slices.Concat(p.notes, j.Notes)...)
	return c, nil
}

func comparedPoint(r tuner.PointResult, objective policies.Metric) ComparedPoint {
	p := ComparedPoint{ID: r.Point.ID(), ISL: r.Point.ISL, OSL: r.Point.OSL, Conc: r.Point.Conc, Rounds: r.Rounds,
		Control: r.Control[objective], Candidate: r.Candidate[objective], Gain: gainOf(r.Gain), Guards: []ComparedGuard{}}
	p.Partner = r.Of(tuner.Candidate).Point.ID()
	if gpus := r.Point.GPUs(); gpus > 0 {
		p.GPUs = &gpus
	}
	for _, g := range r.Guards {
		p.Guards = append(p.Guards, ComparedGuard{g.Metric, g.State, gainOf(g.Change), g.Detail})
	}
	return p
}

func (p *paired) unit(objective policies.Metric) string {
	unit := "tok/s"
	switch {
	case !objective.HigherIsBetter():
		return "s"
	case objective == policies.Interactivity:
		return "tok/s/user"
	case objective == policies.Goodput:
		unit = "req/s"
	}
	if slices.ContainsFunc(p.Pairs, func(pair tuner.Pair) bool { return !pair.Moved() && pair.Control.Disaggregated() }) {
		p.note("Where prefill and decode are separate, output throughput is per decode GPU, input per prefill GPU, and total per GPU of both.")
	}
	if !p.whole {
		return unit + "/GPU"
	}
	if slices.ContainsFunc(p.points, func(point tuner.Point) bool { return point.GPUs() > 0 }) {
		p.note("Points that name a topology are per GPU; the rest are per server.")
	}
	return unit
}

// WriteText prints the verdict, and under it the evidence.
func (c Comparison) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s: %s\n\n", c.Verdict, c.Why)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(c.Points) > 0 {
		fmt.Fprintf(table, "point\tcontrol\tcandidate\tgain\tinterval\trounds\n")
		for _, p := range c.Points {
			name := p.ID
			if p.Partner != p.ID {
				name += " → " + p.Partner
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d", name, Figure(p.Control), Figure(p.Candidate), p.cells(), p.Rounds)
			for _, g := range p.Guards {
				if g.State == tuner.GuardBroken {
					fmt.Fprintf(table, "  %s: %s", g.Metric, g.Detail)
				}
			}
			fmt.Fprintln(table)
		}
		fmt.Fprintf(table, "all\t\t\t%s\t%d\n\nFigures are %s in %s.\n", c.cells(), c.Rounds, c.Objective, c.Unit)
	}
	table.Flush()
	if c.MoreRounds > 0 && len(c.Missing) == 0 {
		fmt.Fprintf(w, "More rounds needed: about %d. A round is a fresh launch of each arm.\n", c.MoreRounds)
	}
	for _, id := range c.Missing {
		fmt.Fprintf(w, "Missing or failed in an arm: %s\n", id)
	}
	if len(c.Unchecked) > 0 {
		fmt.Fprintf(w, "Unchecked: %s.\n", strings.Join(c.Unchecked, ", "))
	}
	for _, note := range c.Notes {
		fmt.Fprintln(w, note)
	}
}

func (g Gain) cells() string {
	if !(tuner.Estimate{Low: g.Low, High: g.High}).Bounded() {
		return Percent(g.Value) + "\t-"
	}
	return Percent(g.Value) + "\t" + Percent(g.Low) + " to " + Percent(g.High)
}

// Percent prints a change for a table, or a dash if it is unknown.
func Percent(f *policies.Fraction) string {
	if f == nil {
		return "-"
	}
	return strings.Replace(fmt.Sprintf("%+.1f%%", 100**f), "-0.0%", "+0.0%", 1)
}

// Figure prints a measurement for a table, or a dash if there is none.
func Figure(v float64) string {
	switch {
	case v == 0:
		return "-"
	case v < 10:
		return strconv.FormatFloat(v, 'g', 4, 64)
	}
	return strconv.FormatFloat(v, 'f', 1, 64)
}
