package loadgen

import (
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// maxEscaping is how many spellings of a text are tried: a request's body may
// be JSON, inside a repr, inside a line of JSON.
const maxEscaping = 5

// escape matches what JSON, Python, Go, C, URLs and HTML write for a character.
var escape = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|(?:\\x[[:xdigit:]]{2}|%[[:xdigit:]]{2})+|` +
	`\\U[[:xdigit:]]{8}|\\[0-3][0-7]{2}|\\[\\"'/]|&#?\w{2,8};`)

// unescape undoes one round of escaping. It makes no line break.
func unescape(text string) string {
	if !strings.ContainsAny(text, `\%&`) {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(code string) string { return blank.Replace(decode(code)) })
}

var (
	blank      = strings.NewReplacer("\n", " ", "\r", " ", "\x1b", " ", "\x00", " ")
	byteMarker = strings.NewReplacer(`\x`, "", "%", "")
)

func decode(code string) (text string) {
	switch {
	case code[0] == '&':
		return html.UnescapeString(code)
	case code[1] == 'u':
		_ = json.Unmarshal([]byte(`"`+code+`"`), &text) // it joins surrogates, and the pattern ensures the form
		return text
	case code[0] == '%' || code[1] == 'x':
		data, _ := hex.DecodeString(byteMarker.Replace(code))
		if utf8.Valid(data) {
			return string(data)
		}
		text, _ = charmap.ISO8859_1.NewDecoder().String(string(data)) // Python's ascii() writes code points so
		return text
	case len(code) == 2:
		return code[1:]
	}
	text, _ = strconv.Unquote(`"` + code + `"`)
	return text
}
