package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestNextImageAsksTheRegistry(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	var throttled atomic.Bool
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if throttled.Load() {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	repo := server.Listener.Addr().String() + "/team/srv"
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64"})
	if err != nil {
		t.Fatal(err)
	}
	tag, _ := name.NewTag(repo + ":v1.1")
	if err := remote.Write(tag, image); err != nil {
		t.Fatal(err)
	}
	digest, _ := image.Digest()

	var stdout, stderr bytes.Buffer
	var result struct{ Image string }
	args := []string{"next-image", repo + ":v1.0", "--json"}
	status := execute(t.Context(), args, &stdout, &stderr)
	if err := json.Unmarshal(stdout.Bytes(), &result); status != 0 || err != nil || result.Image != repo+":v1.1@"+digest.String() {
		t.Errorf("exit %d: %s%s", status, &stdout, &stderr)
	}

	throttled.Store(true)
	stdout.Reset()
	if status := execute(t.Context(), args, &stdout, &stderr); status != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), "429") {
		t.Errorf("a failed lookup gave exit %d: %s%s", status, &stdout, &stderr)
	}
}
