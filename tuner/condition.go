package tuner

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
)

// Condition picks the points at which all its clauses hold. The empty
// condition picks every point.
type Condition []Clause

// Clause is one comparison, or DPAttention alone.
type Clause struct {
	Field Field
	Op    Operator
	Value int
}

// Field is a property of a point that a clause can test.
type Field string

// The fields.
const (
	FieldConc        Field = "conc"
	FieldISL         Field = "isl"
	FieldOSL         Field = "osl"
	FieldTP          Field = "tp"
	FieldEP          Field = "ep"
	FieldDPAttention Field = "dp-attn"
)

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

var comparison = regexp.MustCompile(`^(conc|isl|osl|tp|ep)\s*(<=|>=|==|!=|<|>|=)\s*(.+)$`)

// groupedDigits finds the comma of 8,192, since no clause starts with a digit.
var groupedDigits = regexp.MustCompile(`(\d),(\d{3})\b`)

// ParseCondition reads a list such as "dp-attn,conc>=256".
func ParseCondition(text string) (Condition, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var c Condition
	for part := range strings.SplitSeq(groupedDigits.ReplaceAllString(text, "$1$2"), ",") {
		part = strings.ToLower(strings.TrimSpace(part))
		if strings.ReplaceAll(part, "_", "-") == string(FieldDPAttention) {
			c = append(c, Clause{Field: FieldDPAttention})
			continue
		}
		m := comparison.FindStringSubmatch(part)
		if m == nil {
			return nil, input.Errorf("%q is not a condition; write dp-attn, or compare conc, isl, osl, "+
				"tp or ep with a number, as in conc>=256", part)
		}
		value, err := input.Count(m[3])
		if err != nil {
			return nil, input.Errorf("condition %q: %v", part, err)
		}
		c = append(c, Clause{Field(m[1]), Operator(strings.Replace(m[2], "==", "=", 1)), value})
	}
	return c, nil
}

// Holds reports whether the condition picks p.
func (c Condition) Holds(p Point) bool {
	return !slices.ContainsFunc(c, func(clause Clause) bool { return !clause.holds(p) })
}

func (c Clause) holds(p Point) bool {
	var v int
	switch c.Field {
	case FieldDPAttention:
		return p.Workers.DPAttention || p.Decode.DPAttention
	case FieldConc:
		v = p.Conc
	case FieldISL:
		v = p.ISL
	case FieldOSL:
		v = p.OSL
	case FieldTP:
		v = p.Workers.TP
	case FieldEP:
		v = max(p.Workers.EP, 1)
	}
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
		if clause.Field != FieldDPAttention {
			parts[i] += string(clause.Op) + strconv.Itoa(clause.Value)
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
			value := map[Field]int{
				FieldConc: p.Conc, FieldISL: p.ISL, FieldOSL: p.OSL, FieldTP: p.Workers.TP,
				FieldEP: max(p.Workers.EP, 1),
			}[field]
			if field == FieldDPAttention {
				clauses = append(clauses, Clause{Field: field})
			} else if value > 0 {
				clauses = append(clauses, Clause{field, AtLeast, value}, Clause{field, AtMost, value})
			}
		}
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
