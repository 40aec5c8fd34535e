package tuner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies"
)

// Vet checks a change that a person asked for. It returns an input error for
// what must never be measured, and otherwise what a reviewer should know.
func Vet(r Recipe, c Change, k policies.Knowledge) (cautions []string, err error) {
	s, after := newSetup(r, Change{}, k), newSetup(r, c, k)
	for _, a := range assignments(c.Set, c.Env) {
		if why, bad := s.marks(policies.Forbidden, a); bad && !s.prescribesAcceptance(a.name) {
			return nil, forbidden(a, why)
		}
	}
	for _, a := range c.edits() {
		if err := s.keepsCache(a); err != nil {
			return nil, err
		}
	}
	if err := keepsGPUs(r, c, k); err != nil {
		return nil, err
	}
	for _, a := range assignments(c.Set, c.Env) {
		cautions = append(cautions, s.cautions(a, c.When, after)...)
	}
	cautions = append(cautions, s.randomCautions(after)...)
	return slices.Compact(cautions), nil
}

func (s setup) cautions(a assignment, when Condition, after setup) []string {
	var notes []string
	note := func(format string, args ...any) {
		notes = append(notes, spoken(a.name)+fmt.Sprintf(format, args...))
	}
	why, lossy := s.lossy(a)
	switch {
	case lossy && s.Eval:
		note(" is lossy: %s", why)
	case lossy:
		note(" is lossy, and the recipe has no eval to measure the loss: %s", why)
	}
	entries := s.entries(a.name)
	if len(entries) > 0 && entries[0].Caution != "" {
		note(": %s", entries[0].Caution)
	}
	tuned := slices.ContainsFunc(s.Tune, func(c Choice) bool { return s.identity(policies.Setting(c.Name)) == s.identity(a.name) })
	switch {
	case tuned || lossy:
	case len(entries) == 0:
		note(" is not in the catalogue for %s, so nothing is known of its risks", s.Engine)
	case a.value != Off && !s.suits(entries, when) && !after.suits(entries, when):
		note(": the catalogue does not list it as valid at every point that it reaches")
	}
	return notes
}

// suits reports whether some entry is valid at every point that when picks.
func (s setup) suits(entries []policies.Knob, when Condition) bool {
	return slices.ContainsFunc(entries, func(entry policies.Knob) bool {
		where, valid := s.validity(entry)
		return valid && !slices.ContainsFunc(s.Points, func(p Point) bool { return when.Holds(p) && !where.Holds(p) })
	})
}

var (
	plainName  = regexp.MustCompile(`^\$?[A-Za-z][\w.-]{0,99}$`)
	plainValue = regexp.MustCompile(`^(-\d[\d.]*|\w[\w.,:+-]{0,199})$`)
)

// Admit checks a change that no person asked for, such as an advisor's or a
// sibling's. It is stricter than Vet: it also refuses a new image, a lossy
// value without an eval, a knob whose needs are not met, a setting that is no
// tuning knob, anything but a plain word as a value, and what Keep refuses.
func Admit(r Recipe, c Change, k policies.Knowledge) error {
	if c.Image != "" || len(c.Rename) > 0 {
		return input.Errorf("a suggestion may only set and unset flags and variables")
	}
	if len(c.When) > 0 && (r.Uniform || !slices.ContainsFunc(r.Points, c.When.Holds)) {
		return input.Errorf("the recipe cannot limit a change to %s", c.When)
	}
	s, after := newSetup(r, Change{}, k), newSetup(r, c, k)
	changes := false
	for _, a := range c.edits() {
		if !plainName.MatchString(string(a.name)) || !plainValue.MatchString(a.value) {
			return input.Errorf("%q=%q is not a plain name and value", a.name, a.value)
		}
		if why, fixed := s.marks(policies.Fixed, a); fixed {
			return input.Errorf("%s is not a tuning knob: %s", spoken(a.name), why)
		}
		if err := s.proposable(a); err != nil {
			return err
		}
		// One part of a change may be what makes another valid.
		if entries := s.entries(a.name); len(entries) > 0 && a.value != Off && !s.suits(entries, c.When) && !after.suits(entries, c.When) {
			return input.Errorf("%s is not valid on this recipe", spoken(a.name))
		}
		changes = changes || !slices.Equal(s.values(a.name), after.values(a.name)) && !s.holds(a.name, a.value, "")
	}
	if !changes {
		return input.Errorf("the recipe is like that already")
	}
	_, err := Keep(r, Change{}, c, k)
	return err
}

// proposable refuses a value that Nightjar may not choose by itself.
func (s setup) proposable(a assignment) error {
	if why, bad := s.marks(policies.Forbidden, a); bad {
		return forbidden(a, why)
	}
	if why, stated := s.marks(policies.Topology, a); stated && s.Benchmark {
		return input.Errorf("%s is not a tuning knob of a benchmark: %s", spoken(a.name), why)
	}
	if why, lossy := s.lossy(a); lossy && !s.Eval {
		return input.Errorf("%s=%s is lossy (%s); give the recipe an eval", spoken(a.name), a.value, why)
	}
	if err := s.keepsSpeculation(a); err != nil {
		return err
	}
	return s.keepsCache(a)
}

func forbidden(a assignment, why string) error {
	return input.Errorf("%s games the benchmark: %s; leave it out", spoken(a.name), why)
}

// keepsCache refuses to turn a prefix cache off on the evidence of random
// prompts, which never hit it, unless the benchmark is all the recipe is for.
func (s setup) keepsCache(a assignment) error {
	random := slices.ContainsFunc(s.Points, func(p Point) bool { return p.Dataset == "" && !strings.Contains(p.Shape, "prefix") })
	if why, off := s.marks(policies.CacheOff, a); off && random && !s.Benchmark {
		return input.Errorf("%s: %s, which random prompts cannot justify; give every workload a dataset or a shared prefix", spoken(a.name), why)
	}
	return nil
}

func (s setup) marks(kind policies.RuleKind, a assignment) (string, bool) {
	return s.known.Marks(kind, s.Engine, a.name, a.value)
}

func (s setup) lossy(a assignment) (string, bool) {
	if a.value == Off {
		return "", false
	}
	if why, ok := s.marks(policies.Lossy, a); ok {
		return why, true
	}
	for _, entry := range s.entries(a.name) {
		if entry.Risk == policies.LossyRisk && slices.Contains(entry.Values, policies.Formula(a.value)) {
			return "it " + entry.Why, true
		}
	}
	return "", false
}

// TouchesNumerics reports whether a change may alter the model's answers. A new
// image may, and so may any setting that is not among the catalogue's knobs.
func TouchesNumerics(r Recipe, c Change, k policies.Knowledge) bool {
	s := newSetup(r, Change{}, k)
	return c.Image != "" || len(c.Rename) > 0 || slices.ContainsFunc(c.edits(), func(a assignment) bool {
		_, lossy := s.lossy(a)
		_, kernels := s.marks(policies.Numerics, a)
		entries := s.entries(a.name)
		return lossy || kernels || len(entries) == 0 || slices.ContainsFunc(entries, func(e policies.Knob) bool {
			return e.Risk == policies.NumericsRisk || e.Risk == policies.LossyRisk
		})
	})
}
