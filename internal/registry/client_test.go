package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"nightjar/agent/seam"
	"nightjar/internal/test/registrytest"
	"nightjar/policies"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// push uploads one manifest for one architecture, or an index for several, and
// returns its digest.
func push(t *testing.T, image string, archs ...string) string {
	t.Helper()
	var top remote.Taggable
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arch := range archs {
		img := must(random.Image(16, 1))
		config := must(img.ConfigFile()).DeepCopy()
		config.OS, config.Architecture = "linux", arch
		img = must(mutate.ConfigFile(img, config))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: config.Platform()}})
		top = img
	}
	if len(archs) > 1 {
		top = index
	}
	if err := remote.Push(must(name.NewTag(image)), top); err != nil {
		t.Fatal(err)
	}
	return must(top.(interface{ Digest() (v1.Hash, error) }).Digest()).String()
}

// testClient has no credentials, no real waits, and a clock that skip moves.
func testClient(t *testing.T, cfg policies.Images) (c *Client, skip func(time.Duration)) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	if cfg.Timeout == 0 {
		cfg.Timeout = time.Minute
	}
	now := time.Now()
	c = New(cfg, func() time.Time { return now })
	c.transport.Backoff = time.Millisecond
	return c, func(d time.Duration) { now = now.Add(d) }
}

func wantBump(t *testing.T, c *Client, image, arch, want, reason string) {
	t.Helper()
	if b, err := c.Next(t.Context(), image, arch); err != nil || b.Image != want || !strings.Contains(b.Reason, reason) {
		t.Errorf("Next(%s, %q) = %+v, %v; want %q (%s)", image, arch, b, err, want, reason)
	}
}

func wantAskAgain(t *testing.T, c *Client, image, cause string) {
	t.Helper()
	_, nextErr := c.Next(t.Context(), image, "amd64")
	for _, err := range []error{nextErr, check(t, c, image, "amd64")} {
		if err == nil || errors.Is(err, seam.ErrNoImage) || !strings.Contains(err.Error(), cause) {
			t.Fatalf("%s: got %v, want a failed lookup (%s)", image, err, cause)
		}
	}
}

func TestDockerRegistry(t *testing.T) {
	host := registrytest.StartDocker(t)
	repo := host + "/team/srv"
	c, _ := testClient(t, policies.Images{Mirrors: map[string]string{"nvcr.io": host}})
	first := push(t, repo+":v2.0", "amd64", "arm64")
	both := push(t, repo+":v2.1", "amd64", "arm64")
	amd := push(t, repo+":v2.2", "amd64")

	wantBump(t, c, repo+":v2.0", "arm64", repo+":v2.1@"+both, "v2.2 has no linux/arm64 build (it has amd64)")
	wantBump(t, c, repo+":v2.0@"+first, "x86_64", repo+":v2.2@"+amd, "")
	wantBump(t, c, repo+":v2.0", "", repo+":v2.1@"+both, "skipped: v2.2")
	wantBump(t, c, repo+":v1.0", "", repo+":v2.2@"+amd, "")
	wantBump(t, c, repo+":v2.1", "arm64", "", "no newer tag can be used")
	wantBump(t, c, repo+":v2.2", "amd64", "", "no release is newer")
	wantBump(t, c, "nvcr.io#team/srv:v2.0", "amd64", "nvcr.io#team/srv:v2.2@"+amd, "")

	for _, tc := range []struct {
		image, arch string
		want        error
	}{
		{repo + ":v2.1", "arm64", nil},
		{repo + ":v2.2@" + both, "arm64", nil},
		{repo + ":v2.2", "", nil},
		{"/images/srv.sqsh", "arm64", nil},
		{repo + ":v2.2", "arm64", seam.ErrNoImage},
		{repo + ":v3.0", "", seam.ErrNoImage},
		{repo + ":v2.2@sha256:" + strings.Repeat("0", 64), "", seam.ErrNoImage},
		{host + "/team/absent:v1", "", seam.ErrNoImage},
		{"not an image", "", seam.ErrNoImage},
	} {
		if err := check(t, c, tc.image, tc.arch); !errors.Is(err, tc.want) {
			t.Errorf("Check(%s, %q) = %v, want %v", tc.image, tc.arch, err, tc.want)
		}
	}
	if b, err := c.Next(t.Context(), host+"/team/absent:v1", ""); err == nil {
		t.Errorf("an unknown repository gave %+v", b)
	}
}

// hub is a registry that pages, and that a test can make misbehave.
type hub struct {
	repo  string
	tags  []string
	links bool

	mu       sync.Mutex
	requests []string
	// meddle may answer in the registry's place.
	meddle func(http.ResponseWriter, *http.Request) bool
}

func newHub(t *testing.T, tags ...string) (h *hub, digests map[string]string) {
	h, digests = &hub{tags: slices.Sorted(slices.Values(tags))}, map[string]string{}
	inner := memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.requests = append(h.requests, r.Method+" "+r.URL.Path)
		switch {
		case h.meddle != nil && h.meddle(w, r):
		case strings.HasSuffix(r.URL.Path, "/tags/list"):
			h.page(w, r)
		default:
			inner.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	h.repo = server.Listener.Addr().String() + "/team/srv"
	for _, tag := range tags {
		digests[tag] = h.repo + ":" + tag + "@" + push(t, h.repo+":"+tag, "amd64")
	}
	h.set(nil)
	return h, digests
}

// page gives two tags, however many were asked for.
func (h *hub) page(w http.ResponseWriter, r *http.Request) {
	rest := slices.DeleteFunc(slices.Clone(h.tags), func(tag string) bool { return tag <= r.URL.Query().Get("last") })
	if h.links && len(rest) > 2 {
		w.Header().Set("Link", fmt.Sprintf(`<%s?n=2&last=%s>; rel="next"`, r.URL.Path, rest[1]))
	}
	fmt.Fprintf(w, `{"tags": %s}`, strings.ReplaceAll(fmt.Sprintf("%q", rest[:min(len(rest), 2)]), " ", ","))
}

func (h *hub) set(meddle func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.meddle, h.requests = meddle, nil
}

func (h *hub) count(part string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Count(strings.Join(h.requests, "\n"), part)
}

// failing answers matching requests with a status, so many times.
func failing(part string, status, times int, retryAfter string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if times == 0 || !strings.Contains(r.URL.String(), part) {
			return false
		}
		times--
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		return true
	}
}

func TestPagesWithAndWithoutLinks(t *testing.T) {
	for _, links := range []bool{true, false} {
		h, images := newHub(t, "v1.1", "v1.2", "v1.3", "v1.4", "v1.5")
		h.links = links
		h.set(failing("last=v1.2", http.StatusTooManyRequests, 2, "0"))
		c, _ := testClient(t, policies.Images{})
		wantBump(t, c, h.repo+":v1.2", "amd64", images["v1.5"], "")
	}
}

func TestUnfinishedListingIsNotUpToDate(t *testing.T) {
	loop := func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Link", `</v2/team/srv/tags/list?last=>; rel="next"`)
		return false
	}
	nothing := func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, `{"tags": null}`)
		return true
	}
	h, _ := newHub(t, "v1.1", "v1.2", "v1.3")
	for cause, meddle := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"500": failing("last=", http.StatusInternalServerError, -1, ""), "repeats itself": loop, "no tags": nothing,
	} {
		h.set(meddle)
		c, _ := testClient(t, policies.Images{})
		wantAskAgain(t, c, h.repo+":v1.2", cause)
	}
}

func TestManyRecipesCostOneLookup(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	c, skip := testClient(t, policies.Images{})
	for range 200 {
		wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
	}
	if n := h.count("/v2/"); n > 6 {
		t.Errorf("%d requests: %v", n, h.requests)
	}
	skip(time.Hour)
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
	if heads, pulls := h.count("HEAD /v2/team/srv/manifests"), h.count("GET /v2/team/srv/manifests"); heads != 2 || pulls != 1 {
		t.Errorf("an hour later: %d HEADs and %d pulls, want 2 and 1", heads, pulls)
	}
}

func TestThrottledRegistryIsLeftAlone(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	h.set(failing("/manifests/", http.StatusTooManyRequests, 1, "3600"))
	c, skip := testClient(t, policies.Images{})
	wantAskAgain(t, c, h.repo+":v1.1", "pause of 1h")
	h.set(nil)
	skip(59 * time.Minute)
	wantAskAgain(t, c, h.repo+"-other:v1.1", "pause of 1h")
	if n := h.count("/v2/"); n > 0 {
		t.Errorf("%d requests during the pause", n)
	}
	skip(time.Minute)
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
}

func TestASpentQuotaIsLeftAloneWithoutRetryAfter(t *testing.T) {
	h, _ := newHub(t, "v1.1", "v1.2")
	h.set(func(w http.ResponseWriter, r *http.Request) bool {
		pull := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/")
		if pull {
			w.Header().Set("RateLimit-Limit", "100;w=21600")
			w.Header().Set("RateLimit-Remaining", "0;w=21600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return pull
	})
	c, _ := testClient(t, policies.Images{})
	wantAskAgain(t, c, h.repo+":v1.1", "pause of 3m36s")
	if n := h.count("GET /v2/team/srv/manifests"); n != 1 {
		t.Errorf("%d pulls", n)
	}
}

func TestSilentRegistryIsAskedOnce(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	c, _ := testClient(t, policies.Images{Timeout: 50 * time.Millisecond})
	wantAskAgain(t, c, silent.Addr().String()+"/team/srv:v1.0", "timeout")
	// Asking again would now give another error.
	silent.Close()
	for i := range 200 {
		wantAskAgain(t, c, fmt.Sprintf("%s/team/srv%d:v1.0", silent.Addr(), i), "timeout")
	}
}

func TestCancelledLookupIsNotRemembered(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	c, _ := testClient(t, policies.Images{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Next(ctx, h.repo+":v1.1", "amd64"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
}

// tokens guards a hub as NGC does: the challenge has no service, and an expired
// token draws a realm that refuses anonymous clients.
type tokens struct {
	status, issued, uses, expireAfter int
}

func (s *tokens) guard(w http.ResponseWriter, r *http.Request) bool {
	realm := "token"
	switch sent := r.Header.Get("Authorization"); {
	case r.URL.Path == "/closed":
		w.WriteHeader(http.StatusUnauthorized)
		return true
	case r.URL.Path == "/token":
		s.issued++
		w.WriteHeader(s.status)
		fmt.Fprintf(w, `{"access_token": "t%d"}`, s.issued)
		return true
	case sent == "Bearer t1" && s.uses == s.expireAfter:
		realm = "closed"
		s.status = http.StatusOK
	case sent != "":
		s.uses++
		return false
	}
	w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/%s"`, r.Host, realm))
	w.WriteHeader(http.StatusUnauthorized)
	return true
}

func TestTokens(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2", "v1.3")
	t.Run("expired", func(t *testing.T) {
		h.set((&tokens{status: http.StatusOK, expireAfter: 1}).guard)
		c, _ := testClient(t, policies.Images{})
		wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.3"], "")
	})
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusNotFound, http.StatusUnauthorized} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			h.set((&tokens{status: status}).guard)
			c, skip := testClient(t, policies.Images{})
			wantAskAgain(t, c, h.repo+":v1.1", fmt.Sprint(status))
			h.set((&tokens{status: http.StatusOK, expireAfter: -1}).guard)
			skip(outagePause)
			wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.3"], "")
		})
	}
}

func TestAnAPIKeyFromDockerLoginBuysAToken(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	h.set(func(w http.ResponseWriter, r *http.Request) bool {
		switch user, key, _ := r.BasicAuth(); {
		case r.Header.Get("Authorization") == "Bearer bought":
			return false
		case r.URL.Path == "/token" && user == "$oauthtoken" && key == "key":
			fmt.Fprint(w, `{"token": "bought"}`)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	c, skip := testClient(t, policies.Images{})
	wantAskAgain(t, c, h.repo+":v1.1", "run docker login")
	host, _, _ := strings.Cut(h.repo, "/")
	login := fmt.Appendf(nil, `{"auths": {%q: {"username": "$oauthtoken", "password": "key"}}}`, host)
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), login, 0o600); err != nil {
		t.Fatal(err)
	}
	skip(outagePause)
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
}

func TestAnIndexThatStatesNoPlatform(t *testing.T) {
	h, _ := newHub(t)
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "arm64"}))
	if err := remote.Push(must(name.NewTag(h.repo+":v1")), mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image})); err != nil {
		t.Fatal(err)
	}
	c, _ := testClient(t, policies.Images{})
	for arch, want := range map[string]error{"arm64": nil, "amd64": seam.ErrNoImage} {
		if err := check(t, c, h.repo+":v1", arch); !errors.Is(err, want) {
			t.Errorf("%s: %v", arch, err)
		}
	}
}

func TestDigestWithoutHeader(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	h.set(func(_ http.ResponseWriter, r *http.Request) bool { return r.Method == http.MethodHead })
	c, _ := testClient(t, policies.Images{})
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "")
}

func TestListedTagWithoutManifest(t *testing.T) {
	h, images := newHub(t, "v1.1", "v1.2")
	h.tags = append(h.tags, "v1.3")
	c, _ := testClient(t, policies.Images{})
	wantBump(t, c, h.repo+":v1.1", "amd64", images["v1.2"], "v1.3 is not in the registry")
}

func TestFollowingAMovingTag(t *testing.T) {
	h, images := newHub(t, "nightly-abc1234", "nightly")
	c, skip := testClient(t, policies.Images{Rules: []policies.ImageRule{{Image: "*:nightly*", Follow: "nightly"}}})
	wantBump(t, c, h.repo+":nightly-abc1234", "amd64", images["nightly"], "follows nightly")
	wantBump(t, c, images["nightly"], "amd64", "", "still the image in use")
	moved := push(t, h.repo+":nightly", "amd64")
	skip(time.Hour)
	wantBump(t, c, images["nightly"], "amd64", h.repo+":nightly@"+moved, "")
}

func check(t *testing.T, c *Client, image, arch string) error {
	_, err := c.Inspect(t.Context(), image, arch)
	return err
}
