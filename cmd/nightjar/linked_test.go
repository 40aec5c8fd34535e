package main

import (
	"go/ast"
	"strings"
	"testing"
)

func TestTheBinaryLinksNoTestRig(t *testing.T) {
	t.Parallel()
	amongRigs := 0
	eachSource(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			switch {
			case !strings.HasPrefix(spec.Path.Value, `"nightjar/internal/test/`):
			case strings.HasPrefix(name, "internal/test/"):
				amongRigs++
			default:
				t.Errorf("%s imports %s, which is for tests alone", name, spec.Path.Value)
			}
		}
	})
	if amongRigs == 0 {
		t.Error("no import of a rig was found, even among the rigs")
	}
}
