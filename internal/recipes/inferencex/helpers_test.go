package inferencex_test

import (
	"io/fs"
	"testing"

	"nightjar/internal/recipes/inferencex"
	"nightjar/tuner"
)

func read(t testing.TB, tree fs.FS) map[tuner.Key]tuner.Recipe {
	t.Helper()
	repo, err := inferencex.Format{}.Read(tree)
	if err != nil {
		t.Fatal(err)
	}
	recipes := map[tuner.Key]tuner.Recipe{}
	for _, r := range repo.Recipes {
		recipes[r.Key] = r
	}
	return recipes
}
