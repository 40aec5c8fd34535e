package engines

import (
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies"
)

// Sizing says how a server's GPUs follow from its settings. An engine either
// multiplies Factors, or spreads over the devices that it sees.
type Sizing struct {
	Factors []Setting `yaml:"factors"`
	// Shared maps a factor to the switch under which its ranks reuse the others' GPUs.
	Shared map[Setting]Setting `yaml:"shared"`
	Nodes  Setting             `yaml:"nodes"`  // the machines that those GPUs are spread over
	Remote Setting             `yaml:"remote"` // a list of further machines
	First  Setting             `yaml:"first"`  // the position of the first rank's device
	Step   Setting             `yaml:"step"`   // how far apart the ranks' devices are
	Among  Setting             `yaml:"among"`  // a list of the devices that the ranks may take

	// Spreads is set where the server takes every device that it sees, unless
	// the settings below pick some.
	Spreads bool               `yaml:"spreads"`
	Devices Setting            `yaml:"devices"` // a list such as CUDA0,CUDA1
	Shares  Setting            `yaml:"shares"`  // a list with each device's part of the model
	Single  map[Setting]string `yaml:"single"`  // values that keep the model on the Main device
	Main    Setting            `yaml:"main"`
	Draft   Setting            `yaml:"draft"` // the devices of a second model
}

// Settings lists all that the sizing names.
func (s Sizing) Settings() []Setting {
	return slices.Concat(s.Factors, slices.Collect(maps.Values(s.Shared)), slices.Collect(maps.Keys(s.Single)),
		[]Setting{s.Nodes, s.Remote, s.First, s.Step, s.Among, s.Devices, s.Shares, s.Main, s.Draft})
}

// Sizing returns the engine's own sizing, or else the one for any engine.
func (k Knowledge) Sizing(engine Engine) Sizing {
	if own := k.Catalogues[engine].sizing; own != nil {
		return *own
	}
	return k.sizing
}

// LimitKind says how a setting bounds requests.
type LimitKind string

// The kinds.
const (
	Cap      LimitKind = "cap"      // a number that requests may not exceed; the default kind
	Removes  LimitKind = "removes"  // requests lose something when it is given
	Provides LimitKind = "provides" // requests lose something when it is not
)

// UnmarshalText accepts the constants' names.
func (k *LimitKind) UnmarshalText(text []byte) error {
	return policies.Choose(k, text, Cap, Removes, Provides)
}

// Limit is a setting that bounds what a request may be.
type Limit struct {
	Name Setting   `yaml:"name"` // a shell pattern, which also sees the keys of a JSON value after dots
	Kind LimitKind `yaml:"kind"`
	What string    `yaml:"what"` // what is bounded or lost, as a phrase
	// Default is the cap without the setting. If there is none, or the value is
	// among Unbounded, only the model bounds requests.
	Default   string   `yaml:"default"`
	Unbounded []string `yaml:"unbounded"`
	// DividedBy counts the parts that the cap is cut into, one for each request.
	DividedBy Setting `yaml:"divided_by"`
	// Unless is the switch that ends the division or, without one, lifts the cap.
	Unless Setting `yaml:"unless"`
	Since  Release `yaml:"since"` // the first release that has Unless
}

// Validate checks that the limit names a setting and what it bounds.
func (l Limit) Validate() error {
	if l.Name == "" || l.What == "" {
		return input.FieldErrorf("name", "a limit needs a name and a what, such as the context of a request")
	}
	return nil
}

// Limits returns the engine's own limits, and those of any engine that have other names.
func (k Knowledge) Limits(engine Engine) []Limit {
	own := k.Catalogues[engine].limits
	return slices.Concat(own, slices.DeleteFunc(slices.Clone(k.limits), func(general Limit) bool {
		return slices.ContainsFunc(own, func(l Limit) bool { return l.Name.plain() == general.Name.plain() })
	}))
}

// Bounds reports whether a flag, or a key of its JSON, has a say in a server's GPUs or in what a request may be.
func (k Knowledge) Bounds(engine Engine, flag Setting) bool {
	sizing := k.Sizing(engine)
	names := slices.Concat(sizing.Factors, slices.Collect(maps.Values(sizing.Shared)),
		slices.Collect(maps.Keys(sizing.Single)), []Setting{sizing.Nodes, sizing.Remote, sizing.First, sizing.Step,
			sizing.Among, sizing.Devices, sizing.Shares, sizing.Main, sizing.Draft})
	for _, l := range k.Limits(engine) {
		names = append(names, l.Name, l.DividedBy, l.Unless)
	}
	head := func(s Setting) string {
		name, _, _ := strings.Cut(string(k.Canonical(engine, s)), ".")
		return name
	}
	return slices.ContainsFunc(names, func(name Setting) bool {
		return name != "" && MatchesWord([]string{head(name)}, head(flag))
	})
}

// shortestAbbreviation keeps abbreviations apart from short flags, such as -pp.
const shortestAbbreviation = 4

// abbreviate teaches the catalogue the prefixes by which Python's argparse
// takes some flags. A prefix that also starts another flag is left alone.
func (c *Catalogue) abbreviate(names []Setting) {
	meanings := maps.Clone(c.aliases)
	for _, knob := range c.Knobs {
		meanings[knob.Name.plain()] = c.long(knob.Name)
	}
	for _, name := range names {
		meanings[name.plain()] = c.long(name)
	}
	for _, name := range names {
		full := name.plain()
		for end := len(full) - 1; end >= shortestAbbreviation; end-- {
			ambiguous := false
			for other, meaning := range meanings {
				ambiguous = ambiguous ||
					meaning != meanings[full] && strings.HasPrefix(string(other), string(full[:end]))
			}
			if ambiguous {
				break
			}
			c.aliases[full[:end]] = meanings[full]
		}
	}
}
