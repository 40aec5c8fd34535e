package main

import (
	"cmp"
	"os"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// maxParts bounds a change file. Each part is edited and read back by itself.
const maxParts = 200

// readParts reads a change file, or the list itself where a report has spelt it on one line.
func readParts(name string) ([]tuner.Part, error) {
	file, err := openChange(name)
	if err != nil {
		return nil, err
	}
	items := file.Root().Items()
	if file.Root().Kind() == yamlfile.Mapping {
		items = []*yamlfile.Node{file.Root()}
	}
	if len(items) == 0 || len(items) > maxParts || len(file.Docs()) > 1 {
		return nil, file.Root().Errorf("a change is one list of 1 to %d parts; start each with a dash, "+
			"as in - {when: dp-attn, set: {max-num-seqs: 64}}", maxParts)
	}
	parts := make([]tuner.Part, len(items))
	for i, item := range items {
		if parts[i], err = readPart(item); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func openChange(name string) (*yamlfile.File, error) {
	if strings.HasPrefix(name, "[{") {
		return yamlfile.Parse("--change", []byte(name))
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, input.Errorf("--change: %v; name a YAML file with a list of parts", err)
	}
	defer f.Close()
	return yamlfile.ReadFrom(name, f)
}

// readPart reads a part by the rules of the flags that have its keys' names.
func readPart(n *yamlfile.Node) (tuner.Part, error) {
	plain := func(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }
	if err := cmp.Or(n.Expect(yamlfile.Mapping), n.Unique(plain)); err != nil {
		return tuner.Part{}, err
	}
	var f changeFlags
	lists := map[string]*[]string{
		"when": &f.when, "set": &f.set, "unset": &f.unset, "env": &f.env, "unset_env": &f.unsetEnv,
	}
	for _, entry := range n.Entries() {
		key := plain(entry.Key())
		if lists[key] == nil {
			return tuner.Part{}, entry.Errorf("a part has no such key; use when, set, unset, env or unset_env")
		}
		words, err := partWords(entry, key)
		if err != nil {
			return tuner.Part{}, err
		}
		*lists[key] = words
	}
	c, err := f.settings()
	if err != nil {
		return tuner.Part{}, n.Errorf("%s", strings.NewReplacer("--unset-env", "unset_env", "--unset", "unset",
			"--set", "set", "--env", "env").Replace(err.Error()))
	}
	if c.Empty() {
		return tuner.Part{}, n.Errorf("the part changes nothing; give it set, unset, env or unset_env")
	}
	return tuner.Part{When: c.When, Set: c.Set, Unset: c.Unset, Env: c.Env, UnsetEnv: c.UnsetEnv}, nil
}

// partWords returns what stands under a part's key, as it would be typed after the flag.
func partWords(n *yamlfile.Node, key string) ([]string, error) {
	var words []string
	switch kind := n.Kind(); {
	case kind == yamlfile.Scalar && strings.TrimSpace(n.Text()) != "":
		return []string{n.Text()}, nil
	case kind == yamlfile.Sequence && len(n.Items()) > 0:
		for _, item := range n.Items() {
			more, err := partWords(item, key)
			if err != nil {
				return nil, err
			}
			words = append(words, more...)
		}
	case kind == yamlfile.Mapping && (key == "set" || key == "env"):
		for _, entry := range n.Entries() {
			value, err := partValue(entry, key)
			if err != nil {
				return nil, err
			}
			words = append(words, entry.Key()+"="+value)
		}
		return words, n.Unique(strings.TrimSpace)
	case kind == yamlfile.Mapping:
		return nil, n.Errorf("this is a map; write one item, or a list")
	case key == "when": // an empty one would reach every point
		return nil, n.Errorf("the condition is empty; write one such as conc>=256, or leave when out")
	}
	return words, nil
}

func partValue(n *yamlfile.Node, key string) (string, error) {
	switch n.Kind() {
	case yamlfile.Scalar:
		if word := strings.ToLower(n.Text()); key == "set" && (word == tuner.On || word == tuner.Off) {
			return word, nil
		}
		return n.Text(), deploy.CheckValue(n.Key(), n)
	case yamlfile.Mapping, yamlfile.Sequence:
		return n.JSON(), nil
	default:
		return "", n.Errorf("it has no value; give one, write true for a switch, or list it under unset")
	}
}

// withParts adds parts to a change. Those that come first and have no condition join its own settings.
func withParts(c tuner.Change, parts []tuner.Part) tuner.Change {
	for len(parts) > 0 && len(parts[0].When)+len(c.When)+len(c.Parts) == 0 {
		c = c.With(parts[0].Change())
		parts = parts[1:]
	}
	c.Parts = append(c.Parts, parts...)
	return c
}
