package native

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// apply splices a change into the recipe's files.
func (r *recipe) apply(c tuner.Change) error {
	if err := r.checkDeployable(c); err != nil {
		return err
	}
	var steps []func() error
	each := func(names []string, do func(name string) error) {
		for _, name := range slices.Sorted(slices.Values(names)) {
			steps = append(steps, func() error { return do(name) })
		}
	}
	if c.Image != "" {
		steps = append(steps, func() error { return r.image().Set(c.Image) })
	}
	each(slices.Collect(maps.Keys(c.Rename)), func(old string) error { return r.rename(old, c.Rename[old]) })
	each(slices.Collect(maps.Keys(c.Set)), func(name string) error { return r.set(name, normal(c.Set[name]), c.When) })
	each(c.Unset, r.unsetFlag)
	each(slices.Collect(maps.Keys(c.Env)), func(name string) error { return r.setVariable(name, c.Env[name], c.When) })
	each(c.UnsetEnv, func(name string) error { return unset(name, append(r.environments(), r.overriddenEnvironments()...)) })
	inUse := slices.DeleteFunc(r.overrideNodes(), isHollow)
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return r.dropHollow(inUse)
}

// normal spells a switch as tuner does.
func normal(value string) string {
	if lower := strings.ToLower(value); lower == tuner.On || lower == tuner.Off {
		return lower
	}
	return value
}

// checkDeployable refuses a change that would not reach the deployment, or
// would reach more of it than was measured.
func (r *recipe) checkDeployable(c tuner.Change) error {
	d := r.deployment
	if d == nil {
		return nil
	}
	type place struct {
		key  string
		node *yamlfile.Node
	}
	var touched []place
	if c.Image != "" {
		touched = append(touched, place{"image", d.image})
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.Set)), c.Unset, slices.Sorted(maps.Keys(c.Rename))) {
		head, _ := dotted.Split(name)
		touched = append(touched, place{"args", cmp.Or(r.field(name), r.field(head), d.args)})
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.Env)), c.UnsetEnv) {
		if slices.ContainsFunc(r.scripted(), func(v deploy.Variable) bool { return v.Name == name }) {
			return d.args.Errorf("the command itself sets %s; move it to the deployment's environment, where it can be edited", name)
		}
		touched = append(touched, place{"env", d.env})
	}
	for _, part := range touched {
		switch {
		case part.node == nil && !r.top.Field(part.key).Exists():
			return r.top.Field("source").Errorf("it has no %s, so the change would not reach %s; add the path to it", part.key, d.file.Name())
		case part.node != nil && !r.Source.Shared && !strings.HasPrefix(part.node.Path(), "x-"):
			if lines := part.node.Aliases(); len(lines) > 0 {
				return part.node.Errorf("line %d uses this through an anchor, and would change too; if that is meant, add shared: true to the source in %s", lines[0], r.top.File().Name())
			}
		}
	}
	return nil
}

// allFlags returns every place that holds flags, the weakest first.
func (r *recipe) allFlags() []deploy.Flags {
	return append([]deploy.Flags{r.configured(), r.serve(), r.fields(), r.flags()}, r.overriddenFlags()...)
}

func (r *recipe) overriddenFlags() []deploy.Flags {
	var all []deploy.Flags
	for _, n := range r.overrideNodes() {
		all = append(all, r.server.Flags(n.Field("args")))
	}
	return all
}

func (r *recipe) overriddenEnvironments() []deploy.Environment {
	var all []deploy.Environment
	for _, n := range r.overrideNodes() {
		all = append(all, r.server.Environment(n.Field("env")))
	}
	return all
}

func unset[Place interface{ Unset(string) error }](name string, places []Place) error {
	for _, place := range places {
		if err := place.Unset(name); err != nil {
			return err
		}
	}
	return nil
}

func notAFlag(name string) error {
	return input.Errorf("%q is not a flag's name; use letters, digits, -, _ and .", name)
}

// rename keeps the value of the new name where a place has both.
func (r *recipe) rename(old, name string) error {
	distinct := r.server.Canonical(old) != r.server.Canonical(name)
	for _, place := range append(r.allFlags(), r.server.Flags(r.top.Field("tune"))) {
		edit := func() error { return place.Rename(old, name) }
		if distinct && r.server.Holds(place, name) {
			edit = func() error { return place.Unset(old) }
		}
		if err := edit(); err != nil {
			return err
		}
	}
	return nil
}

func (r *recipe) set(name, value string, when tuner.Condition) error {
	if !deploy.IsFlagName(name) {
		return notAFlag(name)
	}
	inConfig := r.config != nil && (r.server.Holds(r.configured(), name) || r.server.BelongsInConfig(name))
	if len(when) > 0 && inConfig && (value == tuner.Off || r.server.Engine == engines.TensorRTLLM) {
		return r.config.Errorf("this file decides %s at every load, so the change cannot be limited to %s; leave out --when", name, when)
	}
	if len(when) > 0 {
		return r.setWhere(name, value, when)
	}
	if done, err := r.setKey(name, value); done || err != nil {
		return err
	}
	if err := r.unsetKeysOf(name); err != nil {
		return err
	}
	_, _, onByDefault := r.server.Engine.TurnOff(name)
	turnsOff := onByDefault && value == tuner.Off
	if turnsOff && !r.changes(name, value, nil) {
		return nil
	}
	if value == tuner.On {
		if err := unset(deploy.Opposite(name), r.allFlags()); err != nil {
			return err
		}
	}
	// A flag is edited where it stands, and ends up standing there alone.
	home, others := r.flags(), append(r.overriddenFlags(), r.serve())
	toConfig := inConfig && !turnsOff && (r.server.Engine == engines.TensorRTLLM || !r.server.Holds(home, name) && !r.server.Holds(r.serve(), name))
	switch {
	case toConfig:
		home, others = r.configured(), append(others, r.flags())
	case r.field(name) != nil:
		home, others = r.fields(), append(others, r.flags())
	case r.deployment == nil && !turnsOff && r.server.Holds(r.serve(), name) && !r.server.Holds(home, name):
		home, others = r.serve(), r.overriddenFlags()
	}
	if value == tuner.Off && !toConfig {
		others = append(others, r.configured())
	}
	return cmp.Or(home.Set(name, value), unset(name, others))
}

// setKey edits the JSON that a dotted name belongs to, wherever it stands, and
// reports whether that reaches every point.
func (r *recipe) setKey(name, value string) (done bool, err error) {
	places := r.allFlags()
	for i, place := range places {
		if err := r.server.SetKey(place, name, value); err != nil {
			return false, err
		}
		done = done || i < len(places)-len(r.overrideNodes()) && r.server.HoldsJSON(place, name)
	}
	if !done {
		return false, nil
	}
	return true, unset(name, places)
}

// unsetKeysOf removes the dotted flags under a name, which would outlast its JSON.
func (r *recipe) unsetKeysOf(name string) error {
	for _, place := range r.allFlags() {
		flags, _ := place.List() // it has been read before
		for _, f := range flags {
			if r.isKeyOf(f.Name, name) {
				if err := place.Unset(f.Name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *recipe) isKeyOf(key, name string) bool {
	head, keys := dotted.Split(key)
	return len(keys) > 0 && r.server.Canonical(head) == r.server.Canonical(name)
}

func (r *recipe) unsetFlag(name string) error {
	for _, place := range r.allFlags() {
		if err := cmp.Or(r.server.UnsetKey(place, name), place.Unset(name)); err != nil {
			return err
		}
	}
	return r.unsetKeysOf(name)
}

// changes reports whether a value would make a difference at any point.
func (r *recipe) changes(name, value string, when tuner.Condition) bool {
	c := tuner.Change{Set: map[string]string{name: value}}
	return slices.ContainsFunc(r.pointsWhere(when), func(p tuner.Point) bool {
		return !maps.Equal(r.expect(p, c), r.comparable(r.summary.At(p.ID())))
	})
}

func (r *recipe) setWhere(name, value string, when tuner.Condition) error {
	if !r.changes(name, value, when) {
		return nil
	}
	values := map[string]string{name: value}
	if value == tuner.On && slices.ContainsFunc(r.allFlags(), func(f deploy.Flags) bool { return r.server.Holds(f, deploy.Opposite(name)) }) {
		values[deploy.Opposite(name)] = tuner.Off
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := r.moveOutOfServe(name); err != nil {
			return err
		}
		n, err := r.overrideFor(when, func(n *yamlfile.Node) bool { return r.server.Holds(r.server.Flags(n.Field("args")), name) })
		if err != nil {
			return err
		}
		if err := r.server.Flags(n.Field("args")).Set(name, values[name]); err != nil {
			return err
		}
	}
	return nil
}

// moveOutOfServe puts a flag into args, where an override can take its place.
func (r *recipe) moveOutOfServe(name string) error {
	value, ok := r.comparable(r.summary.Settings)["--"+r.server.Canonical(name)]
	if !ok || !r.server.Holds(r.serve(), name) {
		return nil
	}
	return cmp.Or(r.flags().Set(name, value), r.serve().Unset(name))
}

func (r *recipe) setVariable(name, value string, when tuner.Condition) error {
	if len(when) == 0 {
		places := r.environments()
		home := places[0]
		if own := places[len(places)-1]; own.Has(name) {
			home = own
		}
		return cmp.Or(home.Set(name, value), unset(name, r.overriddenEnvironments()))
	}
	if !slices.ContainsFunc(r.pointsWhere(when), func(p tuner.Point) bool {
		now, ok := r.summary.At(p.ID()).Env[name]
		return !ok || now != value
	}) {
		return nil
	}
	n, err := r.overrideFor(when, func(n *yamlfile.Node) bool { return r.server.Environment(n.Field("env")).Has(name) })
	if err != nil {
		return err
	}
	return r.server.Environment(n.Field("env")).Set(name, value)
}

// overrideFor returns the override for a condition. It adds one if there is
// none, or if a later one would shadow the setting.
func (r *recipe) overrideFor(when tuner.Condition, shadows func(*yamlfile.Node) bool) (*yamlfile.Node, error) {
	for _, n := range slices.Backward(r.overrideNodes()) {
		if its, _ := tuner.ParseCondition(n.Field("when").Text()); slices.Equal(its, when) {
			return n, nil
		} else if shadows(n) {
			break
		}
	}
	list := r.top.Field("overrides")
	err := list.Append(yamlfile.Map(yamlfile.Pair{Key: "when", Value: yamlfile.String(when.String())}))
	return list.Index(len(list.Items()) - 1), err
}

func isHollow(override *yamlfile.Node) bool {
	return !filled(override.Field("args")) && !filled(override.Field("env"))
}

// dropHollow removes those of the overrides that the change has emptied.
func (r *recipe) dropHollow(overrides []*yamlfile.Node) error {
	list := r.top.Field("overrides")
	for _, n := range slices.Backward(overrides) {
		if !isHollow(n) {
			continue
		}
		if len(list.Items()) == 1 {
			n = list
		}
		if err := n.Delete(); err != nil {
			return err
		}
	}
	return nil
}
