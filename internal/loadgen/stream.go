package loadgen

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"
)

// streamError is a way for a stream to be wrong. It quotes nothing of it.
type streamError string

func (e streamError) Error() string { return string(e) }

const (
	errBroken     streamError = "the connection broke"
	errNotStream  streamError = "the reply was not a stream of events"
	errMalformed  streamError = "a chunk of the stream was not valid"
	errOversized  streamError = "an event of the stream was over 8 MiB"
	errUnfinished streamError = "the stream ended with no finish reason"
	errAborted    streamError = "the server aborted the request"
	errTokenless  streamError = "the stream held no output"
	errBlank      streamError = "most answers had no text"
	errEndless    streamError = "the stream ran on far past max_tokens"
	errNoUsage    streamError = "the stream ended without its token counts"
)

// overrun is by how many events a stream may exceed four for each token that
// was asked for.
const overrun = 1 << 17

// finishes are the finish reasons of a request that was served in full.
var finishes = []string{"length", "stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "max_tokens"}

type usage struct {
	Input   int `json:"prompt_tokens"`
	Output  int `json:"completion_tokens"`
	Details struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type chunk struct {
	Choices []choice        `json:"choices"`
	Usage   *usage          `json:"usage"`
	Object  string          `json:"object"`
	Error   json.RawMessage `json:"error"`
}

type choice struct {
	Text  *string `json:"text"` // nil in a chat
	Delta struct {
		Role             string `json:"role"`
		Content          string `json:"content"`
		Reasoning        string `json:"reasoning"`
		ReasoningContent string `json:"reasoning_content"`
		ToolCalls        []struct {
			Function json.RawMessage `json:"function"`
		} `json:"tool_calls"`
	} `json:"delta"`
	Finish string `json:"finish_reason"`
}

func (c choice) text() string {
	text := cmp.Or(c.Delta.Reasoning, c.Delta.ReasoningContent) + c.Delta.Content
	if c.Text != nil {
		text += *c.Text
	}
	return text
}

// stream is what has come back for one request.
type stream struct {
	sent        instant   // or when it was due
	asked       int       // tokens
	outputs     []instant // when each chunk with output came
	leading     []instant // the chunks that came before any text, a role aside
	chat        bool      // whether those were a chat's, which can be empty without a token
	blank       bool      // whether the answer is whole, but has no text
	unprintable instant   // the last chunk amid the output that had no text
	end         instant   // of the last line
	usage       *usage
	finish      string
	finished    instant
	events      int
	size        int // bytes of output
	done        bool

	text     *bytes.Buffer // if set, collects the output
	pulse    *pulse        // if set, is told of output
	maxWait  time.Duration // if set, the stream is skimmed, and only its first output and its end are timed
	template chunkTemplate
	joined   []byte // the first lines of an event that has several
}

// exchange sends a request and reads its stream to the end.
func (c *connection) exchange(ctx context.Context, wire []byte, s *stream, timeout time.Duration) error {
	resp, err := c.send(ctx, wire, timeout) //nolint:bodyclose // the body is drained, or the connection closed
	switch {
	case err != nil:
	case resp.StatusCode != http.StatusOK:
		err = refusalOf(resp)
	default:
		if c.buffer == nil {
			c.buffer = make([]byte, 4096)
		}
		err = s.read(resp.Body, c.buffer, c.socket)
	}
	if err != nil || resp.Close || s.maxWait > 0 || !c.drain(resp.Body) {
		c.close()
	}
	return classify(ctx, err, timeout)
}

// drain reads the end of a body, and reports whether the connection can be used
// again. It does not wait for a server that holds the stream open.
func (c *connection) drain(body io.Reader) bool {
	if c.socket.SetDeadline(time.Now().Add(20*time.Millisecond)) != nil {
		return false
	}
	_, err := io.Copy(io.Discard, body)
	return err == nil
}

// read takes in server-sent events up to [DONE] or the end of the body.
func (s *stream) read(body io.Reader, buffer []byte, from *socket) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(buffer, maxReply)
	for !s.done && lines.Scan() {
		waiting := len(s.outputs) == 0
		s.end = max(from.arrived, s.sent)
		if err := s.line(lines.Bytes(), s.end); err != nil {
			// A line that a broken connection cut short is not the server's syntax.
			return cmp.Or(lines.Err(), err)
		}
		if s.maxWait > 0 && waiting && len(s.outputs) > 0 {
			from.batchReads(s.maxWait)
		}
	}
	switch err := lines.Err(); {
	case s.done:
	case errors.Is(err, bufio.ErrTooLong):
		return errOversized
	case err != nil:
		return err
	case len(s.joined) > 0:
		return errMalformed
	case s.events == 0:
		return errNotStream
	}
	switch {
	case s.finish == "":
		return errUnfinished
	case len(s.outputs) == 0:
		return s.acceptBlank()
	case s.chat:
		return nil
	}
	// Where the server's total shows that tokens went unseen, the first were special ones.
	unseen := min(max(s.tokens()-len(s.outputs), 0), len(s.leading))
	s.outputs = slices.Insert(s.outputs, 0, s.leading[len(s.leading)-unseen:]...)
	return nil
}

// acceptBlank takes an answer without text for one of special tokens, if the
// server's count shows every token that was asked for. Any other is empty.
func (s *stream) acceptBlank() error {
	if s.asked == 0 || !s.counted() || s.usage.Output < s.asked {
		return errTokenless
	}
	s.blank = true
	s.outputs = append(s.outputs, s.leading[max(len(s.leading)-s.tokens(), 0):]...)
	if len(s.outputs) < s.tokens() {
		s.outputs = append(s.outputs, s.finished)
	}
	return nil
}

func (s *stream) line(line []byte, at instant) error {
	if len(line) == 0 {
		if len(s.joined) > 0 {
			return errMalformed
		}
		return nil
	}
	name, data, _ := bytes.Cut(line, []byte(":"))
	data = bytes.TrimSpace(data)
	switch string(name) {
	case "data", "\ufeffdata":
		return s.data(data, at)
	case "error": // older llama.cpp
		return &refusal{message: messageOf(data)}
	case `{"error"`:
		return &refusal{message: messageOf(line)}
	case "event":
		if string(data) == "error" {
			return &refusal{}
		}
	}
	return nil
}

func (s *stream) data(data []byte, at instant) error {
	s.events++
	switch {
	case s.events > 4*s.asked+overrun:
		return errEndless
	case len(data) == 0:
		return nil
	case len(s.joined) > 0:
		data = append(s.joined, data...)
	case s.template.fits(data):
		s.size += len(data) - len(s.template.before) - len(s.template.after)
		s.output(at)
		return nil
	case string(data) == "[DONE]":
		s.done = true
		return nil
	}
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		// The event may go on in the next line.
		if syntax, ok := errors.AsType[*json.SyntaxError](err); !ok || syntax.Offset < int64(len(data)) || len(data) > 64<<10 {
			return errMalformed
		}
		s.joined = append(s.joined[:0], data...)
		return nil
	}
	s.joined = s.joined[:0]
	return s.chunk(c, data, at)
}

func (s *stream) chunk(c chunk, data []byte, at instant) error {
	if c.Object == "error" || len(c.Error) > 0 && string(c.Error) != "null" {
		return &refusal{message: messageOf(data)}
	}
	if u := c.Usage; u != nil {
		if max(u.Input, u.Output, u.Details.Cached) > 4*maxLength {
			return errMalformed
		}
		s.usage = u
	}
	if len(c.Choices) == 0 {
		return nil
	}
	first := c.Choices[0]
	if first.Finish != "" && !slices.Contains(finishes, first.Finish) {
		return errAborted
	}
	if s.finish == "" && first.Finish != "" {
		s.finish, s.finished = first.Finish, at
	}
	text := first.text()
	s.size += len(text)
	for _, call := range first.Delta.ToolCalls {
		s.size += len(call.Function)
	}
	switch {
	case s.text != nil && text != "":
		s.text.WriteString(text)
		s.output(at)
	case text != "" || len(first.Delta.ToolCalls) > 0:
		s.output(at)
		if c.Usage == nil && s.finish == "" {
			s.template.learn(data, text)
		}
	case s.finish == "" && len(s.outputs) > 0:
		s.unprintable = at
	case s.finish == "" && first.Delta.Role == "":
		s.leading = append(s.leading, at)
		s.chat = first.Text == nil
	}
	return nil
}

func (s *stream) output(at instant) {
	s.outputs = append(s.outputs, at)
	s.pulse.beat()
}

// counted reports whether the server said how many tokens it wrote.
func (s *stream) counted() bool { return s.usage != nil && s.usage.Output > 0 }

// tokens returns the length of the output: by the server's count, or else one a chunk.
func (s *stream) tokens() int {
	if s.counted() {
		return s.usage.Output
	}
	return len(s.outputs)
}

// last returns when the last token came. Special tokens and parts of a
// character come as chunks with no text, which count where the server's total
// shows that tokens went unseen.
func (s *stream) last() instant {
	last := s.outputs[len(s.outputs)-1]
	if s.tokens() > len(s.outputs) {
		return max(last, s.unprintable)
	}
	return last
}
