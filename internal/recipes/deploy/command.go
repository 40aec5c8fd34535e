package deploy

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Command is flags written as a command line, in a list or a string. It may
// include the program and positional arguments, which are never edited.
type Command struct {
	server Server
	node   *yamlfile.Node
	script bool // the string is a shell's script
}

// Command returns the command in a list or a string of words.
func (s Server) Command(n *yamlfile.Node) Command { return Command{server: s, node: n} }

// Script returns the command in a scalar that a shell runs.
func (s Server) Script(n *yamlfile.Node) Command { return Command{server: s, node: n, script: true} }

// option is a flag and its values: the words first to last of a line.
type option struct {
	first, last  int
	dashes, name string // empty for a word that belongs to no flag
	joined       bool   // written as --name=value
	values       []template
}

// line is a parsed command.
type line struct {
	words   []word
	engine  engines.Engine
	start   int // of the server's arguments
	lead    int // of its first flag
	options []option
}

// moreFlags matches a variable that by its name holds flags, and not a value.
var moreFlags = regexp.MustCompile(`(?i)^\$(@|\{?\w*(ARGS|OPTS|OPTIONS|FLAGS)\b)`)

func (c Command) parse() (line, error) {
	words, err := c.words()
	l := line{words: words}
	l.engine, l.start = program(words)
	for l.lead = l.start; l.lead < len(words) && !c.isOption(words[l.lead]); {
		l.lead++
	}
	for i := l.lead; i < len(words); i++ {
		text := c.flagText(words[i])
		if m := flagWord.FindStringSubmatch(string(text)); m != nil {
			o := option{first: i, last: i, dashes: m[1], name: m[2], joined: m[3] != ""}
			if o.joined {
				o.values = []template{text[len(m[0]):]}
			}
			l.options = append(l.options, o)
		} else if n := len(l.options) - 1; n >= 0 && !crosses(words[i-1], words[i]) && c.takes(l.options[n], words[i]) {
			l.options[n].last, l.options[n].values = i, append(l.options[n].values, text)
		} else {
			l.options = append(l.options, option{first: i, last: i, values: []template{text}})
		}
	}
	return l, err
}

// crosses reports whether one word stands in a script, and the next among its arguments.
func crosses(a, b word) bool { return a.shell != b.shell }

// flagText returns a word as it is written or, if a variable makes it one flag, as that.
func (c Command) flagText(w word) template {
	if text, _ := c.server.expand(w.text, w.shell); strings.HasPrefix(string(w.text), "$") && flagWord.MatchString(text) {
		return Plain.template(text, false)
	}
	return w.text
}

func (c Command) isOption(w word) bool {
	text, _ := c.server.expand(w.text, w.shell)
	return flagWord.MatchString(string(c.flagText(w))) || moreFlags.MatchString(string(w.text)) ||
		strings.HasPrefix(string(w.text), "$") && (spacedFlag.MatchString(text) || text == "" && !w.whole && w.raw[0] == '$')
}

// takes reports whether a word is a value of the option before it, and not a
// positional argument.
func (c Command) takes(o option, w word) bool {
	text, _ := c.server.expand(w.text, w.shell)
	switch {
	case o.name == "" || o.joined || text == "--" || c.isOption(w):
		return false
	case strings.HasPrefix(text, "$") && (len(o.values) > 0 || input.IsSwitch(o.name)): // it may well hold a flag
		return false
	case len(o.values) > 0:
		first, _ := c.server.expand(o.values[0], w.shell)
		return number.MatchString(first) == number.MatchString(text) && text != c.server.Model && !isBoolean(first)
	case text == c.server.Model && text != "":
		return modelName.MatchString(o.name)
	default:
		return !input.IsSwitch(o.name) || !strings.Contains(text, "/")
	}
}

// List returns the flags, and the words among them that belong to none.
func (c Command) List() ([]Flag, error) {
	l, err := c.parse()
	var flags []Flag
	for _, o := range l.options {
		// The short flags of an unknown program may be a wrapper's.
		if !c.script || l.engine != "" || o.dashes == "--" {
			flags = append(flags, c.flag(l, o))
		}
	}
	return flags, err
}

func (c Command) flag(l line, o option) Flag {
	w := l.words[o.first]
	flag := Flag{Name: o.name, Dashes: o.dashes, Node: w.node}
	for _, t := range o.values {
		value, unset := c.server.expand(t, w.shell)
		flag.Values = append(flag.Values, value)
		flag.Unset = append(flag.Unset, unset...)
	}
	if o.name == "" && c.isOption(w) && (!w.whole || flag.Unset != nil) {
		if flag.Values = strings.Fields(flag.Values[0]); flag.Unset != nil || w.text == "$@" {
			flag.Values, flag.Unset = nil, nil
		}
	}
	return flag
}

// Program returns the engine that the command starts, if it names one, and
// the positional arguments before its first flag.
func (c Command) Program() (engine engines.Engine, positional []string) {
	l, _ := c.parse() // List reports the error
	return l.engine, c.expand(l.words[l.start:l.lead])
}

func (c Command) expand(words []word) (texts []string) {
	for _, w := range words {
		text, _ := c.server.expand(w.text, w.shell)
		texts = append(texts, text)
	}
	return texts
}

// Variables returns those that the command's script sets for the server. They
// are read, and never edited.
func (c Command) Variables() []Variable {
	words, _ := c.words() // List reports the error
	if len(words) == 0 || !words[0].shell {
		return nil
	}
	s := c.server.With(nil)
	var variables []Variable
	for _, assignment := range words[0].env {
		text, unset := s.expand(assignment, true)
		name, value, _ := strings.Cut(text, "=")
		unknown := unset != nil || len(value) > maxCommand || strings.Contains(value, "$(") || strings.Contains(value, "`")
		if !unknown {
			s.Env[name] = value
		}
		variables = append(variables, Variable{Name: name, Value: value, Unknown: unknown, Node: words[0].node})
	}
	return variables
}

// WithLocals returns the server with the variables that the command's script sets for itself.
func (c Command) WithLocals() Server {
	words, _ := c.words() // List reports the error
	s := c.server.With(nil)
	for _, w := range words {
		for _, assignment := range w.locals {
			text, unset := s.expand(assignment, true)
			name, value, _ := strings.Cut(text, "=")
			if s.Env[name] = value; unset != nil || len(value) > maxCommand || strings.ContainsAny(value, "$`") {
				delete(s.Env, name)
			}
		}
	}
	return s
}

// Launcher returns the words that start the engine, such as vllm serve; none
// if the command does not name an engine.
func (c Command) Launcher() []string {
	l, _ := c.parse() // List reports the error
	return c.expand(l.words[:l.start])
}

func (c Command) matches(l line, name string) []option {
	return list.Filter(l.options, func(o option) bool { return o.name != "" && c.server.same(o.name, name) })
}

// Set edits the last flag of that name and removes the others, or appends one.
func (c Command) Set(name, value string) error {
	l, err := c.keep(name, 1)
	if err != nil {
		return err
	}
	found := c.matches(l, name)
	if len(found) == 0 {
		return c.add(l, name, value)
	}
	o := found[0]
	values := wordsOf(value, len(o.values) > 1)
	spelt := dotted.Is(name) || len(o.values) == 1 && isBoolean(string(o.values[0])) // as in --name=true
	switch {
	case c.flag(l, o).Value() == value:
		return nil
	case value == tuner.Off && !spelt:
		return c.remove(l, o)
	case value == tuner.On && !spelt:
		values = nil
	}
	if len(values) != len(o.values) || !o.joined && len(values) == 1 && flagWord.MatchString(value) {
		return c.respell(l, o, values)
	}
	if o.joined {
		return c.write(l.words[o.first], o.dashes+o.name+"=", value)
	}
	for i, text := range slices.Backward(values) {
		if err := c.write(l.words[o.first+1+i], "", text); err != nil {
			return err
		}
	}
	return nil
}

// Unset removes every flag of that name, with its values.
func (c Command) Unset(name string) error {
	_, err := c.keep(name, 0)
	return err
}

// keep removes flags of a name, from the front, until n are left.
func (c Command) keep(name string, n int) (line, error) {
	for {
		l, err := c.parse()
		found := c.matches(l, name)
		if err != nil || len(found) <= n {
			return l, err
		}
		if err := c.remove(l, found[0]); err != nil {
			return l, err
		}
	}
}

// Rename changes the name alone.
func (c Command) Rename(old, name string) error {
	l, err := c.parse()
	for _, o := range slices.Backward(c.matches(l, old)) {
		w := l.words[o.first]
		written := o.dashes + o.name
		at := w.from + strings.Index(w.node.Text()[w.from:w.to], written)
		if at < w.from {
			return w.node.Errorf("%s is broken up by quotes; write it plainly", written)
		}
		if err := w.node.Splice(at, at+len(written), c.server.Dashes(name)+name); err != nil {
			return err
		}
	}
	return err
}
