package inferencex

import (
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/yamlfile"
)

// imageRepository returns an image without its tag and digest.
func imageRepository(image string) string { return imageref.Docker(imageref.Parse(image).Repository) }

// imagePaths are where a recipe repeats its master's image.
var imagePaths = [][]string{{"model", "container"}, {"identity", "container", "image"}}

// isAlias reports whether a container's name is one that the launcher maps to
// the master's image, such as dynamo-sglang.
func isAlias(container string) bool { return !strings.ContainsAny(container, "/#:") }

// sameImage compares images, whichever way they spell a registry.
func sameImage(a, b string) bool { return imageref.Docker(a) == imageref.Docker(b) }

func setImage(n *yamlfile.Node, image string) error {
	if sameImage(n.Text(), image) {
		return nil
	}
	return n.Set(yamlfile.String(spellLike(n.Text(), image)))
}

// spellLike gives an image the mark that an older one has after the same registry.
func spellLike(old, image string) string {
	if i := strings.IndexAny(old, "/#"); i > 0 && strings.IndexAny(image, "/#") == i && old[:i] == image[:i] {
		return old[:i+1] + image[i+1:]
	}
	return image
}
