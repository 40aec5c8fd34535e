package knobs

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// followsLoad reports whether the recipe's settings may differ with the load, and it has several. One
// deployed server meets every load, so only a benchmark's may.
func (s setup) followsLoad() bool {
	first := s.Points[0].Conc
	return s.Benchmark && !s.Uniform && !s.SharedSettings &&
		!slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Conc == 0 }) &&
		slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Conc != first })
}

var multipleOfLoad = regexp.MustCompile(`^(?:([1-9]\d*)\*conc|conc(?:\*([1-9]\d*))?)$`)

// following spells a whole multiple of the concurrency as a value that follows the point, or returns "".
func (s setup) following(f engines.Formula) string {
	m := multipleOfLoad.FindStringSubmatch(strings.Join(f.Factors(), "*"))
	switch {
	case m == nil || !s.followsLoad():
		return ""
	case m[1]+m[2] == "":
		return "$CONC"
	}
	return "$((CONC*" + m[1] + m[2] + "))"
}

// mayFollow reports whether a value is one term that follows the point, on a recipe that can take it.
func (s setup) mayFollow(value string) bool {
	terms, _ := tuner.Terms(value) // what does not parse has no terms
	return len(terms) == 3 && terms[1].Text == value && s.followsLoad()
}
