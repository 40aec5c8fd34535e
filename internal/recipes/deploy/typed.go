package deploy

import (
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// This file turns flags as people type them into what a server reads.

// PlainName returns a recipe's own flag as the server spells it. The known engines
// have capitals only in short flags and nested keys, SGLang takes no underscore for a hyphen,
// and TensorRT-LLM no hyphen for an underscore.
func (s Server) PlainName(name string) string {
	head, _, _ := strings.Cut(name, ".")
	_, known := engines.Builtin().Catalogues[s.Engine]
	if s.Dialect != Plain || s.keepsCase(head) || !known || strings.HasPrefix(name, "$") {
		return name
	}
	if s.Engine == engines.SGLang {
		head = strings.ReplaceAll(head, "_", "-")
	}
	name = strings.ToLower(head) + name[len(head):]
	if s.Engine == engines.TensorRTLLM {
		return TensorRTName(name)
	}
	return name
}

// PlainChange returns a change with each flag under the name that plain gives it.
func PlainChange(c tuner.Change, plain func(name string) string) tuner.Change {
	typed := c
	c.Set = map[string]string{}
	c.Rename = map[string]string{}
	c.Unset = nil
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

// Opposite returns the switch that undoes one: no-x for x, and x for no-x.
func Opposite(name string) string {
	if rest, ok := strings.CutPrefix(strings.ReplaceAll(name, "_", "-"), "no-"); ok {
		return rest
	}
	return "no-" + name
}

// SpellOff returns a change that gives, for each false that needs one, the flag
// that turns the switch off. On a command line, false only takes a switch away.
func SpellOff(c tuner.Change, turnOff func(name string) (flag, value string, needed bool)) tuner.Change {
	typed := c.Set
	c.Set = maps.Clone(typed)
	for name, value := range typed {
		if flag, off, needed := turnOff(name); needed && strings.EqualFold(value, tuner.Off) {
			delete(c.Set, name)
			c.Set[flag] = off
		}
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
