package deploy

import (
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
	"nightjar/tuner"
)

// This file turns flags as people type them into what a server reads.

// PlainName returns a recipe's own flag as the server spells it. The known engines
// have capitals only in short flags and nested keys, and SGLang takes no underscore for a hyphen.
func (s Server) PlainName(name string) string {
	head, _, _ := strings.Cut(name, ".")
	_, known := policies.Builtin().Catalogues[s.Engine]
	if s.Dialect != Plain || s.keepsCase(head) || !known || strings.HasPrefix(name, "$") {
		return name
	}
	if s.Engine == policies.SGLang {
		head = strings.ReplaceAll(head, "_", "-")
	}
	return strings.ToLower(head) + name[len(head):]
}

// PlainChange returns a change with each flag under the name that plain gives it.
func PlainChange(c tuner.Change, plain func(name string) string) tuner.Change {
	typed := c
	c.Set, c.Rename, c.Unset = map[string]string{}, map[string]string{}, nil
	for _, name := range slices.Sorted(maps.Keys(typed.Set)) {
		c.Set[plain(name)] = typed.Set[name]
	}
	for _, old := range slices.Sorted(maps.Keys(typed.Rename)) {
		c.Rename[plain(old)] = plain(typed.Rename[old])
	}
	for _, name := range typed.Unset {
		c.Unset = append(c.Unset, plain(name))
	}
	return c
}

// CheckValue returns an error where YAML reads a flag's value, or its list of
// values, otherwise than it was meant.
func CheckValue(name string, n *yamlfile.Node) error {
	if n.Kind() == yamlfile.Scalar {
		return n.Decode(new(string))
	}
	return n.CheckCommas(input.TakesShare(name))
}
