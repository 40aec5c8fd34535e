package report

import (
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
)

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
	p.WriteString(trailingSpace.ReplaceAllString(b.String(), "\n") + "\n")
}

func (p *plain) code(_, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(Printable(text), "\n"), "\n") {
		fmt.Fprintf(p, "    %s\n", line)
	}
	p.WriteString("\n")
}

func (*plain) chart(string) {}

func (p *plain) fold(summary string, content func()) {
	p.heading(summary)
	content()
}

var trailingSpace = regexp.MustCompile(` +\n`)
