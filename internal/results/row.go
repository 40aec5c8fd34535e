// Package results reads the benchmark results that people already have: those
// of vllm bench serve and SGLang, InferenceX's aggregates and API rows, tables
// saved by a spreadsheet, and lm-evaluation-harness scores.
//
// Every format becomes Rows in the same units: seconds, and tokens a second
// per GPU. Sources differ in how much of a point they state, so a Row knows
// what it left unsaid, and matches any point that agrees with the rest.
package results

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"nightjar/internal/input"
	"nightjar/policies"
	"nightjar/tuner"
)

// Row is one measurement of one point. A failed one has no throughput.
type Row struct {
	Point   tuner.Point
	Metrics tuner.Metrics
	Names

	Image       string
	Date        time.Time
	Run         string // the URL of the run that measured it
	Fingerprint string // InferenceX's hash of the recipe, image included
	Traces      string // the dataset that an agentic row replayed

	// Contradiction says why the row counts as failed, though it had figures.
	Contradiction string

	origin
	sglang    bool    // of benchKind, and from SGLang's client, which alone names its dataset
	sole      bool    // no other row of its launch has its load
	meanShare float64 // the mean length to expect, as a share of the nominal one
	kind      kind
	stated    facet
	whole     tuner.Metrics     // rates of the whole deployment, still to be divided
	blank     []policies.Metric // the figures that it states as zero, infinite or not a number
	basis     string            // the column that interactivity came from
	slack     tuner.Metrics     // how far rounding may have moved each written figure, as a share
}

// kind is the family of formats that a row came from.
type kind int

const (
	benchKind     kind = iota // a benchmark client's own result
	aggregateKind             // an InferenceX artifact
	apiKind                   // the InferenceX API
	tableKind                 // CSV and its like
)

// origin is where a row or record stands.
type origin struct {
	file string
	line int
}

// where names the row's file and line.
func (o origin) where() string { return fmt.Sprintf("%s:%d", o.file, o.line) }

func (o origin) errorf(remedy, format string, args ...any) error {
	return &input.Error{File: o.file, Line: o.line, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}

// at returns the row as a measurement of p. InferenceX's divisors apply: where
// prefill and decode are separate, input and output count their own GPUs.
func (r Row) at(p tuner.Point) Row {
	r.Point, r.Metrics = p, maps.Clone(r.Metrics)
	for metric, rate := range r.whole {
		gpus := p.GPUs()
		switch metric {
		case policies.Throughput:
			gpus = cmp.Or(p.Decode.GPUs(), gpus)
		case policies.InputThroughput:
			gpus = p.Workers.GPUs()
		default:
		}
		r.Metrics[metric] = rate / float64(max(gpus, 1))
	}
	return r
}

// Failed reports whether the row has no figure but its counts and error rate.
func (r Row) Failed() bool { return r.Metrics.Failed() }

// Serving reads one vllm bench serve or SGLang result of a known point. Of
// several in JSON Lines, which SGLang appends to, the last counts. One that
// contradicts the point comes back as a failed row.
func Serving(data []byte, p tuner.Point) (Row, error) {
	records, err := parseJSON("result", data)
	if err != nil {
		return Row{}, err
	}
	if len(records) == 0 || !records[len(records)-1].has(colOutput) {
		return Row{}, &input.Error{File: "result", Problem: "there is no output_throughput", Remedy: "write a vllm bench serve result"}
	}
	rec := records[len(records)-1]
	row := Row{Point: p}
	if rec.readMetrics(&row); rec.err != nil {
		return Row{}, rec.err
	}
	if row.whole[policies.Throughput] == 0 {
		return Row{}, rec.errorf("see the benchmark's log", "the benchmark failed: no request completed, or no token came (output_throughput is %s)", cmp.Or(rec.cells[colOutput].text, "null"))
	}
	row = row.at(p).Checked()
	row.void(rec.otherPoint(p))
	return row, nil
}

// Aggregate reads InferenceX rows, fixed and agentic: agg_bmk.json, one job's
// row, or a response of the API's /benchmarks. It keeps repeated rows. If
// some rows cannot be read, it returns the others with the first one's error.
func Aggregate(data []byte) ([]Row, error) {
	records, err := parseJSON("aggregate", data)
	if err != nil {
		return nil, err
	}
	return rowsOf(records)
}

// rowsOf converts the records that are results, and passes over the rest.
func rowsOf(records []*record) (rows []Row, err error) {
	for _, rec := range records {
		if !rec.isResult() {
			continue
		}
		row := rec.describe()
		if rec.readMetrics(&row); rec.err != nil {
			err = cmp.Or(err, rec.err)
			continue
		}
		rows = append(rows, row.at(row.Point))
	}
	return rows, err
}
