package script

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/shellword"
	"nightjar/tuner"
)

func (e *editor) setEnv(name, value string) error {
	targets := e.picked(e.when)
	g := goal{what: "set " + name, when: e.when, ownInEval: true, apply: func(s tuner.Settings) { s.Env[name] = value }}
	if len(targets) == 0 || e.reached(g) {
		return nil
	}
	if e.uses(name) > 0 && !shellword.IsBare(value) {
		// Arithmetic on a variable runs what its value spells.
		return fmt.Errorf("it reads %s itself, so the value may hold only letters, digits and . , : / = + @ %% - _", name)
	}
	var replaced draft
	for _, c := range targets {
		if v := c.Server.env[name]; v != nil && v.assign != nil {
			replaced = append(replaced, e.assignment(v.assign, value))
		}
	}
	line := "export " + name + "=" + shellword.Quote(value)
	if g.notInEval = e.onlyMeasured(name); g.notInEval {
		line = `if [[ "${EVAL_ONLY:-false}" != "true" ]]; then ` + line + "; fi"
	}
	drafts := []draft{replaced}
	if len(e.when) > 0 {
		for _, branch := range e.branches() {
			drafts = append(drafts, e.after(lastExport(branch.Then, len(e.src)), line))
		}
	} else if last := lastExport(e.file.Stmts, spanOf(targets[0].Server.call).start); isExport(last) {
		if added := e.after(last, line); added != nil {
			drafts = append(drafts, slices.Concat(added, e.envRemoval(name)), slices.Concat(added, replaced))
		}
	}
	var atLaunch draft
	for _, call := range e.calls() {
		atLaunch = append(atLaunch, e.before(spanOf(call).start, guarded(e.when, line)))
	}
	return e.try(g, append(drafts, atLaunch, slices.Concat(atLaunch, replaced), e.hoisted(name, guarded(e.when, line)))...)
}

// onlyMeasured reports whether the script keeps a variable from its accuracy
// runs, as it must one that simulates acceptance.
func (e *editor) onlyMeasured(name string) bool {
	has := func(purpose Purpose) bool {
		return slices.ContainsFunc(e.cases, func(c traced) bool { return c.Purpose == purpose && c.Server.env[name] != nil })
	}
	return has(Measured) && !has(Evaluated)
}

// hoisted turns a NAME=value in front of the server's command, which would
// mask any export, into an export that more lines then follow.
func (e *editor) hoisted(name, lines string) draft {
	var d draft
	for _, call := range e.calls() {
		for _, a := range call.Assigns {
			if a.Name.Value == name {
				d = append(d, e.before(spanOf(call).start, "export "+e.text(spanOf(a))+"\n"+lines), e.wordRemoval(spanOf(a)))
			}
		}
	}
	return d
}

func isExport(stmt *syntax.Stmt) bool {
	decl, ok := stmt.Cmd.(*syntax.DeclClause)
	return ok && decl.Variant.Value == "export"
}

// lastExport returns the last export before an offset, or else the last statement.
func lastExport(stmts []*syntax.Stmt, before int) *syntax.Stmt {
	for _, stmt := range slices.Backward(stmts) {
		if isExport(stmt) && spanOf(stmt).end < before {
			return stmt
		}
	}
	return stmts[len(stmts)-1]
}

func (e *editor) unsetEnv(name, _ string) error {
	d := e.envRemoval(name)
	g := goal{what: "remove " + name, when: e.when, apply: func(s tuner.Settings) { delete(s.Env, name) }}
	if len(e.when) > 0 {
		return e.unsetEnvWhere(g, name)
	}
	if len(d) == 0 && e.reached(g) {
		return nil
	}
	return e.try(g, d)
}

// unsetEnvWhere deletes the exports that serve only the picked points, and puts those that serve others too
// under a condition. Failing that, it unsets the variable before the launch.
func (e *editor) unsetEnvWhere(g goal, name string) error {
	if e.reached(g) {
		return nil
	}
	var narrowed, atLaunch draft
	each(e.file, func(stmt *syntax.Stmt) {
		decl, ok := stmt.Cmd.(*syntax.DeclClause)
		if !ok || len(decl.Args) != 1 {
			return
		}
		served := e.filter(func(c traced) bool {
			v := c.Server.env[name]
			return c.Purpose != Probed && v != nil && v.assign == decl.Args[0]
		})
		switch some, all := within(e.when, served); {
		case some && all:
			narrowed = append(narrowed, e.statementRemoval(stmt))
		case some:
			at := spanOf(stmt.Cmd)
			lines := "if " + unless(e.when) + "; then\n    " + e.text(at) + "\nfi"
			narrowed = append(narrowed, splice{at, strings.TrimSpace(indented(lines, e.indent(at.start)))})
		}
	})
	unset := guarded(e.when, "unset "+name)
	for _, call := range e.calls() {
		atLaunch = append(atLaunch, e.before(spanOf(call).start, unset))
	}
	return e.try(g, narrowed, atLaunch, e.hoisted(name, unset))
}

// envRemoval deletes every export of a variable, on whichever branch.
func (e *editor) envRemoval(name string) draft {
	named := func(a *syntax.Assign) bool { return a.Name != nil && a.Name.Value == name }
	var d draft
	each(e.file, func(stmt *syntax.Stmt) {
		var assigns []*syntax.Assign
		if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && slices.ContainsFunc(e.cases, func(c traced) bool { return c.Server.call == call }) {
			assigns = call.Assigns
		} else if isExport(stmt) {
			if assigns = stmt.Cmd.(*syntax.DeclClause).Args; len(assigns) == 1 && named(assigns[0]) {
				d = append(d, e.statementRemoval(stmt))
				return
			}
		}
		for _, a := range assigns {
			if named(a) {
				d = append(d, e.wordRemoval(spanOf(a)))
			}
		}
	})
	return d
}

// statementRemoval deletes a statement's lines, with an "if" that holds nothing
// else. Where Bash needs a statement, it leaves the empty one.
func (e *editor) statementRemoval(stmt *syntax.Stmt) splice {
	at, removable := spanOf(stmt), false
	e.statementLists(func(list []*syntax.Stmt) {
		removable = removable || len(list) > 1 && slices.Contains(list, stmt)
	})
	if removable && e.startsLine(at.start) && e.endsLine(at.end) {
		return splice{span: span{e.lineStart(at.start), e.nextLine(at.end)}}
	}
	removal := splice{spanOf(stmt.Cmd), ":"}
	each(e.file, func(outer *syntax.Stmt) {
		if c, ok := outer.Cmd.(*syntax.IfClause); ok && c.Else == nil && len(c.Then) == 1 && c.Then[0] == stmt {
			removal = e.statementRemoval(outer)
		}
	})
	return removal
}
