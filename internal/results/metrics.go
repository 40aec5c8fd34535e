package results

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
)

var (
	latencies  = []policies.Latency{policies.TTFT, policies.TPOT, policies.ITL, policies.E2EL}
	statistics = []policies.Statistic{policies.Median, policies.Mean, policies.P75, policies.P90, policies.P95, policies.P99, policies.P999}
)

// readMetrics fills in the row's figures. A zero is what a failed run writes,
// so it counts as absent.
func (r *record) readMetrics(row *Row) {
	row.Metrics, row.whole, row.slack = tuner.Metrics{}, tuner.Metrics{}, tuner.Metrics{}
	r.preferFullResponse()
	r.readThroughput(row)
	for _, latency := range latencies {
		for _, statistic := range statistics {
			metric := statistic.Of(latency)
			if v, _ := r.number(column(metric)); v > 0 {
				row.Metrics[metric], row.slack[metric] = v, r.rounding(column(metric))
			} else if r.cells[column(metric)].text != "" {
				row.blank = append(row.blank, metric)
			}
		}
	}
	r.readInteractivity(row)
	r.readWork(row)
	if r.failed() {
		maps.DeleteFunc(row.Metrics, func(m policies.Metric, _ float64) bool { return m.IsPerformance() })
		row.whole = nil
	}
}

// preferFullResponse does to an agentic artifact what the official API does: where it times
// tokens over the whole response, those figures replace all of the older definition.
func (r *record) preferFullResponse() {
	stated := func(s policies.Statistic) bool { return r.text(column(s+"_full_response_itl")) != "" }
	if !slices.ContainsFunc(statistics, stated) {
		return
	}
	for _, statistic := range statistics {
		for _, figure := range []column{"_itl", "_intvty"} {
			older := column(statistic) + figure
			delete(r.cells, older)
			if newer, ok := r.cells[column(statistic)+"_full_response"+figure]; ok {
				r.cells[older] = newer
			}
		}
	}
}

// failed reports whether the run says that it failed, completed no request or
// produced no token. A client always states its throughput, so a null one counts.
func (r *record) failed() bool {
	if r.kind() == benchKind && r.has(colOutput) && r.text(colOutput) == "" || strings.EqualFold(r.cells[colOutcome].text, "failed") {
		return true
	}
	return slices.ContainsFunc([]column{colCompleted, colOutput, colOutputPerGPU, colTotalPerGPU}, func(col column) bool {
		v, ok := r.number(col)
		return ok && v == 0
	})
}

func (r *record) readThroughput(row *Row) {
	output, _ := r.number(colOutput)
	in, _ := r.number(colInput)
	total, _ := r.number(colTotal)
	if total == 0 && in > 0 && output > 0 {
		total = in + output
	} else if in == 0 && output > 0 {
		in = total - output
	}
	for _, rate := range []struct {
		metric        policies.Metric
		whole         float64
		total, perGPU column
	}{
		{policies.InputThroughput, in, colInput, colInputPerGPU},
		{policies.TotalThroughput, total, colTotal, colTotalPerGPU},
		{policies.Throughput, output, colOutput, colOutputPerGPU},
	} {
		each, _ := r.number(rate.perGPU)
		switch {
		case each > 0 && row.kind == aggregateKind && r.agentic() && row.Point.Disaggregated():
			// Agentic artifacts divide all three rates by all GPUs; the API does not.
			row.whole[rate.metric] = each * float64(row.Point.GPUs())
		case each > 0:
			row.Metrics[rate.metric], row.slack[rate.metric] = each, r.rounding(rate.perGPU)
		case rate.whole > 0:
			row.whole[rate.metric], row.slack[rate.metric] = rate.whole, r.rounding(rate.total)
		case r.cells[rate.total].text+r.cells[rate.perGPU].text != "":
			row.blank = append(row.blank, rate.metric)
		}
	}
	if goodput, ok := r.number(colGoodput); ok {
		row.whole[policies.Goodput] = goodput
	}
}

// rounding returns half of a figure's last written digit, as a share of it.
func (r *record) rounding(col column) float64 {
	digits := strings.Replace(leadingDigit.FindString(r.text(col)), ".", "", 1)
	if units, err := strconv.ParseFloat(digits, 64); err == nil && units > 0 {
		return 0.5 / units
	}
	return 0
}

// readInteractivity takes the figure that InferenceX headlines: the P90 over
// whole requests for agentic rows, and otherwise the inverse of the median TPOT.
func (r *record) readInteractivity(row *Row) {
	const agenticHeadline = "p90_e2e_norm_intvty"
	if v, _ := r.number(agenticHeadline); v > 0 {
		row.Metrics[policies.Interactivity], row.basis = v, agenticHeadline
		return
	}
	for _, statistic := range []policies.Statistic{policies.Median, policies.Mean} {
		v, _ := r.number(column(statistic + "_intvty"))
		if tpot := row.Metrics[statistic.Of(policies.TPOT)]; v == 0 && tpot > 0 {
			v = 1 / tpot
		}
		if v > 0 {
			row.Metrics[policies.Interactivity], row.basis = v, string(statistic)
			return
		}
	}
}
