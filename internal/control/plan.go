package control

import (
	"fmt"
	"strings"

	"nightjar/agent/plan"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// PlanView is a plan as people and programs read it.
type PlanView struct {
	Branch    string         `json:"branch"`
	Base      tuner.Commit   `json:"base"`
	Resumed   []string       `json:"resumed"`
	Proposals []proposalView `json:"proposals"`
	Skipped   []plan.Skip    `json:"skipped"`
}

type proposalView struct {
	Kind         store.Kind         `json:"kind"`
	Recipes      []tuner.Key        `json:"recipes"`
	Change       report.ChangeJSON  `json:"change"`
	Knobs        []string           `json:"knobs"`
	Reasons      []string           `json:"reasons"`
	Cautions     []string           `json:"cautions"`
	GPUHours     *policies.GPUHours `json:"gpu_hours"` // null before the recipe's first run
	Measurements int                `json:"measurements"`
	Nights       int                `json:"nights"`

	aim string
}

// NewPlanView fills in every key of a plan.
func NewPlanView(plan plan.Plan) PlanView {
	view := PlanView{Branch: plan.Branch, Base: plan.Base, Resumed: []string{}, Proposals: []proposalView{}, Skipped: report.List(plan.Skipped)}
	for _, id := range plan.Resumed {
		view.Resumed = append(view.Resumed, id.String())
	}
	for _, p := range plan.Proposals {
		v := proposalView{
			Kind: p.Kind, Change: report.NewChangeJSON(p.Change), Knobs: []string{}, Reasons: report.List(p.Reasons), Cautions: report.List(p.Cautions),
			Measurements: p.Spend.Measurements, Nights: p.Nights, aim: report.Aim(p.Kind, p.Change),
		}
		for _, r := range p.Recipes {
			v.Recipes = append(v.Recipes, r.Key)
		}
		for _, k := range p.Knobs {
			v.Knobs = append(v.Knobs, string(k.Name))
			if k.Caution != "" {
				v.Cautions = append(v.Cautions, string(k.Name)+": "+k.Caution)
			}
		}
		if !p.Guessed {
			v.GPUHours = &p.Spend.GPUHours
		}
		view.Proposals = append(view.Proposals, v)
	}
	return view
}

// Text words the plan for a terminal.
func (v PlanView) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Plan for %s at %.8s\n", report.Line(v.Branch), v.Base)
	if len(v.Resumed) > 0 {
		fmt.Fprintf(&b, "\nUnfinished attempts resume first: %s.\n", strings.Join(v.Resumed, ", "))
	}
	if len(v.Proposals) == 0 {
		b.WriteString("\nThere is nothing to propose.\n")
	}
	for i, p := range v.Proposals {
		fmt.Fprintf(&b, "\n%3d. %s\n", i+1, report.Line(report.Keys(p.Recipes)+": "+p.aim))
		detail := func(label string, parts ...string) {
			if len(parts) > 0 {
				fmt.Fprintf(&b, "     %-8s %s\n", label, report.Line(strings.Join(parts, "; ")))
			}
		}
		if p.Kind == store.KindSearch {
			detail("knobs", strings.Join(p.Knobs, ", "))
		}
		detail("why", p.Reasons...)
		cost := "GPU time unknown until it has run once"
		if p.GPUHours != nil {
			cost = report.GPUHours(*p.GPUHours)
		}
		detail("cost", fmt.Sprintf("about %s, %s", report.Count(p.Measurements, "measurement"), cost), report.Count(p.Nights, "night")+" to a verdict")
		for _, caution := range p.Cautions {
			detail("caution", caution)
		}
	}
	if len(v.Skipped) > 0 {
		b.WriteString("\nLeft out:\n")
	}
	for _, s := range v.Skipped {
		fmt.Fprintf(&b, "  %s\n", report.Line(string(s.Key)+": "+s.Why))
	}
	return b.String()
}
