package tuner

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/input"
	"nightjar/internal/list"
)

// A value follows the point if it has $CONC, $TP, $EP, $ISL or $OSL in it, or whole-number
// arithmetic on them, such as $((CONC*2)).

// pointVariables are the fields that a value can follow. EP_SIZE is what InferenceX's scripts call EP.
var pointVariables = map[string]Field{
	"CONC": FieldConc, "TP": FieldTP, "EP": FieldEP, "EP_SIZE": FieldEP, "ISL": FieldISL, "OSL": FieldOSL,
}

var (
	expansion  = regexp.MustCompile(`\$(?:\{\w+\}|[A-Za-z_]\w*|[({])`)
	braced     = regexp.MustCompile(`\$\{(\w+)\}`)
	identifier = regexp.MustCompile(`\$?\b[A-Za-z_]\w*`)
	// beyondSums finds assignments, powers, shifts, octal and numbers that could overflow.
	beyondSums = regexp.MustCompile(`\+\+|--|\*\*|<<|>>|(?:^|[^<>=])=(?:[^=]|$)|\b0\w|\d[A-Za-z_]|\d{10}|\$(?:[^A-Z]|$)`)
)

// Term is a piece of a value: text, or else arithmetic on a point's fields.
type Term struct {
	Text string
	sum  string
}

// Follows reports whether the term depends on the point.
func (t Term) Follows() bool { return t.sum != "" }

// Spell returns the term's arithmetic, with each field under the name that variable gives it.
func (t Term) Spell(variable func(Field) string) string {
	return identifier.ReplaceAllStringFunc(t.sum, func(name string) string {
		return variable(pointVariables[strings.TrimPrefix(name, "$")])
	})
}

// At works the term out for a point.
func (t Term) At(p Point) (string, error) {
	if !t.Follows() {
		return t.Text, nil
	}
	var lacking error
	sum := t.Spell(func(f Field) string {
		n := f.number(p)
		if n == 0 {
			lacking = fmt.Errorf("%s has no %s for %s to follow", p.ID(), f, t.Text)
		}
		return strconv.Itoa(n)
	})
	if lacking != nil {
		return "", lacking
	}
	x, err := parseSum(sum)
	if err != nil {
		return "", err
	}
	n, err := expand.Arithm(&expand.Config{}, x)
	if err != nil {
		return "", fmt.Errorf("%s has no value at %s: %w", t.Text, p.ID(), err)
	}
	return strconv.Itoa(n), nil
}

func parseSum(sum string) (syntax.ArithmExpr, error) {
	x, err := syntax.NewParser().Arithmetic(strings.NewReader("(" + sum + ")"))
	if err == nil && (x == nil || int(x.End().Offset()) != len(sum)+2) {
		err = errors.New("its brackets do not match")
	}
	return x, err
}

// Terms splits a value. It fails on whatever a shell would expand and a point cannot give.
func Terms(value string) ([]Term, error) {
	var terms []Term
	for {
		at := expansion.FindStringIndex(value)
		if at == nil {
			return append(terms, Term{Text: value}), nil
		}
		text := value[at[0]:at[1]]
		if strings.HasPrefix(value[at[0]:], "$((") {
			text = value[at[0] : at[0]+1+bracketed(value[at[0]+1:])]
		}
		sum := braced.ReplaceAllString(text, "$$$1")
		if inner, ok := strings.CutPrefix(sum, "$(("); ok {
			if sum, ok = strings.CutSuffix(inner, "))"); !ok {
				sum = ""
			}
		}
		if !isSum(sum) {
			return nil, fmt.Errorf("%.40q does not follow the point", value[at[0]:])
		}
		terms = append(terms, Term{Text: value[:at[0]]}, Term{text, strings.TrimSpace(sum)})
		value = value[at[0]+len(text):]
	}
}

// bracketed returns the length of text up to the bracket that closes its first.
func bracketed(text string) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}

var sumText = regexp.MustCompile(`^[\w $+*/%<>=?:()-]{1,200}$`)

func isSum(sum string) bool {
	unknown := func(name string) bool { return pointVariables[strings.TrimPrefix(name, "$")] == "" }
	if !sumText.MatchString(sum) || beyondSums.MatchString(sum) || bracketed("("+sum+")") != len(sum)+2 ||
		slices.ContainsFunc(identifier.FindAllString(sum, -1), unknown) {
		return false
	}
	_, err := parseSum(sum)
	return err == nil
}

// FollowsPoint reports whether a value has terms that depend on the point, and none that cannot be worked out.
func FollowsPoint(value string) bool {
	terms, _ := Terms(value) // what does not parse follows nothing
	return slices.ContainsFunc(terms, Term.Follows)
}

// Followed lists the fields that a value follows.
func Followed(value string) []Field {
	var fields []Field
	terms, _ := Terms(value) // as above
	for _, t := range terms {
		t.Spell(func(f Field) string {
			fields = list.AppendNew(fields, f)
			return ""
		})
	}
	return fields
}

// ValueAt returns what a value is at a point. One that does not follow the point is as it is.
func ValueAt(value string, p Point) (string, error) {
	terms, _ := Terms(value) // as above
	if len(terms) < 2 {
		return value, nil
	}
	var b strings.Builder
	for _, t := range terms {
		text, err := t.At(p)
		if err != nil {
			return "", err
		}
		b.WriteString(text)
	}
	return b.String(), nil
}

// meantSum returns the arithmetic that a value such as $CONC*2, CONC*2 or a catalogue's =conc is meant as.
// Words such as "ep" and "tp-4" are text.
func meantSum(value string, terms []Term) (sum string, ok bool) {
	if len(terms) == 3 && terms[0].Text+terms[2].Text == "" {
		return "", false
	}
	sum = strings.NewReplacer("$[", "", "$", "", "{", "", "}", "", "]", "").Replace(value)
	sum, marked := strings.CutPrefix(strings.ToUpper(sum), "=")
	marked = marked || strings.ContainsAny(value, "$*+{") || strings.Contains(sum, "CONC")
	return sum, marked && identifier.MatchString(sum) && isSum(sum)
}

// CheckValues refuses a value that reads as a shell's expansion or as arithmetic, but would be written as text.
func (c Change) CheckValues() error {
	for name, value := range c.values() {
		terms, err := Terms(value)
		if err != nil {
			return input.Errorf("the value of %s cannot be honoured: %v; use $CONC, $TP, $EP, $ISL or $OSL, "+
				"or arithmetic on them such as $((CONC*2)), or write the value out", name, err)
		}
		if sum, ok := meantSum(value, terms); ok {
			return input.Errorf("the value of %s, %q, would reach the server as text; to follow the point, write $((%s))",
				name, value, sum)
		}
	}
	return nil
}
