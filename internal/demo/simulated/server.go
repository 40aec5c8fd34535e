// Package simulated is an inference server without a model. It streams over
// real HTTP as llama-server does and takes llama-server's flags, while a cost
// model of continuous batching sets the pace. So it stands in where no engine
// is installed, and gives tests a truth that is known.
//
// A token is a byte. An answer depends on its prompt alone.
package simulated

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// firstByte is the token id of byte 0, as in the toy model.
const firstByte = 3

type server struct {
	Options
	engine *engine
	routes *http.ServeMux

	requests, inFlight atomic.Int64
	read, written      atomic.Int64 // tokens
	hung               atomic.Bool
	dying              sync.Once
	dead               chan struct{}
}

// New returns a server. It holds no goroutine while it is idle.
func New(o Options) http.Handler {
	o.Model = cmp.Or(o.Model, "simulated")
	s := &server{Options: o, engine: &engine{options: o}, routes: http.NewServeMux(), dead: make(chan struct{})}
	for _, prefix := range []string{"", "/v1"} {
		s.routes.HandleFunc("GET "+prefix+"/health", func(w http.ResponseWriter, _ *http.Request) { reply(w, object{"status": "ok"}) })
		s.routes.HandleFunc("GET "+prefix+"/models", s.models)
	}
	s.routes.HandleFunc("POST /tokenize", s.guard(tokenize))
	s.routes.HandleFunc("POST /v1/completions", s.guard(s.complete(false)))
	s.routes.HandleFunc("POST /v1/chat/completions", s.guard(s.complete(true)))
	if o.Metrics {
		s.routes.HandleFunc("GET /metrics", s.guard(s.metrics))
	}
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.dead:
		panic(http.ErrAbortHandler)
	default:
	}
	if s.NeverReady {
		refuse(w, http.StatusServiceUnavailable, "Loading model")
		return
	}
	s.routes.ServeHTTP(w, r)
}

func (s *server) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.APIKey != "" && r.Header.Get("Authorization") != "Bearer "+s.APIKey {
			refuse(w, http.StatusUnauthorized, "Invalid API Key")
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, 64<<20)
		next(w, r)
	}
}

// strike brings on whichever fault a new request sets off.
func (s *server) strike(inFlight int64) {
	switch count := s.requests.Add(1); {
	case s.DieAfter > 0 && count > int64(s.DieAfter):
		s.die(fmt.Sprintf("fatal error: simulated crash after %d requests", s.DieAfter))
	case s.DieAbove > 0 && inFlight > int64(s.DieAbove):
		s.die(fmt.Sprintf("fatal error: simulated out of memory with %d requests in flight", inFlight))
	case s.HangAfter > 0 && count > int64(s.HangAfter):
		s.hung.Store(true)
	case s.CompileEvery > 0 && count%int64(s.CompileEvery) == 0:
		time.Sleep(compileTime)
		if s.Log != nil {
			fmt.Fprintln(s.Log, "WARNING Triton kernel JIT compilation during inference: simulated_kernel.")
		}
	}
}

const compileTime = 200 * time.Millisecond

func (s *server) die(why string) {
	s.dying.Do(func() {
		close(s.dead)
		if s.Die != nil {
			s.Die(why)
		}
	})
	panic(http.ErrAbortHandler)
}

func (s *server) models(w http.ResponseWriter, _ *http.Request) {
	reply(w, object{"object": "list", "data": []object{{"id": s.Model, "object": "model", "owned_by": "simulated"}}})
}

func (s *server) metrics(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, "llamacpp:prompt_tokens_total %d\nllamacpp:tokens_predicted_total %d\nllamacpp:requests_processing %d\n",
		s.read.Load(), s.written.Load(), s.inFlight.Load())
}

func tokenize(w http.ResponseWriter, r *http.Request) {
	var request struct{ Content string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		refuse(w, http.StatusBadRequest, "the body is not valid JSON")
		return
	}
	tokens := make([]int, len(request.Content))
	for i := range tokens {
		tokens[i] = firstByte + int(request.Content[i])
	}
	reply(w, object{"tokens": tokens})
}

type object = map[string]any

func reply(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	reply(w, object{"error": object{"code": status, "message": message}})
}
