package tuner

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies"
)

// assignment is one setting with its value.
type assignment struct {
	name  policies.Setting
	value string
}

func assignments(args, env map[string]string) []assignment {
	var all []assignment
	for _, name := range slices.Sorted(maps.Keys(args)) {
		all = append(all, assignment{policies.Setting(name), args[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		all = append(all, assignment{policies.Variable(name), env[name]})
	}
	return all
}

// edits lists what a change sets, and what it removes with the value Off.
func (c Change) edits() []assignment {
	all := assignments(c.Set, c.Env)
	for _, name := range c.Unset {
		all = append(all, assignment{policies.Setting(name), Off})
	}
	for _, name := range c.UnsetEnv {
		all = append(all, assignment{policies.Variable(name), Off})
	}
	return all
}

func (a assignment) change() Change {
	if a.name.IsVariable() {
		return Change{Env: map[string]string{a.name.Name(): a.value}}
	}
	return Change{Set: map[string]string{a.name.Name(): a.value}}
}

func removal(name policies.Setting) Change {
	if name.IsVariable() {
		return Change{UnsetEnv: []string{name.Name()}}
	}
	return Change{Unset: []string{name.Name()}}
}

// spoken writes a setting as a reader knows it.
func spoken(name policies.Setting) string {
	if name.IsVariable() {
		return name.Name()
	}
	return "--" + name.Name()
}

// sameValue reports whether two spellings mean one value, as 0.9 and 0.90 do.
func sameValue(a, b string) bool {
	x, xok := numeric(a)
	y, yok := numeric(b)
	return strings.EqualFold(a, b) || xok && yok && x == y
}

func numeric(value string) (float64, bool) {
	v, err := strconv.ParseFloat(value, 64)
	return v, err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
}

// setup is a recipe, perhaps with a change applied, seen through what is
// known of its engine. It finds a setting under any of its spellings.
type setup struct {
	Recipe
	known   policies.Knowledge
	release policies.Release
	at      []map[policies.Setting]assignment // for each point, by identity
}

func newSetup(r Recipe, c Change, k policies.Knowledge) setup {
	if c.Image != "" {
		r.Image = c.Image
	}
	if len(r.Points) == 0 {
		r.Points = []Point{{}}
	}
	s := setup{Recipe: r, known: k, release: k.ReleaseOf(r.Engine, r.Image)}
	for _, p := range r.Points {
		in := r.At(p.ID())
		held := map[policies.Setting]assignment{}
		for _, a := range assignments(in.Args, in.Env) {
			if to, ok := c.Rename[string(a.name)]; ok {
				a.name = policies.Setting(to)
			}
			held[s.identity(a.name)] = a
		}
		for _, a := range (Change{Unset: c.Unset, UnsetEnv: c.UnsetEnv}).edits() {
			if s.canonical(held[s.identity(a.name)].name) == s.canonical(a.name) {
				delete(held, s.identity(a.name))
			}
		}
		if c.When.Holds(p) {
			for _, a := range assignments(c.Set, c.Env) {
				held[s.identity(a.name)] = a
			}
		}
		s.at = append(s.at, held)
	}
	return s
}

func (s setup) catalogue() policies.Catalogue { return s.known.Catalogues[s.Engine] }

func (s setup) canonical(name policies.Setting) policies.Setting {
	return s.known.Canonical(s.Engine, name)
}

// respelled reports whether a rename gives a flag a new name and nothing more.
func respelled(r policies.Rename) bool {
	return r.New != "" && r.New != "*" && r.Value == "" && !r.Old.IsVariable() && !r.New.IsVariable()
}

// identity is the same for every spelling of a setting, former names included.
func (s setup) identity(name policies.Setting) policies.Setting {
	name = s.canonical(name)
	for _, r := range s.catalogue().Renames {
		if respelled(r) && s.canonical(r.Old) == name {
			return s.canonical(r.New)
		}
	}
	return name
}

// spelling returns the name under which to edit a setting: the recipe's own if
// it has one, or else the one that its image knows.
func (s setup) spelling(name policies.Setting) policies.Setting {
	id := s.identity(name)
	for _, held := range s.at {
		if a, ok := held[id]; ok {
			return a.name
		}
	}
	for _, r := range s.catalogue().Renames {
		if reached, known := s.release.Reached(r.From); known && !reached && respelled(r) && s.canonical(r.New) == id {
			return r.Old
		}
	}
	if name.IsVariable() {
		return name
	}
	return policies.Setting(strings.TrimLeft(string(name), "-"))
}

// values returns a setting's distinct values over the points; "" stands for
// points that lack it.
func (s setup) values(name policies.Setting) []string {
	id := s.identity(name)
	var values []string
	for _, held := range s.at {
		if value := held[id].value; !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// valueAt returns a setting's value at one point, from the flag or else from the
// variable that stands in for it. It is empty for one that is absent or off.
func (s setup) valueAt(point int, name policies.Setting) string {
	held := s.at[point]
	id := s.identity(name)
	value := held[id].value
	if opposite := held["no-"+id].value; opposite == On {
		return ""
	}
	if value == "" || value == Off {
		value = held[s.catalogue().Variables[id]].value
		if (value == "0" || value == "off") && s.isSwitch(id) {
			return ""
		}
	}
	if strings.EqualFold(value, Off) {
		return ""
	}
	return strings.TrimSpace(value)
}

// isSwitch reports whether the catalogue knows a setting to take no value.
func (s setup) isSwitch(name policies.Setting) bool {
	return slices.ContainsFunc(s.entries(name), func(e policies.Knob) bool { return slices.Contains(e.Values, On) })
}

// uses reports whether any point has the setting turned on.
func (s setup) uses(name policies.Setting) bool {
	return slices.ContainsFunc(s.values(name), func(v string) bool { return v != "" && v != Off })
}

// inForce lists every setting that some point has, once.
func (s setup) inForce() []assignment {
	all := map[policies.Setting]assignment{}
	for _, held := range s.at {
		for _, a := range held {
			all[a.name] = a
		}
	}
	var list []assignment
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, all[name])
	}
	return list
}

// offWhenAbsent reports whether leaving a switch out turns it off.
func (s setup) offWhenAbsent(name policies.Setting) bool {
	_, _, onByDefault := s.Engine.TurnOff(string(name))
	return !onByDefault && !s.catalogue().Keyed
}

// assign returns the change that gives a setting a value. A command-line
// switch that is off by default is turned off by taking it away.
func (s setup) assign(name policies.Setting, value string) Change {
	name = s.spelling(name)
	if value == Off && !name.IsVariable() && s.offWhenAbsent(name) && s.Benchmark {
		return removal(name)
	}
	return assignment{name, value}.change()
}

// evaluate works out a formula, to a whole number. It fails if the recipe
// lacks a quantity, as one with only open-loop points lacks a concurrency.
func (s setup) evaluate(f policies.Formula, current, proposed string) (string, bool) {
	factors := f.Factors()
	if factors == nil {
		return string(f), true
	}
	quantities := map[policies.Quantity]float64{}
	quantities[policies.Current], _ = numeric(current)
	quantities[policies.Proposed], _ = numeric(proposed)
	for _, p := range s.Points {
		for q, v := range map[policies.Quantity]int{
			policies.Concurrency: p.Conc, policies.InputLength: p.ISL, policies.Sequence: p.ISL + p.OSL, policies.TensorSize: p.Workers.TP,
		} {
			quantities[q] = max(quantities[q], float64(v))
		}
	}
	product := 1.0
	for _, factor := range factors {
		v, err := input.Number(factor)
		if err != nil {
			v = quantities[policies.Quantity(factor)]
		}
		product *= v
	}
	return strconv.FormatFloat(math.Floor(product), 'f', 0, 64), product >= 1
}
