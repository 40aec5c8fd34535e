// Package registry finds the image to bump to.
//
// Choosing is pure. A tag is read as a version or a date on a line: the GPU
// family, variant, architecture and kind of toolkit that a bump must keep.
// The Client lists tags, dates the images whose tags have no order, checks the
// chosen image's platform and pins its digest. A lookup that fails is an
// error, never "up to date".
package registry

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/policies"
)

// reference is an image as a recipe spells it.
type reference struct {
	imageref.Ref // its repository has any docker:// and Enroot's #
	repository   name.Repository
}

// errLocal marks an image that is a file, or no image at all.
var errLocal = errors.New("not in a registry")

var digestSpelling = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func parseReference(image string) (reference, error) {
	image = strings.TrimSpace(image)
	if image == "" || imageref.IsFile(image) {
		return reference{}, errLocal
	}
	ref := reference{Ref: imageref.Parse(image)}
	var err error
	ref.repository, err = name.NewRepository(ref.plain())
	emptyPart := ref.String() != image
	badTag := ref.Tag != "" && !policies.IsTag(ref.Tag)
	if err != nil || emptyPart || badTag || ref.Digest != "" && !digestSpelling.MatchString(ref.Digest) {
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
	return imageref.Docker(strings.TrimPrefix(r.Repository, "docker://"))
}

// isRepository reports whether text names the same repository, and no tag.
func (r reference) isRepository(text string) bool {
	other, err := parseReference(text)
	return err == nil && other.Tag == "" && other.repository.Name() == r.repository.Name()
}

// with spells another image of the same repository. The digest may be empty.
func (r reference) with(tag, digest string) string {
	return imageref.Ref{Repository: r.Repository, Tag: tag, Digest: digest}.String()
}

// matches reports whether a pattern from the policy names the repository, or
// this tag of it.
func (r reference) matches(pattern, tag string) bool {
	pattern = imageref.Short(pattern)
	repository := imageref.Short(r.plain())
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

// identifier is what the registry is asked for.
func (r reference) identifier() string { return cmp.Or(r.Digest, r.Tag, "latest") }
