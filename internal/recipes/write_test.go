package recipes_test

import (
	"io/fs"
	"os"
	"testing"

	"nightjar/internal/recipes"
)

func TestWrite(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := root.WriteFile("a.sh", []byte("old"), 0o700); err != nil {
		t.Fatal(err)
	}
	expect := func(text string) {
		t.Helper()
		got, _ := root.ReadFile("a.sh")
		info, _ := root.Stat("a.sh")
		entries, _ := fs.ReadDir(root.FS(), ".")
		if string(got) != text || info.Mode().Perm() != 0o700 || len(entries) != 1 {
			t.Errorf("a.sh holds %q with mode %v, among %v", got, info.Mode(), entries)
		}
	}
	for _, unwritable := range []string{"a.sh/b", "../outside"} {
		if err := recipes.Write(root, map[string][]byte{"a.sh": []byte("new"), unwritable: nil}); err == nil {
			t.Errorf("%s was written", unwritable)
		}
		expect("old")
	}
	if err := recipes.Write(root, map[string][]byte{"a.sh": []byte("new")}); err != nil {
		t.Fatal(err)
	}
	expect("new")
}
