package report

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"nightjar/internal/redact"
)

var terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Printable drops credentials, and what could steer a terminal or reorder a
// line. All outside text crosses it on its way to a report, a page or the digest.
func Printable(text string) string {
	return redact.Text(strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, terminalEscape.ReplaceAllString(strings.ToValidUTF8(text, "\ufffd"), "")))
}

// Line makes any text safe to print as one line of a terminal.
func Line(text string) string { return strings.Join(strings.Fields(Printable(text)), " ") }

// Clip shortens text to about n bytes, at the start of a character.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}

// Few lists at most so many names, and counts the rest.
func Few[S ~string](names []S, most int) string {
	shown := make([]string, min(len(names), most))
	for i := range shown {
		shown[i] = string(names[i])
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
