// Package registrytest puts images into a registry for tests.
package registrytest

import (
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Push uploads an image for linux/amd64, whose digest depends on neither the
// registry's address nor the time.
func Push(t testing.TB, ref string) {
	t.Helper()
	tag, err := name.NewTag(ref)
	if err != nil {
		t.Fatal(err)
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Author: tag.RepositoryStr() + ":" + tag.TagStr()})
	if err == nil {
		err = remote.Write(tag, image, remote.WithTransport(&http.Transport{DisableKeepAlives: true}))
	}
	if err != nil {
		t.Fatal(err)
	}
}
