package web

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/policies"
)

const token = "0123456789abcdef0123"

func (s *site) setToken(token string) *site {
	settings := *s.settings.Load()
	settings.Token = token
	s.Reloaded(settings)
	return s
}

func TestTheStateFolderKeepsAToken(t *testing.T) {
	cfg, state := policies.Default(), t.TempDir()
	file := filepath.Join(state, TokenFile)
	t.Setenv(cfg.Dashboard.TokenEnv, "")
	read := func() Settings {
		s, err := NewSettings(cfg, state, true)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	first := read()
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 || !first.Kept || read().Token != first.Token {
		t.Fatalf("want one token, kept for the owner alone: %v, %v", info, err)
	}
	if err := os.Chmod(file, 0o644); err != nil || read().Token == first.Token {
		t.Errorf("a token that anyone could read stays in force: %v", err)
	}
	t.Setenv(cfg.Dashboard.TokenEnv, token)
	if s := read(); s.Token != token || s.Kept {
		t.Error("the configured token does not win")
	}
}

func TestNoTokenLetsNobodyIn(t *testing.T) {
	s := newSite(t).setToken("")
	for _, path := range []string{"/", "/?token=", "/api/v1/status"} {
		if w := s.do(http.MethodGet, path, "", "Authorization", "Bearer "); w.Code != http.StatusUnauthorized {
			t.Errorf("%s: status %d", path, w.Code)
		}
	}
}

func TestALinkSignsInAndSigningOutEndsThatSession(t *testing.T) {
	s := newSite(t)
	follow := func() string {
		w := s.do(http.MethodGet, "/attempts?state=merged&token="+token, "", "Authorization", "")
		if to := w.Header().Get("Location"); to != "/attempts?state=merged" {
			t.Fatalf("the link leads to %q", to)
		}
		cookie, _, _ := strings.Cut(w.Header().Get("Set-Cookie"), ";")
		return cookie
	}
	mine, other := follow(), follow()
	if !s.admits(mine) {
		t.Fatal("the link does not sign in")
	}
	s.do(http.MethodPost, "/logout", "", "Authorization", "", "Cookie", mine)
	s.Server = New(s.agent, *s.settings.Load(), quiet) // a restart
	if s.at(morning); s.admits(mine) || !s.admits(other) {
		t.Error("want one session ended, and the other not")
	}
}

func (s *site) admits(cookie string) bool {
	return s.do(http.MethodGet, "/", "", "Authorization", "", "Cookie", cookie).Code == http.StatusOK
}

func TestOnlyTheDefaultPortGivesWay(t *testing.T) {
	first, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	second, err := listenNear(first.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	if !second.Addr().(*net.TCPAddr).IP.IsLoopback() {
		t.Errorf("it gave way to %s", second.Addr())
	}
	if _, err := Listen(policies.Address(first.Addr().String())); err == nil || !strings.Contains(err.Error(), "dashboard.listen") {
		t.Errorf("a busy port that was asked for by name: %v", err)
	}
}

func TestOtherSitesAreRefused(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		headers []string
		allowed bool
	}{
		{nil, true},
		{[]string{"Sec-Fetch-Site", "same-origin", "Host", "localhost:9000"}, true},
		{[]string{"Origin", "http://[::1]:7453", "Host", "[::1]:7453"}, true},
		{[]string{"Sec-Fetch-Site", "cross-site"}, false},
		{[]string{"Sec-Fetch-Site", "same-site"}, false}, // another port of this machine
		{[]string{"Origin", "http://127.0.0.1:8000"}, false},
		{[]string{"Origin", "null"}, false},
	} {
		for _, path := range []string{"/pause", "/api/v1/pause"} {
			status := s.do(http.MethodPost, path, "", c.headers...).Code
			if paused, _ := s.agent.Paused(); paused != c.allowed || (status == http.StatusForbidden) == c.allowed {
				t.Errorf("POST %s with %q: status %d, paused %t", path, c.headers, status, paused)
			}
			s.do(http.MethodPost, "/resume", "")
		}
	}
	for _, c := range []struct {
		path, header, value string
		status              int
	}{
		{"/", "Sec-Fetch-Site", "cross-site", http.StatusOK}, // a link in a chat
		{"/api/v1/plan", "Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"/pause", "Sec-Fetch-Site", "cross-site", http.StatusNotFound},
	} {
		if w := s.do(http.MethodGet, c.path, "", c.header, c.value); w.Code != c.status || w.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%+v: status %d, headers %v", c, w.Code, w.Header())
		}
	}
}

func TestATokenGuardsAllButHealth(t *testing.T) {
	s := ordinary(t).setToken(token)
	for _, request := range []string{"GET /", "GET /attempts/1", "GET /attempts/1/logs/1/1", "GET /api/v1/status", "GET /metrics", "POST /pause", "POST /api/v1/attempts/1/cancel"} {
		method, path, _ := strings.Cut(request, " ")
		for _, given := range []string{"", "Bearer ", "Bearer " + token[1:], "Basic " + token} {
			if w := s.do(method, path, "", "Authorization", given); w.Code != http.StatusUnauthorized || strings.Contains(w.Body.String(), "gptoss") {
				t.Errorf("%s with %q: status %d", request, given, w.Code)
			}
		}
	}
	if w := s.do(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+token, "Host", "nightjar.example.com"); w.Code != http.StatusOK {
		t.Errorf("with the token: status %d", w.Code)
	}
	s.get("/healthz")
	s.get("/static/style.css")
}

func TestSigningIn(t *testing.T) {
	s := newSite(t).setToken(token)
	login := func(token, next string) (cookie, location string) {
		w := s.do(http.MethodPost, "/login", url.Values{"token": {token}, "next": {next}}.Encode())
		return w.Header().Get("Set-Cookie"), w.Header().Get("Location")
	}
	if cookie, _ := login("wrong", "/"); cookie != "" {
		t.Errorf("a wrong token gets %s", cookie)
	}
	for next, want := range map[string]string{"/attempts?state=merged": "/attempts?state=merged", "//example.com": "/", `/\example.com`: "/", "https://example.com": "/"} {
		if _, location := login(token, next); location != want {
			t.Errorf("next=%s leads to %s", next, location)
		}
	}
	cookie, _ := login(token, "/")
	if strings.Contains(cookie, token) || !strings.Contains(cookie, "HttpOnly") {
		t.Errorf("the cookie is %s", cookie)
	}
	cookie, _, _ = strings.Cut(cookie, ";")
	admitted := s.admits
	if !admitted(cookie) || admitted(strings.Replace(cookie, "=1", "=2", 1)) {
		t.Error("want the cookie admitted, and not with a later expiry")
	}
	if s.setToken(token + "-new"); admitted(cookie) {
		t.Error("a session outlives its token")
	}
	if s.setToken(token).at(morning.Add(sessionLife)); admitted(cookie) {
		t.Error("a session never expires")
	}
}
