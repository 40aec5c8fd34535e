package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strconv"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// usualRange is how short a random request may be, as a share of its nominal
// length, where the result does not say. It is InferenceX's.
const usualRange = 0.8

// readWork fills in the counts of requests and tokens, and the error rate.
func (r *record) readWork(row *Row) {
	requested := float64(r.count(colRequested))
	completed, counted := r.number(colCompleted)
	failed, reported := r.number(colFailed)
	sent := requested
	switch {
	case counted && reported && r.agentic():
		// An agentic row's total includes its warm-up.
		sent = completed + failed
	case counted && reported:
		sent = max(requested, completed+failed)
	case reported && requested > 0:
		completed, counted = max(requested-failed, 0), true
	}
	if counted && sent > 0 {
		row.Metrics[policies.ErrorRate] = max(sent-completed, 0) / sent
	}
	if reported && !counted { // there is no total, so the usual number stands in for the rest
		rest := tuner.RequestsPerSlot * float64(max(r.count(colConc), 1))
		row.Metrics[policies.ErrorRate] = failed / (failed + rest)
	}
	if rate, ok := r.number(colErrorRate); ok {
		if rate > 1 {
			r.fail(colErrorRate, r.text(colErrorRate)+" is more than all requests; write a share such as 0.02 or 2%")
		}
		row.Metrics[policies.ErrorRate] = rate
	}
	tokens := func(total, mean column) float64 {
		all, _ := r.number(total)
		each, _ := r.number(mean)
		return cmp.Or(all, each*completed)
	}
	for metric, count := range (tuner.Metrics{
		policies.RequestsSent:      sent,
		policies.RequestsCompleted: completed,
		policies.InputTokens:       tokens(colInputTokens, colMeanInput),
		policies.OutputTokens:      tokens(colOutputTokens, colMeanOutput),
	}) {
		if count > 0 {
			row.Metrics[metric] = count
		}
	}
	if text, ok := r.number(colTextTokens); ok {
		row.Metrics[policies.TextTokens] = text
	}
	shortest, ok := r.number(colRange)
	if !ok || shortest > usualRange {
		shortest = usualRange
	}
	row.meanShare = (1 + shortest) / 2
}

// countErrors takes the failed requests from a list that has each request's
// error or "". It is all that SGLang says of them.
func (r *record) countErrors(list json.RawMessage) {
	var errs []string
	if json.Unmarshal(list, &errs) != nil || len(errs) == 0 {
		return
	}
	failed := 0
	for _, text := range errs {
		if text != "" {
			failed++
		}
	}
	r.set(heading{column: colFailed, name: "errors", rank: math.MaxInt}, strconv.Itoa(failed))
}

// otherPoint says how the load or lengths that a client states are not those
// of p, or returns "".
func (r *record) otherPoint(p tuner.Point) string {
	var stated Row
	r.readWorkload(&stated)
	r.readLoad(&stated)
	q := stated.Point
	differ := func(got, want, low, high float64) bool {
		return got > 0 && want > 0 && (got < low*want || got > high*want)
	}
	nominal := p.Dataset == "" && !stated.stated.has(facetAverage)
	switch {
	case r.text(colConc) != "" && differ(float64(q.Conc), float64(p.Conc), 1, 1):
		return fmt.Sprintf("concurrency is %d where the point has %d", q.Conc, p.Conc)
	case differ(q.Rate, p.Rate, 0.99, 1.01):
		return fmt.Sprintf("request rate is %g where the point has %g", q.Rate, p.Rate)
	case nominal && differ(float64(q.ISL), float64(p.ISL), shortestAverage, longestAverage):
		return fmt.Sprintf("input length is %d where the point has %d", q.ISL, p.ISL)
	case nominal && differ(float64(q.OSL), float64(p.OSL), shortestAverage, longestAverage):
		return fmt.Sprintf("output length is %d where the point has %d", q.OSL, p.OSL)
	}
	return ""
}

// void makes the row a failed one, if there is a reason.
func (r *Row) void(why string) {
	if why == "" || r.Failed() {
		return
	}
	r.Contradiction, r.whole = why, nil
	maps.DeleteFunc(r.Metrics, func(m policies.Metric, _ float64) bool { return m.IsPerformance() })
}

// Checked returns the row, as a failed one if its counts contradict its point.
func (r Row) Checked() Row {
	r.Metrics = maps.Clone(r.Metrics)
	r.void(judge.Contradiction(r.Point, r.Metrics, r.meanShare))
	return r
}
