// Package deployed finds the servers in what a deployment's own tools render,
// and changes them by editing the source that wins.
//
// It does not know how a chart or an overlay leads to a flag. It tries the
// edits that a person would, renders each, and keeps one only if the rendering
// changes as meant and in nothing else.
package deployed

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
)

// Deployment is a source, rendered.
type Deployment struct {
	render.Source
	render.Rendering
	// Containers are all of them, servers or not.
	Containers []*Container

	tree fs.FS
	file *yamlfile.File
}

// Read renders a source, and finds its containers.
func Read(tree fs.FS, s render.Source) (*Deployment, error) {
	rendering, err := render.Render(tree, s)
	if err != nil {
		return nil, err
	}
	d := &Deployment{Source: s, Rendering: rendering, tree: tree}
	if d.file, err = yamlfile.Parse(d.renderedName(), rendering.Text); err != nil {
		return nil, err
	}
	for _, doc := range d.file.Docs() {
		if d.isProject() {
			d.addServices(doc)
		} else {
			d.addPods(doc)
		}
	}
	for _, c := range d.Containers {
		if err := c.read(); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *Deployment) renderedName() string { return d.Name() + ", as rendered" }

// isProject reports whether the rendering is Compose's, and not Kubernetes objects.
func (d *Deployment) isProject() bool { return d.Tool == render.Compose || d.Tool == render.Shell }

// Servers returns the containers that start a server. Of several ranks, it has the first.
func (d *Deployment) Servers() []*Container {
	var servers []*Container
	for _, c := range d.Containers {
		if c.IsServer && !slices.ContainsFunc(servers, c.isRankOf) {
			servers = append(servers, c)
		}
	}
	return servers
}

// Pick returns the one server that a workload's and a container's name fit. Either may be empty.
func (d *Deployment) Pick(workload, container string) (*Container, error) {
	servers := d.Servers()
	fitting := list.Filter(servers, func(c *Container) bool { return c.fits(workload, container) })
	if len(fitting) == 0 && workload+container != "" { // one that is named is taken at the recipe's word
		fitting = list.Filter(d.Containers, func(c *Container) bool { return c.fits(workload, container) })
	}
	if len(fitting) == 1 {
		return fitting[0], nil
	}
	if len(servers) == 0 {
		servers = d.Containers
	}
	var names []string
	for _, c := range servers {
		names = append(names, c.String())
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s deploys no container; name the files that deploy the server", d.Name())
	case len(fitting) == 0:
		return nil, fmt.Errorf("%s has no such server; set workload, and container if need be, to one of: %s", d.Name(),
			strings.Join(names, ", "))
	default:
		return nil, fmt.Errorf("%s has several servers; set workload, and container if need be, to one of: %s", d.Name(),
			strings.Join(names, ", "))
	}
}

// object returns the rendered object of a kind and name, or nil.
func (d *Deployment) object(kind, name string) *yamlfile.Node {
	for _, doc := range d.file.Docs() {
		if doc.Get("kind").Text() == kind && doc.Get("metadata", "name").Text() == name {
			return doc
		}
	}
	return nil
}

// ConfigMaps returns the data of those that are rendered, by name and then key.
func (d *Deployment) ConfigMaps() map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, doc := range d.file.Docs() {
		if doc.Get("kind").Text() == "ConfigMap" {
			all[doc.Get("metadata", "name").Text()] = texts(doc.Get("data"))
		}
	}
	return all
}

// texts returns the scalars of a map.
func texts(n *yamlfile.Node) map[string]string {
	m := map[string]string{}
	for _, entry := range n.Entries() {
		m[entry.Key()] = entry.Text()
	}
	return m
}

func itemTexts(n *yamlfile.Node) []string {
	var all []string
	for _, item := range n.Items() {
		all = append(all, item.Text())
	}
	return all
}

// ToolOf returns the tool that deploys a file as it is, or "".
func ToolOf(file *yamlfile.File) render.Tool {
	top := file.Root()
	switch kind := top.Get("kind").Text(); {
	case kind == "Kustomization" || kind == "Component":
		return ""
	case kind != "":
		return render.Manifests
	case slices.ContainsFunc(top.Get("services").Entries(), func(service *yamlfile.Node) bool {
		return slices.ContainsFunc(strings.Fields("image build extends command entrypoint environment"),
			func(key string) bool {
				return service.Get(key).Exists()
			})
	}), top.Get("include").Kind() == yamlfile.Sequence:
		return render.Compose
	}
	return ""
}
