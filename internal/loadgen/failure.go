package loadgen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// classify names the cause behind an error of a connection.
func classify(ctx context.Context, err error, timeout time.Duration) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, ErrUnreachable):
		return fmt.Errorf("%w: a request was unfinished after %s", ErrHung, timeout)
	}
	return err
}

// fatal reports whether an error ends the run, and not just one request.
func fatal(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, ErrHung) || errors.Is(err, ErrUnreachable) || errors.Is(err, errOutOfFiles))
}

// refusal is an error that the server sent. Its message can repeat the
// prompt or the key, so it is not part of Error.
type refusal struct {
	status  int // 0 inside a stream
	message string
}

func refusalOf(resp *http.Response) *refusal {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status says enough without it
	return &refusal{status: resp.StatusCode, message: messageOf(body)}
}

// messageOf finds the message in any of the shapes that errors come in.
func messageOf(body []byte) string {
	var text string
	var object struct{ Error, Message, Detail json.RawMessage }
	if json.Unmarshal(body, &text) == nil && text != "" {
		return text
	}
	if json.Unmarshal(body, &object) == nil {
		for _, inner := range []json.RawMessage{object.Message, object.Error, object.Detail} {
			if len(inner) > 0 {
				return messageOf(inner)
			}
		}
	}
	return string(body)
}

var tooLong = regexp.MustCompile(`(?i)context (length|size|window)|maximum (model|context) length|max_model_len|too long`)

func (r *refusal) Error() string {
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return fmt.Sprintf("HTTP %d (the API key is missing or wrong)", r.status)
	case r.status == http.StatusNotFound:
		return "HTTP 404 (check the URL, the API and the model's name)"
	case tooLong.MatchString(r.message):
		return "the request does not fit the server's context"
	case r.status == 0:
		return "the server sent an error inside the stream"
	}
	return fmt.Sprintf("HTTP %d", r.status)
}

// explain words a request's failure. It quotes the server only if the request
// held nothing private.
func (c *client) explain(err error, private bool) string {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		// Other errors can quote what the server sent, or name a local port.
		if problem, ok := errors.AsType[streamError](err); ok {
			return string(problem)
		}
		return string(errBroken)
	}
	message := strings.Join(strings.FieldsFunc(r.message, func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) }), " ")
	if private || message == "" {
		return r.Error()
	}
	if c.key != "" {
		message = strings.ReplaceAll(message, c.key, "[key]")
	}
	return fmt.Sprintf("%v: %.200s", r, message)
}
