// Package githubapi is a go-github client for one repository, which behaves
// as GitHub asks: conditional reads, spaced writes, both rate limits and
// a deadline on every request. It repeats no write to the repository by itself, and
// reports a rate limit as a seam.RetryError instead of waiting it out.
package githubapi

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/lookup"
	"nightjar/policies"
)

// Clock tells the time and waits.
type Clock interface {
	Now() time.Time
	Sleep(context.Context, time.Duration) error
}

// SystemClock is the real time.
type SystemClock struct{}

// Now returns the current time.
func (SystemClock) Now() time.Time { return time.Now() }

// Sleep waits for d, or until ctx ends.
func (SystemClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Client reaches one repository.
type Client struct {
	*github.Client
	Location
	Clock Clock

	token   func(context.Context) (string, error)
	limiter *rateLimiter

	mu   sync.Mutex
	self Account
}

// New returns a client for the repository that cfg and the remote's URL name.
// It reads no secret and sends nothing until it is used.
func New(cfg policies.Forge, remoteURL string, clock Clock, transport http.RoundTripper) (*Client, error) {
	where, err := locate(cfg, remoteURL)
	if err != nil {
		return nil, err
	}
	network := &rateLimiter{next: bound(transport), clock: clock, blocked: map[quota]time.Time{}}
	c := &Client{Location: where, Clock: clock, limiter: network}
	auth := &authorized{next: newCache(network), host: where.api.Host, token: func(context.Context) (string, error) { return readToken(cfg) }}
	if cfg.App.ID != 0 {
		a := &app{cfg: cfg.App, where: where, now: func() time.Time { return c.OnGitHub(clock.Now()) }, network: network}
		auth.token, auth.refused = a.token, a.forget
	}
	c.Client, c.token = where.client(auth), auth.token
	return c, nil
}

// bound limits requests in the transport, because go-github fetches redirects past its http.Client.
func bound(next http.RoundTripper) http.RoundTripper {
	return lookup.Bounded{Next: next, Timeout: requestTimeout, Bytes: maxReply}
}

// Credentials returns the Authorization header with which git reaches the repository.
func (c *Client) Credentials(ctx context.Context) (string, error) {
	token, err := c.token(ctx)
	if err != nil {
		return "", err
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token)), nil
}

// Repository reads the repository. A credential that has lost a private one
// gets 404 for all that is in it, so a 404 means absence only if this succeeds.
func (c *Client) Repository(ctx context.Context) (*github.Repository, error) {
	repo, _, err := c.Repositories.Get(ctx, c.Owner, c.Name)
	return repo, err
}

// Comments lists a pull request's conversation, the oldest comment first.
func (c *Client) Comments(ctx context.Context, number int) ([]*github.IssueComment, error) {
	return All(func(page github.ListOptions) ([]*github.IssueComment, *github.Response, error) {
		return c.Issues.ListComments(ctx, c.Owner, c.Name, number, &github.IssueListCommentsOptions{ListOptions: page})
	})
}

// Account is who the credential acts as.
type Account struct {
	Login string
	// Bot is set for an App. Any other account may be a person's too.
	Bot bool
}

// Is reports whether user is this account.
func (a Account) Is(user *github.User) bool { return strings.EqualFold(user.GetLogin(), a.Login) }

// Self returns the account that the credential acts as.
func (c *Client) Self(ctx context.Context) (Account, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.self.Login != "" {
		return c.self, nil
	}
	user, _, err := c.Users.Get(ctx, "")
	self := Account{Login: user.GetLogin()}
	if Status(err) == http.StatusForbidden {
		// An installation's token has no user, but GraphQL knows its name.
		var data struct{ Viewer struct{ Login string } }
		err = c.GraphQL(ctx, "query { viewer { login } }", nil, &data)
		self = Account{Login: strings.TrimSuffix(data.Viewer.Login, "[bot]") + "[bot]", Bot: true}
	}
	if err != nil {
		return Account{}, fmt.Errorf("asking GitHub whose credential this is: %w", err)
	}
	c.self = self
	return self, nil
}

// GraphQL runs a query or a mutation, and decodes its data unless data is nil.
func (c *Client) GraphQL(ctx context.Context, query string, variables map[string]string, data any) error {
	req, err := c.NewRequest(http.MethodPost, c.graphQL(), struct {
		Query     string            `json:"query"`
		Variables map[string]string `json:"variables,omitempty"`
	}{query, variables})
	if err != nil {
		return err
	}
	reply := struct {
		Data   any
		Errors []struct{ Message string }
	}{Data: data}
	if _, err := c.Do(ctx, req, &reply); err != nil {
		return err
	}
	if len(reply.Errors) > 0 { // GraphQL fails with status 200
		return fmt.Errorf("%w: %s", ErrGraphQL, reply.Errors[0].Message)
	}
	return nil
}

// ErrGraphQL means that GitHub took a query, and refused it.
var ErrGraphQL = errors.New("GitHub's GraphQL API")

// Status returns the HTTP status with which GitHub refused a request, or 0 if
// err is anything else, a rate limit included.
func Status(err error) int {
	if _, ok := errors.AsType[*UnsentError](err); ok {
		return 0
	}
	if refusal, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return refusal.Response.StatusCode
	}
	return 0
}

// UnsentError means that a request never left, or was turned away by a rate
// limit. Either way it had no effect.
type UnsentError struct{ Err error }

func (e *UnsentError) Error() string { return e.Err.Error() }
func (e *UnsentError) Unwrap() error { return e.Err }

// NoEffect reports whether a write that failed with err is known not to have
// happened. After any other failure it may have.
func NoEffect(err error) bool {
	_, unsent := errors.AsType[*UnsentError](err)
	return unsent || Status(err)/100 == 4
}
