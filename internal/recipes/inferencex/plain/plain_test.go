package plain_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/recipes/inferencex/plain"
)

var documents = map[string]string{
	"a: &x {b: 1, c: [True, '2', ~]}\nd: *x": `{"a":{"b":1,"c":[true,"2",null]},"d":{"b":1,"c":[true,"2",null]}}`,
	"a: &x {b: 1, c: 1}\nd: {c: 2, <<: *x}":  `{"a":{"b":1,"c":1},"d":{"b":1,"c":2}}`,
	"<<: [{a: 1}, {a: 2, b: 2}]":             `{"a":1,"b":2}`,
	"a: 1\na: 2\n---\nb: 3":                  `{"a":2}`,
	"# nothing":                              "",
}

func TestParse(t *testing.T) {
	for text, want := range documents {
		if doc, err := plain.Parse("", []byte(text)); err != nil || doc.String() != want {
			t.Errorf("%q: got %s, %v", text, doc, err)
		}
	}
}

func TestLimits(t *testing.T) {
	values, bytes := "a0: &a0 [x, x]\n", "a0: &a0 "+strings.Repeat("x", 1<<16)+"\n"
	for i := range 40 {
		doubled := fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		if values += doubled; i < 16 {
			bytes += doubled
		}
	}
	for text, want := range map[string]string{
		values:       "more than 5000000 values",
		bytes:        "more than 5000000 values",
		"a: &a [*a]": "inside its own anchor",
		strings.Repeat("[", 201) + strings.Repeat("]", 201): "deeper than 200",
	} {
		if _, err := plain.Parse("", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzParse checks that a document has the keys that the library's own decoder finds.
func FuzzParse(f *testing.F) {
	for text := range documents {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		doc, err := plain.Parse("", text)
		if err != nil {
			return
		}
		doc.Leaves(func(_ string, leaf *plain.Value) { _ = leaf.String() })
		var want map[string]string
		if yaml.Unmarshal(text, &want) != nil || strings.ContainsAny(string(text), "!*") {
			return
		}
		for key, value := range want {
			if got := doc.Get(key); got == nil || !strings.EqualFold(got.String(), value) {
				t.Errorf("%q is %q, want %q", key, got, value)
			}
		}
	})
}
