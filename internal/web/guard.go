package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nightjar/policies"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxBody     = 64 << 10
	sessionLife = 30 * 24 * time.Hour
)

// guard keeps other web sites from using a visitor's browser against the daemon.
func (s *Server) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		site := r.Header.Get("Sec-Fetch-Site")
		switch {
		// A rebound name reaches loopback, but still names the stranger's host. With
		// a token the name does not matter, since the browser sends no cookie to it.
		case s.settings.Load().Token == "" && !policies.IsLoopback(r.Host):
			http.Error(w, "Without a token, Nightjar answers only to localhost and loopback addresses.", http.StatusForbidden)
		// Even a read of the API can make the daemon fetch.
		case origins.Check(r) != nil, forProgram(r) && (site == "cross-site" || site == "same-site"):
			s.fail(w, r, statusError{http.StatusForbidden, "This request came from another site, and is refused."})
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			next.ServeHTTP(w, r)
		}
	})
}

func forProgram(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/api/") || r.URL.Path == "/metrics"
}

func (s *Server) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.admitted(r) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="nightjar"`)
		switch {
		case forProgram(r):
			s.fail(w, r, statusError{http.StatusUnauthorized, "send the dashboard's token as 'Authorization: Bearer TOKEN'"})
		case r.Method == http.MethodGet:
			s.askForToken(w, loginView{Next: r.URL.RequestURI()})
		default:
			s.askForToken(w, loginView{Next: "/"})
		}
	})
}

func (s *Server) admitted(r *http.Request) bool {
	token := s.settings.Load().Token
	if scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " "); token == "" || strings.EqualFold(scheme, "Bearer") && equal(given, token) {
		return true
	}
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return false
	}
	until, _, _ := strings.Cut(cookie.Value, ".")
	expiry, _ := strconv.ParseInt(until, 10, 64)
	return equal(cookie.Value, session(token, expiry)) && s.now().Unix() < expiry
}

// equal takes the same time whatever the texts and their lengths.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// session is a cookie's value. It does not give the token away, and a new token ends it.
func session(token string, expiry int64) string {
	mac := hmac.New(sha256.New, []byte(token))
	fmt.Fprint(mac, "session ", expiry)
	return fmt.Sprintf("%d.%s", expiry, hex.EncodeToString(mac.Sum(nil)))
}

// cookieName differs by port, which browsers do not tell apart for cookies.
func cookieName(r *http.Request) string {
	sum := sha256.Sum256([]byte(r.Host))
	return "nightjar-" + hex.EncodeToString(sum[:4])
}

type loginView struct {
	Next  string
	Wrong bool
}

func (s *Server) askForToken(w http.ResponseWriter, v loginView) {
	s.write(w, http.StatusUnauthorized, "login", frame{Title: "Sign in", Page: v})
}

var ownPath = regexp.MustCompile(`^/([A-Za-z0-9][\w%/.~?&=+:@,-]*)?$`)

// returnTo is the page that a form came from, and never one of another site.
func returnTo(r *http.Request) string {
	if next := r.PostFormValue("next"); ownPath.MatchString(next) {
		return next
	}
	return "/"
}

func (s *Server) login(w http.ResponseWriter, r *http.Request) {
	settings := s.settings.Load()
	if settings.Token != "" && !equal(strings.TrimSpace(r.PostFormValue("token")), settings.Token) {
		s.log.Warn("A sign-in to the dashboard failed", "from", r.RemoteAddr)
		s.askForToken(w, loginView{Next: returnTo(r), Wrong: true})
		return
	}
	expiry := s.now().Add(sessionLife)
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: session(settings.Token, expiry.Unix()), Path: "/", MaxAge: int(sessionLife.Seconds()), HttpOnly: true,
		// Lax lets a link in the digest arrive signed in. TLS ends at a proxy, so only the browser knows of it.
		SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
	http.Redirect(w, r, returnTo(r), http.StatusSeeOther)
}
