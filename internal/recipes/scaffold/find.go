package scaffold

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/deployed"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// The limits on a search of the tree.
const (
	maxEntries = 200_000
	maxDrafts  = 200
	maxNotes   = 50 // on what was passed over
	maxScript  = 128 << 10
)

// looksLikeServer matches an engine's image, the command that starts one, or an object that stands for one.
var looksLikeServer = regexp.MustCompile(`(?im)^[^#\n]*((image|repository|newName)"?:.*` +
	`(vllm|sglang|llama.?cpp|tensorrt-llm|llm-d)|` +
	`\b(vllm|sglang)\W+serve\b|vllm\.entrypoints|sglang\.launch_server|` +
	`trtllm-serve|llama-server[\s,"']+-|(command|entrypoint)"?:.*llama-server|` +
	`dynamo\.(vllm|sglang|trtllm)|` +
	`kind: *(LLMInferenceService|VLLMRuntime|DynamoGraphDeployment)\b|ray\.serve\.llm|` +
	`runtime:.*(huggingface|vllm)|modelFormat:\s*\{?name: *(huggingface|vllm)|` +
	`\b(modelURL|modelArtifacts|engine_kwargs):|resourceProfile:)`)

// survey is a search of a tree for servers.
type survey struct {
	tree             fs.FS
	charts, overlays []string
	files            map[string]*yamlfile.File // the YAML outside templates
	suspects         []string                  // the files that look like a server's
	reasons          map[string]string         // by file, why it could not be read
	settled          map[string]bool           // the files that a draft or a note accounts for

	drafts []draft
	notes  []string
}

// fromDeployments drafts a recipe for each server that the tree deploys. The notes say what it passed over.
func fromDeployments(tree fs.FS) (drafts []draft, notes []string) {
	s := &survey{tree: tree, files: map[string]*yamlfile.File{}, reasons: map[string]string{}, settled: map[string]bool{}}
	s.walk()
	s.findOverlays()
	s.findCharts()
	s.findProjects()
	s.findManifests()
	s.findScripts()
	for _, name := range s.suspects {
		if !s.settled[name] {
			s.passOver(s.reason(name))
		}
	}
	if more := len(s.notes) - maxNotes; more > 0 {
		s.notes = append(s.notes[:maxNotes], fmt.Sprintf("passed over %d more", more))
	}
	taken := map[tuner.Key]int{}
	for _, d := range s.drafts {
		taken[d.key]++
	}
	named := slices.Clone(s.drafts)
	for i, d := range named {
		if taken[d.key] > 1 {
			place := path.Base(d.place)
			if slices.ContainsFunc(named, func(o draft) bool {
				return o.key == d.key && o.place != d.place && path.Base(o.place) == place
			}) {
				place = path.Base(path.Dir(d.place)) + "-" + place
			}
			s.drafts[i].key = key(string(d.key) + "-" + place)
		}
	}
	clear(taken)
	for i, d := range s.drafts {
		if taken[d.key]++; taken[d.key] > 1 {
			s.drafts[i].key += tuner.Key("_" + strconv.Itoa(taken[d.key]))
		}
	}
	return s.drafts, s.notes
}

func (s *survey) passOver(reason string) { s.notes = list.AppendNew(s.notes, "passed over "+reason) }

func (s *survey) walk() {
	entries := 0
	// What cannot be read is somebody else's file.
	_ = fs.WalkDir(s.tree, ".", func(name string, entry fs.DirEntry, _ error) error {
		switch entries++; {
		case entries > maxEntries:
			return fs.SkipAll
		case entry == nil || name == ".":
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains(deployed.Undeployed, entry.Name())):
			return fs.SkipDir
		case entry.Type().IsRegular():
			s.look(name)
		}
		return nil
	})
}

func (s *survey) look(name string) {
	base, folder, ext := path.Base(name), path.Dir(name), strings.ToLower(path.Ext(name))
	isYAML := ext == ".yaml" || ext == ".yml"
	switch {
	case base == render.ChartFile:
		s.charts = append(s.charts, folder)
		return
	case ext == ".tgz":
		s.charts = append(s.charts, name)
		return
	case strings.HasPrefix(strings.ToLower(base), "kustomization") && name == render.Kustomization(s.tree, folder):
		s.overlays = append(s.overlays, folder)
	case !isYAML && !slices.Contains([]string{".sh", ".service", ".container", ".gotmpl", ".tf", ".nomad"}, ext):
		return
	}
	if info, err := fs.Stat(s.tree, name); err != nil || info.Size() > yamlfile.MaxSize {
		return
	}
	data, _ := fs.ReadFile(s.tree, name)
	file, err := yamlfile.Parse(name, data)
	isRecipe := err == nil && file.Root().Get("workloads").Exists()
	if looksLikeServer.Match(data) && !isRecipe {
		s.suspects = append(s.suspects, name)
	}
	if isYAML && err == nil {
		s.files[name] = file
	} else if isYAML {
		s.reasons[name] = err.Error()
	}
}

func (s *survey) isSuspect(name string) bool { return slices.Contains(s.suspects, name) }

// named returns the YAML files that no draft or note accounts for yet, and that a tool deploys as they are.
func (s *survey) named(tool render.Tool) []string {
	return list.Filter(slices.Sorted(maps.Keys(s.files)), func(name string) bool {
		return !s.settled[name] && deployed.ToolOf(s.files[name]) == tool
	})
}

// add drafts the servers of a source, and reports whether it has any.
func (s *survey) add(source render.Source) bool {
	if len(s.drafts) >= maxDrafts {
		s.passOver(fmt.Sprintf("all servers after the first %d; write their recipes like the others", maxDrafts))
		s.settled[source.Name()] = true
		return true
	}
	d, err := deployed.Read(s.tree, source)
	if err != nil {
		s.reasons[source.Name()] = err.Error()
		return false
	}
	servers := d.Servers()
	for _, c := range servers {
		s.drafts = append(s.drafts, draftOf(c, len(servers) > 1))
	}
	if len(servers) > 0 {
		s.settle(d.Inputs...)
		for _, c := range servers {
			s.settle(c.ScriptFile())
		}
	} else if source.Tool == render.Helm || source.Tool == render.Kustomize {
		s.reasons[source.Name()] = source.Name() + ": " + noServer(d.Text)
	}
	return len(servers) > 0
}

func (s *survey) settle(names ...string) {
	for _, name := range names {
		s.settled[name] = true
	}
}

// explain notes why a source gave no server, once for all of its files, if any of them looks like one's.
func (s *survey) explain(source render.Source, files []string) {
	if slices.ContainsFunc(files, s.isSuspect) {
		s.passOver(s.reason(source.Name()))
	}
	s.settle(files...)
}

// findOverlays drafts those that no other is built on.
func (s *survey) findOverlays() {
	inputs := map[string][]string{}
	used := map[string]bool{}
	for _, folder := range s.overlays {
		inputs[folder] = render.OverlayInputs(s.tree, folder)
		for _, name := range inputs[folder] {
			used[name] = used[name] || name != render.Kustomization(s.tree, folder)
		}
	}
	for _, folder := range s.overlays {
		name := render.Kustomization(s.tree, folder)
		isComponent := s.files[name] != nil && s.files[name].Root().Get("kind").Text() == "Component"
		source := render.Source{Tool: render.Kustomize, Folder: folder}
		if !used[name] && !isComponent && slices.ContainsFunc(inputs[folder], s.isSuspect) && !s.add(source) {
			s.explain(source, inputs[folder])
		}
	}
}

// findCharts drafts each chart with each values file that seems made for it, or else with none.
func (s *survey) findCharts() {
	within := func(name, chart string) bool { return chart == "." || strings.HasPrefix(name, chart+"/") }
	for _, chart := range s.charts {
		if slices.ContainsFunc(s.charts, func(outer string) bool { return within(chart, path.Join(outer, "charts")) }) {
			continue
		}
		source := render.Source{Tool: render.Helm, Folder: chart}
		contents := render.ChartFiles(s.tree, chart)
		isServer := slices.ContainsFunc(slices.Collect(maps.Values(contents)), looksLikeServer.Match)
		keys := deployed.KeysOf(contents)
		about, err := yamlfile.Parse(chart, contents[render.ChartFile])
		if err != nil || keys == nil {
			continue
		}
		source.Release = about.Root().Get("name").Text()
		var values []string
		for _, name := range s.named("") {
			foreign := !within(name, chart) && slices.ContainsFunc(s.charts,
				func(other string) bool { return within(name, other) })
			beside := path.Dir(name) == chart && strings.Contains(path.Base(name), "values")
			if (isServer || s.isSuspect(name)) && !s.isDefaults(name) && !foreign &&
				(beside || keys.Fit(s.files[name])) {
				values = append(values, name)
			}
		}
		found := false
		for _, source.Files = range layered(values) {
			found = s.add(source) || found
		}
		own := list.Filter(s.suspects, func(name string) bool {
			return within(name, path.Join(chart, "templates")) || within(name, path.Join(chart, "charts")) ||
				name == path.Join(chart, "values.yaml")
		})
		if source.Files = nil; !found && isServer && !s.add(source) {
			s.passOver(s.reason(chart))
		}
		s.settle(own...)
		for name := range s.files {
			s.settled[name] = s.settled[name] || within(name, path.Join(chart, "templates"))
		}
	}
}

var commonValues = regexp.MustCompile(`^(values|(values[-_.])?(common|base|shared|global)([-_.]values)?)\.ya?ml$`)

// layered lays each values file over those that, by their names, hold what is common to its folder.
func layered(values []string) (sets [][]string) {
	isCommon := func(name string) bool { return commonValues.MatchString(path.Base(name)) }
	underlies := func(common, name string) bool {
		folder := path.Dir(common)
		above := folder != path.Dir(name) && (folder == "." || strings.HasPrefix(name, folder+"/"))
		return isCommon(common) && (above || folder == path.Dir(name) && !isCommon(name))
	}
	for _, name := range values {
		if !slices.ContainsFunc(values, func(other string) bool { return underlies(name, other) }) {
			under := list.Filter(values, func(other string) bool { return underlies(other, name) })
			slices.SortStableFunc(under, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
			sets = append(sets, append(under, name))
		}
	}
	return sets
}

// isDefaults reports whether a file is some chart's own values.
func (s *survey) isDefaults(name string) bool {
	return path.Base(name) == "values.yaml" && slices.Contains(s.charts, path.Dir(name))
}

// findProjects drafts the Compose files that are not part of another. One that
// is not whole is laid over its folder's usual file.
func (s *survey) findProjects() {
	names := s.named(render.Compose)
	part := map[string]bool{}
	whole := map[string]bool{}
	for _, name := range names {
		rendering, _ := render.Render(s.tree,
			render.Source{Tool: render.Compose, Files: []string{name}}) // add reports the error
		for _, other := range rendering.Inputs {
			part[other] = part[other] || other != name && !usualProject.MatchString(path.Base(other))
		}
		whole[name] = !slices.ContainsFunc(s.files[name].Root().Get("services").Entries(),
			func(service *yamlfile.Node) bool {
				return !service.Get("image").Exists() && !service.Get("build").Exists() && !service.Get("extends").Exists()
			})
	}
	for _, name := range list.Filter(names, func(name string) bool { return !part[name] }) {
		files := []string{name}
		if base := slices.IndexFunc(names, func(other string) bool {
			return other != name && path.Dir(other) == path.Dir(name) && usualProject.MatchString(path.Base(other))
		}); base >= 0 && !whole[name] && !usualProject.MatchString(path.Base(name)) {
			files = []string{names[base], name}
		}
		s.add(render.Source{Tool: render.Compose, Files: files})
	}
}

var usualProject = regexp.MustCompile(`^(docker-)?compose\.ya?ml$`)

// findManifests drafts those that no overlay has, with the files beside them that hold what they refer to.
func (s *survey) findManifests() {
	all := s.named(render.Manifests)
	for _, name := range list.Filter(all, s.isSuspect) {
		data := string(s.files[name].Bytes())
		with := list.Filter(all, func(other string) bool {
			docs := s.files[other].Docs()
			return other != name && path.Dir(other) == path.Dir(name) &&
				!slices.ContainsFunc(docs, func(doc *yamlfile.Node) bool {
					return doc.Get("spec", "template").Exists() || doc.Get("spec", "predictor").Exists()
				}) && slices.ContainsFunc(docs, func(doc *yamlfile.Node) bool {
				kind := doc.Get("kind").Text()
				key := map[string]string{"ConfigMap": "name", "ServingRuntime": "runtime",
					"ClusterServingRuntime": "runtime"}[kind]
				mention := regexp.MustCompile(key + `: *["']?` + regexp.QuoteMeta(doc.Get("metadata", "name").Text()) +
					`["']?\s*($|[\n,}#])`)
				return (key == "name" && strings.Contains(data, "onfigMap") || key == "runtime") && mention.MatchString(data)
			})
		})
		if !s.settled[name] {
			s.add(render.Source{Tool: render.Manifests, Files: append([]string{name}, with...)})
		}
	}
}

// findScripts drafts the scripts that start a server, in a tree that deploys one in no other way.
func (s *survey) findScripts() {
	if len(s.drafts) > 0 {
		return
	}
	for _, name := range s.suspects {
		if data, _ := fs.ReadFile(s.tree, name); path.Ext(name) == ".sh" && len(data) <= maxScript &&
			!startsContainer.Match(data) {
			s.add(render.Source{Tool: render.Shell, Files: []string{name}})
		}
	}
}

var startsContainer = regexp.MustCompile(`\b(docker|podman|apptainer|singularity) +(run|exec)\b|\b(srun|kubectl|ssh)\b`)

// reason says why a file that looks like a server's gave no recipe, and what would.
func (s *survey) reason(name string) string {
	const paste = "give the line that starts the server to nightjar init, and carry each proven change over by hand"
	if known := s.reasons[name]; known != "" {
		return known
	}
	var kinds string
	file := s.files[name]
	if file != nil {
		for _, doc := range file.Docs() {
			kinds += " " + doc.Get("kind").Text()
		}
	}
	switch ext := path.Ext(name); {
	case ext == ".sh":
		return name + ": a script; if it alone starts the server on its host, write a recipe with source: {file: " + name +
			"}, or else " + paste
	case ext == ".service":
		return name + ": Nightjar does not edit a systemd unit; move its command into a script, which it does"
	case file != nil && file.Root().Get("applications").Exists():
	case strings.Contains(kinds, "HelmRelease") || strings.Contains(kinds, "Application"),
		file != nil && kinds == strings.Repeat(" ", len(kinds)) && deployed.ToolOf(file) == "", ext == ".gotmpl":
		return name + ": it is no Compose file or manifest; if it holds the values of a chart, " +
			"commit the chart, as helm pull fetches it, and a plain values file, and run init again"
	case file == nil && !slices.Contains(s.charts, name) && !slices.Contains(s.overlays, name):
		return name + ": Nightjar does not read this kind of file; " + paste
	}
	data, _ := fs.ReadFile(s.tree, name) // a folder has no text
	return name + ": " + noServer(data)
}

var (
	rayObject      = regexp.MustCompile(`kind: *Ray|ray\.serve\.llm|engine_kwargs:`)
	operatorObject = regexp.MustCompile(`kind: *(VLLMRuntime|Model|\w*InferenceService)\s`)
)

// noServer says why some objects show no server.
func noServer(objects []byte) string {
	switch {
	case rayObject.Match(objects):
		return "Ray starts the engine, with no command line of its own; write a recipe with a script that deploys it"
	case operatorObject.Match(objects):
		return "an operator makes the server's pod from it; write a recipe with a script that deploys it"
	}
	return "nothing that it deploys shows the command that starts an engine; " +
		"if a container does start one, write a recipe with serve, and name that container in its source"
}
