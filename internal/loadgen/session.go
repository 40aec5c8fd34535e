package loadgen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
)

// session is a client that has learnt how its server wants to be asked.
type session struct {
	*client
	api     API
	refused map[string]bool // optional fields that the server does not take
	counts  bool            // whether it reports token counts
	hangsUp bool            // whether it is known to close a connection when asked to
}

// request is one prompt and what to make of it.
type request struct {
	prompt   json.RawMessage // a string or token ids; for chat, the messages
	tools    json.RawMessage
	isl, osl int    // isl is an estimate if the prompt is a dataset's
	salt     string // if set, keeps it from the cache of requests with another
	hangUp   bool   // whether the server is to close the connection afterwards
	mayStop  bool   // whether the model may end before osl
}

func open(ctx context.Context, server Server, api API) (*session, error) {
	c, err := newClient(server)
	if err != nil {
		return nil, err
	}
	if c.Model == "" {
		var list struct{ Data []struct{ ID string } }
		if err := c.call(ctx, "/v1/models", nil, &list); fatal(ctx, err) {
			return nil, err
		}
		// A server that lists no model has only one, whatever it is called.
		c.Model = "default"
		if len(list.Data) > 0 {
			c.Model = list.Data[0].ID
		}
	}
	return &session{client: c, api: api, refused: map[string]bool{}}, nil
}

// optional returns the fields of a request that a strict server may refuse.
func (s *session) optional(r request) map[string]any {
	fields := map[string]any{"stream_options": map[string]bool{"include_usage": true}}
	if !r.mayStop {
		fields["ignore_eos"] = true
	}
	if r.salt != "" {
		fields["cache_salt"] = r.salt  // vLLM and SGLang
		fields["cache_prompt"] = false // llama.cpp, which has no salt
	}
	maps.DeleteFunc(fields, func(name string, _ any) bool { return s.refused[name] })
	return fields
}

// takesNoSalt reports whether the server has refused a cache salt, as TensorRT-LLM does.
func (s *session) takesNoSalt() bool { return s.refused["cache_salt"] }

func (s *session) wire(r request) []byte {
	fields := s.optional(r)
	fields["model"] = s.Model
	fields["max_tokens"] = r.osl
	fields["temperature"] = 0
	fields["stream"] = true
	key := "prompt"
	if s.api == Chat {
		key = "messages"
		if r.tools != nil {
			fields["tools"] = r.tools
		}
	}
	// The prompt is long and already JSON, so it skips the encoder.
	body := mustJSON(fields)
	return s.encode(s.api.path(), fmt.Appendf(body[:len(body)-1], ",%q:%s}", key, []byte(r.prompt)), r.hangUp)
}

// prompt returns text as the session's route takes it.
func (s *session) prompt(text string) json.RawMessage {
	if s.api == Chat {
		return mustJSON([]map[string]string{{"role": "user", "content": text}})
	}
	return mustJSON(text)
}

// ask makes one unmeasured request. If the server refuses an optional field by
// name, it asks again without and, if that helps, leaves the field out from then on.
func (s *session) ask(ctx context.Context, r request, reply *stream) error {
	l := connection{client: s.client}
	defer l.close()
	before := maps.Clone(s.refused)
	for {
		err := l.exchange(ctx, s.wire(r), reply, min(s.Stall, s.Timeout))
		s.counts = s.counts || reply.counted()
		refused, ok := errors.AsType[*refusal](err)
		if !ok || refused.status != http.StatusBadRequest && refused.status != http.StatusUnprocessableEntity {
			return err
		}
		known := len(s.refused)
		for name := range s.optional(r) {
			if strings.Contains(refused.message, name) {
				s.refused[name] = true
			}
		}
		if len(s.refused) == known {
			// FastAPI names every field when it quotes a request that it refuses.
			s.refused = before
			return err
		}
	}
}

// probe asks for one token, and returns the prompt's length as the server
// counts it, or 0 if it does not say. A fault that need not strike every
// request is left for the measurement to count.
func (s *session) probe(ctx context.Context, r request) (int, error) {
	r.osl = 1
	var reply stream
	err := s.ask(ctx, r, &reply)
	if fatal(ctx, err) {
		return 0, err
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		switch refused.status {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
			return 0, fmt.Errorf("%w: %s gave %s", ErrRefused, s.api.path(), s.explain(err, false))
		}
	}
	if reply.usage == nil {
		return 0, nil
	}
	return reply.usage.Input, nil
}

// tokenize returns the tokens of a text, or none if the server has no
// tokenizer route. vLLM and SGLang read one spelling and llama.cpp the other.
func (s *session) tokenize(ctx context.Context, text string) ([]int, error) {
	var reply struct{ Tokens []int }
	err := s.call(ctx, "/tokenize", map[string]any{"model": s.Model, "prompt": text, "content": text, "add_special_tokens": false}, &reply)
	switch {
	case fatal(ctx, err):
		return nil, err
	case err != nil:
		reply.Tokens = nil
	}
	return reply.Tokens, nil
}
