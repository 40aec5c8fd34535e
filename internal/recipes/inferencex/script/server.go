package script

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/recipes/launcher"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Server is how a script starts its inference server. Its flags include the
// keys of a YAML file that the script writes for it, by names such as
// moe_config.backend. Its environment is what the script itself exports.
type Server struct {
	tuner.Settings

	script   *Script
	call     *syntax.CallExpr
	launcher span    // the last word before the arguments
	args     []arg   // in order, so that of two with one name the later counts
	loose    []field // the words that follow no flag
	env      map[string]*variable
	config   *config // nil if the script writes none
}

// arg is one flag with its values, or one key of the config file.
type arg struct {
	name, value string
	flag        field
	values      []field // none where the flag holds its value after =
	joined      bool
	key         *plain.Value // set for a key
}

// config is a YAML file that a script writes for its server.
type config struct {
	pieces []piece
	text   string
	root   *plain.Value
}

// Normal returns the form in which flags are compared: engines take _ for -.
func Normal(name string) string { return strings.ReplaceAll(name, "_", "-") }

func splitFlag(word string) (name, value string, joined, ok bool) {
	rest := strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-")
	if rest == word || rest == "" || rest[0]|0x20 < 'a' || rest[0]|0x20 > 'z' {
		return "", "", false, false
	}
	name, value, joined = strings.Cut(rest, "=")
	return name, value, joined, !strings.ContainsAny(name, " \t\n")
}

// bystanders name a server's program without starting it.
var bystanders = []string{"pkill", "pgrep", "killall", "grep", "command", "which", "type", "eval"}

// launcherEnd returns the index of the last word that names a server's
// program, or -1 if the command starts no server.
func launcherEnd(words []string) int {
	if len(words) == 0 || slices.Contains(bystanders, words[0]) || slices.Contains(words, "--help") {
		return -1
	}
	for i := range words {
		// InferenceX has no recipes for llama.cpp.
		if engine, n := launcher.Match(words[i:]); n > 0 && engine != engines.LlamaCpp {
			return i + n - 1
		}
	}
	return -1
}

func (t *tracer) started(c *syntax.CallExpr, words []field, end int) {
	if first := t.run.Server; first != nil {
		t.fail("it may start more than one server, at lines %d and %d", first.call.Pos().Line(), c.Pos().Line())
		return
	}
	s := &Server{script: t.main, call: c, launcher: words[end].at, env: map[string]*variable{}}
	flags, positional := parseArgs(words[end+1:])
	s.loose = positional
	s.args = slices.Concat(t.readConfig(s, flags), flags)
	s.Args, s.Env = make(map[string]string, len(s.args)), map[string]string{}
	spelling := make(map[string]string, len(s.args))
	for _, a := range s.args {
		delete(s.Args, spelling[Normal(a.name)])
		s.Args[a.name], spelling[Normal(a.name)] = a.value, a.name
	}
	t.readEnvironment(s, words[:end])
	t.run.Server = s
	t.record(append(texts(words[:end+1]), texts(positional)...)...)
	for _, settings := range []map[string]string{s.Args, s.Env} {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			t.record(name, settings[name])
		}
	}
	t.record(slices.DeleteFunc(slices.Sorted(maps.Keys(t.run.doubts)), func(name string) bool { return name[0] == '$' && s.env[name[1:]] == nil })...)
}

func parseArgs(words []field) (args []arg, positional []field) {
	args = make([]arg, 0, len(words)*2/3)
	for _, word := range words {
		if name, value, joined, ok := splitFlag(word.text); ok {
			if !joined {
				value = tuner.On
			}
			args = append(args, arg{name: name, value: value, flag: word, joined: joined})
		} else if last := len(args) - 1; last < 0 || args[last].joined {
			positional = append(positional, word)
		} else {
			args[last].values = append(args[last].values, word)
		}
	}
	for i, a := range args {
		if len(a.values) > 0 {
			args[i].value = strings.Join(texts(a.values), " ")
		}
	}
	return args, positional
}

func (t *tracer) readEnvironment(s *Server, wrapper []field) {
	for name, v := range t.vars {
		if v != nil && v.exported && v.own && !v.unset && !v.array {
			s.env[name] = v
		}
	}
	for _, a := range s.call.Assigns {
		s.env[a.Name.Value] = t.evaluate(a)
	}
	for _, word := range wrapper { // as in: env NAME=value vllm serve
		if name, value, ok := strings.Cut(word.text, "="); ok && syntax.ValidName(name) {
			s.env[name] = &variable{pieces: []piece{{text: value}}}
		}
	}
	for name, v := range s.env {
		if text, unknown := v.text(); !unknown || !t.run.doubts["$"+name] {
			s.Env[name] = text
		}
	}
}

func (t *tracer) readConfig(s *Server, flags []arg) (keys []arg) {
	i := slices.IndexFunc(flags, func(a arg) bool { return slices.Contains(launcher.ConfigFlags, Normal(a.name)) })
	if i < 0 {
		return nil
	}
	pieces, written := t.files[path.Clean(flags[i].value)]
	if !written {
		return nil
	}
	if slices.ContainsFunc(pieces, func(p piece) bool { return p.unknown && p.text == "" }) {
		t.fail("what it writes to %s depends on the machine", flags[i].value)
		return nil
	}
	// A variable that holds whole lines of YAML is edited where it is assigned.
	s.config = &config{pieces: t.opened(pieces, func(p piece) bool { return strings.Contains(p.text, ": ") }, 0)}
	s.config.text, _ = joinPieces(s.config.pieces)
	var err error
	if s.config.root, err = plain.Parse("", []byte(s.config.text)); err != nil {
		t.fail("what it writes to %s is not YAML: %v", flags[i].value, err)
	}
	s.config.root.Leaves(func(name string, leaf *plain.Value) {
		keys = append(keys, arg{name: name, value: leaf.String(), key: leaf})
	})
	return keys
}
