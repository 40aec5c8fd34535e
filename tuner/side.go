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
	Recipe *Recipe `json:"recipe,omitempty"` // as in a Launch
}

// Launch returns a start of the side, on some of its points.
func (s Side) Launch(arm Arm, points []PointID) Launch {
	return Launch{Arm: arm, Commit: s.Commit, Image: s.Image, Points: Pick(s.Points, points), Recipe: s.Recipe}
}

// Difference describes, for a reader, what changed between two recipes at their paired points.
func Difference(before, after Recipe, pairs []Pair) Change {
	var change Change
	if before.Image != after.Image {
		change.Image = after.Image
	}
	for _, p := range pairs {
		x, y := before.At(p.Control.ID()), after.At(p.Candidate.ID())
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

// Outline returns the recipe without its settings, for a Launch.
func (r Recipe) Outline() *Recipe {
	r.Settings, r.ByPoint, r.Indirect, r.Tune = Settings{}, nil, nil, nil
	return &r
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
