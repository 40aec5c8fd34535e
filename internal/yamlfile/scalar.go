package yamlfile

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// extent is a range of bytes.
type extent struct{ from, to int }

// align returns where each byte of a scalar's value is written, and where the
// scalar ends. Folding and indentation only ever change white space, so the
// other characters pair up in order. White space gets a zero extent.
func (f *File) align(y *yaml.Node) (places []extent, end int) {
	i := f.body(y)
	switch {
	case y.Style&quotes != 0:
		i++
	case y.Style&blocks != 0:
		i = f.lineEnd(i)
	}
	places = make([]extent, len(y.Value))
	for at, r := range y.Value {
		if r < utf8.RuneSelf && isWhite(byte(r)) {
			continue
		}
		from := f.skipBlank(i, y.Style)
		i = min(from+f.characterWidth(from, y.Style), len(f.text))
		for n := range utf8.RuneLen(r) {
			places[at+n] = extent{from, i}
		}
	}
	if y.Style&quotes != 0 {
		i = f.skipBlank(i, y.Style) + 1
	}
	return places, min(i, len(f.text))
}

// skipBlank skips what gives only white space, or nothing, within a scalar.
func (f *File) skipBlank(i int, style yaml.Style) int {
	for i < len(f.text) {
		switch {
		case isWhite(f.text[i]):
			i++
		case style&yaml.DoubleQuotedStyle != 0 && f.text[i] == '\\' && strings.IndexByte(white+"nrt", f.at(i+1)) >= 0:
			i += 2
		default:
			return i
		}
	}
	return len(f.text)
}

// characterWidth returns how many bytes spell the character at i.
func (f *File) characterWidth(i int, style yaml.Style) int {
	switch {
	case style&yaml.SingleQuotedStyle != 0 && f.at(i) == '\'':
		return 2
	case style&yaml.DoubleQuotedStyle != 0 && f.at(i) == '\\':
		return 2 + map[byte]int{'x': 2, 'u': 4, 'U': 8}[f.at(i+1)]
	default:
		_, n := utf8.DecodeRune(f.text[i:])
		return n
	}
}

// written returns where the bytes from:to of a scalar's value are written. It
// fails if either end lies in the middle of white space.
func (f *File) written(y *yaml.Node, from, to int) (extent, bool) {
	places, _ := f.align(y)
	position := func(i int) int {
		switch {
		case i > 0 && places[i-1].to > 0:
			return places[i-1].to
		case i < len(places) && places[i].to > 0:
			return places[i].from
		default:
			return -1
		}
	}
	e := extent{position(from), position(to)}
	return e, e.from >= 0 && e.to >= e.from
}

// Wraps reports whether the file has a line end within Text()[from:to].
func (n *Node) Wraps(from, to int) bool {
	e, ok := n.file.written(n.target(), from, to)
	return ok && n.file.lineEnd(e.from) < e.to
}

// Splice replaces Text()[from:to], and keeps the layout of the rest of a
// scalar that may run over many lines.
func (n *Node) Splice(from, to int, text string) error {
	return n.splice(extent{from, to}, extent{}, text)
}

// SpliceLike inserts text at Text()[at], after a gap that is laid out like
// Text()[gapFrom:gapTo]: on a new line, if that one wraps.
func (n *Node) SpliceLike(at, gapFrom, gapTo int, text string) error {
	return n.splice(extent{at, at}, extent{gapFrom, gapTo}, text)
}

func (n *Node) splice(cut, gap extent, text string) error {
	old := n.Text()
	value := old[:cut.from] + old[gap.from:gap.to] + text + old[cut.to:]
	if n.own() && n.written().Kind == yaml.ScalarNode {
		for _, splices := range n.spellings(cut, gap, text) {
			want := *n.written()
			want.Value, want.Tag = value, "!!str"
			if n.file.commit(n.slot().becomes(&want), splices...) {
				return nil
			}
		}
	}
	return n.Set(String(value))
}

// spellings lists ways to make a splice within a scalar, the lightest first.
func (n *Node) spellings(cut, gap extent, text string) [][]splice {
	f, y := n.file, n.written()
	at, ok := f.written(y, cut.from, cut.to)
	like, found := f.written(y, gap.from, gap.to)
	if !ok || !found && gap.to > 0 {
		return nil
	}
	lead := ""
	if gap.to > 0 {
		lead = string(f.text[like.from:like.to])
	}
	double := strings.NewReplacer("'", "''")
	switch {
	case y.Style&yaml.DoubleQuotedStyle != 0:
		quoted := strconv.Quote(text)
		return [][]splice{{{at, lead + quoted[1:len(quoted)-1]}}}
	case y.Style&yaml.SingleQuotedStyle != 0:
		return [][]splice{{{at, lead + double.Replace(text)}}}
	case y.Style&blocks != 0:
		return [][]splice{{{at, lead + text}}}
	}
	// Single quotes fold lines exactly as a plain scalar does.
	whole := extent{f.body(y), f.end(y)}
	plain := string(f.text[whole.from:at.from]) + lead + text + string(f.text[at.to:whole.to])
	if typedInOldYAML.MatchString(plain) {
		return nil
	}
	return [][]splice{{{whole, plain}}, {{whole, "'" + double.Replace(plain) + "'"}}}
}
