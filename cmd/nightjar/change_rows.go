package main

import (
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// The limits on one --row.
const (
	mostLoads = 1000
	mostUsers = 1 << 20
)

// rowsOf reads ROW=LOADS words.
func rowsOf(given []string) (tuner.Rows, error) {
	pairs, err := pairsOf("--row", given, func(name string) (string, error) { return strings.TrimSpace(name), nil }, "")
	if err != nil || len(pairs) == 0 {
		return nil, err
	}
	rows := tuner.Rows{}
	for name, text := range pairs {
		rows[name] = []int{}
		if strings.EqualFold(strings.TrimSpace(text), "none") {
			continue
		}
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",; []", r) }) {
			// A leading zero is what is left of 1,024.
			n, err := input.Count(word)
			if err != nil || n < 1 || n > mostUsers || word[0] == '0' {
				return nil, input.Errorf("--row %s: %q is not a load; write whole numbers from 1 to %d, with commas only "+
					"between them",
					name, word, mostUsers)
			}
			rows[name] = append(rows[name], n)
		}
		if n := len(rows[name]); n == 0 || n > mostLoads {
			return nil, input.Errorf("--row %s has %d loads; list from 1 to %d, as in 4,16,64, or write none to drop it",
				name, n, mostLoads)
		}
		slices.Sort(rows[name])
		rows[name] = slices.Compact(rows[name])
	}
	return rows, nil
}
