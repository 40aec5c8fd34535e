package report

import (
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"

	"nightjar/tuner"
)

// writer renders a report's parts. Every string is plain text.
type writer interface {
	heading(text string)
	paragraph(label, text string) // the label may be empty
	list(items []Item)
	table(header []string, rows [][]string)
	code(language, text string)
	// fold holds what most readers can skip.
	fold(summary string, content func())
}

// Item is an entry of a list.
type Item struct {
	Text  string
	Links []tuner.Link
}

func items(texts ...string) []Item {
	list := make([]Item, len(texts))
	for i, text := range texts {
		list[i].Text = text
	}
	return list
}

var terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Printable drops what could steer a terminal or reorder a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, terminalEscape.ReplaceAllString(strings.ToValidUTF8(text, "\ufffd"), ""))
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

// plain writes for a terminal.
type plain struct{ strings.Builder }

func (p *plain) heading(text string) { fmt.Fprintf(p, "== %s ==\n\n", Line(text)) }

func (p *plain) paragraph(label, text string) {
	if label != "" {
		text = label + ": " + text
	}
	fmt.Fprintf(p, "%s\n\n", Line(text))
}

func (p *plain) list(list []Item) {
	for _, it := range list {
		text := it.Text
		for _, l := range it.Links {
			text += " " + l.URL
		}
		fmt.Fprintf(p, "  - %s\n", Line(text))
	}
	if len(list) > 0 {
		p.WriteString("\n")
	}
}

func (p *plain) table(header []string, rows [][]string) {
	p.WriteString(table(header, rows) + "\n")
}

func (p *plain) code(_, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(Printable(text), "\n"), "\n") {
		fmt.Fprintf(p, "    %s\n", line)
	}
	p.WriteString("\n")
}

func (p *plain) fold(summary string, content func()) {
	p.heading(summary)
	content()
}

// table lines rows up under a header, for a terminal.
func table(header []string, rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a strings.Builder cannot fail
	return trailingSpace.ReplaceAllString(b.String(), "\n")
}

var trailingSpace = regexp.MustCompile(` +\n`)
