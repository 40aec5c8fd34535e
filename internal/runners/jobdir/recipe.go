package jobdir

import (
	"fmt"

	"nightjar/internal/recipes/native"
	"nightjar/tuner"
)

// Recipe is an arm's recipe. A runner whose worker lacks the tools that render one
// reads it beforehand, and puts it in the spec with its Setups.
type Recipe struct {
	native.Recipe
	Setups map[tuner.PointID]native.Setup
}

// At returns the setup for a point.
func (r Recipe) At(id tuner.PointID, getenv func(string) string) (native.Setup, error) {
	if r.Setups == nil {
		return r.Recipe.At(id, getenv)
	}
	setup, ok := r.Setups[id]
	if !ok {
		return setup, fmt.Errorf("the recipe %s has no point %s", r.Key, id)
	}
	return setup, nil
}

// AtLoad is At for one of the recipe's workloads at any load, listed or not.
func (r Recipe) AtLoad(p tuner.Point, getenv func(string) string) (native.Setup, error) {
	if r.Setups == nil {
		return r.Recipe.AtLoad(p, getenv)
	}
	id := p.ID()
	for _, listed := range r.Points {
		if _, known := r.Setups[id]; !known && listed.Workload() == p.Workload() && listed.GPUs() == p.GPUs() {
			id = listed.ID()
		}
	}
	return r.At(id, getenv)
}

// Side names a launch's arm and commit. Launches of one side share a checkout and a recipe.
func Side(l tuner.Launch) string { return string(l.Arm) + "-" + string(l.Commit) }

// Done reports whether a launch has its whole result.
func (d Dir) Done(launch int) bool {
	r, err := Read[tuner.LaunchResult](d.resultFile(launch))
	return err == nil && !r.Finished.IsZero()
}
