package redact

import (
	"regexp"
	"strings"
)

// span is where a credential lies in a text.
type span struct{ from, to int }

// Parts of the patterns. A quote may be escaped, as in a string inside another,
// and a next line may begin with a diff's mark.
const (
	quote    = `(?:\\*["'])?`
	nextLine = `[ \t]*\\?\r?\n[-+]?[ \t]*`
	opening  = `(?:\[[ \t]*(?:\\*["'])|[|>][-+]?` + nextLine + `|&\w+ |` + quote + `)`
)

// Each of these is matched at one place, and ends where the credential begins.
var (
	assigned  = regexp.MustCompile(`^` + quote + `\]?[ \t]*(?::?=|:-|:)[ \t]*` + opening)
	afterFlag = regexp.MustCompile(`^` + quote + `,?(?:` + nextLine + `(?:- +)?|[ \t]*)` + quote)
	// Kubernetes gives a variable's name and its value a key each.
	nextValue = regexp.MustCompile(`^` + quote + `,?(?:(?:` + nextLine + `)|[ \t]*)"?value"?:[ \t]*` + opening)
	scheme    = regexp.MustCompile(`(?i)^` + quote + `[ \t]*[:=,][ \t]*` + quote + `(?:bearer|basic|token) +`)
)

// The last group of each of these is the credential.
var (
	issued = regexp.MustCompile(`^(gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{16,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{24,}|` +
		`(?:sk|nvapi)-[\w-]*[A-Za-z0-9]{16}[\w-]*|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)`)
	urlPassword = regexp.MustCompile(`^://[^/\s:"\\]*:([^/\s"\\]+)@`)
	urlToken    = regexp.MustCompile(`^://([\w-]{20,})@`)
	signature   = regexp.MustCompile(`(?i)^(?:sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=~.-]{8,})`)
	webhook     = regexp.MustCompile(`^hooks\.slack\.com/services/(\w+/\w+/\w+)`)
	privateKey  = regexp.MustCompile(`^-*BEGIN [A-Z ]*PRIVATE KEY-*((?:(?:\s|\\n)+[-+]?[ \t]*[A-Za-z0-9+/=]{16,})+)`)
)

var (
	reference = regexp.MustCompile(`^\$(?:[{(].*|[A-Za-z_]\w*)$`)
	// prose is a sentence that goes on after a colon, as in "secret: not found".
	prose = regexp.MustCompile(`^: [A-Za-z][a-z]*[,;]? [A-Za-z]`)
)

func inWord(b byte) bool {
	return b|0x20 >= 'a' && b|0x20 <= 'z' || b >= '0' && b <= '9' || b == '_' || b == '-'
}

// These keep a scan quick, whatever the text.
const (
	reach       = 8 << 10 // how far past a word a pattern looks
	longStandIn = 256     // a longer value that is no credential is not read again
)

// scan returns a text's credentials in order: those that have a shape and, if
// named is set, those that have a name.
func scan(text string, named bool) []span {
	var spans []span
	for at := 0; at < len(text); {
		if !inWord(text[at]) {
			at++
			continue
		}
		if at > 0 && text[at-1] == '\\' && strings.IndexByte("nrt", text[at]) >= 0 {
			at++
		}
		end := at
		for end < len(text) && inWord(text[end]) {
			end++
		}
		near := text[:min(len(text), end+reach)]
		s, found := shapeAt(near, at, end)
		if !found && named {
			s, found = valueAfter(near, at, end)
		}
		if at = end; found {
			spans = append(spans, s)
		}
		if found || s.to-s.from > longStandIn {
			at = max(end, s.to)
		}
	}
	return spans
}

// shapeAt looks for a shape that begins with the word between two places.
func shapeAt(text string, at, end int) (span, bool) {
	switch word := text[at:end]; {
	case strings.HasPrefix(text[end:], "://"):
		if s, found := match(urlPassword, text, end); found {
			return s, !isStandIn(text[s.from:s.to])
		}
		return match(urlToken, text, end)
	case at > 0 && (text[at-1] == '?' || text[at-1] == '&') && signature.MatchString(text[at:]):
		return match(signature, text, at)
	case word == "hooks":
		return match(webhook, text, at)
	case strings.HasSuffix(word, "-BEGIN"):
		return match(privateKey, text, at)
	case len(word) >= 11:
		at = end - len(strings.TrimLeft(word, "-")) // a diff's mark, or a variable's default
		if at < end && strings.IndexByte("ghsnxAe", text[at]) >= 0 {
			return match(issued, text, at)
		}
	}
	return span{}, false
}

func match(pattern *regexp.Regexp, text string, at int) (span, bool) {
	m := pattern.FindStringSubmatchIndex(text[at:])
	if m == nil {
		return span{}, false
	}
	return span{at + m[2], at + m[3]}, true
}

// valueAfter looks for the credential that the word between two places names.
func valueAfter(text string, at, end int) (span, bool) {
	name, rest := text[at:end], text[end:]
	k := kindOf(name)
	lead := ""
	switch {
	case strings.EqualFold(name, "authorization"):
		k = token
		lead = scheme.FindString(rest)
	case k == plain || prose.MatchString(rest):
	case at > 0 && text[at-1] == '/' && strings.HasPrefix(rest, ":"): // an image's tag, or a file's line
	default:
		if lead = nextValue.FindString(rest); lead == "" {
			lead = assigned.FindString(rest)
		}
		if lead == "" && strings.HasPrefix(name, "--") {
			lead = afterFlag.FindString(rest)
		}
	}
	if lead == "" {
		return span{}, false
	}
	s := valueAt(text, end+len(lead))
	value := text[s.from:s.to]
	return s, len(value) >= 4 && !strings.HasPrefix(value, "--") && k.takes(value)
}

var (
	fallback = regexp.MustCompile(`^(\$\{\w+:?[-=])([^}\s"'\\]*)\}`)
	// A value in quotes may hold spaces, and the other quote.
	inDouble = regexp.MustCompile(`^(?:[^"\\\r\n]|\\[^"\\nr\r\n])*`)
	inSingle = regexp.MustCompile(`^(?:[^'\\\r\n]|\\[^'\\nr\r\n])*`)
	bare     = regexp.MustCompile("^[^\\s\"'`\\\\]*")
)

// valueAt returns the value that begins at a place or, of ${NAME:-default}, the default.
func valueAt(text string, at int) span {
	rest := text[at:]
	if m := fallback.FindStringSubmatchIndex(rest); m != nil {
		return span{at + m[4], at + m[5]}
	}
	switch text[at-1] {
	case '"':
		return span{at, at + len(inDouble.FindString(rest))}
	case '\'':
		return span{at, at + len(inSingle.FindString(rest))}
	}
	return span{at, at + len(strings.TrimRight(bare.FindString(rest), ",;)}]"))}
}
