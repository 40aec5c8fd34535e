// Package fakegithub is a GitHub for tests: one repository, kept in real git,
// with pull requests, comments, labels and workflow runs on a virtual clock.
//
// It pages, answers conditional requests, limits rates, checks permissions and
// can lose replies. If NIGHTJAR_GITHUB_OPENAPI names GitHub's OpenAPI
// description, a request or reply that departs from it fails the test.
package fakegithub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/policies"
)

// The repository, and the accounts that every server starts with.
const (
	Repository = "octo-org/recipes"
	FormerName = "old-org/old-recipes" // redirects to Repository
	Bot        = "nightjar-bot"        // a user with write permission, whose token Config names
	Maintainer = "maintainer"
	Visitor    = "visitor" // may only read
)

const apiRoot = "/api/v3"

// Start is when every server's clock begins: shortly before a night of the default schedule.
var Start = time.Date(2026, 9, 1, 1, 50, 0, 0, time.UTC)

// Server is the fake. Its exported fields may be set between requests.
type Server struct {
	URL   string
	Clock *Clock
	// Dir is the bare repository. Git can reach it there, or at CloneURL.
	Dir string

	// Workflows say what each workflow file does when it is triggered.
	Workflows map[string]Workflow
	// Enterprise refuses return_run_details, as Enterprise Server 3.19 does.
	Enterprise bool
	// NoDrafts refuses drafts, as some plans do in a private repository.
	NoDrafts bool
	// ListDelay is how long a new run takes to show, and CancelDelay a cancelled one to end.
	ListDelay, CancelDelay time.Duration
	// RerunsDropArtifacts deletes a run's artifacts when it is run again.
	RerunsDropArtifacts bool

	t    testing.TB
	spec *spec
	work string // a maintainer's checkout

	mu        sync.Mutex
	intercept func(*http.Request) Fault
	access
	limits
	lastID   int64
	stars    int
	pulls    []*pull
	comments []*comment
	runs     []*run
	purged   time.Time // artifacts up to then have expired
	blobs    map[string]blob
	files    map[string][]byte // by commit and path
	repoJSON map[string]json.RawMessage
	journal  []string
}

// New starts a server whose branch main holds the files.
func New(t testing.TB, files map[string]string) *Server {
	t.Helper()
	s := &Server{
		Clock: &Clock{now: Start}, Workflows: map[string]Workflow{},
		ListDelay: 3 * time.Second, CancelDelay: 45 * time.Second,
		t: t, spec: loadSpec(t), access: newAccess(), lastID: 1000,
		blobs: map[string]blob{}, files: map[string][]byte{}, repoJSON: map[string]json.RawMessage{},
	}
	s.initRepository(files)
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.HandleFunc(r.method+" "+apiRoot+r.path, func(w http.ResponseWriter, req *http.Request) { s.serve(w, req, r) })
	}
	mux.HandleFunc("POST /api/graphql", func(w http.ResponseWriter, req *http.Request) { s.serve(w, req, graphQLRoute) })
	mux.HandleFunc("GET /storage/{key}", s.serveBlob)
	mux.HandleFunc("/"+Repository+".git/", s.serveGit)
	mux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) {
		t.Errorf("fake GitHub has no %s %s", req.Method, req.URL)
		http.NotFound(w, req)
	})
	server := httptest.NewUnstartedServer(mux)
	s.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return s
}

// Config returns the settings with which Bot reaches the server.
func (s *Server) Config() policies.Forge {
	return policies.Forge{Kind: policies.GitHubForge, Repository: Repository, APIURL: s.URL + apiRoot, TokenFile: s.secretFile(botToken)}
}

func (s *Server) secretFile(secret string) string {
	file := filepath.Join(s.t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(secret+"\n"), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return file
}

// Clock is virtual time, which passes only when someone sleeps or advances it.
type Clock struct {
	mu  sync.Mutex
	now time.Time
}

// Now returns the virtual time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Advance lets time pass.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}

// Sleep lets time pass at once.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error {
	c.Advance(d)
	return ctx.Err()
}

// now has GitHub's resolution.
func (s *Server) now() time.Time { return s.Clock.Now().Truncate(time.Second) }

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}

// Journal lists the writes that had an effect, in order, as in "close #1".
func (s *Server) Journal() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncPulls()
	return slices.Clone(s.journal)
}

func (s *Server) record(format string, args ...any) {
	s.journal = append(s.journal, fmt.Sprintf(format, args...))
}

// call is one request from an account.
type call struct {
	*http.Request
	body  []byte
	actor *account
}

// decode leaves v as it is if the body is of another form; the description catches that.
func (c call) decode(v any) { _ = json.Unmarshal(c.body, v) }

type reply struct {
	status int
	body   any
	header http.Header
}

type object = map[string]any

func refuse(status int, message string) reply {
	return reply{status: status, body: object{"message": message, "documentation_url": "https://docs.github.com/rest"}}
}

var notFound = refuse(http.StatusNotFound, "Not Found")

func invalid(resource, message string) reply {
	r := refuse(http.StatusUnprocessableEntity, "Validation Failed")
	r.body.(object)["errors"] = []object{{"resource": resource, "code": "custom", "message": message}}
	return r
}

func (s *Server) serve(w http.ResponseWriter, req *http.Request, r route) {
	if req.PathValue("owner")+"/"+req.PathValue("repo") == FormerName {
		status := http.StatusTemporaryRedirect
		if req.Method == http.MethodGet {
			status = http.StatusMovedPermanently
		}
		w.Header().Set("Date", s.now().Format(http.TimeFormat))
		w.Header().Set("Location", s.URL+strings.Replace(req.URL.RequestURI(), FormerName, Repository, 1))
		w.WriteHeader(status)
		return
	}
	body, _ := io.ReadAll(req.Body)
	fault := s.faultFor(req, body)
	if fault.LoseRequest {
		panic(http.ErrAbortHandler)
	}
	out, data := s.answer(call{Request: req, body: body}, r, fault)
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	for name, values := range out.header {
		w.Header()[name] = values
	}
	w.WriteHeader(out.status)
	_, _ = w.Write(data)
}

func (s *Server) answer(c call, r route, fault Fault) (reply, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out, genuine := refuse(fault.Status, fault.Message), fault.Status == 0
	if out.header = fault.Header.Clone(); genuine {
		out = s.route(c, r)
	}
	if out.header == nil {
		out.header = http.Header{}
	}
	out.header.Set("Date", s.now().Format(http.TimeFormat))
	var data []byte
	if out.body != nil {
		data, _ = json.Marshal(out.body)
		out.header.Set("Content-Type", "application/json; charset=utf-8")
	}
	if !genuine {
		return out, data
	}
	if err := s.spec.checkReply(r, out, data); err != nil {
		s.t.Errorf("fake GitHub's reply to %s %s departs from the description: %v", c.Method, c.URL, err)
	}
	if c.Method == http.MethodGet && out.status == http.StatusOK {
		// An ETag holds for one token only.
		etag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(append([]byte(c.Header.Get("Authorization")), data...)))
		if out.header.Set("ETag", etag); c.Header.Get("If-None-Match") == etag {
			out.status, data = http.StatusNotModified, nil
		}
	}
	s.charge(out)
	return out, data
}

func (s *Server) route(c call, r route) reply {
	if refusal, limited := s.throttle(c); limited {
		return refusal
	}
	if c.actor = s.authenticate(c.Request, r.needs == asApp); c.actor == nil {
		return refuse(http.StatusUnauthorized, "Bad credentials")
	}
	if name := c.PathValue("owner") + "/" + c.PathValue("repo"); name != "/" && (!strings.EqualFold(name, Repository) || s.hidden) {
		return notFound
	}
	if s.denied[r.needs] {
		return refuse(http.StatusForbidden, "Resource not accessible by integration")
	}
	// An empty object is how a client tests a permission, and is meant to be refused.
	if r.requires != "" && string(bytes.TrimSpace(c.body)) == "{}" {
		return refuse(http.StatusUnprocessableEntity, fmt.Sprintf("Invalid request.\n\n%q wasn't supplied.", r.requires))
	}
	if err := s.spec.checkRequest(r, c); err != nil {
		s.t.Errorf("%s %s departs from GitHub's description: %v", c.Method, c.URL, err)
	}
	return r.handle(s, c)
}
