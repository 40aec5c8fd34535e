package loadgen

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/policies"
)

// The timeouts that apply where Server sets none.
const (
	DefaultStall   = time.Minute
	DefaultTimeout = time.Hour
)

// Server says where requests go, and how long to wait for them.
type Server struct {
	URL       string // the server's root
	Model     string // default: the first that the server lists
	APIKey    string // if the server wants one
	APIKeyEnv string // or else the environment variable that holds it

	// Stall is how long the server may send no output on any stream while
	// requests wait. A request that is queued behind others does not trip it.
	Stall time.Duration
	// Timeout is how long one request may take.
	Timeout time.Duration
}

// Config describes one measurement.
type Config struct {
	Server
	Workload Workload
	// Dataset is the workload's, if it has been read already.
	Dataset Dataset

	// Concurrency is the number of requests in flight. With a Rate it is a
	// cap, and 0 is none.
	Concurrency int
	// Rate, in requests a second, makes the loop open: requests arrive as a
	// Poisson process, and are timed from when they were due.
	Rate float64

	// Seed picks the requests, together with the workload and the load. So the
	// points of one launch can have one seed and still share no prompt.
	Seed uint64
	// Warmup is the number of unmeasured requests that go first, with prompts
	// of their own and outputs of full length.
	Warmup int
	// Shortened says that the workload has fewer requests than a point of full length, for which it stands.
	Shortened bool
	// Warmed, if set, is called between the warm-up and the measurement.
	Warmed func()
	// Retake counts the earlier takes of this measurement on this server. Each
	// asks for the same work, with prompts that the server's cache has not seen.
	Retake int
	// Limits are the latencies within which a request counts as goodput.
	Limits map[policies.Metric]time.Duration
	// EveryChunk takes ITL from every stream, where a heavy load would take it
	// from a sample. That costs several times the CPU.
	EveryChunk bool
	// Progress, if set, is called a few times a second, from one goroutine at a time.
	Progress func(Progress)
}

// Progress is how far a measurement has come.
type Progress struct {
	WarmingUp           bool
	Done, Failed, Total int           // requests; Done includes Failed
	Left                time.Duration // 0 while unknown
}

// Validate returns an input.FieldError for the first setting that is wrong.
func (c Config) Validate() error {
	switch {
	case c.Concurrency < 0 || c.Concurrency > maxConcurrency:
		return input.FieldError{Key: "concurrency", Problem: fmt.Sprintf("%d is out of range; write a number from 1 to %d", c.Concurrency, maxConcurrency)}
	case c.Rate != 0 && !(c.Rate >= 0.001 && c.Rate <= maxRequests):
		return input.FieldError{Key: "request_rate", Problem: fmt.Sprintf("%g is out of range; write requests a second, from 0.001 to %d", c.Rate, maxRequests)}
	case c.Concurrency == 0 && c.Rate == 0:
		return input.FieldError{Key: "concurrency", Problem: "is missing or 0; give the number of requests in flight, or a request rate"}
	case c.Warmup < 0 || c.Warmup > maxRequests:
		return input.FieldError{Key: "warmup", Problem: fmt.Sprintf("%d is out of range; write a number from 0 to %d", c.Warmup, maxRequests)}
	case c.Stall < 0:
		return input.FieldError{Key: "stall", Problem: fmt.Sprintf("%s is negative; write a time such as 2m", c.Stall)}
	case c.Timeout < 0:
		return input.FieldError{Key: "timeout", Problem: fmt.Sprintf("%s is negative; write a time such as 10m", c.Timeout)}
	}
	return c.Workload.Validate()
}

// AddLimit reads a limit such as ttft=2s or p99_tpot:50ms, or a list of them.
func (c *Config) AddLimit(text string) error {
	for item := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), " ", ""), ",") {
		name, value, _ := strings.Cut(strings.Replace(item, ":", "=", 1), "=")
		_, known := latencyOf(policies.Metric(name))
		limit, err := time.ParseDuration(value)
		if !known || err != nil || limit <= 0 {
			return fmt.Errorf("write one of %v and a time with its unit, such as ttft=2s", latencies)
		}
		if c.Limits == nil {
			c.Limits = map[policies.Metric]time.Duration{}
		}
		c.Limits[policies.Metric(name)] = limit
	}
	return nil
}

// latencyOf returns the latency that a metric is a statistic of, or names alone.
func latencyOf(m policies.Metric) (policies.Latency, bool) {
	latency := policies.Latency(m[strings.LastIndexAny(string(m), "_-")+1:])
	return latency, slices.Contains(latencies, latency)
}

// Requests returns how many requests are measured: by default ten for each
// stream, as in InferenceX, or a minute's worth at the rate.
func (c Config) Requests() int {
	switch {
	case c.Workload.Requests > 0:
		return c.Workload.Requests
	case c.Rate > 0:
		return int(min(max(math.Ceil(60*c.Rate), 10), maxRequests))
	}
	return 10 * c.Concurrency
}
