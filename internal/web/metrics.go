package web

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nightjar/internal/report"
	"nightjar/store"
)

type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	digests  *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		requests: counter("nightjar_http_requests_total", "Requests to the dashboard and the API.", "code"),
		digests:  counter("nightjar_digests_total", "Tries at sending the digest.", "result"),
	}
	m.digests.WithLabelValues("sent")
	m.digests.WithLabelValues("failed")
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.digests, storeCollector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Compressing a few kilobytes would cost megabytes of idle memory.
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	return m
}

func (m *metrics) count(next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.requests, next)
}

// storeCollector reads its figures from the store at each scrape, so they survive a restart.
type storeCollector struct{ s *Server }

// Describe sends nothing, which lets the set of metrics vary.
func (storeCollector) Describe(chan<- *prometheus.Desc) {}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nightjar_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	instant := func(name, help string, t time.Time) {
		if !t.IsZero() {
			gauge(name+"_timestamp_seconds", help, float64(t.Unix()), nil)
		}
	}
	total := prometheus.NewDesc("nightjar_attempts_total", "Attempts ever made.", nil, nil)
	o, err := c.s.agent.Overview()
	if err != nil {
		out <- prometheus.NewInvalidMetric(total, err)
		return
	}
	out <- prometheus.MustNewConstMetric(total, prometheus.CounterValue, float64(o.Total))
	gauge("paused", "Whether nights are paused.", oneIf(o.Paused), nil)
	gauge("ready", "Whether /readyz passes.", oneIf(c.s.checkHealth(true) == nil), nil)
	gauge("config_last_reload_successful", "Whether the settings were accepted when last read.", oneIf(c.s.refused.Load() == nil), nil)
	instant("last_pass", "When the loop last finished a pass.", c.s.agent.Pulse().Ended)
	instant("next_night", "When the schedule next begins a night.", c.s.nextNight(o.Paused))

	groups, states := map[report.Group]float64{}, map[store.State]float64{}
	for _, s := range o.Attempts {
		groups[report.GroupOf(s)]++
		states[s.State]++
	}
	for _, g := range report.Groups {
		gauge("attempts", "Last night's attempts and all unfinished ones, as the dashboard groups them.", groups[g], prometheus.Labels{"group": string(g)})
	}
	for _, state := range allStates {
		if !state.Finished() {
			gauge("unfinished_attempts", "Unfinished attempts.", states[state], prometheus.Labels{"state": string(state)})
		}
	}
	if n := o.Night; n != nil {
		gauge("night_running", "Whether last night is still under way.", oneIf(n.Ended.IsZero()), nil)
		instant("night_start", "When last night began.", n.Started)
		for use, spend := range map[string]store.Spend{"budget": n.Budget, "spent": n.Spent, "reserved": n.Reserved} {
			gauge("night_gpu_seconds", "Last night's allocated GPU time.", float64(spend.GPUHours)*3600, prometheus.Labels{"use": use})
			gauge("night_measurements", "Last night's measurements.", float64(spend.Measurements), prometheus.Labels{"use": use})
		}
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
