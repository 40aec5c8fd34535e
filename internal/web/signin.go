package web

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/atomicfile"
)

const sessionLife = 30 * 24 * time.Hour

func (s *Server) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && !forProgram(r) && r.URL.Query().Has("token") {
			s.followLink(w, r)
			return
		}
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
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && s.isToken(given) || s.sessionOf(r) != ""
}

func (s *Server) isToken(given string) bool {
	token := s.settings.Load().Token
	return token != "" && equal(strings.TrimSpace(given), token)
}

// sessionOf returns the name of a request's session, or "" if it has none that is valid.
func (s *Server) sessionOf(r *http.Request) string {
	settings := s.settings.Load()
	cookie, err := r.Cookie(cookieName(r))
	if err != nil || settings.Token == "" {
		return ""
	}
	name, _, _ := strings.Cut(cookie.Value, ".")
	if !equal(cookie.Value, sign(settings.Token, name)) || s.expired(name) {
		return ""
	}
	if _, err := os.Lstat(filepath.Join(settings.signedOut(), name)); !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return name
}

// expired reads the time with which a session's name begins.
func (s *Server) expired(session string) bool {
	until, _, _ := strings.Cut(session, "-")
	expiry, _ := strconv.ParseInt(until, 10, 64)
	return s.now().Unix() >= expiry
}

// equal takes the same time whatever the texts and their lengths.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// sign returns a session's cookie. It does not give the token away, and a new token ends it.
func sign(token, session string) string {
	mac := hmac.New(sha256.New, []byte(token))
	fmt.Fprint(mac, "session ", session)
	return session + "." + hex.EncodeToString(mac.Sum(nil))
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
func returnTo(r *http.Request) string { return ownPage(r.PostFormValue("next")) }

func ownPage(path string) string {
	if ownPath.MatchString(path) {
		return path
	}
	return "/"
}

func (s *Server) login(w http.ResponseWriter, r *http.Request) {
	s.signIn(w, r, r.PostFormValue("token"), returnTo(r))
}

// followLink signs in by the token in a page's address, and leads to the page without it.
func (s *Server) followLink(w http.ResponseWriter, r *http.Request) {
	page := *r.URL
	query := page.Query()
	token := query.Get("token")
	query.Del("token")
	page.RawQuery = query.Encode()
	s.signIn(w, r, token, ownPage(page.RequestURI()))
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request, token, next string) {
	if !s.isToken(token) {
		s.log.Warn("A sign-in to the dashboard failed", "from", r.RemoteAddr)
		s.askForToken(w, loginView{Next: next, Wrong: true})
		return
	}
	session := fmt.Sprint(s.now().Add(sessionLife).Unix(), "-", rand.Text())
	setCookie(w, r, sign(strings.TrimSpace(token), session), int(sessionLife.Seconds()))
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		// Lax lets a link in the digest arrive signed in.
		SameSite: http.SameSiteLaxMode,
		// TLS ends at a proxy, so only the browser and the proxy know of it.
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://") || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// logout ends a session, so that a copy of its cookie is worth nothing, even after a restart.
func (s *Server) logout(w http.ResponseWriter, r *http.Request) {
	if session := s.sessionOf(r); session != "" {
		if err := s.revoke(session); err != nil {
			s.fail(w, r, fmt.Errorf("signing out: %w", err))
			return
		}
	}
	setCookie(w, r, "", -1)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (s *Server) revoke(session string) error {
	dir := s.settings.Load().signedOut()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	earlier, _ := os.ReadDir(dir) // only to tidy
	for _, entry := range earlier {
		if s.expired(entry.Name()) && !strings.HasPrefix(entry.Name(), ".") {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return atomicfile.Write(filepath.Join(dir, session), nil)
}
