package github

import (
	"regexp"
	"slices"
	"strings"
)

const (
	commandWord = "/nightjar"
	maxCommands = 5 // in one comment, since each gets an answer
	maxWords    = 32
)

var (
	fenceOpening = regexp.MustCompile("^\\s*(?:[-*+]\\s+|\\d+[.)]\\s+)?(```+|~~~+)([^`]*)$")
	htmlOpening  = regexp.MustCompile(`(?i)<!--|<(pre|code|blockquote)[\s>]`)
	codeSpan     = regexp.MustCompile("`[^`]*`")
)

// commandLines returns the words after "/nightjar" on each line that starts
// with it in the writer's own voice: not in a quotation, code or a hidden
// comment. A repeated line counts once.
func commandLines(body string) [][]string {
	var commands [][]string
	var p prose
	for line := range strings.Lines(strings.TrimPrefix(body, "\uFEFF")) {
		words := strings.Fields(line)
		if !p.speaks(line) || len(words) == 0 || !strings.EqualFold(words[0], commandWord) {
			continue
		}
		words = words[1:min(len(words), maxWords)]
		if len(commands) < maxCommands && !slices.ContainsFunc(commands, func(c []string) bool { return slices.Equal(c, words) }) {
			commands = append(commands, words)
		}
	}
	return commands
}

// prose follows Markdown line by line, as far as is needed to tell what a
// writer says from what they show.
type prose struct {
	fence   string // that opened the current code block
	closing string // the text that ends the current HTML element
	quoting bool   // a quotation runs on to the next empty line
}

func (p *prose) speaks(line string) bool {
	text := strings.TrimSpace(line)
	switch {
	case p.fence != "":
		if strings.HasPrefix(text, p.fence) && strings.Trim(text, p.fence[:1]) == "" {
			p.fence = ""
		}
		return false
	case p.closing != "":
		p.followHTML(line)
		return false
	case text == "":
		p.quoting = false
		return false
	case strings.HasPrefix(text, ">"):
		p.quoting = true
		return false
	}
	if m := fenceOpening.FindStringSubmatch(line); m != nil {
		p.fence, p.quoting = m[1], false
		return false
	}
	p.followHTML(codeSpan.ReplaceAllString(line, ""))
	indented := strings.HasPrefix(line, "    ") || strings.HasPrefix(strings.TrimLeft(line, " "), "\t")
	return !p.quoting && !indented
}

func (p *prose) followHTML(line string) {
	line = strings.ToLower(line)
	for {
		if p.closing != "" {
			_, rest, closed := strings.Cut(line, p.closing)
			if !closed {
				return
			}
			line, p.closing = rest, ""
		}
		m := htmlOpening.FindStringSubmatchIndex(line)
		if m == nil {
			return
		}
		p.closing = "-->"
		if m[2] >= 0 {
			p.closing = "</" + line[m[2]:m[3]] + ">"
		}
		line = line[m[1]:]
	}
}
