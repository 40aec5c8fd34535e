package report

import (
	"fmt"
	"regexp"
	"strings"
)

// markdown writes for a forge.
type markdown struct{ strings.Builder }

// blank has no width. It defuses what a forge would act on, and leaves it readable.
const blank = "\u200b"

var (
	markup = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "[", `\[`, "]", `\]`, "<", "&lt;", "&", "&amp;", "|", `\|`, "~", `\~`, "$", `\$`)
	// An underscore inside a word is no emphasis.
	emphasis   = regexp.MustCompile(`(^|[^\pL\pN_])_+`)
	mention    = regexp.MustCompile(`(^|[^A-Za-z0-9])@+`)
	closesIt   = regexp.MustCompile(`(?i)\b(close[sd]?|fix(e[sd])?|resolve[sd]?):? +(\S*#|https?:)`)
	opensBlock = regexp.MustCompile(`^([#>/=]|[-+]( |$)|-[- ]+$|\d+[.)] )`)
	// Bots read a comment line by line, code blocks included.
	botCommand = regexp.MustCompile(`(?m)^([ \t]*)(/[a-z][a-z-]*(\s|$))`)
	backticks  = regexp.MustCompile("`+")
	safeURL    = regexp.MustCompile(`^https?://[A-Za-z0-9._~:/?#@!$&'*+,;=%-]+$`)
)

// Escape makes any text one line of Markdown that shows as written and triggers nothing.
func Escape(text string) string {
	text = markup.Replace(Clip(Line(text), maxText))
	text = emphasis.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "_", `\_`) })
	text = mention.ReplaceAllString(text, "${0}"+blank)
	text = closesIt.ReplaceAllStringFunc(text, func(s string) string { return s[:1] + blank + s[1:] })
	if opensBlock.MatchString(text) {
		text = blank + text
	}
	return text
}

// maxText bounds one paragraph, item or cell.
const maxText = 1500

func (m *markdown) heading(text string) { fmt.Fprintf(m, "### %s\n\n", Escape(text)) }

func (m *markdown) paragraph(label, text string) {
	if text = Escape(text); label != "" {
		// After a label the text opens no line, and a path can be copied as it is.
		text = "**" + Escape(label) + ":** " + strings.TrimPrefix(text, blank)
	}
	fmt.Fprintf(m, "%s\n\n", strings.TrimSpace(text))
}

func (m *markdown) list(list []Item) {
	for _, it := range list {
		fmt.Fprintf(m, "- %s", Escape(it.Text))
		for _, l := range it.Links {
			if safeURL.MatchString(l.URL) {
				fmt.Fprintf(m, " · [%s](%s)", Escape(l.Title), l.URL)
			}
		}
		m.WriteString("\n")
	}
	if len(list) > 0 {
		m.WriteString("\n")
	}
}

func (m *markdown) table(header []string, rows [][]string) {
	row := func(cells []string) {
		for _, cell := range cells {
			fmt.Fprintf(m, "| %s ", Escape(cell))
		}
		m.WriteString("|\n")
	}
	row(header)
	m.WriteString(strings.Repeat("|---", len(header)) + "|\n")
	for _, cells := range rows {
		row(cells)
	}
	m.WriteString("\n")
}

func (m *markdown) code(language, text string) {
	text = strings.ReplaceAll(strings.TrimRight(Printable(text), "\n"), "<!--", "<"+blank+"!--")
	text = botCommand.ReplaceAllString(text, "${1}"+blank+"$2")
	fence := "```"
	for _, run := range backticks.FindAllString(text, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	fmt.Fprintf(m, "%s%s\n%s\n%s\n\n", fence, language, text, fence)
}

func (m *markdown) chart(source string) { m.code("mermaid", source) }

func (m *markdown) fold(summary string, content func()) {
	fmt.Fprintf(m, "<details><summary>%s</summary>\n\n", Escape(summary))
	content()
	m.WriteString("</details>\n\n")
}

// maxBody leaves room under GitHub's limit of 65,536 for a comment's marker.
const maxBody = 60_000

// fit renders a report with ever fewer rows until a forge would take it.
func fit(render func(w writer, rows int)) string {
	var text string
	for rows := 512; rows > 0; rows /= 2 {
		m := &markdown{}
		if render(m, rows); m.Len() <= maxBody {
			return strings.TrimSpace(m.String()) + "\n"
		}
		text = m.String()
	}
	return Clip(text, maxBody)
}
