package repo

import (
	"io/fs"
	"slices"

	"nightjar/agent/seam"
	"nightjar/tuner/capacity"
)

// ByCapacity is a format whose recipes have one point for each curve, since capacity is one figure for each.
type ByCapacity struct{ seam.Format }

// Read leaves each recipe the lightest point of each of its curves.
func (f ByCapacity) Read(tree fs.FS) (seam.Repository, error) {
	repository, err := f.Format.Read(tree)
	repository.Recipes = slices.Clone(repository.Recipes)
	for i := range repository.Recipes {
		r := &repository.Recipes[i]
		if r.Points = capacity.Anchors(r.Points); repository.Conventions.OwnHarness {
			r.Points = nil
			r.Problems = []string{"verdict.objective is capacity, which needs loads of its own choosing, " +
				"and this repository's workflow runs only those that a recipe lists"}
		}
	}
	return repository, err
}
