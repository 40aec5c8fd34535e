package knobs

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Win is a change that was proved on a recipe.
type Win struct {
	Recipe tuner.Recipe      `json:"recipe"`
	Change tuner.Change      `json:"change"`
	Gain   policies.Fraction `json:"gain"`
	// Merged is set where people made the change, and Gain is a guess.
	Merged bool `json:"merged,omitempty"`
}

// maxHints keeps borrowed ideas from crowding out the catalogue.
const maxHints = 6

// maxMerged leaves room among them for what many siblings use.
const maxMerged = 4

// Hints returns the changes that a search should try first, best first: what
// won on siblings, what was lately merged into them, then settings that siblings use. Each has passed Admit, and
// stays within the recipe's Tune if it has one.
func Hints(r tuner.Recipe, others []tuner.Recipe, wins []Win, k engines.Knowledge) []tuner.Change {
	s := newSetup(r, tuner.Change{}, k)
	var hints []tuner.Change
	take := func(settings ...Assignment) {
		if len(hints) == maxHints {
			return
		}
		if c := s.borrow(settings); !c.Empty() && !slices.ContainsFunc(hints, func(h tuner.Change) bool {
			return h.String() == c.String()
		}) {
			hints = append(hints, c)
		}
	}
	promise := func(w Win) float64 { return kinship(r, w.Recipe) * float64(w.Gain) }
	bestFirst := func(a, b Win) int { return cmp.Compare(promise(b), promise(a)) }
	for _, win := range slices.SortedStableFunc(slices.Values(wins), bestFirst) {
		if promise(win) > 0 && (!win.Merged || len(hints) < maxMerged && s.carriesOver(win)) {
			take(Edits(win.Change)...)
		}
	}
	for _, habit := range s.habits(others) {
		take(habit)
	}
	return hints
}

// habits lists the settings that siblings use, the most used by the nearest first.
func (s setup) habits(others []tuner.Recipe) []Assignment {
	listed := map[engines.Setting]bool{}
	for _, entry := range s.catalogue().Knobs {
		listed[s.identity(entry.Name)] = true
	}
	weights, byTwin := map[Assignment]float64{}, map[Assignment]bool{}
	for _, other := range others {
		if near := kinship(s.Recipe, other); near > 0 && other.Key != s.Key {
			for _, a := range assignments(other.Settings.Args, other.Settings.Env) {
				weights[a] += near
				byTwin[a] = byTwin[a] || near == 1 && sameMode(s.Recipe, other)
			}
		}
	}
	// A flag that is no known knob may be something only that model needs.
	maps.DeleteFunc(weights, func(a Assignment, _ float64) bool {
		return len(s.Tune) == 0 && !listed[s.identity(a.Name)] && (!byTwin[a] || s.uses(a.Name)) ||
			s.holds(a.Name, a.Value, "")
	})
	return slices.SortedFunc(maps.Keys(weights), func(a, b Assignment) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
	})
}

// borrow keeps those of another recipe's settings that this one may try.
func (s setup) borrow(settings []Assignment) tuner.Change {
	var c tuner.Change
	for _, a := range settings {
		// The parts of a draft make sense only together, as the speculation knob has them.
		if len(s.Tune) == 0 && s.describesDraft(a.Name) {
			continue
		}
		next := s.assign(a.Name, a.Value)
		for _, entry := range s.entries(a.Name) {
			if when, valid := s.validity(entry); valid {
				next = s.companions(entry, a.Value).With(next).With(tuner.Change{When: when})
				break
			}
		}
		own := s.assign(a.Name, a.Value).With(tuner.Change{When: next.When})
		if s.inTune(a) && len(s.values(a.Name)) == 1 && Admit(s.Recipe, own, s.known) == nil {
			if len(s.Tune) > 0 {
				next = s.assign(a.Name, a.Value)
			}
			// Settings that each keep the GPUs and the service may not do so together.
			joined := c.With(next).With(tuner.Change{When: tuner.Tightened(c.When, next.When)})
			if kept, err := Keep(s.Recipe, tuner.Change{}, joined, s.known); err == nil {
				c = kept
			}
		}
	}
	return c
}

func (s setup) inTune(a Assignment) bool {
	return len(s.Tune) == 0 || slices.ContainsFunc(s.Tune, func(c tuner.Choice) bool {
		return s.identity(engines.Setting(c.Name)) == s.identity(a.Name) &&
			slices.ContainsFunc(c.Values, func(v string) bool { return SameValue(v, a.Value) })
	})
}

// sameMode reports whether both recipes speculate or neither does, and likewise
// for disaggregation.
func sameMode(a, b tuner.Recipe) bool {
	return len(a.Points) > 0 && len(b.Points) > 0 && a.Points[0].Speculation == b.Points[0].Speculation &&
		a.Points[0].Disaggregated() == b.Points[0].Disaggregated()
}

// kinship says how well one recipe's results should carry over to another:
// 1 for the same engine, model and hardware, and 0 for no sibling at all.
func kinship(a, b tuner.Recipe) float64 {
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

func sameModel(a, b tuner.Recipe) bool {
	return strings.EqualFold(cmp.Or(a.Family, a.Model), cmp.Or(b.Family, b.Model))
}

// likeness is 1 for equal names, and a half for names of one line: those that
// agree up to their first digit, as mi300x and mi355x or Qwen3-8B and Qwen3-32B do.
func likeness(a, b string) float64 {
	switch {
	case strings.EqualFold(a, b):
		return 1
	case lineOf(a) != "" && lineOf(a) == lineOf(b):
		return 0.5
	default:
		return 0
	}
}
