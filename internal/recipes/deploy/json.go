package deploy

import (
	"slices"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/internal/yamlfile"
)

// owner returns the flag of a place whose JSON a dotted name leads into.
func (s Server) owner(place Flags, name string) (Flag, bool) {
	head, keys := dotted.Split(name)
	flags, _ := place.List() // it has been read before
	for _, f := range slices.Backward(flags) {
		if len(keys) > 0 && f.Name != "" && !f.Off && s.same(f.Name, head) {
			return f, true
		}
	}
	return Flag{}, false
}

// HoldsJSON reports whether a place has the flag that a dotted name belongs to.
func (s Server) HoldsJSON(place Flags, name string) bool {
	_, ok := s.owner(place, name)
	return ok
}

// SetKey edits the JSON that a dotted name belongs to, if the place has it.
func (s Server) SetKey(place Flags, name, value string) error {
	f, ok := s.owner(place, name)
	if !ok {
		return nil
	}
	_, keys := dotted.Split(name)
	text, err := dotted.Set(f.Value(), keys, value)
	switch {
	case err != nil:
		return f.Node.Errorf("%s cannot be set within %s: %v; set the whole of it", name, f.Name, err)
	case f.Node.Kind() == yamlfile.Mapping:
		return SetJSON(KeyOf(f.Node, keys), value)
	}
	return replaceJSON(place, f, text)
}

// UnsetKey takes a dotted name out of its JSON, if the place has it.
func (s Server) UnsetKey(place Flags, name string) error {
	f, ok := s.owner(place, name)
	if !ok {
		return nil
	}
	_, keys := dotted.Split(name)
	if f.Node.Kind() == yamlfile.Mapping {
		return KeyOf(f.Node, keys).Delete()
	}
	return replaceJSON(place, f, dotted.Unset(f.Value(), keys))
}

func replaceJSON(place Flags, f Flag, text string) error {
	if text != f.Value() && f.Unset != nil {
		return f.Node.Errorf("%s holds the variable %s, which an edit would lose; change it by hand", f.Name, f.Unset[0])
	}
	return place.Set(f.Name, text)
}

// KeyOf returns the place of some keys in a map, as the map spells them.
func KeyOf(n *yamlfile.Node, keys []string) *yamlfile.Node {
	for _, key := range keys {
		for _, entry := range n.Entries() {
			if dotted.SameKey(entry.Key(), key) {
				key = entry.Key()
			}
		}
		n = n.Get(key)
	}
	return n
}

// SetJSON writes a flag's value into a map that stands for JSON.
func SetJSON(n *yamlfile.Node, value string) error {
	text := dotted.Literal(value)
	switch {
	case n.Exists() && n.JSON() == text:
		return nil
	case !strings.ContainsAny(value, `[{"`):
		return n.Set(yamlfile.Auto(value))
	}
	f, err := yamlfile.Parse("the value", []byte("value: "+text))
	if err != nil {
		return err
	}
	return n.Set(f.Root().Get("value").Value())
}

// Gather moves dotted flags into the JSON that they belong to, which is among
// the flags or else among those that come earlier on the command line.
func (s Server) Gather(earlier, flags []Flag) []Flag {
	var whole, keyed []Flag
	for _, f := range flags {
		head, _ := dotted.Split(f.Name)
		isHead := func(other Flag) bool { return s.same(other.Name, head) && strings.HasPrefix(other.Value(), "{") }
		if !dotted.Is(f.Name) || !slices.ContainsFunc(slices.Concat(earlier, flags), isHead) {
			whole = append(whole, f)
			continue
		}
		if !slices.ContainsFunc(slices.Concat(whole, flags), isHead) {
			whole = append(whole, earlier[slices.IndexFunc(earlier, isHead)])
		}
		keyed = append(keyed, f)
	}
	for _, f := range keyed {
		head, keys := dotted.Split(f.Name)
		i := slices.IndexFunc(whole, func(other Flag) bool { return s.same(other.Name, head) })
		if text, err := dotted.Set(whole[i].Value(), keys, f.Value()); err == nil {
			whole[i].Values = []string{text}
		} else {
			whole = append(whole, f)
		}
	}
	return whole
}
