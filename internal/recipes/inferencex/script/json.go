package script

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/list"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

// This file edits a key of a flag's JSON where the script spells it, so that the
// variables and branches which build the JSON stay.

// jsonOf returns the value of the flag that a dotted name belongs to.
func jsonOf(c traced, name string) (string, bool) {
	head, keys := dotted.Split(name)
	if found := c.Server.find(head); len(keys) > 0 && len(found) > 0 {
		return found[len(found)-1].value, true
	}
	return "", false
}

// inJSON returns those of the cases that give the JSON of a dotted name.
func inJSON(cases []traced, name string) []traced {
	return list.Filter(cases, func(c traced) bool {
		_, ok := jsonOf(c, name)
		return ok
	})
}

func (e *editor) setKey(name, value string) error {
	head, keys := dotted.Split(name)
	targets := e.picked(e.when)
	if len(inJSON(targets, name)) < len(targets) {
		return fmt.Errorf("only some points have the %s that %s belongs to, and --when must pick them", head, name)
	}
	return e.editJSON("set", name, e.when, func(old string) (string, error) { return dotted.Set(old, keys, value) },
		func(old string) []draft { return e.keyDrafts(old, keys, value) })
}

func (e *editor) unsetKey(name string) error {
	_, keys := dotted.Split(name)
	removals := func(string) []draft {
		member := keyPattern(keys[len(keys)-1]) + valuePattern
		return slices.Concat(e.rewrites(`,\s*`+member, ""), e.rewrites(member+`(,\s*)?`, ""))
	}
	return e.editJSON("remove", name, e.when, func(old string) (string, error) { return dotted.Unset(old, keys), nil }, removals)
}

// editJSON passes a flag's JSON through edit wherever a condition holds. An
// accuracy run follows, since it is to check this very change.
func (e *editor) editJSON(verb, name string, when tuner.Condition, edit func(string) (string, error), ways func(old string) []draft) error {
	head, _ := dotted.Split(name)
	var results []string
	var drafts []draft
	for _, c := range inJSON(e.picked(when), name) {
		old, _ := jsonOf(c, name)
		text, err := edit(old)
		if err != nil {
			return fmt.Errorf("it cannot %s %s within %s: %w", verb, name, head, err)
		}
		if !slices.Contains(results, text) {
			results = append(results, text)
			for _, d := range ways(old) {
				drafts = append(drafts, list.Filter(d, func(s splice) bool { return e.reaches(s, name) }))
			}
		}
	}
	g := goal{what: verb + " " + name, when: when, apply: func(s tuner.Settings) {
		if old, given := s.Args[Normal(head)]; given {
			s.Args[Normal(head)], _ = edit(old) // no draft then meets the goal
		}
	}}
	alike := !slices.ContainsFunc(e.cases, differsInEval(e.cases, name))
	g.notInEval = !alike && strings.Contains(name, "synthetic") // it needs real acceptance
	if e.reached(g) {
		return nil
	}
	err := e.try(g, drafts...)
	if err != nil && alike && len(results) == 1 && !strings.Contains(results[0], "$") {
		defer restore(&e.when, when)()
		return e.set(head, results[0])
	}
	return err
}

// reaches reports whether a splice bears on the JSON of a dotted name, and not
// only on other text that happens to have the same key.
func (e *editor) reaches(s splice, name string) bool {
	text, _ := draft{s}.apply(e.src)
	next, err := Parse(e.name, []byte(text))
	return err == nil && slices.ContainsFunc(e.cases, func(c traced) bool {
		run := next.Trace(c.Inputs)
		if run.Err != nil {
			return false
		}
		before, _ := jsonOf(c, name)
		after, _ := jsonOf(traced{c.Case, run}, name)
		return before != after
	})
}

// differsInEval reports of a case whether it is an accuracy run whose JSON is
// not that of its point. One value written for both would lose the difference.
func differsInEval(cases []traced, name string) func(traced) bool {
	return func(eval traced) bool {
		own, _ := jsonOf(eval, name)
		return eval.Purpose == Evaluated && slices.ContainsFunc(cases, func(c traced) bool {
			measured, _ := jsonOf(c, name)
			return c.Purpose == Measured && c.Point == eval.Point && measured != own
		})
	}
}

// valuePattern matches a list, a string or any other scalar, as a script spells it.
const valuePattern = `(?:\[[^\]]*\]|\\?"[^"]*"|\$\{\w+\}|[^\s,}]+)`

// keyPattern matches a key up to its value. Its group is the backslash, if any,
// that the script needs before a quote there.
func keyPattern(key string) string {
	return `(\\?)"` + strings.NewReplacer("-", "[-_]", "_", "[-_]").Replace(regexp.QuoteMeta(key)) + `\\?"\s*:\s*`
}

// keyDrafts returns ways to set a key of some JSON, the most natural first.
func (e *editor) keyDrafts(object string, keys []string, value string) []draft {
	if old, given := dotted.Get(object, keys...); given {
		var drafts []draft
		if shellword.IsBare(value) {
			drafts = e.reassignments(strings.Trim(old, `"`), value)
		}
		return append(drafts, e.rewrites(`(?P<keep>`+keyPattern(keys[len(keys)-1])+`)`+valuePattern, dotted.Literal(value))...)
	}
	for len(keys) > 1 {
		inner, given := dotted.Get(object, keys[0])
		if !given {
			break
		}
		object, keys = inner, keys[1:]
	}
	members, _ := dotted.Members(object) // the edit has read it
	if len(members) == 0 {
		return nil
	}
	entry, comma := dotted.Entry(object, keys, value), ","+dotted.Gap(object)
	return slices.Concat(
		e.rewrites(`(?P<keep>`+keyPattern(members[len(members)-1].Key)+valuePattern+`)`, comma+entry),
		e.rewrites(`(?P<next>`+keyPattern(members[0].Key)+`)`, entry+comma))
}

// reassignments returns, for each constant that the command reads and that has
// the old value, a draft that gives it the new one.
func (e *editor) reassignments(old, value string) []draft {
	var drafts []draft
	for _, name := range e.feeding() {
		var d draft
		each(e.file, func(a *syntax.Assign) {
			if a.Name != nil && a.Name.Value == name && a.Value != nil && sameScalar(e.text(spanOf(a.Value)), old) {
				d = append(d, e.assignment(a, value))
			}
		})
		drafts = append(drafts, d)
	}
	return drafts
}

// sameScalar reports whether a word spells a value, as 3.0 does 3.00.
func sameScalar(word, value string) bool {
	word = strings.Trim(word, `"'`)
	x, errX := strconv.ParseFloat(word, 64)
	y, errY := strconv.ParseFloat(value, 64)
	return word == value || errX == nil && errY == nil && x == y
}

// rewrites returns drafts that put JSON in place of a pattern: at all of its
// matches outside comments, then at each. The groups keep and next stay, before and after it.
func (e *editor) rewrites(pattern, text string) []draft {
	if strings.ContainsAny(text, "'$`\\") { // these would need the script's own quoting
		return nil
	}
	re := regexp.MustCompile(pattern)
	var all draft
	for _, m := range re.FindAllStringSubmatchIndex(e.src, -1) {
		if strings.HasPrefix(strings.TrimSpace(e.src[e.lineStart(m[0]):m[0]]), "#") {
			continue
		}
		own := text
		if strings.Contains(e.src[m[0]:m[1]], `\"`) {
			own = strings.ReplaceAll(text, `"`, `\"`)
		}
		all = append(all, splice{span{m[0], m[1]}, string(re.ExpandString(nil, "${keep}"+own+"${next}", e.src, m))})
	}
	drafts := []draft{all}
	for _, s := range all[:min(len(all), 8)] {
		drafts = append(drafts, draft{s})
	}
	return drafts
}
