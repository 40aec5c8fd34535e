// Package script works out how a benchmark script starts its inference
// server, and edits that.
//
// Nothing is executed. Trace follows a script's variables, branches, loops and
// functions for one set of inputs, and remembers where in the text each word
// came from. What only the machine could answer, such as a program's output,
// is unknown; a branch that depends on it is doubtful, and so is all that it
// sets. An edit splices bytes, and is kept only if tracing the new text gives
// exactly the intended settings at every point.
package script

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on one script. The largest real one has 90 KiB and takes 3,000 steps.
const (
	maxSize    = 2 << 20
	maxNesting = 200
	maxSteps   = 100_000
	maxDepth   = 32      // of calls
	maxValue   = 1 << 18 // bytes of one variable, or items of one array
)

// Script is a parsed script. It is safe for concurrent use.
type Script struct {
	name string
	src  string
	file *syntax.File

	patterns sync.Map // compiled, by their source; nil for one that does not compile
}

// subscript is an unquoted key of an associative array with colons in it, as in
// [1024:4]=4 or ${BY_LOAD[$ISL:$TP]}. Bash takes it; the parser expects arithmetic.
var subscript = regexp.MustCompile(`\[(?:\$?\w+|\$\{\w+\})+(?::(?:\$?\w+|\$\{\w+\})+)+\]`)

// maskColons puts in a byte that means nothing to the parser. Every offset
// stays, so a key's text can be taken from the source.
func maskColons(text []byte) []byte {
	return subscript.ReplaceAllFunc(text, func(key []byte) []byte { return bytes.ReplaceAll(key, []byte(":"), []byte("\x7f")) })
}

// Parse reads a Bash script. The name is its path, as the script sees it in $0.
func Parse(name string, text []byte) (*Script, error) {
	if len(text) > maxSize {
		return nil, errors.New("the script is over 2 MiB")
	}
	if nesting(text) > maxNesting {
		return nil, errors.New("the script nests brackets over 200 deep")
	}
	file, err := syntax.NewParser().Parse(bytes.NewReader(text), "")
	if err != nil {
		file, err = syntax.NewParser().Parse(bytes.NewReader(maskColons(text)), "")
	}
	if err != nil {
		return nil, err
	}
	return &Script{name: name, src: string(text), file: file}, nil
}

func nesting(text []byte) (deepest int) {
	depth := 0
	for _, c := range text {
		switch c {
		case '(', '{':
			depth++
			deepest = max(deepest, depth)
		case ')', '}':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}

// Canonical returns the script without its comments and layout.
func (s *Script) Canonical() string {
	var b strings.Builder
	if err := syntax.NewPrinter(syntax.Minify(true)).Print(&b, s.file); err != nil {
		return s.src
	}
	return b.String()
}

// span is a range of a script's bytes. The zero span is no place.
type span struct{ start, end int }

func spanOf(n syntax.Node) span { return span{int(n.Pos().Offset()), int(n.End().Offset())} }

func (s span) valid() bool           { return s.end > 0 }
func (s span) holds(offset int) bool { return s.start <= offset && offset < s.end }

func (s *Script) text(at span) string {
	end := min(at.end, len(s.src))
	return s.src[min(at.start, end):end]
}

func (s *Script) line(offset int) int { return 1 + strings.Count(s.src[:offset], "\n") }

func (s *Script) lineStart(offset int) int { return strings.LastIndexByte(s.src[:offset], '\n') + 1 }

// lineEnd returns the offset of the line's newline, or the end of the text.
func (s *Script) lineEnd(offset int) int {
	if i := strings.IndexByte(s.src[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(s.src)
}

func (s *Script) nextLine(offset int) int { return min(s.lineEnd(offset)+1, len(s.src)) }

func (s *Script) indent(offset int) string {
	line := s.src[s.lineStart(offset):s.lineEnd(offset)]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (s *Script) startsLine(offset int) bool {
	return strings.TrimLeft(s.src[s.lineStart(offset):offset], " \t") == ""
}

// endsLine reports whether nothing but a comment follows on the line.
func (s *Script) endsLine(offset int) bool {
	rest := strings.TrimSpace(s.src[offset:s.lineEnd(offset)])
	return rest == "" || rest[0] == '#'
}

// each visits every node of one type.
func each[T syntax.Node](root syntax.Node, visit func(T)) {
	syntax.Walk(root, func(n syntax.Node) bool {
		if typed, ok := n.(T); ok {
			visit(typed)
		}
		return true
	})
}
