package fakegithub

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"nightjar/policies"
)

// Permission is what a credential may do.
type Permission string

// The permissions that can be denied.
const (
	WriteContents Permission = "contents"
	WritePulls    Permission = "pull_requests"
	WriteActions  Permission = "actions"
	ReadMetadata  Permission = "metadata"
	ReadChecks    Permission = "checks"
	// WriteIssues is needed to make a label, and the repository starts with none.
	WriteIssues Permission = "issues"

	asApp Permission = "app" // the request is signed with the App's key
)

// App is the account of the App that AppConfig names.
const App = "nightjar[bot]"

const (
	botToken       = "token-of-the-bot"
	appID          = 7
	installationID = 42
)

type account struct {
	login   string
	expires time.Time
}

type access struct {
	tokens map[string]*account
	roles  map[string]string
	denied map[Permission]bool
	hidden bool
}

func newAccess() access {
	return access{
		tokens: map[string]*account{botToken: {login: Bot}},
		roles:  map[string]string{Bot: "write", Maintainer: "admin", Visitor: "read", App: "none"},
		denied: map[Permission]bool{},
	}
}

// Deny takes a permission from every credential.
func (s *Server) Deny(p Permission) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.denied[p] = true
}

// Hide makes the repository answer 404, as a private one does to a stranger.
func (s *Server) Hide(hidden bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hidden = hidden
}

// Grant gives a user a role: admin, maintain, write, triage or read.
func (s *Server) Grant(login, role string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[login] = role
}

// ActAs makes the token that Config names another account's.
func (s *Server) ActAs(login string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[botToken] = &account{login: login}
}

// RevokeTokens ends every token that has been issued.
func (s *Server) RevokeTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tokens)
}

var appKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// AppConfig returns the settings with which App reaches the server.
func (s *Server) AppConfig() policies.Forge {
	cfg := s.Config()
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())})
	cfg.TokenFile, cfg.App = "", policies.GitHubApp{ID: appID, KeyFile: s.secretFile(string(key))}
	return cfg
}

func (s *Server) authenticate(req *http.Request, signed bool) *account {
	token := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	if _, password, basic := req.BasicAuth(); basic {
		token = password
	}
	if signed {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return &appKey().PublicKey, nil }, jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
		now := s.now()
		timely := claims.VerifyIssuedAt(now, true) && claims.VerifyExpiresAt(now, true) && claims.ExpiresAt.Sub(now) <= 10*time.Minute
		if err != nil || claims.Issuer != strconv.Itoa(appID) || !timely {
			return nil
		}
		return &account{login: App}
	}
	if a := s.tokens[token]; a != nil && (a.expires.IsZero() || s.now().Before(a.expires)) {
		return a
	}
	return nil
}

func (s *Server) user(login string) object {
	kind := "User"
	if strings.HasSuffix(login, "[bot]") {
		kind = "Bot"
	}
	id := crc32.ChecksumIEEE([]byte(login)) >> 1
	url := fmt.Sprintf("%s/u/%d", s.URL, id)
	return withURLs(object{"login": login, "id": id, "node_id": fmt.Sprint("U_", id), "type": kind, "site_admin": false, "gravatar_id": "", "url": url}, url,
		"avatar", "events", "followers", "following", "gists", "html", "organizations", "received_events", "repos", "starred", "subscriptions")
}

func (s *Server) getUser(c call) reply {
	if strings.HasSuffix(c.actor.login, "[bot]") {
		return refuse(http.StatusForbidden, "Resource not accessible by integration")
	}
	return ok(with(s.user(c.actor.login), object{
		"user_view_type": "public", "bio": nil, "blog": nil, "company": nil, "email": nil, "hireable": nil, "location": nil, "name": nil,
		"followers": 0, "following": 0, "public_gists": 0, "public_repos": 0, "created_at": founded, "updated_at": founded,
	}))
}

func (s *Server) getPermission(c call) reply {
	login := c.PathValue("username")
	role, known := s.roles[login]
	if !known {
		return refuse(http.StatusNotFound, login+" is not a user")
	}
	permission := cmp.Or(map[string]string{"maintain": "write", "triage": "read"}[role], role)
	return ok(object{"permission": permission, "role_name": role, "user": with(s.user(login), object{"role_name": role})})
}

func (s *Server) getInstallation(call) reply {
	return ok(withURLs(object{
		"id": installationID, "app_id": appID, "app_slug": "nightjar", "target_id": 1, "target_type": "Organization", "account": nil,
		"repository_selection": "selected", "permissions": object{}, "events": []string{}, "single_file_name": nil,
		"created_at": founded, "updated_at": founded, "suspended_by": nil, "suspended_at": nil,
	}, s.URL, "access_tokens", "html", "repositories"))
}

func (s *Server) createToken(c call) reply {
	if c.number("installation_id") != installationID {
		return notFound
	}
	var in struct{ Repositories []string }
	if c.decode(&in); slices.ContainsFunc(in.Repositories, func(name string) bool { return !strings.EqualFold(name, path.Base(Repository)) }) {
		return refuse(http.StatusUnprocessableEntity, "There is at least one repository that does not exist or is not accessible to the parent installation.")
	}
	token, expires := fmt.Sprint("token-of-the-app-", s.nextID()), s.now().Add(time.Hour)
	s.tokens[token] = &account{login: App, expires: expires}
	return created(object{"token": token, "expires_at": expires})
}
