package simulated

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

// Serve listens where the options say until ctx ends, or until a fault kills
// the server, which is an error.
func Serve(ctx context.Context, o Options, log io.Writer) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(o.Host, strconv.Itoa(o.Port)))
	if err != nil {
		return fmt.Errorf("couldn't bind HTTP server socket: %w", err)
	}
	fmt.Fprintf(log, "simulated server is listening on http://%s; no model runs, and every timing is simulated\n", listener.Addr())
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	o.Log = log
	o.Die = func(why string) { end(errors.New(why)) }
	server := &http.Server{Handler: New(o)}
	go func() { end(server.Serve(listener)) }()
	<-life.Done()
	server.Close()
	if ctx.Err() == nil {
		return context.Cause(life)
	}
	return nil
}
