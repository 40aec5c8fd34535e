package input

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word that is fewest edits away from word, or ""
// if none is known.
func Nearest[S ~string](word string, known []S) S {
	var best S
	least := -1
	for _, k := range known {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(string(k)))
		if least < 0 || d < least {
			best, least = k, d
		}
	}
	return best
}
