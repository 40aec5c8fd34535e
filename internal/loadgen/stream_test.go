package loadgen

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"nightjar/policies"
)

const ms = time.Millisecond

// piece is what arrives at one moment.
type piece struct {
	at   time.Duration
	text string
}

// tape plays pieces to a stream, and sets the socket's clock as it goes.
type tape struct {
	socket
	pieces []piece
}

func (p *tape) Read(buffer []byte) (int, error) {
	if len(p.pieces) == 0 {
		return 0, io.EOF
	}
	next := &p.pieces[0]
	n := copy(buffer, next.text)
	p.arrived = next.at
	if next.text = next.text[n:]; next.text == "" {
		p.pieces = p.pieces[1:]
	}
	return n, nil
}

func TestStreamTiming(t *testing.T) {
	end := func(tokens int) piece { return piece{900 * ms, finish("length") + counts(5, tokens) + done} }
	for _, c := range []struct {
		name             string
		pieces           []piece
		ttft, tpot, e2el time.Duration
	}{
		{"several tokens a chunk", []piece{{100 * ms, token("a")}, {130 * ms, token("bcd")}, {160 * ms, token("efg")}, end(7)}, 100 * ms, 10 * ms, 160 * ms},
		{"a role comes before the prefill ends", []piece{{ms, delta(`"role":"assistant","content":""`)}, {100 * ms, delta(`"content":"a"`)}, {120 * ms, delta(`"content":"b"`)}, end(2)}, 100 * ms, 20 * ms, 120 * ms},
		{"reasoning is output", []piece{{50 * ms, delta(`"reasoning":"a"`)}, {60 * ms, delta(`"reasoning_content":"b","content":null`)}, {90 * ms, delta(`"content":"c"`)}, end(3)}, 50 * ms, 20 * ms, 90 * ms},
		{"a tool call is output", []piece{{50 * ms, delta(`"tool_calls":[{"index":0}]`)}, {70 * ms, delta(`"tool_calls":[{"index":0}]`)}, end(2)}, 50 * ms, 20 * ms, 70 * ms},
		{"one token has no TPOT", []piece{{50 * ms, token("a")}, end(1)}, 50 * ms, 0, 50 * ms},
		{"special tokens have no text", []piece{{50 * ms, token("a")}, {60 * ms, token("")}, {70 * ms, token("")}, end(3)}, 50 * ms, 10 * ms, 70 * ms},
		{"the first tokens are special ones", []piece{{50 * ms, token("")}, {60 * ms, token("")}, {70 * ms, token("a")}, end(3)}, 50 * ms, 10 * ms, 70 * ms},
		{"an empty first chunk is no token if all are accounted for", []piece{{ms, token("")}, {50 * ms, token("a")}, {60 * ms, token("b")}, end(2)}, 50 * ms, 10 * ms, 60 * ms},
		{"a role is no token even if some went unseen", []piece{{ms, delta(`"role":"assistant"`)}, {50 * ms, delta(`"content":"a"`)}, {70 * ms, delta(`"content":"bc"`)}, end(3)}, 50 * ms, 10 * ms, 70 * ms},
		{"every chunk has a running count", []piece{{50 * ms, event(`{"choices":[{"text":"a"}],"usage":{"completion_tokens":1}}`)}, {70 * ms, event(`{"choices":[{"text":"bc"}],"usage":{"completion_tokens":3}}`)}, end(3)}, 50 * ms, 10 * ms, 70 * ms},
		{"an empty chunk is no token if all are accounted for", []piece{{50 * ms, token("a")}, {60 * ms, token("b")}, {70 * ms, token("")}, end(2)}, 50 * ms, 10 * ms, 60 * ms},
		{"the last token rides on the finish", []piece{{50 * ms, token("a")}, {80 * ms, event(`{"choices":[{"text":"b","finish_reason":"stop"}],"usage":{"completion_tokens":2}}`)}}, 50 * ms, 30 * ms, 80 * ms},
		{"comments, CRLF and no space", []piece{{ms, ": ping\r\n\r\n"}, {50 * ms, "id: 1\r\ndata:{\"choices\":[{\"text\":\"a\"}],\"error\":null}\r\n\r\n"}, {55 * ms, token(`\n`)}, end(2)}, 50 * ms, 5 * ms, 55 * ms},
		{"a chunk in two reads", []piece{{40 * ms, token("é")[:39]}, {50 * ms, token("é")[39:]}, end(1)}, 50 * ms, 0, 50 * ms},
		{"an event on two lines", []piece{{50 * ms, "data: {\"choices\":\ndata: [{\"text\":\"a\"}]}\n\n"}, end(1)}, 50 * ms, 0, 50 * ms},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s stream
			source := &tape{pieces: c.pieces}
			if err := s.read(source, nil, &source.socket); err != nil {
				t.Fatal(err)
			}
			tally := newTally(nil)
			tally.complete(order{weight: 1}, &s, 0)
			got := tally.samples[0]
			if tpot, ok := got.latency(policies.TPOT); got.ttft != c.ttft || got.e2el != c.e2el || tpot != c.tpot || ok != (c.tpot > 0) {
				t.Errorf("TTFT %s, TPOT %s (%t), E2EL %s; want %s, %s, %s", got.ttft, tpot, ok, got.e2el, c.ttft, c.tpot, c.e2el)
			}
		})
	}
}

func TestStreamFailures(t *testing.T) {
	end := finish("length") + counts(1, 1) + done
	const inside = "the server sent an error inside the stream"
	for name, c := range map[string]struct{ text, want string }{
		"error object":     {token("a") + event(`{"error":{"message":"boom"}}`) + end, inside},
		"old error object": {token("a") + event(`{"object":"error","message":"boom"}`) + end, inside},
		"error field":      {token("a") + "error: {\"message\":\"boom\"}\n\n" + end, inside},
		"error event":      {token("a") + "event: error\ndata: {}\n\n" + end, inside},
		"bare error":       {`{"error": "boom"}`, inside},
		"abort":            {token("a") + finish("abort") + counts(1, 1) + done, string(errAborted)},
		"no output":        {delta(`"role":"assistant"`) + end, string(errTokenless)},
		"only done":        {done, string(errUnfinished)},
		"no finish":        {token("a") + counts(1, 1) + done, string(errUnfinished)},
		"cut short":        {token("a") + token("b")[:20], string(errMalformed)},
		"not JSON":         {event("<html>") + end, string(errMalformed)},
		"not a stream":     {`{"choices":[{"text":"a","finish_reason":"stop"}]}`, string(errNotStream)},
		"absurd count":     {token("a") + finish("length") + counts(1, 1<<40) + done, string(errMalformed)},
		"endless stream":   {strings.Repeat(token("a"), overrun+1) + end, string(errEndless)},
		"endless line":     {"data: " + strings.Repeat("x", maxReply), string(errOversized)},
	} {
		if err := new(stream).read(strings.NewReader(c.text), nil, new(socket)); fmt.Sprint(err) != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
	broken := io.MultiReader(strings.NewReader(token("a")+finish("length")), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := new(stream).read(broken, nil, new(socket)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a connection that broke before the usage gave %v", err)
	}
}

func TestChunkTemplateSparesDecoding(t *testing.T) {
	var m chunkTemplate
	m.learn([]byte(`{"choices":[{"text": "a","finish_reason":null}]}`), "a")
	for text, want := range map[string]bool{"hé llo": true, "": false, `x","finish_reason":"abort`: false, `\`: false} {
		if got := m.fits([]byte(`{"choices":[{"text": "` + text + `","finish_reason":null}]}`)); got != want {
			t.Errorf("%q fits: %t", text, got)
		}
	}
}

// FuzzStream checks that the template never changes what a stream means. A stream
// that collects its text decodes every chunk.
func FuzzStream(f *testing.F) {
	f.Add(token("a") + token("bb") + token("") + token(`\"`) + finish("length") + counts(1, 4) + done)
	f.Add(delta(`"content":"content"`) + delta(`"content":"x"`) + delta(`"role":"x"`) + finish("abort"))
	f.Add(token(",") + "data: {\"choices\":\ndata: []}\n\nerror: x\n")
	f.Fuzz(func(t *testing.T, text string) {
		quick, slow := stream{}, stream{text: new(bytes.Buffer)}
		a := quick.read(strings.NewReader(text), nil, new(socket))
		b := slow.read(iotest.OneByteReader(strings.NewReader(text)), nil, new(socket))
		if fmt.Sprint(a) != fmt.Sprint(b) || !slices.Equal(quick.outputs, slow.outputs) || quick.tokens() != slow.tokens() {
			t.Errorf("with the template: %v, %d chunks; without: %v, %d", a, len(quick.outputs), b, len(slow.outputs))
		}
	})
}

func TestTextIsCountedWhateverUsageClaims(t *testing.T) {
	s := &stream{asked: 100}
	p := &tape{pieces: []piece{{ms, token("ab") + token("cde") + token("f") + finish("length") + counts(5, 100) + done}}}
	if err := s.read(p, nil, &p.socket); err != nil {
		t.Fatal(err)
	}
	if m := measured(nil, []int{1}, *s).Metrics(1); m[policies.OutputTokens] != 100 || m[policies.TextBytes] != 6 {
		t.Errorf("got %v", m)
	}
}
