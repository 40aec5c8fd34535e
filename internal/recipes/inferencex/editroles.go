package inferencex

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// slot is where one role keeps a setting.
type slot struct {
	name string   // as the role spells it
	path []string // within a block
}

// slots returns the places of a setting in a role, none if the name is another role's.
func (b *bundle) slots(t table, u *use, r role, name string) []slot {
	only, name := tuner.CutRole(name)
	if only != "" && only != r.name {
		return nil
	}
	path, _ := t.of(r)
	keys := []string{name}
	if t == argsTable {
		given := false
		if name, given = spelling(name, b.engine, r.Settings); !given && b.engine == engines.TensorRTLLM {
			name = deploy.TensorRTName(name)
		}
		if keys = []string{name}; b.engine == engines.TensorRTLLM {
			keys = strings.Split(name, ".")
		}
	}
	own, shared := slot{name, slices.Concat(path, keys)}, slot{name, []string{sharedEnv, name}}
	switch {
	case t == argsTable || u.Get(shared.path...) == nil:
		return []slot{own}
	case u.Get(own.path...) == nil:
		return []slot{shared}
	}
	return []slot{own, shared}
}

// everywhere visits a setting's place in each role of each block.
func (b *bundle) everywhere(t table, name string, visit func(block string, s slot)) {
	for _, u := range b.uses {
		for _, r := range u.roles {
			for _, s := range b.slots(t, u, r, name) {
				for _, block := range b.blocks() {
					if b.at(block, s.path...).Exists() {
						visit(block, s)
					}
				}
			}
		}
	}
}

// An edit of a key that a role has only through an anchor fails, and is made
// when the anchor's owner has its turn. So errors are left to the reading back.

func (b *bundle) unset(t table, name string) error {
	if _, err := b.editJSON(t, name, nil); err != nil {
		return err
	}
	b.everywhere(t, name, func(block string, s slot) { _ = b.at(block, s.path...).Delete() })
	return b.reread("remove "+name, func(u *use, r role) tuner.Settings {
		r.Settings = copyOf(r)
		_, values := t.of(r)
		for _, s := range b.slots(t, u, r, name) {
			delete(values, s.name)
		}
		return r.Settings
	})
}

func (b *bundle) rename(old, name string) error {
	_, name = tuner.CutRole(name)
	b.everywhere(argsTable, old, func(block string, s slot) {
		depth, keys := 1, []string{name}
		if b.engine == engines.TensorRTLLM {
			depth, keys = strings.Count(s.name, ".")+1, strings.Split(name, ".")
		}
		path := slices.Concat(s.path[:len(s.path)-depth], keys)
		switch from, to := b.at(block, s.path...), b.at(block, path...); {
		case slices.Equal(path, s.path):
		case to.Exists():
			_ = from.Delete()
		case slices.Equal(path[:len(path)-1], s.path[:len(s.path)-1]):
			_ = from.Rename(keys[len(keys)-1])
		case to.Set(from.Value()) == nil:
			_ = from.Delete()
		}
	})
	return b.reread("rename "+old, func(u *use, r role) tuner.Settings {
		want := copyOf(r)
		for _, s := range b.slots(argsTable, u, r, old) {
			if value, given := want.Args[s.name]; given {
				delete(want.Args, s.name)
				want.Args[name] = cmp.Or(r.Args[name], value)
			}
		}
		return want
	})
}

func (b *bundle) set(t table, name, value string) error {
	only, own := tuner.CutRole(name)
	if only != "" && !slices.ContainsFunc(b.uses[0].roles, func(r role) bool { return r.name == only }) {
		return fmt.Errorf("it has no %s role", only)
	}
	if done, err := b.editJSON(t, name, &value); done || err != nil {
		return err
	}
	if t == argsTable && value == tuner.On {
		opposite := strings.TrimSuffix(name, own) + deploy.Opposite(own)
		undo := func() error { return b.unset(t, opposite) }
		if b.limited() {
			undo = func() error { return b.set(t, opposite, tuner.Off) }
		}
		if err := undo(); err != nil {
			return err
		}
	}
	if t == argsTable && dotted.Is(own) && b.engine != engines.TensorRTLLM && (value == tuner.On || value == tuner.Off) {
		// srt-slurm passes true as a bare flag and false as none, but a dotted flag needs its value.
		head, keys := dotted.Split(own)
		return b.set(t, strings.TrimSuffix(name, own)+head, "{"+dotted.Entry("", keys, value)+"}")
	}
	value, written := b.valueOf(t, value)
	// wanted returns the places of a role that must change.
	wanted := func(u *use, r role) []slot {
		_, values := t.of(r)
		return slices.DeleteFunc(b.slots(t, u, r, name), func(s slot) bool {
			old, given := values[s.name]
			return !b.picks(u) || given && old == value || !given && value == tuner.Off && t == argsTable && b.engine != engines.TensorRTLLM
		})
	}
	for _, u := range b.uses {
		for _, r := range u.roles {
			for _, s := range wanted(u, r) {
				if err := b.write(u, s.path, value, written); err != nil {
					return err
				}
			}
		}
	}
	b.keepOtherRoles(t, only, own)
	return b.reread("set "+name, func(u *use, r role) tuner.Settings {
		slots := wanted(u, r)
		r.Settings = copyOf(r)
		_, values := t.of(r)
		for _, s := range slots {
			values[s.name] = value
		}
		return r.Settings
	})
}

// keepOtherRoles writes the old value into roles that take a setting from the
// edited role through an anchor.
func (b *bundle) keepOtherRoles(t table, edited, name string) {
	for _, u := range b.uses {
		for _, r := range u.roles {
			if edited == "" || r.name == edited {
				continue
			}
			_, values := t.of(r)
			s := b.slots(t, u, r, name)[0]
			if old, given := values[s.name]; given {
				if n := b.at(u.block, s.path...); n.Kind() == yamlfile.Scalar && n.Text() != old {
					_, v := b.valueOf(t, old)
					_ = n.Set(v)
				}
			}
		}
	}
}

var numberList = regexp.MustCompile(`^\[\s*\d+(\s*,\s*\d+)*\s*\]$`)

// valueOf returns a value as it reads back, and as it is written.
func (b *bundle) valueOf(t table, value string) (string, yamlfile.Value) {
	if t == envTable {
		return value, yamlfile.String(value)
	}
	if !numberList.MatchString(value) {
		return value, yamlfile.Auto(value)
	}
	value = strings.Join(strings.Fields(value), "")
	var items []yamlfile.Value
	for item := range strings.SplitSeq(strings.Trim(value, "[]"), ",") {
		items = append(items, yamlfile.Auto(item))
	}
	return value, yamlfile.List(items...).Flow()
}

// write puts a value where one variant gets it from: in the base if it is for
// every point, and in the variant's override if that would mask it or if it is not.
func (b *bundle) write(u *use, path []string, text string, v yamlfile.Value) error {
	put := func(n *yamlfile.Node) error {
		if n.Kind() == yamlfile.Scalar && n.Text() == text {
			return nil
		}
		return n.Set(v)
	}
	own, base := b.at(u.block, path...), b.at(baseBlock, path...)
	if u.block != "" && !b.limited() && (base.Exists() || !own.Exists()) {
		if err := put(base); err != nil || !own.Exists() {
			return err
		}
	}
	if !u.zipped() {
		return put(own)
	}
	if len(own.Items()) > 1 {
		return put(own.Index(u.index))
	}
	doc, err := plain.Parse(b.Name(), b.Bytes())
	if err != nil {
		return err
	}
	n, _ := zipLength(doc.Get(u.block))
	if !slices.ContainsFunc(b.uses, func(other *use) bool { return other.block == u.block && !b.picks(other) }) {
		if own.Kind() == yamlfile.Sequence || numberList.MatchString(text) {
			return own.Set(yamlfile.List(v).Flow())
		}
		return put(own)
	}
	// The other points keep their value, or get a null, which stands for none.
	old := base.Value()
	if own.Kind() == yamlfile.Sequence {
		old = own.Index(0).Value()
	} else if own.Exists() {
		old = own.Value()
	}
	items := slices.Repeat([]yamlfile.Value{old}, n)
	items[u.index] = v
	return own.Set(yamlfile.List(items...).Flow())
}
