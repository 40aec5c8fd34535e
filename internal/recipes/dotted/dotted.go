// Package dotted edits the JSON value of a flag by a dotted name, as
// speculative-config.method names a key of --speculative-config.
//
// vLLM gathers dotted flags into a new value that replaces any JSON given for
// the same flag, so the two must never stand side by side. Only the bytes of
// the key in question change, and a key matches with - for _.
package dotted

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Split returns the flag that a name belongs to, and the keys within its JSON.
func Split(name string) (flag string, keys []string) {
	parts := strings.Split(name, ".")
	return parts[0], parts[1:]
}

// Is reports whether a name has keys.
func Is(name string) bool { return strings.Contains(name, ".") }

// SameKey reports whether two spellings name one key.
func SameKey(a, b string) bool {
	return strings.ReplaceAll(a, "-", "_") == strings.ReplaceAll(b, "-", "_")
}

// Member is a key of an object, with its value as JSON.
type Member struct {
	Key, Value string
	start, end int // from the key's opening quote to the end of the value
}

var errNotObject = errors.New("its value is not a JSON object")

// Members lists an object's keys in order.
func Members(object string) ([]Member, error) {
	decoder := json.NewDecoder(strings.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') || !json.Valid([]byte(object)) {
		return nil, errNotObject
	}
	var all []Member
	for decoder.More() {
		from := int(decoder.InputOffset())
		token, err := decoder.Token()
		var value json.RawMessage
		if err := errors.Join(err, decoder.Decode(&value)); err != nil {
			return nil, err
		}
		key, _ := token.(string)
		all = append(all, Member{key, string(value), from + strings.IndexByte(object[from:], '"'), int(decoder.InputOffset())})
	}
	return all, nil
}

// find returns the member that counts for a key, which is the last, or -1.
func find(members []Member, key string) int {
	for i, m := range slices.Backward(members) {
		if SameKey(m.Key, key) {
			return i
		}
	}
	return -1
}

// Get returns the JSON at some keys.
func Get(object string, keys ...string) (string, bool) {
	for _, key := range keys {
		members, _ := Members(object) // what is no object has no keys
		i := find(members, key)
		if i < 0 {
			return "", false
		}
		object = members[i].Value
	}
	return object, true
}

// Literal spells a flag's value as JSON: as it is if it is JSON, or else as a string.
func Literal(value string) string {
	if lower := strings.ToLower(value); lower == "true" || lower == "false" {
		return lower
	}
	if json.Valid([]byte(value)) {
		return strings.TrimSpace(value)
	}
	return quoted(value)
}

func quoted(text string) string {
	data, _ := json.Marshal(text) // a string always encodes
	return string(data)
}

// Entry spells keys and their value as a member of object, with its spacing.
func Entry(object string, keys []string, value string) string {
	text := Literal(value)
	if len(keys) > 1 {
		text = "{" + Entry(object, keys[1:], value) + "}"
	}
	return quoted(keys[0]) + ":" + Gap(object) + text
}

// Gap returns the space, if any, that an object has after its colons and commas.
func Gap(object string) string {
	if strings.Contains(object, `": `) {
		return " "
	}
	return ""
}

// Set returns an object with a flag's value at some keys.
func Set(object string, keys []string, value string) (string, error) {
	members, err := Members(object)
	if err != nil {
		return "", err
	}
	if len(members) == 0 {
		return "{" + Entry(object, keys, value) + "}", nil
	}
	i := find(members, keys[0])
	if i < 0 {
		end := members[len(members)-1].end
		return object[:end] + "," + Gap(object) + Entry(object, keys, value) + object[end:], nil
	}
	m, text := members[i], Literal(value)
	if len(keys) > 1 {
		if text, err = Set(m.Value, keys[1:], value); err != nil {
			return "", err
		}
	}
	return object[:m.end-len(m.Value)] + text + object[m.end:], nil
}

// Unset returns an object without some keys. Any other text stays as it is.
func Unset(object string, keys []string) string {
	members, _ := Members(object) // what is no object has no keys
	i := find(members, keys[0])
	if i < 0 {
		return object
	}
	switch m := members[i]; {
	case len(keys) > 1:
		return object[:m.end-len(m.Value)] + Unset(m.Value, keys[1:]) + object[m.end:]
	case i > 0:
		return object[:members[i-1].end] + object[m.end:]
	case len(members) > 1:
		return object[:m.start] + object[members[1].start:]
	default:
		return "{}"
	}
}

// Same reports whether two values are equal, as text or as objects.
func Same(a, b string) bool { return a == b || Normal(a) == Normal(b) }

// Normal returns one spelling for equal objects, and any other text as it is.
func Normal(text string) string {
	var object map[string]any
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &object) != nil {
		return text
	}
	data, _ := json.Marshal(object) // it came from JSON
	return string(data)
}
