package policies

import (
	"path"
	"slices"
)

// Selection picks recipes by patterns on their keys.
type Selection struct {
	Include []string `yaml:"include"`
	Exclude []string `yaml:"exclude"`
	Prefer  []string `yaml:"prefer"`
}

func defaultSelection() Selection { return Selection{Include: []string{"*"}} }

// Includes reports whether nights may propose changes to a recipe.
func (s Selection) Includes(key string) bool {
	return matchesAny(s.Include, key) && !matchesAny(s.Exclude, key)
}

// Prefers reports whether the team wants a recipe served first.
func (s Selection) Prefers(key string) bool { return matchesAny(s.Prefer, key) }

func matchesAny(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		ok, _ := path.Match(p, key)
		return ok
	})
}
