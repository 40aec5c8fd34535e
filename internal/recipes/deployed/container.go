package deployed

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/shellword"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// Container is a Compose service, or a container of a Kubernetes object.
type Container struct {
	Workload string // the service, or the object as Kind/name
	Name     string // within a Kubernetes object
	IsServer bool
	// Server has its engine, model, dialect and variables.
	Server deploy.Server
	Image  string
	// Doc is a map of its image, its args, which begin with its entry point, and its env.
	Doc *yamlfile.Node
	// Config is the engine's configuration file, if the repository has it.
	Config *yamlfile.Node

	GPUs    int  // 0 if it does not count them
	AllGPUs bool // it takes all that its host has
	Mounts  []Mount
	// Outside names what it takes variables or files from, and the repository does not hold.
	Outside []string

	deployment   *Deployment
	object, node *yamlfile.Node
	resources    *yamlfile.Node
	pod          *yamlfile.Node // its spec; nil where a controller makes it up
	entry, args  []string
	env          []variable
	workingDir   string
	script       mountedFile
	model        string           // where it is stated apart from the command
	taken        []*yamlfile.Node // the values of ConfigMaps that it reads as settings
}

type variable struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty"` // nil if it comes from outside the repository
}

// Mount is a file or a folder that a container is given. One of its sources is set.
type Mount struct {
	Target   string
	Path     string // in the repository
	Host     string // may begin with ~ or hold a variable
	Content  string // of a rendered ConfigMap
	ReadOnly bool

	value *yamlfile.Node // holds Content
}

func (c *Container) String() string {
	if c.Name == "" {
		return c.Workload
	}
	return c.Workload + " (" + c.Name + ")"
}

func (c *Container) fits(workload, name string) bool {
	_, bare, _ := strings.Cut(c.Workload, "/")
	return (workload == "" || strings.EqualFold(workload, c.Workload) || workload == bare) &&
		(name == "" || name == c.Name)
}

// Deployment returns the deployment that the container is part of.
func (c *Container) Deployment() *Deployment { return c.deployment }

// Command returns its entry point and arguments.
func (c *Container) Command() deploy.Command { return c.Server.Command(c.Doc.Get("args")) }

// spell makes the container's Doc.
func (c *Container) spell() error {
	text, err := json.Marshal(map[string]any{"image": c.Image, "args": slices.Concat(c.entry, c.args), "env": c.env})
	if err != nil {
		return err
	}
	file, err := yamlfile.Parse(c.deployment.renderedName(), text)
	if err != nil {
		return err
	}
	c.Doc = file.Root()
	return nil
}

// read works out what the container starts.
func (c *Container) read() error {
	if err := cmp.Or(c.spell(), c.inlineScript()); err != nil {
		return err
	}
	variables, _ := c.Server.Environment(c.Doc.Get("env")).List() // a recipe reports the error
	c.Server = c.Server.With(variables)
	c.Server = c.Command().WithLocals()
	c.Server = c.Server.With(c.Command().Variables())

	started, positional := c.Command().Program()
	c.Server.Engine = cmp.Or(started, c.Server.Engine, deploy.EngineOfImage(c.Image))
	flags, unreadable := c.Command().List()
	if name := c.Server.ConfigName(flags); name != "" {
		c.Config = c.configFile(name)
	}
	namesModel := slices.ContainsFunc(c.flags(), func(f deploy.Flag) bool { return deploy.IsModelFlag(f.Name) })
	positional = slices.DeleteFunc(positional, func(word string) bool { return word == "serve" })
	// Without an entry point of its own it has the image's. A wrapper that is given a model is taken to pass it on.
	ownEntry := len(c.entry) > 0 || len(positional) > 1 || c.Command().Start().Script != ""
	if started != "" || !ownEntry || namesModel {
		c.Server.Model = deploy.ModelIn(c.Command())
	}
	if c.Config != nil {
		c.Server.Model = cmp.Or(c.Server.Model, deploy.ModelIn(c.Server.Config(c.Config)))
	}
	if strings.Contains(c.Server.Model, "[@]") {
		c.Server.Model = "" // only running the script would tell
	}
	c.Server.Model = cmp.Or(c.model, c.Server.Model)
	byVariable := slices.ContainsFunc(c.env,
		func(v variable) bool { return strings.Contains(v.Name, "MODEL") || strings.Contains(v.Name, "HF_REPO") })
	plausible := started != "" || namesModel || !ownEntry && (c.Server.Model != "" || len(flags) > 0 || byVariable)
	isClient := started == "" && slices.ContainsFunc(positional, clientCommand.MatchString)
	c.IsServer = c.IsServer && c.Server.Engine != "" && !isClient && (plausible || unreadable != nil)
	return nil
}

// clientCommand matches a word by which an engine's image does something else with a model than serve it.
var clientCommand = regexp.MustCompile(
	`^(bench|run-batch|download|chat|complete|lm[-_]eval|guidellm|(\S*/)?(llama|trtllm)-(bench|cli|quantize|build))$`)

// configFile returns the top of the file at a path in the container, or nil.
func (c *Container) configFile(name string) *yamlfile.Node {
	if !path.IsAbs(name) {
		name = path.Join(c.workingDir, name)
	}
	if inside, ok := c.InRepository(name); ok {
		if info, err := fs.Stat(c.deployment.tree, inside); err == nil && info.Mode().IsRegular() {
			if file, err := yamlfile.Read(c.deployment.tree, inside); err == nil {
				return file.Root()
			}
		}
	}
	for _, m := range c.Mounts {
		if m.value != nil && m.Target == name {
			if file, err := yamlfile.Parse(c.deployment.renderedName(), []byte(m.Content)); err == nil {
				c.taken = append(c.taken, m.value)
				return file.Root()
			}
		}
	}
	return nil
}

// InRepository returns the file or folder of the repository that the container sees at a path.
func (c *Container) InRepository(name string) (string, bool) {
	inside := ""
	if c.Image == "" && !path.IsAbs(name) { // a script on the host
		inside = path.Clean(name)
	}
	for _, m := range c.Mounts {
		if rest, ok := strings.CutPrefix(name+"/", m.Target+"/"); ok && m.Path != "" {
			inside = path.Join(m.Path, rest)
		}
	}
	_, err := fs.Stat(c.deployment.tree, inside)
	return inside, err == nil
}

// flags returns those of its command and of its configuration file, the weaker first.
func (c *Container) flags() []deploy.Flag {
	flags, _ := c.Command().List() // a recipe reports the error
	if c.Config == nil {
		return flags
	}
	filed, _ := c.Server.Config(c.Config).List() // it has no error
	return c.Server.WithConfig(flags, filed)
}

const fromOutside = "from outside"

// Known returns the settings whose values the repository holds, with secrets.
func (c *Container) Known() tuner.Settings {
	s := c.settings()
	maps.DeleteFunc(s.Env, func(_, value string) bool { return value == fromOutside })
	return s
}

// settings returns what is in force, with secrets.
func (c *Container) settings() tuner.Settings {
	s := tuner.Settings{Args: map[string]string{}, Env: map[string]string{}}
	for _, f := range c.flags() {
		if f.Name != "" {
			s.Args[c.Server.Canonical(f.Name)] = f.Value()
		}
	}
	variables, _ := c.Server.Environment(c.Doc.Get("env")).List() // a recipe reports the error
	for _, v := range append(variables, c.Command().Variables()...) {
		if s.Env[v.Name] = v.Value; v.Unknown {
			s.Env[v.Name] = fromOutside
		}
	}
	return s
}

// Serve returns the line that starts the server on $PORT. The flags of its
// command are to be appended, but for those that a script has in it. If
// namesModel, the line says which model to load.
func (c *Container) Serve() (line string, namesModel bool) {
	start := c.Command().Start()
	started, _ := c.Command().Program()
	line = shellword.Quote(start.Words...) + ` --port "$PORT"`
	if started == "" && len(c.entry) == 0 && start.Script == "" && len(start.Words) <= 2 {
		flags, _ := c.Command().List() // a recipe reports the error
		line, namesModel = deploy.ServeLine(c.Server.Engine, c.Image, nil, deploy.ModelIn(c.Command()), flags), true
	}
	if c.workingDir != "" {
		line = "cd " + shellword.Quote(c.workingDir) + " && " + line
	}
	return line, namesModel
}

// HasWorkingDir reports whether the server starts in a folder of its own choice.
func (c *Container) HasWorkingDir() bool { return c.workingDir != "" }

// Facts returns what bears on the server's speed, besides its image, flags and variables.
func (c *Container) Facts() []string {
	var facts []string
	for _, key := range strings.Fields("resources deploy shm_size cpus cpuset mem_limit") {
		if n := c.node.Get(key); n.Exists() {
			facts = append(facts, key+" "+canonicalJSON(n))
		}
	}
	for _, m := range c.Mounts {
		facts = append(facts, strings.Join([]string{m.Target, m.Host, m.Content}, " "))
	}
	return facts
}

// canonicalJSON spells a node with its keys in order.
func canonicalJSON(n *yamlfile.Node) string {
	var value any
	if json.Unmarshal([]byte(n.JSON()), &value) != nil {
		return n.JSON()
	}
	text, _ := json.Marshal(value) // it was JSON a moment ago
	return string(text)
}
