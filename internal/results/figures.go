package results

import (
	"regexp"
	"slices"
	"strings"
)

// signs are the two beyond ASCII that a figure or its unit may hold, as UTF-8 and as Latin-1 spell them.
var signs = strings.NewReplacer("\u00a0", " ", "\xa0", " ", "µ", "µ", "\xb5", "µ")

var (
	spacing      = strings.NewReplacer(" ", "", "\u202f", "", "'", "", "’", "")
	leadingDigit = regexp.MustCompile(`^[\d.,]+`)
	eitherWay    = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	withPoint    = regexp.MustCompile(`^([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?$`)
	withComma    = regexp.MustCompile(`^([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?$`)
)

// plainNumbers rewrites a table's figures without grouping and with a decimal
// point. A figure such as 1,234 follows the table's other figures; where they
// do not tell, it is left for its reader to refuse.
func plainNumbers(records []*record, delimiter rune) error {
	var points, commas *record // a row that proves each decimal mark
	whole := map[column]bool{} // has a figure without any mark
	eachFigure(records, func(rec *record, c cell, digits string) string {
		if !strings.ContainsAny(digits, ".,") {
			whole[c.column] = true
		}
		if point, comma := withPoint.MatchString(digits), withComma.MatchString(digits); point && !comma {
			points = rec
		} else if comma && !point {
			commas = rec
		}
		return digits
	})
	var err error
	eachFigure(records, func(rec *record, c cell, digits string) string {
		point, comma := withPoint.MatchString(digits), withComma.MatchString(digits)
		if eitherWay.MatchString(digits) {
			if !c.isMetric() && c.column != colRate && !strings.HasSuffix(digits, "000") {
				return digits[:len(digits)-4] + digits[len(digits)-3:]
			}
			if points != nil && commas != nil && err == nil {
				err = rec.errorf("write all figures one way", "%s: %s is ambiguous, since line %d has a decimal point and line %d a decimal comma",
					c.name, digits, points.line, commas.line)
			}
			// Where semicolons divide cells, 990 may be followed by 1.010.
			if points == nil && commas == nil && delimiter == ';' && whole[c.column] && strings.Contains(digits, ".") && err == nil {
				err = rec.errorf("write "+strings.Replace(digits, ".", "", 1)+" or "+digits+"0", "%s: %s is ambiguous, since no other figure shows the decimal mark", c.name, digits)
			}
			point, comma = points != nil, commas != nil
		}
		switch {
		case point:
			return strings.ReplaceAll(digits, ",", "")
		case comma:
			return strings.Replace(strings.ReplaceAll(digits, ".", ""), ",", ".", 1)
		}
		return digits
	})
	return err
}

var counts = []column{colISL, colOSL, colConc, colRate, colRequested, colCompleted, colFailed, colInputTokens,
	colOutputTokens, colTextTokens, colMeanInput, colMeanOutput, colRange, colGPUs, colTP, colEP, colPP, colDP}

func (h heading) isFigure() bool { return h.isMetric() || slices.Contains(counts, h.column) }

// eachFigure replaces the digits that each numeric cell starts with.
func eachFigure(records []*record, replace func(*record, cell, string) string) {
	for _, rec := range records {
		for col, c := range rec.cells {
			if !c.isFigure() {
				continue
			}
			text := spacing.Replace(c.text)
			if digits := leadingDigit.FindString(text); digits != "" {
				c.text = replace(rec, c, digits) + text[len(digits):]
				rec.cells[col] = c
			}
		}
	}
}
