package script

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Stray is a word that was not meant to stand where it does.
type Stray struct {
	Word string
	Line int
}

var (
	// takesSeveral matches the flags that take a list of words.
	takesSeveral = regexp.MustCompile(`^(served-model-name|api-key|.*(s|-list|-pattern))$`)
	numeric      = regexp.MustCompile(`^-?[\d.]+$`)
	lettersOnly  = regexp.MustCompile(`^[A-Za-z]+$`)
	truth        = regexp.MustCompile(`(?i)^(true|false|on|off|yes|no|auto)$`)
)

// Strays lists the words of the server's command that no flag takes, as pasted text leaves them, and the
// flags that a broken line has cut off from their command.
func (r *Run) Strays() []Stray {
	if r.Server == nil {
		return nil
	}
	var found []Stray
	add := func(words []field) {
		if i := slices.IndexFunc(words, func(f field) bool { return !f.unknown && f.text != "" }); i >= 0 {
			at := words[i].at.start
			if !words[i].at.valid() {
				at = spanOf(r.Server.call).start
			}
			found = append(found, Stray{words[i].text, r.Server.script.line(at)})
		}
	}
	add(r.Server.loose[min(1, len(r.Server.loose)):]) // one is the model
	for _, a := range r.Server.args {
		switch {
		case len(a.values) == 0 || anyUnknown(a.values):
		case input.IsSwitch(a.name) && lettersOnly.MatchString(a.values[0].text) && !truth.MatchString(a.values[0].text):
			add(a.values)
		case strings.TrimSpace(a.values[0].text) == "":
			add(a.values[:1])
		case numeric.MatchString(a.values[0].text):
			add(slices.DeleteFunc(slices.Clone(a.values), func(f field) bool { return numeric.MatchString(f.text) }))
		case !takesSeveral.MatchString(Normal(a.name)):
			add(a.values[1:])
		}
	}
	for _, c := range r.Commands {
		if strings.HasPrefix(c.Words[0], "--") {
			found = append(found, Stray{c.Words[0], c.Line})
		}
	}
	return found
}
