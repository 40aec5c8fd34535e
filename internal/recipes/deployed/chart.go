package deployed

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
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

// ownsTemplate reports whether a template is part of the team's own chart and
// makes the server. A chart that is given values from elsewhere is someone else's.
func (e *editor) ownsTemplate(name string) bool {
	d := e.server.deployment
	inside := func(file string) bool { return d.Folder == "." || strings.HasPrefix(file, d.Folder+"/") }
	data, _ := fs.ReadFile(d.tree, name) // it has been read before
	return strings.HasPrefix(name, path.Join(d.Folder, "templates")+"/") && regexp.MustCompile(`containers:|ConfigMap`).Match(data) &&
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
		under := list.Filter(strings.Split(path.Dir(name), "/"), func(part string) bool { return part != "charts" && part != "." })
		files = append(files, file{target, data, func(string, []byte) (source, error) { return openDefaults(chart[name], target, data, under) }})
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

// templates returns the text of the chart's templates that make containers, and of its helpers.
func (e *editor) templates() string {
	if d := e.server.deployment; e.templateText == "" {
		chart := render.ChartFiles(d.tree, d.Folder)
		for _, name := range slices.Sorted(maps.Keys(chart)) {
			if isTemplate(name) && (strings.Contains(string(chart[name]), "ontainers:") || path.Ext(name) == ".tpl") {
				e.templateText += string(chart[name])
			}
		}
	}
	return e.templateText
}

// known finds the keys that a chart's templates read and its values lack.
func (s search) known(n *yamlfile.Node) []try {
	if s.editor.server.deployment.Tool != render.Helm || isTemplate(s.file) || s.kind != setFlag && s.kind != setVariable {
		return nil
	}
	var places []*yamlfile.Node
	if n.Path() == "" {
		for _, m := range valuesPath.FindAllStringSubmatch(s.editor.templates(), -1) {
			places = append(places, n.Get(strings.Split(m[1][1:], ".")...))
		}
	}
	if s.feedsServer(n) {
		var keys []string
		for _, m := range fieldName.FindAllStringSubmatch(s.editor.templates(), -1) {
			keys = list.AppendNew(keys, m[1])
		}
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
	var own, extra []try
	for _, place := range places {
		if key := place.Key(); !place.Exists() {
			own = append(own, s.asKey(place, key)...)
			if key != "command" && key != "entrypoint" {
				extra = append(extra, s.addAt(place, key)...)
			}
		} else if strings.HasPrefix(key, "extra") {
			extra = slices.Insert(extra, 0, s.addAt(place, key)...)
		}
	}
	return append(own, extra...)
}

// feedsServer reports whether a map has the server's model or one of its flags.
func (s search) feedsServer(n *yamlfile.Node) bool {
	c := s.editor.server
	return slices.ContainsFunc(n.Entries(), func(entry *yamlfile.Node) bool {
		text := entry.Text()
		return text != "" && (text == c.Server.Model || s.editor.flagValues()[plain(entry.Key())] == text)
	})
}

// flagValues returns the server's flags by their plain names.
func (e *editor) flagValues() map[string]string {
	values := map[string]string{}
	for f, value := range e.now {
		if f.of == e.server.id() && strings.HasPrefix(f.name, "--") {
			values[plain(f.name)] = value
		}
	}
	return values
}
