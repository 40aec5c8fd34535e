package report

import (
	"fmt"
	"io"

	"nightjar/policies"
	"nightjar/tuner"
)

// CheckPlan is what a check would measure.
type CheckPlan struct {
	Base    tuner.Commit      `json:"base"`
	Head    tuner.Commit      `json:"head"`
	Recipes []RecipePlan      `json:"recipes"`
	Removed []tuner.Key       `json:"removed"` // recipes, which no verdict covers
	Cap     policies.GPUHours `json:"-"`
}

// RecipePlan is a check's plan for one recipe.
type RecipePlan struct {
	Key      tuner.Key         `json:"key"`
	Against  tuner.Key         `json:"against"`
	Paired   int               `json:"paired"`
	Added    int               `json:"added"`
	Lost     int               `json:"lost"`
	GPUHours policies.GPUHours `json:"gpu_hours"`
	Points   []PlannedPoint    `json:"points"`
	Refusal  string            `json:"refusal"` // why it would not be measured
}

// PlannedPoint is a pair. An added point has no control, and a lost one no candidate.
type PlannedPoint struct {
	Control   tuner.PointID `json:"control"`
	Candidate tuner.PointID `json:"candidate"`
}

// NewRecipePlan describes a match, without its cost.
func NewRecipePlan(m tuner.Match) RecipePlan {
	p := RecipePlan{
		Key: m.Candidate.Key, Against: m.Control.Key, Paired: len(m.Pairs), Added: len(m.Added), Lost: len(m.Lost),
		Points: []PlannedPoint{},
	}
	for _, pair := range m.Pairs {
		p.Points = append(p.Points, PlannedPoint{pair.Control.ID(), pair.Candidate.ID()})
	}
	for _, point := range m.Added {
		p.Points = append(p.Points, PlannedPoint{Candidate: point.ID()})
	}
	for _, point := range m.Lost {
		p.Points = append(p.Points, PlannedPoint{Control: point.ID()})
	}
	return p
}

// WriteText prints each recipe's pairs, and the cost.
func (p CheckPlan) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%.12s against %.12s\n", p.Head, p.Base)
	for _, key := range p.Removed {
		fmt.Fprintf(w, "It removes %s, which no verdict covers.\n", Printable(string(key)))
	}
	if len(p.Recipes) == 0 {
		fmt.Fprintln(w, "It adds or alters no recipe, so there is nothing to measure.")
		return
	}
	var total policies.GPUHours
	for _, r := range p.Recipes {
		total += r.GPUHours
		r.write(w)
	}
	fmt.Fprintf(w, "\nIn all about %s, from typical timings.\n", GPUHours(total))
	if total > p.Cap {
		fmt.Fprintf(w, "An attempt may use %s, so fewer points would be repeated, or none measured.\n", GPUHours(p.Cap))
	}
}

func (r RecipePlan) write(w io.Writer) {
	how := "against its base"
	switch {
	case r.Refusal != "":
		fmt.Fprintf(w, "\n%s is not measured: %s\n", Printable(string(r.Key)), Printable(r.Refusal))
		return
	case r.Paired == 0:
		how = "alone"
	case r.Against != r.Key:
		how = "against " + string(r.Against)
	}
	fmt.Fprintf(w, "\n%s: %d paired, %d added, %d lost; about %s\n",
		Printable(string(r.Key)+", "+how), r.Paired, r.Added, r.Lost, GPUHours(r.GPUHours))
	for _, p := range r.Points {
		line := fmt.Sprintf("paired  %s", p.Control)
		switch {
		case p.Control == "":
			line = fmt.Sprintf("added   %s", p.Candidate)
		case p.Candidate == "":
			line = fmt.Sprintf("lost    %s", p.Control)
		case p.Control != p.Candidate:
			line += fmt.Sprintf(" → %s", p.Candidate)
		}
		fmt.Fprintln(w, " ", Printable(line))
	}
	if r.Lost > 0 {
		fmt.Fprintln(w, "  A lost point rules out a pass.")
	}
}
