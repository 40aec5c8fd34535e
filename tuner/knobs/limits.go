package knobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Keep returns a change of Nightjar's own with the companions that leave
// requests all that they had, on the same GPUs. It returns an input error if
// none can. What was already asked for may keep its losses; it can be empty.
func Keep(r tuner.Recipe, asked, c tuner.Change, k engines.Knowledge) (tuner.Change, error) {
	r = r.Effective()
	if !r.Benchmark && len(newSetup(r, tuner.Change{}, k).losses(newSetup(r, c, k))) > 0 {
		floor := newSetup(r, asked, k)
		for _, l := range floor.losses(newSetup(r, c, k)) {
			c = c.With(floor.makeGood(l.limit, newSetup(r, c, k)))
		}
		if left := floor.losses(newSetup(r, c, k)); len(left) > 0 {
			return c, input.Errorf("%s, which only a benchmark or a person may ask for", left[0].text)
		}
	}
	return c, keepsGPUs(r, c, false, k)
}

// ServiceLosses says, a sentence each, what requests may no longer be in a later version of a recipe.
func ServiceLosses(before, after tuner.Recipe, k engines.Knowledge) []string {
	before, after = before.Effective(), after.Effective()
	pairing := tuner.NewMatch(before, after).Pairing
	before.Points = pairing.Points(tuner.Control)
	paired := map[tuner.PointID]tuner.Settings{}
	for _, pair := range pairing.Pairs {
		paired[pair.Control.ID()] = after.ByPoint[pair.Candidate.ID()]
	}
	after.ByPoint = paired
	if after.Points = before.Points; len(after.Points) == 0 {
		return nil
	}
	var sentences []string
	for _, l := range newSetup(before, tuner.Change{}, k).losses(newSetup(after, tuner.Change{}, k)) {
		sentences = append(sentences, strings.ToUpper(l.text[:1])+l.text[1:]+".")
	}
	return sentences
}

// SameService returns an input error if a later version of a recipe, unless it is a benchmark, takes from requests.
func SameService(before, after tuner.Recipe, k engines.Knowledge) error {
	if losses := ServiceLosses(before, after, k); len(losses) > 0 && !before.Benchmark {
		return input.Errorf("only a benchmark or a person may ask for less service. %s", losses[0])
	}
	return nil
}

// serviceLoss is one way in which a request may be less than it could.
type serviceLoss struct {
	limit engines.Limit
	text  string
}

// losses lists the limits that are lower in after, which has the same points. Each is told at its first point.
func (s setup) losses(after setup) []serviceLoss {
	var found []serviceLoss
	limits := s.known.Limits(s.Engine)
	for i := range s.Points {
		x, y := s.flat(i), after.flat(i)
		if maps.Equal(x, y) {
			continue
		}
		names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(x)),
			maps.Keys(y)))))
		for _, limit := range limits {
			for _, l := range s.matching(limit, names) {
				told := slices.ContainsFunc(found, func(other serviceLoss) bool { return other.limit.Name == l.Name })
				if text := s.lowered(l, x, y); text != "" && !told {
					found = append(found, serviceLoss{l, text})
				}
			}
		}
	}
	return found
}

// matching returns a limit once for each setting that its name stands for.
func (s setup) matching(limit engines.Limit, names []engines.Setting) []engines.Limit {
	limit.Name = s.identity(limit.Name)
	if !strings.Contains(string(limit.Name), "*") {
		return []engines.Limit{limit}
	}
	var all []engines.Limit
	for _, name := range names {
		if engines.MatchesWord([]string{string(limit.Name)}, string(name)) {
			all = append(all, limit)
			all[len(all)-1].Name = name
		}
	}
	return all
}

// flatSettings are the settings that are on at one point, by identity, with
// the keys of JSON values after dots.
type flatSettings map[engines.Setting]string

func (s setup) flat(point int) flatSettings {
	all := flatSettings{}
	var add func(name engines.Setting, value string)
	add = func(name engines.Setting, value string) {
		var object map[string]json.RawMessage
		if !strings.HasPrefix(value, "{") || json.Unmarshal([]byte(value), &object) != nil {
			all[name] = value
		}
		for key, inner := range object {
			add(s.canonical(name+"."+engines.Setting(key)), string(inner))
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.at[point])), maps.Keys(s.catalogue().Variables))
	slices.Sort(names) // a dotted flag comes after the JSON that it edits
	for _, name := range names {
		if value := s.valueAt(point, name); value != "" {
			add(name, value)
		}
	}
	for name, a := range s.at[point] {
		if flag := s.flagLike(name); flag != "" && all[flag] == "" && !math.IsNaN(amount(cmp.Or(a.Value, tuner.Off))) {
			all[flag] = a.Value
		}
	}
	return all
}

func (s setup) lowered(l engines.Limit, before, after flatSettings) string {
	had, has := before[l.Name] != "", after[l.Name] != ""
	switch l.Kind {
	case engines.Removes:
		if has && !had {
			return fmt.Sprintf("with %s, the server no longer takes %s", Spoken(l.Name), l.What)
		}
	case engines.Provides:
		if had && !has {
			return fmt.Sprintf("without %s, the server no longer takes %s", Spoken(l.Name), l.What)
		}
	case engines.Cap, "":
		if from, to := s.ceiling(l, before), s.ceiling(l, after); to.below(from) {
			return fmt.Sprintf("the limit on %s (%s) goes from %s to %s", l.What, Spoken(l.Name), from, to)
		}
	}
	return ""
}

// ceiling is a cap as one request meets it.
type ceiling struct {
	written string
	whole   float64 // infinite if only the model bounds it; NaN if it is no number
	parts   float64
}

func (s setup) ceiling(l engines.Limit, settings flatSettings) ceiling {
	b := ceiling{written: cmp.Or(settings[l.Name], l.Default), whole: math.Inf(1), parts: 1}
	lifted := l.Unless != "" && settings[s.identity(l.Unless)] != ""
	if parts, ok := Numeric(settings[s.identity(l.DividedBy)]); ok && !lifted {
		b.parts = max(parts, 1)
	}
	if b.written != "" && !slices.Contains(l.Unbounded, b.written) && (!lifted || l.DividedBy != "") {
		b.whole = amount(b.written)
	}
	return b
}

// amount reads a count as vLLM does, for which 32k is 32,000 and 32K is 32,768. SGLang writes that as 32Ki.
func amount(text string) float64 {
	text = strings.NewReplacer("Ki", "K", "Mi", "M").Replace(text)
	units := map[byte]float64{'k': 1e3, 'K': 1 << 10, 'm': 1e6, 'M': 1 << 20}
	unit, scaled := units[text[len(text)-1]]
	if scaled {
		text = text[:len(text)-1]
	}
	if n, ok := Numeric(text); ok && n >= 0 {
		return n * max(unit, 1)
	}
	return math.NaN()
}

func (b ceiling) known() bool { return !math.IsNaN(b.whole) && !math.IsInf(b.whole, 1) }

// below reports whether b is lower than from or, where the model's own bound
// or a word such as auto hides that, whether it may be.
func (b ceiling) below(from ceiling) bool {
	switch {
	case b.known() && from.known():
		return math.Floor(b.whole/b.parts) < math.Floor(from.whole/from.parts)
	case math.IsInf(b.whole, 1), b.written == from.written && math.IsNaN(from.whole):
		return b.parts > from.parts
	default:
		return true
	}
}

func (b ceiling) String() string {
	whole := b.written
	switch {
	case b.known():
		return strconv.FormatFloat(math.Floor(b.whole/b.parts), 'f', 0, 64)
	case math.IsInf(b.whole, 1):
		whole = "what the model allows"
	}
	if b.parts > 1 {
		return fmt.Sprintf("1/%g of %s", b.parts, whole)
	}
	return whole
}

// makeGood returns what restores a cap that after cuts into more parts: a
// larger whole or, if the whole is not known, an end to the division.
func (s setup) makeGood(l engines.Limit, after setup) tuner.Change {
	need, divided := 0.0, false
	for i := range s.Points {
		from, to := s.ceiling(l, s.flat(i)), s.ceiling(l, after.flat(i))
		divided = divided || to.parts > from.parts
		need = max(need, to.whole, math.Floor(from.whole/from.parts)*to.parts)
	}
	reached, dated := s.release.Reached(l.Since)
	switch {
	case !divided:
		return tuner.Change{}
	case (ceiling{whole: need}).known():
		return s.assign(l.Name, strconv.FormatFloat(need, 'f', 0, 64))
	case l.Unless == "" || dated && !reached:
		return tuner.Change{}
	case s.uses(l.Unless) || slices.Contains(after.values(l.Unless), tuner.Off) || after.uses("no-"+l.Unless):
		return tuner.Change{} // the switch is off on purpose
	default:
		return s.assign(l.Unless, tuner.On)
	}
}
