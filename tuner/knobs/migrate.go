package knobs

import (
	"fmt"
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Migrate returns a bump together with the renames and removals that its image
// calls for, and a note on each. Where the image's name does not state its
// release, nothing is migrated until a launch rejects a flag.
func Migrate(r tuner.Recipe, c tuner.Change, k engines.Knowledge) (tuner.Change, []string) {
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

func (s setup) concerns(r engines.Rename, a Assignment) bool {
	return engines.MatchesWord([]string{string(s.canonical(r.Old))}, string(s.canonical(a.Name))) &&
		(len(r.If) == 0 || engines.MatchesWord(r.If, a.Value))
}

// migrate applies one rename to one setting in force. It returns c as it is if
// a change cannot express the result.
func (s setup) migrate(c tuner.Change, r engines.Rename, a Assignment) (next tuner.Change, note string, done bool) {
	to := r.New
	if to == "*" {
		_, below, _ := strings.Cut(string(a.Name), ".")
		to = engines.Setting(below)
	}
	aside := ""
	if r.Note != "" {
		aside = " (" + r.Note + ")"
	}
	replaced := s.canonical(to) != s.canonical(a.Name)
	taken := replaced && slices.ContainsFunc(s.inForce(), func(b Assignment) bool {
		return s.canonical(b.Name) == s.canonical(to)
	})
	if to == "" || taken || a.Value == tuner.Off && r.Value != "" {
		return s.without(c, a.Name), fmt.Sprintf("dropped %s, which the engine no longer has%s",
			Spoken(a.Name), aside), true
	}
	if r.Value == "" && !a.Name.IsVariable() && !to.IsVariable() {
		return renamed(c, a.Name.Name(), to.Name()), fmt.Sprintf("renamed %s to %s%s",
			Spoken(a.Name), Spoken(to), aside), true
	}
	value, ok := a.Value, true
	if r.Value != "" {
		value, ok = s.evaluate(r.Value, a.Value, "")
	}
	sameTP := !slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Workers.TP != s.Points[0].Workers.TP })
	if !ok || len(s.values(a.Name)) > 1 || len(c.When) > 0 || s.inParts(c, a.Name) || r.Value.Factors() != nil && !sameTP {
		return c, fmt.Sprintf("%s must become %s, but not alike at every point; edit it by hand",
			Spoken(a.Name), Spoken(to)), false
	}
	if replaced {
		c = s.without(c, a.Name)
	} else {
		to = a.Name
	}
	return c.With(Assignment{to, value}.Change()), fmt.Sprintf("replaced %s with %s %s%s",
		Spoken(a.Name), Spoken(to), value, aside), true
}

// without returns c with the setting gone, whether c or the recipe brought it.
func (s setup) without(c tuner.Change, name engines.Setting) tuner.Change {
	c = c.With(Removal(name))
	isIt := func(a Assignment) bool { return a.Name == name }
	if !slices.ContainsFunc(newSetup(s.Recipe, tuner.Change{}, s.known).inForce(), isIt) {
		c = forgetting(c, name)
	}
	return c
}

// forgetting returns c without whatever it does to the setting.
func forgetting(c tuner.Change, name engines.Setting) tuner.Change {
	c = c.With(Removal(name))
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
func renamed(c tuner.Change, from, to string) tuner.Change {
	c = c.Each(func(c tuner.Change) tuner.Change {
		if value, ok := c.Set[from]; ok {
			c = forgetting(c, engines.Setting(from)).With(tuner.Change{Set: map[string]string{to: value}})
		}
		return c
	})
	for i, part := range c.Parts { // they come after the renaming
		if j := slices.Index(part.Unset, from); j >= 0 {
			c.Parts[i].Unset = slices.Replace(slices.Clone(part.Unset), j, j+1, to)
		}
	}
	return c.With(tuner.Change{Rename: map[string]string{from: to}})
}

// inParts reports whether a part of a change names a setting.
func (s setup) inParts(c tuner.Change, name engines.Setting) bool {
	return slices.ContainsFunc(Edits(tuner.Change{Parts: c.Parts}), func(a Assignment) bool {
		return s.identity(a.Name) == s.identity(name)
	})
}
