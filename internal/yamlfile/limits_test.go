package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/internal/input"
	y "nightjar/internal/yamlfile"
)

// doubling returns a small file whose aliases expand to 2^n values.
func doubling(n int, entry string) string {
	text := "a0: &a0 {k: 1}\n"
	for i := 1; i <= n; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d "+entry+"\n", i, i-1)
	}
	return text
}

// endless is a file that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLimits(t *testing.T) {
	for name, tt := range map[string]struct{ text, want string }{
		"nesting":                 {strings.Repeat("[", 101) + strings.Repeat("]", 101), "deeper than 100 levels"},
		"nesting past the parser": {strings.Repeat("[", 20_000), "deeper than 100 levels"},
		"nesting through aliases": {doubling(110, "[*a%[2]d]"), "deeper than 100 levels"},
		"aliases":                 {doubling(40, "[*a%[2]d, *a%[2]d]"), "more than 1000000 values"},
		"merge keys":              {doubling(40, "{<<: [*a%[2]d, *a%[2]d]}"), "more than 1000000 values"},
		"a cycle":                 {"a: &a [*a]\n", "inside its own anchor"},
	} {
		if _, err := y.Parse("t.yaml", []byte(tt.text)); !input.IsError(err) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: error %v, want %q", name, err, tt.want)
		}
	}
	if _, err := y.ReadFrom("t.yaml", endless{}); !input.IsError(err) || !strings.Contains(err.Error(), "larger than 8 MiB") {
		t.Errorf("size: error %v", err)
	}
	parse(t, strings.Repeat("[", 90)+strings.Repeat("]", 90))
	parse(t, doubling(15, "[*a%[2]d, *a%[2]d]"))
}

func TestSyntaxErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string][2]string{
		"a: 1\nb:\n\tc: 2\n":          {"t.yaml:3:", "indent with spaces"},
		"a: 1\nb: [1, 2\nc: 3\n":      {"t.yaml:2:", "close the bracket"},
		"a: 1\nb: \"x\nc: 3\n":        {"t.yaml:2:", "close the quote"},
		"a:\n  b: 1\n  c: 2\n d: 3\n": {"t.yaml:4:", "check the indentation"},
		"```yaml\na: 1\n```\n":        {"t.yaml:1:", "Markdown"},
		"a: 1\nb: x: y\n":             {"t.yaml:2:", "put quotes around text"},
		"a: 1\nb: 2\nc: *nowhere\n":   {"t.yaml:3:", "an alias has no anchor"},
		"a: 1\nb: x\x01\n":            {"t.yaml:2:", "plain text"},
		"a: 1\nb: caf\xe9\n":          {"t.yaml:2:", "save the file as UTF-8"},
		"a: 1\rb: 2\rc: *nowhere\r":   {"t.yaml:3:", "an alias has no anchor"},
		"a: 1\nb:\u00a02\n":           {"t.yaml:2:", "no-break space"},
		"a: 1\n<<<<<<< HEAD\nb: 2\n":  {"t.yaml:2:", "merge conflict"},
		"a: 1\n{{- if .x }}\nb: 2\n":  {"t.yaml:2:", "a template"},
	} {
		if _, err := y.Parse("t.yaml", []byte(text)); !input.IsError(err) || !strings.HasPrefix(err.Error(), want[0]) || !strings.Contains(err.Error(), want[1]) {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
}
