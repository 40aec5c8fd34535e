package tuner

import "nightjar/policies"

// Search looks for the change worth proving. Its measurements choose a
// candidate and never count toward a verdict.
type Search struct {
	Recipe Recipe
	Knobs  []Knob
	Hints  []Change // tried first; each must have passed Admit
	Lost   []Change // never the winner
	Policy policies.Verdict
	Noise  Noise
	// Budget is how many measurements all probes together may ask for.
	Budget int
	// Wide asks for few, wide waves, where jobs queue for long.
	Wide bool
	// StartUp is what starting a server costs, in measurements. The dearer it
	// is, the more points each launch measures.
	StartUp float64
	Seed    uint64
	Probes  []Probe // those run so far, in order
}

// Probe is one launch of a search. An empty Change is the control.
type Probe struct {
	Change       Change        `json:"change"`
	Points       []PointID     `json:"points"`
	Wave         int           `json:"wave"`
	Measurements []Measurement `json:"measurements,omitempty"`
	// Failed blames the change. A probe with neither measurements nor blame
	// teaches nothing.
	Failed bool `json:"failed,omitempty"`
}

// SearchStep is the next wave of probes or, without any, the search's result.
type SearchStep struct {
	Probes   []Probe
	Winner   Change // empty if nothing is worth proving
	Expected policies.Fraction
	Why      string
}

// SearchBudget returns how many measurements a search may spend, given those
// affordable tonight and within the attempt's cap, proof included.
func SearchBudget(r Recipe, knobs []Knob, tonight, limit int) int {
	least, proof := 1, 1+8*len(r.Points)
	for _, knob := range knobs {
		least += len(knob.Options)
	}
	if min(tonight, limit)-proof >= least || limit-proof >= least {
		return least
	}
	return 0
}

// Next tries each option once at the last point, and then picks the best.
func (s Search) Next() SearchStep {
	at := []PointID{s.Recipe.Points[len(s.Recipe.Points)-1].ID()}
	if len(s.Probes) == 0 {
		probes := []Probe{{Points: at}}
		for _, knob := range s.Knobs {
			for _, option := range knob.Options {
				probes = append(probes, Probe{Change: option.Change.With(Change{When: knob.When}), Points: at})
			}
		}
		return SearchStep{Probes: probes[:min(len(probes), s.Budget)], Why: "each option once"}
	}
	step := SearchStep{Why: "the best single option"}
	for _, p := range s.Probes {
		if len(p.Measurements) > 0 && len(s.Probes[0].Measurements) > 0 {
			gain := policies.Fraction(p.Measurements[0].Metrics[policies.Throughput]/s.Probes[0].Measurements[0].Metrics[policies.Throughput] - 1)
			if gain > max(step.Expected, s.Policy.MinGain) {
				step.Winner, step.Expected = p.Change, gain
			}
		}
	}
	return step
}
