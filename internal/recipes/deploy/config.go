package deploy

import (
	"cmp"
	"slices"
	"strings"

	"nightjar/internal/recipes/launcher"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
)

// ConfigName returns the file from which some flags have a server read more settings, or "".
func (s Server) ConfigName(flags []Flag) string {
	for _, f := range slices.Backward(flags) {
		if IsConfigFlag(f.Name) && len(f.Values) == 1 {
			return f.Values[0]
		}
	}
	return ""
}

// IsConfigFlag reports whether a flag names an engine's configuration file.
func IsConfigFlag(name string) bool { return slices.Contains(launcher.ConfigFlags, plainName(name)) }

// WithConfig returns the flags of a command line and of its configuration file,
// the weaker first. Only TensorRT-LLM lets the file win.
func (s Server) WithConfig(line, file []Flag) []Flag {
	if s.Engine == engines.TensorRTLLM {
		return slices.Concat(line, file)
	}
	return slices.Concat(file, line)
}

// config is an engine's own configuration file. TensorRT-LLM's has maps within
// maps, whose keys are named with dots.
type config struct{ flagMap }

// Config returns the flags in an engine's configuration file.
func (s Server) Config(root *yamlfile.Node) Flags {
	s.Dialect = Kubernetes // which takes a value as it is written, and forgives a repeated key
	return config{flagMap{s, root}}
}

func (c config) List() ([]Flag, error) {
	var flags []Flag
	var add func(prefix string, n *yamlfile.Node)
	add = func(prefix string, n *yamlfile.Node) {
		for _, entry := range n.Entries() {
			switch name := prefix + entry.Key(); {
			case entry.Kind() == yamlfile.Null || !IsFlagName(name):
			case entry.Kind() == yamlfile.Mapping && c.server.Engine == engines.TensorRTLLM:
				add(name+".", entry)
			default:
				flags = append(flags, c.server.FlagOf(name, entry))
			}
		}
	}
	add("", c.node)
	return flags, nil
}

// nested returns the place of a dotted name, or nil.
func (c config) nested(name string) *yamlfile.Node {
	if c.server.Engine != engines.TensorRTLLM || !strings.Contains(name, ".") {
		return nil
	}
	return KeyOf(c.node, strings.Split(name, "."))
}

func (c config) Set(name, value string) error {
	if n := c.nested(name); n != nil {
		return SetJSON(n, value)
	}
	return c.flagMap.Set(name, value)
}

func (c config) Unset(name string) error {
	n := c.nested(name)
	if n == nil {
		return c.flagMap.Unset(name)
	}
	if parent := n.Parent(); n.Exists() && len(parent.Entries()) == 1 {
		return cmp.Or(n.Delete(), parent.Delete())
	}
	return n.Delete()
}

// BelongsInConfig reports whether a setting that is not in force yet must go into the configuration file.
func (s Server) BelongsInConfig(name string) bool {
	return s.Engine == engines.TensorRTLLM && !IsTensorRTOption(TensorRTName(name))
}

// Holds reports whether a place has a flag, in any spelling.
func (s Server) Holds(place Flags, name string) bool {
	flags, _ := place.List() // what cannot be read holds none
	return slices.ContainsFunc(flags, func(f Flag) bool { return f.Name != "" && s.same(f.Name, name) })
}
