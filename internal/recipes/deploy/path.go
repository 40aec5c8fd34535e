package deploy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
)

// Locate follows a path such as spec.containers[0].args from the top of a
// document. An item is picked by its index or its name, as [0], .0, [vllm] or
// [name=vllm]. A key may hold dots. Only the last key may be missing.
func Locate(doc *yamlfile.Node, path string) (*yamlfile.Node, error) {
	n := doc
	steps := splitPath(path)
	for len(steps) > 0 {
		next, used := follow(n, steps)
		if next == nil && len(steps) == 1 && n.Kind() == yamlfile.Mapping {
			return n.Get(steps[0]), nil
		} else if next == nil {
			return nil, NotFound(n, steps[0])
		}
		n, steps = next, steps[used:]
	}
	return n, nil
}

// NotFound says that n has nothing under a name, and what it has.
func NotFound(n *yamlfile.Node, name string) error {
	var known []string
	for _, entry := range n.Entries() {
		known = append(known, entry.Key())
	}
	for i, item := range n.Items() {
		known = append(known, strconv.Itoa(i), item.Get("name").Text())
	}
	where := cmp.Or(n.Path(), "the document")
	if nearest := input.Nearest(name, known); nearest != "" {
		return fmt.Errorf("%s has no %s; did you mean %s?", where, name, nearest)
	}
	return fmt.Errorf("%s has no %s; check the path", where, name)
}

func splitPath(path string) []string {
	fields := strings.FieldsFunc(strings.TrimPrefix(strings.TrimSpace(path), "$"), func(r rune) bool { return strings.ContainsRune(".[]", r) })
	for i, field := range fields {
		fields[i] = strings.Trim(field, `"'`)
	}
	return fields
}

// follow takes one step, which uses several of steps where a key holds dots.
func follow(n *yamlfile.Node, steps []string) (next *yamlfile.Node, used int) {
	items := n.Items()
	if i, err := strconv.Atoi(steps[0]); err == nil && i >= 0 && i < len(items) {
		return items[i], 1
	}
	for used = len(steps); used > 0; used-- {
		step := strings.Join(steps[:used], ".")
		if entry := n.Get(step); entry.Exists() {
			return entry, used
		}
		key, want, found := strings.Cut(step, "=")
		if !found {
			key, want = "name", step
		}
		for _, item := range items {
			if item.Get(key).Text() == strings.Trim(want, `"'`) {
				return item, used
			}
		}
	}
	return nil, 0
}

// DocumentNames returns the names of a file's document number i
// (from 0), the clearest first.
func DocumentNames(doc *yamlfile.Node, i int) []string {
	names := []string{strconv.Itoa(i + 1)}
	if kind, name := doc.Get("kind").Text(), doc.Get("metadata", "name").Text(); name != "" {
		return append([]string{kind + "/" + name, name, kind}, names...)
	}
	return names
}
