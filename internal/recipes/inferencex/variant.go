package inferencex

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

const (
	baseBlock   = "base"
	zipPrefix   = "zip_override_"
	maxVariants = 5_000
)

// variant is one complete srt-slurm recipe: a plain file, or a bundle's base
// with one override merged over it.
type variant struct {
	*plain.Value
	file  string
	block string // empty in a plain file
	index int    // within a zip override
	roles []role
}

// role is one kind of worker in a recipe.
type role struct {
	name      string   // prefill, decode or agg
	args, env []string // the paths of its maps
	tuner.Settings
}

func (v *variant) zipped() bool { return strings.HasPrefix(v.block, zipPrefix) }

func (v *variant) selector() string {
	if v.zipped() {
		return fmt.Sprintf("%s[%d]", v.block, v.index)
	}
	return v.block
}

var zipSelector = regexp.MustCompile(`^(.+)\[(\d+)\]$`)

// variants returns those of a file that a selector picks. With none, that is a
// plain file, or every override of a bundle.
func variants(file string, doc *plain.Value, selector string, engine engines.Engine) ([]*variant, error) {
	base := doc.Get(baseBlock)
	if base == nil && selector != "" {
		return nil, fmt.Errorf("the recipe has no base block, so it has no variant %q", selector)
	}
	var all []*variant
	if base == nil {
		all = append(all, &variant{Value: doc, file: file})
	}
	block := selector
	if m := zipSelector.FindStringSubmatch(selector); m != nil {
		block = m[1]
	}
	for _, override := range doc.Fields() {
		if base == nil || block != "" && override.Key != block {
			continue
		}
		switch {
		case strings.HasPrefix(override.Key, zipPrefix):
			n, err := zipLength(override)
			if err != nil {
				return nil, err
			}
			for i := range n {
				all = append(all, &variant{Value: merge(base, slice(override, i)), file: file, block: override.Key, index: i})
			}
		case strings.HasPrefix(override.Key, "override_") || block == baseBlock:
			all = append(all, &variant{Value: merge(base, override), file: file, block: override.Key})
		}
		if len(all) > maxVariants {
			return nil, fmt.Errorf("the recipe has over %d variants", maxVariants)
		}
	}
	if block != selector {
		all = slices.DeleteFunc(all, func(v *variant) bool { return v.selector() != selector })
	}
	if len(all) == 0 && selector == "" {
		return nil, errors.New("the recipe has no overrides; select its base with :base")
	} else if len(all) == 0 {
		return nil, fmt.Errorf("the recipe has no variant %q", selector)
	}
	for _, v := range all {
		v.readRoles(engine)
	}
	return all, nil
}

// zipLength counts a zip override's variants. A list of one serves them all.
func zipLength(block *plain.Value) (n int, err error) {
	n = 1
	block.Leaves(func(name string, leaf *plain.Value) {
		switch size := len(leaf.Items); {
		case !leaf.Is(plain.List) || size == 1 || size == n:
		case n == 1 && size > 0 && size <= maxVariants:
			n = size
		default:
			err = fmt.Errorf("in %s, %s has %d values where other lists have %d", block.Key, name, size, n)
		}
	})
	return n, err
}

// slice replaces each list by one of its items.
func slice(v *plain.Value, i int) *plain.Value {
	out := *v
	switch v.Kind {
	case plain.List:
		out = *v.Items[min(i, len(v.Items)-1)]
		out.Key, out.Line = v.Key, v.Line
	case plain.Map:
		out.Items = make([]*plain.Value, len(v.Items))
		for j, item := range v.Items {
			out.Items[j] = slice(item, i)
		}
	default:
		return v
	}
	return &out
}

// merge lays an override over a base: maps merge, null deletes, the rest replaces.
func merge(base, override *plain.Value) *plain.Value {
	if !base.Is(plain.Map) || !override.Is(plain.Map) {
		return override
	}
	out := *base
	out.Items = slices.Clone(base.Items)
	for _, item := range override.Items {
		i := slices.IndexFunc(out.Items, func(old *plain.Value) bool { return old.Key == item.Key })
		switch {
		case i >= 0 && !item.Set():
			out.Items = slices.Delete(out.Items, i, i+1)
		case i >= 0:
			out.Items[i] = merge(out.Items[i], item)
		case item.Set():
			out.Items = append(out.Items, item)
		}
	}
	return &out
}

// sharedEnv is the key of the variables that every worker gets.
const sharedEnv = "environment"

func (v *variant) readRoles(engine engines.Engine) {
	for _, r := range v.Get("roles").Fields() {
		v.roles = append(v.roles, role{name: r.Key, args: []string{"roles", r.Key, "args"}, env: []string{"roles", r.Key, "env"}})
	}
	config := cmp.Or(v.Get("backend", "type").String(), string(engine)) + "_config"
	for _, key := range []string{"prefill", "decode", "aggregated"} {
		name := strings.TrimSuffix(key, "regated")
		if v.Get("backend", config, key) != nil && v.Get("resources", name+"_workers").Int(1) > 0 {
			v.roles = append(v.roles, role{name: name, args: []string{"backend", config, key}, env: []string{"backend", key + "_environment"}})
		}
	}
	for i := range v.roles {
		r := &v.roles[i]
		r.Settings = tuner.Settings{Args: map[string]string{}, Env: map[string]string{}}
		into := func(m map[string]string) func(string, *plain.Value) {
			return func(name string, item *plain.Value) {
				if item.Set() && (engine != engines.TensorRTLLM || !item.Is(plain.Map)) {
					m[name] = item.String()
				}
			}
		}
		if engine == engines.TensorRTLLM {
			v.Get(r.args...).Leaves(into(r.Args))
		} else {
			for _, item := range v.Get(r.args...).Fields() {
				into(r.Args)(item.Key, item)
			}
		}
		v.Get(r.env...).Leaves(into(r.Env))
		v.Get(sharedEnv).Leaves(into(r.Env))
	}
}

// settings joins the roles'. Where they differ, a plain name has the value of
// the last role that gives one, and names such as prefill.NAME have each role's.
func (v *variant) settings() tuner.Settings {
	if len(v.roles) == 1 {
		return v.roles[0].Settings
	}
	join := func(of func(role) map[string]string) map[string]string {
		all := map[string]string{}
		for _, r := range v.roles {
			maps.Copy(all, of(r))
			for name, value := range of(r) {
				if slices.ContainsFunc(v.roles, func(other role) bool { got, ok := of(other)[name]; return !ok || got != value }) {
					all[r.name+"."+name] = value
				}
			}
		}
		return all
	}
	return tuner.Settings{Args: join(func(r role) map[string]string { return r.Args }), Env: join(func(r role) map[string]string { return r.Env })}
}
