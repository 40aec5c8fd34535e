package inferencex

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/script"
)

// crowded is a line of a script with several of the server's arguments.
type crowded struct {
	fault
	settings []script.Setting
}

func (rec *recipe) crowdedLines() []crowded {
	var found []crowded
	for _, p := range rec.served {
		if p.run == nil || p.run.Server == nil {
			continue
		}
		lines := p.run.Server.Lines()
		for _, line := range slices.Sorted(maps.Keys(lines)) {
			if settings := lines[line]; len(settings) > 1 {
				text := fmt.Sprintf("--%s and --%s share a line; give each of the server's arguments its own", settings[0].Name, settings[1].Name)
				found = append(found, crowded{fault{p.source.file, line, text}, settings})
			}
		}
	}
	return found
}

// newlyCrowded leaves out a line that was as crowded before, even if a value
// or a name on it has changed.
func newlyCrowded(old, next *recipe) []fault {
	before := old.crowdedLines()
	var found []fault
	for _, line := range next.crowdedLines() {
		if !slices.ContainsFunc(before, line.descendsFrom) {
			found = list.AppendNew(found, line.fault)
		}
	}
	return found
}

func (c crowded) descendsFrom(old crowded) bool {
	kept := 0
	for _, s := range c.settings {
		if slices.ContainsFunc(old.settings, func(o script.Setting) bool { return o.Name == s.Name }) {
			kept++
		}
	}
	sameValues := slices.EqualFunc(c.settings, old.settings, func(a, b script.Setting) bool { return a.Value == b.Value })
	return kept == len(c.settings) || sameValues && (kept > 0 || c.line == old.line) || kept == len(c.settings)-1 && len(c.settings) == len(old.settings) && c.line == old.line
}

// strayWords lists the words in a script that its server would refuse, or never get.
func (rec *recipe) strayWords() []mismatch {
	var found []mismatch
	for _, p := range rec.served {
		if p.run == nil {
			continue
		}
		for _, stray := range p.run.Strays() {
			text := fmt.Sprintf("the server's command has the stray word %.40q, which no flag takes; remove it", stray.Word)
			if strings.HasPrefix(stray.Word, "--") {
				text = fmt.Sprintf("%.40s would run as a command; "+
					"end the line before it with a backslash, and nothing after that", stray.Word)
			}
			found = list.AppendNew(found, mismatch{fault{p.source.file, stray.Line, text}, stray.Word})
		}
	}
	return found
}
