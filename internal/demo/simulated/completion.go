package simulated

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"iter"
	"math/rand/v2"
	"net/http"
	"time"
)

type request struct {
	Prompt   json.RawMessage
	Messages []struct {
		Role    string
		Content json.RawMessage
	}
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	Stream              bool
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// tokens returns the prompt, a byte a token.
func (r request) tokens(chat bool) ([]byte, error) {
	const start = "^" // stands for the token that opens a text
	var text string
	var ids []int
	switch {
	case chat && len(r.Messages) > 0:
		prompt := []byte(start)
		for _, m := range r.Messages {
			if json.Unmarshal(m.Content, &text) != nil {
				text = string(m.Content)
			}
			prompt = fmt.Appendf(prompt, "%s: %s\n", m.Role, text)
		}
		return append(prompt, "assistant:"...), nil
	case chat:
		return nil, errors.New("'messages' is required")
	case bytes.HasPrefix(r.Prompt, []byte(`"`)) && json.Unmarshal(r.Prompt, &text) == nil:
		return []byte(start + text), nil
	case json.Unmarshal(r.Prompt, &ids) != nil || len(ids) == 0:
		return nil, errors.New("'prompt' must be a string or a list of tokens")
	}
	prompt := make([]byte, len(ids))
	for i, id := range ids {
		if id < 0 || id >= firstByte+256 {
			return nil, errors.New("the prompt contains invalid tokens")
		}
		prompt[i] = byte(id - firstByte)
	}
	return prompt, nil
}

func (s *server) complete(chat bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		arrived := time.Now()
		if s.Arrival != nil {
			arrived = s.Arrival(r)
		}
		var req request
		var prompt []byte
		err := json.NewDecoder(r.Body).Decode(&req)
		if err == nil {
			prompt, err = req.tokens(chat)
		}
		room := s.slotContext() - len(prompt)
		if err == nil && room < 1 {
			err = fmt.Errorf("request (%d tokens) exceeds the available context size (%d tokens)", len(prompt), s.slotContext())
		}
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		inFlight := s.inFlight.Add(1)
		defer s.inFlight.Add(-1)
		s.strike(inFlight)
		length := min(cmp.Or(max(req.MaxCompletionTokens, 0), max(req.MaxTokens, 0), room), room)
		s.read.Add(int64(len(prompt)))
		a := answer{w: w, chat: chat, model: s.Model, text: s.generate(r.Context(), arrived, prompt, length),
			usage: object{"prompt_tokens": len(prompt), "completion_tokens": length, "total_tokens": len(prompt) + length}}
		if req.Stream {
			a.stream(req.StreamOptions.IncludeUsage)
		} else {
			a.whole()
		}
	}
}

// generate yields each token when it is due. It drops the connection if the
// server dies or the client leaves.
func (s *server) generate(ctx context.Context, arrived time.Time, prompt []byte, length int) iter.Seq[byte] {
	return func(yield func(byte) bool) {
		const alphabet = "abcdefghijklmnopqrstuvwxyz     "
		hash := fnv.New64a()
		hash.Write(prompt)
		rng := rand.New(rand.NewPCG(hash.Sum64(), 0))
		var batched chan struct{}
		if s.TTFT == 0 && s.TPOT == 0 {
			batched = make(chan struct{}, length)
			s.engine.submit(&job{ctx: ctx, arrived: arrived, prefill: len(prompt), decode: length, tokens: batched})
		}
		for i := range length {
			if batched == nil {
				time.Sleep(time.Until(arrived.Add(s.TTFT + time.Duration(i)*s.TPOT)))
			}
			s.await(ctx, batched)
			token := alphabet[rng.IntN(len(alphabet))]
			if s.Garbage {
				token = '!'
			}
			s.written.Add(1)
			if !yield(token) {
				return
			}
		}
	}
}

// await returns when the engine, if it is in use, has made the next token.
func (s *server) await(ctx context.Context, batched chan struct{}) {
	if batched != nil {
		select {
		case <-batched:
		case <-ctx.Done():
		}
	}
	if s.hung.Load() {
		<-ctx.Done()
	}
	select {
	case <-s.dead:
		panic(http.ErrAbortHandler)
	default:
	}
	if ctx.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}

// answer writes a reply in the shape of its route.
type answer struct {
	w     http.ResponseWriter
	chat  bool
	model string
	text  iter.Seq[byte]
	usage object
}

func (a answer) body(kind string, choices ...object) object {
	if !a.chat {
		kind = "text_completion"
	}
	return object{"id": "cmpl-simulated", "object": kind, "created": time.Now().Unix(), "model": a.model, "choices": append([]object{}, choices...)}
}

func (a answer) choice(key string, message object, finish any) object {
	if a.chat {
		return object{"index": 0, key: message, "finish_reason": finish}
	}
	text, _ := message["content"].(string)
	return object{"index": 0, "text": text, "logprobs": nil, "finish_reason": finish}
}

func (a answer) whole() {
	var text []byte
	for token := range a.text {
		text = append(text, token)
	}
	body := a.body("chat.completion", a.choice("message", object{"role": "assistant", "content": string(text)}, "length"))
	body["usage"] = a.usage
	reply(a.w, body)
}

func (a answer) stream(withUsage bool) {
	const kind = "chat.completion.chunk"
	event := func(body object) []byte {
		data, _ := json.Marshal(body) // it holds only strings and numbers
		return fmt.Appendf(nil, "data: %s\n\n", data)
	}
	control := http.NewResponseController(a.w)
	send := func(data []byte) bool {
		_, err := a.w.Write(data)
		return err == nil && control.Flush() == nil
	}
	a.w.Header().Set("Content-Type", "text/event-stream")
	if a.chat {
		send(event(a.body(kind, a.choice("delta", object{"role": "assistant", "content": ""}, nil))))
	}
	// One chunk is encoded, and each token is written into it.
	chunk := event(a.body(kind, a.choice("delta", object{"content": "?"}, nil)))
	place := bytes.IndexByte(chunk, '?') // keys are sorted, so the choice precedes the model's name
	for chunk[place] = range a.text {
		if !send(chunk) {
			return
		}
	}
	end := event(a.body(kind, a.choice("delta", object{}, "length")))
	if withUsage {
		body := a.body(kind)
		body["usage"] = a.usage
		end = append(end, event(body)...)
	}
	_, _ = a.w.Write(append(end, "data: [DONE]\n\n"...)) // the client may have gone
}
