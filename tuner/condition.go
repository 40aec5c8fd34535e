package tuner

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
)

// Condition picks the points at which all its clauses hold. The empty
// condition picks every point.
type Condition []Clause

// Clause compares a field with a number or a word. A switch such as dp-attn has neither, and no operator
// unless it is negated.
type Clause struct {
	Field Field
	Op    Operator
	Value int
	Word  string

	among string // see Among
}

// Operator compares a field with a value.
type Operator string

// The operators.
const (
	Equal    Operator = "="
	NotEqual Operator = "!="
	Less     Operator = "<"
	AtMost   Operator = "<="
	Greater  Operator = ">"
	AtLeast  Operator = ">="
)

var (
	comparison = regexp.MustCompile(`^([a-z][\w.-]*)\s*(?:(<=|>=|==|!=|<|>|=)\s*(.+))?$`)
	negation   = regexp.MustCompile(`^(?:not\s+|!\s*)`)
	clauseWord = regexp.MustCompile(`^[\w./:*-]{1,200}$`)
)

var (
	// groupedDigits finds the comma of 8,192, since no clause starts with a digit.
	groupedDigits = regexp.MustCompile(`(\d),(\d{3})\b`)
	conjunction   = regexp.MustCompile(`(?i),|&&|\sand\s`)
	disjunction   = regexp.MustCompile(`(?i)\||\sor\s`)
)

// ParseCondition reads a list such as "dp-attn,conc>=256".
func ParseCondition(text string) (Condition, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if disjunction.MatchString(text) {
		return nil, input.Errorf("%q is not a condition: all of its tests must hold; "+
			"give each alternative a part of its own in a --change file", text)
	}
	var c Condition
	for _, part := range conjunction.Split(groupedDigits.ReplaceAllString(text, "$1$2"), -1) {
		clause, err := parseClause(strings.ToLower(strings.TrimSpace(part)))
		if err != nil {
			return nil, err
		}
		c = append(c, clause)
	}
	return c, nil
}

func parseClause(text string) (Clause, error) {
	rest := negation.ReplaceAllString(text, "")
	m := comparison.FindStringSubmatch(rest)
	var c Clause
	if m != nil {
		c = Clause{Field: Field(strings.ReplaceAll(m[1], "_", "-")), Op: Operator(strings.Replace(m[2], "==", "=", 1))}
	}
	if !slices.Contains(fields(), c.Field) || c.Op == "" && !c.Field.isSwitch() {
		return c, input.Errorf("%q is not a condition; write dp-attn, or compare conc, isl, osl, "+
			"tp or ep with a number, as in conc>=256, or test another field of a row, as in kv-offloading=dram", text)
	}
	var err error
	switch ordered := c.Op != "" && c.Op != Equal && c.Op != NotEqual; {
	case c.Field.isSwitch():
		if ordered || !slices.Contains([]string{"", On, Off}, m[3]) {
			return c, input.Errorf("%q is not a condition; write %s, or not %[2]s", text, c.Field)
		}
		off := (m[3] == Off) != (c.Op == NotEqual)
		if c.Op = ""; off {
			c = c.Negated()
		}
	case c.Field.isWord():
		c.Word = m[3]
		if ordered || !clauseWord.MatchString(c.Word) {
			return c, input.Errorf("%q is not a condition; compare %s with one word, by = or !=", text, c.Field)
		}
	default:
		if c.Value, err = input.Count(m[3]); err != nil {
			return c, input.Errorf("condition %q: %v", text, err)
		}
	}
	if rest != text {
		c = c.Negated()
	}
	return c, nil
}

// Negated returns the clause that holds where c does not.
func (c Clause) Negated() Clause {
	if c.Field.isSwitch() && c.Op == NotEqual {
		return Clause{Field: c.Field}
	}
	c.Op = map[Operator]Operator{
		"": NotEqual, Equal: NotEqual, NotEqual: Equal, Less: AtLeast, AtLeast: Less, Greater: AtMost, AtMost: Greater,
	}[c.Op]
	return c
}

// Accepts reports whether a word meets the clause, in which a star stands for any text.
func (c Clause) Accepts(word string) bool {
	return engines.MatchesWord([]string{c.Word}, word) == (c.Op != NotEqual)
}

// Among returns a clause on a field of rows that holds at these points alone. Until it is told, such a
// clause holds at every point, since any may meet it.
func (c Clause) Among(points []Point) Clause {
	c.among = "\n"
	for _, p := range points {
		c.among += string(p.ID()) + "\n"
	}
	return c
}

// Holds reports whether the condition picks p.
func (c Condition) Holds(p Point) bool {
	return !slices.ContainsFunc(c, func(clause Clause) bool { return !clause.holds(p) })
}

func (c Clause) holds(p Point) bool {
	switch {
	case c.Field.OfRow():
		return c.among == "" || strings.Contains(c.among, "\n"+string(p.ID())+"\n")
	case c.Field.isWord():
		return c.Accepts(c.Field.word(p))
	case c.Field.isSwitch():
		return (c.Field.number(p) > 0) == (c.Op != NotEqual)
	}
	v := c.Field.number(p)
	switch c.Op {
	case NotEqual:
		return v != c.Value
	case Less:
		return v < c.Value
	case AtMost:
		return v <= c.Value
	case Greater:
		return v > c.Value
	case AtLeast:
		return v >= c.Value
	default:
		return v == c.Value
	}
}

func (c Condition) String() string {
	parts := make([]string, len(c))
	for i, clause := range c {
		parts[i] = string(clause.Field)
		switch {
		case clause.Field.isWord():
			parts[i] += string(clause.Op) + clause.Word
		case !clause.Field.isSwitch():
			parts[i] += string(clause.Op) + strconv.Itoa(clause.Value)
		case clause.Op == NotEqual:
			parts[i] = "not " + parts[i]
		}
	}
	return strings.Join(parts, ",")
}

// MarshalText writes what ParseCondition reads.
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is ParseCondition.
func (c *Condition) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCondition(string(text))
	return err
}

// Conditions lists the simple ways to pick some of the points, each subset
// once and under its plainest condition. The first picks them all.
func Conditions(points []Point) []Condition {
	var clauses []Clause
	for _, field := range []Field{FieldConc, FieldDPAttention, FieldISL, FieldOSL, FieldTP, FieldEP} {
		for _, p := range points {
			if field == FieldDPAttention {
				clauses = append(clauses, Clause{Field: field})
			} else if value := field.number(p); value > 0 {
				clauses = append(clauses, Clause{Field: field, Op: AtLeast, Value: value},
					Clause{Field: field, Op: AtMost, Value: value})
			}
		}
	}
	// These come last, so that they only pick what nothing above does.
	clauses = append(clauses, Clause{Field: FieldDPAttention, Op: NotEqual})
	for _, p := range points {
		clauses = append(clauses, FieldOffload.Is(p))
	}
	var all []Condition
	seen := map[string]bool{}
	add := func(c Condition) {
		subset := Picked(c, points)
		if key := fmt.Sprint(subset); !seen[key] && slices.Contains(subset, true) {
			seen[key] = true
			all = append(all, c)
		}
	}
	add(nil)
	for _, clause := range clauses {
		add(Condition{clause})
	}
	single := slices.Clone(all[min(1, len(all)):])
	for i, a := range single {
		for _, b := range single[:i] {
			if a[0].Field != b[0].Field {
				add(Condition{a[0], b[0]})
			}
		}
	}
	return all
}

// Picked says of each point whether the condition holds there.
func Picked(c Condition, points []Point) []bool {
	subset := make([]bool, len(points))
	for i, p := range points {
		subset[i] = c.Holds(p)
	}
	return subset
}

// Tightened returns the condition that both hold, less the bounds that another
// of its bounds implies.
func Tightened(a, b Condition) Condition {
	both := slices.Clone(a)
	for _, clause := range b {
		i := slices.IndexFunc(both, func(c Clause) bool { return c.Field == clause.Field && c.Op == clause.Op })
		switch {
		case i >= 0 && clause.Op == AtLeast:
			both[i].Value = max(both[i].Value, clause.Value)
		case i >= 0 && clause.Op == AtMost:
			both[i].Value = min(both[i].Value, clause.Value)
		case !slices.Contains(both, clause):
			both = append(both, clause)
		}
	}
	return both
}

// Follows reports whether a night may limit a change of its own to a condition. One deployed
// server meets every load, so only a benchmark's settings may depend on that.
func (r Recipe) Follows(c Condition) bool {
	onLoad := slices.ContainsFunc(c, func(clause Clause) bool { return clause.Field == FieldConc })
	return len(c) == 0 || !r.Uniform && (r.Benchmark || !onLoad)
}
