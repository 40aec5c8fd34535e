package loadgen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

type message struct {
	role   string
	text   string
	filler int                        // words that stand in for an answer that the file lacks
	rest   map[string]json.RawMessage // content that is not plain text, tool calls and the like
}

func (m message) content() string {
	if m.filler == 0 {
		return m.text
	}
	filler := make([]string, m.filler)
	for i := range filler {
		filler[i] = words[i%len(words)]
	}
	return strings.Join(filler, " ")
}

// MarshalJSON writes the message as the chat route takes it.
func (m message) MarshalJSON() ([]byte, error) {
	fields := map[string]any{"role": m.role, "content": m.content()}
	for key, value := range m.rest {
		fields[key] = value
	}
	return json.Marshal(fields)
}

// prepend puts a paragraph before the message. It leaves the message's copies alone.
func (m *message) prepend(text string) {
	if text == "" {
		return
	}
	m.text = joinParagraphs(text, m.text)
	if parts, ok := m.rest["content"]; ok {
		first := mustJSON(map[string]string{"type": "text", "text": text})
		m.rest = maps.Clone(m.rest)
		m.rest["content"] = mustJSON(slices.Insert(member{value: parts}.items(), 0, first))
	}
}

// chat is a record's messages while they are read.
type chat struct {
	messages []message
	key      string // that they came from
	plain    bool   // whether that held one bare text
	answer   string // what the model once answered
	osl      int    // the length that the last turn asks for
}

var errNoUserTurn = errors.New("the chat has no message from the user")

// roles maps the speakers of ShareGPT and OpenAI files to the chat route's.
var roles = map[string]string{
	"system": "system", "developer": "developer", "user": "user", "human": "user",
	"assistant": "assistant", "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant", "bing": "assistant",
	"model": "assistant", "chatbot": "assistant", "bot": "assistant", "ai": "assistant",
	"function_call": "assistant", "tool": "tool", "function": "tool", "observation": "tool",
}

// firstTurnKeys open GuideLLM's numbered columns: prompt_0, prompt_1 and so on.
var firstTurnKeys = func() (keys []string) {
	for _, key := range promptKeys {
		keys = append(keys, key+"0", key+"1")
	}
	return keys
}()

// takeChat reads a record's prompt, in any of its shapes, as messages.
func (d *Dataset) takeChat(o object) (c chat, err error) {
	key, f := o.find(promptKeys...)
	if key == "" {
		return takeNumberedTurns(o)
	}
	c.key = key
	if f.isList() && key != "texts" && !slices.Contains(contextKeys[:2], key) {
		delete(o, key)
		return c, d.addTurns(&c, f)
	}
	text := o.text(key)
	if strings.TrimSpace(text) == "" {
		return c, fmt.Errorf("%q is empty or is not text; write a string, or a list of messages", f.name)
	}
	c.messages, c.plain = []message{{role: "user", text: text}}, true
	return c, nil
}

func takeNumberedTurns(o object) (c chat, err error) {
	key, _ := o.find(firstTurnKeys...)
	if key == "" {
		for _, key := range promptKeys {
			if f, there := o[key]; there && f.isList() {
				return c, errNoUserTurn
			} else if there {
				return c, fmt.Errorf("%q is empty or is not text; write a string, or a list of messages", f.name)
			}
		}
		return c, errNoPrompt
	}
	stem := key[:len(key)-1]
	for turn := int(key[len(stem)] - '0'); ; turn++ {
		numbered := func(keys ...string) (all []string) {
			for _, key := range keys {
				all = append(all, key+strconv.Itoa(turn))
			}
			return all
		}
		text := o.text(numbered(stem)...)
		if text == "" {
			return c, nil
		}
		osl, err := takeLength(o, numbered(oslKeys...)...)
		if err != nil {
			return c, err
		}
		if turn < 2 {
			c.addSystem(o.text(numbered(systemKeys...)...))
		}
		c.ask(message{role: "user", text: text}, osl)
		if answer := o.text(numbered(answerKeys...)...); answer != "" {
			c.messages = append(c.messages, message{role: "assistant", text: answer})
		}
	}
}

// ask adds one turn of a file that keeps only the user's side. The turn before
// it gets an answer of the length that it asked for.
func (c *chat) ask(m message, osl int) {
	if n := len(c.messages); n > 0 && c.messages[n-1].role == "user" && m.role == "user" {
		c.messages = append(c.messages, message{role: "assistant", filler: cmp.Or(c.osl, defaultOSL)})
	}
	c.messages, c.osl = append(c.messages, m), osl
}

// addTurns reads a list of messages, of AIPerf's turns, of bare questions, or
// of pairs of a question and its answer.
func (d *Dataset) addTurns(c *chat, list member) error {
	for i, turn := range list.items() {
		var pair []string
		var question string
		o, _ := objectOf(turn)
		switch key, _ := o.find("text", "texts"); {
		case json.Unmarshal(turn, &pair) == nil && len(pair) == 2:
			c.messages = append(c.messages, message{role: "user", text: pair[0]}, message{role: "assistant", text: pair[1]})
		case json.Unmarshal(turn, &question) == nil && question != "":
			c.ask(message{role: "user", text: question}, 0)
		case key != "" && o["content"].empty() && o["value"].empty():
			osl, err := takeLength(o, oslKeys...)
			role := roles[strings.ToLower(cmp.Or(o.text("role", "from"), "user"))]
			if err != nil || role == "" {
				return fmt.Errorf("message %d: %w", i+1, cmp.Or(err, errNoSpeaker))
			}
			c.ask(message{role: role, text: o.text(key)}, osl)
		default:
			m, err := takeMessage(o)
			if err != nil {
				return fmt.Errorf("message %d %w", i+1, err)
			}
			c.messages = append(c.messages, m)
		}
		d.omitted.note(list.name+".", o)
	}
	return nil
}

var errNoSpeaker = errors.New(`has no known speaker; set "role" to system, user, assistant or tool, or "from" to human or gpt`)

func takeMessage(o object) (message, error) {
	m := message{role: roles[strings.ToLower(strings.TrimSpace(o.text("role", "from")))]}
	if m.role == "" {
		return m, errNoSpeaker
	}
	keep := func(key string, value json.RawMessage) {
		if m.rest == nil {
			m.rest = map[string]json.RawMessage{}
		}
		m.rest[key] = value
	}
	for _, key := range []string{"name", "tool_calls", "tool_call_id"} {
		if found, f := o.take(fold(key)); found != "" {
			keep(key, f.value)
		}
	}
	var parts []struct{ Text string }
	blank := !o["content"].isList() && o["content"].value != nil || o["value"].value != nil
	switch key, content := o.take("content", "value", "message"); {
	case key == "" && (blank || m.rest["tool_calls"] != nil):
	case json.Unmarshal(content.value, &m.text) == nil:
	case json.Unmarshal(content.value, &parts) == nil:
		keep("content", content.value)
		for _, part := range parts {
			m.text += part.Text
		}
	default:
		return m, errors.New(`has no text; set "content" or "value" to a string`)
	}
	return m, nil
}

// takeHistory returns the turns before the record's own. A history of
// another shape stays in the record, to be sent as context or named as left out.
func (d *Dataset) takeHistory(o object) []message {
	key, f := o.find(historyKeys...)
	if key == "" || !f.isList() {
		return nil
	}
	var c chat
	var lines []string
	if json.Unmarshal(f.value, &lines) == nil { // the two sides in turn
		for i, text := range lines {
			c.messages = append(c.messages, message{role: []string{"user", "assistant"}[i%2], text: text})
		}
	} else if d.addTurns(&c, f) != nil {
		return nil
	}
	delete(o, key)
	return c.messages
}

// addSystem keeps to one system message, as many chat templates insist.
func (c *chat) addSystem(text string) {
	switch {
	case text == "":
	case len(c.messages) == 0 || c.messages[0].role != "system":
		c.messages = slices.Insert(c.messages, 0, message{role: "system", text: text})
	case c.messages[0].text != text:
		c.messages[0].prepend(text)
	}
}

// awaitAnswer ends the chat where the model is to speak.
func (c *chat) awaitAnswer() error {
	if !slices.ContainsFunc(c.messages, func(m message) bool { return m.role == "user" }) {
		return errNoUserTurn
	}
	for last := len(c.messages) - 1; c.messages[last].role == "assistant"; last-- {
		c.messages, c.answer = c.messages[:last], c.messages[last].text
	}
	filler := 0
	for _, m := range c.messages {
		filler += m.filler
	}
	if filler > maxLength {
		return fmt.Errorf("the turns ask for over %d tokens; shorten the chat", maxLength)
	}
	return nil
}

// addContext puts a record's material into the user's last message: after an
// instruction, as Alpaca and Dolly have it, and before anything else.
func (c *chat) addContext(o object) {
	var material []string
	for _, key := range slices.Concat(historyKeys, contextKeys) {
		material = append(material, o.text(key))
	}
	for i, m := range slices.Backward(c.messages) {
		if m.role != "user" {
			continue
		}
		if c.plain && c.key == "instruction" {
			c.messages[i].text = joinParagraphs(m.text, joinParagraphs(material...))
		} else {
			c.messages[i].prepend(joinParagraphs(material...))
		}
		return
	}
}
