package script

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/dotted"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Purpose says why a script is traced with some inputs.
type Purpose uint8

// The purposes.
const (
	// Measured is a point of a recipe.
	Measured Purpose = iota
	// Evaluated is a point's accuracy run, which keeps its own values for the
	// flags that it gives differently.
	Evaluated
	// Probed is a point that no recipe has. It tells the branch that means a
	// condition from one that merely coincides with it.
	Probed
)

// Case is one set of inputs that an edit must be right for.
type Case struct {
	Inputs  Inputs
	Point   tuner.Point
	Purpose Purpose
}

// Edit returns the script with a change's flags and environment in force.
func (s *Script) Edit(engine engines.Engine, change tuner.Change, cases []Case) ([]byte, error) {
	e := &editor{Script: s, engine: engine}
	for _, c := range cases {
		run := s.Trace(c.Inputs)
		if run.Err == nil {
			e.cases = append(e.cases, traced{c, run})
		} else if c.Purpose == Measured {
			return nil, fmt.Errorf("at %s %w", c.Point.ID(), run.Err)
		}
	}
	if err := inOrder(change.Rename, e.rename); err != nil {
		return nil, err
	}
	for _, step := range change.Steps() {
		if err := e.step(step); err != nil {
			return nil, err
		}
	}
	return []byte(e.src), nil
}

func (e *editor) step(p tuner.Part) (err error) {
	if len(p.When) > 0 && len(e.picked(p.When)) == 0 {
		return nil
	}
	if e.when, err = e.testable(p.When); err != nil {
		return err
	}
	return errors.Join(
		inOrder(asKeys(p.Unset), e.unset),
		inOrder(p.Set, e.following(e.set)),
		inOrder(asKeys(p.UnsetEnv), e.unsetEnv),
		inOrder(p.Env, e.following(e.setEnv)),
	)
}

func asKeys(names []string) map[string]string {
	m := map[string]string{}
	for _, name := range names {
		m[name] = ""
	}
	return m
}

func inOrder(m map[string]string, do func(name, value string) error) error {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if err := do(name, m[name]); err != nil {
			return err
		}
	}
	return nil
}

type traced struct {
	Case
	*Run
}

// editor is a script part of the way through a change.
type editor struct {
	*Script
	engine engines.Engine
	when   tuner.Condition
	cases  []traced
}

// picked returns the measured cases at which a condition holds.
func (e *editor) picked(when tuner.Condition) []traced {
	return e.filter(func(c traced) bool { return c.Purpose == Measured && when.Holds(c.Point) })
}

func (e *editor) filter(keep func(traced) bool) []traced {
	return list.Filter(e.cases, keep)
}

// splice replaces a span, which may be empty.
type splice struct {
	span
	text string
}

func insert(offset int, text string) splice { return splice{span{offset, offset}, text} }

// draft is one way to make an edit. An empty one is no way.
type draft []splice

func (d draft) apply(src string) (string, bool) {
	d = slices.Clone(d)
	slices.SortStableFunc(d, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var b strings.Builder
	var done []splice
	from := 0
	for _, s := range d {
		if slices.Contains(done, s) {
			continue
		}
		if s.start < from || s.end < s.start || s.end > len(src) {
			return "", false
		}
		b.WriteString(src[from:s.start] + s.text)
		from, done = s.end, append(done, s)
	}
	return b.String() + src[from:], len(d) > 0
}

// goal is the effect that an edit must have, and no other.
type goal struct {
	what  string // for a refusal: "cannot …"
	when  tuner.Condition
	apply func(tuner.Settings) // its Args have normal names
	// ownInEval lets an accuracy run keep what it had.
	ownInEval bool
	// notInEval makes it keep what it had.
	notInEval bool
	// terms are what marks in the settings must become.
	terms map[string]tuner.Term
}

func normalSettings(s *Server) tuner.Settings {
	out := tuner.Settings{Args: make(map[string]string, len(s.Args)), Env: maps.Clone(s.Env)}
	for name, value := range s.Args {
		out.Args[Normal(name)] = value
	}
	return out
}

func (g goal) met(before traced, after *Run) bool {
	if after.Err != nil {
		return false
	}
	want, got := normalSettings(before.Server), normalSettings(after.Server)
	unmark(want, g.terms, before.Point)
	same := func() bool { return maps.EqualFunc(want.Args, got.Args, dotted.Same) && maps.Equal(want.Env, got.Env) }
	if before.Purpose == Evaluated && (g.notInEval || g.ownInEval && same()) {
		return same()
	}
	if g.when.Holds(before.Point) {
		g.apply(want)
	}
	if before.Purpose == Evaluated && g.ownInEval {
		// Where the evaluation gives a flag after ours, its value still counts.
		for name, value := range normalSettings(before.Server).Args {
			if got.Args[name] == value && want.Args[name] != "" {
				want.Args[name] = value
			}
		}
	}
	return same()
}

func sameCommands(a, b []Command) bool {
	return slices.EqualFunc(a, b, func(x, y Command) bool {
		// A helper that logs the server's command shows the edit too.
		return slices.Equal(x.Words, y.Words) || launcherEnd(x.Words) >= 0 && launcherEnd(y.Words) >= 0
	})
}

// reached reports whether a goal needs no edit.
func (e *editor) reached(g goal) bool {
	return !slices.ContainsFunc(e.cases, func(c traced) bool { return c.Purpose != Probed && !g.met(c, c.Run) })
}

// try keeps the first draft that has the goal's effect.
func (e *editor) try(g goal, drafts ...draft) error {
	for _, d := range drafts {
		if e.adopt(g, d) {
			return nil
		}
	}
	return fmt.Errorf("no edit would %s and change nothing else", g.what)
}

func (e *editor) adopt(g goal, d draft) bool {
	text, ok := d.apply(e.src)
	if !ok {
		return false
	}
	next, err := Parse(e.name, []byte(text))
	if err != nil {
		return false
	}
	var cases []traced
	for _, c := range e.cases {
		run := next.Trace(c.Inputs)
		if c.Purpose != Probed && (!g.met(c, run) || !sameCommands(c.Commands, run.Commands)) {
			return false
		}
		if run.Err == nil {
			cases = append(cases, traced{c.Case, run})
		}
	}
	e.Script, e.cases = next, cases
	return true
}
