package knobs

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// mergedPromise is the gain that a setting is taken to have because people merged it. A proved win comes first.
const mergedPromise = 0.005

// Merged lists what recipes have been given since an earlier state of the repository, a setting each. That is
// any value that all their points have, or that follows the load, and did not before. A key of JSON counts by itself.
func Merged(before, after []tuner.Recipe) []Win {
	earlier := map[tuner.Key]tuner.Recipe{}
	for _, r := range before {
		earlier[r.Key] = r
	}
	var wins []Win
	for _, r := range after {
		old, existed := earlier[r.Key]
		if !existed || old.Fingerprint == r.Fingerprint || old.ImageOnly || len(old.Points) == 0 {
			continue
		}
		had, has := steady(old), steady(r)
		for _, name := range slices.Sorted(maps.Keys(has)) {
			if !SameValue(had[name], has[name]) {
				change := Assignment{name, has[name]}.Change()
				wins = append(wins, Win{Recipe: r, Change: change, Gain: mergedPromise, Merged: true})
			}
		}
	}
	return wins
}

// steady returns the settings that one value gives at every point.
func steady(r tuner.Recipe) map[engines.Setting]string {
	all := map[engines.Setting]string{}
	for _, a := range assignments(r.Settings.Args, r.Settings.Env) {
		keys := keysOf(a)
		if len(keys) == 0 || r.Engine != engines.VLLM { // which alone takes a key as a flag
			keys = []Assignment{a}
		}
		for _, key := range keys {
			all[key.Name] = key.Value
		}
	}
	if len(r.Points) == 0 {
		return all
	}
	for name := range r.ByPoint[r.Points[0].ID()].Args {
		for _, value := range []string{"$CONC", "$((CONC*2))"} {
			if !slices.ContainsFunc(r.Points, func(p tuner.Point) bool {
				want, err := tuner.ValueAt(value, p)
				return err != nil || r.ByPoint[p.ID()].Args[name] != want
			}) {
				all[engines.Setting(name)] = value
			}
		}
	}
	return all
}

// keysOf returns the values within a flag's JSON, by their dotted names.
func keysOf(a Assignment) []Assignment {
	var object map[string]json.RawMessage
	if a.Name.IsVariable() || !strings.HasPrefix(a.Value, "{") || json.Unmarshal([]byte(a.Value), &object) != nil {
		return nil
	}
	var all []Assignment
	for _, key := range slices.Sorted(maps.Keys(object)) {
		inner := Assignment{a.Name + engines.Setting("."+key), string(object[key])}
		if nested := keysOf(inner); len(nested) > 0 {
			all = append(all, nested...)
			continue
		}
		inner.Value = strings.Trim(inner.Value, `"`)
		all = append(all, inner)
	}
	return all
}

// carriesOver reports whether what people gave a sibling is worth a try. A setting that is no known knob may be
// one that only that model, or that way of serving, takes.
func (s setup) carriesOver(w Win) bool {
	known := !slices.ContainsFunc(Edits(w.Change), func(a Assignment) bool { return len(s.entries(a.Name)) == 0 })
	near := kinship(s.Recipe, w.Recipe) >= 0.75 && sameModel(s.Recipe, w.Recipe) && sameMode(s.Recipe, w.Recipe)
	return w.Recipe.Key != s.Key && (known || near)
}
