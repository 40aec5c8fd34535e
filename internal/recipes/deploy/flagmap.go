package deploy

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

var flagKey = regexp.MustCompile(`^(-{0,2})([A-Za-z0-9][\w.+-]*)$`)

// flagMap is flags written as name: value.
type flagMap struct {
	server Server
	node   *yamlfile.Node
}

func (m flagMap) List() ([]Flag, error) {
	if err := m.node.Unique(m.server.Canonical); err != nil && m.server.Dialect == Plain {
		return nil, err
	}
	var flags []Flag
	for _, entry := range m.node.Entries() {
		key := flagKey.FindStringSubmatch(entry.Key())
		switch {
		case key == nil:
			return nil, entry.Errorf("this is not a flag's name; write the name, a colon, a space and the value")
		case entry.Kind() == yamlfile.Null && m.server.Dialect == Plain:
			return nil, entry.Errorf("it has no value; write one, or true for a switch")
		}
		if err := CheckValue(key[2], entry); err != nil && m.server.Dialect == Plain {
			return nil, err
		}
		flag := m.server.FlagOf(m.server.PlainName(key[2]), entry)
		if key[1] != "" {
			flag.Dashes = key[1]
		}
		flags = append(flags, flag)
	}
	return flags, nil
}

// FlagOf reads a YAML value as a flag's: true or false is a switch, a list is
// several words, and a map is JSON.
func (s Server) FlagOf(name string, n *yamlfile.Node) Flag {
	flag := Flag{Name: name, Dashes: s.Dashes(name), Node: n}
	items := n.Items()
	var written []string
	switch on, isSwitch := switchOf(name, n); {
	case isSwitch:
		flag.Off = !on
		flag.Undo = s.undo(name)
	case n.Kind() == yamlfile.Scalar && n.Text() == "" && s.Dialect != Plain: // how charts spell a switch
	case n.Kind() == yamlfile.Scalar && s.Dialect == Plain:
		written = wordsOf(input.FlagValue(name, n.Text()), false)
	case n.Kind() == yamlfile.Scalar:
		written = wordsOf(n.Text(), false)
	case n.Kind() == yamlfile.Mapping, slices.ContainsFunc(items, func(i *yamlfile.Node) bool { return i.Kind() != yamlfile.Scalar }):
		written = []string{n.JSON()}
	default:
		flag.Off = len(items) == 0
		for _, item := range items {
			written = append(written, item.Text())
		}
	}
	for _, text := range written {
		value, unset := s.read(text)
		flag.Values = append(flag.Values, value)
		flag.Unset = append(flag.Unset, unset...)
	}
	return flag
}

// undo returns the words that turn off a switch which is on by default.
func (s Server) undo(name string) []string {
	flag, value, needed := s.Engine.TurnOff(name)
	switch {
	case !needed:
		return nil
	case value == tuner.On:
		return []string{s.Dashes(flag) + flag}
	default:
		return []string{s.Dashes(flag) + flag, value}
	}
}

// switchOf reads a boolean. llama.cpp takes on and off as values, so they are
// booleans only for a flag whose name shows it to be a switch.
func switchOf(name string, n *yamlfile.Node) (on, ok bool) {
	switch text := strings.ToLower(n.Text()); text {
	case tuner.On, tuner.Off:
		return text == tuner.On, true
	case "yes", "no":
		return text == "yes", !n.IsQuoted() || input.IsSwitch(name)
	case "on", "off":
		return text == "on", input.IsSwitch(name)
	default:
		return false, false
	}
}

func (m flagMap) matches(name string) []*yamlfile.Node {
	return slices.DeleteFunc(m.node.Entries(), func(entry *yamlfile.Node) bool { return !m.server.same(entry.Key(), name) })
}

// key spells a new key, with dashes if the map's others have them.
func (m flagMap) key(name string) string {
	if entries := m.node.Entries(); len(entries) > 0 && strings.HasPrefix(entries[len(entries)-1].Key(), "-") {
		return m.server.Dashes(name) + name
	}
	return name
}

func (m flagMap) Set(name, value string) error {
	entry := m.node.Get(m.key(name))
	if found := m.matches(name); len(found) > 0 {
		entry = found[len(found)-1]
		if err := deleteAll(found[:len(found)-1]); err != nil {
			return err
		}
		if m.server.FlagOf(name, entry).Value() == value {
			return nil
		}
	}
	words := wordsOf(value, len(entry.Items()) > 1 && !strings.ContainsAny(value, "{["))
	if len(words) == 1 {
		return entry.Set(yamlfile.Auto(m.server.spell(entry.Text(), value)))
	}
	items := make([]yamlfile.Value, len(words))
	for i, word := range words {
		items[i] = yamlfile.Auto(m.server.Dialect.Escape(word))
	}
	return entry.Set(yamlfile.List(items...).Flow())
}

func (m flagMap) Unset(name string) error { return deleteAll(m.matches(name)) }

func (m flagMap) Rename(old, name string) error {
	for _, entry := range m.matches(old) {
		if err := entry.Rename(m.key(name)); err != nil {
			return err
		}
	}
	return nil
}

// deleteAll goes backwards, so that no item's index moves before its turn.
func deleteAll(nodes []*yamlfile.Node) error {
	for _, n := range slices.Backward(nodes) {
		if err := n.Delete(); err != nil {
			return err
		}
	}
	return nil
}

// IsFlagName reports whether text can name a flag.
func IsFlagName(text string) bool { return flagKey.MatchString(text) }
