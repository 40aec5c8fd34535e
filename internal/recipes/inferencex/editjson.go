package inferencex

import (
	"fmt"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// editJSON sets a dotted name within the JSON that roles have for its flag, or
// with a nil value removes it. It reports whether they have any.
func (b *bundle) editJSON(t table, name string, value *string) (bool, error) {
	only, own := tuner.CutRole(name)
	head, keys := dotted.Split(own)
	if t != argsTable || len(keys) == 0 || b.engine == engines.TensorRTLLM {
		return false, nil
	}
	whole := strings.TrimSuffix(name, own) + head
	edit := func(old string) (string, error) {
		if value == nil {
			return dotted.Unset(old, keys), nil
		}
		return dotted.Set(old, keys, *value)
	}
	// holder returns where a role that the change reaches has the JSON. A role
	// without it, such as a prefill worker that drafts nothing, stays so.
	holder := func(u *use, r role) (slot, bool) {
		for _, s := range b.slots(t, u, r, whole) {
			if _, given := r.Args[s.name]; given && b.picks(u) {
				return s, true
			}
		}
		return slot{}, false
	}
	found := false
	for _, u := range b.uses {
		for _, r := range u.roles {
			s, ok := holder(u, r)
			if !ok {
				continue
			}
			found = true
			text, err := edit(r.Args[s.name])
			if err != nil {
				return true, fmt.Errorf("it cannot edit %s within %s: %w", own, head, err)
			}
			n := b.at(u.block, s.path...)
			if !n.Exists() && !b.limited() {
				n = b.at(baseBlock, s.path...)
			}
			// As for any key, an error is left to the reading back.
			switch {
			case text == r.Args[s.name]:
			case n.Kind() == yamlfile.Mapping && value == nil:
				_ = deploy.KeyOf(n, keys).Delete()
			case n.Kind() == yamlfile.Mapping:
				_ = deploy.SetJSON(deploy.KeyOf(n, keys), *value)
			case n.Kind() == yamlfile.Scalar && !u.zipped():
				_ = n.Set(yamlfile.String(text))
			default:
				_ = b.write(u, s.path, text, yamlfile.String(text))
			}
		}
	}
	if !found {
		return false, nil
	}
	b.keepOtherRoles(t, only, head)
	return true, b.reread("edit "+name, func(u *use, r role) tuner.Settings {
		want := copyOf(r)
		if s, ok := holder(u, r); ok {
			want.Args[s.name], _ = edit(r.Args[s.name]) // it has been made above
		}
		return want
	})
}
