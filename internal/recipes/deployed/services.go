package deployed

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
)

// addServices adds the services of a Compose project.
func (d *Deployment) addServices(project *yamlfile.Node) {
	for _, n := range project.Get("services").Entries() {
		c := &Container{
			Workload: n.Key(), IsServer: true, Server: deploy.Server{Dialect: deploy.Compose}, Image: n.Get("image").Text(),
			deployment: d, object: n, node: n, resources: n, workingDir: n.Get("working_dir").Text(),
			entry: itemTexts(n.Get("entrypoint")), args: itemTexts(n.Get("command")),
		}
		for _, entry := range n.Get("environment").Entries() {
			v := variable{Name: entry.Key()}
			if entry.Kind() == yamlfile.Scalar {
				v.Value = new(entry.Text())
			}
			c.env = append(c.env, v)
		}
		for _, volume := range n.Get("volumes").Items() {
			c.addVolume(volume.Get("source").Text(), volume.Get("target").Text(), volume.Get("read_only").Text() == "true")
		}
		for _, use := range n.Get("configs").Items() {
			c.addConfig(use, project.Get("configs", use.Get("source").Text()))
		}
		c.countDevices()
		d.Containers = append(d.Containers, c)
	}
}

// DecidingVariables returns the .env of a Compose service if, without it, the service would start as another server.
func (c *Container) DecidingVariables() string {
	source := c.deployment.Source
	name := path.Join(path.Dir(source.Name()), ".env")
	if !slices.Contains(c.deployment.Inputs, name) {
		return ""
	}
	source.EnvFiles = []string{}
	without, err := Read(c.deployment.tree, source)
	if err != nil {
		return name
	}
	o, err := without.Pick(c.Workload, "")
	if err != nil || o.Image != c.Image || o.Server.Model != c.Server.Model {
		return name
	}
	differ := func(own, other map[string]string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(own)), func(key string) bool {
			return own[key] != other[key] && other[key] != fromOutside && !deploy.IsSecret(key, own[key]) &&
				!deploy.IsListenerFlag(key)
		})
	}
	if own, other := c.settings(), o.settings(); differ(own.Args, other.Args) || differ(own.Env, other.Env) {
		return name
	}
	return ""
}

func (c *Container) addVolume(source, target string, readOnly bool) {
	m := Mount{Target: path.Clean(target), ReadOnly: readOnly}
	switch {
	case source == "":
		return
	case strings.ContainsAny(source[:1], "/~$"):
		m.Host = source
	case source[0] == '.' && holdsFiles(c.deployment.tree, path.Clean(source)):
		m.Path, m.ReadOnly = path.Clean(source), true
	default:
		c.Outside = append(c.Outside, "the volume at "+target)
		return
	}
	c.Mounts = append(c.Mounts, m)
}

// holdsFiles reports whether a path is a file, or a folder that is more than a place kept for a cache or for weights.
func holdsFiles(tree fs.FS, name string) bool {
	found := false
	_ = fs.WalkDir(tree, name, func(at string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (at == name || entry.Name()[0] != '.' && path.Ext(at) != ".md") {
			found = true
			return fs.SkipAll
		}
		return err
	})
	return found
}

func (c *Container) addConfig(use, config *yamlfile.Node) {
	target := use.Get("target").Text()
	if target == "" {
		target = "/" + use.Get("source").Text()
	}
	if content := config.Get("content"); content.Exists() {
		c.Mounts = append(c.Mounts, Mount{Target: target, Content: strings.ReplaceAll(content.Text(), "$$", "$"),
			ReadOnly: true, value: content})
	} else {
		c.addVolume(config.Get("file").Text(), target, true)
	}
}

func (c *Container) countDevices() {
	requests := append(c.node.Get("deploy", "resources", "reservations", "devices").Items(),
		c.node.Get("gpus").Items()...)
	for _, request := range requests {
		count, _ := strconv.Atoi(request.Get("count").Text())
		for _, id := range itemTexts(request.Get("device_ids")) {
			count += len(strings.Split(id, ","))
		}
		c.GPUs += max(count, 0)
		c.AllGPUs = c.AllGPUs || count < 1
	}
	visible := c.node.Get("environment", "NVIDIA_VISIBLE_DEVICES").Text()
	if c.GPUs == 0 && visible != "" && !strings.ContainsAny(visible, "$lnv") { // all, none or void
		c.GPUs, c.AllGPUs = len(strings.Split(visible, ",")), false
	}
}
