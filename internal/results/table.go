package results

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxTitleLines is how far down a table's header may stand.
const maxTitleLines = 100

// header is a table's row of headings. A column that means nothing has a zero
// heading.
type header struct {
	origin
	delimiter rune
	headings  []heading
	known     int
}

func newCSV(text string, delimiter rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = delimiter, -1, true
	r.TrimLeadingSpace = delimiter != '\t'
	return r
}

func (h header) has(cols ...column) bool {
	return slices.ContainsFunc(h.headings, func(one heading) bool { return slices.Contains(cols, one.column) })
}

// findHeader returns the line, and the delimiter, that give the most known
// headings. Titles and notes above it give fewer.
func findHeader(file, text string) header {
	best := header{origin: origin{file: file}}
	for _, delimiter := range ",;\t|" {
		r := newCSV(text, delimiter)
		for range maxTitleLines {
			fields, err := r.Read()
			if err != nil {
				break
			}
			line, _ := r.FieldPos(0)
			h := header{origin: origin{file, line}, delimiter: delimiter}
			for _, field := range fields[:min(len(fields), maxColumns)] {
				one, ok := understand(plainCell(field[:min(len(field), maxHeading)]))
				if h.headings = append(h.headings, one); ok {
					h.known++
				}
			}
			if h.known > best.known {
				best = h
			}
		}
	}
	return best
}

// Limits on a header, far above the 60 or so columns of an aggregate.
const (
	maxColumns = 1000
	maxHeading = 200
)

func (h header) check() error {
	switch {
	case h.known < 2:
		return origin{file: h.file}.errorf(knownFormats, "it is neither JSON nor a table with known headings")
	case !slices.ContainsFunc(h.headings, heading.isMetric):
		return h.errorf("name one as vllm bench serve or InferenceX does, such as output_throughput (whole server) or output_tput_per_gpu", "no column is a known metric")
	case !h.has(colConc, colRate):
		return h.errorf("add conc, or request_rate", "no column gives the load")
	case h.has(colISL) != h.has(colOSL):
		return h.errorf("add the other", "there is only one of the columns isl and osl")
	}
	for i, a := range h.headings {
		if a.column != "" && slices.ContainsFunc(h.headings[:i], func(b heading) bool { return a.column == b.column && a.rank == b.rank }) {
			return h.errorf("keep one; each arm and round has a file of its own", "two columns mean %s", a.column)
		}
	}
	return nil
}

// parseTable reads CSV, TSV or a Markdown table. If optional is set, a table
// without both a load and a metric has no records and is no mistake.
func parseTable(file string, data []byte, optional bool) ([]*record, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	h := findHeader(file, text)
	if optional && (!h.has(colConc, colRate) || !slices.ContainsFunc(h.headings, heading.isMetric)) {
		return nil, nil
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	var records []*record
	for r := newCSV(text, h.delimiter); len(records) <= maxRows; {
		fields, err := r.Read()
		if errors.Is(err, io.EOF) {
			return records, plainNumbers(records)
		}
		if err != nil {
			return nil, origin{file: file}.errorf("save it again as CSV", "%v", err)
		}
		line, _ := r.FieldPos(0)
		if line <= h.line {
			continue
		}
		rec, err := h.record(fields, origin{file, line})
		if err != nil {
			return nil, err
		}
		if rec != nil {
			records = append(records, rec)
		}
	}
	return nil, tooLarge(file)
}

var summaryLabel = regexp.MustCompile(`(?i)^(#|(grand |sub)?total|sum\b|mean|average|avg|geomean|median|notes?\b|source)`)

// record returns nil for a line that is no measurement: an empty one, a rule,
// a note, a total, or the header again.
func (h header) record(fields []string, at origin) (*record, error) {
	rec := newRecord(at)
	rec.table = true
	var filled []string
	for i, field := range fields {
		if field = strings.TrimSpace(field); strings.Trim(field, "-:=") != "" {
			filled = append(filled, field)
		}
		if i < len(h.headings) && h.headings[i].column != "" {
			// A leading apostrophe is a spreadsheet's mark for text.
			rec.set(h.headings[i], strings.TrimPrefix(field, "'"))
		}
	}
	load := cmp.Or(rec.text(colConc), rec.text(colRate))
	if len(filled) == 0 || strings.HasPrefix(filled[0], "#") ||
		!startsWithDigit(load) && (summaryLabel.MatchString(filled[0]) || !slices.ContainsFunc(filled, startsWithDigit)) {
		return nil, nil
	}
	if len(fields) > len(h.headings) && strings.TrimSpace(strings.Join(fields[len(h.headings):], "")) != "" {
		return nil, at.errorf("quote a number that holds a comma", "the row has %d cells but the header has %d", len(fields), len(h.headings))
	}
	if load == "" && rec.cells[colRate].text == "" {
		return nil, at.errorf("fill in conc or request_rate", "the row has no load")
	}
	for _, col := range []column{colISL, colOSL} {
		if rec.has(col) && rec.text(col) == "" && !rec.agentic() && rec.text(colDataset) == "" {
			return nil, at.errorf("fill it in on every row", "%s is empty", rec.cells[col].name)
		}
	}
	return rec, nil
}

func startsWithDigit(s string) bool { return s != "" && s[0] >= '0' && s[0] <= '9' }

var (
	spacing      = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
	leadingDigit = regexp.MustCompile(`^[\d.,]+`)
	eitherWay    = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	withPoint    = regexp.MustCompile(`^([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?$`)
	withComma    = regexp.MustCompile(`^([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?$`)
)

// plainNumbers rewrites a table's figures without grouping and with a decimal
// point. A figure such as 1,234 follows the table's other figures; where they
// do not tell, it is left for its reader to refuse.
func plainNumbers(records []*record) error {
	var points, commas *record // a row that proves each decimal mark
	eachFigure(records, func(rec *record, _ cell, digits string) string {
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
			if !c.isMetric() && c.column != colRate && !strings.HasSuffix(digits, ".000") {
				return digits[:len(digits)-4] + digits[len(digits)-3:]
			}
			if points != nil && commas != nil && err == nil {
				err = rec.errorf("write all figures one way", "%s: %s is ambiguous, since line %d has a decimal point and line %d a decimal comma",
					c.name, digits, points.line, commas.line)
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

// eachFigure replaces the digits that each numeric cell starts with.
func eachFigure(records []*record, replace func(*record, cell, string) string) {
	counts := []column{colISL, colOSL, colConc, colRate, colRequested, colCompleted, colFailed, colInputTokens, colOutputTokens}
	for _, rec := range records {
		for col, c := range rec.cells {
			if !c.isMetric() && !slices.Contains(counts, col) {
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
