package native

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/dotted"
	"nightjar/tuner"
)

// A native recipe has no shell, and an override can only set. So a value that follows the point, and a
// removal under a condition, are each made as several plain changes.

// editInSteps applies any change, by way of plain ones.
func (rd *reader) editInSteps(key tuner.Key, change tuner.Change) error {
	plain := change
	plain.Parts = nil
	var follows tuner.Part
	plain.Set, follows.Set = splitFollowing(change.Set)
	plain.Env, follows.Env = splitFollowing(change.Env)
	follows.When = change.When
	if err := checkFields(change); err != nil {
		return err
	}
	if err := rd.edit(key, plain); err != nil {
		return err
	}
	for _, part := range append([]tuner.Part{follows}, change.Parts...) {
		if err := rd.editPart(key, part); err != nil {
			return err
		}
	}
	return nil
}

func checkFields(c tuner.Change) error {
	for _, step := range c.Steps() {
		for _, clause := range step.When {
			if clause.Field.OfRow() {
				return input.Errorf("only InferenceX's rows have %s; test conc, isl, osl or tp", clause.Field)
			}
		}
	}
	return nil
}

func splitFollowing(values map[string]string) (fixed, following map[string]string) {
	fixed, following = maps.Clone(values), maps.Clone(values)
	maps.DeleteFunc(fixed, func(_, value string) bool { return tuner.FollowsPoint(value) })
	maps.DeleteFunc(following, func(_, value string) bool { return !tuner.FollowsPoint(value) })
	return fixed, following
}

// setting is a flag or a variable.
type setting struct {
	name     string
	variable bool
}

func (s setting) set(value string, when tuner.Condition) tuner.Change {
	if s.variable {
		return tuner.Change{Env: map[string]string{s.name: value}, When: when}
	}
	return tuner.Change{Set: map[string]string{s.name: value}, When: when}
}

func (s setting) removal() tuner.Change {
	if s.variable {
		return tuner.Change{UnsetEnv: []string{s.name}}
	}
	return tuner.Change{Unset: []string{s.name}}
}

func (rd *reader) editPart(key tuner.Key, part tuner.Part) error {
	var steps []func(*recipe) ([]tuner.Change, error)
	for i, names := range [][]string{part.Unset, part.UnsetEnv} {
		for _, name := range names {
			steps = append(steps, func(r *recipe) ([]tuner.Change, error) {
				return r.removing(setting{name, i > 0}, part.When)
			})
		}
	}
	fixed := tuner.Change{When: part.When}
	var following [2]map[string]string
	fixed.Set, following[0] = splitFollowing(part.Set)
	fixed.Env, following[1] = splitFollowing(part.Env)
	if !part.Empty() { // with nothing to set, this still checks that the condition picks a point
		steps = append(steps, func(*recipe) ([]tuner.Change, error) { return []tuner.Change{fixed}, nil })
	}
	for i, values := range following {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			steps = append(steps, func(r *recipe) ([]tuner.Change, error) {
				return r.following(setting{name, i > 0}, values[name], part.When)
			})
		}
	}
	for _, step := range steps {
		r, err := rd.one(key)
		if err != nil {
			return err
		}
		changes, err := step(r)
		if err != nil {
			return err
		}
		for _, c := range changes {
			if err := rd.edit(key, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// following returns a change for each value that a setting takes over the points.
func (r *recipe) following(s setting, value string, when tuner.Condition) ([]tuner.Change, error) {
	var changes []tuner.Change
	var values, seen []string
	for _, p := range r.pointsWhere(when) {
		at, err := tuner.ValueAt(value, p)
		if err = cmp.Or(err, r.checkSizes(value, p)); err != nil {
			return nil, input.Errorf("%s: %v; write the value out, or pick other points with a condition", s.name, err)
		}
		values = list.AppendNew(values, at)
		own := when
		for _, f := range tuner.Followed(value) {
			own = tuner.Tightened(own, tuner.Condition{f.Is(p)})
		}
		if !slices.Contains(seen, own.String()) {
			seen = append(seen, own.String())
			changes = append(changes, s.set(at, own))
		}
	}
	switch {
	case len(values) == 1:
		return []tuner.Change{s.set(values[0], when)}, nil
	case r.deployment != nil:
		return nil, input.Errorf("%s runs with the same flags at every load, so %s cannot be %s; give one value",
			r.summary.Files[len(r.summary.Files)-1], s.name, value)
	}
	return changes, nil
}

// checkSizes refuses $TP and $EP where the flags make them other than the point has them. A native point
// has all its GPUs as TP, and no EP.
func (r *recipe) checkSizes(value string, p tuner.Point) error {
	flags := map[tuner.Field][]string{
		tuner.FieldTP: {"tensor-parallel-size"},
		tuner.FieldEP: {"expert-parallel-size", "moe-expert-parallel-size", "enable-expert-parallel"},
	}
	for _, f := range tuner.Followed(value) {
		for _, name := range flags[f] {
			own, given := r.valueAt(setting{name: name}, p)
			if given && own != tuner.Off && own != strconv.Itoa(f.Is(p).Value) {
				return fmt.Errorf("the point %s does not show that %s is %s, so %s cannot follow it", p.ID(), name, own, value)
			}
		}
	}
	return nil
}

// valueAt returns a setting's value at a point, under any spelling.
func (r *recipe) valueAt(s setting, p tuner.Point) (string, bool) {
	at := r.summary.At(p.ID())
	if s.variable {
		value, ok := at.Env[s.name]
		return value, ok
	}
	for name, value := range at.Args {
		if r.server.Canonical(name) == r.server.Canonical(s.name) {
			return value, true
		}
	}
	return "", false
}

// removing returns the changes that take a setting away, and give it back to the points that keep it.
func (r *recipe) removing(s setting, when tuner.Condition) ([]tuner.Change, error) {
	points := r.summary.Points
	if len(r.pointsWhere(when)) == len(points) {
		return []tuner.Change{s.removal()}, nil
	}
	if r.deployment != nil {
		return []tuner.Change{{When: when}}, nil // which is refused as any other condition is
	}
	has := func(p tuner.Point) bool {
		_, ok := r.valueAt(s, p)
		return ok
	}
	without := func(string) (string, bool) { return "", false }
	if head, keys := dotted.Split(s.name); len(keys) > 0 && !slices.ContainsFunc(points, has) {
		s.name = head
		without = func(object string) (string, bool) { return dotted.Unset(object, keys), true }
	}
	holders, changed := map[string][]bool{}, false
	for i, p := range points {
		old, kept := r.valueAt(s, p)
		value := old
		if kept && when.Holds(p) {
			value, kept = without(old)
			changed = changed || !kept || value != old
		}
		if kept {
			if holders[value] == nil {
				holders[value] = make([]bool, len(points))
			}
			holders[value][i] = true
		}
	}
	if !changed {
		return nil, nil
	}
	changes := []tuner.Change{s.removal()}
	for _, value := range slices.Sorted(maps.Keys(holders)) {
		conditions, ok := tuner.Cover(points, holders[value], tuner.Condition{when[0].Negated()}, when)
		if !ok {
			return nil, input.Errorf("no condition picks the points of %s that keep %s; make this change by hand",
				r.summary.Key, s.name)
		}
		for _, c := range conditions {
			changes = append(changes, s.set(value, c))
		}
	}
	return changes, nil
}
