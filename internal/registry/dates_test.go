package registry

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/test/registrytest"
	"nightjar/policies"
)

func onDay(n int) v1.Time { return v1.Time{Time: time.Date(2026, time.May, n, 6, 0, 0, 0, time.UTC)} }

// publish pushes images, each written as TAG/DAY or TAG/DAY/VARIABLE. Those of one day are the same image.
func publish(t *testing.T, images string) *hub {
	h, _ := newHub(t)
	for image := range strings.FieldsSeq(images) {
		parts := strings.Split(image, "/")
		config := v1.ConfigFile{Config: v1.Config{Env: parts[2:]}}
		if parts[1] != "" {
			config.Created = onDay(atoi(parts[1]))
		}
		registrytest.PushConfig(t, h.repo+":"+parts[0], config)
		h.tags = append(h.tags, parts[0])
	}
	slices.Sort(h.tags)
	h.set(nil)
	return h
}

func TestTheRegistrysEvidence(t *testing.T) {
	for _, tc := range []struct{ name, images, want, reason string }{
		{"commits go by date", "nightly-ccccccc/2 nightly-fffffff/1 nightly-aaaaaaa/4 nightly-bbbbbbb/3 v2.0/9", "nightly-aaaaaaa", "2026-05-04"},
		{"on their own line", "nightly-ccccccc/2 nightly-rocm-aaaaaaa/4 nightly-cu129-bbbbbbb/4", "", "no build like"},
		{"no date is no evidence", "nightly-ccccccc/ nightly-aaaaaaa/4 v2.0/9", "", "states no date"},
		{"a nightly to a release", "nightly-ccccccc/2 nightly-fffffff/1 v1.9/3 v2.0/4 v2.1rc1/5 v2.1-cpu/5", "v2.0", "built after it"},
		{"not to an older one", "nightly-ccccccc/5 v2.0/4", "", ""},
		{"a dated build keeps its platform", "v1.0-rocm720-mi35x-20260502/2 v1.1-rocm720-mi35x/4 v1.2-rocm720-mi30x/5 v1.3/6", "v1.1-rocm720-mi35x", ""},
		{"and its version", "v1.2-20260502/2 v1.1.9/4", "", ""},
		{"a nightly keeps its toolkit", "nightly-dev-cu13-20260502-abcdef1/2 v1.1-cu129/4 v1.1-cu130/4 v1.1/4", "v1.1-cu130", ""},
		{"a model's own line", "kimi-k3-20260502/2 kimi-k3-20260503/3 v2.0/4", "kimi-k3-20260503", ""},
		{"never another model", "qwen3.5-cu130/2 qwen3.6-cu130/3 glm5/4", "", ""},
		{"a model to a release", "deepseek-v4-b300/2 v2.0/4 v2.0-rocm720-mi35x/4 nightly-aaaaaaa/5", "v2.0", ""},
		{"or else to a nightly", "minimax-m3/3 v2.0/2 nightly-aaaaaaa/4 nightly-bbbbbbb/5", "nightly-bbbbbbb", ""},
		{"on its own GPUs", "rocm720-mi35x-DSv4/2 v2.0/4 v2.0-rocm720-mi30x/4", "", ""},
		{"a toolkit that became the default", "v1.0-cu130/2 v1.1/4/CUDA_VERSION=13.0.1", "v1.1", ""},
		{"an older default", "v1.0-cu130/2 v1.1/4/CUDA_VERSION=12.9.1", "", "v1.1 is of another"},
		{"an unknown default", "v1.0-cu130/2 v1.1/4", "", "v1.1 is of another"},
		{"a release stays off nightlies", "v1.0/2 nightly-aaaaaaa/4", "", ""},
		{"a false leap", "v0.9.2/5 v0.10.0/6 v24.4.1/1 v0.91.0/2", "v0.10.0", "v24.4.1 was built on 2026-05-01"},
		{"a true one", "v0.9.2/5 v1.0.0/6", "v1.0.0", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			h := publish(t, tc.images)
			c, _ := testClient(t, policies.Images{})
			current, _, _ := strings.Cut(tc.images, "/")
			b, err := c.Next(t.Context(), h.repo+":"+current, "amd64")
			if err != nil || imageref.Parse(b.Image).Tag != tc.want || !strings.Contains(b.Reason, tc.reason) {
				t.Errorf("got %+v, %v; want %q (%s)", b, err, tc.want, tc.reason)
			}
		})
	}
}

func nightlyOf(day int) string { return fmt.Sprintf("nightly-a%06x", day*7919%1000) }

func TestManyNightliesKeepToTheQuota(t *testing.T) {
	const days = 90
	var images string
	for day := 1; day <= days; day++ {
		images += fmt.Sprintf(" %s/%d", nightlyOf(day), day)
	}
	h := publish(t, images)
	const pulls = "GET /v2/team/srv/manifests"
	c, _ := testClient(t, policies.Images{})
	if b, err := c.Next(t.Context(), h.repo+":"+nightlyOf(days), "amd64"); err == nil || h.count(pulls) > maxPulls {
		t.Errorf("with some undated: got %+v, %v for %d pulls", b, err, h.count(pulls))
	}
	wantBump(t, c, h.repo+":"+nightlyOf(days), "amd64", "", "no build like")

	registrytest.PushConfig(t, h.repo+":nightly", v1.ConfigFile{Created: onDay(days)})
	h.tags = slices.Insert(h.tags, 0, "nightly")
	for current, reason := range map[string]string{nightlyOf(3): "newest build", "nightly-0000fff": "no longer in the registry"} {
		h.set(nil)
		c, _ = testClient(t, policies.Images{})
		b, err := c.Next(t.Context(), h.repo+":"+current, "amd64")
		if err != nil || imageref.Parse(b.Image).Tag != nightlyOf(days) || !strings.Contains(b.Reason, reason) || h.count(pulls) > 2 {
			t.Errorf("with a moving tag: got %+v, %v for %d pulls", b, err, h.count(pulls))
		}
	}
}

func TestAListingWithNothingToCompareIsAFailedLookup(t *testing.T) {
	h := publish(t, "latest/1 v1.1-rocm720/2")
	c, _ := testClient(t, policies.Images{})
	if b, err := c.Next(t.Context(), h.repo+":v1.0-cu130", "amd64"); err == nil || !strings.Contains(err.Error(), "neither") {
		t.Errorf("got %+v, %v", b, err)
	}
}

func TestBetween(t *testing.T) {
	h := publish(t, "v1.0-cu129/1 v1.1-cu129/2 v1.1-cu130/2 v1.2rc1-cu129/3 v1.2-cu130/4 v1.10-cu130/9 v1.11-cu130/10 "+
		"nightly-ddddddd/2 nightly-aaaaaaa/5 nightly-fffffff/3 nightly-bbbbbbb/11 dev-20260504/4 dev-20260506/6 ci-8/1 ci-9/1 ci-10/1")
	c, _ := testClient(t, policies.Images{Rules: []policies.ImageRule{{Image: "*:ci-*", Tags: `ci-(\d+)`}}})
	for _, tc := range [][3]string{
		{"v1.0-cu129", "v1.10-cu130", "v1.1-cu129 v1.2-cu130"},
		{"v1.10-cu130", "v1.11-cu130", ""},
		{"nightly-ddddddd", "nightly-bbbbbbb", "nightly-fffffff nightly-aaaaaaa"},
		{"nightly-ddddddd", "v1.10-cu130", "nightly-fffffff nightly-aaaaaaa"},
		{"v1.1-cu129", "dev-20260506", "dev-20260504"},
		{"ci-8", "ci-10", "ci-9"},
		{"v1.2-cu130", "v1.1-cu130", "refused"},
		{"nightly-aaaaaaa", "nightly-fffffff", "refused"},
	} {
		images, err := c.Between(t.Context(), h.repo+":"+tc[0], h.repo+":"+tc[1])
		got := strings.ReplaceAll(strings.Join(images, " "), h.repo+":", "")
		if input.IsError(err) {
			got, err = "refused", nil
		}
		if err != nil || got != tc[2] {
			t.Errorf("%q: got %q, %v", tc, got, err)
		}
	}
}

func TestInspectNamesTheEnginesCommit(t *testing.T) {
	h, _ := newHub(t)
	c, _ := testClient(t, policies.Images{})
	const commit = "abcdef1234567890"
	labels := map[string]string{"org.opencontainers.image.revision": commit}
	for tag, want := range map[string]string{"v1.0": commit, "nightly-abcdef1": commit, "nightly-fffffff": "fffffff"} {
		registrytest.PushConfig(t, h.repo+":"+tag, v1.ConfigFile{Created: onDay(2), Config: v1.Config{Labels: labels}})
		if b, err := c.Inspect(t.Context(), h.repo+":"+tag, ""); err != nil || b.Commit != want || b.Created.Day() != 2 || b.Digest == "" {
			t.Errorf("%s: got %+v, %v", tag, b, err)
		}
	}
}

func TestPodmansLoginCountsBesideDockersFile(t *testing.T) {
	h, images := newHub(t, "v1.0", "v1.1")
	h.set(func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "made-up" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	c, _ := testClient(t, policies.Images{})
	logins := filepath.Join(t.TempDir(), "auth.json")
	t.Setenv("REGISTRY_AUTH_FILE", logins)
	auth := base64.StdEncoding.EncodeToString([]byte("user:made-up"))
	for file, text := range map[string]string{
		logins: fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, path.Dir(h.repo), auth),
		filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"): "{}",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantBump(t, c, h.repo+":v1.0", "amd64", images["v1.1"], "")
}
