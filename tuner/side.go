package tuner

import (
	"maps"
	"slices"
)

// Side is what one arm of a trial runs.
type Side struct {
	Commit Commit  `json:"commit"`
	Image  string  `json:"image,omitempty"`
	Points []Point `json:"points"`
}

// Launch returns a start of the side, on some of its points.
func (s Side) Launch(arm Arm, points []PointID) Launch {
	return Launch{Arm: arm, Commit: s.Commit, Image: s.Image, Points: Pick(s.Points, points)}
}

// Difference describes, for a reader, what changed at some points between two versions of a recipe.
func Difference(before, after Recipe, points []Point) Change {
	var change Change
	if before.Image != after.Image {
		change.Image = after.Image
	}
	for _, p := range points {
		x, y := before.At(p.ID()), after.At(p.ID())
		var at Change
		at.Set, at.Unset = mapDifference(x.Args, y.Args)
		at.Env, at.UnsetEnv = mapDifference(x.Env, y.Env)
		change = change.With(at)
	}
	return change
}

func mapDifference(before, after map[string]string) (set map[string]string, unset []string) {
	set = maps.Clone(after)
	maps.DeleteFunc(set, func(name, value string) bool {
		old, ok := before[name]
		return ok && old == value
	})
	return set, slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(name string) bool {
		_, kept := after[name]
		return kept
	})
}

// Runnable reports whether a recipe can be measured. A benchmark's problems
// limit what can be edited; any other recipe's keep it from running.
func (r Recipe) Runnable() bool { return len(r.Points) > 0 && (r.Benchmark || len(r.Problems) == 0) }

// Keys lists the recipes' keys.
func Keys(recipes []Recipe) []Key {
	keys := make([]Key, len(recipes))
	for i, r := range recipes {
		keys[i] = r.Key
	}
	return keys
}

// Fingerprints returns the recipes' fingerprints by key.
func Fingerprints(recipes []Recipe) map[Key]string {
	m := make(map[Key]string, len(recipes))
	for _, r := range recipes {
		m[r.Key] = r.Fingerprint
	}
	return m
}
