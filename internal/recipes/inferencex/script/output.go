package script

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// print follows the few programs that scripts use to build text.
func (t *tracer) print(name string, args []field) bool {
	var text string
	known := !anyUnknown(args)
	switch {
	case name == "cat" && len(args) == 0 && t.stdin != nil:
		t.write(t.stdin()...)
		return true
	case name == "printf" && len(args) > 2 && args[0].text == "-v" && syntax.ValidName(args[1].text):
		text, ok := printf(texts(args[2:]))
		t.store(args[1].text, &variable{pieces: []piece{{text: text, unknown: !ok || !known}}})
		return true
	case t.out == nil:
		return name == "echo" || name == "printf"
	case name == "echo":
		known = known && (len(args) == 0 || !slices.Contains([]string{"-n", "-e", "-ne", "-en"}, args[0].text))
		text = strings.Join(texts(args), " ") + "\n"
	case name == "printf" && len(args) > 0:
		var ok bool
		text, ok = printf(texts(args))
		known = known && ok
	case name == "dirname" && len(args) == 1:
		text = path.Dir(args[0].text)
	case name == "basename" && len(args) == 1:
		text = path.Base(args[0].text)
	case name == "seq":
		text, known = seq(args)
	default:
		return false
	}
	t.spend(len(text) / 256)
	t.write(piece{text: text, unknown: !known})
	return true
}

func (t *tracer) write(pieces ...piece) {
	if t.out == nil {
		return
	}
	if *t.out = append(*t.out, pieces...); t.doubt > 0 {
		*t.out = append(*t.out, piece{unknown: true})
	}
}

var directive = regexp.MustCompile(`%%|%[-+ #0-9.]*[a-zA-Z]`)

// withFloats formats the arguments of %f, which expand.Format does not know.
func withFloats(args []string) []string {
	args = slices.Clone(args)
	i := 0
	args[0] = directive.ReplaceAllStringFunc(args[0], func(verb string) string {
		if verb != "%%" {
			i++
		}
		if !strings.HasSuffix(verb, "f") || len(verb) > len("%00.00f") || i >= len(args) {
			return verb
		}
		v, err := strconv.ParseFloat(args[i], 64)
		if err != nil {
			return verb
		}
		args[i] = fmt.Sprintf(verb, v)
		return "%s"
	})
	return args
}

func printf(args []string) (string, bool) {
	args = withFloats(args)
	var b strings.Builder
	for format, rest := args[0], args[1:]; b.Len() <= maxValue; {
		text, used, err := expand.Format(nil, format, append([]string{}, rest...))
		b.WriteString(text)
		if rest = rest[min(used, len(rest)):]; err != nil || used == 0 || len(rest) == 0 {
			return b.String(), err == nil
		}
	}
	return "", false
}

func seq(args []field) (string, bool) {
	separator := "\n"
	if len(args) > 0 && len(args[0].text) == 3 && strings.HasPrefix(args[0].text, "-s") {
		separator, args = args[0].text[2:], args[1:]
	}
	var n []int
	for _, arg := range args {
		v, ok := number(arg)
		if !ok || v < 0 || v > maxValue {
			return "", false
		}
		n = append(n, v)
	}
	first, step := 1, 1
	if len(n) > 1 {
		first = n[0]
	}
	if len(n) > 2 {
		step = n[1]
	}
	if len(n) == 0 || len(n) > 3 || step == 0 {
		return "", false
	}
	var items []string
	for v := first; v <= n[len(n)-1]; v += step {
		items = append(items, strconv.Itoa(v))
	}
	return strings.Join(items, separator), true
}

// redirect applies a statement's redirections until the result is called.
func (t *tracer) redirect(redirs []*syntax.Redirect) func() {
	out, stdin := t.out, t.stdin
	var target string
	var written []piece
	for _, r := range redirs {
		switch {
		case r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc:
			t.stdin = func() []piece { return t.hereDocument(r) }
		case r.N != nil && r.N.Value != "1":
		case r.Op == syntax.RdrOut || r.Op == syntax.AppOut:
			target, t.out = path.Clean(t.join(r.Word).text), &written
			if r.Op == syntax.AppOut {
				written = slices.Clip(t.files[target])
			}
		case r.Op == syntax.DplOut || r.Op == syntax.RdrAll:
			t.out = nil
		}
	}
	return func() {
		if target != "" {
			t.spend(len(written) / 64)
			t.files[target] = written
		}
		t.out, t.stdin = out, stdin
	}
}

func (t *tracer) hereDocument(r *syntax.Redirect) []piece {
	if r.Hdoc == nil {
		return nil
	}
	q := hereDoc
	if lit := r.Word.Lit(); lit == "" || strings.Contains(lit, `\`) {
		q = rawHereDoc
	}
	pieces := t.appendParts(nil, r.Hdoc.Parts, q)
	if t.out != nil && t.in == t.main {
		// The files that a script writes are part of what it runs.
		text, _ := joinPieces(pieces)
		t.record(text)
	}
	return pieces
}
