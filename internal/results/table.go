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

// measures reports whether the headings name both a load and a metric.
func (h header) measures() bool {
	return h.has(colConc, colRate) && slices.ContainsFunc(h.headings, heading.isMetric)
}

func headingOf(text string) (heading, bool) {
	return understand(plainCell(signs.Replace(text[:min(len(text), maxHeading)])))
}

func headerOf(fields []string, at origin, delimiter rune) header {
	h := header{origin: at, delimiter: delimiter}
	for _, field := range fields[:min(len(fields), maxColumns)] {
		one, ok := headingOf(field)
		if h.headings = append(h.headings, one); ok {
			h.known++
		}
	}
	return h
}

// addUnits reads a row such as "tok/s, ms" as the headings' second line.
func (h header) addUnits(fields []string) {
	for i, field := range fields[:min(len(fields), len(h.headings))] {
		if one, ok := headingOf(strings.TrimSpace(h.headings[i].name + " " + field)); ok && h.headings[i].isMetric() {
			h.headings[i] = one
		}
	}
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
			if h := headerOf(fields, origin{file, line}, delimiter); h.known > best.known {
				best = h
			}
		}
	}
	return best
}

// Limits on a line, far above the 60 or so columns of an aggregate.
const (
	maxLine    = 4 << 20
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

// parseTable reads CSV, TSV or Markdown tables, each under its own header. If
// optional is set, a file without both a load and a metric has no records and
// is no mistake.
func parseTable(file string, data []byte, optional bool) ([]*record, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	line := 0
	for row := range strings.Lines(text) {
		if line++; len(row) > maxLine {
			return nil, origin{file, line}.errorf(knownFormats, "this line is longer than %d MiB", maxLine>>20)
		}
	}
	best := findHeader(file, text)
	if optional && !best.measures() {
		return nil, nil
	}
	if err := best.check(); err != nil {
		return nil, err
	}
	t := table{header: header{delimiter: best.delimiter}, misquoted: misquoted(text, best.delimiter)}
	for r := newCSV(text, best.delimiter); t.lines <= maxRows; {
		fields, err := r.Read()
		if errors.Is(err, io.EOF) {
			if t.cut != nil && !strings.HasSuffix(text, "\n") {
				return nil, t.cut
			}
			return t.records, plainNumbers(t.records, best.delimiter)
		}
		if err != nil {
			return nil, origin{file: file}.errorf("save it again as CSV", "%v", err)
		}
		line, _ := r.FieldPos(0)
		if err := t.add(fields, origin{file, line}); err != nil {
			return nil, err
		}
	}
	return nil, tooLarge(file)
}

// table collects records under the latest header.
type table struct {
	header
	records   []*record
	misquoted bool
	msTitle   int   // the line above the header that speaks of milliseconds
	lines     int   // that are not empty
	begun     bool  // the header has a record
	labelled  bool  // its first starts with a word such as "mean", which thus marks no summary
	cut       error // set if the latest line is a row that stops short of a metric
}

const summaryWords = `(grand |sub)?totals?|sum|mean|average|avg|geomean|median`

var (
	summaryLabel = regexp.MustCompile(`(?i)^(` + summaryWords + `):?$`)
	lengthsTitle = regexp.MustCompile(`(?i)^\d+k\W*\d+k\D*$`)
	remark       = regexp.MustCompile(`(?i)^(` + summaryWords + `|notes?|sources?)\b`)
)

// cells returns a line as a record, and those of its cells that hold more than a rule.
func (t *table) cells(fields []string, at origin) (rec *record, filled []string) {
	rec = newRecord(at)
	rec.table = true
	for i, field := range fields {
		if field = strings.TrimSpace(field); t.delimiter == '|' {
			field = strings.Trim(field, "*`") // Markdown's emphasis
		}
		if strings.Trim(field, "-:=") != "" {
			filled = append(filled, field)
		}
		if i >= len(t.headings) || t.headings[i].column == "" {
			continue
		}
		if t.headings[i].isFigure() {
			field = signs.Replace(field)
		}
		rec.set(t.headings[i], withoutTextMark(field))
	}
	return rec, filled
}

// add takes one line. It passes over those that are no measurement: a title, an
// empty one, a rule, a note or a total.
func (t *table) add(fields []string, at origin) error {
	if t.misquoted && t.headings != nil && slices.ContainsFunc(fields, t.holdsRow) {
		return at.errorf("close it, or remove it", "a quotation mark opens here, and takes the next rows into its cell")
	}
	t.cut = nil
	rec, filled := t.cells(fields, at)
	if len(filled) == 0 || len(filled) == 1 && lengthsTitle.MatchString(filled[0]) {
		return nil
	}
	t.lines++
	if !startsWithDigit(rec.load()) {
		hasFigure := slices.ContainsFunc(filled, startsWithDigit)
		switch next := headerOf(fields, at, t.delimiter); {
		case next.measures():
			t.header, t.begun = next, false
			return next.check()
		case t.headings == nil: // a title
			if slices.ContainsFunc(filled, inMilliseconds.MatchString) {
				t.msTitle = at.line
			}
			return nil
		case !hasFigure && !t.begun:
			t.addUnits(fields)
			return nil
		case !hasFigure || remark.MatchString(filled[0]):
			return nil
		}
	}
	label := summaryLabel.MatchString(filled[0])
	if strings.HasPrefix(filled[0], "#") || label && t.begun && !t.labelled {
		return nil
	}
	if !t.begun {
		t.begun, t.labelled = true, label
	}
	t.records = append(t.records, rec)
	if slices.ContainsFunc(t.headings[min(len(fields), len(t.headings)):], heading.isMetric) {
		t.cut = at.errorf("check that it was written to its end; if it was, end the line", "the file stops after %d of this row's %d cells", len(fields), len(t.headings))
	}
	return cmp.Or(t.checkRow(rec, fields), t.checkUnits(rec))
}

var (
	inMilliseconds = regexp.MustCompile(`(?i)^ms$|(\bin |[(\[])(ms|milliseconds)\b`)
	inSeconds      = regexp.MustCompile(`(?i)[^a-z](s|secs?|seconds)\W*$`)
)

// checkUnits refuses a latency without a unit where a title suggests another than seconds.
func (t *table) checkUnits(rec *record) error {
	if t.msTitle == 0 {
		return nil
	}
	for _, h := range t.headings {
		text := rec.text(h.column)
		if h.scale == 1 && text != "" && startsWithDigit(text[len(text)-1:]) && !strings.Contains(string(h.column), "intvty") && !inSeconds.MatchString(h.name) {
			return t.errorf("add (ms) or (s) to the heading", "%s has no unit, which means seconds, but line %d speaks of milliseconds", h.name, t.msTitle)
		}
	}
	return nil
}

// withoutTextMark drops what tells a spreadsheet that a cell is text: '8192 or ="8192".
func withoutTextMark(field string) string {
	if text, ok := strings.CutPrefix(field, `="`); ok {
		return strings.TrimSuffix(text, `"`)
	}
	return strings.TrimPrefix(field, "'")
}

// misquoted reports whether text breaks CSV's rules for quotation marks.
func misquoted(text string, delimiter rune) bool {
	r := newCSV(text, delimiter)
	r.LazyQuotes, r.ReuseRecord = false, true
	for {
		if _, err := r.Read(); err != nil {
			return !errors.Is(err, io.EOF)
		}
	}
}

// holdsRow reports whether a cell's second line has the table's shape and a figure.
func (h header) holdsRow(cell string) bool {
	_, text, _ := strings.Cut(cell, "\n")
	line, _, _ := strings.Cut(strings.TrimLeft(text, "\n"), "\n")
	return strings.Count(line, string(h.delimiter)) >= h.known-1 &&
		slices.ContainsFunc(strings.Split(line, string(h.delimiter)), func(cell string) bool { return startsWithDigit(strings.TrimSpace(cell)) })
}

func (r *record) load() string { return cmp.Or(r.text(colConc), r.text(colRate)) }

func (h header) checkRow(rec *record, fields []string) error {
	if len(fields) > len(h.headings) && strings.TrimSpace(strings.Join(fields[len(h.headings):], "")) != "" {
		return rec.errorf("quote a number that holds a comma", "the row has %d cells but the header has %d", len(fields), len(h.headings))
	}
	if rec.load() == "" && rec.cells[colRate].text == "" {
		return rec.errorf("fill in conc or request_rate", "the row has no load")
	}
	for _, col := range []column{colISL, colOSL} {
		if rec.has(col) && rec.text(col) == "" && !rec.agentic() && rec.text(colDataset) == "" {
			return rec.errorf("fill it in on every row", "%s is empty", rec.cells[col].name)
		}
	}
	return nil
}

func startsWithDigit(s string) bool { return s != "" && s[0] >= '0' && s[0] <= '9' }
