package script

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// quoting is the context of a place in a script.
type quoting uint8

const (
	bare quoting = iota
	doubleQuoted
	singleQuoted
	hereDoc
	rawHereDoc
)

// piece is a part of a string, and where the main script spells it.
type piece struct {
	text     string
	at       span
	quote    quoting
	literal  bool // the text stands at its place byte for byte
	expanded bool
	unknown  bool      // the text is only how the script spells it
	from     *variable // set for a plain $NAME
}

// field is one word of a command.
type field struct {
	text    string
	at      span
	quote   quoting // other than bare where the word was split out of a string
	unknown bool
	tail    *variable // set where the word ends with a plain $NAME
}

func joinPieces(pieces []piece) (text string, unknown bool) {
	if len(pieces) == 1 {
		return pieces[0].text, pieces[0].unknown
	}
	var b strings.Builder
	for _, p := range pieces {
		b.WriteString(p.text)
		unknown = unknown || p.unknown
	}
	return b.String(), unknown
}

func texts(fields []field) []string {
	out := make([]string, len(fields))
	for i, f := range fields {
		out[i] = f.text
	}
	return out
}

func anyUnknown(fields []field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.unknown })
}

// expandsFurther reports whether a word may be a file pattern or a brace list.
func expandsFurther(f field) bool { return strings.ContainsAny(f.text, "*?{") }

func (t *tracer) place(n syntax.Node) span {
	if t.in != t.main {
		return span{}
	}
	return spanOf(n)
}

// pieces expands a word without splitting it.
func (t *tracer) pieces(w *syntax.Word) []piece {
	if w == nil {
		return nil
	}
	return t.appendParts(make([]piece, 0, len(w.Parts)), w.Parts, bare)
}

func (t *tracer) appendParts(out []piece, parts []syntax.WordPart, q quoting) []piece {
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			out = t.appendLiteral(out, p.Value, t.place(p), q)
		case *syntax.SglQuoted:
			if p.Dollar {
				out = append(out, t.expansion(p, singleQuoted))
			} else if at := t.place(p); at.valid() {
				out = t.appendLiteral(out, p.Value, span{at.start + 1, at.end - 1}, singleQuoted)
			} else {
				out = append(out, piece{text: p.Value, quote: singleQuoted})
			}
		case *syntax.DblQuoted:
			if len(p.Parts) == 0 {
				out = append(out, piece{quote: doubleQuoted})
			}
			out = t.appendParts(out, p.Parts, doubleQuoted)
		default:
			out = append(out, t.expansion(part, q))
		}
	}
	return out
}

// appendLiteral gives each backslash escape a piece of its own.
func (t *tracer) appendLiteral(out []piece, raw string, at span, q quoting) []piece {
	placed := at.valid() && strings.HasPrefix(t.main.src[min(at.start, len(t.main.src)):], raw)
	add := func(text string, width int) {
		p := piece{text: text, quote: q}
		if placed {
			p.at, p.literal = span{at.start, at.start + width}, width == len(text)
		}
		out = append(out, p)
		raw = raw[width:]
		at.start += width
	}
	special := [...]string{doubleQuoted: "$`\\\"", hereDoc: "$`\\", rawHereDoc: ""}[q]
	for i := 0; i+1 < len(raw); i++ {
		if raw[i] == '\\' && (q == bare || strings.IndexByte(special, raw[i+1]) >= 0) {
			add(raw[:i], i)
			add(raw[1:2], 2)
			i = -1
		}
	}
	add(raw, len(raw))
	return out
}

func plainName(p *syntax.ParamExp) bool {
	return p.Param != nil && p.Param.Value != "" && !p.Excl && !p.Length && p.Slice == nil && p.Repl == nil && p.Names == 0
}

func (t *tracer) expansion(part syntax.WordPart, q quoting) piece {
	out := piece{at: t.place(part), quote: q, expanded: true}
	p, _ := part.(*syntax.ParamExp)
	switch subst, _ := part.(*syntax.CmdSubst); {
	case subst != nil:
		out.text, out.unknown = t.substitute(subst)
	case p != nil && plainName(p) && p.Exp == nil && p.Index == nil && p.Param.Value != "@" && p.Param.Value != "*":
		out.from = t.lookup(p.Param.Value)
		out.text, out.unknown = out.from.text()
	case p != nil && plainName(p) && p.Index != nil && t.lookup(p.Param.Value).table != nil:
		key := t.key(p.Index)
		out.text, out.unknown = t.lookup(p.Param.Value).table[key.text], key.unknown
		if out.text == "" && p.Exp != nil {
			out.text = t.join(p.Exp.Word).text
		}
	case p != nil && plainName(p) && p.Index == nil && p.Exp != nil && p.Exp.Op == syntax.DefaultUnsetOrNull && !t.run.doubts["$"+p.Param.Value]:
		if out.text, out.unknown = t.lookup(p.Param.Value).text(); out.text == "" {
			out.text, out.unknown = joinPieces(t.pieces(p.Exp.Word))
		}
	case t.multiplies(part):
		t.spend(maxSteps)
		out.unknown = true
	default:
		out.unknown = !t.expand(func() (err error) {
			out.text, err = expand.Literal(t.expander, &syntax.Word{Parts: []syntax.WordPart{part}})
			return err
		})
	}
	if t.spend(len(out.text) / 256); len(out.text) > maxValue {
		t.spend(maxSteps)
		out.unknown = true
	}
	if out.unknown && (out.from == nil || len(out.text) > maxValue) {
		out.text = t.in.text(spanOf(part))
	}
	return out
}

// multiplies reports whether a replacement, as in ${A//x/$B}, could outgrow the
// limit on a value before its size can be checked.
func (t *tracer) multiplies(part syntax.WordPart) bool {
	size := 0
	each(part, func(p *syntax.ParamExp) {
		if p.Repl != nil && p.Repl.With != nil && size <= maxValue && t.steps <= maxSteps && p.Param != nil && p.Param.Value != "" {
			t.spend(1)
			subject := t.lookup(p.Param.Value)
			text, _ := subject.text()
			size += (len(text) + len(strings.Join(texts(subject.items), " "))) * len(t.join(p.Repl.With).text)
		}
	})
	return size > maxValue
}

func (t *tracer) newExpander() *expand.Config {
	return &expand.Config{Env: environment{t}, CmdSubst: func(w io.Writer, subst *syntax.CmdSubst) error {
		defer restore(&t.expander, t.newExpander())()
		text, unknown := t.substitute(subst)
		t.sawUnknown = t.sawUnknown || unknown
		_, err := io.WriteString(w, text)
		return err
	}}
}

// expand runs the library's expander, and reports whether its result is known.
func (t *tracer) expand(run func() error) (known bool) {
	defer restore(&t.sawUnknown, false)()
	// It panics on syntax that it has no meaning for, such as <(list).
	defer func() { known = recover() == nil && known }()
	return run() == nil && !t.sawUnknown
}

func (t *tracer) arithmetic(x syntax.ArithmExpr) (n int, known bool) {
	known = t.expand(func() (err error) {
		n, err = expand.Arithm(t.expander, x)
		return err
	})
	return n, known
}

func (t *tracer) substitute(subst *syntax.CmdSubst) (string, bool) {
	var out []piece
	defer restore(&t.out, &out)()
	defer restore(&t.doubt, 0)()
	t.subshell(subst.Stmts)
	text, unknown := joinPieces(out)
	return strings.TrimRight(text, "\n"), unknown
}

// join expands a word to a single field.
func (t *tracer) join(w *syntax.Word) field {
	if w == nil {
		return field{}
	}
	return whole(t.pieces(w), t.place(w))
}

func whole(pieces []piece, at span) field {
	f := field{at: at}
	f.text, f.unknown = joinPieces(pieces)
	if len(pieces) > 0 {
		f.tail = pieces[len(pieces)-1].from
	}
	return f
}

// fields expands words as a command's arguments.
func (t *tracer) fields(words ...*syntax.Word) []field {
	out := make([]field, 0, len(words))
	for _, w := range words {
		if w == nil || len(w.Parts) == 0 {
			continue
		}
		if items, ok := t.arrayItems(w); ok {
			t.spend(len(items) / 64)
			out = append(out, items...)
			continue
		}
		if lit, ok := w.Parts[0].(*syntax.Lit); ok && len(w.Parts) == 1 && !strings.Contains(lit.Value, `\`) {
			at := t.place(w)
			at.end = min(at.end, at.start+len(lit.Value))
			out = append(out, field{text: lit.Value, at: at})
			continue
		}
		pieces := t.pieces(w)
		switch {
		case len(pieces) == 1 && pieces[0].splits() && pieces[0].from != nil && holdsWords(pieces[0]):
			out = appendSplit(out, t.opened(pieces, holdsWords, 0), func(piece) bool { return true })
		case slices.ContainsFunc(pieces, func(p piece) bool { return p.splits() && (p.text == "" || holdsWords(p)) }):
			from := len(out)
			if out = appendSplit(out, pieces, piece.splits); len(out) == from+1 {
				out[from].at, out[from].quote = t.place(w), bare
			}
		default:
			out = append(out, whole(pieces, t.place(w)))
		}
	}
	return out
}

func (p piece) splits() bool { return p.expanded && p.quote == bare && !p.unknown }

// holdsWords tells a string of arguments from a single value.
func holdsWords(p piece) bool {
	_, _, _, flag := splitFlag(p.text)
	return flag || strings.ContainsAny(p.text, " \t\n")
}

// opened replaces chosen variables by the pieces that they were made of.
func (t *tracer) opened(pieces []piece, chosen func(piece) bool, depth int) []piece {
	var out []piece
	for _, p := range pieces {
		if p.from != nil && !p.from.array && depth < maxDepth && t.steps <= maxSteps && chosen(p) {
			t.spend(1)
			out = append(out, t.opened(p.from.pieces, chosen, depth+1)...)
		} else {
			out = append(out, p)
		}
	}
	return out
}

// arrayItems expands "${NAME[@]}", "$@" and ${NAME[@]+"${NAME[@]}"}.
func (t *tracer) arrayItems(w *syntax.Word) ([]field, bool) {
	if len(w.Parts) != 1 {
		return nil, false
	}
	part := w.Parts[0]
	quoted, _ := part.(*syntax.DblQuoted)
	if quoted != nil && len(quoted.Parts) == 1 {
		part = quoted.Parts[0]
	}
	p, ok := part.(*syntax.ParamExp)
	if !ok || !plainName(p) {
		return nil, false
	}
	index, _ := p.Index.(*syntax.Word)
	if p.Param.Value != "@" && (index == nil || index.Lit() != "@") {
		return nil, false
	}
	v := t.lookup(p.Param.Value)
	switch {
	case v.unset || v.array && len(v.items) == 0:
		return nil, true
	case !v.array:
		return nil, false
	case p.Exp == nil || p.Exp.Op == syntax.DefaultUnset || p.Exp.Op == syntax.DefaultUnsetOrNull:
		return v.items, true
	case p.Exp.Op == syntax.AlternateUnset || p.Exp.Op == syntax.AlternateUnsetOrNull:
		return t.fields(p.Exp.Word), true
	}
	return nil, false
}

// appendSplit cuts pieces into fields at the white space of those that split.
func appendSplit(out []field, pieces []piece, splits func(piece) bool) []field {
	open := false
	add := func(p piece, from, to int) {
		at := p.at
		if p.literal {
			at = span{at.start + from, at.start + to}
		} else if to-from != len(p.text) {
			at = span{}
		}
		if !open {
			out, open = append(out, field{at: span{at.start, at.start}, quote: p.quote}), true
		}
		f := &out[len(out)-1]
		if f.at.end != at.start || f.quote != p.quote {
			at, f.at = span{}, span{}
		}
		f.text += p.text[from:to]
		f.at.end = at.end
		f.unknown = f.unknown || p.unknown
		f.tail = p.from
	}
	for _, p := range pieces {
		if !splits(p) || p.unknown {
			add(p, 0, len(p.text))
			continue
		}
		for from := 0; from < len(p.text); {
			width := strings.IndexAny(p.text[from:], " \t\n")
			if width < 0 {
				add(p, from, len(p.text))
				break
			}
			if width > 0 {
				add(p, from, from+width)
			}
			open, from = false, from+width+1
		}
	}
	return out
}

func number(f field) (int, bool) {
	if f.text == "" {
		return 0, true
	}
	n, err := strconv.Atoi(strings.TrimSpace(f.text))
	return n, err == nil && !f.unknown
}
