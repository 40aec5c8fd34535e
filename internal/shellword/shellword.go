// Package shellword writes words so that a POSIX shell takes them as text.
package shellword

import (
	"regexp"
	"slices"
	"strings"
)

var bare = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// IsBare reports whether a word needs no quotes.
func IsBare(word string) bool { return bare.MatchString(word) }

// Quote joins words so that a shell splits them into the same words again.
func Quote(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !IsBare(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
