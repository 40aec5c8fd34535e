package tuner

import (
	"cmp"
	"slices"
	"strings"
)

// Field is a property of a point that a clause can test, by the name that a row of InferenceX gives it.
// Those of a group of workers may also have a role, as in decode.tp.
type Field string

// The fields.
const (
	FieldConc        Field = "conc"
	FieldISL         Field = "isl"
	FieldOSL         Field = "osl"
	FieldTP          Field = "tp"
	FieldEP          Field = "ep"
	FieldPP          Field = "pp"
	FieldDCP         Field = "dcp-size"
	FieldPCP         Field = "pcp-size"
	FieldWorkers     Field = "num-worker"
	FieldDPAttention Field = "dp-attn"
	FieldSpeculation Field = "spec-decoding"
	FieldOffload     Field = "kv-offloading"

	FieldOffloadBackend Field = "kv-offload-backend"
	FieldConfigFile     Field = "config-file" // CONFIG_FILE among the row's additional settings
)

var (
	loadFields   = []Field{FieldConc, FieldISL, FieldOSL}
	workerFields = []Field{FieldTP, FieldEP, FieldPP, FieldDCP, FieldPCP, FieldWorkers, FieldDPAttention}
	wordFields   = []Field{FieldSpeculation, FieldOffload}
	// rowFields are in a row but not in its points.
	rowFields = []Field{
		FieldOffloadBackend, FieldConfigFile, "srt-recipe", "eval-srt-recipe", "router", "kv-p2p-transfer",
		"dram-utilization", "duration", "num-nodes",
	}
)

// fields lists every field.
func fields() []Field {
	all := slices.Concat(loadFields, workerFields, wordFields, rowFields)
	for _, f := range workerFields {
		all = append(all, "prefill."+f, "decode."+f)
	}
	return all
}

// CutRole takes the role off a name such as decode.max-running-requests.
func CutRole(name string) (role, own string) {
	if role, own, _ = strings.Cut(name, "."); own != "" && (role == "prefill" || role == "decode") {
		return role, own
	}
	return "", name
}

// OfRow reports whether only a recipe's rows can answer the field. See Clause.Among.
func (f Field) OfRow() bool { return slices.Contains(rowFields, f) }

func (f Field) isWord() bool   { return f.OfRow() || slices.Contains(wordFields, f) }
func (f Field) isSwitch() bool { return strings.HasSuffix(string(f), string(FieldDPAttention)) }

// word returns the value of one of wordFields.
func (f Field) word(p Point) string {
	if f == FieldOffload {
		return cmp.Or(p.Offload, "none")
	}
	return cmp.Or(p.Speculation, "none")
}

// number returns a field's value, with 1 for a switch that is on. It is 0 where the point lacks the field.
func (f Field) number(p Point) int {
	w := p.Workers
	switch role, own, _ := strings.Cut(string(f), "."); {
	case role == "decode" && !p.Disaggregated():
		return 0
	case role == "decode":
		f, w = Field(own), p.Decode
	case role == "prefill":
		f = Field(own)
	default:
		w.DPAttention = w.DPAttention || p.Decode.DPAttention
	}
	switch f {
	case FieldConc:
		return p.Conc
	case FieldISL:
		return p.ISL
	case FieldOSL:
		return p.OSL
	case FieldTP:
		return w.TP
	case FieldEP:
		return max(w.EP, 1)
	case FieldPP:
		return max(w.PP, 1)
	case FieldDCP:
		return max(w.DCP, 1)
	case FieldPCP:
		return max(w.PCP, 1)
	case FieldWorkers:
		return max(w.Count, 1)
	default:
		if w.DPAttention {
			return 1
		}
		return 0
	}
}

// Is returns the clause that a field has the value that it has at a point.
func (f Field) Is(p Point) Clause {
	switch {
	case f.isWord():
		return Clause{Field: f, Op: Equal, Word: f.word(p)}
	case f.isSwitch() && f.number(p) == 0:
		return Clause{Field: f, Op: NotEqual}
	case f.isSwitch():
		return Clause{Field: f}
	}
	return Clause{Field: f, Op: Equal, Value: f.number(p)}
}

// Cover returns conditions that together pick exactly the wanted points, as few as it can find, and
// false if no field tells those from the rest. It prefers a hint that does so alone.
func Cover(points []Point, wanted []bool, hints ...Condition) ([]Condition, bool) {
	for _, c := range slices.Concat(hints, Conditions(points)) {
		if slices.Equal(Picked(c, points), wanted) {
			return []Condition{c}, true
		}
	}
	fits := func(c Condition) bool {
		for i, p := range points {
			if !wanted[i] && c.Holds(p) {
				return false
			}
		}
		return true
	}
	var all []Condition
	for i, p := range points {
		if !wanted[i] || slices.ContainsFunc(all, func(c Condition) bool { return c.Holds(p) }) {
			continue
		}
		var c Condition
		// The last clauses are dropped first, and one launch may serve several loads.
		layout := slices.DeleteFunc(fields(), func(f Field) bool { return f.OfRow() || f == FieldConc })
		for _, f := range append(layout, FieldConc) {
			c = append(c, f.Is(p))
		}
		if !fits(c) {
			return nil, false
		}
		for j := len(c) - 1; j >= 0; j-- {
			if shorter := slices.Delete(slices.Clone(c), j, j+1); fits(shorter) {
				c = shorter
			}
		}
		all = append(all, c)
	}
	return all, true
}
