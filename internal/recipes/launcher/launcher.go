// Package launcher knows the commands that start each engine's server.
package launcher

import (
	"path"

	"nightjar/policies"
)

// launchers are a program, or -m for Python's, and the word after it if one is
// needed. The first that fits counts.
var launchers = []struct {
	engine        policies.Engine
	program, next string
}{
	{policies.VLLM, "vllm", "serve"},
	{policies.VLLM, "-m", "vllm.entrypoints.openai.api_server"},
	{policies.SGLang, "sglang", "serve"},
	{policies.SGLang, "-m", "sglang.launch_server"},
	{policies.ATOM, "-m", "atom.entrypoints.openai_server"},
	{policies.TensorRTLLM, "trtllm-serve", "serve"},
	{policies.TensorRTLLM, "trtllm-serve", ""},
	{policies.LlamaCpp, "llama-server", ""},
}

// ConfigFlags name a file from which a server reads more settings.
var ConfigFlags = []string{"config", "extra-llm-api-options"}

// Match returns the engine whose server the first words start, and how many
// words that takes: 0 if they start none. There must be a word.
func Match(words []string) (policies.Engine, int) {
	program := path.Base(words[0])
	for _, l := range launchers {
		switch {
		case l.program != program:
		case l.next == "":
			return l.engine, 1
		case len(words) > 1 && words[1] == l.next:
			return l.engine, 2
		}
	}
	return "", 0
}
