package loadgen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
)

const (
	// defaultOSL is the output length of a record that suggests none.
	defaultOSL = 256
	// bytesPerToken estimates lengths that no server has counted.
	bytesPerToken = 4
	// maxWrapping is how deep records, and texts, may lie inside other values.
	maxWrapping = 3
)

// record is one request of a dataset: a prompt, a chat that awaits an answer,
// or a line of a trace, which gives a length in place of text.
type record struct {
	prompt   string
	messages []message
	tools    json.RawMessage
	isl      int      // in a trace
	blocks   []string // in a trace, names for the blocks of the prompt
	osl      int
}

// The keys of a record, folded, in order of preference. They include the
// columns of GuideLLM's mapper and the fields of AIPerf's custom datasets.
var (
	bodyKeys   = []string{"body", "payload"}
	promptKeys = []string{
		"messages", "conversations", "conversation", "prompt", "instruction", "text", "question", "query", "input",
		"turns", "prompts", "questions", "texts", "textinput", "inputs", "content", "contents", "turn", "instructions",
		"context", "contexts",
	}
	systemKeys  = []string{"system", "systemprompt", "systemprompts", "systemmessage", "prefix", "prefixes", "instructions"}
	historyKeys = []string{"history", "chathistory", "conversationhistory"}
	contextKeys = []string{"context", "contexts", "documents", "document", "passages", "passage", "input"}
	toolKeys    = []string{"tools", "tooldefinitions", "functions"}
	answerKeys  = []string{"completion", "response", "output", "answer"}
	oslKeys     = []string{
		"outputtokens", "outputtokenscount", "completiontokenscount", "outputlen", "outputlength", "osl",
		"maxcompletiontokens", "maxtokens", "maxnewtokens", "maxoutputtokens",
	}
	islKeys = []string{"inputlength", "prompttokenscount", "inputtokenscount", "in"}
)

var errNoPrompt = errors.New(`the record has no prompt; give it "prompt", "messages" or "conversations"`)

// add reads one value of a file: a record, or an object around a list of them.
func (d *Dataset) add(raw json.RawMessage, depth int) error {
	o, ok := objectOf(raw)
	if !ok {
		o = object{"prompt": {"prompt", raw}}
	}
	d.unwrapBody(o)
	if key := listKey(o); key != "" && depth > 0 {
		_, list := o.take(key)
		d.omitted.note("", o)
		for i, item := range list.items() {
			if err := d.add(item, depth-1); err != nil {
				return fmt.Errorf("in item %d of its list, %w", i+1, err)
			}
		}
		return nil
	}
	switch r, err := d.parseRecord(o); {
	case errors.Is(err, errNoUserTurn):
		d.skipped++
	case err != nil:
		return err
	case len(d.records) == maxRequests:
		return fmt.Errorf("the dataset has over %d records; use a sample of it", maxRequests)
	default:
		d.omitted.note("", o)
		d.records = append(d.records, r)
	}
	return nil
}

// unwrapBody lifts the fields of a whole request, as an OpenAI batch and
// AIPerf keep one, into the record.
func (d *Dataset) unwrapBody(o object) {
	key, f := o.find(bodyKeys...)
	if body, ok := objectOf(f.value); ok {
		delete(o, key)
		for key, inner := range body {
			if outer, taken := o[key]; taken {
				d.omitted.note("", object{key: outer})
			}
			o[key] = inner
		}
	}
}

// listKey returns the key of an object's list of records, if that is what it holds.
func listKey(o object) string {
	opens := func(f member, with string) bool {
		return f.isList() && strings.HasPrefix(strings.TrimSpace(string(f.value[1:])), with)
	}
	if key, f := o.find(promptKeys...); key != "" {
		if slices.Contains([]string{"prompt", "prompts", "questions"}, key) && opens(f, `"`) {
			return key
		}
		return ""
	}
	if key, _ := o.find(slices.Concat(islKeys, firstTurnKeys)...); key != "" {
		return ""
	}
	var lists []string
	for key, f := range o {
		if opens(f, "{") {
			lists = append(lists, key)
		}
	}
	if len(lists) != 1 {
		return ""
	}
	return lists[0]
}

func (d *Dataset) parseRecord(o object) (r record, err error) {
	c, err := d.takeChat(o)
	if errors.Is(err, errNoPrompt) {
		return takeTrace(o)
	} else if err != nil {
		return r, err
	}
	r.tools = takeTools(o)
	c.messages = slices.Concat(d.takeHistory(o), c.messages)
	c.addSystem(o.text(systemKeys...))
	if err := c.awaitAnswer(); err != nil {
		return r, err
	}
	c.addContext(o)
	if c.plain && len(c.messages) == 1 && r.tools == nil {
		r.prompt = c.messages[0].text
	} else {
		r.messages = c.messages
	}
	r.osl, err = takeLength(o, oslKeys...)
	if r.osl = cmp.Or(r.osl, c.osl); r.osl == 0 {
		answer := c.answer
		if answer == "" {
			answer = o.text(answerKeys...)
		}
		r.osl = cmp.Or((len(answer)+bytesPerToken-1)/bytesPerToken, defaultOSL)
	}
	return r, err
}

// takeLength returns 0 if the record states none.
func takeLength(o object, keys ...string) (int, error) {
	key, f := o.take(keys...)
	if key == "" {
		return 0, nil
	}
	n, err := input.Count(strings.Trim(string(f.value), `"`))
	if err != nil || n < 1 || n > maxLength {
		return 0, fmt.Errorf("%q is not a length; write a whole number from 1 to %d", f.name, maxLength)
	}
	return n, nil
}

// takeTools returns a record's tools as the chat route takes them. Files also
// keep them as JSON inside a string, and as bare functions.
func takeTools(o object) json.RawMessage {
	key, f := o.find(toolKeys...)
	if text, err := strconv.Unquote(string(f.value)); err == nil {
		f.value = json.RawMessage(text)
	}
	tools := f.items()
	if len(tools) == 0 {
		return nil
	}
	delete(o, key)
	for i, tool := range tools {
		if fields, _ := objectOf(tool); fields["type"].empty() && !fields["name"].empty() {
			tools[i] = mustJSON(map[string]any{"type": "function", "function": tool})
		}
	}
	return mustJSON(tools)
}

// request fits the record to the session's route. A chat sent as a completion
// is its messages, one paragraph each. tag, if any, goes before everything.
func (r record) request(s *session, tag string) request {
	messages := slices.Clone(r.messages)
	if messages == nil {
		messages = []message{{role: "user", text: r.prompt}}
	}
	messages[0].prepend(tag)
	paragraphs := make([]string, len(messages))
	for i, m := range messages {
		paragraphs[i] = m.content()
	}
	text := strings.Join(paragraphs, "\n\n")
	req := request{tools: r.tools, isl: len(text) / bytesPerToken, osl: r.osl}
	if s.api == Chat {
		req.prompt = mustJSON(messages)
	} else {
		req.prompt = s.prompt(text)
	}
	return req
}
