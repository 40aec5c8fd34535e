// Package imageref takes the names of container images apart, in Docker's
// spelling and in Enroot's, which has # after the registry. It checks nothing.
package imageref

import "strings"

// DockerHub is the registry of an image that names none.
const DockerHub = "docker.io"

// Ref is an image's parts, as they were written.
type Ref struct {
	Repository  string // with any registry
	Tag, Digest string
}

// Parse cuts REPOSITORY[:TAG][@DIGEST] into its parts.
func Parse(image string) Ref {
	var r Ref
	r.Repository, r.Digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(r.Repository, ":"); colon > strings.LastIndexAny(r.Repository, "/#") {
		r.Repository, r.Tag = r.Repository[:colon], r.Repository[colon+1:]
	}
	return r
}

// String joins the parts that are not empty.
func (r Ref) String() string {
	image := r.Repository
	if r.Tag != "" {
		image += ":" + r.Tag
	}
	if r.Digest != "" {
		image += "@" + r.Digest
	}
	return image
}

// CutRegistry returns the registry that an image or repository names, or "", and the rest.
func CutRegistry(image string) (registry, rest string) {
	if registry, rest, ok := strings.Cut(image, "#"); ok {
		return registry, rest
	}
	if first, rest, ok := strings.Cut(image, "/"); ok && (strings.ContainsAny(first, ".:") || first == "localhost") {
		return first, rest
	}
	return "", image
}

// Docker spells an image or repository as Docker does.
func Docker(image string) string { return strings.Replace(image, "#", "/", 1) }

// Short is Docker's spelling without Docker Hub's name.
func Short(image string) string { return strings.TrimPrefix(Docker(image), DockerHub+"/") }

// IsFile reports whether an image is a path, and so in no registry.
func IsFile(image string) bool {
	return strings.IndexAny(image, "/.~") == 0 || strings.HasSuffix(image, ".sqsh") || strings.HasSuffix(image, ".sif")
}

// Unpinned drops a digest that stands beside a tag.
func Unpinned(image string) string {
	r := Parse(image)
	if r.Tag != "" {
		r.Digest = ""
	}
	return r.String()
}
