// Package launcher knows the commands that start each engine's server.
package launcher

import (
	"path"

	"nightjar/policies/engines"
)

// launchers are a program, or -m for Python's, and the word after it if one is
// needed. The first that fits counts.
var launchers = []struct {
	engine        engines.Engine
	program, next string
}{
	{engines.VLLM, "vllm", "serve"},
	{engines.VLLM, "-m", "vllm.entrypoints.openai.api_server"},
	{engines.SGLang, "sglang", "serve"},
	{engines.SGLang, "-m", "sglang.launch_server"},
	{engines.ATOM, "-m", "atom.entrypoints.openai_server"},
	{engines.TensorRTLLM, "trtllm-serve", "serve"},
	{engines.TensorRTLLM, "trtllm-serve", ""},
	{engines.LlamaCpp, "llama-server", ""},
}

// ConfigFlags name a file from which a server reads more settings.
var ConfigFlags = []string{"config", "extra-llm-api-options"}

// Match returns the engine whose server the first words start, and how many
// words that takes: 0 if they start none. There must be a word.
func Match(words []string) (engines.Engine, int) {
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
