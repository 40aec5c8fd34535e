package redact

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// JSON redacts the strings of a valid document, and leaves its form as it is.
// A string with no space in it, such as a key, a path or an image, loses only a
// URL's password, unless it is the value of a flag or a variable.
func JSON(data []byte) []byte { return rewrite(data, Text) }

// Value returns a copy of a value without its credentials, as the store would give it back.
func Value[T any](value T) (clean T, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return clean, err
	}
	err = json.Unmarshal(JSON(data), &clean)
	return clean, err
}

// settingKeys are the keys of the objects that hold flags and variables by name.
var settingKeys = []string{"args", "env", "set"}

func rewrite(data []byte, clean func(string) string) []byte {
	var out, name []byte
	var inSettings []bool // for each open object
	done := 0
	for at := 0; at < len(data); at++ {
		switch data[at] {
		case '{':
			inSettings = append(inSettings, slices.Contains(settingKeys, string(name)))
		case '}':
			inSettings = inSettings[:len(inSettings)-1]
		case '"':
			from := at
			for at++; data[at] != '"'; at++ {
				if data[at] == '\\' {
					at++
				}
			}
			literal := data[from : at+1]
			if at+1 < len(data) && data[at+1] == ':' {
				name = literal[1 : len(literal)-1]
				continue
			}
			isSetting := len(inSettings) > 0 && inSettings[len(inSettings)-1]
			if !isSetting && !bytes.ContainsAny(literal, ` \@`) {
				continue
			}
			text := unquote(literal)
			shown := clean(text)
			if isSetting {
				shown = Setting(string(name), shown)
			}
			if shown != text {
				quoted, _ := json.Marshal(shown) // a string cannot fail
				out = append(append(out, data[done:from]...), quoted...)
				done = at + 1
			}
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[done:]...)
}

func unquote(literal []byte) string {
	if !bytes.ContainsRune(literal, '\\') {
		return string(literal[1 : len(literal)-1])
	}
	var text string
	_ = json.Unmarshal(literal, &text) // the document is valid
	return text
}

// distinctive is the length from which a value will not be part of a name or a path by chance.
const distinctive = 12

// Writer redacts each write to w, of the credentials in an environment too. A
// write that is JSON stays JSON. Nothing is held back, so callers write whole lines.
func Writer(w io.Writer, environ []string) io.Writer {
	values := slices.DeleteFunc(In(environ), func(value string) bool {
		return len(value) < distinctive || strings.HasPrefix(value, "/")
	})
	return writer{w, New(values)}
}

type writer struct {
	to       io.Writer
	redactor *Redactor
}

func (w writer) Write(data []byte) (n int, err error) {
	if json.Valid(data) {
		_, err = w.to.Write(rewrite(data, w.redactor.Replace))
	} else {
		_, err = io.WriteString(w.to, w.redactor.Replace(string(data)))
	}
	if err != nil {
		return 0, err
	}
	return len(data), nil
}
