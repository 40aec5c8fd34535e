package yamlfile

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	quotes = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	blocks = yaml.LiteralStyle | yaml.FoldedStyle
)

// Value is something to write.
type Value struct{ node *yaml.Node }

// Pair is one entry of a new map.
type Pair struct {
	Key   string
	Value Value
}

var (
	bare = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d{0,17})(\.\d+)?)$`)
	// YAML 1.1 loaders, which Python and Kubernetes use, read these as other than text.
	typedInOldYAML = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|=|<<|[-+]?\d[\d_]*(:[0-5]?\d)+(\.\d*)?|[-+]?[\d_]*\.?[\d_]*)$`)
)

// String is text that every loader reads as text.
func String(text string) Value {
	return Value{&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}}
}

// Auto is a number or a boolean where text spells one plainly, else String.
// In place of a quoted value it is quoted too.
func Auto(text string) Value {
	if bare.MatchString(text) {
		return Value{&yaml.Node{Kind: yaml.ScalarNode, Value: text}}
	}
	return String(text)
}

// Nothing is null.
func Nothing() Value { return Value{&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}} }

// List is a list with an item on each line, where its place allows.
func List(items ...Value) Value {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, item.node)
	}
	return Value{list}
}

// Map is a map with an entry on each line, where its place allows.
func Map(pairs ...Pair) Value {
	m := &yaml.Node{Kind: yaml.MappingNode}
	for _, p := range pairs {
		m.Content = append(m.Content, String(p.Key).node, p.Value.node)
	}
	return Value{m}
}

// Flow returns a list or a map that is written on one line, in brackets.
func (v Value) Flow() Value { return Value{styled(v.node, yaml.FlowStyle)} }

// Document returns v as the text of a new file.
func (v Value) Document() string { return strings.Join(blockLines(v.node, 2), "\n") + "\n" }

// Value returns what is at the place, for writing elsewhere in the file.
func (n *Node) Value() Value {
	if !n.Exists() {
		return Nothing()
	}
	return Value{duplicate(n.target())}
}

// JSON returns what is at the place as compact JSON, keys in their order.
func (n *Node) JSON() string {
	var parts []string
	switch n.Kind() {
	case Mapping:
		for _, entry := range n.Entries() {
			parts = append(parts, jsonString(entry.key)+":"+entry.JSON())
		}
		return "{" + strings.Join(parts, ",") + "}"
	case Sequence:
		for _, item := range n.Items() {
			parts = append(parts, item.JSON())
		}
		return "[" + strings.Join(parts, ",") + "]"
	case Scalar:
		if text := strings.ToLower(n.Text()); !n.IsString() && json.Valid([]byte(text)) {
			return text
		}
		return jsonString(n.Text())
	default:
		return "null"
	}
}

func jsonString(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(b.String(), "\n")
}

// duplicate copies a value without its anchors, which must stay unique.
func duplicate(y *yaml.Node) *yaml.Node {
	c := &yaml.Node{Kind: y.Kind, Tag: y.Tag, Value: y.Value, Style: y.Style & (quotes | yaml.FlowStyle)}
	for _, child := range y.Content {
		c.Content = append(c.Content, duplicate(child))
	}
	return c
}

func styled(y *yaml.Node, style yaml.Style) *yaml.Node {
	c := *y
	c.Style = style
	return &c
}

func isCollection(y *yaml.Node) bool {
	return y.Kind == yaml.MappingNode || y.Kind == yaml.SequenceNode
}

// isBlock reports whether y is a list or a map laid out in lines.
func isBlock(y *yaml.Node) bool {
	return isCollection(y) && y.Style&yaml.FlowStyle == 0 && len(y.Content) > 0
}

// inline spells a value on one line. flow says that it stands inside brackets.
func inline(y *yaml.Node, flow bool) string {
	switch y.Kind {
	case yaml.AliasNode:
		return "*" + y.Value
	case yaml.MappingNode:
		return "{" + strings.Join(flowEntries(y.Kind, y.Content), ", ") + "}"
	case yaml.SequenceNode:
		return "[" + strings.Join(flowEntries(y.Kind, y.Content), ", ") + "]"
	default: // a scalar
	}
	printable := !strings.ContainsFunc(y.Value, func(r rune) bool { return !unicode.IsPrint(r) })
	switch {
	case y.Tag == "!!null":
		return "null"
	case !printable || y.Style&yaml.DoubleQuotedStyle != 0:
		return strconv.Quote(y.Value) // Go's escapes are all YAML's too
	case y.Style&yaml.SingleQuotedStyle != 0:
	case y.Tag != "!!str" || plainIsSafe(y.Value, flow):
		return y.Value
	case !strings.ContainsAny(y.Value, `"\`):
		return strconv.Quote(y.Value)
	}
	return "'" + strings.ReplaceAll(y.Value, "'", "''") + "'"
}

// plainIsSafe reports whether text, without quotes, reads back as that text.
func plainIsSafe(text string, flow bool) bool {
	if typedInOldYAML.MatchString(text) || flow && (strings.ContainsAny(text, ",[]{}?") || strings.HasPrefix(text, ":")) || strings.HasSuffix(text, ":") {
		return false
	}
	docs, err := parse([]byte("k: " + text))
	if err != nil || len(docs) != 1 {
		return false
	}
	got := docs[0].Content[0].Content[1]
	return got.Kind == yaml.ScalarNode && got.Tag == "!!str" && got.Style == 0 && got.Value == text
}

func flowEntries(kind yaml.Kind, content []*yaml.Node) []string {
	var entries []string
	for i := 0; i < len(content); i++ {
		entry := inline(content[i], true)
		if kind == yaml.MappingNode {
			i++
			entry += ": " + inline(content[i], true)
		}
		entries = append(entries, entry)
	}
	return entries
}

// blockLines spells a value in lines, nested by step spaces.
func blockLines(y *yaml.Node, step int) []string {
	if !isBlock(y) {
		return []string{inline(y, false)}
	}
	var lines []string
	if y.Kind == yaml.SequenceNode {
		for _, item := range y.Content {
			lead := "- "
			for _, line := range blockLines(item, step) {
				lines, lead = append(lines, lead+line), "  "
			}
		}
		return lines
	}
	for i := 0; i < len(y.Content); i += 2 {
		key, value := inline(y.Content[i], false), y.Content[i+1]
		if !isBlock(value) {
			lines = append(lines, key+": "+inline(value, false))
			continue
		}
		lines = append(lines, key+":")
		for _, line := range blockLines(value, step) {
			lines = append(lines, strings.Repeat(" ", step)+line)
		}
	}
	return lines
}

// same reports whether the parser's got is what want was meant to become.
func same(want, got *yaml.Node) bool {
	if want.Kind != got.Kind || want.Anchor != got.Anchor || len(want.Content) != len(got.Content) {
		return false
	}
	for i := range want.Content {
		if !same(want.Content[i], got.Content[i]) {
			return false
		}
	}
	switch {
	case want.Tag == "!!null":
		return got.Tag == want.Tag
	case want.Tag == "!!str" && got.Tag != want.Tag:
		return false
	case want.Style&blocks != 0:
		// At the very end of a file it lacks the line end that it has elsewhere.
		return strings.TrimSuffix(want.Value, "\n") == strings.TrimSuffix(got.Value, "\n")
	default:
		return want.Value == got.Value
	}
}
