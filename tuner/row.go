package tuner

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Rows gives curves their loads. A curve is named as its points are, less the load, as in 8k1k/tp8-ep8.
// One that the recipe lacks is added, and one with no loads is dropped.
type Rows map[string][]int

// Words spells each row as NAME=LOADS, in a fixed order.
func (r Rows) Words() []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		words = append(words, name+"="+LoadsText(r[name]))
	}
	return words
}

// LoadsText lists loads with commas, or says none.
func LoadsText(loads []int) string {
	if len(loads) == 0 {
		return "none"
	}
	words := make([]string, len(loads))
	for i, load := range loads {
		words[i] = strconv.Itoa(load)
	}
	return strings.Join(words, ",")
}

// Row names a point less its load.
func (p Point) Row() string {
	p.Conc, p.Rate = 0, 0
	return strings.TrimSuffix(string(p.ID()), "/c0")
}

// Addition has a change made to a new recipe, which starts as a copy of the one that is named.
type Addition struct {
	Key  Key `json:"key"`
	Like Key `json:"like,omitempty"` // the recipe to take after, in place of the most alike
}
