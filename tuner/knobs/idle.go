package knobs

import (
	"slices"

	"nightjar/internal/list"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Idle is a knob among whose values a search found no difference.
type Idle struct {
	Key    tuner.Key       `json:"key"` // the recipe that was searched
	Image  string          `json:"image"`
	Name   engines.Setting `json:"name"`
	Values []string        `json:"values"` // the recipe's own among them
}

// IdleOn records that some of a recipe's knobs did nothing.
func IdleOn(r tuner.Recipe, knobs []Knob) []Idle {
	var all []Idle
	for _, k := range knobs {
		idle := Idle{Key: r.Key, Image: r.Image, Name: k.Name, Values: []string{k.Current}}
		for _, o := range k.Options {
			idle.Values = append(idle.Values, o.Value)
		}
		all = append(all, idle)
	}
	return all
}

func (i Idle) covers(value string) bool {
	return slices.ContainsFunc(i.Values, func(v string) bool { return SameValue(v, value) })
}

// Awake returns a recipe's knobs without the moves that did nothing for another
// recipe on the same image, and the changes that those moves are.
func Awake(r tuner.Recipe, knobs []Knob, idle []Idle) (awake []Knob, dropped []tuner.Change) {
	idle = list.Filter(idle, func(i Idle) bool { return i.Key != r.Key && r.Image != "" && i.Image == r.Image })
	for _, k := range knobs {
		k.Options = list.Filter(k.Options, func(o Option) bool {
			known := slices.ContainsFunc(idle, func(i Idle) bool {
				return i.Name == k.Name && i.covers(k.Current) && i.covers(o.Value)
			})
			if known {
				dropped = append(dropped, o.Change)
			}
			return !known
		})
		if len(k.Options) > 0 {
			awake = append(awake, k)
		}
	}
	return awake, dropped
}
