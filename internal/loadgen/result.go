package loadgen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// latencies are the timings that a Result summarises, in the order of its JSON.
var latencies = []policies.Latency{policies.TTFT, policies.TPOT, policies.ITL, policies.E2EL}

// percentiles are the statistics of a Summary beside the mean.
var percentiles = []struct {
	name policies.Statistic
	rank float64
}{{policies.Median, 0.5}, {policies.P75, 0.75}, {policies.P90, 0.9}, {policies.P95, 0.95}, {policies.P99, 0.99}, {policies.P999, 0.999}}

// stdDev is in a Summary, though no policy can name it.
const stdDev policies.Statistic = "std"

// Summary holds the statistics of one latency. It is empty if no request had
// that latency, as with TPOT when every output is one token.
type Summary map[policies.Statistic]time.Duration

// Result is one measurement. Tokens and latencies are those of the completed
// requests, and rates are the whole server's. Its JSON is a result of
// vllm bench serve.
type Result struct {
	Started     time.Time
	Model       string
	API         API
	Concurrency int
	Rate        float64
	Seed        uint64

	Duration          time.Duration
	Completed, Failed int
	InputTokens       int
	OutputTokens      int
	BlankTokens       int // output tokens of the answers that had no text
	TextBytes         int
	CachedTokens      int // input tokens that the server says it had cached
	Latency           map[policies.Latency]Summary

	Limited bool // whether there were latency limits
	Good    int  // requests within them

	PeakOutput   int // the most output tokens in one second
	PeakRequests int // the most requests in flight

	Errors   map[string]int // how many requests failed for each reason
	Warnings []string       // what makes the figures less than they seem
}

// measured reports whether the result has rates and latencies. A run that
// ended in an error has only its counts.
func (r Result) measured() bool { return r.Completed > 0 && r.Duration > 0 }

func (r Result) perSecond(count int) float64 { return float64(count) / r.Duration.Seconds() }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Metrics returns the figures per GPU of a server that has so many.
func (r Result) Metrics(gpus int) tuner.Metrics {
	m := tuner.Metrics{}
	if !r.measured() {
		return m
	}
	perGPU := func(count int) float64 { return r.perSecond(count) / float64(max(gpus, 1)) }
	m[policies.Throughput] = perGPU(r.OutputTokens)
	m[policies.InputThroughput] = perGPU(r.InputTokens)
	m[policies.TotalThroughput] = perGPU(r.InputTokens + r.OutputTokens)
	m[policies.ErrorRate] = float64(r.Failed) / float64(r.Completed+r.Failed)
	m[policies.RequestsSent] = float64(r.Completed + r.Failed)
	m[policies.RequestsCompleted] = float64(r.Completed)
	m[policies.InputTokens] = float64(r.InputTokens)
	m[policies.OutputTokens] = float64(r.OutputTokens)
	m[policies.TextTokens] = float64(r.OutputTokens - r.BlankTokens)
	m[policies.TextBytes] = float64(r.TextBytes)
	if r.Limited {
		m[policies.Goodput] = perGPU(r.Good)
	}
	for latency, summary := range r.Latency {
		for statistic, d := range summary {
			if statistic != stdDev {
				m[statistic.Of(latency)] = d.Seconds()
			}
		}
	}
	if tpot := r.Latency[policies.TPOT][policies.Median]; tpot > 0 {
		m[policies.Interactivity] = 1 / tpot.Seconds()
	}
	return m
}

type field struct {
	key   string
	value any
}

// known returns v, or nil for JSON's null.
func known[T any](v T, ok bool) *T {
	if !ok {
		return nil
	}
	return &v
}

func (r Result) fields() []field {
	backend := "openai"
	if r.API == Chat {
		backend = "openai-chat"
	}
	errs := r.Errors
	if errs == nil {
		errs = map[string]int{}
	}
	rate := func(count int) *float64 { return known(r.perSecond(count), r.measured()) }
	fields := []field{
		{"date", r.Started.UTC().Format("20060102-150405")},
		{"backend", backend},
		{"model_id", r.Model},
		{"num_prompts", r.Completed + r.Failed},
		{"request_rate", known(r.Rate, r.Rate > 0)},
		{"max_concurrency", known(r.Concurrency, r.Concurrency > 0)},
		{"seed", r.Seed},
		{"duration", known(r.Duration.Seconds(), r.measured())},
		{"completed", r.Completed},
		{"failed", r.Failed},
		{"total_input_tokens", r.InputTokens},
		{"total_output_tokens", r.OutputTokens},
		{"total_cached_tokens", r.CachedTokens},
		{"request_throughput", rate(r.Completed)},
		{"request_goodput", known(r.perSecond(r.Good), r.Limited && r.measured())},
		{"output_throughput", rate(r.OutputTokens)},
		{"total_token_throughput", rate(r.InputTokens + r.OutputTokens)},
		{"max_output_tokens_per_s", known(r.PeakOutput, r.measured())},
		{"max_concurrent_requests", r.PeakRequests},
	}
	statistics := []policies.Statistic{policies.Mean, stdDev}
	for _, p := range percentiles {
		statistics = append(statistics, p.name)
	}
	for _, latency := range latencies {
		for _, statistic := range statistics {
			d, ok := r.Latency[latency][statistic]
			fields = append(fields, field{string(statistic.Of(latency)) + "_ms", known(milliseconds(d), ok)})
		}
	}
	return append(fields, field{"failures", errs}, field{"warnings", append([]string{}, r.Warnings...)})
}

// MarshalJSON writes the fields of vllm bench serve, in its units.
func (r Result) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, f := range r.fields() {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		members = append(members, fmt.Appendf(nil, "%q:%s", f.key, value))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}
