package loadgen

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// object is a JSON object of a dataset. Reading a field takes it out, so what
// remains at the end is what was left out of the request.
type object map[string]member

type member struct {
	name  string // as the file spells it
	value json.RawMessage
}

// objectOf drops nulls, and folds the keys.
func objectOf(raw json.RawMessage) (object, bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		return nil, false
	}
	o := make(object, len(fields))
	// Where two keys fold alike, the one in lower case sorts last and wins.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if string(fields[name]) == "null" {
			continue
		}
		if twin, taken := o[fold(name)]; taken {
			o[" "+twin.name] = twin
		}
		o[fold(name)] = member{name, fields[name]}
	}
	return o, true
}

// fold makes max_tokens, Max-Tokens and maxTokens one key.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// empty reports whether the field holds nothing to send.
func (f member) empty() bool { return slices.Contains([]string{"", `""`, "[]", "{}"}, string(f.value)) }

func (f member) isList() bool { return len(f.value) > 0 && f.value[0] == '[' }

// items returns the elements of a list.
func (f member) items() (items []json.RawMessage) {
	_ = json.Unmarshal(f.value, &items) // anything else has none
	return items
}

// find returns the first of the keys that holds something.
func (o object) find(keys ...string) (key string, f member) {
	for _, key := range keys {
		if f := o[key]; !f.empty() {
			return key, f
		}
	}
	return "", member{}
}

// take is find, and counts the field as read.
func (o object) take(keys ...string) (key string, f member) {
	key, f = o.find(keys...)
	delete(o, key)
	return key, f
}

// text takes the first of the keys that holds text.
func (o object) text(keys ...string) string {
	for _, key := range keys {
		if text, ok := textOf(o[key].value, maxWrapping); ok && text != "" {
			delete(o, key)
			return text
		}
	}
	return ""
}

// textOf reads a string, or a list of them as paragraphs. Each may be wrapped,
// as in {"type": "text", "text": ...} or AIPerf's {"name": ..., "contents": [...]}.
func textOf(raw json.RawMessage, depth int) (text string, ok bool) {
	switch {
	case len(raw) == 0 || depth < 0:
		return "", false
	case raw[0] == '[':
		var paragraphs []string
		for _, item := range (member{value: raw}).items() {
			if text, ok = textOf(item, depth-1); !ok {
				return "", false
			}
			paragraphs = append(paragraphs, text)
		}
		return joinParagraphs(paragraphs...), true
	case raw[0] == '{':
		o, _ := objectOf(raw)
		_, inner := o.take("text", "contents", "pagecontent")
		title := ""
		_ = json.Unmarshal(o["title"].value, &title) // most have none
		text, ok = textOf(inner.value, depth-1)
		return joinParagraphs(title, text), ok
	}
	err := json.Unmarshal(raw, &text)
	return text, err == nil
}

func joinParagraphs(paragraphs ...string) string {
	return strings.Join(slices.DeleteFunc(paragraphs, func(p string) bool { return p == "" }), "\n\n")
}

// omissions are the names of the fields that are not sent.
type omissions map[string]bool

const (
	maxOmissions = 30
	otherFields  = "others"
)

// fieldName tells a name from a key that is itself data, which may be private.
var fieldName = regexp.MustCompile(`^[\pL_][\pL\d_.-]{0,39}(?: [\pL\d_.-]{1,20}){0,2}$`)

// note adds what remains of an object. within is where the object stands in its record.
func (m omissions) note(within string, o object) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		switch f := o[key]; {
		case f.empty() || m[within+f.name]:
		case len(m) < maxOmissions && fieldName.MatchString(f.name):
			m[within+f.name] = true
		default:
			m[otherFields] = true
		}
	}
}
