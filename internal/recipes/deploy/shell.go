package deploy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/list"
)

// The limits on one command line.
const (
	maxCommand  = 128 << 10
	maxBrackets = 1000 // bounds the shell parser's recursion
)

var inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)

// span is a range of bytes.
type span struct{ from, to int }

// ParseShell parses a command line or a script, within the limits.
func ParseShell(text string) (*syntax.File, error) {
	if len(text) > maxCommand || strings.Count(text, "(")+strings.Count(text, "{") > maxBrackets {
		return nil, fmt.Errorf("it is longer than %d KiB or has more than %d brackets", maxCommand>>10, maxBrackets)
	}
	return syntax.NewParser().Parse(strings.NewReader(text), "")
}

// call is a simple command of a script.
type call struct {
	words  []span
	env    []span // each NAME=value that the script exports before it, or sets for it alone
	locals []span // each NAME=value that is sure to have been set before it
}

var wholeArray = regexp.MustCompile(`^"?\$\$?\{(\w+)\[@\]\}"?$`)

// undoubled lets a shell's parser see the expansions in which Compose and Kubernetes double the dollar, and moves no word.
var undoubled = strings.NewReplacer("$$(", "_$(", "$${", "_${")

// calls returns the simple commands of a script. An array stands for the elements that it is sure to have.
func calls(text string) ([]call, error) {
	script, err := ParseShell(undoubled.Replace(text))
	if err != nil {
		return nil, err
	}
	spanOf := func(n syntax.Node) span {
		from, to := int(n.Pos().Offset()), min(int(n.End().Offset()), len(text))
		// The parser counts a continuation that touches a word as part of it.
		return span{from, from + len(strings.TrimSuffix(text[from:to], "\\\n"))}
	}
	with := func(env []span, assigns []*syntax.Assign) []span {
		for _, a := range assigns {
			if a.Name != nil && a.Value != nil && !a.Append && a.Index == nil {
				env = append(slices.Clip(env), spanOf(a))
			}
		}
		return env
	}
	var all []call
	var exported, locals []span
	arrays := map[string][]span{}
	certain := map[syntax.Node]bool{}
	for _, statement := range script.Stmts {
		certain[statement.Cmd] = true
	}
	syntax.Walk(script, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.DeclClause:
			if n.Variant.Value == "export" {
				exported = with(exported, n.Args)
			}
			if certain[n] {
				locals = with(locals, n.Args)
			}
		case *syntax.CallExpr:
			if len(n.Args) == 0 && certain[n] {
				for _, a := range list.Filter(n.Assigns, func(a *syntax.Assign) bool { return a.Array != nil && a.Name != nil }) {
					if !a.Append {
						arrays[a.Name.Value] = nil
					}
					for _, element := range a.Array.Elems {
						arrays[a.Name.Value] = append(arrays[a.Name.Value], spanOf(element))
					}
				}
				locals = with(locals, n.Assigns)
			} else if len(n.Args) > 0 {
				c := call{env: with(exported, n.Assigns), locals: locals}
				for _, arg := range n.Args {
					at := spanOf(arg)
					if m := wholeArray.FindStringSubmatch(text[at.from:at.to]); m != nil && len(arrays[m[1]]) > 0 && len(c.words) < maxBrackets {
						c.words = append(c.words, arrays[m[1]]...)
					} else {
						c.words = append(c.words, at)
					}
				}
				all = append(all, c)
			}
		default:
			return true
		}
		return false
	})
	return all, nil
}

// oneLine blanks the line ends that neither quotes nor a backslash protect,
// for text that is split into words and not run by a shell.
func oneLine(text string) (string, error) {
	flat := []byte(text)
	_, places := unquote(text)
	for _, p := range places {
		switch {
		case p.quote != 0 || p.to-p.from > 1:
		case text[p.from] == '\n':
			flat[p.from] = ' '
		case text[p.from] == '#' && (p.from == 0 || flat[p.from-1] == ' '):
			return "", errors.New("a # within a command is passed to the program, and is no comment")
		}
	}
	return string(flat), nil
}

// place says where one byte of unquoted text is written, and in which quotes.
type place struct {
	span
	quote byte
}

const shellEscapes = "$`\"\\\n"

// unquote removes a shell's quoting, and expands nothing.
func unquote(raw string) (string, []place) { return unquoteWith(raw, shellEscapes) }

// unquoteWith is unquote, given what a backslash escapes within double quotes.
func unquoteWith(raw, escapable string) (string, []place) {
	var text []byte
	var places []place
	var quote byte
	for i := 0; i < len(raw); i++ {
		from, c := i, raw[i]
		switch {
		case c == quote:
			quote = 0
			continue
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
			continue
		case c == '\\' && i+1 < len(raw) && (quote == 0 || quote == '"' && strings.IndexByte(escapable, raw[i+1]) >= 0):
			if i++; raw[i] == '\n' {
				continue
			}
		}
		text = append(text, raw[i])
		places = append(places, place{span{from, i + 1}, quote})
	}
	return string(text), places
}

// protect unquotes a word for a shell, and marks the dollar signs that its
// quoting makes literal. Those that the file's dialect expands first stay.
func (d Dialect) protect(raw string) string {
	text, places := unquote(raw)
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		literal := text[i] == '$' && (places[i].quote == '\'' || places[i].to-places[i].from > 1)
		switch {
		case literal && d != Plain && strings.HasPrefix(text[i:], "$$"):
			b.WriteString(dollar)
			i++
		case literal && (d == Plain || d == Kubernetes && !strings.HasPrefix(text[i:], "$(")):
			b.WriteString(dollar)
		default:
			b.WriteByte(text[i])
		}
	}
	return b.String()
}
