package engines

import (
	"slices"
	"strings"
)

// IsMoE reports whether a model's name is that of a known mixture of experts.
func (k Knowledge) IsMoE(model string) bool {
	for _, entry := range k.moeModels {
		if pattern, dense := strings.CutPrefix(entry, "!"); MatchesWord([]string{pattern}, model) {
			return !dense
		}
	}
	return false
}

// Compilations match the lines that an engine logs when it compiles a kernel while it serves.
type Compilations []Pattern

// Match reports whether a line of a log tells of a compilation.
func (c Compilations) Match(line string) bool {
	return slices.ContainsFunc(c, func(p Pattern) bool { return p.MatchString(line) })
}

func (c Compilations) matchAnyLine() bool {
	return slices.ContainsFunc(c, func(p Pattern) bool { return p.Regexp == nil || p.MatchString("") })
}
