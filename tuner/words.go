package tuner

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"nightjar/policies"
)

// SignedPercent writes a change to one decimal, such as +3.0%.
func SignedPercent(f policies.Fraction) string {
	return strings.Replace(fmt.Sprintf("%+.1f%%", 100*f), "-0.0%", "+0.0%", 1)
}

// Percent writes a share as it would be typed, such as 2.5%.
func Percent(f policies.Fraction) string {
	return strconv.FormatFloat(math.Round(1e4*float64(f))/100, 'f', -1, 64) + "%"
}

// Counted writes a count with its noun, such as 3 rounds.
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
