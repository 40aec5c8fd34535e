package script

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/dotted"
	"nightjar/tuner"
)

// following lets an edit take values that follow the point. It is made with a number in place of each term,
// which any place can hold, and the script's own variables then replace the numbers wherever they stand.
func (e *editor) following(edit func(name, value string) error) func(name, value string) error {
	return func(name, value string) error {
		if !tuner.FollowsPoint(value) {
			return edit(name, value)
		}
		for _, c := range e.picked(e.when) {
			if _, err := tuner.ValueAt(value, c.Point); err != nil {
				return err
			}
		}
		before := *e
		marked, terms := e.marked(value)
		if err := edit(name, marked); err != nil || e.src == before.src {
			return err
		}
		g := goal{what: "make " + name + " " + value, apply: func(tuner.Settings) {}, terms: terms}
		if err := e.try(g, e.unmarking(terms)); err != nil {
			return err
		}
		if before.alike(e) {
			*e = before
		}
		return nil
	}
}

// marked returns a value with numbers that the script lacks in place of its terms, and the terms by number.
func (e *editor) marked(value string) (string, map[string]tuner.Term) {
	terms, _ := tuner.Terms(value) // it follows the point
	marks, text, next := map[string]tuner.Term{}, "", 738_201_946
	for _, t := range terms {
		if !t.Follows() {
			text += t.Text
			continue
		}
		next++
		for strings.Contains(e.src+value, strconv.Itoa(next)) {
			next++
		}
		marks[strconv.Itoa(next)] = t
		text += strconv.Itoa(next)
	}
	return text, marks
}

// unmark gives settings the values that their marks stand for at a point.
func unmark(s tuner.Settings, terms map[string]tuner.Term, p tuner.Point) {
	for mark, t := range terms {
		at, _ := t.At(p) // a point without a value has no mark
		for _, values := range []map[string]string{s.Args, s.Env} {
			for name, value := range values {
				values[name] = strings.ReplaceAll(value, mark, at)
			}
		}
	}
}

// unmarking replaces each mark by its term, spelt for the quotes around it.
func (e *editor) unmarking(terms map[string]tuner.Term) draft {
	var d draft
	for mark, t := range terms {
		for from := 0; strings.Contains(e.src[from:], mark); {
			start := from + strings.Index(e.src[from:], mark)
			from = start + len(mark)
			text := expansionOf(t, from < len(e.src) && !notInName.MatchString(e.src[from:from+1]))
			switch e.quotingAt(start) {
			case bare:
				text = `"` + text + `"`
			case singleQuoted:
				text = `'"` + text + `"'`
			default:
			}
			d = append(d, splice{span{start, from}, text})
		}
	}
	return d
}

// expansionOf spells a term in Bash. Braces keep a name from running into what follows it.
func expansionOf(t tuner.Term, braces bool) string {
	sum := t.Spell(func(f tuner.Field) string { return strings.TrimPrefix(variables[f], "$") })
	sum = strings.ReplaceAll(sum, "{", "${")
	switch {
	case sum == variables[tuner.FieldEP]:
		return sum
	case !syntax.ValidName(sum):
		return "$((" + sum + "))"
	case braces:
		return "${" + sum + "}"
	}
	return "$" + sum
}

func (s *Script) quotingAt(offset int) quoting {
	q := bare
	if doc, _ := s.documentAt(offset); doc != nil {
		return hereDoc
	}
	each(s.file, func(n syntax.WordPart) {
		if !spanOf(n).holds(offset) {
			return
		}
		switch n.(type) {
		case *syntax.DblQuoted:
			q = doubleQuoted
		case *syntax.SglQuoted:
			q = singleQuoted
		case *syntax.CmdSubst:
			q = bare
		}
	})
	return q
}

// alike reports whether two versions of a script give every point the same settings.
func (e *editor) alike(other *editor) bool {
	actual := func(c traced) bool { return c.Purpose != Probed }
	return slices.EqualFunc(e.filter(actual), other.filter(actual), func(a, b traced) bool {
		x, y := normalSettings(a.Server), normalSettings(b.Server)
		return maps.EqualFunc(x.Args, y.Args, dotted.Same) && maps.Equal(x.Env, y.Env)
	})
}

// testable returns a condition in the terms that the script can test. A clause on a field that the workflow
// may not hand to it is left out where every point meets it.
func (e *editor) testable(when tuner.Condition) (tuner.Condition, error) {
	var kept tuner.Condition
	for _, c := range when {
		_, all := within(tuner.Condition{c}, e.picked(nil))
		switch {
		case all && (variables[c.Field] == "" || c.Field == tuner.FieldSpeculation):
		case variables[c.Field] == "":
			return nil, fmt.Errorf("no variable tells it its %s", c.Field)
		default:
			kept = append(kept, c)
		}
	}
	return kept, nil
}
