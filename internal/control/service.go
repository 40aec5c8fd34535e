// Package control lets commands reach whichever process holds the store. That
// process serves its agent on a socket that only its owner can open.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"nightjar/agent/plan"
	"nightjar/internal/bug"
	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// Service is what commands call, in process or over the socket.
type Service interface {
	Attempts(store.Query) ([]store.Summary, error)
	Attempt(ref string) (store.Evidence, error)
	Night(id store.NightID, after int) (store.NightReport, error)
	Ledger(tuner.Key) (store.Ledger, error)
	Plan(ctx context.Context, keys []tuner.Key) (plan.Plan, error)
	Submit(context.Context, store.Request) (store.Answer, error)
	Backup(path string) error
	Verify() (records int, err error)
	Strays(context.Context) ([]string, error)
}

type nightQuery struct {
	ID    store.NightID `json:"id"`
	After int           `json:"after"`
}

// reply is the body of every answer.
type reply[T any] struct {
	Result T            `json:"result"`
	Error  string       `json:"error,omitempty"`
	Input  *input.Error `json:"input,omitempty"`
}

// Serve answers on the socket of a state folder until stop is called. The
// caller must hold that folder's store.
func Serve(stateDir string, s Service) (stop func(), err error) {
	listener, err := listen(stateDir)
	if err != nil {
		return nil, fmt.Errorf("opening the control socket: %w", err)
	}
	mux := http.NewServeMux()
	handle(mux, "attempts", func(_ context.Context, q store.Query) ([]store.Summary, error) { return s.Attempts(q) })
	handle(mux, "attempt", func(_ context.Context, ref string) (store.Evidence, error) { return s.Attempt(ref) })
	handle(mux, "night", func(_ context.Context, q nightQuery) (store.NightReport, error) { return s.Night(q.ID, q.After) })
	handle(mux, "ledger", func(_ context.Context, key tuner.Key) (store.Ledger, error) { return s.Ledger(key) })
	handle(mux, "plan", s.Plan)
	handle(mux, "submit", s.Submit)
	handle(mux, "backup", func(_ context.Context, path string) (struct{}, error) { return struct{}{}, s.Backup(path) })
	handle(mux, "verify", func(context.Context, struct{}) (int, error) { return s.Verify() })
	handle(mux, "strays", func(ctx context.Context, _ struct{}) ([]string, error) { return s.Strays(ctx) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with Shutdown
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}, nil
}

func handle[In, Out any](mux *http.ServeMux, name string, call func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out reply[Out]
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			err = bug.Catch(func() (err error) {
				out.Result, err = call(r.Context(), in)
				return err
			})
		}
		if err != nil {
			out.Error = bug.Describe(err)
			out.Input, _ = errors.AsType[*input.Error](err)
		}
		_ = json.NewEncoder(w).Encode(out) // the caller may have gone
	})
}

// Dial returns the service of the process that holds a state folder's store,
// and false if none answers.
func Dial(stateDir string) (Service, bool) {
	path, err := socketPath(stateDir)
	if err != nil {
		return nil, false
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", path)
	}
	conn, err := dial(context.Background(), "", "")
	if err != nil {
		return nil, false
	}
	conn.Close()
	return client{&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}, true
}
