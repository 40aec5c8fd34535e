// Package registry finds the image to bump to.
//
// Choosing is pure. A tag is read as a version or a date on a line: the GPU
// family, variant, architecture and kind of toolkit that a bump must keep.
// The Client lists tags, checks the chosen image's platform and pins its
// digest. A lookup that fails is an error, never "up to date".
package registry

import (
	"errors"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"nightjar/internal/input"
	"nightjar/policies"
)

// reference is an image as a recipe spells it.
type reference struct {
	spelling   string // of the repository, with any docker:// and enroot's #
	repository name.Repository
	tag        string
	digest     string
}

// errLocal marks an image that is a file, or no image at all.
var errLocal = errors.New("not in a registry")

var digestSpelling = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func parseReference(image string) (reference, error) {
	image = strings.TrimSpace(image)
	if image == "" || strings.ContainsAny(image[:1], "/.~") || strings.HasSuffix(image, ".sqsh") || strings.HasSuffix(image, ".sif") {
		return reference{}, errLocal
	}
	var ref reference
	var pinned, tagged bool
	ref.spelling, ref.digest, pinned = strings.Cut(image, "@")
	if colon := strings.LastIndex(ref.spelling, ":"); colon > strings.LastIndexAny(ref.spelling, "/#") {
		ref.spelling, ref.tag, tagged = ref.spelling[:colon], ref.spelling[colon+1:], true
	}
	var err error
	ref.repository, err = name.NewRepository(ref.plain())
	if err != nil || tagged && !policies.IsTag(ref.tag) || pinned && !digestSpelling.MatchString(ref.digest) {
		return ref, input.Errorf("%q is not an image; write REPOSITORY:TAG, optionally with @sha256: and 64 digits", image)
	}
	return ref, nil
}

// Holds reports whether an image belongs in a registry, and is not a file.
func Holds(image string) bool {
	_, err := parseReference(image)
	return !errors.Is(err, errLocal)
}

// plain is the repository as Docker spells it.
func (r reference) plain() string {
	return strings.Replace(strings.TrimPrefix(r.spelling, "docker://"), "#", "/", 1)
}

// isRepository reports whether text names the same repository, and no tag.
func (r reference) isRepository(text string) bool {
	other, err := parseReference(text)
	return err == nil && other.tag == "" && other.repository.Name() == r.repository.Name()
}

// with spells another image of the same repository. The digest may be empty.
func (r reference) with(tag, digest string) string {
	if digest == "" {
		return r.spelling + ":" + tag
	}
	return r.spelling + ":" + tag + "@" + digest
}

// matches reports whether a pattern from the policy names the repository, or
// this tag of it.
func (r reference) matches(pattern, tag string) bool {
	pattern = strings.TrimPrefix(strings.Replace(pattern, "#", "/", 1), "docker.io/")
	repository := strings.TrimPrefix(r.plain(), "docker.io/")
	return wildcard(pattern, repository+":"+tag) || wildcard(pattern, repository)
}

// wildcard is path.Match with * as the only special character, and with no
// special meaning for a slash.
func wildcard(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		var found bool
		_, text, found = strings.Cut(text, part)
		ok = ok && found
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
