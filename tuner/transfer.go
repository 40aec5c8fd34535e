package tuner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"nightjar/policies"
)

// Win is a change that was proved on a recipe.
type Win struct {
	Recipe Recipe            `json:"recipe"`
	Change Change            `json:"change"`
	Gain   policies.Fraction `json:"gain"`
}

// maxHints keeps borrowed ideas from crowding out the catalogue.
const maxHints = 6

// Hints returns the changes that a search should try first, best first: what
// won on siblings, then settings that siblings use. Each has passed Admit, and
// stays within the recipe's Tune if it has one.
func Hints(r Recipe, others []Recipe, wins []Win, k policies.Knowledge) []Change {
	s := newSetup(r, Change{}, k)
	weights, changes := map[string]float64{}, map[string]Change{}
	note := func(c Change, weight float64) {
		if !c.Empty() {
			weights[c.String()] += weight
			changes[c.String()] = c
		}
	}
	for _, win := range wins {
		if near := kinship(r, win.Recipe); near > 0 && win.Gain > 0 {
			// A proof outweighs any number of recipes that merely use a flag.
			note(s.borrow(win.Change.edits()), float64(len(others)+1)*(1+near*float64(win.Gain)))
		}
	}
	for _, other := range others {
		near := kinship(r, other)
		if near == 0 || other.Key == r.Key {
			continue
		}
		for _, a := range assignments(other.Settings.Args, other.Settings.Env) {
			// A flag that is no known knob may be something only that model needs.
			if len(s.entries(a.name)) > 0 || len(r.Tune) > 0 || near == 1 && !s.uses(a.name) && sameMode(r, other) {
				note(s.borrow([]assignment{a}), near)
			}
		}
	}
	keys := slices.Sorted(maps.Keys(weights))
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(weights[b], weights[a]) })
	var hints []Change
	for _, key := range keys[:min(len(keys), maxHints)] {
		hints = append(hints, changes[key])
	}
	return hints
}

// borrow keeps those of another recipe's settings that this one may try.
func (s setup) borrow(settings []assignment) Change {
	var c Change
	for _, a := range settings {
		next := s.assign(a.name, a.value)
		for _, entry := range s.entries(a.name) {
			if when, valid := s.validity(entry); valid {
				next = s.companions(entry, a.value).With(next).With(Change{When: when})
				break
			}
		}
		own := s.assign(a.name, a.value).With(Change{When: next.When})
		if s.inTune(a) && len(s.values(a.name)) == 1 && Admit(s.Recipe, own, s.known) == nil {
			if len(s.Tune) > 0 {
				next = s.assign(a.name, a.value)
			}
			c = c.With(next).With(Change{When: tightened(c.When, next.When)})
		}
	}
	return c
}

func (s setup) inTune(a assignment) bool {
	return len(s.Tune) == 0 || slices.ContainsFunc(s.Tune, func(c Choice) bool {
		return s.identity(policies.Setting(c.Name)) == s.identity(a.name) &&
			slices.ContainsFunc(c.Values, func(v string) bool { return sameValue(v, a.value) })
	})
}

// sameMode reports whether both recipes speculate or neither does, and likewise
// for disaggregation.
func sameMode(a, b Recipe) bool {
	return len(a.Points) > 0 && len(b.Points) > 0 && a.Points[0].Speculation == b.Points[0].Speculation &&
		a.Points[0].Disaggregated() == b.Points[0].Disaggregated()
}

// kinship says how well one recipe's results should carry over to another:
// 1 for the same engine, model and hardware, and 0 for no sibling at all.
func kinship(a, b Recipe) float64 {
	if a.Engine != b.Engine {
		return 0
	}
	model := likeness(cmp.Or(a.Family, a.Model), cmp.Or(b.Family, b.Model))
	hardware := likeness(a.Hardware, b.Hardware)
	if model+hardware < 1 {
		return 0
	}
	return (model + hardware) / 2
}

// likeness is 1 for equal names, and a half for names of one line: those that
// agree up to their first digit, as mi300x and mi355x or Qwen3-8B and Qwen3-32B do.
func likeness(a, b string) float64 {
	line := func(name string) string {
		name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
		if i := strings.IndexAny(name, "0123456789"); i >= 0 {
			return name[:i]
		}
		return name
	}
	switch {
	case strings.EqualFold(a, b):
		return 1
	case line(a) != "" && line(a) == line(b):
		return 0.5
	default:
		return 0
	}
}
