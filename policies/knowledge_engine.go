package policies

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/yamlfile"
)

// knownEngines have a built-in catalogue.
var knownEngines = []Engine{SGLang, VLLM, TensorRTLLM, ATOM, LlamaCpp}

var (
	engineAlias  = map[string]Engine{"llamacpp": LlamaCpp, "llamaserver": LlamaCpp, "tensorrtllm": TensorRTLLM, "trt": TensorRTLLM}
	engineOfOwn  = regexp.MustCompile(`^other/([a-z0-9][a-z0-9._-]*)$`)
	nameDividers = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

// ParseEngine reads an engine as people write it. One of a team's own is
// written other/NAME, so that a misspelt engine is not taken for a new one.
func ParseEngine(text string) (Engine, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if m := engineOfOwn.FindStringSubmatch(word); m != nil {
		return Engine(m[1]), nil
	}
	word = nameDividers.Replace(word)
	refusal := yamlfile.ChoiceError{Text: text}
	for _, known := range slices.Concat(knownEngines, []Engine{OtherEngine}) {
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
	e.name, err = ParseEngine(string(text))
	return err
}
