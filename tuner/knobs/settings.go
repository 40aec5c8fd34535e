package knobs

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Assignment is one setting with its value.
type Assignment struct {
	Name  engines.Setting
	Value string
}

func assignments(args, env map[string]string) []Assignment {
	var all []Assignment
	for _, name := range slices.Sorted(maps.Keys(args)) {
		all = append(all, Assignment{engines.Setting(name), args[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		all = append(all, Assignment{engines.Variable(name), env[name]})
	}
	return all
}

// Edits lists what a change sets, and what it removes with the value Off.
func Edits(c tuner.Change) []Assignment {
	all := given(c)
	for _, step := range c.Steps() {
		all = append(all, removed(step)...)
	}
	return all
}

// given lists what a change sets, at any point.
func given(c tuner.Change) []Assignment {
	var all []Assignment
	for _, step := range c.Steps() {
		all = append(all, assignments(step.Set, step.Env)...)
	}
	return all
}

func removed(step tuner.Part) []Assignment {
	var all []Assignment
	for _, name := range step.Unset {
		all = append(all, Assignment{engines.Setting(name), tuner.Off})
	}
	for _, name := range step.UnsetEnv {
		all = append(all, Assignment{engines.Variable(name), tuner.Off})
	}
	return all
}

// Change returns the change that makes the assignment.
func (a Assignment) Change() tuner.Change {
	if a.Name.IsVariable() {
		return tuner.Change{Env: map[string]string{a.Name.Name(): a.Value}}
	}
	return tuner.Change{Set: map[string]string{a.Name.Name(): a.Value}}
}

// Removal returns the change that takes a setting away.
func Removal(name engines.Setting) tuner.Change {
	if name.IsVariable() {
		return tuner.Change{UnsetEnv: []string{name.Name()}}
	}
	return tuner.Change{Unset: []string{name.Name()}}
}

// Spoken writes a setting as a reader knows it.
func Spoken(name engines.Setting) string {
	if name.IsVariable() {
		return name.Name()
	}
	return "--" + name.Name()
}

// SameValue reports whether two spellings mean one value, as 0.9 and 0.90 do.
func SameValue(a, b string) bool {
	x, xok := Numeric(a)
	y, yok := Numeric(b)
	return strings.EqualFold(a, b) || xok && yok && x == y
}

// Numeric reads a value that is a finite number.
func Numeric(value string) (float64, bool) {
	v, err := strconv.ParseFloat(value, 64)
	return v, err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
}

// setup is a recipe, perhaps with a change applied, seen through what is
// known of its engine. It finds a setting under any of its spellings.
type setup struct {
	tuner.Recipe
	known   engines.Knowledge
	release engines.Release
	at      []map[engines.Setting]Assignment // for each point, by identity
}

func newSetup(r tuner.Recipe, c tuner.Change, k engines.Knowledge) setup {
	if c.Image != "" {
		r.Image = c.Image
	}
	if len(r.Points) == 0 {
		r.Points = []tuner.Point{{}}
	}
	s := setup{Recipe: r, known: k, release: k.ReleaseOf(r.Engine, r.Image)}
	for _, p := range r.Points {
		in := r.At(p.ID())
		held := map[engines.Setting]Assignment{}
		for _, a := range assignments(in.Args, in.Env) {
			if to, ok := c.Rename[string(a.Name)]; ok {
				a.Name = engines.Setting(to)
			}
			held[s.identity(a.Name)] = a
		}
		for _, step := range c.Steps() {
			if step.When.Holds(p) {
				s.apply(step, p, held)
			}
		}
		s.at = append(s.at, held)
	}
	return s
}

// apply makes one step of a change to what a point holds.
func (s setup) apply(step tuner.Part, p tuner.Point, held map[engines.Setting]Assignment) {
	for _, a := range removed(step) {
		if s.canonical(held[s.identity(a.Name)].Name) == s.canonical(a.Name) {
			delete(held, s.identity(a.Name))
		}
	}
	for _, a := range assignments(step.Set, step.Env) {
		if value, err := tuner.ValueAt(a.Value, p); err == nil { // otherwise the edit is refused
			a.Value = value
		}
		held[s.identity(a.Name)] = a
	}
}

func (s setup) catalogue() engines.Catalogue { return s.known.Catalogues[s.Engine] }

func (s setup) canonical(name engines.Setting) engines.Setting {
	return s.known.Canonical(s.Engine, name)
}

func (s setup) identity(name engines.Setting) engines.Setting {
	return s.known.Identity(s.Engine, name)
}

// flagLike returns the flag that a variable is named after, as $MAX_MODEL_LEN is, or "".
func (s setup) flagLike(variable engines.Setting) engines.Setting {
	if !variable.IsVariable() || len(variable.Name()) < 2 {
		return ""
	}
	return s.identity(engines.Setting(strings.ToLower(variable.Name())))
}

// spelling returns the name under which to edit a setting: the recipe's own if
// it has one, or else the one that its image knows.
func (s setup) spelling(name engines.Setting) engines.Setting {
	id := s.identity(name)
	for _, held := range s.at {
		if a, ok := held[id]; ok {
			return a.Name
		}
	}
	for _, r := range s.catalogue().Renames {
		if !r.Respells() || s.canonical(r.New) != id {
			continue
		}
		if reached, known := s.release.Reached(r.From); known && !reached {
			return r.Old
		}
	}
	if name.IsVariable() {
		return name
	}
	return engines.Setting(strings.TrimLeft(string(name), "-"))
}

// values returns a setting's distinct values over the points; "" stands for
// points that lack it.
func (s setup) values(name engines.Setting) []string {
	id := s.identity(name)
	var values []string
	for i := range s.at {
		if a, _ := s.heldAs(i, id); !slices.Contains(values, a.Value) {
			values = append(values, a.Value)
		}
	}
	return values
}

// held returns a setting as a point has it: as a flag, or as a key of a flag's JSON.
func (s setup) held(point int, name engines.Setting) (Assignment, bool) {
	return s.heldAs(point, s.identity(name))
}

func (s setup) heldAs(point int, id engines.Setting) (Assignment, bool) {
	a, ok := s.at[point][id]
	head, rest, dotted := strings.Cut(string(id), ".")
	if ok || !dotted {
		return a, ok
	}
	for _, key := range keysOf(s.at[point][engines.Setting(head)]) {
		if _, own, _ := strings.Cut(string(key.Name), "."); strings.ReplaceAll(own, "_", "-") == rest {
			return key, true
		}
	}
	return a, false
}

// valueAt returns a setting's value at one point, from the flag or else from the
// variable that stands in for it. It is empty for one that is absent or off.
func (s setup) valueAt(point int, name engines.Setting) string {
	held := s.at[point]
	id := s.identity(name)
	value := held[id].Value
	if opposite := held["no-"+id].Value; opposite == tuner.On {
		return ""
	}
	if value == "" || value == tuner.Off {
		value = held[s.catalogue().Variables[id]].Value
		if (value == "0" || value == "off") && s.isSwitch(id) {
			return ""
		}
	}
	if strings.EqualFold(value, tuner.Off) {
		return ""
	}
	return strings.TrimSpace(value)
}

// isSwitch reports whether the catalogue knows a setting to take no value.
func (s setup) isSwitch(name engines.Setting) bool {
	return slices.ContainsFunc(s.entries(name), func(e engines.Knob) bool {
		return slices.Contains(e.Values, tuner.On)
	})
}

// uses reports whether any point has the setting turned on.
func (s setup) uses(name engines.Setting) bool {
	return slices.ContainsFunc(s.values(name), func(v string) bool { return v != "" && v != tuner.Off })
}

// inForce lists every setting that some point has, once.
func (s setup) inForce() []Assignment {
	all := map[engines.Setting]Assignment{}
	for _, held := range s.at {
		for _, a := range held {
			all[a.Name] = a
		}
	}
	var list []Assignment
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, all[name])
	}
	return list
}

// offWhenAbsent reports whether leaving a switch out turns it off.
func (s setup) offWhenAbsent(name engines.Setting) bool {
	_, _, onByDefault := s.Engine.TurnOff(string(name))
	return !onByDefault && !s.catalogue().Keyed
}

// assign returns the change that gives a setting a value. A command-line
// switch that is off by default is turned off by taking it away.
func (s setup) assign(name engines.Setting, value string) tuner.Change {
	name = s.spelling(name)
	isFlag := !name.IsVariable() && !strings.Contains(string(name), ".")
	if value == tuner.Off && isFlag && s.offWhenAbsent(name) && s.Benchmark {
		return Removal(name)
	}
	return Assignment{name, value}.Change()
}

// evaluate works out a formula, to a whole number. It fails if the recipe
// lacks a quantity, as one with only open-loop points lacks a concurrency.
func (s setup) evaluate(f engines.Formula, current, proposed string) (string, bool) {
	factors := f.Factors()
	if factors == nil {
		return string(f), true
	}
	quantities := map[engines.Quantity]float64{}
	quantities[engines.Current], _ = Numeric(current)
	quantities[engines.Proposed], _ = Numeric(proposed)
	for _, p := range s.Points {
		for q, v := range map[engines.Quantity]int{
			engines.Concurrency: p.Conc, engines.InputLength: p.ISL, engines.Sequence: p.ISL + p.OSL,
			engines.TensorSize: p.Workers.TP,
		} {
			quantities[q] = max(quantities[q], float64(v))
		}
	}
	product := 1.0
	for _, factor := range factors {
		v, err := input.Number(factor)
		if err != nil {
			v = quantities[engines.Quantity(factor)]
		}
		product *= v
	}
	return strconv.FormatFloat(math.Floor(product), 'f', 0, 64), product >= 1
}
