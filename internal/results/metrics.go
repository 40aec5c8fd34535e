package results

import (
	"math"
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
	row.Metrics, row.whole = tuner.Metrics{}, tuner.Metrics{}
	r.readThroughput(row)
	for _, latency := range latencies {
		for _, statistic := range statistics {
			metric := statistic.Of(latency)
			if v, _ := r.number(column(metric)); v > 0 {
				row.Metrics[metric] = v
			}
		}
	}
	r.readInteractivity(row)
	if rate, ok := r.errorRate(); ok {
		row.Metrics[policies.ErrorRate] = rate
	}
	if r.text(colCompleted) != "" && r.count(colCompleted) == 0 {
		row.Metrics, row.whole = tuner.Metrics{policies.ErrorRate: 1}, nil
	}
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
			row.Metrics[rate.metric], row.slack = each, rounding(r.text(rate.perGPU), each)
		case rate.whole > 0:
			row.whole[rate.metric], row.slack = rate.whole, rounding(r.text(rate.total), rate.whole)
		}
	}
	if goodput, ok := r.number(colGoodput); ok {
		row.whole[policies.Goodput] = goodput
	}
}

// rounding returns half of the last written digit as a share of the value.
func rounding(text string, value float64) float64 {
	_, decimals, _ := strings.Cut(text, ".")
	return 0.5 * math.Pow10(-len(decimals)) / value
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

func (r *record) errorRate() (float64, bool) {
	if rate, ok := r.number(colErrorRate); ok {
		if rate > 1 {
			r.fail(colErrorRate, r.text(colErrorRate)+" is more than all requests; write a share such as 0.02 or 2%")
		}
		return rate, true
	}
	requested := float64(r.count(colRequested))
	completed, counted := r.number(colCompleted)
	failed, reported := r.number(colFailed)
	switch {
	case reported && counted && completed+failed > 0:
		// An agentic row's total includes its warm-up, so it is not used here.
		return failed / (completed + failed), true
	case reported && requested > 0:
		return min(failed/requested, 1), true
	case counted && requested > 0:
		return max(requested-completed, 0) / requested, true
	}
	return 0, false
}
