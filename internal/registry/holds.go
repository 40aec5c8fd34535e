package registry

import "errors"

// Holds reports whether an image belongs in a registry, and is not a file.
func Holds(image string) bool {
	_, err := parseReference(image)
	return !errors.Is(err, errLocal)
}
