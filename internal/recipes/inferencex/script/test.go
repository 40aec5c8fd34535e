package script

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// test answers [[ … ]].
func (t *tracer) test(x syntax.TestExpr) answer {
	switch x := x.(type) {
	case *syntax.Word:
		return t.unary("-n", t.join(x))
	case *syntax.ParenTest:
		return t.test(x.X)
	case *syntax.UnaryTest:
		if x.Op == syntax.TsNot {
			return t.test(x.X).not()
		}
		if word, ok := x.X.(*syntax.Word); ok {
			return t.unary(x.Op.String(), t.join(word))
		}
	case *syntax.BinaryTest:
		return t.binaryTest(x)
	}
	return unsure
}

func and(a, b answer) answer { return or(a.not(), b.not()).not() }

func (t *tracer) binaryTest(x *syntax.BinaryTest) answer {
	left, _ := x.X.(*syntax.Word)
	right, _ := x.Y.(*syntax.Word)
	switch {
	case x.Op == syntax.AndTest:
		return and(t.test(x.X), t.test(x.Y))
	case x.Op == syntax.OrTest:
		return or(t.test(x.X), t.test(x.Y))
	case left == nil || right == nil:
		return unsure
	}
	switch op := x.Op.String(); op {
	case "=", "==":
		return t.matches(t.join(left), right)
	case "!=":
		return t.matches(t.join(left), right).not()
	case "=~":
		source, unknown := t.quoteMeta(right, regexp.QuoteMeta)
		return t.search(source, t.join(left), unknown)
	default:
		return compare(t.join(left), op, t.join(right))
	}
}

// quoteMeta expands a pattern, in which quoted text stands for itself.
func (t *tracer) quoteMeta(w *syntax.Word, quote func(string) string) (string, bool) {
	pieces := t.pieces(w)
	for i, p := range pieces {
		if escaped := p.at.valid() && !p.literal && !p.expanded; p.quote != bare || escaped {
			pieces[i].text = quote(p.text)
		}
	}
	return joinPieces(pieces)
}

func (t *tracer) matches(subject field, w *syntax.Word) answer {
	glob, unknown := t.quoteMeta(w, func(text string) string { return pattern.QuoteMeta(text, 0) })
	if !strings.ContainsAny(glob, `*?[\(`) {
		return compare(subject, "=", field{text: glob, unknown: unknown})
	}
	source, err := pattern.Regexp(glob, pattern.EntireString)
	return t.search(source, subject, unknown || err != nil)
}

func (t *tracer) search(source string, subject field, unknown bool) answer {
	if unknown || subject.unknown {
		return unsure
	}
	t.spend(len(source) / 16)
	known, ok := t.in.patterns.Load(source)
	if !ok {
		known, _ = regexp.Compile(source)
		t.in.patterns.Store(source, known)
	}
	if re := known.(*regexp.Regexp); re != nil {
		return answerOf(re.MatchString(subject.text))
	}
	return unsure
}

func (t *tracer) unary(op string, f field) answer {
	switch {
	case f.unknown || f.text == "" && f.tail != nil && t.run.doubts["$"+f.tail.name]:
	case op == "-n":
		return answerOf(f.text != "")
	case op == "-z":
		return answerOf(f.text == "")
	case op == "-v" && f.text != "":
		return answerOf(!t.lookup(f.text).unset)
	case t.Exists != nil && slices.Contains([]string{"-e", "-f", "-x", "-r", "-s"}, op):
		if exists, known := t.Exists(f.text); known {
			return answerOf(exists)
		}
	}
	return unsure
}

func compare(a field, op string, b field) answer {
	if a.unknown || b.unknown {
		return unsure
	}
	switch op {
	case "=", "==":
		return answerOf(a.text == b.text)
	case "!=":
		return answerOf(a.text != b.text)
	}
	x, okX := number(a)
	y, okY := number(b)
	order := cmp.Compare(x, y)
	which := slices.Index([]string{"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}, op)
	if !okX || !okY || which < 0 {
		return unsure
	}
	return answerOf([]bool{order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0}[which])
}

// bracket answers the arguments of [ or test.
func (t *tracer) bracket(args []field) answer {
	if len(args) > 3 && len(args) < maxNesting {
		if i := slices.Index(texts(args), "-o"); i > 0 {
			return or(t.bracket(args[:i]), t.bracket(args[i+1:]))
		}
		if i := slices.Index(texts(args), "-a"); i > 0 {
			return and(t.bracket(args[:i]), t.bracket(args[i+1:]))
		}
	}
	switch {
	case len(args) == 0:
		return no
	case len(args) == 1:
		return t.unary("-n", args[0])
	case len(args) > 4:
		return unsure
	case args[0].text == "!":
		return t.bracket(args[1:]).not()
	case len(args) == 2:
		return t.unary(args[0].text, args[1])
	case len(args) == 3 && strings.HasPrefix(args[1].text, "-") && (args[0].text == "" || args[2].text == ""):
		return no // unlike [[, it takes no empty string for a number
	case len(args) == 3:
		return compare(args[0], args[1].text, args[2])
	}
	return unsure
}
