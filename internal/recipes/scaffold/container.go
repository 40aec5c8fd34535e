package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
)

// This file reads one map of a deployment: a container, or a chart's values for one.

// place is a node, and its path as a recipe's source spells it.
type place struct {
	*yamlfile.Node
	path string
}

func (p place) get(key string) place { return place{p.Get(key), join(p.path, key)} }

// notTheServer matches the keys that hold commands of their own.
var notTheServer = regexp.MustCompile(`(?i)^init|sidecar|probe|health`)

// find returns one of the keys in a map or one level down; failing that, the
// usual key, or no node if there is no usual one.
func (p place) find(usual string, keys ...string) place {
	for _, key := range keys {
		if p.Get(key).Exists() {
			return p.get(key)
		}
	}
	if usual != "" {
		return p.get(usual)
	}
	for _, key := range keys {
		for _, entry := range p.Entries() {
			// A label may be called environment, but holds a single word.
			if found := entry.Get(key); found.Exists() && !notTheServer.MatchString(entry.Key()) && (found.Kind() != yamlfile.Scalar || !strings.HasPrefix(key, "env")) {
				return p.get(entry.Key()).get(key)
			}
		}
	}
	return place{}
}

// draft reads a map that names an image, and reports whether that is an engine's.
func (s site) draft(n *yamlfile.Node, at string) (draft, bool) {
	top := place{n, at}
	image := top.find("image", "image", "repository")
	name, _ := s.server.Image(image.Node).Get() // the recipe will list what is wrong with it
	if name == "" || n.Get("serve").Exists() || n.Get("script").Exists() {
		return draft{}, false
	}
	usualArgs, usualEnv := "", ""
	switch {
	case s.server.Dialect == deploy.Compose:
		usualArgs, usualEnv = "command", "environment"
	case n.Parent().Key() == "containers":
		usualArgs, usualEnv = "args", "env"
	case n.Get("modelURL").Exists():
		usualEnv = "env"
	}
	args := top.find(usualArgs, "args", "extraArgs", "extraCmdArgs", "command", "entrypoint")
	env := top.find(usualEnv, "environment", "env", "extraEnv", "extraEnvVars")
	if config := top.get("vllmConfig"); args.Node == nil && len(config.Entries()) > 0 {
		args = config.get("extraArgs")
	}
	var variables []deploy.Variable
	if env.Node != nil {
		variables, _ = s.server.Environment(env.Node).List()
		s.server = s.server.With(variables)
	}
	found, other := s.read(n, args.Node, name)
	if found.engine == "" {
		return draft{}, false
	}

	var first []yamlfile.Pair
	if stated := cmp.Or(statedModel(n), found.model); stated != "" && (args.Node == nil || deploy.ModelIn(s.server.Flags(args.Node)) == "") {
		found.model, first = stated, append(first, text("model", stated))
	}
	byVariable := slices.ContainsFunc(variables, func(v deploy.Variable) bool { return strings.Contains(v.Name, "MODEL") })
	if other || found.model == "" && len(found.flags) == 0 && !byVariable {
		return draft{notes: []string{fmt.Sprintf("passed over %s:%d, which has the image of %s but does not show how a server starts", s.file, image.Line(), found.engine)}}, true
	}
	var source []yamlfile.Pair
	for _, p := range [][2]string{{"file", s.file}, {"document", s.document}, {"image", image.path}, {"args", args.path}, {"env", env.path}} {
		if p[1] != "" {
			source = append(source, text(p[0], p[1]))
		}
	}
	if fields := s.fields(top, &found); len(fields) > 0 {
		source = append(source, yamlfile.Pair{Key: "fields", Value: yamlfile.Map(fields...)})
	}
	model := found.model
	if strings.Contains(model, "$") {
		model = ""
	}
	return draft{
		key:   key(model, n.Key(), n.Get("name").Text(), string(found.engine)),
		text:  found.recipe(first, yamlfile.Pair{Key: "source", Value: yamlfile.Map(source...)}),
		notes: s.caveats(n, found, args.Node != nil),
	}, true
}

func statedModel(n *yamlfile.Node) string {
	model := n.Get("model")
	return cmp.Or(n.Field("modelURL").Text(), model.Text(), n.Field("modelName").Text(), n.Field("modelID").Text(), n.Field("modelPath").Text(),
		n.Get("LLM_MODEL_ID").Text(), model.Field("modelURL").Text(), model.Get("id").Text(), model.Get("path").Text(), model.Get("name").Text())
}

// read gathers what a container says of its server. Its program and model may
// stand under another key than its flags. other reports that the engine's
// image runs some other program, such as a sidecar's or a Ray worker's.
func (s site) read(n, args *yamlfile.Node, image string) (found server, other bool) {
	found.image = image
	for _, at := range []*yamlfile.Node{args, n.Get("command"), n.Get("entrypoint")} {
		if at == nil || !at.Exists() {
			continue
		}
		flags := s.server.Flags(at)
		listed, _ := flags.List()
		if at == args || args == nil || at.Path() != args.Path() {
			found.flags = append(listed, found.flags...)
		}
		model := deploy.ModelIn(flags)
		if command, ok := flags.(deploy.Command); ok {
			engine, positional := command.Program()
			if found.engine == "" && engine != "" {
				found.engine, found.launcher = engine, command.Launcher()
			}
			// What replaces the image's entry point begins with a program, never with a model.
			replaces := at.Key() == "entrypoint" || at.Key() == "command" && s.server.Dialect != deploy.Compose
			if positional = slices.DeleteFunc(positional, func(w string) bool { return w == "serve" }); engine == "" && (len(positional) > 1 || replaces && len(positional) > 0) {
				other, model = other || !slices.Equal(positional, []string{"vllm"}), ""
			}
		}
		found.model = cmp.Or(found.model, model)
	}
	// A wrapper that is given the engine's flags is taken to pass them on.
	other = other && found.engine == "" && !slices.ContainsFunc(found.flags, func(f deploy.Flag) bool { return deploy.IsModelFlag(f.Name) })
	found.engine = cmp.Or(found.engine, deploy.EngineOfImage(image))
	limits := n.Get("resources", "limits")
	found.gpus, _ = strconv.Atoi(cmp.Or(limits.Get("nvidia.com/gpu").Text(), limits.Get("amd.com/gpu").Text(), n.Get("requestGPU").Text()))
	return found, other
}

// chartKeys are the keys that charts turn into flags, by flag. They are those
// of the chart of vLLM's production stack, whose names others follow.
var chartKeys = [][2]string{
	{"tensor-parallel-size", "tensorParallelSize"},
	{"dtype", "dtype"},
	{"max-model-len", "maxModelLen"},
	{"max-num-seqs", "maxNumSeqs"},
	{"max-num-batched-tokens", "maxNumBatchedTokens"},
	{"gpu-memory-utilization", "gpuMemoryUtilization"},
	{"enable-chunked-prefill", "enableChunkedPrefill"},
	{"enable-prefix-caching", "enablePrefixCaching"},
	{"enable-lora", "enableLoRA"},
	{"max-loras", "maxLoras"},
	{"enable-auto-tool-choice", "enableTool"},
	{"tool-call-parser", "toolCallParser"},
	{"revision", "modelRevision"},
	{"runner", "runner"},
	{"convert", "convert"},
}

// fields returns the source's fields, and adds their flags to the server's.
func (s site) fields(top place, found *server) (pairs []yamlfile.Pair) {
	if s.server.Dialect == deploy.Compose || found.engine != "vllm" {
		return nil
	}
	config := top.get("vllmConfig")
	stack := top.Get("modelURL").Exists() && len(config.Entries()) > 0
	for _, known := range chartKeys {
		flag, at := known[0], config.get(known[1])
		if !at.Exists() {
			at = top.get(known[1])
		}
		// The production stack turns the prefix cache off unless it is told otherwise.
		if stack && flag == "enable-prefix-caching" {
			at = config.get(known[1])
		} else if at.Kind() != yamlfile.Scalar {
			continue
		}
		pairs = append(pairs, text(flag, at.path))
		found.flags = slices.Insert(found.flags, 0, s.server.FlagOf(flag, at.Node))
		if stack && (flag == "enable-prefix-caching" || flag == "enable-chunked-prefill") {
			pairs = append(pairs, text("no-"+flag, "not "+at.path))
		}
	}
	return pairs
}

// caveats lists the ways in which a launch would differ from the deployment.
func (s site) caveats(n *yamlfile.Node, found server, hasFlags bool) (notes []string) {
	note := func(when bool, text string) {
		if when {
			notes = append(notes, s.file+" "+text)
		}
	}
	note(found.model == "", "does not show the model; name it in the recipe's serve")
	note(!hasFlags, "has no list of flags, so only the image can be changed; add the chart's key for extra flags, and its path as source.args")
	note(n.Get("env_file").Exists() || n.Get("envFrom").Exists(), "takes variables from elsewhere too; put those that bear on speed in the recipe's env")
	note(len(n.Get("volumes").Items())+len(n.Get("volumeMounts").Items()) > 0, mountsNote)
	note(n.Get("lmcacheConfig", "enabled").Text() == "true", "turns on LMCache, whose settings the chart adds; add them to the recipe's serve and env")
	note(n.Get("raySpec").Exists() || found.gpus > 0 && found.gpuCount() > found.gpus || slices.ContainsFunc(found.flags, func(f deploy.Flag) bool { return f.Name == "nnodes" }),
		"seems to spread the server over several nodes, and serve starts it on one; measure it with a script instead")
	return notes
}
