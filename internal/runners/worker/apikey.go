package worker

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"nightjar/internal/recipes/native"
	"nightjar/policies/engines"
)

// keyVariables name where an engine looks for its API key if no flag gives one.
var keyVariables = map[engines.Engine]string{engines.VLLM: "VLLM_API_KEY", engines.LlamaCpp: "LLAMA_API_KEY"}

// apiKey returns the key that a setup makes its server demand, if any. A real
// deployment usually has one.
func (l *launch) apiKey(s native.Setup) string {
	key := cmp.Or(flagValue(l.words(s), "--api-key", "--api_key"), lookup(s)(keyVariables[l.recipe.Engine]))
	if l.recipe.Engine == engines.LlamaCpp { // it takes a list
		key, _, _ = strings.Cut(key, ",")
	}
	return key
}

// flagValue returns the last value that words give a flag, under any of its names.
func flagValue(words []string, names ...string) (last string) {
	for i, word := range words {
		switch name, value, joined := strings.Cut(word, "="); {
		case !slices.Contains(names, name):
		case joined:
			last = value
		case i+1 < len(words):
			last = words[i+1]
		}
	}
	return last
}

// words returns a server's command line, as far as it can be told without
// running anything.
func (l *launch) words(s native.Setup) []string {
	own, _ := shell.Fields(l.recipe.Serve, lookup(s)) // none, if serve is more than one plain command
	return slices.Concat(own, s.Args)
}

func lookup(s native.Setup) func(string) string {
	return func(name string) string { return cmp.Or(s.Env[name], os.Getenv(name)) }
}
