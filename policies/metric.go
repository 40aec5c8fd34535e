package policies

import (
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Metric names one figure of a measurement. Beside the constants, every
// statistic of a latency is one, such as p99_ttft; latencies are in seconds.
type Metric string

// The metrics that are not latencies.
const (
	Throughput      Metric = "throughput"       // output tokens/s/GPU
	TotalThroughput Metric = "total-throughput" // input and output tokens/s/GPU
	InputThroughput Metric = "input-throughput" // input tokens/s/GPU
	Interactivity   Metric = "interactivity"    // tokens/s/user
	Goodput         Metric = "goodput"          // requests/s/GPU within the policy's limits
	Capacity        Metric = "capacity"         // output tokens/s/GPU at the heaviest load that keeps those limits
	ErrorRate       Metric = "error-rate"       // failed requests as a share of all
)

// The counts of a measurement's work. They are never judged for a gain: they
// show whether two arms did the same thing.
const (
	RequestsSent      Metric = "requests-sent"
	RequestsCompleted Metric = "requests-completed"
	InputTokens       Metric = "input-tokens"  // of the completed requests
	OutputTokens      Metric = "output-tokens" // likewise
	TextTokens        Metric = "text-tokens"   // in the text that came back, by the client's own count
	TextBytes         Metric = "text-bytes"    // of that text, which a server cannot overstate
)

// The loads between which a capacity lies. Like counts, they are never judged. Without the second, it is a lower bound.
const (
	PassingLoad Metric = "passing-load"
	FailingLoad Metric = "failing-load"
)

var counts = []Metric{
	RequestsSent, RequestsCompleted, InputTokens, OutputTokens, TextTokens, TextBytes, PassingLoad, FailingLoad,
}

// IsCount reports whether the metric counts work.
func (m Metric) IsCount() bool { return slices.Contains(counts, m) }

// IsPerformance reports whether the metric is a rate or a latency. A
// measurement that has none has failed.
func (m Metric) IsPerformance() bool { return m != ErrorRate && !m.IsCount() }

// Latency is a timing of one request.
type Latency string

// The latencies, as vllm bench serve defines them.
const (
	TTFT Latency = "ttft"
	TPOT Latency = "tpot"
	ITL  Latency = "itl"
	E2EL Latency = "e2el"
)

// Statistic summarises a latency over the requests of one measurement.
type Statistic string

// The statistics that results carry.
const (
	Mean   Statistic = "mean"
	Median Statistic = "median"
	P75    Statistic = "p75"
	P90    Statistic = "p90"
	P95    Statistic = "p95"
	P99    Statistic = "p99"
	P999   Statistic = "p99.9"
)

// Of names this statistic of a latency.
func (s Statistic) Of(l Latency) Metric { return Metric(string(s) + "_" + string(l)) }

// NeedsLimits reports whether an objective is defined by the limits on latency, and so charges for breaking them.
func (m Metric) NeedsLimits() bool { return m == Goodput || m == Capacity }

// HigherIsBetter reports which way a gain points.
func (m Metric) HigherIsBetter() bool {
	switch m {
	case Throughput, TotalThroughput, InputThroughput, Interactivity, Goodput, Capacity:
		return true
	default:
		return false
	}
}

var (
	latencies  = []Latency{TTFT, TPOT, ITL, E2EL}
	statistics = []Statistic{Mean, Median, P75, P90, P95, P99, P999}
	metrics    = allMetrics()
)

func allMetrics() []Metric {
	all := []Metric{Throughput, TotalThroughput, InputThroughput, Interactivity, Goodput, Capacity, ErrorRate}
	for _, l := range latencies {
		for _, s := range statistics {
			all = append(all, s.Of(l))
		}
	}
	return all
}

// Latency splits a metric such as p99_ttft, and reports whether it is a latency.
func (m Metric) Latency() (Statistic, Latency, bool) {
	s, l, _ := strings.Cut(string(m), "_")
	if !slices.Contains(statistics, Statistic(s)) || !slices.Contains(latencies, Latency(l)) {
		return "", "", false
	}
	return Statistic(s), Latency(l), true
}

// UnmarshalText accepts a metric's name in any letter case, with hyphens,
// underscores or spaces, and a latency with its two words in either order.
func (m *Metric) UnmarshalText(text []byte) error {
	// The store holds thousands of names, all spelt as here.
	if slices.Contains(metrics, Metric(text)) || Metric(text).IsCount() {
		*m = Metric(text)
		return nil
	}
	words := strings.FieldsFunc(strings.ToLower(string(text)), func(r rune) bool {
		return strings.ContainsRune("-_ \t", r)
	})
	name := strings.NewReplacer("p50", string(Median), "p999", string(P999), "output-throughput", string(Throughput)).
		Replace(strings.Join(words, "-"))
	for _, known := range metrics {
		s, l, latency := known.Latency()
		if name == strings.ReplaceAll(string(known), "_", "-") || latency && name == string(l)+"-"+string(s) {
			*m = known
			return nil
		}
	}
	if slices.Contains(latencies, Latency(name)) {
		return fmt.Errorf("%q needs a statistic, such as mean, median or p99; did you mean %s?",
			text, P99.Of(Latency(name)))
	}
	return fmt.Errorf("%q is not a metric: use throughput, total-throughput, interactivity, "+
		"goodput, capacity or a latency such as p99_ttft; did you mean %s?",
		text, input.Nearest(name, metrics))
}
