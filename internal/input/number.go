package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

var (
	grouping     = strings.NewReplacer(" ", "", "_", "", "\u00a0", "", "\u202f", "")
	commaGrouped = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{3})+$`)
	pointGrouped = regexp.MustCompile(`^[1-9]\d{0,2}\.000$`)
)

// Number reads a finite number with a decimal point or a decimal comma. It
// refuses "1,234", which can be either.
func Number(text string) (float64, error) {
	s := grouping.Replace(strings.TrimSpace(width.Fold.String(text)))
	if commaGrouped.MatchString(s) {
		return 0, fmt.Errorf("%q is ambiguous; write %s or %s", text,
			strings.ReplaceAll(s, ",", ""), strings.Replace(s, ",", ".", 1))
	}
	v, err := strconv.ParseFloat(strings.Replace(s, ",", ".", 1), 64)
	if err != nil || math.IsNaN(v) || math.IsInf(v, 0) || strings.ContainsAny(s, "xX") {
		return 0, fmt.Errorf("%q is not a number; write one such as 12 or 0.5", text)
	}
	return v, nil
}

// Count reads a whole number. As in the names of workloads, 8k is 8192. It
// refuses "8.000", which can be 8 or 8000.
func Count(text string) (int, error) {
	s := strings.ToLower(grouping.Replace(strings.TrimSpace(width.Fold.String(text))))
	if pointGrouped.MatchString(s) {
		return 0, fmt.Errorf("%q is ambiguous; write %s or %s", text, strings.Replace(s, ".", "", 1), strings.TrimSuffix(s, ".000"))
	}
	s, kilo := strings.CutSuffix(s, "k")
	if !kilo && commaGrouped.MatchString(s) {
		s = strings.ReplaceAll(s, ",", "")
	}
	v, err := Number(s)
	if kilo {
		v *= 1024
	}
	if err != nil || v != math.Trunc(v) || math.Abs(v) > math.MaxInt32 {
		return 0, fmt.Errorf("%q is not a whole number; write one such as 64 or 8k", text)
	}
	return int(v), nil
}

// Bool reads a switch.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false; write one of the two", text)
}

// FromPercent moves the decimal point, which gives the same number as writing
// it out; dividing may not.
func FromPercent(v float64) float64 {
	share, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'f', -1, 64)+"e-2", 64) // it is a number, and no larger
	return share
}
