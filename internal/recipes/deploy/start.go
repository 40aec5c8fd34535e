package deploy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/shellword"
	"nightjar/policies/engines"
)

// This file spells the line that starts a server, so that flags can be appended to it.

// ServeLine returns the line that starts an engine on $MODEL and $PORT. Without
// a launcher, it has the one that the engine's image has.
func ServeLine(engine engines.Engine, image string, launcher []string, model string, flags []Flag) string {
	if len(launcher) > 0 && launcher[0] == "exec" {
		launcher = launcher[1:]
	}
	line := cmp.Or(shellword.Quote(launcher...), usualLauncher(engine, image))
	modelFlag := map[engines.Engine]string{engines.SGLang: "--model-path", engines.LlamaCpp: "-m",
		engines.ATOM: "--model"}[engine]
	if strings.Contains(line, "vllm.entrypoints") {
		modelFlag = "--model"
	}
	if i := slices.IndexFunc(flags, func(f Flag) bool { return IsModelFlag(f.Name) }); i >= 0 && modelFlag != "" {
		modelFlag = flags[i].Dashes + flags[i].Name
	}
	if model != "" {
		line = strings.TrimSpace(line+" "+modelFlag) + ` "$MODEL"`
	}
	return line + ` --port "$PORT"`
}

func usualLauncher(engine engines.Engine, image string) string {
	switch engine {
	case engines.SGLang:
		return "python3 -m sglang.launch_server"
	case engines.TensorRTLLM:
		return "trtllm-serve"
	case engines.ATOM:
		return "python3 -m atom.entrypoints.openai_server"
	case engines.LlamaCpp:
		if strings.HasPrefix(image, "ghcr.io/gg") { // the project's own images have it outside PATH
			return "/app/llama-server"
		}
		return "llama-server"
	default:
		return "vllm serve"
	}
}

// Start is how a list of words starts a server.
type Start struct {
	// Words come before the flags that can be appended. A script among them is
	// whole, but for where it listens, and passes those flags on to the server.
	Words []string
	// Script is the path of the script's node, or "".
	Script string
	// Calls counts the places where the script starts the server.
	Calls int
	// Numbered is set where the script takes its arguments by their places, so that none can be added.
	Numbered bool
}

var numberedArgument = regexp.MustCompile(`(?m)^[^#\n']*(serve|model|path)\S* +"?\$\{?[1-9]`)

var argumentAssignment = regexp.MustCompile(`(?m)^(?:export +)?(\w+)="?\$\{?[1-9]`)

// assignsArgument reports whether a script, outside its functions and loops, keeps an argument
// for something other than where to listen.
func assignsArgument(script string) bool {
	return slices.ContainsFunc(argumentAssignment.FindAllStringSubmatch(script, -1),
		func(m []string) bool { return !IsListenerFlag(m[1]) })
}

// Start reads a command that is a list.
func (c Command) Start() Start {
	l, _ := c.parse() // List reports the error
	items := c.itemWords()
	i := scriptAt(items)
	if i < 0 {
		return Start{Words: c.expand(l.words[:l.lead])}
	}
	given := i+2 < len(items)
	script, calls := passOn(c.server.literal(items[i].raw), given && allArguments.MatchString(items[i].raw))
	name := "sh"
	if i+1 < len(items) {
		name = items[i+1].raw
	}
	arguments := slices.DeleteFunc(slices.Clone(l.words[:l.lead]), func(w word) bool { return w.shell })
	return Start{
		Words:  slices.Concat(c.expand(items[:i]), []string{script, name}, c.expand(arguments)),
		Script: items[i].node.Path(), Calls: calls,
		Numbered: given && numberedArgument.MatchString(script) || assignsArgument(script),
	}
}

// Frame returns all of a command that is a list, but for the server's flags.
func (c Command) Frame() string {
	l, _ := c.parse() // List reports the error
	var texts []string
	for _, item := range c.itemWords() {
		texts = append(texts, item.raw)
	}
	for _, o := range list.Filter(l.options, func(o option) bool { return o.name != "" }) {
		for _, w := range l.words[o.first : o.last+1] {
			texts[w.item] = blank(texts[w.item], w.span)
		}
	}
	for i, text := range texts {
		if text == "" {
			texts[i] = `""`
		}
	}
	return strings.Join(strings.Fields(frameLayout.Replace(strings.Join(texts, " ")+"\n")), " ")
}

var frameLayout = strings.NewReplacer("\\\n", " ", "(", " ( ", ")", " ) ")

var kubernetesReference = regexp.MustCompile(`\$\$|\$\([\w.-]+\)`)

// literal returns a script as the shell gets it.
func (s Server) literal(text string) string {
	if s.Dialect == Compose {
		return strings.ReplaceAll(text, "$$", "$")
	}
	return kubernetesReference.ReplaceAllStringFunc(text, func(m string) string {
		if m == "$$" {
			return "$"
		} else if value, ok := s.Env[m[2:len(m)-1]]; ok {
			return value
		}
		return m
	})
}

// passOn rewrites each call of a script that starts a server, so that it takes
// the script's arguments and has none of its own about where to listen.
func passOn(script string, takesArguments bool) (rewritten string, starts int) {
	all, _ := calls(script) // the script has been parsed before
	var servers [][]word
	var last []word
	forwarded := false
	for _, call := range all {
		last = nil
		for _, at := range call.words {
			last = append(last, Command{}.wordAt(word{shell: true}, script, at))
		}
		forwarded = forwarded || forwards(last)
		if startsEngine(last) {
			servers = append(servers, last)
		}
	}
	if servers == nil && last != nil && !forwarded {
		servers = [][]word{last}
	}
	var ends []int
	for _, words := range servers {
		if !forwards(words) && !takesArguments {
			ends = list.AppendNew(ends, words[len(words)-1].to)
		}
		_, start := program(words)
		for i := start; i < len(words); i++ {
			if m := flagWord.FindStringSubmatch(string(words[i].text)); m != nil && IsListenerFlag(m[2]) {
				if script = blank(script, words[i].span); m[3] == "" && i+1 < len(words) {
					script = blank(script, words[i+1].span)
				}
			}
		}
	}
	slices.Sort(ends)
	for _, end := range slices.Backward(ends) {
		script = script[:end] + ` "$@"` + script[end:]
	}
	return script, len(servers)
}

// blank puts spaces in the place of a word, so that the others stay where they are.
func blank(text string, at span) string {
	return text[:at.from] + strings.Repeat(" ", at.to-at.from) + text[at.to:]
}
