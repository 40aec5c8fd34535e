package script

import (
	"fmt"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (t *tracer) call(c *syntax.CallExpr) answer {
	words := t.fields(c.Args...)
	if len(words) == 0 {
		status := yes
		for _, a := range c.Assigns {
			v := t.evaluate(a)
			if _, unknown := v.text(); unknown {
				status = unsure
			}
			t.store(a.Name.Value, v)
		}
		return status
	}
	if status, done := t.builtin(c, words[0].text, words[1:]); done {
		return status
	}
	if f, ok := t.functions[words[0].text]; ok && (f.script == t.main || t.asking) {
		return t.invoke(f, words[1:])
	}
	t.external(c, words)
	return unsure
}

func (t *tracer) builtin(c *syntax.CallExpr, name string, args []field) (answer, bool) {
	switch name {
	case ":", "true", "set", "trap", "wait":
	case "false":
		return no, true
	case "[":
		return t.bracket(args[:max(len(args)-1, 0)]), true
	case "test":
		return t.bracket(args), true
	case "exit":
		t.exitAt = fmt.Sprintf("line %d of %s", c.Pos().Line(), path.Base(t.in.name))
		t.status = returned(args)
		t.leave(exits)
	case "return":
		t.status = returned(args)
		t.leave(returns)
	case "break":
		t.leave(breaks)
	case "continue":
		t.leave(continues)
	case "shift":
		t.params = t.params[min(1, len(t.params)):]
	case "unset", "read", "mapfile", "readarray":
		t.forget(args, name == "unset")
		return unsure, true
	case "source", ".":
		t.include(args)
	case "eval":
		if launcherEnd(strings.Fields(strings.Join(texts(args), " "))) >= 0 {
			t.fail("line %d starts the server through eval", c.Pos().Line())
		}
		return unsure, false
	default:
		return yes, t.print(name, args)
	}
	return yes, true
}

func (t *tracer) forget(args []field, unset bool) {
	for _, arg := range args {
		if syntax.ValidName(arg.text) && unset {
			t.store(arg.text, &variable{unset: true})
		} else if syntax.ValidName(arg.text) {
			t.store(arg.text, unknownValue(arg.text))
		}
	}
}

func (t *tracer) include(args []field) {
	if len(args) == 0 || t.Source == nil || t.depth >= maxDepth {
		return
	}
	if s := t.Source(path.Clean(args[0].text)); s != nil {
		t.invoke(function{&syntax.Stmt{Cmd: &syntax.Block{Stmts: s.file.Stmts}}, s}, t.params)
	}
}

func (t *tracer) invoke(f function, args []field) answer {
	if t.depth >= maxDepth {
		t.spend(maxSteps)
		return unsure
	}
	hidden := map[string]*variable{}
	defer restore(&t.depth, t.depth+1)()
	defer restore(&t.locals, append(t.locals, hidden))()
	defer restore(&t.params, args)()
	defer restore(&t.in, f.script)()
	defer restore(&t.doubtAt[returns], t.doubt)()
	defer restore(&t.doubtedJump, false)()
	status := t.statement(f.body)
	if t.jump == returns {
		t.jump, status = noJump, t.status
	}
	for name, v := range hidden {
		t.bind(name, v)
	}
	if t.doubtedJump {
		return unsure
	}
	return status
}

func (t *tracer) external(c *syntax.CallExpr, words []field) {
	t.write(piece{unknown: true})
	if t.in != t.main {
		return
	}
	all := texts(words)
	_, isFunction := t.functions[all[0]]
	if end := launcherEnd(all); end >= 0 && !isFunction {
		t.started(c, words, end)
		return
	}
	t.run.Commands = append(t.run.Commands, Command{all, int(c.Pos().Line())})
	if !isFunction || launcherEnd(all) < 0 { // a helper that is handed the server's command only logs it
		t.record(all...)
	}
	for _, a := range c.Assigns {
		t.record(a.Name.Value, t.join(a.Value).text)
	}
	if t.stdin != nil {
		text, _ := joinPieces(t.stdin())
		t.record(text)
	}
}

func (t *tracer) record(words ...string) {
	t.scratch = t.scratch[:0]
	for _, word := range words {
		t.scratch = append(append(t.scratch, word...), 0)
	}
	t.digest.Write(append(t.scratch, '\n'))
}
