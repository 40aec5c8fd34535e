package advisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
	"github.com/sashabaranov/go-openai/jsonschema"

	"nightjar/tuner"
)

const (
	mostChanges  = 4
	mostSettings = 6 // in one change
	// mostStarts bounds the braces that are tried as the start of the answer.
	mostStarts = 50
)

// answerSchema is strict: every property is required and no other is allowed,
// so settings are lists of pairs and not maps.
func answerSchema() *jsonschema.Definition {
	object := func(properties map[string]jsonschema.Definition, required ...string) *jsonschema.Definition {
		return &jsonschema.Definition{Type: jsonschema.Object, Properties: properties, Required: required, AdditionalProperties: false}
	}
	list := func(of *jsonschema.Definition) jsonschema.Definition {
		return jsonschema.Definition{Type: jsonschema.Array, Items: of}
	}
	text := jsonschema.Definition{Type: jsonschema.String}
	pairs := list(object(map[string]jsonschema.Definition{"name": text, "value": text}, "name", "value"))
	change := object(map[string]jsonschema.Definition{
		"set": pairs, "unset": list(&text), "env": pairs, "unset_env": list(&text), "when": text,
	}, "set", "unset", "env", "unset_env", "when")
	return object(map[string]jsonschema.Definition{"changes": list(change)}, "changes")
}

type suggestion struct {
	Set      settings        `json:"set"`
	Unset    []string        `json:"unset"`
	Env      settings        `json:"env"`
	UnsetEnv []string        `json:"unset_env"`
	When     tuner.Condition `json:"when"`
}

// settings reads the schema's list of pairs, or the map that a model writes
// when nothing holds it to the schema.
type settings map[string]word

func (s *settings) UnmarshalJSON(data []byte) error {
	var pairs []struct {
		Name  string `json:"name"`
		Value word   `json:"value"`
	}
	if json.Unmarshal(data, &pairs) != nil {
		return json.Unmarshal(data, (*map[string]word)(s))
	}
	*s = settings{}
	for _, pair := range pairs {
		(*s)[pair.Name] = pair.Value
	}
	return nil
}

// word is a string, a number or a boolean, as text.
type word string

func (w *word) UnmarshalJSON(data []byte) error {
	if data[0] == '{' || data[0] == '[' {
		return errors.New("a value must be a single word")
	}
	if json.Unmarshal(data, (*string)(w)) != nil {
		*w = word(data)
	}
	return nil
}

func (s suggestion) change() tuner.Change {
	flag := func(name string) string { return strings.TrimLeft(strings.TrimSpace(name), "-") }
	c := tuner.Change{Set: map[string]string{}, Env: map[string]string{}, UnsetEnv: s.UnsetEnv, When: s.When}
	for name, value := range s.Set {
		if value == "" {
			value = tuner.On
		}
		c.Set[flag(name)] = string(value)
	}
	for name, value := range s.Env {
		c.Env[name] = string(value)
	}
	for _, name := range s.Unset {
		c.Unset = append(c.Unset, flag(name))
	}
	return tuner.Change{}.With(c)
}

func changesIn(reply openai.ChatCompletionResponse) ([]tuner.Change, error) {
	if len(reply.Choices) == 0 {
		return nil, errors.New("the reply holds no answer")
	}
	switch choice := reply.Choices[0]; {
	case choice.Message.Refusal != "", choice.FinishReason == openai.FinishReasonContentFilter:
		return nil, errors.New("the model refused to answer")
	case choice.FinishReason == openai.FinishReasonLength:
		return nil, errors.New("the answer was cut off; raise advisor.answer_tokens")
	default:
		return parseAnswer(textOf(choice.Message))
	}
}

// textOf returns a message's text, which some servers send in parts, with their thinking as others.
func textOf(message openai.ChatCompletionMessage) string {
	var text strings.Builder
	text.WriteString(message.Content)
	for _, part := range message.MultiContent {
		if part.Type == openai.ChatMessagePartTypeText {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// parseAnswer finds the answer among any reasoning, prose and code fences. One
// change that makes no sense does not spoil the others.
func parseAnswer(text string) ([]tuner.Change, error) {
	if _, after, ok := strings.Cut(text, "</think>"); ok {
		text = after
	}
	for range mostStarts {
		start := strings.IndexByte(text, '{')
		if start < 0 {
			break
		}
		var answer struct {
			Changes *[]json.RawMessage `json:"changes"`
		}
		if json.NewDecoder(strings.NewReader(text[start:])).Decode(&answer) == nil && answer.Changes != nil {
			return sensible(*answer.Changes)
		}
		text = text[start+1:]
	}
	return nil, errors.New("the answer is not the JSON that was asked for")
}

func sensible(items []json.RawMessage) ([]tuner.Change, error) {
	var changes []tuner.Change
	for _, item := range items {
		var s suggestion
		if json.Unmarshal(item, &s) != nil || len(s.Set)+len(s.Unset)+len(s.Env)+len(s.UnsetEnv) > mostSettings {
			continue
		}
		c := s.change()
		if len(changes) < mostChanges && !c.Empty() && !slices.ContainsFunc(changes, func(d tuner.Change) bool { return d.String() == c.String() }) {
			changes = append(changes, c)
		}
	}
	if len(changes) == 0 && len(items) > 0 {
		return nil, fmt.Errorf("none of the answer's %d changes can be read", len(items))
	}
	return changes, nil
}
