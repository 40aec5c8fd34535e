package deploy

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/launcher"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
)

// word is one argument of a command, and where it is written.
type word struct {
	node *yamlfile.Node
	span          // within the node's text
	text template // without its quoting
	raw  string   // with it

	item  int  // the node's index in the command's list; -1 if the command is a string
	whole bool // the node is exactly this word, with no quoting of a shell's
	shell bool // a shell expands it
	outer byte // the quote around the script that it is part of, as in sh -c "…"

	env    []template // of a call's first word: each NAME=value that the script gives the call
	locals []template // and each that it has set before, exported or not
}

var (
	shellProgram = regexp.MustCompile(`^(ba|da|z|a)?sh$`)
	shellOption  = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	spacedFlag   = regexp.MustCompile(`^--?[A-Za-z][\w.-]*\s+\S`)
	moduleEngine = regexp.MustCompile(`^(vllm|sglang|atom)\.|^dynamo\.(vllm|sglang|trtllm)\b`)
	allArguments = regexp.MustCompile(`\$\{?[@*]`)
	otherModule  = regexp.MustCompile(`bench|batch|compile|router|\.gguf$`)
	// wrappers take switches of their own, and then the program.
	wrappers = regexp.MustCompile(`^(mpirun|mpiexec|srun|numactl)$`)
)

// words splits the command. Where it is a shell's script, they are the words
// of the script's call to the server.
func (c Command) words() ([]word, error) {
	if c.node.Kind() == yamlfile.Sequence {
		return c.listWords()
	}
	words, err := c.split(word{node: c.node, item: -1, shell: c.script}, c.node.Text())
	i := scriptAt(words)
	if err != nil || i < 0 {
		return words, err
	}
	escapable := shellEscapes
	if c.server.Dialect == Compose && !c.script {
		escapable += " " // Compose drops the backslash of a continuation that YAML has folded
	}
	script, places := unquoteWith(words[i].raw, escapable)
	inner, err := c.split(word{node: c.node, item: -1, shell: true, outer: places[0].quote}, script)
	for n, w := range inner {
		inner[n].span = span{words[i].from + places[w.from].from, words[i].from + places[w.to-1].to}
	}
	return inner, err
}

// itemWords returns each item of a list as one word.
func (c Command) itemWords() []word {
	var words []word
	for i, item := range c.node.Items() {
		text := item.Text()
		words = append(words, word{
			node: item, span: span{0, len(text)}, text: c.server.Dialect.template(text, false), raw: text, item: i, whole: true,
		})
	}
	return words
}

func (c Command) listWords() ([]word, error) {
	words := c.itemWords()
	for _, w := range words {
		if err := w.node.Expect(yamlfile.Scalar); err != nil {
			return nil, err
		}
	}
	i := scriptAt(words)
	// Kubernetes keeps "sh -c" in command, and the script alone in args.
	if len(words) == 1 && hasSpace(words[0].raw) && words[0].raw[0] != '-' {
		i = 0
	}
	if i >= 0 {
		inner, err := c.split(word{node: words[i].node, item: i, shell: true}, words[i].raw)
		// The item after the script is its name, and the rest are what "$@" stands for.
		if at := slices.IndexFunc(inner, isForwarded); at >= 0 && i+2 < len(words) {
			words[i+2].env = inner[at].env
			inner = slices.Replace(inner, at, at+1, words[i+2:]...)
		} else if i+2 < len(words) && allArguments.MatchString(words[i].raw) { // it sifts them first
			inner = append(inner, words[i+2:]...)
		}
		return inner, err
	}
	var all []word
	for _, w := range words {
		parts := []word{w}
		if spacedFlag.MatchString(w.raw) {
			var err error
			if parts, err = c.split(word{node: w.node, item: w.item}, w.raw); err != nil {
				return nil, err
			}
		}
		all = append(all, parts...)
	}
	return all, nil
}

func isForwarded(w word) bool { return w.text == "$@" || w.text == "${@}" }

func hasSpace(text string) bool { return strings.ContainsAny(strings.TrimSpace(text), " \n") }

// scriptAt returns the index of the script in "sh -c SCRIPT", or -1. The shell
// itself may be the image's entry point.
func scriptAt(words []word) int {
	named := false
	for i := 1; i < len(words); i++ {
		named = named || shellProgram.MatchString(path.Base(string(words[i-1].text)))
		if (named || i == 1) && shellOption.MatchString(string(words[i-1].text)) && hasSpace(string(words[i].text)) {
			return i
		}
	}
	return -1
}

// split returns the words, each like proto, of the call that starts an engine
// or else of the last call.
func (c Command) split(proto word, text string) ([]word, error) {
	var err error
	flat := text
	if !proto.shell {
		flat, err = oneLine(text)
	}
	var all []call
	if err == nil {
		all, err = calls(flat)
	}
	if err != nil {
		return nil, proto.node.Errorf("this command cannot be split into words (%v); mend it, or write it as a list", err)
	}
	var chosen []word
	for n, call := range all {
		words := make([]word, len(call.words))
		for i, at := range call.words {
			words[i] = c.wordAt(proto, text, at)
		}
		for _, at := range call.env {
			words[0].env = append(words[0].env, c.wordAt(proto, text, at).text)
		}
		for _, at := range call.locals {
			words[0].locals = append(words[0].locals, c.wordAt(proto, text, at).text)
		}
		if n > 0 && flagWord.MatchString(string(words[0].text)) {
			return nil, proto.node.Errorf("a line starts with a flag, which a shell would run as a command; end the line before it with \\")
		}
		if likelihood(words) >= likelihood(chosen) {
			chosen = words
		}
	}
	return chosen, nil
}

func (c Command) wordAt(w word, text string, at span) word {
	w.span, w.raw = at, text[at.from:at.to]
	plain, _ := unquote(w.raw)
	if w.shell {
		plain = c.server.Dialect.protect(w.raw)
	}
	w.text = c.server.Dialect.template(plain, w.shell)
	return w
}

// likelihood ranks a call as the server's: it names an engine, and it passes the script's arguments on.
func likelihood(words []word) (n int) {
	if startsEngine(words) {
		n += 2
	}
	if forwards(words) {
		n++
	}
	return n
}

func forwards(words []word) bool { return slices.ContainsFunc(words, isForwarded) }

func startsEngine(words []word) bool {
	engine, _ := program(words)
	return engine != ""
}

// program finds the engine that a command starts, and the index of its first
// argument. Whatever comes before, such as numactl and its flags, is skipped.
func program(words []word) (engines.Engine, int) {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = string(w.text)
	}
	before, wrapped := "", false
	for i, text := range texts {
		isValue := strings.HasPrefix(before, "--") && !strings.Contains(before, "=") && !wrapped
		wrapped = wrapped || wrappers.MatchString(path.Base(text))
		if engine, n := launcher.Match(texts[i:]); n > 1 || n == 1 && !isValue {
			return engine, i + n
		}
		// Any other module of an engine's is taken for its server too.
		if m := moduleEngine.FindStringSubmatch(text); before == "-m" && m != nil && !otherModule.MatchString(text) {
			return engines.Engine(m[1] + m[2]), i + 1
		}
		before = text
	}
	if i := slices.Index(texts, "-m"); i > 0 && strings.HasPrefix(path.Base(texts[i-1]), "python") {
		return "", min(i+2, len(words))
	}
	return "", 0
}
