package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAChangeFileIsReadAsTyped(t *testing.T) {
	const want = `--set a=$CONC --change [{"when":"not dp-attn","set":{"b":"true","j":"{\"k\":1}"},"unset_env":["C"]}]`
	for text, want := range map[string]string{
		"- set: {a: $CONC}\n- when: not dp-attn\n  set: {b: true, j: {k: 1}}\n  unset_env: [C]\n":              want,
		"\ufeff- Set: a=$CONC\r\n- when: [dp-attn=false]\r\n  set: [--b, 'j={\"k\":1}']\r\n  unset-env: C\r\n": want,
		"- set: {a: $HOME}\n":        "c.yaml:1",
		"- when:\n  set: {a: 1}\n":   "the condition is empty",
		"- set: {a: 1}\n  wehn: x\n": "c.yaml:2",
		"- when: dp-attn\n":          "changes nothing",
		"":                           "list of 1 to",
	} {
		name := filepath.Join(t.TempDir(), "c.yaml")
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := (&changeFlags{files: []string{name}}).change()
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && c.String() != want {
			t.Errorf("%q reads as %s, %v", text, c, err)
		}
		if words := c.Words(); err == nil {
			if again, err := (&changeFlags{set: words[1:2], files: words[3:]}).change(); err != nil || again.String() != want {
				t.Errorf("%s reads back as %s, %v", c, again, err)
			}
		}
	}
}
