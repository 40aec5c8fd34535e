package policies

import "testing"

func TestBuiltin(t *testing.T) {
	if len(Builtin().Catalogues) != 5 {
		t.Fatal("catalogues are missing")
	}
}
