package loadgen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/input"
)

const (
	// defaultOSL is the output length of a record that suggests none.
	defaultOSL = 256
	// bytesPerToken estimates lengths that no server has counted.
	bytesPerToken = 4
)

// record is one request of a dataset: a prompt, or a chat that awaits an answer.
type record struct {
	prompt   string
	messages []message
	tools    json.RawMessage
	osl      int
}

type message struct {
	role string
	text string
	rest map[string]json.RawMessage // content that is not plain text, tool calls and the like
}

// MarshalJSON writes the message as the chat route takes it.
func (m message) MarshalJSON() ([]byte, error) {
	fields := map[string]any{"role": m.role, "content": m.text}
	for key, value := range m.rest {
		fields[key] = value
	}
	return json.Marshal(fields)
}

var errNoUserTurn = errors.New("the chat has no message from the user")

// roles maps the speakers of ShareGPT and OpenAI files to the chat route's.
var roles = map[string]string{
	"system": "system", "developer": "developer", "user": "user", "human": "user",
	"assistant": "assistant", "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant", "bing": "assistant", "model": "assistant",
	"function_call": "assistant", "tool": "tool", "function": "tool", "observation": "tool",
}

// lengthKeys give a record's output length, each also as max-tokens or maxTokens would spell it.
var lengthKeys = func() (keys []string) {
	for _, key := range []string{"output_tokens", "output_len", "output_length", "osl", "max_completion_tokens", "max_tokens", "max_new_tokens"} {
		keys = append(keys, key, strings.ReplaceAll(key, "_", "-"), strings.ReplaceAll(key, "_", ""))
	}
	return keys
}()

// object is a JSON object without its nulls, and with keys in lower case.
type object map[string]json.RawMessage

func objectOf(raw json.RawMessage) (object, bool) {
	var fields object
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		return nil, false
	}
	o := make(object, len(fields))
	for key, value := range fields {
		// Where two keys differ in case alone, the plain one wins.
		name := strings.ToLower(strings.TrimSpace(key))
		if string(value) != "null" && (name == key || fields[name] == nil) {
			o[name] = value
		}
	}
	return o, true
}

// first returns the first of the keys that is there, and its value.
func (o object) first(keys ...string) (string, json.RawMessage) {
	for _, key := range keys {
		if value, ok := o[key]; ok {
			return key, value
		}
	}
	return "", nil
}

func (o object) text(keys ...string) string {
	var text string
	_, value := o.first(keys...)
	_ = json.Unmarshal(value, &text) // anything else is no text
	return text
}

func parseRecord(raw json.RawMessage) (record, error) {
	o, ok := objectOf(raw)
	if !ok {
		o = object{"prompt": raw}
	} else if body, ok := objectOf(o["body"]); ok { // a line of an OpenAI batch
		o = body
	}
	r := record{tools: o["tools"]}
	var answer string
	key, value := o.first("messages", "conversations", "conversation", "prompt", "instruction", "text", "input", "question")
	switch {
	case key == "":
		return r, errors.New(`the record has no prompt; give it "prompt", "messages" or "conversations"`)
	case value[0] == '[':
		var err error
		if r.messages, answer, err = parseChat(value, o.text("system")); err != nil {
			return r, err
		}
	default:
		if r.prompt = o.text(key); strings.TrimSpace(r.prompt) == "" {
			return r, fmt.Errorf("%q is empty or is not text; write a string, or a list of messages", key)
		}
		if material := o.text("input", "context"); key == "instruction" && material != "" { // Alpaca and Dolly
			r.prompt += "\n\n" + material
		}
	}
	answer = cmp.Or(answer, o.text("completion", "response", "output", "answer"))
	r.osl = cmp.Or((len(answer)+bytesPerToken-1)/bytesPerToken, defaultOSL)
	if key, value := o.first(lengthKeys...); key != "" {
		n, err := input.Count(strings.Trim(string(value), `"`))
		if err != nil || n < 1 || n > maxLength {
			return r, fmt.Errorf("%q is not a length; write a whole number from 1 to %d", key, maxLength)
		}
		r.osl = n
	}
	return r, nil
}

// parseChat returns a chat up to where the model is to speak, and what it once answered.
func parseChat(raw json.RawMessage, system string) (messages []message, answer string, err error) {
	var turns []json.RawMessage
	if err := json.Unmarshal(raw, &turns); err != nil {
		return nil, "", errors.New("the chat is not a list of messages")
	}
	if system != "" {
		messages = append(messages, message{role: "system", text: system})
	}
	for i, turn := range turns {
		m, err := parseMessage(turn)
		if err != nil {
			return nil, "", fmt.Errorf("message %d %w", i+1, err)
		}
		messages = append(messages, m)
	}
	if !slices.ContainsFunc(messages, func(m message) bool { return m.role == "user" }) {
		return nil, "", errNoUserTurn
	}
	for messages[len(messages)-1].role == "assistant" {
		messages, answer = messages[:len(messages)-1], messages[len(messages)-1].text
	}
	return messages, answer, nil
}

func parseMessage(raw json.RawMessage) (message, error) {
	o, _ := objectOf(raw)
	m := message{role: roles[strings.ToLower(strings.TrimSpace(o.text("role", "from")))], text: o.text("content", "value")}
	if m.role == "" {
		return m, errors.New(`has no known speaker; set "role" to system, user, assistant or tool, or "from" to human or gpt`)
	}
	keep := func(key string, value json.RawMessage) {
		if m.rest == nil {
			m.rest = object{}
		}
		m.rest[key] = value
	}
	for _, key := range []string{"name", "tool_calls", "tool_call_id"} {
		if o[key] != nil {
			keep(key, o[key])
		}
	}
	var parts []struct{ Text string }
	switch _, content := o.first("content", "value"); {
	case content == nil && o["tool_calls"] != nil, content != nil && content[0] == '"':
	case json.Unmarshal(content, &parts) == nil:
		keep("content", content)
		for _, part := range parts {
			m.text += part.Text
		}
	default:
		return m, errors.New(`has no text; set "content" or "value" to a string`)
	}
	return m, nil
}

// request fits the record to the session's route. A chat sent as a completion
// is its messages, one paragraph each.
func (r record) request(s *session) request {
	text := r.prompt
	if r.messages != nil {
		paragraphs := make([]string, len(r.messages))
		for i, m := range r.messages {
			paragraphs[i] = m.text
		}
		text = strings.Join(paragraphs, "\n\n")
	}
	req := request{tools: r.tools, isl: len(text) / bytesPerToken, osl: r.osl}
	if r.messages != nil && s.api == Chat {
		req.prompt = mustJSON(r.messages)
	} else {
		req.prompt = s.prompt(text)
	}
	return req
}
