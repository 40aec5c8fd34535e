package script

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/list"
)

// additions returns ways to give a new argument, the most natural first.
func (e *editor) additions(name, text string) []draft {
	if len(e.when) == 0 {
		return e.toCommands(text, nil)
	}
	var drafts []draft
	feeding := e.feeding()
	for _, branch := range e.branches() {
		for _, stmt := range slices.Backward(branch.Then) {
			if a := soleAssign(stmt); a != nil && a.Array != nil && slices.Contains(feeding, a.Name.Value) {
				if e.startsLine(int(a.Array.Rparen.Offset())) {
					drafts = append(drafts, e.toArray(a.Array, text))
				}
				drafts = append(drafts, e.after(branch.Then[len(branch.Then)-1], a.Name.Value+"+=("+text+")"))
			}
		}
	}
	array := e.fresh(name+"_ARGS", names{})
	return append(drafts, e.toCommands(`"${`+array+`[@]}"`, func(offset int) splice {
		return e.before(offset, array+"=()\n"+guarded(e.when, array+"=("+text+")"))
	})...)
}

func soleAssign(stmt *syntax.Stmt) *syntax.Assign {
	if c, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(c.Args) == 0 && len(c.Assigns) == 1 {
		return c.Assigns[0]
	}
	return nil
}

// branches returns those that are taken exactly when the condition holds.
func (e *editor) branches() []*syntax.IfClause {
	var found []*syntax.IfClause
	each(e.file, func(branch *syntax.IfClause) {
		if len(branch.Then) > 0 && !slices.ContainsFunc(e.cases, func(c traced) bool { return c.entered[branch] != e.when.Holds(c.Point) }) {
			found = append(found, branch)
		}
	})
	return found
}

// feeding returns the variables that the server's command reads, at any remove.
func (e *editor) feeding() []string {
	var found []string
	add := func(root syntax.Node) {
		each(root, func(p *syntax.ParamExp) {
			if p.Param != nil {
				found = list.AppendNew(found, p.Param.Value)
			}
		})
	}
	for _, call := range e.calls() {
		add(call)
	}
	for i := 0; i < len(found); i++ {
		each(e.file, func(a *syntax.Assign) {
			if a.Name != nil && a.Name.Value == found[i] {
				add(a)
			}
		})
	}
	return found
}

// calls returns the commands that start the server where the condition holds.
func (e *editor) calls() []*syntax.CallExpr {
	var calls []*syntax.CallExpr
	for _, c := range e.cases {
		if c.Purpose != Probed && e.when.Holds(c.Point) {
			calls = list.AppendNew(calls, c.Server.call)
		}
	}
	return calls
}

// maxTries bounds the places within one command that are tried for an argument.
const maxTries = 4

// toCommands adds an argument to each list that names the server's program: a
// command, or the array that holds one. Prelude, if any, goes before each.
func (e *editor) toCommands(text string, prelude func(offset int) splice) []draft {
	drafts := make([]draft, maxTries)
	var done []span
	for _, c := range e.cases {
		launcher := c.Server.launcher
		if c.Purpose == Probed || !e.when.Holds(c.Point) || slices.Contains(done, launcher) {
			continue
		}
		done = append(done, launcher)
		ways, start := e.toCall(c.Server.call, launcher, text), spanOf(c.Server.call).start
		each(e.file, func(array *syntax.ArrayExpr) {
			if spanOf(array).holds(launcher.start) {
				ways, start = slices.Insert(ways, 0, e.toArray(array, text)), min(start, launcher.start)
			}
		})
		for i := range drafts {
			drafts[i] = append(drafts[i], ways[min(i, len(ways)-1)]...)
			if prelude != nil {
				drafts[i] = append(drafts[i], prelude(start))
			}
		}
	}
	return drafts
}

// toCall returns ways to give an argument a line of its own in a command. Those
// that leave every other line as it is come first.
func (e *editor) toCall(call *syntax.CallExpr, launcher span, text string) []draft {
	var ways []draft
	last := spanOf(call.Args[len(call.Args)-1])
	indent := e.indent(last.start)
	if e.line(last.start) == int(call.Pos().Line()) {
		indent += "    "
	}
	if strings.TrimSpace(e.src[last.end:e.lineEnd(last.end)]) == `\` {
		ways = append(ways, draft{insert(e.nextLine(last.end), indent+text+" \\\n")})
	}
	for _, word := range slices.Backward(call.Args[1:]) {
		start := spanOf(word).start
		if start > launcher.start && e.startsLine(start) && strings.ContainsAny(e.src[start:start+1], `-$"`) && len(ways) < maxTries-2 {
			ways = append(ways, draft{insert(e.lineStart(start), e.indent(start)+text+" \\\n")})
		}
	}
	return append(ways, draft{insert(last.end, " \\\n"+indent+text)})
}

func (e *editor) toArray(array *syntax.ArrayExpr, text string) draft {
	closing := int(array.Rparen.Offset())
	if len(array.Elems) == 0 {
		return draft{insert(int(array.Lparen.Offset())+1, text)}
	}
	last := spanOf(array.Elems[len(array.Elems)-1])
	indent := e.indent(last.start)
	if e.line(last.start) == int(array.Lparen.Line()) {
		indent += "    "
	}
	if e.startsLine(closing) {
		return draft{insert(e.lineStart(closing), indent+text+"\n")}
	}
	return draft{insert(last.end, "\n"+indent+text)}
}

// statementLists visits each list of statements, outer ones first.
func (s *Script) statementLists(visit func([]*syntax.Stmt)) {
	syntax.Walk(s.file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.File:
			visit(n.Stmts)
		case *syntax.IfClause:
			visit(n.Then)
		case *syntax.CaseItem:
			visit(n.Stmts)
		case *syntax.Block:
			visit(n.Stmts)
		case *syntax.Subshell:
			visit(n.Stmts)
		case *syntax.ForClause:
			visit(n.Do)
		case *syntax.WhileClause:
			visit(n.Do)
		}
		return true
	})
}

// extent is a statement's span with its here-documents.
func extent(stmt *syntax.Stmt) span {
	at := spanOf(stmt)
	each(stmt, func(r *syntax.Redirect) {
		if r.Hdoc != nil {
			at.end = max(at.end, spanOf(r.Hdoc).end)
		}
	})
	return at
}

// before inserts lines ahead of the statement around an offset, and of the
// comments and the "set -x" that lead up to it.
func (s *Script) before(offset int, lines string) splice {
	start := 0
	s.statementLists(func(stmts []*syntax.Stmt) {
		for _, stmt := range stmts {
			if at := spanOf(stmt); at.start <= offset && s.startsLine(at.start) && extent(stmt).holds(offset) {
				start = at.start
			}
		}
	})
	at := s.lineStart(start)
	for at > 0 {
		above := strings.TrimSpace(s.src[s.lineStart(at-1):at])
		if above != "set -x" && !strings.HasPrefix(above, "# ") {
			break
		}
		at = s.lineStart(at - 1)
	}
	if strings.Contains(lines, "\n") {
		return insert(at, indented(lines, s.indent(start))+"\n")
	}
	return insert(at, indented(lines, s.indent(start)))
}

// after inserts lines behind a statement that has its lines to itself.
func (s *Script) after(stmt *syntax.Stmt, lines string) draft {
	at := extent(stmt)
	if at.end >= len(s.src) || !s.startsLine(at.start) || !s.endsLine(at.end) {
		return nil
	}
	return draft{insert(s.nextLine(at.end), indented(lines, s.indent(at.start)))}
}

func indented(lines, indent string) string {
	return indent + strings.ReplaceAll(lines, "\n", "\n"+indent) + "\n"
}
