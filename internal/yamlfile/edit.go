package yamlfile

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Set writes a value at the place, and adds the maps that lead to it. A new
// key goes last in its map. A scalar keeps the quotes of the one it replaces.
//
// What an alias or a merge key brought here is overridden here, and stays as it
// is for others. A value that bears an anchor changes for its Aliases too.
func (n *Node) Set(v Value) (err error) {
	defer n.file.undoOn(&err, n.file.text)
	if n.Kind() == Scalar && v.node.Kind == yaml.ScalarNode && n.Text() == v.node.Value {
		return nil
	}
	return n.set(v.node)
}

func (n *Node) set(v *yaml.Node) error {
	switch parent := n.parent; {
	case parent == nil && !n.Exists():
		return n.begin(v)
	case parent == nil:
		return n.replace(v)
	case n.index >= 0 && !n.Exists():
		return n.Errorf("there is no such item to change")
	case n.index < 0 && parent.Kind() <= Null:
		return parent.set(Map(Pair{n.key, Value{v}}).node)
	case n.index < 0 && parent.Kind() != Mapping:
		return parent.Errorf("this is %s, so %s cannot be set in it; make it a map", parent.Kind(), n.key)
	}
	if err := n.parent.adopt(); err != nil {
		return err
	}
	if n.own() {
		return n.replace(v)
	}
	if n.Kind() == Scalar {
		v = quotedLike(v, n.target())
	}
	return n.parent.insert(len(n.parent.written().Content), String(n.key).node, v)
}

// Append adds items to the end of a list, which need not exist yet.
func (n *Node) Append(items ...Value) error { return n.Insert(len(n.Items()), items...) }

// Insert adds items to a list, so that the first has index i.
func (n *Node) Insert(i int, items ...Value) (err error) {
	defer n.file.undoOn(&err, n.file.text)
	switch {
	case len(items) == 0:
		return nil
	case n.Kind() <= Null:
		return n.set(List(items...).node)
	case n.Kind() != Sequence || i < 0 || i > len(n.Items()):
		return n.Errorf("this is not a list of %d items or more, so nothing can be added there", i)
	}
	if err := n.adopt(); err != nil {
		return err
	}
	return n.insert(i, List(items...).node.Content...)
}

// Delete removes a key, as often as it is written, or an item. The comment on
// its line goes with it. A key that is merged in cannot be removed.
func (n *Node) Delete() (err error) {
	defer n.file.undoOn(&err, n.file.text)
	if !n.Exists() {
		return nil
	}
	if err := n.detach("removed"); err != nil {
		return err
	}
	for {
		s := n.slot()
		from := s.at + 1 - width(s.holder)
		remove := func() { s.holder.Content = slices.Delete(s.holder.Content, from, s.at+1) }
		if err := n.commit(remove, n.file.removal(n.parent.slot(), from)); err != nil || n.index >= 0 || !n.Exists() {
			return err
		}
	}
}

// Rename gives a key another name, as often as it is written.
func (n *Node) Rename(key string) (err error) {
	defer n.file.undoOn(&err, n.file.text)
	switch {
	case !n.Exists() || n.key == key:
		return nil
	case n.index >= 0:
		return n.Errorf("only a key can be renamed")
	case n.parent.Get(key).Exists():
		return n.Errorf("it cannot be renamed to %s, which is there already; remove one of the two", key)
	}
	if err := n.detach("renamed"); err != nil {
		return err
	}
	for n.Exists() {
		s := slot{holder: n.slot().holder, at: n.slot().at - 1}
		want := quotedLike(String(key).node, s.value())
		if err := n.commit(s.becomes(want), n.file.replacement(s, want)); err != nil {
			return err
		}
	}
	return nil
}

// undoOn brings back an earlier text if an edit of several steps has failed.
func (f *File) undoOn(err *error, text []byte) {
	if *err != nil && !bytes.Equal(f.text, text) {
		_ = f.load(text) // it has loaded before
	}
}

// detach readies a place for an edit that takes its key or item away.
func (n *Node) detach(verb string) error {
	if n.parent == nil {
		return n.Errorf("a whole document cannot be %s", verb)
	}
	if n.index < 0 {
		if s := inherited(n.parent.target(), n.key); s.holder != nil {
			return n.Errorf("it is merged in from line %d, so it cannot be %s here alone; edit it there, or write the map out in full", s.key().Line, verb)
		}
	}
	if n.parent.own() && n.parent.written().Kind != yaml.AliasNode {
		return nil
	}
	return n.parent.set(duplicate(n.parent.target()))
}

// adopt makes a list or a map that is borrowed from elsewhere this place's own.
func (n *Node) adopt() error {
	switch y := n.written(); {
	case n.own() && y.Kind != yaml.AliasNode:
		return nil
	case y.Kind == yaml.AliasNode && n.Kind() == Mapping:
		merge := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}
		return n.set(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{merge, duplicate(y)}})
	default:
		return n.set(duplicate(n.target()))
	}
}

// begin writes the first document of a file that holds at most comments.
func (n *Node) begin(v *yaml.Node) error {
	f, end := n.file, len(n.file.text)
	newline := f.newline(end)
	text := strings.Join(blockLines(v, 2), newline) + newline
	if f.lineStart(end) != end {
		text = newline + text
	}
	add := func() { f.docs = append(f.docs, &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{v}}) }
	return n.commit(add, []splice{{extent{end, end}, text}})
}

func (n *Node) replace(v *yaml.Node) error {
	s := n.slot()
	want := *quotedLike(v, n.target())
	if isCollection(v) && n.target().Style&yaml.FlowStyle != 0 && s.value().Kind != yaml.AliasNode {
		want.Style = yaml.FlowStyle
	}
	want.Anchor = s.value().Anchor
	return n.commit(s.becomes(&want), n.file.replacement(s, &want))
}

// insert puts nodes into the place's own list or map, at an index of its Content.
func (n *Node) insert(at int, nodes ...*yaml.Node) error {
	holder := n.written()
	nodes = slices.Clone(nodes)
	for i, y := range nodes {
		if y.Tag == "!!str" && y.Style == 0 {
			nodes[i] = styled(y, habit(holder, i%width(holder)))
		}
	}
	add := func() { holder.Content = slices.Insert(holder.Content, at, nodes...) }
	return n.commit(add, n.file.insertion(holder, at, nodes))
}

// habit returns the quotes that a collection puts around text that needs none,
// judged by its last such key (offset 0 of a map), value or item.
func habit(holder *yaml.Node, offset int) yaml.Style {
	for i := len(holder.Content) - width(holder) + offset; i >= 0; i -= width(holder) {
		if y := holder.Content[i]; y.Tag == "!!str" && plainIsSafe(y.Value, !isBlock(holder)) {
			return y.Style & quotes
		}
	}
	return 0
}

func quotedLike(v, old *yaml.Node) *yaml.Node {
	if v.Kind != yaml.ScalarNode || old.Style&quotes == 0 {
		return v
	}
	return styled(v, old.Style&quotes)
}

// splice replaces an extent of the text.
type splice struct {
	extent
	text string
}

func (s slot) becomes(y *yaml.Node) func() { return func() { s.holder.Content[s.at] = y } }

func (n *Node) commit(intent func(), splices []splice) error {
	if !n.file.commit(intent, splices...) {
		return n.Errorf("this cannot be edited without changing something else; write it in a plainer form, without anchors or tags")
	}
	return nil
}

// commit applies the splices if the result parses as the present tree does
// after intent. Otherwise it leaves the file as it was.
func (f *File) commit(intent func(), splices ...splice) bool {
	before := f.text
	text := slices.Clone(before)
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	limit := len(text)
	for _, s := range slices.Backward(splices) {
		if s.from > s.to || s.to > limit {
			return false
		}
		text, limit = slices.Replace(text, s.from, s.to, []byte(s.text)...), s.from
	}
	intent()
	want := f.docs
	if f.load(text) == nil && slices.EqualFunc(want, f.docs, same) {
		return true
	}
	_ = f.load(before) // it has loaded before
	return false
}
