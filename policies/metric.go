package policies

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
	ErrorRate       Metric = "error-rate"       // failed requests as a share of all
)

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

// HigherIsBetter reports which way a gain points.
func (m Metric) HigherIsBetter() bool {
	switch m {
	case Throughput, TotalThroughput, InputThroughput, Interactivity, Goodput:
		return true
	default:
		return false
	}
}
