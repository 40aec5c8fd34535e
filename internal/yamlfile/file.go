// Package yamlfile reads YAML that people wrote, and edits it as they would.
//
// A File is parsed once to locate things. An edit splices bytes, parses the
// result and compares it with what was intended, so either exactly that edit
// is made or the file stays as it was. Nothing is ever emitted again: comments,
// quoting, layout, line ends and the encoding survive.
//
// Every error is an input.Error with the file's name and a line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/input"
)

// MaxSize is the limit on one file, in bytes.
const MaxSize = 8 << 20

// Limits bound a file with every alias expanded.
type Limits struct{ Depth, Values int }

var usualLimits = Limits{Depth: 100, Values: 1_000_000}

// valueSize is in bytes; a longer text counts as several values.
const valueSize = 32

// File is a YAML file of any number of documents.
type File struct {
	name     string
	encoding input.Encoding
	text     []byte       // UTF-8
	docs     []*yaml.Node // document nodes
	lines    []int        // where each line starts; filled on demand
	version  int          // counts edits, so that nodes know when to look again
}

// Read parses a file of a tree. If there is none, the error wraps fs.ErrNotExist.
func Read(tree fs.FS, name string) (*File, error) {
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadFrom(name, file)
}

// ReadFrom parses what r holds, and reads no further than the limit on size.
func ReadFrom(name string, r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return Parse(name, data)
}

// Parse reads YAML in UTF-8 or UTF-16. The name is for messages.
func Parse(name string, data []byte) (*File, error) {
	f := &File{name: name}
	if len(data) > MaxSize {
		return nil, f.fault(0, fmt.Sprintf("the file is larger than %d MiB", MaxSize>>20), "split it")
	}
	text, encoding, err := input.Editable(name, data)
	if err != nil {
		return nil, err
	}
	f.encoding = encoding
	if err := f.load(text); err != nil {
		return nil, err
	}
	return f, nil
}

// Name returns the name that the file was read under.
func (f *File) Name() string { return f.name }

// Bytes returns the file with its edits, in its own encoding.
func (f *File) Bytes() []byte { return f.encoding.Encode(f.text) }

// Docs returns the top of each document that is not empty.
func (f *File) Docs() []*Node {
	var tops []*Node
	for i := range f.docs {
		if top := (&Node{file: f, index: i}); top.Kind() != Null {
			tops = append(tops, top)
		}
	}
	return tops
}

// Root returns the top of the first document that is not empty.
func (f *File) Root() *Node {
	if tops := f.Docs(); len(tops) > 0 {
		return tops[0]
	}
	return &Node{file: f}
}

func (f *File) fault(line int, problem, remedy string) error {
	return &input.Error{File: f.name, Line: line, Problem: problem, Remedy: remedy}
}

// load makes text the file's content, unless it is faulty.
func (f *File) load(text []byte) error {
	docs, err := usualLimits.Documents(f.name, text)
	if err == nil {
		f.text, f.docs, f.lines = text, docs, nil
		f.version++
	}
	return err
}

// Documents returns the parser's own tree of each document in a text.
func (l Limits) Documents(name string, text []byte) ([]*yaml.Node, error) {
	// The parser sees each byte that is not UTF-8 as one U+FFFD, so columns count
	// the same in text, and a comment that holds one is saved as it was.
	parsed := bytes.Map(func(r rune) rune { return r }, text)
	check := checker{Limits: l, file: &File{name: name}, isUTF8: len(parsed) == len(text), sizes: map[*yaml.Node]size{}}
	docs, err := parse(parsed)
	if err != nil {
		return nil, check.syntaxError(parsed, err)
	}
	if _, err := check.measure(&yaml.Node{Content: docs}, 0); err != nil {
		return nil, err
	}
	return docs, nil
}

func parse(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		doc := new(yaml.Node)
		if err := decoder.Decode(doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
}

// checker holds a file to the limits without expanding its aliases.
type checker struct {
	Limits
	file   *File
	isUTF8 bool
	sizes  map[*yaml.Node]size // of anchored nodes that are complete
}

func (c checker) tooDeep(line int) error {
	return c.file.fault(line, fmt.Sprintf("the nesting is deeper than %d levels", c.Depth), "flatten it")
}

type size struct{ nodes, depth int }

func (c checker) measure(n *yaml.Node, level int) (size, error) {
	total := size{nodes: 1 + len(n.Value)/valueSize}
	if n.Kind == yaml.AliasNode {
		var complete bool
		if total, complete = c.sizes[n.Alias]; !complete {
			return total, c.file.fault(n.Line, fmt.Sprintf("*%s stands inside its own anchor", n.Value), "remove the alias")
		}
	}
	if level+total.depth > c.Depth {
		return total, c.tooDeep(n.Line)
	}
	if !c.isUTF8 && strings.ContainsRune(n.Value, utf8.RuneError) {
		return total, c.file.fault(n.Line, "this value is not in UTF-8", "save the file as UTF-8")
	}
	for _, child := range n.Content {
		s, err := c.measure(child, level+1)
		if err != nil {
			return total, err
		}
		total = size{total.nodes + s.nodes, max(total.depth, s.depth+1)}
		if total.nodes > c.Values {
			return total, c.file.fault(child.Line, fmt.Sprintf("with its aliases expanded the file holds more than %d values", c.Values), "split it, or use fewer aliases")
		}
	}
	if n.Anchor != "" {
		c.sizes[n] = total
	}
	return total, nil
}
