package results

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"nightjar/internal/input"
)

// record is a JSON object or a table row, reduced to the columns that mean
// something. Its readers keep the first mistake in err and go on.
type record struct {
	origin
	cells map[column]cell
	table bool
	path  string // the part of the file's path that may name the point
	err   error
}

type cell struct {
	heading
	text string
}

func newRecord(at origin) *record { return &record{origin: at, cells: map[column]cell{}} }

func (r *record) set(h heading, text string) {
	if old, ok := r.cells[h.column]; !ok || h.rank < old.rank {
		r.cells[h.column] = cell{h, plainCell(text)}
	}
}

// plainCell takes out what would steer a terminal, since names are printed.
func plainCell(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, width.Fold.String(text)))
}

func (r *record) has(col column) bool {
	_, ok := r.cells[col]
	return ok
}

// isResult tells a measurement, even a failed one, from any other JSON.
func (r *record) isResult() bool {
	return r.table || slices.ContainsFunc([]column{colOutput, colTotal, colOutputPerGPU, colTotalPerGPU}, r.has) ||
		r.has(colConc) && !r.has(colTask) && (r.has(colCompleted) || r.has("mean_ttft") || r.has("median_ttft"))
}

// blanks are the ways to write that there is no value.
var blanks = []string{"", "-", "--", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity",
	"#div/0!", "#value!", "failed", "fail", "error", "oom", "timeout"}

func isBlank(text string) bool { return slices.Contains(blanks, strings.ToLower(text)) }

// text returns a cell, or "" if it is blank.
func (r *record) text(col column) string {
	if text := r.cells[col].text; !isBlank(text) {
		return text
	}
	return ""
}

func (r *record) word(col column) string { return strings.ToLower(r.text(col)) }

func (r *record) fail(col column, problem string) {
	if r.err == nil {
		r.err = r.errorf("", "%s: %s", r.cells[col].name, problem)
	}
}

// Bounds far beyond any real figure, which keep products and ratios finite.
const (
	minFigure = 1e-12
	maxFigure = 1e15
	maxSize   = 1 << 14 // of any kind of parallelism
)

// number returns a figure, or false if there is none. A latency may carry a
// unit of its own, and comes back in seconds.
func (r *record) number(col column) (float64, bool) {
	text, scale := r.word(col), r.cells[col].scale
	if text == "" {
		return 0, false
	}
	digits := strings.TrimRight(text, "msecuµμ% \u00a0\u202f")
	unit := strings.TrimSpace(text[len(digits):])
	switch {
	case unit != "" && scale != 0 && timeUnits[unit] != 0:
		text, scale = digits, timeUnits[unit]
	case col == colErrorRate && (unit == "%" || strings.Contains(r.cells[col].name, "%")):
		text, scale = digits, 0.01
	case scale == 0:
		scale = 1
	case scale == 1 && r.earlySGLang():
		scale = timeUnits["ms"]
	}
	v, err := input.Number(text)
	switch {
	case err != nil:
		r.fail(col, err.Error())
	case v < 0 || v > maxFigure || v > 0 && v < minFigure:
		r.fail(col, text+" is out of range; write the figure as measured, or leave it empty if the run failed")
	default:
		return v * scale, true
	}
	return 0, false
}

// earlySGLang recognises the results in which SGLang wrote milliseconds under
// keys with no unit.
func (r *record) earlySGLang() bool {
	return r.kind() == benchKind && r.has(colDataset) && r.cells[colOutput].name == "output_token_throughput"
}

// count returns a whole number, or 0 if there is none.
func (r *record) count(col column) int {
	text := r.text(col)
	if text == "" {
		return 0
	}
	// JSON groups no digits, and a table's grouping is gone by now.
	n, err := input.Count(strings.TrimSuffix(text, ".000"))
	if err != nil {
		r.fail(col, err.Error())
	} else if n < 0 {
		r.fail(col, text+" is negative; write a count")
	}
	return max(n, 0)
}

// size is count for a number of GPUs or workers.
func (r *record) size(col column) int {
	n := r.count(col)
	if n > maxSize {
		r.fail(col, r.text(col)+" is out of range; write a number of GPUs or workers")
		return 0
	}
	return n
}

func (r *record) flag(col column) bool {
	on, err := input.Bool(cmp.Or(r.text(col), "false"))
	if err != nil {
		r.fail(col, err.Error())
	}
	return on
}
