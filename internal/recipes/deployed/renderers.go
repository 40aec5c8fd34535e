package deployed

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
)

// Renderers are the charts and overlays of a tree.
type Renderers struct {
	tree     fs.FS
	overlays map[string][]string // by file, those made from it that no other is built on
	charts   []chart
}

type chart struct {
	folder string
	keys   Keys
}

// FindRenderers searches a tree. What cannot be read is somebody else's file.
func FindRenderers(tree fs.FS) *Renderers {
	r := &Renderers{tree: tree, overlays: map[string][]string{}}
	inputs := map[string][]string{} // by kustomization
	_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, _ error) error {
		switch folder := path.Dir(name); {
		case entry == nil || name == ".":
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains(Undeployed, entry.Name())):
			return fs.SkipDir
		case entry.Name() == render.ChartFile:
			r.addChart(folder)
		case path.Ext(name) == ".tgz":
			r.addChart(name)
		case strings.HasPrefix(strings.ToLower(entry.Name()), "kustomization") && name == render.Kustomization(tree, folder):
			inputs[name] = render.OverlayInputs(tree, folder)
		}
		return nil
	})
	built := map[string]bool{}
	for name, files := range inputs {
		for _, file := range files {
			built[file] = built[file] || file != name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		file, err := yamlfile.Read(tree, name)
		if err != nil || built[name] || file.Root().Get("kind").Text() == "Component" {
			continue
		}
		for _, file := range inputs[name] {
			r.overlays[file] = append(r.overlays[file], path.Dir(name))
		}
	}
	return r
}

// Undeployed are the folders that hold what a team does not deploy.
var Undeployed = []string{"node_modules", "vendor", "test", "tests", "testdata", "site-packages"}

func (r *Renderers) addChart(folder string) {
	if keys := KeysOf(render.ChartFiles(r.tree, folder)); keys != nil {
		r.charts = append(r.charts, chart{folder, keys})
	}
}

// Of returns the sources that a file is part of. A chart's own values are part of it with each values file beside them.
func (r *Renderers) Of(file *yamlfile.File) []render.Source {
	var sources []render.Source
	name := file.Name()
	for _, folder := range r.overlays[name] {
		sources = append(sources, render.Source{Tool: render.Kustomize, Folder: folder})
	}
	if len(sources) > 0 || ToolOf(file) != "" {
		return sources
	}
	charts := list.Filter(r.charts, func(c chart) bool { return c.folder == path.Dir(name) })
	if len(charts) == 0 {
		charts = list.Filter(r.charts, func(c chart) bool { return c.keys.Fit(file) })
	}
	for _, c := range charts {
		with := func(values ...string) {
			sources = append(sources, render.Source{Tool: render.Helm, Folder: c.folder, Files: values})
		}
		if name != path.Join(c.folder, "values.yaml") {
			with(name)
			continue
		}
		with()
		entries, _ := fs.ReadDir(r.tree, c.folder) // it has been walked
		for _, e := range entries {
			if other := path.Join(c.folder, e.Name()); other != name && strings.Contains(e.Name(), "values") &&
				isYAML(other) && path.Ext(other) != ".json" {
				with(other)
			}
		}
	}
	return sources
}

// Keys are the top keys of a chart's values: those that it has defaults for, reads, or hands to a subchart.
type Keys map[string]bool

// KeysOf returns those of the chart that has these files, or nil if they are no chart's.
func KeysOf(files map[string][]byte) Keys {
	defaults, err := yamlfile.Parse("", files["values.yaml"])
	about, _ := yamlfile.Parse("", files[render.ChartFile])
	if err != nil || about == nil || files[render.ChartFile] == nil {
		return nil
	}
	keys := Keys{}
	for _, entry := range defaults.Root().Entries() {
		keys[entry.Key()] = true
	}
	for _, d := range about.Root().Get("dependencies").Items() {
		keys[d.Get("name").Text()] = true
		keys[d.Get("alias").Text()] = true
	}
	for name, data := range files {
		if strings.HasPrefix(name, "templates/") {
			for _, m := range valuesPath.FindAllSubmatch(data, -1) {
				keys[strings.Split(string(m[1]), ".")[1]] = true
			}
		}
	}
	return keys
}

// Fit reports whether most of a file's keys are among them.
func (k Keys) Fit(values *yamlfile.File) bool {
	entries := values.Root().Entries()
	return 2*len(list.Filter(entries, func(entry *yamlfile.Node) bool { return k[entry.Key()] })) > len(entries)
}

// Patches reports whether a source is an overlay that may change a container.
func Patches(tree fs.FS, s render.Source) bool {
	keys := strings.Fields("images patches patchesStrategicMerge patchesJson6902 replacements transformers")
	return s.Tool == render.Kustomize && slices.ContainsFunc(render.OverlayInputs(tree, s.Folder), func(name string) bool {
		file, err := yamlfile.Read(tree, name)
		return err == nil && name == render.Kustomization(tree, path.Dir(name)) &&
			slices.ContainsFunc(keys, func(key string) bool { return len(file.Root().Get(key).Items()) > 0 })
	})
}
