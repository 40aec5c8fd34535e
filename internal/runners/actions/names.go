package actions

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/tuner"
)

var (
	concInName    = regexp.MustCompile(`\bc(?:onc[-=])?(\d+(?:x\d+)*)\b`)
	tpInName      = regexp.MustCompile(`(?i)\btp=?(\d+)`)
	rolesInName   = regexp.MustCompile(`\b(\d+)P \(.*\) x (\d+)D \(TP(\d+)`)
	lengthsInName = regexp.MustCompile(`(\d+)k(\d+)k`)
)

// named returns the points that a task's name fits, as InferenceX names its jobs.
func named(name string, points []tuner.Point) []tuner.Point {
	// Before a reusable workflow's own name come its caller's and, cut short,
	// the values of the matrix, in which an image's tag can pass for anything.
	parts := strings.Split(name, " / ")
	own := parts[len(parts)-1]
	concs := concInName.FindStringSubmatch(own)
	if concs == nil {
		return nil
	}
	tp, roles := tpInName.FindStringSubmatch(own), rolesInName.FindStringSubmatch(own)
	lengths := lengthsInName.FindStringSubmatch(parts[0] + " " + own)
	return slices.DeleteFunc(slices.Clone(points), func(p tuner.Point) bool {
		return !slices.Contains(strings.Split(concs[1], "x"), strconv.Itoa(p.Conc)) ||
			!states(tp, p.Workers.TP) || !states(lengths, p.ISL/1024, p.OSL/1024) ||
			p.Decode.TP > 0 && !states(roles, max(p.Workers.Count, 1), max(p.Decode.Count, 1), p.Decode.TP)
	})
}

// states reports whether a match's groups are these numbers. No match fits any.
func states(match []string, numbers ...int) bool {
	return match == nil || slices.EqualFunc(match[1:], numbers, func(text string, n int) bool { return text == strconv.Itoa(n) })
}
