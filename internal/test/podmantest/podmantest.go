// Package podmantest gives a test a Podman of its own, and images of installed programs.
package podmantest

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"nightjar/internal/test/registrytest"
	"nightjar/internal/test/testenv"
)

// Podman is an engine with empty storage, and a registry on loopback that it trusts.
type Podman struct {
	Env      []string // what a process needs to use it
	Registry string

	t testing.TB
}

// Start sets one up under TMPDIR, which must be on a file system that can hold overlays.
func Start(t testing.TB) *Podman {
	t.Helper()
	testenv.Program(t, "podman")
	dir, err := os.MkdirTemp("", "pod") //nolint:usetesting // a test's own folder is too long for Podman's sockets
	must(t, err)
	config := filepath.Join(dir, ".config", "containers")
	p := &Podman{t: t, Registry: registrytest.StartDocker(t), Env: []string{
		"HOME=" + dir,
		"XDG_CONFIG_HOME=" + filepath.Dir(config),
		"CONTAINERS_CONF=" + filepath.Join(config, "containers.conf"),
		"CONTAINERS_STORAGE_CONF=" + filepath.Join(config, "storage.conf"),
	}}
	must(t, os.MkdirAll(config, 0o700))
	for file, text := range map[string]string{
		// crun stops on a machine with hybrid cgroups.
		"containers.conf": fmt.Sprintf("[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\n"+
			"lock_type = 'file'\ntmp_dir = '%s/tmp'\n", dir),
		"storage.conf": fmt.Sprintf("[storage]\ndriver = 'overlay'\ngraphroot = '%[1]s/graph'\nrunroot = '%[1]s/run'\n"+
			"[storage.options.overlay]\nskip_mount_home = 'true'\n", dir),
		"registries.conf": fmt.Sprintf("[[registry]]\nlocation = '%s'\ninsecure = true\n", p.Registry),
		"policy.json":     `{"default": [{"type": "insecureAcceptAnything"}]}`,
	} {
		must(t, os.WriteFile(filepath.Join(config, file), []byte(text), 0o600))
	}
	t.Cleanup(func() {
		p.Run("rm", "--all", "--force", "--time", "0")
		p.Run("rmi", "--all", "--force")
		must(t, os.RemoveAll(dir))
	})
	return p
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run runs podman, and returns what it printed.
func (p *Podman) Run(args ...string) string {
	p.t.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(p.t.Context()), "podman", args...)
	cmd.Env = append(os.Environ(), p.Env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("podman %q: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

var libraryPath = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// Layer packs programs into /bin, with the libraries that they link. Those of their own prefix go into /lib.
func Layer(t testing.TB, programs ...string) v1.Layer {
	t.Helper()
	files := map[string]string{}
	for _, program := range programs {
		files["bin/"+filepath.Base(program)] = program
		linked, err := exec.CommandContext(t.Context(), "ldd", program).Output()
		must(t, err)
		for _, m := range libraryPath.FindAllStringSubmatch(string(linked), -1) {
			if strings.Contains(m[1], "/../lib/") {
				files["lib/"+filepath.Base(m[1])] = m[1]
			} else {
				files[m[1][1:]] = m[1]
			}
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for inside, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		must(t, w.WriteHeader(&tar.Header{Name: inside, Mode: 0o755, Size: int64(len(data))}))
		_, err = w.Write(data)
		must(t, err)
	}
	must(t, w.Close())
	return static.NewLayer(archive.Bytes(), types.OCIUncompressedLayer)
}

// Push uploads an image of one layer and some variables, and returns its whole name.
func (p *Podman) Push(image string, layer v1.Layer, env ...string) string {
	p.t.Helper()
	tag, err := name.NewTag(p.Registry + "/" + image)
	must(p.t, err)
	config := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}
	config.Config.Env = append([]string{"PATH=/bin"}, env...)
	made, err := mutate.ConfigFile(empty.Image, config)
	must(p.t, err)
	made, err = mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(made, types.OCIManifestSchema1),
		types.OCIConfigJSON), layer)
	must(p.t, err)
	must(p.t, remote.Write(tag, made))
	return tag.String()
}
