package render

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"nightjar/internal/yamlfile"
)

// ChartFile marks a chart's folder.
const ChartFile = "Chart.yaml"

// maxDepth bounds charts within charts, and overlays on overlays.
const maxDepth = 20

func (in *inputs) helm(s Source) ([]byte, error) {
	var err error
	if in.isFile(s.Folder) {
		_, err = in.add(s.Folder)
	} else {
		err = in.addChart(s.Folder, s.Folder, 0)
	}
	if err != nil {
		return nil, err
	}
	args := []string{"template", "--skip-tests", "--name-template=" + cmp.Or(s.Release, "release"), "./" + s.Folder}
	if s.Namespace != "" {
		args = append(args, "--namespace="+s.Namespace)
	}
	for _, name := range s.Files {
		if _, err := in.add(name); err != nil {
			return nil, err
		}
		args = append(args, `--values="./`+strings.ReplaceAll(name, `"`, `""`)+`"`) // helm reads it as CSV
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(in.files)), in.mayFetchSchema) {
		args = append(args, "--skip-schema-validation")
	}
	return in.staged(s, func(top string) ([]byte, error) { return run(s, top, "helm", args...) })
}

// addChart adds the chart in a folder, for helm to find at another.
func (in *inputs) addChart(folder, at string, depth int) error {
	chart, err := in.addYAML(path.Join(folder, ChartFile))
	if err != nil {
		return err
	}
	for _, dependency := range chart.Root().Get("dependencies").Items() {
		if err := in.addDependency(dependency, folder, at, depth); err != nil {
			return err
		}
	}
	own := func(name string) error {
		data, err := in.add(name)
		in.files[path.Join(at, strings.TrimPrefix(name, strings.TrimPrefix(folder+"/", "./")))] = data
		return err
	}
	err = fs.WalkDir(in.tree, folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != folder && (strings.HasPrefix(entry.Name(), ".") || name == "recipes"):
			return fs.SkipDir
		case !in.isFile(name):
			return nil
		}
		return own(name)
	})
	if values := path.Join(folder, "values.yaml"); err == nil && in.isFile(values) {
		return own(values)
	}
	return err
}

// addDependency stands in for helm dependency build. A chart that would have to
// be fetched is left empty: most are switched off, or deploy something else.
func (in *inputs) addDependency(dependency *yamlfile.Node, folder, at string, depth int) error {
	name := dependency.Get("name").Text()
	if name == "" || strings.ContainsAny(name, `/\`) || name[0] == '.' {
		return dependency.Errorf("this does not name a chart; mend it")
	}
	entries, _ := fs.ReadDir(in.tree, path.Join(folder, "charts")) // there may be none
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() == name || strings.HasPrefix(e.Name(), name+"-") && strings.HasSuffix(e.Name(), ".tgz")
	}) {
		return nil
	}
	place := path.Join(at, "charts", name)
	if local, ok := strings.CutPrefix(dependency.Get("repository").Text(), "file://"); ok && depth < maxDepth {
		return in.addChart(path.Join(folder, local), place, depth+1)
	}
	in.absent = append(in.absent, "the chart "+name)
	in.files[path.Join(place, ChartFile)],
		_ = json.Marshal(map[string]string{"apiVersion": "v2", "name": name, "version": "0.0.0"})
	return nil
}

// mayFetchSchema reports whether checking values against a file could make helm follow a URL.
func (in *inputs) mayFetchSchema(name string) bool {
	if path.Base(name) != "values.schema.json" {
		return strings.HasSuffix(name, ".tgz")
	}
	schema, err := yamlfile.Parse(name, in.files[name])
	if err != nil {
		return true
	}
	for n := range Nodes(schema.Root()) {
		key, text := n.Key(), n.Text()
		if strings.HasPrefix(key, "$") && strings.HasSuffix(strings.ToLower(key), "ref") && !strings.HasPrefix(text, "#") ||
			key == "$schema" && !strings.Contains(text, "://json-schema.org/draft") {
			return true
		}
	}
	return false
}

// ChartFiles returns what can be read of a chart's files, by their paths within it. Archives are unpacked.
func ChartFiles(tree fs.FS, chart string) map[string][]byte {
	in := &inputs{tree: tree, files: map[string][]byte{}}
	files := map[string][]byte{}
	if in.isFile(chart) {
		archive, _ := in.add(chart) // Render reports the errors
		unpack(archive, func(name string, data []byte) {
			_, name, _ = strings.Cut(name, "/")
			files[name] = data
		})
	} else {
		_ = in.addChart(chart, chart, 0)
	}
	for name, data := range in.files {
		if rest, ok := strings.CutPrefix(name, chart+"/"); ok || chart == "." {
			files[rest] = data
		}
	}
	for name, archive := range maps.Clone(files) {
		if strings.HasSuffix(name, ".tgz") {
			unpack(archive, func(inner string, data []byte) { files[path.Join(path.Dir(name), inner)] = data })
		}
	}
	return files
}

// unpack visits as much of an archive as can be read. Helm reports what is wrong with it.
func unpack(archive []byte, visit func(name string, data []byte)) {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return
	}
	files := tar.NewReader(io.LimitReader(plain, maxBytes))
	for header, err := files.Next(); err == nil; header, err = files.Next() {
		if data, err := io.ReadAll(files); err == nil {
			visit(header.Name, data)
		}
	}
}
