package deploy

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/policies"
	"nightjar/policies/engines"
)

// This file knows what some names and flags are for.

var engineInImage = regexp.MustCompile(`(?:^|[-_])(sglang|vllm|atom|trtllm|llama[.-]?cpp|llama-server)(?:$|[-_])`)

// EngineOfImage returns the engine that an image's name shows, or "".
func EngineOfImage(image string) engines.Engine {
	repository := imageref.Parse(strings.ToLower(image)).Repository
	switch m := engineInImage.FindStringSubmatch(path.Base(repository)); {
	case strings.Contains(repository, "tensorrt-llm"):
		return engines.TensorRTLLM
	case m == nil:
		return ""
	case strings.HasPrefix(m[1], "llama"):
		return engines.LlamaCpp
	default:
		return engines.Engine(m[1])
	}
}

// ModelIn returns the model that flags or positional arguments name, or "".
func ModelIn(place Flags) string {
	flags, _ := place.List() // what cannot be read names none
	var positional []string
	if command, ok := place.(Command); ok {
		var engine engines.Engine
		if engine, positional = command.Program(); engine == "" && command.script {
			positional = nil // an unknown program itself
		}
	}
	for _, flag := range slices.Backward(flags) {
		if IsModelFlag(flag.Name) && len(flag.Values) > 0 {
			return flag.Values[0]
		}
	}
	if n := len(positional); n > 0 && positional[n-1] != "serve" {
		return positional[n-1]
	}
	if i := slices.IndexFunc(flags, func(f Flag) bool { return f.Name == "" && len(f.Values) == 1 }); i >= 0 {
		return flags[i].Value()
	}
	return ""
}

// IsSecret reports whether a flag or a variable holds a credential. It spares
// the switches and counts whose names end in "token".
func IsSecret(name, value string) bool {
	if len(value) < 8 && !strings.Contains(strings.ToLower(name), "key") {
		return false
	}
	return policies.IsSecret(name, value)
}

func plainName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }

// IsModelFlag reports whether a flag says which model to load.
func IsModelFlag(name string) bool {
	return slices.Contains([]string{"model", "model-path", "m", "hf", "hfr", "hf-repo"}, plainName(name))
}

// IsListenerFlag reports whether a flag says where a server listens or whom it
// lets in. A benchmark's server has its own port, and no key.
func IsListenerFlag(name string) bool {
	name = plainName(name)
	return slices.Contains([]string{"host", "port", "uds", "api-key", "api-key-file"}, name) || strings.HasPrefix(name, "ssl-")
}
