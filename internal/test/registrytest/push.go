// Package registrytest puts images into a registry for tests.
package registrytest

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"nightjar/internal/imageref"
	"nightjar/internal/test/testenv"
)

// Push uploads an image for linux/amd64, whose digest depends on neither the
// registry's address nor the time.
func Push(t testing.TB, ref string) {
	t.Helper()
	_, rest := imageref.CutRegistry(ref)
	PushConfig(t, ref, v1.ConfigFile{Author: rest})
}

// PushConfig uploads an image for linux/amd64 that has a configuration and no layers.
func PushConfig(t testing.TB, ref string, config v1.ConfigFile) {
	t.Helper()
	tag, err := name.NewTag(ref)
	if err != nil {
		t.Fatal(err)
	}
	config.OS = "linux"
	config.Architecture = "amd64"
	image, err := mutate.ConfigFile(empty.Image, &config)
	if err == nil {
		err = remote.Write(tag, image, remote.WithTransport(&http.Transport{DisableKeepAlives: true}))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Start serves a registry in memory, and returns its host.
func Start(t testing.TB) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// StartDocker runs Debian's docker-registry on loopback, and returns its host.
func StartDocker(t testing.TB) string {
	program, dir := testenv.Program(t, "docker-registry"), t.TempDir()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	host := free.Addr().String()
	free.Close()
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, host)
	if err := os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "serve", filepath.Join(dir, "config.yml"))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", host); err == nil {
			conn.Close()
			return host
		}
	}
	t.Fatal("docker-registry did not start")
	return ""
}
