package lookup

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Bounded is a transport that gives each request a deadline, and reads its reply whole.
type Bounded struct {
	Next    http.RoundTripper
	Timeout time.Duration
	Bytes   int64 // a longer reply is an error
}

// RoundTrip implements http.RoundTripper.
func (b Bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), b.Timeout)
	defer cancel()
	resp, err := b.Next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, b.Bytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > b.Bytes {
		return nil, fmt.Errorf("the reply is larger than %d MiB", b.Bytes>>20)
	}
	whole := *resp
	whole.Body = io.NopCloser(bytes.NewReader(data))
	return &whole, nil
}
