package deployed

import (
	"bytes"
	"cmp"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// This file lists the edits that might make a step. A wrong one costs only a rendering.

// try is an edit of an opened source.
type try func() error

// finder returns the edits that a node invites.
type finder func(search, *yamlfile.Node) []try

// candidates yields edited files, the likeliest first: where the setting stands,
// then where its value does, then where it could be added.
func (e *editor) candidates(s step) iter.Seq[map[string][]byte] {
	return func(yield func(map[string][]byte) bool) {
		seen := map[string]bool{}
		var blunt []map[string][]byte // those that write a value in the place of a variable
		offer := func(name string, data []byte) bool {
			old, _ := fs.ReadFile(e.server.deployment.tree, name) // it has been read before
			if seen[name+string(data)] || bytes.Equal(old, data) {
				return true
			}
			seen[name+string(data)] = true
			if !s.removes() && bytes.Count(data, []byte("$")) < bytes.Count(old, []byte("$")) {
				blunt = append(blunt, map[string][]byte{name: data})
				return true
			}
			return yield(map[string][]byte{name: data})
		}
		each := func(files []file, find finder) bool {
			return !slices.ContainsFunc(files, func(f file) bool {
				return !e.offerEdits(f, search{step: s, editor: e, server: e.serverIn(f), file: f.name}, find, offer)
			})
		}
		own, templates := e.sources()
		defaults := e.defaults()
		files := slices.Concat(own, defaults)
		more := each(files, search.held) && e.offerAssignments(files, s, offer) && each(files, search.byValue) &&
			!slices.ContainsFunc(blunt, func(edit map[string][]byte) bool { return !yield(edit) }) &&
			each(templates, search.held) && each(files, search.ownKeys) && each(own, search.added) &&
			each(own, search.extraKeys) && each(defaults, search.added) && each(defaults, search.extraKeys) &&
			each(templates, search.added)
		if !more {
			return
		}
		if data, err := e.patchOverlay(s); err == nil && data != nil {
			offer(render.Kustomization(e.tree, e.server.deployment.Folder), data)
		}
	}
}

// file is a source that may be edited.
type file struct {
	name string
	data []byte
	open func(string, []byte) (source, error) // nil for one that is no YAML
}

// sources returns the deployment's files, the strongest first, and apart from them a chart's templates.
func (e *editor) sources() (files, templates []file) {
	d := e.server.deployment
	names := slices.Clone(d.Inputs)
	slices.Reverse(names)
	if c := e.server.Config; c != nil && c.File().Name() != d.renderedName() {
		names = append(names, c.File().Name())
	}
	if script := e.server.script.file; script != "" {
		names = append(names, script)
	}
	for _, name := range names {
		f := file{name: name}
		f.data, _ = fs.ReadFile(d.tree, name) // it has been read before
		switch {
		case e.isCommon(name), d.Tool == render.Helm && !slices.Contains(e.valuesFiles(), name) &&
			(!isTemplate(name) || !e.ownsTemplate(name)):
			continue
		case d.Tool == render.Helm && isTemplate(name):
			f.open = openTemplate
			templates = append(templates, f)
			continue
		case isYAML(name):
			f.open = openYAML
		case d.Tool == render.Shell || e.server.script.is(string(f.data)):
			f.open = openScript
		}
		files = append(files, f)
	}
	return files, templates
}

// serverIn returns the server as a file must be read.
func (e *editor) serverIn(f file) deploy.Server {
	s := e.server.Server
	switch d := e.server.deployment; {
	case d.Tool == render.Shell || e.server.script.is(string(f.data)):
		s.Dialect = deploy.Plain
	case d.Tool == render.Compose && f.open != nil:
		for _, name := range d.Inputs {
			if slices.Contains(d.EnvFiles, name) || path.Base(name) == ".env" {
				data, _ := fs.ReadFile(d.tree, name) // it has been read before
				s.DotEnv, _ = render.Variables(name, data, s.DotEnv)
			}
		}
	}
	return s
}

// offerEdits offers a file with each of the edits that find sees, and reports whether more are wanted.
func (e *editor) offerEdits(f file, s search, find finder, offer func(string, []byte) bool) bool {
	for i := 0; f.open != nil; i++ {
		opened, err := f.open(f.name, f.data)
		if err != nil {
			break
		}
		var tries []try
		for _, n := range s.ranked(opened.docs) {
			if tries = append(tries, find(s, n)...); len(tries) > i {
				break
			}
		}
		if i >= len(tries) {
			break
		}
		if tries[i]() != nil {
			continue
		}
		if data, err := opened.save(); err == nil && !offer(f.name, data) {
			return false
		}
	}
	return true
}

// offerAssignments is offerEdits for the NAME=value lines of files that are no YAML.
func (e *editor) offerAssignments(files []file, s step, offer func(string, []byte) bool) bool {
	for _, f := range list.Filter(files, func(f file) bool { return !isYAML(f.name) }) {
		for _, text := range reassign(s, string(f.data)) {
			if !offer(f.name, []byte(text)) {
				return false
			}
		}
	}
	return true
}

// search looks for the places of a step in one file.
type search struct {
	step
	editor *editor
	server deploy.Server
	file   string
}

// ranked returns the nodes of some documents, those of the server's own workload and its arguments first.
func (s search) ranked(docs []*yamlfile.Node) []*yamlfile.Node {
	c := s.editor.server
	var nodes []*yamlfile.Node
	rank := map[*yamlfile.Node]int{}
	for _, doc := range docs {
		other := doc.Get("metadata", "name").Exists() && !strings.Contains(c.Workload, doc.Get("metadata", "name").Text())
		for n := range render.Nodes(doc) {
			nodes = append(nodes, n)
			if other || strings.HasPrefix(n.Path(), "services.") && c.deployment.isProject() &&
				!strings.HasPrefix(n.Path()+".", c.node.Path()+".") {
				rank[n] += 2
			}
			if n.Key() == "entrypoint" || n.Key() == "command" && s.server.Dialect != deploy.Compose {
				rank[n]++
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b *yamlfile.Node) int { return cmp.Compare(rank[a], rank[b]) })
	return nodes
}

var (
	flagsKey     = regexp.MustCompile(`(?i)(args|arguments|flags|options|command|entrypoint)$`)
	variablesKey = regexp.MustCompile(`(?i)(envs?|env_?vars|environment|environment_?variables)$`)
	notLetter    = regexp.MustCompile(`[^a-z0-9]`)
)

// plain returns a name without its case and punctuation, so that maxNumSeqs is max-num-seqs.
func plain(name string) string { return notLetter.ReplaceAllString(strings.ToLower(name), "") }

// role returns the key that says what a node is: its own or, in a JSON patch, that of its path.
func role(n *yamlfile.Node) string {
	if n.Key() == "value" && n.Parent().Get("op").Exists() {
		return path.Base(n.Parent().Get("path").Text())
	}
	if n.Key() == "value" && n.Parent().Get("name").Text() == additionalFlags {
		return additionalFlags
	}
	return n.Key()
}

// isConfig reports whether a node is the top of the server's configuration file.
func (s search) isConfig(n *yamlfile.Node) bool {
	config := s.editor.server.Config
	return config != nil && n.Path() == "" && n.JSON() == config.JSON()
}

// isScript reports whether a node is the server's start script, as a ConfigMap holds it.
func (s search) isScript(n *yamlfile.Node) bool {
	return n.Key() != "" && s.editor.server.script.is(n.Text())
}

func (s search) script(n *yamlfile.Node) deploy.Command {
	server := s.server
	server.Dialect = deploy.Plain
	return server.Script(n)
}

// names reports whether a key stands for the step's setting.
func (s search) names(key string) bool {
	if s.isVariable() {
		return key == s.name
	}
	return s.isFlag() && key != "" && (plain(key) == plain(s.name) || plain(key) == plain(s.server.Canonical(s.name)) ||
		s.server.Canonical(key) == s.server.Canonical(s.name))
}

// held finds the places that hold the setting under its name.
func (s search) held(n *yamlfile.Node) []try {
	var tries []try
	place := s.server.Flags(n)
	if s.isConfig(n) {
		place = s.server.Config(n)
	} else if s.isScript(n) {
		place = s.script(n)
	}
	holdsFlags := s.isConfig(n) || s.isScript(n) || n.Kind() > yamlfile.Null && flagsKey.MatchString(role(n)) ||
		strings.HasPrefix(n.Text(), "-") && n.Key() != ""
	switch {
	case s.kind == setImage:
		return s.images(n)
	case s.isFlag() && holdsFlags && (s.server.Holds(place, s.name) || s.server.HoldsJSON(place, s.name) ||
		s.server.Holds(place, deploy.Opposite(s.name))):
		tries = append(tries, func() error { return s.applyTo(s.server, place) })
		if n.Parent().Get("op").Exists() && s.removes() {
			tries = append(tries, n.Parent().Delete)
		}
	case s.isVariable() && (variablesKey.MatchString(role(n)) || n.Key() == "literals") &&
		s.server.Environment(n).Has(s.name):
		tries = append(tries, func() error { return s.applyToVariables(s.server.Environment(n)) })
	case s.isVariable() && n.Key() == "value" && n.Parent().Get("name").Text() == s.name && !s.removes():
		tries = append(tries, func() error { return n.Set(yamlfile.String(s.server.Dialect.Escape(s.value))) })
	}
	return append(tries, s.asKey(n, n.Key())...)
}

// asKey returns the edits of a place whose key may stand for the setting.
func (s search) asKey(n *yamlfile.Node, key string) []try {
	set := func(value string) try { return func() error { return n.Set(s.valueFor(n, value)) } }
	switch {
	case s.kind == renameFlag:
	case s.names(key) && s.removes() && s.old == tuner.On:
		return []try{set(tuner.Off), n.Delete}
	case s.names(key) && s.removes():
		return []try{n.Delete}
	case s.names(key):
		return []try{set(s.value)}
	case s.kind == setFlag && s.value == tuner.On && key != "" && plain(key) == plain(deploy.Opposite(s.name)):
		return []try{set(tuner.Off)}
	}
	return nil
}

// valueFor spells a value as the place holds it now.
func (s search) valueFor(n *yamlfile.Node, value string) yamlfile.Value {
	if n.Kind() == yamlfile.Scalar && n.IsString() || s.isVariable() {
		return yamlfile.String(value)
	}
	return yamlfile.Auto(value)
}

// images finds the places that hold the image, whole or in parts.
func (s search) images(n *yamlfile.Node) []try {
	old, next := imageref.Parse(s.old), imageref.Parse(s.value)
	if n.Parent().Key() == "images" && n.Get("name").Exists() &&
		cmp.Or(n.Get("newName").Text(), n.Get("name").Text()) == old.Repository {
		return []try{func() error { return setImageEntry(n, next) }}
	}
	if key := strings.ToLower(n.Key()); !strings.HasSuffix(key, "image") && key != "repository" {
		return nil
	}
	var tries []try
	image := s.server.Image(n)
	now, _ := image.Get() // a chart may pick the tag
	for _, o := range s.editor.server.deployment.Containers {
		its := imageref.Parse(now)
		if want := s.editor.server.imageFor(o, s.value); want != "" && now != want && its.Repository != "" &&
			(now == o.Image || its.Tag == "" && its.Repository == imageref.Parse(o.Image).Repository) {
			tries = append(tries, func() error { return image.Set(want) })
		}
	}
	return tries
}

// setImageEntry makes an entry of a kustomization's images give a reference.
func setImageEntry(entry *yamlfile.Node, ref imageref.Ref) error {
	if ref.Repository == entry.Get("name").Text() && !entry.Get("newName").Exists() {
		ref.Repository = ""
	}
	for _, part := range [][2]string{{"newName", ref.Repository}, {"newTag", ref.Tag}, {"digest", ref.Digest}} {
		edit := func() error { return entry.Get(part[0]).Set(yamlfile.String(part[1])) }
		if part[1] == "" {
			edit = entry.Get(part[0]).Delete
		}
		if err := edit(); err != nil {
			return err
		}
	}
	return nil
}

// replace returns a text that is the step's old value, or its image's tag, with the new one.
func (s step) replace(text string) (string, bool) {
	old, next := imageref.Parse(s.old), imageref.Parse(s.value)
	switch {
	case s.old == "" || s.removes() || s.kind == renameFlag:
	case text == s.old:
		return s.value, true
	case s.kind == setImage && text != "" && text == old.Tag && old.Repository == next.Repository:
		return strings.TrimPrefix(s.value, next.Repository+":"), true
	}
	return "", false
}

// byValue finds the places that have the setting's value, under any name.
func (s search) byValue(n *yamlfile.Node) []try {
	if n.Kind() != yamlfile.Scalar {
		if s.kind == unsetFlag {
			return s.operations(n)
		}
		return nil
	}
	if !s.mayHold(n) || n.Parent().Get("op").Text() == "test" {
		return nil
	}
	if value, ok := s.replace(n.Text()); ok {
		return []try{func() error { return n.Set(s.valueFor(n, value)) }}
	}
	if s.kind == unsetFlag && s.old == tuner.On && n.Text() == tuner.On && isKin(n.Key(), s.name) {
		return []try{func() error { return n.Set(yamlfile.Auto(tuner.Off)) }}
	}
	var tries []try
	for _, text := range reassign(s.step, n.Text()) {
		tries = append(tries, func() error { return replaceText(n, text) })
	}
	return tries
}

// isKin reports whether a key has one of the longer words of a flag in it.
func isKin(key, flag string) bool {
	return slices.ContainsFunc(strings.Split(flag, "-"), func(word string) bool {
		return len(word) > 3 && word != "enable" && strings.Contains(plain(key), word)
	})
}

// operations finds, in a JSON patch, the two that add a flag and its value.
func (s search) operations(n *yamlfile.Node) []try {
	items := n.Items()
	for i := 1; i < len(items); i++ {
		if s.names(strings.TrimLeft(items[i-1].Get("value").Text(), "-")) && items[i].Get("value").Text() == s.old {
			return []try{func() error { return cmp.Or(items[i].Delete(), items[i-1].Delete()) }}
		}
	}
	return nil
}

// added finds the places that could take a setting which they do not have.
func (s search) added(n *yamlfile.Node) []try {
	if s.isConfig(n) && s.kind == setFlag {
		return []try{func() error { return s.applyTo(s.server, s.server.Config(n)) }}
	}
	if s.isScript(n) && s.kind == setFlag {
		return []try{func() error { return s.applyTo(s.server, s.script(n)) }}
	}
	if n.Key() == "" && n.Parent().Key() == "containers" || n.Key() == "mainContainer" ||
		n.Path() == "spec.predictor.model" {
		return s.addTo(n, "args", "env")
	}
	if n.Parent().Path() == "services" && s.server.Dialect == deploy.Compose {
		return s.addTo(n, "command", "environment")
	}
	return s.addAt(n, role(n))
}

// addTo adds to a container, under keys that it may lack.
func (s search) addTo(container *yamlfile.Node, flags, variables string) []try {
	elsewhere := container.Get("command").Exists() || s.server.Environment(container.Get(variables)).Has(additionalFlags)
	if s.kind == setFlag && !container.Get(flags).Exists() && elsewhere {
		return nil
	}
	return slices.Concat(s.addAt(container.Get(flags), flags), s.addAt(container.Get(variables), variables))
}

func (s search) addAt(n *yamlfile.Node, key string) []try {
	switch {
	case s.kind == setFlag && flagsKey.MatchString(key) &&
		(s.editor.server.Config == nil || !s.server.BelongsInConfig(s.name)):
		return []try{func() error { return s.applyTo(s.server, s.server.Flags(n)) }}
	case s.kind == setVariable && variablesKey.MatchString(key):
		return []try{func() error { return s.applyToVariables(s.server.Environment(n)) }}
	}
	return nil
}
