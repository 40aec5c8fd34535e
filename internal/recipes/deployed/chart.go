package deployed

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// This file has what is particular to editing a chart's values.

// valuesFiles returns those that the team keeps for this deployment, the weakest first.
func (e *editor) valuesFiles() []string {
	d := e.server.deployment
	if own := path.Join(d.Folder, "values.yaml"); len(d.Files) == 0 && slices.Contains(d.Inputs, own) {
		return []string{own}
	}
	return d.Files
}

// TakesDigest reports whether the container's image can be pinned. It cannot where a chart makes a label of the tag.
func (c *Container) TakesDigest() bool {
	ref, labelled := imageref.Parse(c.Image), false
	if c.deployment.Tool != render.Helm || ref.Tag == "" || ref.Digest != "" {
		return true
	}
	for _, doc := range c.deployment.file.Docs() {
		for n := range render.Nodes(doc) {
			labelled = labelled || n.Path() != "" && n.Parent().Key() == "labels" &&
				strings.Contains(n.Text(), strings.TrimPrefix(ref.Tag, "v"))
		}
	}
	if !labelled {
		return true
	}
	ref.Digest = "sha256:" + strings.Repeat("0", 64)
	imageAlone := func(tuner.Settings, tuner.Change) map[string]string { return nil }
	_, err := c.Edit(Request{Change: tuner.Change{Image: ref.String()}, Mean: imageAlone, Shared: true})
	return err == nil
}

// ownsTemplate reports whether a template is part of the team's own chart and
// makes the server. A chart that is given values from elsewhere is someone else's.
func (e *editor) ownsTemplate(name string) bool {
	d := e.server.deployment
	inside := func(file string) bool { return d.Folder == "." || strings.HasPrefix(file, d.Folder+"/") }
	data, _ := fs.ReadFile(d.tree, name) // it has been read before
	return strings.HasPrefix(name, path.Join(d.Folder, "templates")+"/") &&
		regexp.MustCompile(`containers:|ConfigMap`).Match(data) &&
		(e.Shared || len(d.Files) == 0 || slices.ContainsFunc(d.Files, inside))
}

// defaults returns the values of a chart and its subcharts. An edit of one is
// saved as what overrides it in the deployment's last values file.
func (e *editor) defaults() []file {
	d := e.server.deployment
	own := e.valuesFiles()
	if d.Tool != render.Helm || len(own) == 0 {
		return nil
	}
	target := own[len(own)-1]
	data, _ := fs.ReadFile(d.tree, target) // it has been read before
	chart := render.ChartFiles(d.tree, d.Folder)
	var files []file
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(chart))) {
		if path.Base(name) != "values.yaml" || path.Join(d.Folder, name) == target {
			continue
		}
		under := list.Filter(strings.Split(path.Dir(name), "/"),
			func(part string) bool { return part != "charts" && part != "." })
		files = append(files, file{target, data,
			func(string, []byte) (source, error) { return openDefaults(chart[name], target, data, under) }})
	}
	return files
}

func openDefaults(defaults []byte, name string, values []byte, under []string) (source, error) {
	s, err := openYAML(name, defaults)
	save := s.save
	s.save = func() ([]byte, error) {
		edited, err := save()
		if err != nil {
			return nil, err
		}
		var files [3]*yamlfile.File
		for i, data := range [][]byte{defaults, edited, values} {
			if files[i], err = yamlfile.Parse(name, data); err != nil {
				return nil, err
			}
		}
		err = override(files[0].Root(), files[1].Root(), files[2].Root().Get(under...))
		return files[2].Bytes(), err
	}
	return s, err
}

// override writes into values what makes Helm see after in place of before.
func override(before, after, values *yamlfile.Node) error {
	switch {
	case before.Kind() == after.Kind() && before.JSON() == after.JSON():
		return nil
	case !after.Exists():
		null, _ := yamlfile.Parse("", []byte("key: null")) // it is valid
		return values.Set(null.Root().Get("key").Value())
	case after.Kind() != yamlfile.Mapping:
		return values.Set(after.Value())
	}
	for _, entry := range append(after.Entries(), before.Entries()...) {
		if err := override(before.Get(entry.Key()), after.Get(entry.Key()), values.Get(entry.Key())); err != nil {
			return err
		}
	}
	return nil
}

var (
	fieldName  = regexp.MustCompile(`\.([A-Za-z]\w*)`)
	valuesPath = regexp.MustCompile(`\.Values((?:\.\w+)+)`)
	engineKey  = regexp.MustCompile(`(?i)^(vllm|sglang|engine|server)(config)?$`)
)

// chartKeys returns the keys, and the whole paths, that are read by the chart's helpers and its templates of
// containers.
func (e *editor) chartKeys() (keys, paths []string) {
	if d := e.server.deployment; e.keys == nil {
		chart := render.ChartFiles(d.tree, d.Folder)
		for _, name := range slices.Sorted(maps.Keys(chart)) {
			text := string(chart[name])
			if !isTemplate(name) || !strings.Contains(text, "ontainers:") && path.Ext(name) != ".tpl" {
				continue
			}
			for _, m := range fieldName.FindAllStringSubmatch(text, -1) {
				e.keys = list.AppendNew(e.keys, m[1])
			}
			for _, m := range valuesPath.FindAllStringSubmatch(text, -1) {
				e.paths = list.AppendNew(e.paths, m[1][1:])
			}
		}
	}
	return e.keys, e.paths
}

// ownKeys finds the missing keys that are named for the setting.
func (s search) ownKeys(n *yamlfile.Node) (tries []try) {
	for _, place := range s.missingKeys(n) {
		tries = append(tries, s.asKey(place, place.Key())...)
	}
	return tries
}

// extraKeys finds the missing keys that are named for any flags or variables.
func (s search) extraKeys(n *yamlfile.Node) (tries []try) {
	for _, place := range s.missingKeys(n) {
		if key := place.Key(); key != "command" && key != "entrypoint" {
			tries = append(tries, s.addAt(place, key)...)
		}
	}
	return tries
}

// missingKeys returns the places at a node that a chart's templates may read, and its values lack.
func (s search) missingKeys(n *yamlfile.Node) []*yamlfile.Node {
	if s.editor.server.deployment.Tool != render.Helm || isTemplate(s.file) ||
		s.kind != setFlag && s.kind != setVariable {
		return nil
	}
	var places []*yamlfile.Node
	keys, paths := s.editor.chartKeys()
	if n.Path() == "" {
		for _, path := range paths {
			places = append(places, n.Get(strings.Split(path, ".")...))
		}
	}
	if s.feedsServer(n) {
		parents := []*yamlfile.Node{n}
		for _, key := range list.Filter(keys, engineKey.MatchString) {
			parents = slices.Insert(parents, 0, n.Get(key))
		}
		for _, parent := range parents {
			for _, key := range keys {
				places = append(places, parent.Get(key))
			}
		}
	}
	return slices.DeleteFunc(places, (*yamlfile.Node).Exists)
}

// feedsServer reports whether a map has the server's model or one of its flags.
func (s search) feedsServer(n *yamlfile.Node) bool {
	c := s.editor.server
	return slices.ContainsFunc(n.Entries(), func(entry *yamlfile.Node) bool {
		text := entry.Text()
		return text != "" && (text == c.Server.Model || s.editor.now[fact{c.id(), "--" + dashed(entry.Key())}] == text)
	})
}

var capital = regexp.MustCompile(`[A-Z]+`)

// dashed turns maxNumSeqs into max-num-seqs.
func dashed(key string) string {
	return strings.ToLower(strings.ReplaceAll(capital.ReplaceAllString(key, "-$0"), "_", "-"))
}
