// Package knobs reads a recipe through what is known of its engine: what may be
// varied, which changes are allowed, how flags move to a new image, and how a
// failed launch can be repaired.
package knobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Knob is one setting that a search may vary on one recipe.
type Knob struct {
	Name engines.Setting `json:"name"` // as the recipe spells it
	// Current is the value in force: empty if it is unknown or differs by point.
	Current string   `json:"current,omitempty"`
	Options []Option `json:"options"` // the alternatives to Current
	// When limits the knob to the points at which it is valid.
	When      tuner.Condition   `json:"when,omitempty"`
	Conflicts []engines.Setting `json:"conflicts,omitempty"` // knobs that it cannot be turned on with
	// Promise is the catalogue's guess at the gain. It is zero for a knob that
	// the recipe itself names.
	Promise policies.Fraction `json:"promise,omitempty"`
	Why     string            `json:"why,omitempty"`
	Caution string            `json:"caution,omitempty"`
}

// Option is one value of a knob, with the change that puts it in force.
type Option struct {
	Value  string       `json:"value"`
	Change tuner.Change `json:"change"`
}

// UsualPromise stands in for a guess that a catalogue does not make.
const UsualPromise policies.Fraction = 0.02

// Of returns what may be searched on a recipe, the most promising first:
// the values of its Tune or, without one, the catalogue's that are valid for it.
// Any of its peers may name a draft for its model.
func Of(r tuner.Recipe, k engines.Knowledge, peers ...tuner.Recipe) []Knob {
	s := newSetup(r, tuner.Change{}, k)
	var knobs []Knob
	for _, choice := range r.Tune {
		knobs = Merge(knobs, s.tunedKnob(choice))
	}
	if len(r.Tune) == 0 {
		knobs = Merge(knobs, s.speculationKnob(peers))
		for _, entry := range s.catalogue().Knobs {
			knobs = Merge(knobs, s.listedKnob(entry))
		}
	}
	slices.SortStableFunc(knobs, func(a, b Knob) int { return cmp.Compare(b.Promise, a.Promise) })
	return knobs
}

// OnlyChange returns the one change that the knobs allow, if there is just
// one. It needs a proof but no search.
func OnlyChange(knobs []Knob) (tuner.Change, bool) {
	if len(knobs) != 1 || len(knobs[0].Options) != 1 {
		return tuner.Change{}, false
	}
	return knobs[0].Options[0].Change.With(tuner.Change{When: knobs[0].When}), true
}

// Merge adds a knob's options to the list, under an earlier knob of the
// same name if there is one.
func Merge(knobs []Knob, knob Knob) []Knob {
	for _, option := range knob.Options {
		i := slices.IndexFunc(knobs, func(k Knob) bool { return k.Name == knob.Name })
		if i < 0 {
			i = len(knobs)
			knobs = append(knobs, knob)
			knobs[i].Options = nil
		}
		if !slices.ContainsFunc(knobs[i].Options, func(o Option) bool { return SameValue(o.Value, option.Value) }) {
			knobs[i].Options = append(slices.Clip(knobs[i].Options), option)
		}
	}
	return knobs
}

// entries returns the catalogue's entries for a setting.
func (s setup) entries(name engines.Setting) []engines.Knob {
	id := s.identity(name)
	return list.Filter(s.catalogue().Knobs, func(e engines.Knob) bool { return s.identity(e.Name) == id })
}

// current returns a setting's one value, or assumed where no point has it.
func (s setup) current(name engines.Setting, assumed string) string {
	if values := s.values(name); len(values) == 1 {
		return cmp.Or(values[0], assumed)
	}
	return ""
}

// holds reports whether every point has the setting at the value already.
func (s setup) holds(name engines.Setting, value, assumed string) bool {
	if value == tuner.Off && assumed == "" && s.offWhenAbsent(name) {
		assumed = tuner.Off
	}
	return SameValue(s.current(name, assumed), value)
}

// tunedKnob takes the recipe's word that its values are valid. It still leaves
// out those that may never be proposed.
func (s setup) tunedKnob(choice tuner.Choice) Knob {
	name := s.spelling(engines.Setting(choice.Name))
	knob := Knob{Name: name, Current: s.current(name, ""), Why: "the recipe lists it under tune"}
	for _, entry := range s.entries(name) {
		knob.Caution = entry.Caution
	}
	for _, value := range choice.Values {
		if option, err := s.option(name, value, tuner.Change{}); err == nil && !s.holds(name, value, "") {
			knob.Options = append(knob.Options, option)
		}
	}
	return knob
}

// Withheld says which values of a recipe's Tune are never tried, and why.
func Withheld(r tuner.Recipe, k engines.Knowledge) []string {
	s := newSetup(r, tuner.Change{}, k)
	var notes []string
	for _, choice := range r.Tune {
		name := s.spelling(engines.Setting(choice.Name))
		for _, value := range choice.Values {
			if _, err := s.option(name, value, tuner.Change{}); err != nil && !s.holds(name, value, "") {
				notes = append(notes, fmt.Sprintf("%s %s is left out: %v", Spoken(name), value, err))
			}
		}
	}
	return notes
}

// option makes a knob's value into a change that may be proposed. With holds
// the catalogue's companions, and the condition under which the knob is valid.
func (s setup) option(name engines.Setting, value string, with tuner.Change) (Option, error) {
	if err := s.proposable(Assignment{name, value}); err != nil {
		return Option{}, err
	}
	c, err := Keep(s.Recipe, tuner.Change{}, with.With(s.assign(name, value)), s.known)
	c.When = nil
	return Option{value, c}, err
}

func (s setup) listedKnob(entry engines.Knob) Knob {
	when, valid := s.validity(entry)
	if !valid {
		return Knob{}
	}
	name := s.spelling(entry.Name)
	knob := Knob{
		Name: name, Current: s.current(name, entry.Default), When: when,
		Promise: cmp.Or(entry.Gain, UsualPromise), Why: entry.Why, Caution: entry.Caution,
	}
	for _, other := range entry.Conflicts {
		knob.Conflicts = append(knob.Conflicts, s.spelling(other))
	}
	// A recipe that sets a value for each point has done what a formula would.
	varies := len(s.values(name)) > 1
	for _, formula := range entry.Values {
		value, ok := s.evaluate(formula, knob.Current, "")
		written := cmp.Or(s.following(formula), value)
		if !ok || varies && formula.Factors() != nil || s.holds(name, written, entry.Default) {
			continue
		}
		if option, err := s.option(name, written, s.companions(entry, value).With(tuner.Change{When: when})); err == nil {
			knob.Options = append(knob.Options, option)
		}
	}
	return knob
}

// companions returns the settings that must move with a knob.
func (s setup) companions(entry engines.Knob, value string) tuner.Change {
	var c tuner.Change
	for _, name := range slices.Sorted(maps.Keys(entry.With)) {
		if v, ok := s.evaluate(entry.With[name], "", value); ok && !s.holds(name, v, "") {
			c = c.With(s.assign(name, v))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entry.Raises)) {
		v, ok := s.evaluate(entry.Raises[name], "", value)
		least, _ := Numeric(v)
		if now, _ := Numeric(s.current(name, "")); ok && now > 0 && now < least {
			c = c.With(s.assign(name, v))
		}
	}
	return c
}
