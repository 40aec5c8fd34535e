package githubapi

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/test/fakegithub"
	"nightjar/policies"
)

func newServer(t *testing.T) *fakegithub.Server {
	t.Helper()
	t.Parallel()
	return fakegithub.New(t, map[string]string{"README.md": "Recipes\n"})
}

func connect(t *testing.T, s *fakegithub.Server, cfg policies.Forge) *Client {
	t.Helper()
	c, err := New(cfg, s.CloneURL(), s.Clock, http.DefaultTransport)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *Client) read() error {
	_, _, err := c.Repositories.Get(context.Background(), c.Owner, c.Name)
	return err
}

func (c *Client) comment(number int) error {
	_, _, err := c.Issues.CreateComment(context.Background(), c.Owner, c.Name, number, &github.IssueComment{Body: new("Hello")})
	return err
}

func retryIn(t *testing.T, s *fakegithub.Server, err error) time.Duration {
	t.Helper()
	limit, ok := errors.AsType[*seam.RetryError](err)
	if !ok || !NoEffect(err) {
		t.Fatalf("got %v, want a rate limit", err)
	}
	return limit.At.Sub(s.Clock.Now())
}

func TestUnchangedReadCostsNoQuotaAndAChangedOneIsSeen(t *testing.T) {
	s := newServer(t)
	c := connect(t, s, s.Config())
	for i, want := range []struct{ stars, spent int }{{0, 1}, {0, 1}, {1, 2}, {1, 2}} {
		if i == 2 {
			s.Star()
		}
		repo, _, err := c.Repositories.Get(t.Context(), c.Owner, c.Name)
		if err != nil || repo.GetFullName() != fakegithub.Repository || repo.GetStargazersCount() != want.stars || s.Spent() != want.spent {
			t.Errorf("read %d: %d stars, %d requests spent, %v; want %+v", i, repo.GetStargazersCount(), s.Spent(), err, want)
		}
	}
}

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	c := newCache(nil)
	c.limit = 2 * (&reply{}).size()
	c.put(&reply{url: "a"})
	c.put(&reply{url: "b"})
	c.get("a")
	c.put(&reply{url: "c"})
	if c.get("a") == nil || c.get("b") != nil || c.get("c") == nil {
		t.Errorf("the cache holds %v", c.byURL.Keys())
	}
}

func TestListThatGrowsPastACachedFullPageIsReadWhole(t *testing.T) {
	s := newServer(t)
	c, number := connect(t, s, s.Config()), s.OpenPull(fakegithub.Maintainer, "notes", map[string]string{"a": "a"})
	list := func() ([]*github.IssueComment, error) { return c.Comments(t.Context(), number) }
	for _, want := range []int{100, 101} {
		for len(s.Comments(number)) < want {
			s.Say(number, fakegithub.Maintainer, "Hello")
		}
		if got, err := list(); err != nil || len(got) != want {
			t.Errorf("got %d comments and %v, want %d", len(got), err, want)
		}
	}
	s.Intercept(func(r *http.Request) fakegithub.Fault {
		if r.URL.Query().Get("page") == "2" {
			return fakegithub.Fault{Status: http.StatusBadGateway}
		}
		return fakegithub.Fault{}
	})
	if got, err := list(); err == nil || got != nil {
		t.Errorf("a list that was cut short gave %d comments and %v", len(got), err)
	}
}

func TestSpentQuotaIsWaitedOutInSilence(t *testing.T) {
	s := newServer(t)
	c := connect(t, s, s.Config())
	reset := s.LeaveQuota(0)
	if got := retryIn(t, s, c.read()); got != reset.Sub(s.Clock.Now()) {
		t.Errorf("it waits %s, and the quota returns at %s", got, reset)
	}
	s.Intercept(func(r *http.Request) fakegithub.Fault {
		t.Errorf("%s was sent under the limit", r.URL)
		return fakegithub.Fault{}
	})
	s.Clock.Advance(59 * time.Minute)
	retryIn(t, s, c.read())
	s.Intercept(nil)
	s.Clock.Advance(time.Minute)
	if err := c.read(); err != nil {
		t.Error(err)
	}
}

func TestSecondaryLimits(t *testing.T) {
	s := newServer(t)
	const secondary = "You have exceeded a secondary rate limit"
	for name, tc := range map[string]struct {
		fault fakegithub.Fault
		waits []time.Duration
	}{
		"403 that names a time": {fakegithub.Fault{Status: 403, Message: secondary, Header: http.Header{"Retry-After": {"90"}}}, []time.Duration{90 * time.Second, 90 * time.Second}},
		"429 that names a time": {fakegithub.Fault{Status: 429, Header: http.Header{"Retry-After": {"7"}}}, []time.Duration{7 * time.Second}},
		"403 that names none":   {fakegithub.Fault{Status: 403, Message: secondary}, []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute}},
		"429 that names none":   {fakegithub.Fault{Status: 429}, []time.Duration{time.Minute, 2 * time.Minute}},
		"an absurd time":        {fakegithub.Fault{Status: 429, Header: http.Header{"Retry-After": {"9999999"}}}, []time.Duration{time.Hour}},
		"a missing permission":  {fakegithub.Fault{Status: 403, Message: "Resource not accessible by integration"}, nil},
	} {
		c := connect(t, s, s.Config())
		s.Intercept(func(*http.Request) fakegithub.Fault { return tc.fault })
		if tc.waits == nil && Status(c.read()) != http.StatusForbidden {
			t.Errorf("%s is taken for a limit", name)
		}
		for _, want := range tc.waits {
			if got := retryIn(t, s, c.read()); got != want {
				t.Errorf("%s: it waits %s, want %s", name, got, want)
			}
			s.Clock.Advance(want)
		}
		if s.Intercept(nil); c.read() != nil {
			t.Errorf("%s: afterwards, %v", name, c.read())
		}
	}
}

func TestWritesAreSpacedAndNeverRepeated(t *testing.T) {
	s := newServer(t)
	c, number := connect(t, s, s.Config()), s.OpenPull(fakegithub.Maintainer, "notes", map[string]string{"a": "a"})
	const writes = 85 // more than GitHub takes in a minute
	for range writes {
		if err := c.comment(number); err != nil {
			t.Fatal(err)
		}
	}
	s.Intercept(func(*http.Request) fakegithub.Fault { return fakegithub.Fault{LoseReply: true} })
	if err := c.comment(number); err == nil || NoEffect(err) {
		t.Errorf("a lost reply gave %v, as if the write had had no effect", err)
	}
	if got := len(s.Comments(number)); got != writes+1 {
		t.Errorf("there are %d comments, want %d", got, writes+1)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRequestThatHangsEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		hangs := transportFunc(func(r *http.Request) (*http.Response, error) { <-r.Context().Done(); return nil, r.Context().Err() })
		_, err := bound(hangs).RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil)) //nolint:bodyclose // there is none
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != requestTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessReplyIsRefused(t *testing.T) {
	floods := transportFunc(func(*http.Request) (*http.Response, error) { return &http.Response{Body: io.NopCloser(endless{})}, nil })
	_, err := bound(floods).RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil)) //nolint:bodyclose // there is none
	if err == nil || !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestCredentialFollowsNoRedirectToAnotherHost(t *testing.T) {
	s := newServer(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was reached") }))
	defer other.Close()
	s.Intercept(func(*http.Request) fakegithub.Fault {
		return fakegithub.Fault{Status: http.StatusMovedPermanently, Header: http.Header{"Location": {other.URL}}}
	})
	if err := connect(t, s, s.Config()).read(); err == nil || !strings.Contains(err.Error(), "does not get the credential") {
		t.Errorf("got %v", err)
	}
}

func TestAppRenewsItsTokenAndGitGetsItToo(t *testing.T) {
	s := newServer(t)
	c := connect(t, s, s.AppConfig())
	if self, err := c.Self(t.Context()); err != nil || self != (Account{Login: fakegithub.App, Bot: true}) {
		t.Fatalf("got %+v, %v", self, err)
	}
	token := func() string {
		header, err := c.Credentials(t.Context())
		if err = errors.Join(err, c.read()); err != nil {
			t.Fatal(err)
		}
		return header
	}
	first := token()
	if s.Clock.Advance(50 * time.Minute); token() != first {
		t.Error("a good token was replaced")
	}
	if s.Clock.Advance(6 * time.Minute); token() == first {
		t.Error("a token about to expire was kept")
	}
	if s.RevokeTokens(); Status(c.read()) != http.StatusUnauthorized || c.read() != nil {
		t.Error("a revoked token was not replaced after one refusal")
	}
	clone, err := git.Open(t.Context(), t.TempDir(), c.CloneURL, c.Credentials)
	if err != nil {
		t.Fatal(err)
	}
	if head, err := clone.Fetch(t.Context(), "refs/heads/main"); err != nil || head != s.Head("main") {
		t.Errorf("fetched %s, %v", head, err)
	}
}

func TestSecretsAsPeopleSaveThem(t *testing.T) {
	s := newServer(t)
	save := func(text string) string {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	for text, fine := range map[string]bool{"hush": true, "\uFEFFhush\r\n": true, "\xff\xfeh\x00u\x00s\x00h\x00\r\x00\n\x00": true, " \n": false, "token: hush": false, "hush\nhush": false} {
		cfg := s.Config()
		cfg.TokenFile = save(text)
		header, err := connect(t, s, cfg).Credentials(t.Context())
		if fine != (header == "Basic "+base64.StdEncoding.EncodeToString([]byte("x-access-token:hush"))) ||
			!fine && (!input.IsError(err) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("token %q gave %q, %v", text, header, err)
		}
	}
	cfg := s.AppConfig()
	key, _ := os.ReadFile(cfg.App.KeyFile)
	for text, fine := range map[string]bool{strings.ReplaceAll(string(key), "\n", "\r\n"): true, strings.ReplaceAll(string(key), "\n", `\n`): true, "hush": false} {
		cfg.App.KeyFile = save(text)
		if err := connect(t, s, cfg).read(); fine != (err == nil) || strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("key %.40q gave %v", text, err)
		}
	}
}

func TestGraphQLErrorInsideASuccessIsAnError(t *testing.T) {
	s := newServer(t)
	if err := connect(t, s, s.Config()).GraphQL(t.Context(), "nonsense", nil, nil); err == nil || !strings.Contains(err.Error(), "cannot be parsed") {
		t.Errorf("got %v", err)
	}
}

// Nothing is sent here: addresses are only worked out.
func TestLocate(t *testing.T) {
	const (
		public     = "https://github.com/o/r.git https://api.github.com/ https://api.github.com/graphql"
		enterprise = "https://git.example.com/o/r.git https://git.example.com/api/v3/ https://git.example.com/api/graphql"
	)
	for _, tc := range []struct{ remote, repository, api, want string }{
		{"https://github.com/o/r", "", "", public},
		{"https://user:secret@GitHub.com/o/r.git/", "", "", public},
		{"git@github.com:o/r.git", "", "", public},
		{"ssh://git@ssh.github.com:443/o/r.git", "", "", public},
		{"git@work:o/r.git", "", "https://api.github.com", public},
		{"https://github.com/fork/r", "o/r", "", public},
		{"", "o/r", "", public},
		{"git@git.example.com:o/r.git", "", "", enterprise},
		{"", "o/r", "https://git.example.com", enterprise},
		{"", "o/r", "https://git.example.com/api/v3/", enterprise},
		{"https://octo.ghe.com/o/r", "", "", "https://octo.ghe.com/o/r.git https://api.octo.ghe.com/ https://api.octo.ghe.com/graphql"},
		{"git@work:o/r.git", "", "", "SSH alias"},
		{"http://git.example.com/o/r", "", "", "unencrypted"},
		{"/srv/recipes", "", "", "forge.repository"},
		{"https://gitlab.example.com/group/o/r", "", "", "forge.repository"},
	} {
		l, err := locate(policies.Forge{Repository: tc.repository, APIURL: tc.api}, tc.remote)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(l.CloneURL, " ", l.api, " ", l.graphQL())
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

type skewed struct {
	Clock
	by time.Duration
}

func (s skewed) Now() time.Time { return s.Clock.Now().Add(s.by) }

func TestAppSignsByGitHubsClock(t *testing.T) {
	s := newServer(t)
	for _, by := range []time.Duration{50 * time.Second, -50 * time.Second, 3 * time.Minute, -48 * time.Hour} {
		c, err := New(s.AppConfig(), s.CloneURL(), skewed{s.Clock, by}, http.DefaultTransport)
		if err == nil {
			err = c.read()
		}
		if err != nil {
			t.Errorf("with a clock that is %s ahead: %v", by, err)
		}
	}
}

func TestRedirectNeverTurnsAWriteIntoARead(t *testing.T) {
	s := newServer(t)
	c, number := connect(t, s, s.Config()), s.OpenPull(fakegithub.Maintainer, "notes", map[string]string{"a": "a"})
	s.Intercept(func(r *http.Request) fakegithub.Fault {
		s.Intercept(nil)
		return fakegithub.Fault{Status: http.StatusMovedPermanently, Header: http.Header{"Location": {s.URL + r.URL.Path}}}
	})
	_, _, err := c.PullRequests.Edit(t.Context(), c.Owner, c.Name, number, &github.PullRequest{State: new("closed")})
	if !NoEffect(err) || !strings.Contains(err.Error(), "has moved") {
		t.Errorf("got %v", err)
	}
}

func TestAppNamesTheRemedyForARenamedRepository(t *testing.T) {
	s := newServer(t)
	cfg := s.AppConfig()
	cfg.Repository = fakegithub.FormerName
	if err := connect(t, s, cfg).read(); !input.IsError(err) || !strings.Contains(err.Error(), "after a rename") {
		t.Errorf("got %v", err)
	}
}
