package deploy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The limits on one command line.
const (
	maxCommand  = 128 << 10
	maxBrackets = 1000 // bounds the shell parser's recursion
)

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote joins words so that a POSIX shell splits them into the same words again.
func Quote(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !bareWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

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

// calls returns the words of each simple command of a script.
func calls(text string) ([][]span, error) {
	script, err := ParseShell(text)
	if err != nil {
		return nil, err
	}
	var all [][]span
	syntax.Walk(script, func(n syntax.Node) bool {
		call, ok := n.(*syntax.CallExpr)
		if ok && len(call.Args) > 0 {
			words := make([]span, len(call.Args))
			for i, arg := range call.Args {
				words[i] = span{int(arg.Pos().Offset()), min(int(arg.End().Offset()), len(text))}
				// The parser counts a continuation that touches a word as part of it.
				words[i].to = words[i].from + len(strings.TrimSuffix(text[words[i].from:words[i].to], "\\\n"))
			}
			all = append(all, words)
		}
		return !ok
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

// unquote removes a shell's quoting, and expands nothing.
func unquote(raw string) (string, []place) {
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
		case c == '\\' && i+1 < len(raw) && (quote == 0 || quote == '"' && strings.IndexByte("$`\"\\\n", raw[i+1]) >= 0):
			if i++; raw[i] == '\n' {
				continue
			}
		}
		text, places = append(text, raw[i]), append(places, place{span{from, i + 1}, quote})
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
