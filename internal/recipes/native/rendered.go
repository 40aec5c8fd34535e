package native

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/deployed"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// This file joins a recipe to a source that is rendered.

// renderSource finds the server in what a source's own tools make of it.
func (rd *reader) renderSource(s source, top *yamlfile.Node) (*deployment, error) {
	at := top.Field("source")
	spec, err := rd.specify(s, top)
	if err != nil {
		return nil, err
	}
	c, err := rd.container(spec, s.Workload, s.Container, at)
	if err != nil {
		return nil, err
	}
	d := deploymentOf(c)
	for key, part := range map[string]*yamlfile.Node{"image": d.image, "args": d.args} {
		if own := top.Field(key); filled(own) && part != nil {
			return nil, own.Errorf("the source takes its place; remove one of the two")
		}
	}
	return d, nil
}

func deploymentOf(c *deployed.Container) *deployment {
	d := &deployment{container: c, file: c.Doc.File(), server: c.Server, args: c.Doc.Get("args"), env: c.Doc.Get("env")}
	if c.Image != "" {
		d.image = c.Doc.Get("image")
	}
	return d
}

func (rd *reader) render(spec render.Source) (*deployed.Deployment, error) {
	key := fmt.Sprintf("%q", spec)
	if rd.deployments[key] == nil {
		d, err := deployed.Read(rd.tree, spec)
		if err != nil {
			return nil, err
		}
		rd.deployments[key] = d
	}
	return rd.deployments[key], nil
}

func (rd *reader) container(spec render.Source, workload, name string, at *yamlfile.Node) (*deployed.Container, error) {
	d, err := rd.render(spec)
	if err != nil {
		return nil, err
	}
	c, err := d.Pick(workload, name)
	if err != nil {
		return nil, at.Errorf("%v", err)
	}
	return c, nil
}

// specify says which tool renders a source, and from which files.
func (rd *reader) specify(s source, top *yamlfile.Node) (render.Source, error) {
	at := top.Field("source")
	spec := render.Source{Release: s.Release, Namespace: s.Namespace}
	for _, part := range []struct {
		key   string
		names []string
		found *[]string
	}{{"file", []string{s.File}, &spec.Files}, {"with", s.With, &spec.Files}, {"values", s.Values, &spec.Files},
		{"env_files", s.EnvFiles, &spec.EnvFiles}} {
		for _, name := range part.names {
			if name == "" {
				continue
			}
			name, err := rd.find(cleanPath(name), top.File().Name())
			if err != nil {
				return spec, at.Field(part.key).Errorf("%v", err)
			}
			*part.found = append(*part.found, name)
		}
	}
	switch {
	case s.Chart != "":
		spec.Tool, spec.Folder = render.Helm, folderOf(s.Chart, render.ChartFile)
	case s.Kustomize != "":
		spec.Tool, spec.Folder = render.Kustomize, folderOf(s.Kustomize, "kustomization.")
	case path.Ext(spec.Files[0]) == ".sh":
		spec.Tool = render.Shell
	default:
		file, err := rd.file(spec.Files[0])
		if err != nil {
			return spec, err
		}
		if spec.Tool = deployed.ToolOf(file); spec.Tool == "" {
			return spec, at.Field("file").Errorf("%s is no Compose file or manifest; for Helm, write chart: FOLDER and values: FILE, and for Kustomize, kustomize: FOLDER", file.Name())
		}
	}
	return spec, nil
}

// folderOf forgives the path of a folder's defining file.
func folderOf(name, file string) string {
	if name = cleanPath(name); strings.HasPrefix(path.Base(name), file) {
		return path.Dir(name)
	}
	return name
}

// throughCompose renders a source of paths into a Compose service, where more than that service decides its server.
func (rd *reader) throughCompose(d *deployment, at *yamlfile.Node) (*deployment, error) {
	if d.server.Dialect != deploy.Compose || d.args == nil || d.fields != nil ||
		d.args.Parent().Parent().Path() != "services" {
		return d, nil
	}
	service, name := d.args.Parent(), d.file.Name()
	overridden := render.Override(rd.tree, name) != ""
	inEntry, _ := d.server.Command(service.Get("entrypoint")).List() // what cannot be read adds none
	if !overridden && !service.Get("extends").Exists() && (len(inEntry) == 0 || d.args.Key() != "command") {
		return d, nil
	}
	c, err := rd.container(render.Source{Tool: render.Compose, Files: []string{name}}, service.Key(), "", at)
	if err != nil {
		return nil, err
	}
	rendered := deploymentOf(c)
	if d.image == nil {
		rendered.image = nil
	}
	return rendered, nil
}

// container returns the rendered container that the recipe stands for, or nil.
func (r *recipe) container() *deployed.Container {
	if r.deployment == nil {
		return nil
	}
	return r.deployment.container
}

// adopt takes from the container what the recipe does not say itself.
func (r *recipe) adopt(c *deployed.Container) {
	if !r.top.Field("gpus").Exists() {
		r.GPUs = min(max(c.GPUs, 1), maxGPUs)
	}
	if r.GPUs == c.GPUs {
		r.summary.Replicas = c.Replicas()
	}
	r.summary.TagOnly = !c.TakesDigest()
	r.Engine = cmp.Or(r.Engine, engine(c.Server.Engine))
	r.Hardware = cmp.Or(r.Hardware, c.Hardware())
	if strings.TrimSpace(r.Serve+r.Script) == "" {
		r.asDeployed = true
		r.Serve, r.loadsModel = c.Serve()
	}
}

// refuseStandIn keeps a recipe from running where a launch would not be the server that it describes.
// A script, or a serve that starts something other than an engine, is trusted to start all of it.
func (r *recipe) refuseStandIn() {
	started, _ := r.serve().Program()
	if !r.asDeployed && started == "" || len(r.summary.Points) == 0 {
		return
	}
	reason := deployed.StandIn(r.summary.Engine, r.serve().Launcher(), r.summary.At(r.summary.Points[0].ID()))
	if c := r.container(); c != nil {
		reason = c.StandIn()
		if c.Uncounted() && !r.top.Field("gpus").Exists() {
			reason = cmp.Or(reason, "it spreads over all the GPUs of its host; say how many that is, as in gpus: 2")
		}
		if r.asDeployed {
			reason = cmp.Or(reason, c.Unlaunchable())
		}
	}
	if reason != "" {
		r.warn(cmp.Or(existing(r.top.Field("source")), r.top.Field("serve")).Errorf("%s", reason))
	}
}

func existing(n *yamlfile.Node) *yamlfile.Node {
	if n.Exists() {
		return n
	}
	return nil
}

// asDeployedAt fits a launch to the line that the container gave. Its script keeps its own flags and
// variables, and a file of the repository goes by its path there, which holds on a host too.
func (r *recipe) asDeployedAt(l layer) layer {
	c := r.container()
	script := c.Command().Start().Script
	inScript := func(n *yamlfile.Node) bool { return n.File() == c.Doc.File() && n.Path() == script }
	l.flags = slices.DeleteFunc(l.flags, func(f deploy.Flag) bool { return inScript(f.Node) })
	l.variables = slices.DeleteFunc(l.variables, func(v deploy.Variable) bool {
		return inScript(v.Node) && !deploy.IsSecret(v.Name, v.Value) // the log must still hide those
	})
	for i, f := range l.flags {
		if name, ok := c.InRepository(f.Value()); ok && path.IsAbs(f.Value()) && !c.HasWorkingDir() {
			l.flags[i].Values = []string{name}
		}
	}
	return l
}

// editRendered makes a change in the sources of the recipe's container, but for
// an image or a variable that the recipe has itself.
func (rd *reader) editRendered(r *recipe, change tuner.Change) error {
	if change.Image != "" && r.deployment.image == nil && r.top.Field("image").Exists() {
		if err := r.image().Set(change.Image); err != nil {
			return err
		}
		change.Image = ""
	}
	own := r.server.Environment(r.top.Field("env"))
	change.Env = maps.Clone(change.Env)
	for _, name := range slices.Sorted(maps.Keys(change.Env)) {
		if own.Has(name) {
			if err := own.Set(name, change.Env[name]); err != nil {
				return err
			}
			delete(change.Env, name)
		}
	}
	for _, name := range change.UnsetEnv {
		if err := own.Unset(name); err != nil {
			return err
		}
	}
	change.Set = maps.Clone(change.Set)
	for name, value := range change.Set {
		if change.Set[name] = normal(value); !deploy.IsFlagName(name) {
			return notAFlag(name)
		}
	}
	for _, old := range slices.Sorted(maps.Keys(change.Rename)) {
		if err := r.server.Flags(r.top.Field("tune")).Rename(old, change.Rename[old]); err != nil {
			return err
		}
	}
	files, err := r.container().Edit(deployed.Request{Change: change, Mean: r.after, Shared: r.Source.Shared,
		Together: rd.together})
	for name, data := range files {
		rd.edited[name] = data
		delete(rd.files, name)
	}
	return err
}
