package knobs

import (
	"slices"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Random tokens cost a dense model what text does. They do not stand in for
// text where the content decides the work: in how many drafts are accepted,
// and in which experts are used.

// randomPrompts reports whether any point's prompts are made up.
func (s setup) randomPrompts() bool {
	return slices.ContainsFunc(s.Points, func(p tuner.Point) bool {
		return p.Dataset == "" || slices.Contains(s.Traces, p.Dataset)
	})
}

// keepsSpeculation refuses to tune speculation on the evidence of random
// prompts, unless the benchmark is all the recipe is for.
func (s setup) keepsSpeculation(a Assignment) error {
	if why, marked := s.marks(engines.Speculation, a); marked && s.randomPrompts() && !s.Benchmark {
		return input.Errorf("%s: %s, which random prompts cannot judge; give every workload a dataset of real prompts",
			Spoken(a.Name), why)
	}
	return nil
}

// randomCautions says where a result on random prompts may not hold on real ones.
func (s setup) randomCautions(after setup) (cautions []string) {
	if !s.randomPrompts() {
		return nil
	}
	if s.speculates() || after.speculates() {
		cautions = append(cautions, "The prompts were random tokens, and the server speculates: "+
			"drafts are accepted at another rate on real text, so the result may differ there.")
	}
	if s.hasExperts() || after.hasExperts() {
		cautions = append(cautions, "The prompts were random tokens, and the model is a mixture of experts (MoE): "+
			"real text reaches the experts differently, so the result may differ there.")
	}
	return cautions
}

func (s setup) speculates() bool {
	drafts := func(p tuner.Point) bool { return p.Speculation != "" }
	return slices.ContainsFunc(s.Points, drafts) || s.flags(engines.Speculation)
}

func (s setup) hasExperts() bool {
	spread := func(p tuner.Point) bool { return max(p.Workers.EP, p.Decode.EP) > 1 }
	return s.known.IsMoE(s.Model) || s.known.IsMoE(s.Family) || slices.ContainsFunc(s.Points, spread) ||
		s.flags(engines.Experts)
}

// flags reports whether a flag of the kind is turned on. Variables do not
// count: sites export them for every model alike.
func (s setup) flags(kind engines.RuleKind) bool {
	return slices.ContainsFunc(s.inForce(), func(a Assignment) bool {
		_, marked := s.marks(kind, a)
		return marked && !a.Name.IsVariable() && a.Value != tuner.Off && !SameValue(a.Value, "none")
	})
}
