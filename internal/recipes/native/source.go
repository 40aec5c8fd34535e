package native

import (
	"cmp"
	"errors"
	"fmt"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deployed"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
)

// source points at the files that deploy the server. They are rendered, unless paths into one are given.
type source struct {
	File      string   `yaml:"file" doc:"A Compose file, a Kubernetes manifest or a start script. With paths, any YAML file."`
	With      []string `yaml:"with" doc:"More Compose files or manifests. Later ones win. By default, Compose's override file."`
	EnvFiles  []string `yaml:"env_files" doc:"Files of variables for Compose, in place of .env."`
	Kustomize string   `yaml:"kustomize" doc:"In place of file: an overlay's folder."`
	Chart     string   `yaml:"chart" doc:"In place of file: a Helm chart's folder or archive."`
	Values    []string `yaml:"values" doc:"The chart's values files. Later ones win."`
	Release   string   `yaml:"release" doc:"The name of the chart's release, from which its secrets and volumes may take theirs."`
	Namespace string   `yaml:"namespace" doc:"The namespace of the chart's release."`
	Workload  string   `yaml:"workload" doc:"Which server of several: a Compose service, or an object as Kind/name."`
	Container string   `yaml:"container" doc:"Which container of that object."`
	Shared    bool     `yaml:"shared" doc:"Let an edit reach other servers and overlays that take the setting from the same place."`

	Document string            `yaml:"document" doc:"For paths, which document of several: Kind/name, a name, or a number from 1."`
	Image    string            `yaml:"image" doc:"The path to the image, or to the map of its repository and tag."`
	Args     string            `yaml:"args" doc:"The path to the flags: a list, a string or a map."`
	Env      string            `yaml:"env" doc:"The path to the environment: a map or a list."`
	Fields   map[string]string `yaml:"fields" doc:"By flag, the path to a key that a chart turns into it. With not before the path, a switch that is given unless the key is true."`
}

func (s source) hasPaths() bool { return s.Image+s.Args+s.Env != "" || len(s.Fields) > 0 }

func (s source) Validate() error {
	named := len(list.Filter([]string{s.File, s.Chart, s.Kustomize}, func(name string) bool { return name != "" }))
	rendered := s.Chart+s.Kustomize+s.Workload+s.Container != "" || len(s.With)+len(s.EnvFiles) > 0
	switch {
	case named == 0:
		return input.FieldError{Key: "file", Problem: "it is missing; name the deployment's file, such as deploy/compose.yaml, or a chart or kustomize"}
	case named > 1:
		return errors.New("it has more than one of file, chart and kustomize; keep one")
	case s.Chart == "" && (len(s.Values) > 0 || s.Release+s.Namespace != ""):
		return input.FieldError{Key: "chart", Problem: "it is missing; values, release and namespace are a chart's"}
	case s.File == "" && len(s.With)+len(s.EnvFiles) > 0:
		return input.FieldError{Key: "file", Problem: "it is missing; with and env_files go with a file"}
	case s.hasPaths() && rendered:
		return errors.New("a source that is rendered needs no paths; remove image, args, env and fields")
	case !s.hasPaths() && s.Document != "":
		return input.FieldError{Key: "document", Problem: "it goes with paths; write workload in its place"}
	}
	return nil
}

// deployment is a source, found. A part that the source does not name is nil.
type deployment struct {
	container        *deployed.Container // nil for a source of paths
	file             *yamlfile.File
	document         int
	server           deploy.Server
	image, args, env *yamlfile.Node
	fields           []deploy.Field
}

// mayBeMissing are the keys that an edit may add to a deployment. Any other
// that is missing is taken for a slip.
var mayBeMissing = map[deploy.Dialect][]string{
	deploy.Compose:    {"command", "environment"},
	deploy.Kubernetes: {"args", "env", "extraArgs", "extraCmdArgs", "extraEnv", "extraEnvVars"},
}

func (rd *reader) locate(s source, top *yamlfile.Node) (*deployment, error) {
	if !s.hasPaths() {
		return rd.renderSource(s, top)
	}
	at := top.Field("source")
	for _, key := range []string{"image", "args"} {
		if own := top.Field(key); filled(own) && filled(at.Field(key)) {
			return nil, own.Errorf("source.%s takes its place; remove one of the two", key)
		}
	}
	name, err := rd.find(cleanPath(s.File), top.File().Name())
	if err != nil {
		return nil, at.Field("file").Errorf("%v", err)
	}
	file, err := rd.file(name)
	if err != nil {
		return nil, err
	}
	if len(file.Docs()) == 0 {
		return nil, at.Field("file").Errorf("%s is empty; name the file that deploys the server", name)
	}
	var found []*deployment
	var miss error
	for i, doc := range file.Docs() {
		if s.Document != "" && !slices.ContainsFunc(deploy.DocumentNames(doc, i), func(n string) bool { return strings.EqualFold(n, s.Document) }) {
			continue
		}
		d := &deployment{file: file, document: i, server: deploy.ServerOf(rd.tree, doc)}
		if err := d.resolve(s, doc, at); err == nil {
			found = append(found, d)
		} else if miss == nil || doc.Get("spec", "template").Exists() {
			miss = err
		}
	}
	switch {
	case len(found) > 1:
		names := deploy.DocumentNames(file.Docs()[found[0].document], found[0].document)
		return nil, at.Errorf("the paths fit %d documents of %s; pick one, as in document: %s", len(found), name, names[0])
	case len(found) == 0:
		return nil, cmp.Or(miss, at.Field("document").Errorf("%s has no such document; write Kind/name, or a number from 1", name))
	}
	return rd.throughCompose(found[0], at)
}

// files returns those that the deployment is made from, the strongest last.
func (d *deployment) files() []string {
	if d.container == nil {
		return []string{d.file.Name()}
	}
	return d.container.Deployment().Inputs
}

func filled(n *yamlfile.Node) bool { return n.Text() != "" || len(n.Entries())+len(n.Items()) > 0 }

func (d *deployment) resolve(s source, doc, at *yamlfile.Node) error {
	for _, part := range []struct {
		key, path string
		node      **yamlfile.Node
	}{{"image", s.Image, &d.image}, {"args", s.Args, &d.args}, {"env", s.Env, &d.env}} {
		if part.path == "" {
			continue
		}
		n, err := deploy.Locate(doc, part.path)
		if err == nil && !n.Exists() && (part.key == "image" || !slices.Contains(mayBeMissing[d.server.Dialect], n.Key())) {
			err = deploy.NotFound(n.Parent(), n.Key())
		}
		if err != nil {
			return at.Field(part.key).Errorf("in %s, %v", d.file.Name(), err)
		}
		*part.node = n
	}
	for _, entry := range at.Field("fields").Entries() {
		field := deploy.Field{Name: strings.TrimLeft(entry.Key(), "-")}
		path, negated := strings.CutPrefix(entry.Text(), "not ")
		if !deploy.IsFlagName(field.Name) || strings.TrimSpace(path) == "" {
			return entry.Errorf("this is not a flag and a path; write one such as max-model-len: vllmConfig.maxModelLen")
		}
		var err error
		if field.Node, err = deploy.Locate(doc, path); err != nil {
			return entry.Errorf("in %s, %v", d.file.Name(), err)
		}
		field.Negated = negated
		d.fields = append(d.fields, field)
	}
	return nil
}

// fields returns the flags that have keys of their own in a chart's values.
func (r *recipe) fields() deploy.Flags {
	if r.deployment == nil {
		return r.server.Fields(nil)
	}
	return r.deployed().Fields(r.deployment.fields)
}

// field returns the key that stands for a flag, or nil.
func (r *recipe) field(name string) *yamlfile.Node {
	if r.deployment != nil {
		for _, f := range r.deployment.fields {
			if r.server.Canonical(f.Name) == r.server.Canonical(name) {
				return f.Node
			}
		}
	}
	return nil
}

// scripted returns the variables that the deployment's own script sets.
func (r *recipe) scripted() []deploy.Variable {
	if d := r.deployment; d != nil && d.args != nil && d.args.Kind() != yamlfile.Mapping {
		return r.contained().Command(d.args).Variables()
	}
	return nil
}

// imagePlace names where a deployment holds the recipe's image; "" if none does.
func (r *recipe) imagePlace() string {
	if c := r.container(); c != nil && r.deployment.image != nil {
		return fmt.Sprint(c.Deployment().Source, c.Image)
	}
	if d := r.deployment; d != nil && d.image != nil {
		return fmt.Sprint(d.file.Name(), d.document, r.image().Nodes()[0].Path())
	}
	return ""
}

// contained returns the server with the variables that its container gets.
func (r *recipe) contained() deploy.Server {
	s := r.server
	s.Dialect, s.DotEnv = r.deployment.server.Dialect, r.deployment.server.DotEnv
	if c := r.container(); c != nil {
		s.Env = c.Server.Env
		return s
	}
	if r.deployment.env == nil {
		return s
	}
	variables, _ := s.Environment(r.deployment.env).List() // findSettings reports the error
	return s.With(variables)
}

// deployed returns the server as its deployment's file must be read.
func (r *recipe) deployed() deploy.Server { return r.contained().With(r.scripted()) }

func (r *recipe) image() deploy.Image {
	if d := r.deployment; d != nil && d.image != nil {
		return r.deployed().Image(d.image)
	}
	return r.server.Image(r.top.Field("image"))
}

// flags returns the flags that are appended to serve or given to the script.
func (r *recipe) flags() deploy.Flags {
	if d := r.deployment; d != nil && d.args != nil {
		return r.deployed().Flags(d.args)
	}
	return r.server.Flags(r.top.Field("args"))
}

// serve returns the flags that stand in the serve command itself.
func (r *recipe) serve() deploy.Command { return r.server.Script(r.top.Field("serve")) }

// environments returns the deployment's variables, if any, then the recipe's own.
func (r *recipe) environments() []deploy.Environment {
	own := r.server.Environment(r.top.Field("env"))
	if d := r.deployment; d != nil && d.env != nil {
		return []deploy.Environment{r.deployed().Environment(d.env), own}
	}
	return []deploy.Environment{own}
}
