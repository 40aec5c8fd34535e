package dotted_test

import (
	"encoding/json"
	"testing"

	"nightjar/internal/recipes/dotted"
)

func FuzzSetReadsBack(f *testing.F) {
	f.Add(`{"a": {"b_c": 1}, "d": [1, 2]}`, "b-c", "true")
	f.Add(` { } `, "k", `say "x"`)
	f.Add(`{"a":1}`, "k", "2")
	f.Fuzz(func(t *testing.T, object, key, value string) {
		keys := []string{"a", string([]rune(key))}
		text, err := dotted.Set(object, keys, value)
		if err != nil {
			return
		}
		if got, _ := dotted.Get(text, keys...); got != dotted.Literal(value) {
			t.Errorf("%s has %s", text, got)
		}
		if rest := dotted.Unset(text, keys); !json.Valid([]byte(rest)) || len(rest) >= len(text) {
			t.Errorf("%s less the key is %s", text, rest)
		}
	})
}
