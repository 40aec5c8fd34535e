package policies

import (
	"path"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Selection picks recipes by patterns on their keys.
type Selection struct {
	Include []string `yaml:"include" doc:"Patterns of the keys that nights may work on."`
	Exclude []string `yaml:"exclude" doc:"Patterns of the keys that they may not."`
	Prefer  []string `yaml:"prefer" doc:"Patterns of the keys that go first."`
}

func defaultSelection() Selection { return Selection{Include: []string{"*"}} }

// Validate refuses a malformed pattern, which would silently match nothing.
func (s Selection) Validate() error {
	for i, patterns := range [][]string{s.Include, s.Exclude, s.Prefer} {
		key := [...]string{"include", "exclude", "prefer"}[i]
		for _, p := range patterns {
			if _, err := path.Match(p, ""); err != nil {
				return input.FieldErrorf(key,
					"%q is not a pattern; use * for any text, ? for one character and [a-z] for one of several", p)
			}
			if strings.Contains(p, ",") {
				return input.FieldErrorf(key, `%q holds a comma, which no key does; write a list, such as ["a-*", "b-*"]`, p)
			}
		}
	}
	return nil
}

// Includes reports whether nights may propose changes to a recipe.
func (s Selection) Includes(key string) bool {
	return matchesAny(s.Include, key) && !matchesAny(s.Exclude, key)
}

// Prefers reports whether the team wants a recipe served first.
func (s Selection) Prefers(key string) bool { return matchesAny(s.Prefer, key) }

// matchesAny ignores letter case, and lets * match the slashes of a key.
func matchesAny(patterns []string, key string) bool {
	flat := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "/", "\x00")) }
	return slices.ContainsFunc(patterns, func(p string) bool {
		ok, _ := path.Match(flat(p), flat(key))
		return ok
	})
}
