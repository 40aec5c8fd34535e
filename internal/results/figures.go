package results

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

// signs are the two beyond ASCII that a figure or its unit may hold, as UTF-8 and as Latin-1 spell them.
var signs = strings.NewReplacer("\u00a0", " ", "\xa0", " ", "µ", "µ", "\xb5", "µ")

var (
	spacing      = strings.NewReplacer(" ", "", "\u202f", "", "'", "", "’", "")
	ungrouped    = strings.NewReplacer(".", "", ",", "").Replace
	leadingDigit = regexp.MustCompile(`^[\d.,]+`)
	eitherWay    = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	withPoint    = regexp.MustCompile(`^([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?$`)
	withComma    = regexp.MustCompile(`^([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?$`)
)

// decimalMarks is what a table's figures show of their decimal mark.
type decimalMarks struct {
	point, comma *record         // a row that proves each
	whole        map[column]bool // has a figure without any mark
	delimiter    rune
}

// plainNumbers rewrites a table's figures without grouping and with a decimal point.
func plainNumbers(records []*record, delimiter rune) error {
	marks := decimalMarks{whole: map[column]bool{}, delimiter: delimiter}
	for f := range figures(records) {
		switch point, comma := withPoint.MatchString(f.digits), withComma.MatchString(f.digits); {
		case !strings.ContainsAny(f.digits, ".,"):
			marks.whole[f.column] = true
		case point && !comma:
			marks.point = f.row
		case comma && !point:
			marks.comma = f.row
		}
	}
	for f := range figures(records) {
		digits, err := marks.plain(f)
		if err != nil {
			return err
		}
		f.row.cells[f.column] = cell{f.heading, digits + f.unit}
	}
	return nil
}

// plain spells one figure. One such as 1,234 follows the table's others; where
// they do not tell, it is left for its reader to refuse.
func (m decimalMarks) plain(f figure) (string, error) {
	point, comma := withPoint.MatchString(f.digits), withComma.MatchString(f.digits)
	switch {
	case !eitherWay.MatchString(f.digits):
	case !f.isMetric() && f.column != colRate && !strings.HasSuffix(f.digits, "000"):
		return ungrouped(f.digits), nil // a count has no fraction
	case m.point != nil && m.comma != nil:
		return "", f.row.errorf("write all figures one way",
			"%s: %s is ambiguous, since line %d has a decimal point and line %d a decimal comma",
			f.name, f.digits, m.point.line, m.comma.line)
	case m.point == nil && m.comma == nil && m.delimiter == ';' && m.whole[f.column] && strings.Contains(f.digits, "."):
		// Where semicolons divide cells, 990 may be followed by 1.010.
		return "", f.row.errorf("write "+ungrouped(f.digits)+" or "+f.digits+"0",
			"%s: %s is ambiguous, since no other figure shows the decimal mark", f.name, f.digits)
	default:
		point, comma = m.point != nil, m.comma != nil
	}
	switch {
	case point:
		return strings.ReplaceAll(f.digits, ",", ""), nil
	case comma:
		return strings.Replace(strings.ReplaceAll(f.digits, ".", ""), ",", ".", 1), nil
	}
	return f.digits, nil
}

var counts = []column{colISL, colOSL, colConc, colRate, colRequested, colCompleted, colFailed, colInputTokens,
	colOutputTokens, colTextTokens, colMeanInput, colMeanOutput, colRange, colGPUs, colTP, colEP, colPP, colDP}

func (h heading) isFigure() bool { return h.isMetric() || slices.Contains(counts, h.column) }

// figure is a numeric cell that starts with digits.
type figure struct {
	heading
	row          *record
	digits, unit string
}

func figures(records []*record) iter.Seq[figure] {
	return func(yield func(figure) bool) {
		for _, row := range records {
			for _, c := range row.cells {
				text := spacing.Replace(c.text)
				digits := leadingDigit.FindString(text)
				if c.isFigure() && digits != "" && !yield(figure{c.heading, row, digits, text[len(digits):]}) {
					return
				}
			}
		}
	}
}
