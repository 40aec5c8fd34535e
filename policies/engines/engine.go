package engines

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/yamlfile"
)

// Engine is an inference server's family. Its catalogue bears its name.
type Engine string

// The engines that Nightjar ships a catalogue for, and the rest.
const (
	SGLang      Engine = "sglang"
	VLLM        Engine = "vllm"
	TensorRTLLM Engine = "trtllm"
	ATOM        Engine = "atom"
	LlamaCpp    Engine = "llama.cpp"
	Other       Engine = "other"
)

// known have a built-in catalogue.
var known = []Engine{SGLang, VLLM, TensorRTLLM, ATOM, LlamaCpp}

var (
	engineAlias = map[string]Engine{
		"llamacpp": LlamaCpp, "llamaserver": LlamaCpp, "tensorrtllm": TensorRTLLM, "trt": TensorRTLLM,
	}
	engineOfOwn  = regexp.MustCompile(`^other/([a-z0-9][a-z0-9._-]*)$`)
	nameDividers = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

// Parse reads an engine as people write it. One of a team's own is
// written other/NAME, so that a misspelt engine is not taken for a new one.
func Parse(text string) (Engine, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if m := engineOfOwn.FindStringSubmatch(word); m != nil {
		return Engine(m[1]), nil
	}
	word = nameDividers.Replace(word)
	refusal := yamlfile.ChoiceError{Text: text}
	for _, known := range slices.Concat(known, []Engine{Other}) {
		if word == string(known) || engineAlias[word] == known {
			return known, nil
		}
		refusal.Options = append(refusal.Options, string(known))
	}
	return "", refusal
}

// writtenEngine is an engine in a file of knowledge.
type writtenEngine struct{ name Engine }

func (e *writtenEngine) UnmarshalText(text []byte) (err error) {
	e.name, err = Parse(string(text))
	return err
}
