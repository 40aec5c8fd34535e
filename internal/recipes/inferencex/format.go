// Package inferencex reads, edits and checks the recipes of
// SemiAnalysisAI/InferenceX.
//
// A master config maps each key to an entry, whose rows expand to points. A
// row is served by a shell script, which the runner's launcher picks, or by a
// variant of an srt-slurm recipe. Upstream moves these about every few months,
// so each feature is detected by itself, unknown fields are kept, and what
// cannot be understood is a problem of that one recipe.
package inferencex

import (
	"io/fs"

	"nightjar/agent/seam"
	"nightjar/tuner"
)

// Format is the seam.Format of an InferenceX tree, in any of its layouts.
type Format struct{}

// Is reports whether a tree has InferenceX's master configs.
func Is(tree fs.FS) bool {
	_, masters := locate(tree)
	return len(masters) > 0
}

// Read returns every recipe, and the repository's rules for pull requests.
func (Format) Read(tree fs.FS) (seam.Repository, error) {
	r, err := open(tree, new(parsed))
	if err != nil {
		return seam.Repository{}, err
	}
	keys := r.keys()
	recipes := make([]tuner.Recipe, len(keys))
	inParallel(len(keys), func(i int) { recipes[i] = r.describe(r.resolve(r.entries[keys[i]])) })
	linkSiblings(recipes)
	r.markTagOnly(recipes)
	return seam.Repository{Recipes: recipes, Conventions: r.conventions()}, nil
}
