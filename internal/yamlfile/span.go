package yamlfile

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The parser gives each node's first line and column. This file finds the
// rest in the text. All positions are byte offsets into File.text.

const white = " \t\r\n"

func isWhite(c byte) bool { return strings.IndexByte(white, c) >= 0 }

// at returns the byte at a position, and 0 outside the text.
func (f *File) at(i int) byte {
	if i < 0 || i >= len(f.text) {
		return 0
	}
	return f.text[i]
}

// start returns where a node begins, with its anchor and tag.
func (f *File) start(y *yaml.Node) int {
	if f.lines == nil {
		f.lines = []int{0}
		for i, r := range string(f.text) {
			// These are the parser's line ends.
			if r == '\n' || r == '\r' && f.at(i+1) != '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' {
				f.lines = append(f.lines, i+utf8.RuneLen(r))
			}
		}
	}
	if y.Line > len(f.lines) {
		return len(f.text)
	}
	i := f.lines[y.Line-1]
	for range y.Column - 1 {
		_, width := utf8.DecodeRune(f.text[i:])
		i += width
	}
	return i
}

// afterProperties returns where a node's anchor and tag end; its start if it has none.
func (f *File) afterProperties(y *yaml.Node) int {
	i := f.start(y)
	for _, has := range []bool{y.Anchor != "", y.Style&yaml.TaggedStyle != 0} {
		if has {
			for i = f.nextToken(i); i < len(f.text) && !strings.ContainsRune(white+",]}", rune(f.text[i])); {
				i++
			}
		}
	}
	return i
}

func isEmpty(y *yaml.Node) bool {
	return y.Kind == yaml.ScalarNode && y.Value == "" && y.Style&(quotes|blocks) == 0
}

// body returns where a node's own text begins.
func (f *File) body(y *yaml.Node) int {
	if isEmpty(y) {
		return f.afterProperties(y)
	}
	return f.nextToken(f.afterProperties(y))
}

// end returns where a node's text ends, before any comment.
func (f *File) end(y *yaml.Node) int {
	i := f.body(y)
	switch {
	case y.Kind == yaml.AliasNode:
		return min(i+1+len(y.Value), len(f.text))
	case y.Kind == yaml.ScalarNode:
		_, end := f.align(y)
		return end
	case len(y.Content) == 0:
		return min(f.nextToken(i+1)+1, len(f.text))
	}
	last := f.end(y.Content[len(y.Content)-1])
	// A pair in a flow list, as in [a: b], is a map without braces.
	if isBlock(y) || i == f.start(y.Content[0]) {
		return last
	}
	if last = f.nextToken(last); f.at(last) == ',' {
		last = f.nextToken(last + 1)
	}
	return min(last+1, len(f.text))
}

// nextToken skips white space and comments.
func (f *File) nextToken(i int) int {
	for i < len(f.text) {
		switch c := f.text[i]; {
		case c == '#':
			i = f.lineEnd(i)
		case isWhite(c):
			i++
		default:
			return i
		}
	}
	return len(f.text)
}

func (f *File) skipSpaces(i int) int {
	for f.at(i) == ' ' || f.at(i) == '\t' {
		i++
	}
	return i
}

func (f *File) backOverSpaces(i int) int { return len(bytes.TrimRight(f.text[:i], " \t")) }

func (f *File) lineStart(i int) int { return bytes.LastIndexAny(f.text[:i], "\r\n") + 1 }

// lineEnd returns the position of the line end that follows i.
func (f *File) lineEnd(i int) int {
	if n := bytes.IndexAny(f.text[i:], "\r\n"); n >= 0 {
		return i + n
	}
	return len(f.text)
}

func (f *File) startsLine(i int) bool { return f.backOverSpaces(i) == f.lineStart(i) }

// endsLine reports whether at most a comment follows i on its line.
func (f *File) endsLine(i int) bool { return f.nextToken(i) >= f.lineEnd(i) }

func (f *File) column(i int) int { return utf8.RuneCount(f.text[f.lineStart(i):i]) }

// newline returns the line end in use at a position.
func (f *File) newline(i int) string {
	if i = f.lineEnd(i); i == len(f.text) {
		i = f.lineStart(i) - 1
	}
	switch {
	case f.at(i) == '\r' && f.at(i+1) == '\n', f.at(i) == '\n' && f.at(i-1) == '\r':
		return "\r\n"
	case f.at(i) == '\r':
		return "\r"
	default:
		return "\n"
	}
}

// step returns how far the file indents a map within a map.
func (f *File) step() int {
	for _, doc := range f.docs {
		top := doc.Content[0]
		for i := 1; top.Kind == yaml.MappingNode && i < len(top.Content); i += 2 {
			if v := top.Content[i]; isBlock(v) && v.Kind == yaml.MappingNode {
				return max(v.Content[0].Column-top.Content[0].Column, 1)
			}
		}
	}
	return 2
}

// width is how many nodes make one entry of a collection.
func width(holder *yaml.Node) int {
	if holder.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}

// entry returns the extent of the entry that begins with holder.Content[i],
// with its key or its dash.
func (f *File) entry(holder *yaml.Node, i int) (start, end int) {
	end = f.end(holder.Content[i+width(holder)-1])
	switch {
	case holder.Kind == yaml.MappingNode || !isBlock(holder):
		start = f.start(holder.Content[i])
	case i == 0:
		start = f.body(holder)
	default:
		start = f.nextToken(f.end(holder.Content[i-1]))
	}
	return min(start, end), end
}

// afterColon returns the position after the colon that follows a key.
func (f *File) afterColon(key *yaml.Node) int {
	return min(f.nextToken(f.end(key))+1, len(f.text))
}
