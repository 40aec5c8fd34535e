package loadgen

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/input"
)

// maxReply bounds the head of a reply, a reply that is not a stream, and one event of a stream.
const maxReply = 8 << 20

// instant is a reading of the monotonic clock. It is cheaper than a time.Time,
// and one is taken for every chunk.
type instant = time.Duration

var epoch = time.Now()

func now() instant { return time.Since(epoch) }

// client holds what all requests to one server share.
type client struct {
	Server
	root *url.URL
	key  string
}

func newClient(s Server) (*client, error) {
	text := strings.TrimSpace(s.URL)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	root, err := url.Parse(text)
	switch {
	case err != nil || root.Hostname() == "" || root.Scheme != "http" && root.Scheme != "https":
		// A URL can hold a password, so it is not repeated.
		return nil, input.Errorf("the server's URL is not valid; write its root, such as http://127.0.0.1:8000")
	case root.User != nil:
		return nil, input.Errorf("the server's URL holds a user or password; name an environment variable that holds the API key instead")
	}
	root.Path, root.RawPath = strings.TrimRight(root.Path, "/"), ""
	for _, route := range []string{Chat.path(), Completions.path(), "/v1"} {
		root.Path = strings.TrimSuffix(root.Path, route)
	}
	s.Stall, s.Timeout = cmp.Or(s.Stall, DefaultStall), cmp.Or(s.Timeout, DefaultTimeout)
	c := &client{Server: s, root: root, key: strings.TrimSpace(cmp.Or(s.APIKey, os.Getenv(s.APIKeyEnv)))}
	switch {
	case s.APIKeyEnv == "" || c.key != "":
		return c, nil
	case syntax.ValidName(s.APIKeyEnv) && s.APIKeyEnv == strings.ToUpper(s.APIKeyEnv): // else it may be the key
		return nil, input.Errorf("the environment variable %s is empty or not set; put the server's API key in it", s.APIKeyEnv)
	}
	return nil, input.Errorf("no environment variable has the name given for the API key; give the variable's name, not the key")
}

// connection is kept alive, and carries one request at a time. An
// http.Transport would put two more goroutines and a queue between the clock
// and the socket, and would follow proxies.
type connection struct {
	client  *client
	socket  *socket  // nil while closed
	conn    net.Conn // the socket, or TLS over it
	reader  *bufio.Reader
	release func() bool
	buffer  []byte // for events

	allowance io.LimitedReader // under the reader, to bound the head of a response
}

func (c *connection) dial(ctx context.Context, patience time.Duration) error {
	root := c.client.root
	dialer := net.Dialer{Timeout: patience}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(root.Hostname(), cmp.Or(root.Port(), root.Scheme)))
	if errors.Is(err, syscall.EMFILE) {
		return errOutOfFiles
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	c.socket = newSocket(conn.(*net.TCPConn))
	c.conn = c.socket
	c.release = context.AfterFunc(ctx, func() { conn.Close() })
	if root.Scheme == "https" {
		secure := tls.Client(c.socket, &tls.Config{ServerName: root.Hostname()})
		if err := cmp.Or(conn.SetDeadline(time.Now().Add(patience)), secure.Handshake()); err != nil {
			c.close()
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		c.conn = secure
	}
	c.allowance.R = c.conn
	if c.reader == nil {
		c.reader = bufio.NewReader(&c.allowance)
	}
	c.reader.Reset(&c.allowance)
	return nil
}

// ready opens the connection if it is closed.
func (c *connection) ready(ctx context.Context) error {
	if c.socket != nil {
		return nil
	}
	return c.dial(ctx, min(c.client.Timeout, c.client.Stall))
}

func (c *connection) close() {
	if c.socket != nil {
		c.release()
		c.socket.Close()
		c.socket = nil
	}
}

// encode returns a request as it goes on the wire: a POST, or a GET if it has no body.
func (c *client) encode(path string, body []byte, hangUp bool) []byte {
	target := *c.root
	target.Path += path
	req := http.Request{Method: http.MethodGet, URL: &target, Close: hangUp, Header: http.Header{"User-Agent": {"nightjar"}}}
	if body != nil {
		req.Method = http.MethodPost
		req.Body = io.NopCloser(bytes.NewReader(body))
		req.ContentLength = int64(len(body))
		req.Header.Set("Content-Type", "application/json")
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	wire := bytes.NewBuffer(make([]byte, 0, len(body)+1024))
	_ = req.Write(wire) // nothing can fail between two buffers
	return wire.Bytes()
}

// send writes a request and reads the head of its response. The timeout
// goes on to cover the body.
func (c *connection) send(ctx context.Context, wire []byte, timeout time.Duration) (*http.Response, error) {
	began := time.Now()
	for {
		fresh := c.socket == nil
		if err := c.ready(ctx); err != nil {
			return nil, err
		}
		c.allowance.N = maxReply
		err := c.socket.SetDeadline(began.Add(timeout))
		if err == nil {
			_, err = c.conn.Write(wire)
		}
		if err == nil {
			if _, err = c.reader.Peek(1); err == nil {
				defer func() { c.allowance.N = math.MaxInt64 }()
				return http.ReadResponse(c.reader, nil)
			}
		}
		c.close()
		// A server may close an idle connection just as it is used again. One
		// that drops a request after working on it has failed it.
		if fresh || errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) > time.Second {
			return nil, err
		}
	}
}

// call makes one request that is not streamed, and decodes its JSON reply.
func (c *client) call(ctx context.Context, path string, request, reply any) error {
	var body []byte
	if request != nil {
		body = mustJSON(request)
	}
	conn := connection{client: c}
	defer conn.close()
	patience := min(c.Stall, c.Timeout)
	resp, err := conn.send(ctx, c.encode(path, body, true), patience) //nolint:bodyclose // the connection is closed
	if err != nil {
		return classify(ctx, err, patience)
	}
	if resp.StatusCode != http.StatusOK {
		return refusalOf(resp)
	}
	return classify(ctx, json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(reply), patience)
}

func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
