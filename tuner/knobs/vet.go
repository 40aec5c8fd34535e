package knobs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Vet checks a change that a person asked for. It returns an input error for
// what must never be measured, and otherwise what a reviewer should know.
func Vet(r tuner.Recipe, c tuner.Change, k engines.Knowledge) (cautions []string, err error) {
	if err := cmp.Or(c.CheckSecrets(), c.CheckValues()); err != nil {
		return nil, err
	}
	s, after := newSetup(r, tuner.Change{}, k), newSetup(r, c, k)
	if err := s.permits(c); err != nil {
		return nil, err
	}
	for _, a := range Edits(c) {
		if err := s.keepsCache(a); err != nil {
			return nil, err
		}
		if why, other := s.marks(engines.Weights, a); other && !s.Eval {
			return nil, input.Errorf("%s: %s, and speed alone proves nothing of that; give the recipe an eval",
				Spoken(a.Name), why)
		}
	}
	if err := keepsGPUs(r, c, r.Resizable && len(c.When)+len(c.Parts) == 0, k); err != nil {
		return nil, err
	}
	for _, step := range c.Steps() {
		for _, a := range assignments(step.Set, step.Env) {
			cautions = append(cautions, s.cautions(a, step.When, after)...)
		}
	}
	cautions = append(cautions, s.randomCautions(after)...)
	return slices.Compact(cautions), nil
}

func (s setup) cautions(a Assignment, when tuner.Condition, after setup) []string {
	var notes []string
	note := func(format string, args ...any) {
		notes = append(notes, Spoken(a.Name)+fmt.Sprintf(format, args...))
	}
	why, lossy := s.lossy(a)
	switch {
	case lossy && s.Eval:
		note(" is lossy: %s", why)
	case lossy:
		note(" is lossy, and the recipe has no eval to measure the loss: %s", why)
	}
	entries := s.entries(a.Name)
	if len(entries) > 0 && entries[0].Caution != "" {
		note(": %s", entries[0].Caution)
	}
	tuned := slices.ContainsFunc(s.Tune, func(c tuner.Choice) bool {
		return s.identity(engines.Setting(c.Name)) == s.identity(a.Name)
	})
	switch {
	case tuned || lossy || s.describesDraft(a.Name):
	case len(entries) == 0:
		note(" is not in the catalogue for %s, so nothing is known of its risks", s.Engine)
	case a.Value != tuner.Off && !s.suits(entries, when) && !after.suits(entries, when):
		note(": the catalogue does not list it as valid at every point that it reaches")
	}
	return notes
}

// suits reports whether some entry is valid at every point that when picks.
func (s setup) suits(entries []engines.Knob, when tuner.Condition) bool {
	return slices.ContainsFunc(entries, func(entry engines.Knob) bool {
		where, valid := s.validity(entry)
		return valid && !slices.ContainsFunc(s.Points, func(p tuner.Point) bool {
			return when.Holds(p) && !where.Holds(p)
		})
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
func Admit(r tuner.Recipe, c tuner.Change, k engines.Knowledge) error {
	if c.Image != "" || len(c.Rename)+len(c.Parts) > 0 {
		return input.Errorf("a suggestion may only set and unset flags and variables")
	}
	if len(c.When) > 0 && (r.Uniform || !slices.ContainsFunc(r.Points, c.When.Holds)) {
		return input.Errorf("the recipe cannot limit a change to %s", c.When)
	}
	s, after := newSetup(r, tuner.Change{}, k), newSetup(r, c, k)
	changes := false
	for _, a := range Edits(c) {
		if !plainName.MatchString(string(a.Name)) || !plainValue.MatchString(a.Value) && !s.mayFollow(a.Value) {
			return input.Errorf("%q=%q is not a plain name and value", a.Name, a.Value)
		}
		if why, fixed := s.marks(engines.Fixed, a); fixed {
			return input.Errorf("%s is not a tuning knob: %s", Spoken(a.Name), why)
		}
		if err := s.proposable(a); err != nil {
			return err
		}
		// One part of a change may be what makes another valid.
		if entries := s.entries(a.Name); len(entries) > 0 && a.Value != tuner.Off && !s.suits(entries, c.When) &&
			!after.suits(entries, c.When) {
			return input.Errorf("%s is not valid on this recipe", Spoken(a.Name))
		}
		changes = changes || !slices.Equal(s.values(a.Name), after.values(a.Name)) && !s.holds(a.Name, a.Value, "")
	}
	if !changes {
		return input.Errorf("the recipe is like that already")
	}
	_, err := Keep(r, tuner.Change{}, c, k)
	return err
}

// proposable refuses a value that Nightjar may not choose by itself.
func (s setup) proposable(a Assignment) error {
	if why, bad := s.marks(engines.Forbidden, a); bad {
		return forbidden(a, why)
	}
	if why, stated := s.marks(engines.Topology, a); stated && s.Benchmark {
		return input.Errorf("%s is not a tuning knob of a benchmark: %s", Spoken(a.Name), why)
	}
	if why, lossy := s.lossy(a); lossy && !s.Eval {
		return input.Errorf("%s=%s is lossy (%s); give the recipe an eval", Spoken(a.Name), a.Value, why)
	}
	if err := s.keepsSpeculation(a); err != nil {
		return err
	}
	return s.keepsCache(a)
}

// permits refuses a change that gives a forbidden setting.
func (s setup) permits(c tuner.Change) error {
	for _, a := range given(c) {
		if why, bad := s.marks(engines.Forbidden, a); bad && !s.prescribesAcceptance(a) {
			return forbidden(a, why)
		}
	}
	return nil
}

func forbidden(a Assignment, why string) error {
	return input.Errorf("%s games the benchmark: %s; leave it out", Spoken(a.Name), why)
}

// keepsCache refuses to turn a prefix cache off on the evidence of random
// prompts, which never hit it, unless the benchmark is all the recipe is for.
// Agentic traffic always keeps it.
func (s setup) keepsCache(a Assignment) error {
	random := slices.ContainsFunc(s.Points, func(p tuner.Point) bool {
		return p.Dataset == "" && !strings.Contains(p.Shape, "prefix")
	})
	why, off := s.marks(engines.CacheOff, a)
	if off && s.Agentic() {
		return input.Errorf("%s: %s, and agentic traffic sends its whole history again at every turn; leave it out",
			Spoken(a.Name), why)
	}
	if off && random && !s.Benchmark {
		return input.Errorf("%s: %s, which random prompts cannot justify; "+
			"give every workload a dataset or a shared prefix", Spoken(a.Name), why)
	}
	return nil
}

func (s setup) marks(kind engines.RuleKind, a Assignment) (string, bool) {
	return s.known.Marks(kind, s.Engine, a.Name, a.Value)
}

func (s setup) lossy(a Assignment) (string, bool) {
	if a.Value == tuner.Off {
		return "", false
	}
	for _, kind := range []engines.RuleKind{engines.Lossy, engines.Weights} {
		if why, ok := s.marks(kind, a); ok {
			return why, true
		}
	}
	for _, entry := range s.entries(a.Name) {
		if entry.Risk == engines.LossyRisk && slices.Contains(entry.Values, engines.Formula(a.Value)) {
			return "it " + entry.Why, true
		}
	}
	return "", false
}

// TouchesNumerics reports whether a change may alter the model's answers. A new
// image may, and so may any setting that is not among the catalogue's knobs.
func TouchesNumerics(r tuner.Recipe, c tuner.Change, k engines.Knowledge) bool {
	s := newSetup(r, tuner.Change{}, k)
	return c.Image != "" || len(c.Rename) > 0 || slices.ContainsFunc(Edits(c), func(a Assignment) bool {
		_, lossy := s.lossy(a)
		_, kernels := s.marks(engines.Numerics, a)
		entries := s.entries(a.Name)
		return lossy || kernels || len(entries) == 0 || slices.ContainsFunc(entries, func(e engines.Knob) bool {
			return e.Risk == engines.NumericsRisk || e.Risk == engines.LossyRisk
		})
	})
}
