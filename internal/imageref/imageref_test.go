package imageref

import "testing"

func TestParts(t *testing.T) {
	for image, want := range map[string]struct {
		ref             Ref
		registry, short string
	}{
		"vllm/vllm:v1":            {Ref{"vllm/vllm", "v1", ""}, "", "vllm/vllm:v1"},
		"docker.io#a/b@sha256:0":  {Ref{"docker.io#a/b", "", "sha256:0"}, "docker.io", "a/b@sha256:0"},
		"host:5000#a":             {Ref{"host:5000#a", "", ""}, "host:5000", "host:5000/a"},
		"localhost/a:v1@sha256:0": {Ref{"localhost/a", "v1", "sha256:0"}, "localhost", "localhost/a:v1@sha256:0"},
	} {
		ref := Parse(image)
		registry, _ := CutRegistry(image)
		if ref != want.ref || ref.String() != image || registry != want.registry || Short(image) != want.short || IsFile(image) {
			t.Errorf("%s gives %#v in %q, or %s; want %+v", image, ref, registry, Short(image), want)
		}
	}
	for _, file := range []string{"/a", "./a", "~/a", "a.sqsh", "a.sif"} {
		if !IsFile(file) {
			t.Errorf("%s is taken for an image in a registry", file)
		}
	}
}
