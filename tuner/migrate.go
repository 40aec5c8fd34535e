package tuner

import (
	"fmt"
	"slices"
	"strings"

	"nightjar/policies"
)

// Migrate returns a bump together with the renames and removals that its image
// calls for, and a note on each. Where the image's name does not state its
// release, nothing is migrated until a launch rejects a flag.
func Migrate(r Recipe, c Change, k policies.Knowledge) (Change, []string) {
	if c.Image == "" {
		return c, nil
	}
	before := k.ReleaseOf(r.Engine, r.Image)
	var notes []string
	for _, rename := range k.Catalogues[r.Engine].Renames {
		s := newSetup(r, c, k)
		if reached, _ := s.release.Reached(rename.From); !reached {
			continue
		}
		// A variable that the old image ignored too is not in force, and a flag
		// in its place would be a change of its own.
		if ignored, _ := before.Reached(rename.From); ignored && rename.Old.IsVariable() && rename.New != "" {
			continue
		}
		for _, a := range s.inForce() {
			if s.concerns(rename, a) {
				var note string
				c, note, _ = s.migrate(c, rename, a)
				notes = append(notes, note)
			}
		}
	}
	return c, notes
}

func (s setup) concerns(r policies.Rename, a assignment) bool {
	return policies.MatchesWord([]string{string(s.canonical(r.Old))}, string(s.canonical(a.name))) &&
		(len(r.If) == 0 || policies.MatchesWord(r.If, a.value))
}

// migrate applies one rename to one setting in force. It returns c as it is if
// a change cannot express the result.
func (s setup) migrate(c Change, r policies.Rename, a assignment) (next Change, note string, done bool) {
	to := r.New
	if to == "*" {
		_, below, _ := strings.Cut(string(a.name), ".")
		to = policies.Setting(below)
	}
	aside := ""
	if r.Note != "" {
		aside = " (" + r.Note + ")"
	}
	replaced := s.canonical(to) != s.canonical(a.name)
	taken := replaced && slices.ContainsFunc(s.inForce(), func(b assignment) bool { return s.canonical(b.name) == s.canonical(to) })
	if to == "" || taken || a.value == Off && r.Value != "" {
		return s.without(c, a.name), fmt.Sprintf("dropped %s, which the engine no longer has%s", spoken(a.name), aside), true
	}
	if r.Value == "" && !a.name.IsVariable() && !to.IsVariable() {
		return renamed(c, a.name.Name(), to.Name()), fmt.Sprintf("renamed %s to %s%s", spoken(a.name), spoken(to), aside), true
	}
	value, ok := a.value, true
	if r.Value != "" {
		value, ok = s.evaluate(r.Value, a.value, "")
	}
	sameTP := !slices.ContainsFunc(s.Points, func(p Point) bool { return p.Workers.TP != s.Points[0].Workers.TP })
	if !ok || len(s.values(a.name)) > 1 || len(c.When) > 0 || r.Value.Factors() != nil && !sameTP {
		return c, fmt.Sprintf("%s must become %s, but not alike at every point; edit it by hand", spoken(a.name), spoken(to)), false
	}
	if replaced {
		c = s.without(c, a.name)
	} else {
		to = a.name
	}
	return c.With(assignment{to, value}.change()), fmt.Sprintf("replaced %s with %s %s%s", spoken(a.name), spoken(to), value, aside), true
}

// without returns c with the setting gone, whether c or the recipe brought it.
func (s setup) without(c Change, name policies.Setting) Change {
	c = c.With(removal(name))
	if !slices.ContainsFunc(newSetup(s.Recipe, Change{}, s.known).inForce(), func(a assignment) bool { return a.name == name }) {
		c = c.forgetting(name)
	}
	return c
}

// forgetting returns c without whatever it does to the setting.
func (c Change) forgetting(name policies.Setting) Change {
	c = c.With(removal(name))
	list := &c.Unset
	if name.IsVariable() {
		list = &c.UnsetEnv
	}
	if *list = slices.DeleteFunc(*list, func(n string) bool { return n == name.Name() }); len(*list) == 0 {
		*list = nil
	}
	return c
}

// renamed returns c with a flag under its new name, in the recipe and in c.
func renamed(c Change, from, to string) Change {
	if value, ok := c.Set[from]; ok {
		c = c.forgetting(policies.Setting(from)).With(Change{Set: map[string]string{to: value}})
	}
	return c.With(Change{Rename: map[string]string{from: to}})
}
