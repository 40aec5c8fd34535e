package scaffold

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

var (
	// Text copied from a page brings a prompt, typographic dashes and quotes, and odd spaces.
	prompt       = regexp.MustCompile(`(?m)^\s*\$ `)
	continuation = regexp.MustCompile(`\\[ \t]*\n|\n\s*(--?[A-Za-z])|\\ +(--?[A-Za-z])`)
	typography   = strings.NewReplacer("\r\n", "\n", "\u00a0", " ", " –", " --", " —", " --", "“", `"`, "”", `"`, "‘", "'", "’", "'")
)

// fromCommand drafts a recipe from a command line that starts a server, on the
// host or through docker run. Nothing in it is run.
func fromCommand(line string) (draft, error) {
	p := paste{variables: map[string]string{}}
	line = continuation.ReplaceAllString(prompt.ReplaceAllString(typography.Replace(line), ""), " $1$2")
	script, err := deploy.ParseShell(line)
	if err != nil {
		return draft{}, input.Errorf("this is not a command line (%v); check its quotes", err)
	}
	syntax.Walk(script, p.visit)
	if p.err != nil {
		return draft{}, p.err
	}
	if p.engine == "" {
		return draft{}, input.Errorf("this starts no server that Nightjar knows; give a line with vllm serve, sglang serve, python3 -m sglang.launch_server, trtllm-serve or llama-server")
	}
	return p.draft(), nil
}

// paste collects what a pasted script sets and starts.
type paste struct {
	server
	variables map[string]string // the shell's, exported or not
	exported  []string
	mounts    bool // docker run mounts a folder
	err       error
}

func (p *paste) visit(node syntax.Node) bool {
	if p.engine != "" || p.err != nil {
		return false
	}
	switch n := node.(type) {
	case *syntax.DeclClause:
		p.assign(n.Args, n.Variant.Value == "export")
	case *syntax.CallExpr:
		p.assign(n.Assigns, len(n.Args) > 0)
		words := make([]string, len(n.Args))
		for i, arg := range n.Args {
			words[i] = p.expand(arg)
		}
		p.call(words)
	default:
		return true
	}
	return false
}

// expand leaves a variable that the text does not set as ${NAME}.
func (p *paste) expand(w *syntax.Word) string {
	defaulted := map[string]bool{}
	syntax.Walk(w, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.ParamExp:
			if n.Exp != nil && n.Param != nil {
				defaulted[n.Param.Value] = true
			}
		case *syntax.CmdSubst, *syntax.ProcSubst:
			p.err = input.Errorf("the line takes a value from another command; write the value itself")
		}
		return true
	})
	if p.err != nil {
		return ""
	}
	env := expand.FuncEnviron(func(name string) string {
		if value, ok := p.variables[name]; ok || defaulted[name] || name == "IFS" {
			return value
		}
		return "${" + name + "}"
	})
	fields, err := expand.Fields(&expand.Config{Env: env}, &syntax.Word{Parts: quoteExpansions(w.Parts)})
	if err != nil {
		p.err = input.Errorf("the line cannot be read (%v); write its values out", err)
	}
	return strings.Join(fields, " ")
}

// quoteExpansions keeps a variable's value in one piece, and braces as they are.
func quoteExpansions(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if lit, ok := part.(*syntax.Lit); ok && strings.Contains(lit.Value, "{") {
			parts[i] = &syntax.SglQuoted{Value: strings.ReplaceAll(lit.Value, `\`, "")}
		} else if _, ok := part.(*syntax.ParamExp); ok {
			parts[i] = &syntax.DblQuoted{Parts: []syntax.WordPart{part}}
		}
	}
	return parts
}

func (p *paste) assign(assigns []*syntax.Assign, export bool) {
	for _, a := range assigns {
		if a.Name != nil && a.Value != nil {
			p.set(a.Name.Value+"="+p.expand(a.Value), export)
		}
	}
}

func (p *paste) set(assignment string, export bool) {
	if name, value, ok := strings.Cut(assignment, "="); ok {
		if p.variables[name] = value; export {
			p.exported = list.AppendNew(p.exported, name)
		}
	}
}

func (p *paste) call(words []string) {
	for len(words) > 0 && (slices.Contains([]string{"sudo", "env", "nohup", "exec"}, words[0]) || strings.Contains(words[0], "=")) {
		p.set(words[0], true)
		words = words[1:]
	}
	if len(words) > 0 && slices.Contains([]string{"docker", "podman"}, path.Base(words[0])) {
		words = p.container(words)
	}
	items := make([]yamlfile.Value, len(words))
	for i, word := range words {
		items[i] = yamlfile.String(word)
	}
	list, err := yamlfile.Parse("the command", []byte(yamlfile.List(items...).Document()))
	if p.err = cmp.Or(p.err, err); p.err != nil {
		return
	}
	command := deploy.Server{}.Command(list.Root())
	engine, _ := command.Program()
	p.flags, p.err = command.List()
	p.engine = cmp.Or(engine, deploy.EngineOfImage(p.image))
	p.launcher = command.Launcher()
	p.model = deploy.ModelIn(command)
}

// container reads docker run up to the image, and returns the words after it.
func (p *paste) container(words []string) []string {
	for i := 1; i < len(words); i++ {
		before, word := words[i-1], words[i]
		option, _, _ := strings.Cut(word, "=")
		p.mounts = p.mounts || slices.Contains([]string{"-v", "--volume", "--mount"}, option)
		switch assignment, joined := strings.CutPrefix(word, "--env="); {
		case joined, before == "-e", before == "--env":
			p.set(assignment, true)
		case slices.Contains([]string{"--name", "--entrypoint", "-v", "--volume", "--mount", "--network", "-w", "--workdir"}, before):
		case !strings.HasPrefix(word, "-") && deploy.EngineOfImage(word) != "":
			p.image = word
			return words[i+1:]
		}
	}
	return words
}

func (p *paste) draft() draft {
	d := draft{key: key(p.model, string(p.engine))}
	keep := func(name, value string) bool {
		switch {
		case deploy.IsSecret(name, value):
			d.notes = append(d.notes, name+" was left out, since it holds a secret; benchmarks inherit Nightjar's environment")
		case strings.Contains(value, "${"):
			d.notes = append(d.notes, name+" was left out, since it uses a variable that the line does not set; add its value")
		default:
			return true
		}
		return false
	}
	var first, env []yamlfile.Pair
	var args []deploy.Flag
	if p.image != "" && keep("the image", p.image) {
		first = append(first, text("image", p.image))
	}
	if p.model == "" {
		d.notes = append(d.notes, "the line names no model; add it to serve")
	} else if keep("the model", p.model) {
		first = append(first, text("model", p.model))
	}
	for _, f := range p.flags {
		switch {
		case f.Name == "" && f.Value() != p.model:
			d.notes = append(d.notes, "a word that belongs to no flag was left out; add it to serve if it is needed")
		case f.Name == "" || f.Name == "port" || deploy.IsModelFlag(f.Name): // serve has them
		case deploy.IsListenerFlag(f.Name):
			d.notes = append(d.notes, f.Name+" was left out, since only Nightjar talks to the server that it starts")
		case keep(f.Name, f.Value()):
			args = append(args, f)
		}
	}
	p.env = map[string]string{}
	for _, name := range p.exported {
		p.env[name] = p.variables[name]
		if strings.HasSuffix(name, "_VISIBLE_DEVICES") {
			d.notes = append(d.notes, name+" was left out; to keep jobs to those GPUs, list them in runner.gpus.devices")
		} else if keep(name, p.variables[name]) {
			env = append(env, text(name, p.variables[name]))
		}
	}
	if p.mounts {
		d.notes = append(d.notes, "the line "+mountsNote)
	}
	d.text = p.recipe(first, yamlfile.Pair{Key: "args", Value: p.spell(args)}, yamlfile.Pair{Key: "env", Value: yamlfile.Map(env...)})
	return d
}

// spell returns a recipe's args: a map or, since some flags add up when they are repeated, then a list.
func (p *paste) spell(flags []deploy.Flag) yamlfile.Value {
	known := deploy.Server{Engine: p.engine}
	var pairs []yamlfile.Pair
	var words []yamlfile.Value
	names := map[string]bool{}
	for _, f := range flags {
		names[known.Canonical(f.Name)] = true
		pairs = append(pairs, pairOf(known, f))
		for _, word := range f.Words() {
			words = append(words, yamlfile.String(word))
		}
	}
	if len(names) < len(flags) {
		return yamlfile.List(words...)
	}
	return yamlfile.Map(pairs...)
}

func pairOf(known deploy.Server, f deploy.Flag) yamlfile.Pair {
	pair := yamlfile.Pair{Key: f.Name, Value: yamlfile.Auto(f.Value())}
	if f.Dashes != known.Dashes(f.Name) {
		pair.Key = f.Dashes + f.Name
	}
	if len(f.Values) > 1 || len(f.Values) == 1 && (f.Value() == tuner.On || f.Value() == tuner.Off) {
		items := make([]yamlfile.Value, len(f.Values))
		for i, value := range f.Values {
			items[i] = yamlfile.Auto(value)
		}
		pair.Value = yamlfile.List(items...).Flow()
	}
	return pair
}
