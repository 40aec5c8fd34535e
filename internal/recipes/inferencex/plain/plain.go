// Package plain reads YAML as a program that loads it sees it: aliases and
// merge keys are resolved, and the last of two equal keys wins. Every method
// accepts a nil Value, which stands for a missing one.
package plain

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
)

// The largest master config has about 30,000 values.
var limits = yamlfile.Limits{Depth: 200, Values: 5_000_000}

// Kind is a value's type.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	String
	Literal // a number or a boolean
	List
	Map
)

// Value is a YAML value. It is shared, and never changed once made.
type Value struct {
	Kind  Kind
	Text  string   // of a scalar
	Items []*Value // of a list or a map

	// Key names a map's item. Line and Column are the key's, or else the value's own.
	Key          string
	Line, Column int
	Repeated     bool // an earlier item of the same map had this key
}

// Parse reads the first document of a text. The name is for messages.
func Parse(name string, text []byte) (*Value, error) {
	docs, err := limits.Documents(name, text)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		return &Value{}, nil
	}
	return shared{}.convert(docs[0].Content[0]), nil
}

// shared holds the items of each list and map, so that an alias copies none.
type shared map[*yaml.Node][]*Value

func (seen shared) convert(n *yaml.Node) *Value {
	n = cmp.Or(n.Alias, n)
	v := &Value{Line: n.Line, Column: n.Column}
	if v.Kind, v.Text = kindOf(n); v.Kind < List {
		return v
	}
	if v.Items = seen[n]; v.Items != nil {
		return v
	}
	if v.Kind == List {
		for _, item := range n.Content {
			v.Items = append(v.Items, seen.convert(item))
		}
	}
	yamlfile.EachEntry(n, func(key, value *yaml.Node, repeated bool) {
		item := seen.convert(value)
		item.Key, item.Line, item.Column, item.Repeated = key.Value, key.Line, key.Column, repeated
		v.Items = append(v.Items, item)
	})
	seen[n] = v.Items
	return v
}

func kindOf(n *yaml.Node) (Kind, string) {
	if n.Kind == yaml.MappingNode {
		return Map, ""
	}
	if n.Kind == yaml.SequenceNode {
		return List, ""
	}
	switch n.Tag {
	case "!!null":
		return Null, ""
	case "!!bool":
		return Literal, strings.ToLower(n.Value)
	case "!!int", "!!float":
		return Literal, n.Value
	}
	return String, n.Value
}

// Is reports whether the value exists and is of that kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// Set reports whether the value exists and is not null.
func (v *Value) Set() bool { return v != nil && v.Kind != Null }

// Fields returns a map's items.
func (v *Value) Fields() []*Value {
	if !v.Is(Map) {
		return nil
	}
	return v.Items
}

// Each returns a list's items; any other value is a list of itself.
func (v *Value) Each() []*Value {
	switch {
	case !v.Set():
		return nil
	case v.Kind == List:
		return v.Items
	}
	return []*Value{v}
}

// Get follows keys through nested maps.
func (v *Value) Get(path ...string) *Value {
	for _, key := range path {
		i := slices.IndexFunc(v.Fields(), func(item *Value) bool { return item.Key == key })
		if i < 0 {
			return nil
		}
		v = v.Items[i]
	}
	return v
}

// At returns the value's line, or 0.
func (v *Value) At() int {
	if v == nil {
		return 0
	}
	return v.Line
}

// String returns a scalar's text, and a list or a map as JSON with sorted keys.
func (v *Value) String() string {
	switch {
	case v == nil:
		return ""
	case v.Kind < List:
		return v.Text
	}
	return string(v.appendJSON(nil))
}

func (v *Value) appendJSON(b []byte) []byte {
	items, brackets := v.Items, "[]"
	switch v.Kind {
	case Null:
		return append(b, "null"...)
	case String:
		return strconv.AppendQuote(b, v.Text)
	case Literal:
		return append(b, v.Text...)
	case Map:
		items, brackets = slices.Clone(items), "{}"
		slices.SortFunc(items, func(a, b *Value) int { return strings.Compare(a.Key, b.Key) })
	case List:
	}
	b = append(b, brackets[0])
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		if v.Kind == Map {
			b = append(strconv.AppendQuote(b, item.Key), ':')
		}
		b = item.appendJSON(b)
	}
	return append(b, brackets[1])
}

// Int returns a whole number, or otherwise if the value is not one.
func (v *Value) Int(otherwise int) int {
	if !v.Set() {
		return otherwise
	}
	n, err := strconv.Atoi(v.Text)
	if err != nil {
		if n, err = input.Count(v.Text); err != nil {
			return otherwise
		}
	}
	return n
}

// Bool reports whether the value is true, in any of YAML 1.1's spellings.
func (v *Value) Bool() bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(strings.TrimSpace(v.String())))
}

// Without returns a map less some of its keys.
func (v *Value) Without(keys ...string) *Value {
	if !v.Is(Map) {
		return v
	}
	out := *v
	out.Items = slices.DeleteFunc(slices.Clone(v.Items), func(item *Value) bool { return slices.Contains(keys, item.Key) })
	return &out
}

// Leaves visits all that nested maps hold, by names such as moe_config.backend.
func (v *Value) Leaves(visit func(name string, leaf *Value)) { v.leaves("", visit) }

func (v *Value) leaves(prefix string, visit func(string, *Value)) {
	for _, item := range v.Fields() {
		if len(item.Fields()) > 0 {
			item.leaves(prefix+item.Key+".", visit)
		} else {
			visit(prefix+item.Key, item)
		}
	}
}
