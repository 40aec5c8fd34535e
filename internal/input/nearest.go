package input

import "strings"

// Nearest returns the known word that is fewest edits away from word, or ""
// if none is known.
func Nearest[S ~string](word string, known []S) S {
	var best S
	least := -1
	for _, k := range known {
		if d := edits(strings.ToLower(word), strings.ToLower(string(k))); least < 0 || d < least {
			best, least = k, d
		}
	}
	return best
}

func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
