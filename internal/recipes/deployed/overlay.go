package deployed

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
)

// patchOverlay returns the overlay's kustomization with an image or a patch
// added that makes a step; nil if the deployment is no overlay. It is the last
// resort, for a setting that comes from a base which other overlays use too.
func (e *editor) patchOverlay(s step) ([]byte, error) {
	d := e.server.deployment
	if d.Tool != render.Kustomize {
		return nil, nil
	}
	file, err := yamlfile.Read(d.tree, render.Kustomization(d.tree, d.Folder))
	if err != nil {
		return nil, err
	}
	top := file.Root()
	if s.kind == setImage {
		images := top.Get("images")
		if err := images.Append(textMap("name", imageref.Parse(s.old).Repository)); err != nil {
			return nil, err
		}
		err := setImageEntry(images.Index(len(images.Items())-1), imageref.Parse(s.value))
		return file.Bytes(), err
	}
	scratch, err := Read(d.tree, d.Source)
	if err != nil {
		return nil, err
	}
	for i, c := range d.Containers {
		if !e.shares(c, s) {
			continue
		}
		operations := e.operations(s, scratch.Containers[i])
		if operations == "" {
			continue
		}
		name := strings.TrimPrefix(c.object.Get("metadata", "name").Text(), top.Get("namePrefix").Text())
		target := textMap("kind", c.kind(), "name", strings.TrimSuffix(name, top.Get("nameSuffix").Text()))
		patch, err := yamlfile.Parse(file.Name(), []byte("patch: |\n"+operations))
		if err != nil {
			return nil, err
		}
		entry := yamlfile.Map(yamlfile.Pair{Key: "target", Value: target.Flow()},
			yamlfile.Pair{Key: "patch", Value: patch.Root().Get("patch").Value()})
		if err := top.Get("patches").Append(entry); err != nil {
			return nil, err
		}
	}
	return quotedPatch.ReplaceAllFunc(file.Bytes(), asBlock), nil
}

var quotedPatch = regexp.MustCompile(`(?m)^( +)patch: ("- \{op: .*")(\r?)$`)

// asBlock spells a patch in lines, as a reviewer is used to.
func asBlock(line []byte) []byte {
	m := quotedPatch.FindStringSubmatch(string(line))
	text, err := strconv.Unquote(m[2])
	if err != nil {
		return line
	}
	text = m[1] + "patch: |\n" + indented(strings.TrimSuffix(text, "\n"), m[1]+"  ")
	return []byte(strings.ReplaceAll(text, "\n", m[3]+"\n") + m[3])
}

func textMap(texts ...string) yamlfile.Value {
	var pairs []yamlfile.Pair
	for i := 0; i < len(texts); i += 2 {
		pairs = append(pairs, yamlfile.Pair{Key: texts[i], Value: yamlfile.String(texts[i+1])})
	}
	return yamlfile.Map(pairs...)
}

var pathStep = regexp.MustCompile(`[.\[\]]+`)

// operations makes a step on a scratch copy of a container, and returns the lines of a JSON patch that does the same.
func (e *editor) operations(s step, c *Container) string {
	var lines strings.Builder
	at := "/" + pathStep.ReplaceAllString(c.node.Path()+".", "/")
	write := func(op, path, value string) {
		if value != "" {
			value = ", value: " + value
		}
		fmt.Fprintf(&lines, "  - {op: %s, path: %s%s%s}\n", op, at, path, value)
	}
	if s.kind == setReplicas {
		return "  - {op: replace, path: /spec/replicas, value: " + s.value + "}\n"
	}
	if s.kind == setGPUs {
		for _, key := range []string{"limits", "requests"} {
			for _, entry := range c.node.Get("resources", key).Entries() {
				if gpuResource.MatchString(entry.Key()) {
					write("replace", "resources/"+key+"/"+strings.ReplaceAll(entry.Key(), "/", "~1"), s.value)
				}
			}
		}
		return lines.String()
	}
	key := "args"
	if s.isVariable() {
		key = "env"
	} else if !c.node.Get(key).Exists() || c.Server.Holds(c.Server.Command(c.node.Get("command")), s.name) {
		key = "command"
	}
	n := c.node.Get(key)
	before := itemsAsJSON(n)
	if s.isVariable() && s.applyToVariables(c.Server.Environment(n)) != nil ||
		s.isFlag() && s.applyTo(c.Server, c.Server.Command(n)) != nil {
		return ""
	}
	after := itemsAsJSON(n)
	if len(before) == 0 && len(after) > 0 {
		write("add", key, n.JSON())
		return lines.String()
	}
	front, back := commonEnds(before, after)
	gone, come := before[front:len(before)-back], after[front:len(after)-back]
	index := func(i int) string { return fmt.Sprint(key, "/", i) }
	// A test makes Kustomize stop, and not patch another item, once the base has changed.
	switch {
	case len(gone) == 0:
	case s.isFlag() && front > 0 && !strings.HasPrefix(gone[0], `"-`):
		write("test", index(front-1), before[front-1])
	default:
		write("test", index(front), gone[0])
	}
	for i, item := range come {
		switch {
		case i < len(gone):
			write("replace", index(front+i), item)
		case back == 0:
			write("add", key+"/-", item)
		default:
			write("add", index(front+i), item)
		}
	}
	for i := len(come); i < len(gone); i++ {
		write("remove", index(front+len(come)), "")
	}
	return lines.String()
}

func itemsAsJSON(n *yamlfile.Node) []string {
	var all []string
	for _, item := range n.Items() {
		text := []byte(item.JSON())
		if item.Kind() == yamlfile.Scalar {
			text, _ = json.Marshal(item.Text()) // a string always can be
		}
		all = append(all, string(text))
	}
	return all
}
