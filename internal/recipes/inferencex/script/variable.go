package script

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// variable is a value and the assignment that made it. A new value is a new
// variable, so that a piece can keep the one that it came from.
type variable struct {
	name     string
	pieces   []piece           // of a string
	items    []field           // of an array
	table    map[string]string // of an associative array
	array    bool
	unset    bool
	exported bool
	own      bool           // the main script assigned or exported it
	assign   *syntax.Assign // nil unless the main script made it in one assignment
}

func (v *variable) text() (text string, unknown bool) {
	if v.array {
		if len(v.items) == 0 {
			return "", false
		}
		return v.items[0].text, v.items[0].unknown
	}
	return joinPieces(v.pieces)
}

var notSet = &variable{unset: true}

func unknownValue(name string) *variable {
	return &variable{pieces: []piece{{text: "$" + name, unknown: true}}}
}

func (t *tracer) lookup(name string) *variable {
	if v := t.vars[name]; v != nil {
		return v
	}
	text, set := t.Env[name]
	switch name {
	case "0":
		text, set = t.main.name, true
	case "BASH_SOURCE":
		text, set = t.in.name, true
	case "?", "!", "$", "-", "RANDOM", "SECONDS", "PWD", "HOME", "USER", "PATH", "HOSTNAME", "BASH_REMATCH", "PIPESTATUS":
		if !set {
			return unknownValue(name)
		}
	case "@", "*":
		return &variable{items: t.params, array: true}
	}
	if n := int(name[0] - '0'); len(name) == 1 && n >= 1 && n <= min(len(t.params), 9) {
		return &variable{pieces: []piece{{text: t.params[n-1].text, unknown: t.params[n-1].unknown}}}
	}
	if !set {
		return notSet
	}
	v := &variable{name: name, pieces: []piece{{text: text}}, exported: true}
	if name != "BASH_SOURCE" {
		t.vars[name] = v
	}
	return v
}

// store gives a name a new value, which a doubtful branch makes unknown.
func (t *tracer) store(name string, v *variable) {
	old := t.lookup(name)
	if t.doubt > 0 {
		v = t.doubted(name, old, v)
	}
	v.name = name
	v.exported = v.exported || old.exported && !v.unset
	v.own = t.in == t.main
	t.bind(name, v)
}

// binding is what a name stood for before a subshell changed it.
type binding struct {
	name string
	was  *variable
}

// bind makes a name stand for a variable, or for none.
func (t *tracer) bind(name string, v *variable) {
	if t.subshells > 0 {
		t.rebound = append(t.rebound, binding{name, t.vars[name]})
	}
	t.vars[name] = v
}

// doubted returns what is known of a variable that has one of two values.
func (t *tracer) doubted(name string, old, v *variable) *variable {
	if v.array || old.array {
		same := 0
		for same < min(len(old.items), len(v.items)) && old.items[same].text == v.items[same].text {
			same++
		}
		for _, item := range slices.Concat(old.items[same:], v.items[same:]) {
			t.doubtFlags(item.text)
		}
		t.run.doubts["$"+name] = true
		return &variable{array: true, items: slices.Clip(v.items[:same])}
	}
	before, _ := old.text()
	after, _ := v.text()
	if before == after && old.unset == v.unset && (old.exported || !v.exported) {
		return v
	}
	t.run.doubts["$"+name] = true
	if t.doubtFlags(before + " " + after) {
		return &variable{}
	}
	unknown := unknownValue(name)
	unknown.exported = v.exported
	return unknown
}

func (t *tracer) doubtFlags(text string) (found bool) {
	for word := range strings.FieldsSeq(text) {
		if name, _, _, ok := splitFlag(word); ok {
			t.run.doubts[Normal(name)], found = true, true
		}
	}
	return found
}

// evaluate returns the value that an assignment gives.
func (t *tracer) evaluate(a *syntax.Assign) *variable {
	old, v := t.lookup(a.Name.Value), &variable{}
	switch {
	case old.table != nil:
		return t.evaluateTable(a, old)
	case a.Index != nil:
		return t.evaluateItem(a, old)
	case a.Array != nil:
		v.array = true
		if a.Append {
			v.items = slices.Clip(old.items)
			if t.doubt == 0 && t.depth == 0 {
				v.items = old.items // nothing else holds it, so it may grow in place
			}
		}
		for _, elem := range a.Array.Elems {
			v.items = append(v.items, t.fields(elem.Value)...)
		}
	case a.Append:
		v.pieces = slices.Concat(old.pieces, t.pieces(a.Value))
	default:
		v.pieces = t.pieces(a.Value)
	}
	if t.in == t.main && !a.Append {
		v.assign = a
	}
	if text, _ := joinPieces(v.pieces); len(text)+len(v.pieces)+len(v.items) > maxValue {
		t.spend(maxSteps)
		return unknownValue(a.Name.Value)
	}
	return v
}

func (t *tracer) evaluateItem(a *syntax.Assign, old *variable) *variable {
	i, known := t.arithmetic(a.Index)
	if !known || i < 0 || i > len(old.items) {
		return unknownValue(a.Name.Value)
	}
	t.spend(len(old.items) / 64)
	items := slices.Clone(old.items)
	if i == len(items) {
		items = append(items, field{})
	}
	items[i] = t.join(a.Value)
	return &variable{array: true, items: items}
}

func (t *tracer) evaluateTable(a *syntax.Assign, old *variable) *variable {
	t.spend(len(old.table) / 16)
	table, unknown := maps.Clone(old.table), false
	put := func(index syntax.ArithmExpr, value *syntax.Word) {
		key, v := t.key(index), t.join(value)
		table[key.text], unknown = v.text, unknown || key.unknown || v.unknown
	}
	if a.Array == nil {
		put(a.Index, a.Value)
	} else {
		for _, elem := range a.Array.Elems {
			put(elem.Index, elem.Value)
		}
	}
	if unknown {
		return unknownValue(a.Name.Value)
	}
	return &variable{table: table}
}

func (t *tracer) key(index syntax.ArithmExpr) field {
	word, ok := index.(*syntax.Word)
	if !ok {
		return field{unknown: true}
	}
	var pieces []piece
	for i, part := range word.Parts {
		if _, literal := part.(*syntax.Lit); literal {
			pieces = append(pieces, piece{text: t.in.text(spanOf(part))}) // Parse may have masked it
		} else {
			pieces = t.appendParts(pieces, word.Parts[i:i+1], bare)
		}
	}
	return whole(pieces, span{})
}

func (t *tracer) declare(c *syntax.DeclClause) {
	options := ""
	for _, a := range c.Args {
		if a.Name == nil {
			if word := t.join(a.Value); strings.HasPrefix(word.text, "-") {
				options += word.text
			} else if name, value, _ := strings.Cut(word.text, "="); syntax.ValidName(name) && c.Variant.Value == "export" {
				t.store(name, &variable{pieces: []piece{{text: value, unknown: word.unknown || value == ""}}, exported: true})
			}
			continue
		}
		t.declareOne(c.Variant.Value, options, a)
	}
}

func (t *tracer) declareOne(variant, options string, a *syntax.Assign) {
	name, exports := a.Name.Value, variant == "export" || strings.Contains(options, "x")
	local := len(t.locals) > 0 && variant != "export" && variant != "readonly" && !strings.Contains(options, "g")
	if local {
		hidden := t.locals[len(t.locals)-1]
		if _, again := hidden[name]; !again {
			hidden[name] = t.vars[name]
		}
		defer restore(&t.doubt, t.doubt-t.doubtAt[returns])()
	}
	if strings.Contains(options, "A") {
		t.bind(name, &variable{table: map[string]string{}})
	}
	v := *t.lookup(name)
	switch {
	case !a.Naked:
		v = *t.evaluate(a)
	case local && v.table == nil:
		v = variable{unset: true}
	}
	v.exported = v.exported || exports
	t.store(name, &v)
}

func (t *tracer) subshell(stmts []*syntax.Stmt) answer {
	defer restore(&t.subshells, t.subshells+1)()
	defer restore(&t.depth, t.depth+1)()
	defer restore(&t.doubtAt, [...]int{t.doubt, t.doubt, t.doubt, t.doubt, t.doubt})()
	mark := len(t.rebound)
	status := t.block(stmts)
	for _, b := range slices.Backward(t.rebound[mark:]) {
		t.vars[b.name] = b.was
	}
	t.rebound = t.rebound[:mark]
	if t.jump != noJump {
		t.jump, status = noJump, t.status
	}
	return status
}

// environment shows a tracer's variables to the library's expander, and notes
// when that reads an unknown one.
type environment struct{ *tracer }

func (e environment) Get(name string) expand.Variable {
	if name == "" {
		return expand.Variable{}
	}
	v := e.lookup(name)
	out := expand.Variable{Set: !v.unset, Kind: expand.String}
	switch {
	case v.unset:
		return expand.Variable{}
	case v.table != nil:
		out.Kind, out.Map = expand.Associative, v.table
	case v.array:
		e.spend(len(v.items) / 64)
		out.Kind, out.List = expand.Indexed, texts(v.items)
		e.sawUnknown = e.sawUnknown || e.run.doubts["$"+name] || anyUnknown(v.items)
	default:
		text, unknown := v.text()
		out.Str, e.sawUnknown = text, e.sawUnknown || unknown || text == "" && e.run.doubts["$"+name]
	}
	return out
}

func (environment) Each(func(string, expand.Variable) bool) {}

func (e environment) Set(name string, v expand.Variable) error {
	if name != "" {
		e.store(name, &variable{pieces: []piece{{text: v.Str, unknown: e.sawUnknown}}})
	}
	return nil
}
