package loadgen

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"nightjar/policies"
)

func TestSummaryMatchesNumPy(t *testing.T) {
	got := summarise([]float64{10e6, 1e6, 2e6, 3e6})
	for statistic, want := range map[policies.Statistic]float64{policies.Mean: 4, stdDev: 3.535534, policies.Median: 2.5, policies.P75: 4.75, policies.P99: 9.79} {
		if math.Abs(milliseconds(got[statistic])-want) > 1e-5 {
			t.Errorf("%s is %s, want %g ms", statistic, got[statistic], want)
		}
	}
}

func TestHistogramIsCloseToExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var h histogram
	var values []float64
	for i := range 5000 {
		gap, weight := time.Duration(math.Exp(16+2*rng.NormFloat64())), 1+i%3
		h.add(gap, weight)
		for range weight {
			values = append(values, float64(gap))
		}
	}
	got := h.summary()
	for statistic, want := range summarise(values) {
		if math.Abs(float64(got[statistic])/float64(want)-1) > 0.0005 {
			t.Errorf("%s is %s, want %s", statistic, got[statistic], want)
		}
	}
}

// measured returns the result of streams that ran within two seconds.
func measured(limits map[policies.Metric]time.Duration, weights []int, streams ...stream) Result {
	l := newLoad(Config{Limits: limits}, &session{}, measuring, len(streams), nil)
	l.duration = 2 * time.Second
	for i, s := range streams {
		l.tally.complete(order{isl: 100, osl: 2, weight: weights[i]}, &s, 0)
	}
	var r Result
	l.count(&r)
	l.measure(&r)
	return r
}

func twoTokens(first, second, end time.Duration) stream {
	return stream{outputs: []instant{first, second}, end: end, usage: &usage{Input: 100, Output: 2}}
}

func TestMetricsArePerGPU(t *testing.T) {
	limits := map[policies.Metric]time.Duration{"p99_ttft": 200 * ms, "median_ttft": 50 * ms, "mean_tpot": 30 * ms}
	r := measured(limits, []int{1, 1, 1, 1},
		twoTokens(100*ms, 120*ms, 120*ms), twoTokens(200*ms, 220*ms, 220*ms), twoTokens(300*ms, 320*ms, 320*ms), twoTokens(100*ms, 150*ms, 150*ms))
	m := r.Metrics(2)
	for metric, want := range map[policies.Metric]float64{
		policies.Throughput: 2, policies.InputThroughput: 100, policies.TotalThroughput: 102, policies.Goodput: 0.5,
		policies.Interactivity: 50, policies.ErrorRate: 0, "median_ttft": 0.15, "mean_tpot": 0.0275,
	} {
		if got, ok := m[metric]; !ok || math.Abs(got-want) > 1e-9 {
			t.Errorf("%s is %g (%t), want %g", metric, got, ok, want)
		}
	}
	if _, ok := measured(nil, []int{1}, twoTokens(ms, 2*ms, 2*ms)).Metrics(1)[policies.Goodput]; ok {
		t.Error("there is goodput without limits")
	}
}

func TestSkimmedStreamLosesItsTrailer(t *testing.T) {
	// Both had their last token at 150 ms, and their usage 40 ms later.
	r := measured(nil, []int{2, 0}, twoTokens(100*ms, 150*ms, 190*ms), twoTokens(100*ms, 190*ms, 190*ms))
	for _, latency := range []policies.Latency{policies.TPOT, policies.ITL} {
		if got := r.Latency[latency][policies.Mean]; got != 50*ms {
			t.Errorf("mean %s is %s, want 50ms", latency, got)
		}
	}
}

func TestJSONAlwaysHasEveryKey(t *testing.T) {
	decode := func(r Result) (fields map[string]any) {
		if err := json.Unmarshal(mustJSON(r), &fields); err != nil {
			t.Fatal(err)
		}
		return fields
	}
	full, empty := decode(measured(nil, []int{1}, twoTokens(100*ms, 120*ms, 120*ms))), decode(Result{Failed: 3})
	for key, want := range map[string]any{"completed": 1.0, "output_throughput": 1.0, "total_token_throughput": 51.0, "p99_ttft_ms": 100.0, "median_tpot_ms": 20.0, "request_goodput": nil} {
		if got, ok := full[key]; !ok || got != want {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
	if len(empty) != len(full) || empty["output_throughput"] != nil || empty["mean_ttft_ms"] != nil || empty["warnings"] == nil || empty["failures"] == nil {
		t.Errorf("a result with no measurement is %v", empty)
	}
}

func TestSaturationWarning(t *testing.T) {
	for name, c := range map[string]struct {
		cpu, late, ttft time.Duration
		want            string
	}{
		"idle":                       {time.Second, ms, 10 * ms, ""},
		"out of CPU":                 {24 * time.Hour, ms, 10 * ms, "of its"},
		"late":                       {time.Second, 25 * ms, 100 * ms, "ms late"},
		"late by a chunk":            {time.Second, 100 * ms, time.Minute, "ms late"},
		"late by nothing that shows": {time.Second, 20 * ms, 10 * time.Second, ""},
	} {
		s := strain{cpu: c.cpu}
		for range 100 {
			s.woke(c.late)
		}
		if got := s.warning(10*time.Second, c.ttft, 100*ms); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnePauseAndLateSendsAreSaturation(t *testing.T) {
	var paused, behind strain
	for range 360 {
		paused.woke(0)
		behind.woke(0)
		behind.sent(20 * ms)
	}
	paused.woke(time.Second)
	for want, s := range map[string]strain{"52.4ms late": paused, "20ms late": behind} {
		if got := s.warning(10*time.Second, 500*ms, 0); !strings.Contains(got, want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestProgressGoesByTokens(t *testing.T) {
	var got Progress
	l := newLoad(Config{Progress: func(p Progress) { got = p }}, nil, measuring, 4, nil)
	l.start = now() - time.Minute
	l.tally.begin(order{osl: 100})
	l.tally.begin(order{osl: 100})
	l.pulse.chunks.Store(100)
	if l.progress(); got.Left.Round(30*time.Second) != 3*time.Minute || !strings.HasPrefix(got.String(), "measuring: 0 of 4 requests, about 3m") {
		t.Errorf("a quarter of the tokens in a minute gave %q", got)
	}
}

func TestAnAnswerWithoutTextAddsNoTextTokens(t *testing.T) {
	blank := twoTokens(ms, 2*ms, 2*ms)
	blank.blank = true
	m := measured(nil, []int{1, 1, 1}, twoTokens(ms, 2*ms, 2*ms), twoTokens(ms, 2*ms, 2*ms), blank).Metrics(1)
	if m[policies.OutputTokens] != 6 || m[policies.TextTokens] != 4 {
		t.Errorf("got %v", m)
	}
}
