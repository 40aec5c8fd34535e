// Package engines holds what Nightjar knows about inference servers: their knobs,
// renames, limits and failure signatures, from embedded YAML and a team's own.
package engines

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"nightjar/policies"
)

// Knowledge is what Nightjar knows about engines. The zero value knows nothing.
type Knowledge struct {
	Catalogues map[Engine]Catalogue
	// Signatures and rules hold on every engine: a recipe of any engine may
	// wrap one of the others.
	Signatures []Signature
	rules      []rule

	Compilations Compilations
	moeModels    []string
	limits       []Limit
	sizing       Sizing // of an engine that has none of its own
}

// Catalogue describes one engine.
type Catalogue struct {
	// Keyed is set where settings are keys of a configuration file, so that a
	// switch is turned off by the value false and not by its absence.
	Keyed    bool
	version  Pattern // finds the engine's version in an image's name
	aliases  map[Setting]Setting
	renamed  map[Setting]Setting // the renames that only respell, by their canonical names
	Knobs    []Knob
	Renames  []Rename
	Drafting *Drafting // nil where Nightjar cannot set speculation
	// Variables maps flags to the variables that the engine reads in their absence.
	Variables map[Setting]Setting
	sizing    *Sizing
	limits    []Limit
}

// Setting names a flag without its dashes, or an environment variable after a $.
type Setting string

// Variable returns the setting for an environment variable.
func Variable(name string) Setting { return Setting("$" + name) }

// IsVariable reports whether the setting is an environment variable.
func (s Setting) IsVariable() bool { return strings.HasPrefix(string(s), "$") }

// Name returns the setting as a change names it.
func (s Setting) Name() string { return strings.TrimPrefix(string(s), "$") }

// Canonical returns the one spelling by which an engine's setting is compared:
// the long form, in lower case and with hyphens for underscores.
func (k Knowledge) Canonical(engine Engine, s Setting) Setting {
	return k.Catalogues[engine].long(s)
}

// Identity is the same for every spelling of a setting, former names included.
func (k Knowledge) Identity(engine Engine, s Setting) Setting {
	c := k.Catalogues[engine]
	s = c.long(s)
	return cmp.Or(c.renamed[s], s)
}

func (c Catalogue) long(s Setting) Setting {
	s = s.plain()
	if long, ok := c.aliases[s]; ok {
		return long
	}
	return s
}

func (s Setting) plain() Setting {
	if s.IsVariable() {
		return s
	}
	return Setting(strings.ReplaceAll(string(s.lower()), "_", "-"))
}

// lower drops a flag's dashes, and its capitals but for those of a short flag or a nested key.
func (s Setting) lower() Setting {
	name := strings.TrimLeft(string(s), "-")
	if head, _, _ := strings.Cut(name, "."); len(head) > 3 {
		name = strings.ToLower(head) + name[len(head):]
	}
	return Setting(name)
}

// RuleKind says what a rule marks a setting as.
type RuleKind string

// The kinds.
const (
	Forbidden RuleKind = "forbidden" // games the benchmark: never measured
	Lossy     RuleKind = "lossy"     // costs accuracy: proposed only where an eval guards it
	Weights   RuleKind = "weights"   // picks the model: measured only where an eval guards it
	Numerics  RuleKind = "numerics"  // changes kernels, and so the last digits
	CacheOff  RuleKind = "cache-off" // turns a prefix cache off
	Fixed     RuleKind = "fixed"     // says what is served, where or to whom: never suggested
	Topology  RuleKind = "topology"  // is part of a benchmark's points: never proposed there

	Speculation RuleKind = "speculation" // shapes speculative decoding: never proposed on random prompts
	Experts     RuleKind = "experts"     // shows that the model is a mixture of experts
)

// UnmarshalText accepts the constants' names.
func (k *RuleKind) UnmarshalText(text []byte) error {
	return policies.Choose(k, text, Forbidden, Lossy, Weights, Numerics, CacheOff, Fixed, Topology, Speculation, Experts)
}

// rule marks settings. Names and values are shell patterns in any letter case.
type rule struct {
	Kind   RuleKind  `yaml:"kind"`
	Names  []Setting `yaml:"names"`
	Values []string  `yaml:"values"` // empty for any value
	Except []string  `yaml:"except"`
	Why    string    `yaml:"why"`
}

// Marks reports whether a rule of the kind covers a setting at a value, and why.
func (k Knowledge) Marks(kind RuleKind, engine Engine, s Setting, value string) (why string, marked bool) {
	name := string(k.Canonical(engine, s))
	// What may not be set as a whole may not be set a key at a time.
	head, _, inherits := strings.Cut(name, ".")
	inherits = inherits && (kind == Forbidden || kind == Fixed)
	for _, rule := range k.rules {
		named := rule.Kind == kind && slices.ContainsFunc(rule.Names, func(pattern Setting) bool {
			own := []string{string(pattern.plain())}
			return pattern.IsVariable() == s.IsVariable() && (MatchesWord(own, name) || inherits && MatchesWord(own, head))
		})
		if named && (len(rule.Values) == 0 || MatchesWord(rule.Values, value)) && !MatchesWord(rule.Except, value) {
			return rule.Why, true
		}
	}
	return "", false
}

// MatchesWord reports whether any shell pattern matches the word, in any
// letter case. A star matches slashes too.
func MatchesWord(patterns []string, word string) bool {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "/", "\x00")) }
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(fold(pattern), fold(word))
		return ok
	})
}
