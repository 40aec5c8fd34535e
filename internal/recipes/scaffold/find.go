package scaffold

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// The limits on a search of the tree.
const (
	maxEntries = 200_000
	maxDrafts  = 100
)

// A chart's templates and vendored charts are not what a team edits.
var skipped = []string{"node_modules", "vendor", "templates", "testdata", "site-packages"}

// fromDeployments drafts a recipe for each server in the tree's Compose files,
// Helm values and Kubernetes manifests.
func fromDeployments(tree fs.FS) []draft {
	var drafts []draft
	entries := 0
	// What cannot be read is somebody else's file.
	_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, _ error) error {
		switch entries++; {
		case entries > maxEntries || len(drafts) >= maxDrafts:
			return fs.SkipAll
		case entry == nil || name == ".":
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains(skipped, entry.Name())):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(path.Ext(name))):
			drafts = append(drafts, inFile(tree, name)...)
		}
		return nil
	})
	taken := map[tuner.Key]int{}
	for i, d := range drafts {
		if taken[d.key]++; taken[d.key] > 1 {
			drafts[i].key += tuner.Key("_" + strconv.Itoa(taken[d.key]))
		}
	}
	return drafts
}

// site is a document that may deploy servers.
type site struct {
	file     string
	document string // empty if the file has just the one
	server   deploy.Server
}

func inFile(tree fs.FS, name string) []draft {
	file, err := yamlfile.Read(tree, name)
	if err != nil {
		return nil
	}
	var drafts []draft
	for i, doc := range file.Docs() {
		s := site{file: name, server: deploy.ServerOf(tree, doc)}
		if len(file.Docs()) > 1 {
			s.document = deploy.DocumentNames(doc, i)[0]
		}
		drafts = append(drafts, s.search(doc, "")...)
	}
	return drafts
}

// search drafts the servers at or under a node, whose path is at.
func (s site) search(n *yamlfile.Node, at string) []draft {
	if d, ok := s.draft(n, at); ok {
		return []draft{d}
	}
	var drafts []draft
	for _, entry := range n.Entries() {
		if key := entry.Key(); !strings.HasPrefix(key, "x-") && key != "initContainers" {
			drafts = append(drafts, s.search(entry, join(at, key))...)
		}
	}
	for i, item := range n.Items() {
		drafts = append(drafts, s.search(item, fmt.Sprintf("%s[%s]", at, cmp.Or(item.Get("name").Text(), strconv.Itoa(i))))...)
	}
	return drafts
}

func join(at, key string) string { return strings.TrimPrefix(at+"."+key, ".") }

// part finds one of the keys in a map or one level down; failing that, it
// returns the place of fallback, or nil for none.
func part(n *yamlfile.Node, at string, fallback string, keys ...string) (*yamlfile.Node, string) {
	for _, key := range keys {
		if n.Get(key).Exists() {
			return n.Get(key), join(at, key)
		}
	}
	for _, entry := range n.Entries() {
		for _, key := range keys {
			if fallback == "" && entry.Get(key).Exists() {
				return entry.Get(key), join(join(at, entry.Key()), key)
			}
		}
	}
	if fallback == "" {
		return nil, ""
	}
	return n.Get(fallback), join(at, fallback)
}

// draft reads a map as a container or a chart's values, if it starts an engine.
func (s site) draft(n *yamlfile.Node, at string) (draft, bool) {
	imageKey := "image"
	if !n.Get(imageKey).Exists() {
		imageKey = "repository"
	}
	image, _ := s.server.Image(n.Get(imageKey)).Get() // the recipe will list what is wrong with it
	if image == "" || n.Get("serve").Exists() || n.Get("script").Exists() {
		return draft{}, false
	}
	usualArgs, usualEnv := "", ""
	switch {
	case s.server.Dialect == deploy.Compose:
		usualArgs, usualEnv = "command", "environment"
	case n.Parent().Key() == "containers":
		usualArgs, usualEnv = "args", "env"
	}
	args, argsPath := part(n, at, usualArgs, "args", "extraArgs", "command", "entrypoint")
	_, envPath := part(n, at, usualEnv, "environment", "env", "extraEnv", "extraEnvVars")
	found := s.read(n, args, image)
	if found.engine == "" {
		return draft{}, false
	}

	d := draft{}
	var first []yamlfile.Pair
	if stated := cmp.Or(n.Get("modelURL").Text(), n.Get("model").Text(), found.model); !s.tellsModel(args) && stated != "" {
		found.model, first = stated, append(first, text("model", stated))
	}
	if found.model == "" {
		d.notes = append(d.notes, s.file+" does not show the model; name it in the recipe's serve")
	}
	var source []yamlfile.Pair
	for _, p := range [][2]string{{"file", s.file}, {"document", s.document}, {"image", join(at, imageKey)}, {"args", argsPath}, {"env", envPath}} {
		if p[1] != "" {
			source = append(source, text(p[0], p[1]))
		}
	}
	d.key = key(found.model, n.Key(), n.Get("name").Text(), string(found.engine))
	d.text = found.recipe(first, yamlfile.Pair{Key: "source", Value: yamlfile.Map(source...)})
	return d, true
}

// tellsModel reports whether a recipe will find the model among these flags.
func (s site) tellsModel(args *yamlfile.Node) bool {
	return args != nil && deploy.ModelIn(s.server.Flags(args)) != ""
}

// read gathers what a container says of its server. Its program and model may
// stand under another key than its flags.
func (s site) read(n, args *yamlfile.Node, image string) server {
	found := server{image: image}
	for _, place := range []*yamlfile.Node{args, n.Get("command"), n.Get("entrypoint")} {
		if place == nil || !place.Exists() {
			continue
		}
		flags := s.server.Flags(place)
		listed, _ := flags.List()
		found.flags, found.model = append(listed, found.flags...), cmp.Or(found.model, deploy.ModelIn(flags))
		if command, ok := flags.(deploy.Command); ok && found.engine == "" {
			if found.engine, _ = command.Program(); found.engine != "" {
				found.launcher = command.Launcher()
			}
		}
	}
	found.engine = cmp.Or(found.engine, deploy.EngineOfImage(image))
	limits := n.Get("resources", "limits")
	found.gpus, _ = strconv.Atoi(cmp.Or(limits.Get("nvidia.com/gpu").Text(), limits.Get("amd.com/gpu").Text(), n.Get("requestGPU").Text()))
	return found
}
