package script

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

var (
	numberList = regexp.MustCompile(`^\d+( \d+)+$`)
	notInName  = regexp.MustCompile(`\W`)

	hereDocEscapes = strings.NewReplacer(`\`, `\\`, "$", `\$`, "`", "\\`")
)

// inContext spells a value for the place of a site.
func inContext(value string, s *site) string {
	switch s.quote {
	case hereDoc:
		return hereDocEscapes.Replace(value)
	case doubleQuoted:
		return strings.ReplaceAll(hereDocEscapes.Replace(value), `"`, `\"`)
	case singleQuoted:
		return strings.ReplaceAll(value, "'", `'\''`)
	case rawHereDoc:
		return value
	default:
		if !s.joined && numberList.MatchString(value) {
			return value
		}
		return shellword.Quote(value)
	}
}

// spell writes a flag with its value. Several numbers are several words, as
// flags such as --cuda-graph-bs take them.
func spell(name, value string, takesValue bool) string {
	flag := "--" + name
	if len(name) == 1 {
		flag = "-" + name
	}
	_, _, _, likeFlag := splitFlag(value)
	switch {
	case value == tuner.On && !takesValue:
		return flag
	case likeFlag, dotted.Is(name) && (value == tuner.On || value == tuner.Off):
		return flag + "=" + shellword.Quote(value)
	case numberList.MatchString(value):
		return flag + " " + value
	}
	return flag + " " + shellword.Quote(value)
}

// guarded puts lines under a condition, on the variables that the workflow sets.
func guarded(when tuner.Condition, lines string) string {
	if len(when) == 0 {
		return lines
	}
	return "if " + testOf(when) + "; then\n" + indented(lines, "    ") + "fi"
}

// variables are the fields that the workflow hands to a script.
var variables = map[tuner.Field]string{
	tuner.FieldConc: "$CONC", tuner.FieldISL: "$ISL", tuner.FieldOSL: "$OSL", tuner.FieldTP: "$TP",
	tuner.FieldEP: "${EP_SIZE:-1}", tuner.FieldPP: "${PP_SIZE:-1}", tuner.FieldDCP: "${DCP_SIZE:-1}",
	tuner.FieldPCP: "${PCP_SIZE:-1}", tuner.FieldDPAttention: "${DP_ATTENTION:-false}",
	tuner.FieldSpeculation: "${SPEC_DECODING:-none}", tuner.FieldOffload: "${KV_OFFLOADING:-none}",
	tuner.FieldOffloadBackend: "${KV_OFFLOAD_BACKEND:-none}",
}

func testOf(when tuner.Condition) string {
	operators := map[tuner.Operator]string{
		tuner.Equal: "-eq", tuner.NotEqual: "-ne", tuner.Less: "-lt", tuner.AtMost: "-le", tuner.Greater: "-gt", tuner.AtLeast: "-ge",
	}
	tests := make([]string, len(when))
	for i, c := range when {
		op, word := "==", c.Word
		if c.Op == tuner.NotEqual {
			op = "!="
		}
		switch {
		case c.Field == tuner.FieldDPAttention:
			word = `"true"`
		case word == "":
			op, word = operators[c.Op], strconv.Itoa(c.Value)
		case !strings.Contains(word, "*"):
			word = `"` + word + `"`
		}
		tests[i] = fmt.Sprintf(`"%s" %s %s`, variables[c.Field], op, word)
	}
	return "[[ " + strings.Join(tests, " && ") + " ]]"
}

// unless returns the test that passes where a condition does not hold.
func unless(when tuner.Condition) string {
	if len(when) == 1 {
		return testOf(tuner.Condition{when[0].Negated()})
	}
	return "! " + testOf(when)
}

// names are the variables that a draft has introduced.
type names map[string]bool

// fresh names a variable after a flag, unlike any that the script can see.
func (e *editor) fresh(flag string, taken names) string {
	stem := strings.ToUpper(notInName.ReplaceAllString(flag, "_"))
	if !strings.Contains(stem, "_") {
		stem = "SERVER_" + stem // PATH and its like are single words
	}
	for n := 1; ; n++ {
		name := stem
		if n > 1 {
			name += "_" + strconv.Itoa(n)
		}
		if _, input := e.cases[0].Inputs.Env[name]; !input && !taken[name] && !Reserved(name) && !regexp.MustCompile(`\b`+name+`\b`).MatchString(e.src) {
			taken[name] = true
			return name
		}
	}
}

var reserved = regexp.MustCompile(`^(BASH.*|ENV|IFS|PATH|CDPATH|PS[0-4]|PROMPT_COMMAND|SHELLOPTS|GLOBIGNORE|OPTIND|RANDOM|SRANDOM|SECONDS|HISTCMD|LD_PRELOAD|LD_AUDIT)$`)

// Reserved reports whether a variable steers the shell itself, or names code to load.
func Reserved(name string) bool { return reserved.MatchString(name) }
