// Package redact is the one definition of a credential, and takes credentials
// out of text. Whatever Nightjar prints, serves, sends or stores crosses it.
//
// A credential is known in one of three ways: by the name that it is given, as
// in HF_TOKEN=… or --api-key …; by its shape, as a forge's token or the password
// of a URL; or, to a Redactor, by its value. A reference such as $HF_TOKEN is
// none. Redacting twice changes nothing more.
package redact

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Placeholder stands where a credential was.
const Placeholder = "[redacted]"

// Text replaces the credentials that are known by name or shape.
func Text(text string) string { return replace(text, scan(text, true)) }

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.from])
		out.WriteString(Placeholder)
		done = s.to
	}
	out.WriteString(text[done:])
	return out.String()
}

// Find returns the credentials that Text would replace.
func Find(texts ...string) []string {
	var values []string
	for _, text := range texts {
		for _, s := range scan(text, true) {
			values = append(values, text[s.from:s.to])
		}
	}
	return values
}

// Shaped reports whether a text holds something with a credential's shape.
func Shaped(text string) bool { return len(scan(text, false)) > 0 }

// Named reports whether a flag's or a variable's name is that of a credential.
func Named(name string) bool { return kindOf(name) != plain }

// Setting returns the value of a flag or a variable without its credentials.
func Setting(name, value string) string {
	if kindOf(name).takes(value) {
		return Placeholder
	}
	return Text(value)
}

// In returns the credentials in NAME=VALUE entries, such as an environment's.
func In(entries []string) []string {
	var values []string
	for _, entry := range entries {
		if name, value, _ := strings.Cut(entry, "="); kindOf(name).takes(value) {
			values = append(values, value)
		} else {
			values = append(values, Find(value)...)
		}
	}
	return values
}

// Shortest is the length below which a value, such as "EMPTY" or "1", is too
// likely to occur by chance to be searched for.
const Shortest = 6

// Redactor is Text for a caller who knows some credentials, and finds those wherever they stand.
type Redactor struct{ known *strings.Replacer }

// New returns a Redactor of the values, also as a URL or a quoted string spells
// them. One that spans lines, such as a private key, is replaced line by line.
func New(values []string) *Redactor {
	var parts []string
	for _, value := range values {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= Shortest && !strings.Contains(Placeholder, line) {
				quoted := strconv.QuoteToASCII(line)
				decoded, _ := url.PathUnescape(line)
				parts = append(parts, line, quoted[1:len(quoted)-1], url.QueryEscape(line), decoded)
			}
		}
	}
	// The first match wins, and one value may begin with another.
	slices.SortFunc(parts, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	for _, part := range slices.Compact(parts) {
		if len(part) >= Shortest {
			pairs = append(pairs, part, Placeholder)
		}
	}
	return &Redactor{strings.NewReplacer(pairs...)}
}

// Replace returns text without credentials.
func (r *Redactor) Replace(text string) string { return Text(r.known.Replace(text)) }
