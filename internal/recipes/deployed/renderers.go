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
	folder          string
	defaults, about *yamlfile.File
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
	files := render.ChartFiles(r.tree, folder)
	defaults, err := yamlfile.Parse(folder, files["values.yaml"])
	about, _ := yamlfile.Parse(folder, files[render.ChartFile])
	if err == nil && about != nil && files[render.ChartFile] != nil {
		r.charts = append(r.charts, chart{folder, defaults, about})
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
		charts = list.Filter(r.charts, func(c chart) bool { return Fits(file, c.defaults, c.about) })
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

// Fits reports whether most of a file's keys are those of a chart's values or subcharts.
func Fits(values, defaults, about *yamlfile.File) bool {
	entries := values.Root().Entries()
	known := list.Filter(entries, func(entry *yamlfile.Node) bool {
		return defaults.Root().Get(entry.Key()).Exists() ||
			slices.ContainsFunc(about.Root().Get("dependencies").Items(), func(d *yamlfile.Node) bool {
				return d.Get("name").Text() == entry.Key() || d.Get("alias").Text() == entry.Key()
			})
	})
	return 2*len(known) > len(entries)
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
