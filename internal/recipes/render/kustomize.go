package render

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
)

// Kustomization returns the file that makes a folder an overlay or a base, or "".
func Kustomization(tree fs.FS, folder string) string {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if _, err := fs.Stat(tree, path.Join(folder, name)); err == nil {
			return path.Join(folder, name)
		}
	}
	return ""
}

// OverlayInputs returns the files that an overlay is made from, as far as they are in the tree.
func OverlayInputs(tree fs.FS, folder string) []string {
	in := &inputs{tree: tree, files: map[string][]byte{}}
	_ = in.addOverlay(folder, 0) // Render reports it
	return in.order
}

func (in *inputs) kustomize(s Source) ([]byte, error) {
	if err := in.addOverlay(s.Folder, 0); err != nil {
		return nil, err
	}
	return in.staged(s, func(top string) ([]byte, error) {
		return run(s, top, "kubectl", "kustomize", "./"+s.Folder)
	})
}

// The keys, in lower case, whose values Kustomize loads. It would fetch a URL in any of them.
var (
	layerKeys  = strings.Fields("bases resources components")
	pluginKeys = strings.Fields("generators transformers validators")
	fileKeys   = strings.Fields("crds configurations patchesstrategicmerge patches " +
		"path paths files envs env targetfilepath")
)

func (in *inputs) addOverlay(folder string, depth int) error {
	name := Kustomization(in.tree, folder)
	if name == "" || depth > maxDepth {
		return &input.Error{File: folder, Problem: "this folder has no kustomization.yaml, or includes itself",
			Remedy: "name an overlay"}
	}
	if _, seen := in.files[name]; seen {
		return nil
	}
	file, err := in.addYAML(name)
	if err != nil {
		return err
	}
	if charts := file.Root().Get("helmCharts"); charts.Exists() {
		return charts.Errorf("Kustomize would fetch this chart; commit the chart, and name it as source.chart")
	}
	for _, keys := range [][]string{layerKeys, slices.Concat(pluginKeys, fileKeys)} {
		if err := in.addNamed(file.Root(), keys, folder, depth); err != nil {
			return err
		}
	}
	_, err = in.add(name)
	return err
}

// addNamed adds what is named under some keys, anywhere in a document.
func (in *inputs) addNamed(doc *yamlfile.Node, keys []string, folder string, depth int) error {
	for n := range Nodes(doc) {
		key := n.Key()
		if key == "" {
			key = n.Parent().Key()
		}
		key = strings.ToLower(key)
		isFieldSpec := key == "path" && (n.Parent().Get("kind").Exists() && !n.Parent().Get("apiVersion").Exists() ||
			strings.Contains(n.Path(), "ields") || strings.Contains(n.Path(), "ieldSpecs"))
		if n.Text() == "" || !slices.Contains(keys, key) || isFieldSpec && !strings.Contains(n.Text(), "://") {
			continue
		}
		if err := in.addReference(n, key, folder, depth); err != nil {
			return err
		}
	}
	return nil
}

func (in *inputs) addReference(n *yamlfile.Node, key, folder string, depth int) error {
	text := n.Text()
	if _, after, ok := strings.Cut(text, "="); ok && key == "files" {
		text = after
	}
	name := path.Join(folder, text)
	local := !path.IsAbs(text) && !strings.Contains(text, "://")
	data := []byte(text)
	var err error
	switch inline := strings.Contains(text, "\n") || strings.HasPrefix(text, "{"); {
	case local && in.isFolder(name) && slices.Contains(layerKeys, key):
		return in.addOverlay(name, depth+1)
	case local && in.isFile(name):
		data, err = in.add(name)
	case !inline || slices.Contains(layerKeys, key):
		return n.Errorf("%.100s is not a file of the repository, and rendering fetches nothing; "+
			"commit a copy, as kustomize localize makes", text)
	}
	if err != nil || !slices.Contains(pluginKeys, key) {
		return err
	}
	plugins, err := yamlfile.Parse(n.File().Name(), data)
	if err != nil {
		return err
	}
	for _, plugin := range plugins.Docs() {
		if err := in.addNamed(plugin, fileKeys, folder, depth); err != nil {
			return err
		}
	}
	return nil
}

// Nodes yields a node and all below it, parents first.
func Nodes(n *yamlfile.Node) iter.Seq[*yamlfile.Node] {
	return func(yield func(*yamlfile.Node) bool) { visit(n, yield) }
}

func visit(n *yamlfile.Node, yield func(*yamlfile.Node) bool) bool {
	if !yield(n) {
		return false
	}
	for _, child := range append(n.Entries(), n.Items()...) {
		if !visit(child, yield) {
			return false
		}
	}
	return true
}
