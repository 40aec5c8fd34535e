package tuner

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Part is a piece of a change. Its condition limits all of it, removals too.
type Part struct {
	When     Condition         `json:"when,omitempty"`
	Set      map[string]string `json:"set,omitempty"`
	Unset    []string          `json:"unset,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	UnsetEnv []string          `json:"unset_env,omitempty"`
}

// Empty reports whether the part does nothing.
func (p Part) Empty() bool { return len(p.Set)+len(p.Unset)+len(p.Env)+len(p.UnsetEnv) == 0 }

// Change returns the part's settings under its condition, which in a change does not limit the removals.
func (p Part) Change() Change {
	return Change{When: p.When, Set: p.Set, Unset: p.Unset, Env: p.Env, UnsetEnv: p.UnsetEnv}
}

func partOf(c Change) Part { return Part{c.When, c.Set, c.Unset, c.Env, c.UnsetEnv} }

// Steps returns all that a change sets and removes, in the order in which it takes effect.
func (c Change) Steps() []Part {
	steps := []Part{partOf(c)}
	if len(c.When) > 0 {
		steps = []Part{{Unset: c.Unset, UnsetEnv: c.UnsetEnv}, {When: c.When, Set: c.Set, Env: c.Env}}
	}
	return slices.DeleteFunc(append(steps, c.Parts...), Part.Empty)
}

// Reaches reports whether a change may alter what a point runs.
func (c Change) Reaches(p Point) bool {
	steps := c.Steps()
	return c.Image != "" || len(c.Rename) > 0 || len(steps) == 0 ||
		slices.ContainsFunc(steps, func(step Part) bool { return step.When.Holds(p) })
}

// Each returns the change with itself, and each of its parts, passed through edit.
func (c Change) Each(edit func(Change) Change) Change {
	var parts []Part
	for _, p := range c.Parts {
		if p = partOf(edit(p.Change())); !p.Empty() {
			parts = append(parts, p)
		}
	}
	c.Parts = nil
	c = edit(c)
	c.Parts = parts
	return c
}

// partsText spells parts on one line, as YAML that a change file may hold.
func partsText(parts ...Part) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(parts) // strings always encode
	return strings.TrimSpace(b.String())
}

// partsBefore returns parts followed by those of next, less the settings that next decides for itself.
func partsBefore(parts []Part, next Change) []Part {
	var all []Part
	for _, p := range parts {
		p.Set, p.Unset = leaving(p.Set, p.Unset, next.Set, next.Unset)
		p.Env, p.UnsetEnv = leaving(p.Env, p.UnsetEnv, next.Env, next.UnsetEnv)
		again := slices.ContainsFunc(next.Parts, func(other Part) bool { return partsText(other) == partsText(p) })
		if !p.Empty() && !again {
			all = append(all, p)
		}
	}
	return append(all, next.Parts...)
}

func leaving(
	set map[string]string, unset []string, nextSet map[string]string, nextUnset []string,
) (map[string]string, []string) {
	named := func(name string) bool {
		_, given := nextSet[name]
		return given || slices.Contains(nextUnset, name)
	}
	set = maps.Clone(set)
	maps.DeleteFunc(set, func(name, _ string) bool { return named(name) })
	return set, slices.DeleteFunc(slices.Clone(unset), named)
}

// Alters reports whether a change that made one recipe of another is to be measured at a point. Where a
// condition tests a field that points lack, the settings tell.
func (c Change) Alters(before, after Recipe, p Point) bool {
	ofRow := func(step Part) bool {
		return slices.ContainsFunc(step.When, func(clause Clause) bool { return clause.Field.OfRow() })
	}
	if c.Image != "" || !slices.ContainsFunc(c.Steps(), ofRow) {
		return c.Reaches(p)
	}
	x, y := before.At(p.ID()), after.At(p.ID())
	return !maps.Equal(x.Args, y.Args) || !maps.Equal(x.Env, y.Env)
}
