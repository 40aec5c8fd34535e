package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/input"
)

// Kind is what a place in a file holds.
type Kind int

// The kinds.
const (
	Missing Kind = iota
	Null
	Scalar
	Mapping
	Sequence
)

func (k Kind) String() string {
	return [...]string{"nothing", "nothing", "a single value", "a map", "a list"}[k]
}

// Node is a place in a file, named by its path from the top of a document.
// The place may be empty, and a Node stays usable across edits.
//
// Reading sees what a YAML loader would: aliases and merge keys are followed,
// and of two equal keys the later counts.
type Node struct {
	file   *File
	parent *Node  // nil at the top of a document
	key    string // within a map
	index  int    // within a list or the file; -1 within a map

	version int // of the file, when found was filled
	found   slot
}

// slot is where a value is written: holder.Content[at]. For a key that is
// merged in, holder is the map that it comes from.
type slot struct {
	holder   *yaml.Node
	at       int
	repeated bool // an earlier entry of holder has the same key
}

func (s slot) value() *yaml.Node { return s.holder.Content[s.at] }
func (s slot) key() *yaml.Node   { return s.holder.Content[s.at-1] }

// Get returns the place that the keys lead to.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		n = &Node{file: n.file, parent: n, key: key, index: -1}
	}
	return n
}

// Index returns the place of a list's item.
func (n *Node) Index(i int) *Node { return &Node{file: n.file, parent: n, index: max(i, 0)} }

// Items returns the items of a list; none for any other kind.
func (n *Node) Items() []*Node {
	if n.Kind() != Sequence {
		return nil
	}
	items := make([]*Node, len(n.target().Content))
	for i := range items {
		items[i] = n.Index(i)
	}
	return items
}

// Entries returns the values of a map, each key once, its own before those
// merged in; none for any other kind.
func (n *Node) Entries() []*Node {
	var entries []*Node
	for _, s := range slots(n.target()) {
		entry := n.Get(deref(s.key()).Value)
		entry.version, entry.found = n.file.version, s
		entries = append(entries, entry)
	}
	return entries
}

// Key returns the last key of the node's path; "" for an item or a document.
func (n *Node) Key() string { return n.key }

// Parent returns the map or list that holds the place; for a document, itself.
func (n *Node) Parent() *Node { return cmp.Or(n.parent, n) }

// File returns the file that the place is in.
func (n *Node) File() *File { return n.file }

// Kind says what is there.
func (n *Node) Kind() Kind {
	switch t := n.target(); {
	case t == nil:
		return Missing
	case t.Kind == yaml.MappingNode:
		return Mapping
	case t.Kind == yaml.SequenceNode:
		return Sequence
	case t.Tag == "!!null":
		return Null
	default:
		return Scalar
	}
}

// Exists reports whether the place is written, if only as a null.
func (n *Node) Exists() bool { return n.target() != nil }

// Text returns a scalar as it is spelt, less its quoting; "" for any other kind.
func (n *Node) Text() string {
	if n.Kind() != Scalar {
		return ""
	}
	return n.target().Value
}

// IsString reports whether YAML reads a scalar as text, not as a number or a boolean.
func (n *Node) IsString() bool { return n.Kind() == Scalar && n.target().Tag == "!!str" }

// IsQuoted reports whether a scalar stands in quotes.
func (n *Node) IsQuoted() bool { return n.Exists() && n.target().Style&quotes != 0 }

// IsFlow reports whether a list or a map stands in brackets.
func (n *Node) IsFlow() bool { return n.Exists() && n.target().Style&yaml.FlowStyle != 0 }

// Line returns the line of the node's key or item or, if the place is empty,
// that of the nearest parent.
func (n *Node) Line() int {
	switch s := n.slot(); {
	case s.holder == nil && n.parent == nil:
		return 1
	case s.holder == nil:
		return n.parent.Line()
	case n.index < 0:
		return s.key().Line
	default:
		return s.value().Line
	}
}

// Path spells the place, as in workloads[0].isl.
func (n *Node) Path() string {
	switch {
	case n.parent == nil:
		return ""
	case n.index >= 0:
		return fmt.Sprintf("%s[%d]", n.parent.Path(), n.index)
	default:
		return strings.TrimPrefix(n.parent.Path()+"."+n.key, ".")
	}
}

// Errorf returns an input.Error that gives the node's file, line and path. The
// text should end with the remedy.
func (n *Node) Errorf(format string, args ...any) error {
	problem := fmt.Sprintf(format, args...)
	if path := n.Path(); path != "" {
		problem = path + ": " + problem
	}
	return &input.Error{File: n.file.name, Line: n.Line(), Problem: problem}
}

// Aliases returns the lines of the aliases that an edit of this place reaches
// too, because it or one of its parents bears their anchor.
func (n *Node) Aliases() []int {
	var anchored []*yaml.Node
	for p := n; p != nil; p = p.parent {
		if p.own() && p.written().Anchor != "" {
			anchored = append(anchored, p.written())
		}
	}
	var lines []int
	var visit func(nodes []*yaml.Node)
	visit = func(nodes []*yaml.Node) {
		for _, y := range nodes {
			if y.Kind == yaml.AliasNode && slices.Contains(anchored, y.Alias) {
				lines = append(lines, y.Line)
			}
			visit(y.Content)
		}
	}
	visit(n.file.docs)
	return lines
}

func (n *Node) slot() slot {
	if n.version != n.file.version {
		n.version, n.found = n.file.version, n.locate()
	}
	return n.found
}

func (n *Node) locate() slot {
	if n.parent == nil {
		if n.index < len(n.file.docs) {
			return slot{holder: n.file.docs[n.index]}
		}
		return slot{}
	}
	holder := n.parent.target()
	if n.index < 0 {
		return lookup(holder, n.key)
	}
	if holder != nil && holder.Kind == yaml.SequenceNode && n.index < len(holder.Content) {
		return slot{holder: holder, at: n.index}
	}
	return slot{}
}

// written returns the value as the file has it, which may be an alias.
func (n *Node) written() *yaml.Node {
	if s := n.slot(); s.holder != nil {
		return s.value()
	}
	return nil
}

func (n *Node) target() *yaml.Node { return deref(n.written()) }

// own reports whether the value is written at this very path, and not reached
// through an alias or a merge key.
func (n *Node) own() bool {
	return n.Exists() && (n.parent == nil || n.parent.own() && n.slot().holder == n.parent.written())
}

func deref(y *yaml.Node) *yaml.Node {
	if y != nil && y.Kind == yaml.AliasNode {
		return y.Alias
	}
	return y
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// merged returns the maps that m takes keys from, the strongest first.
func merged(m *yaml.Node) []*yaml.Node {
	var sources []*yaml.Node
	for i := len(m.Content) - 2; i >= 0; i -= 2 {
		if !isMerge(m.Content[i]) {
			continue
		}
		if v := deref(m.Content[i+1]); v.Kind == yaml.SequenceNode {
			sources = append(sources, v.Content...)
		} else {
			sources = append(sources, v)
		}
	}
	return sources
}

func lookup(m *yaml.Node, key string) slot {
	if m == nil || m.Kind != yaml.MappingNode {
		return slot{}
	}
	for i := len(m.Content) - 2; i >= 0; i -= 2 {
		if k := m.Content[i]; !isMerge(k) && deref(k).Value == key {
			return slot{holder: m, at: i + 1}
		}
	}
	return inherited(m, key)
}

func inherited(m *yaml.Node, key string) slot {
	for _, source := range merged(m) {
		if s := lookup(deref(source), key); s.holder != nil {
			return s
		}
	}
	return slot{}
}

// EachEntry visits what a loader finds in a map of the parser's tree.
func EachEntry(m *yaml.Node, visit func(key, value *yaml.Node, repeated bool)) {
	for _, s := range slots(m) {
		visit(deref(s.key()), s.value(), s.repeated)
	}
}

// slots returns what lookup finds for each key of m.
func slots(m *yaml.Node) []slot {
	if m == nil || m.Kind != yaml.MappingNode {
		return nil
	}
	all := make([]slot, 0, len(m.Content)/2)
	position := make(map[string]int, len(m.Content)/2)
	add := func(s slot, wins bool) {
		key := deref(s.key()).Value
		if i, seen := position[key]; !seen {
			position[key] = len(all)
			all = append(all, s)
		} else if wins {
			s.repeated = true
			all[i] = s
		}
	}
	for i := 0; i < len(m.Content); i += 2 {
		if !isMerge(m.Content[i]) {
			add(slot{holder: m, at: i + 1}, true)
		}
	}
	for _, source := range merged(m) {
		for _, s := range slots(deref(source)) {
			add(s, false)
		}
	}
	return all
}
