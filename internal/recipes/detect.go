// Package recipes tells the formats of repositories apart.
package recipes

import (
	"io/fs"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/recipes/native"
)

// Detect returns the format of a tree. One that is nothing else is native,
// even if it has no recipe yet.
func Detect(tree fs.FS) seam.Format {
	if inferencex.Is(tree) {
		return inferencex.Format{}
	}
	return native.Format{}
}
