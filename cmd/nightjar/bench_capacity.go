package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/loadgen"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/capacity"
)

// capacityResult is what bench --capacity found. Its figures are the whole server's.
type capacityResult struct {
	Capacity    float64  `json:"capacity"` // output tokens a second
	LowerBound  bool     `json:"lower_bound"`
	PassingLoad float64  `json:"passing_load"`
	FailingLoad *float64 `json:"failing_load"`
	Unit        string   `json:"load_unit"`
}

func (r capacityResult) print(w io.Writer) {
	if r.LowerBound {
		fmt.Fprintf(w, "Capacity: at least %s output tok/s. That is a lower bound, since no load up to %g %s broke a limit.\n",
			report.Figure(r.Capacity), r.PassingLoad, r.Unit)
		return
	}
	fmt.Fprintf(w, "Capacity: %s output tok/s. The limits hold at %g %s, and break at %g.\n",
		report.Figure(r.Capacity), r.PassingLoad, r.Unit, *r.FailingLoad)
}

// benchCapacity searches from the given load for the heaviest that keeps the limits.
func benchCapacity(ctx context.Context, a *app, cfg loadgen.Config) error {
	if len(cfg.Limits) == 0 {
		return input.Errorf("--capacity needs a limit; add one, such as --limit p99_ttft=2s")
	}
	start := tuner.Point{Conc: cfg.Concurrency, Rate: cfg.Rate}
	search := capacity.Search{Limits: map[policies.Metric]time.Duration{}, Listed: []float64{capacity.Load(start)}, Open: cfg.Rate > 0}
	for _, name := range slices.Sorted(maps.Keys(cfg.Limits)) {
		var m policies.Metric
		if err := m.UnmarshalText([]byte(name)); err != nil {
			return input.Errorf("--limit with --capacity: %v", err)
		}
		search.Limits[m] = cfg.Limits[name]
	}
	result := capacityResult{Unit: "requests in flight"}
	if search.Open {
		result.Unit = "requests a second"
	}
	stated := cfg.Workload.Requests
	for load, more := search.Next(); more; load, more = search.Next() {
		p := capacity.At(start, load)
		cfg.Concurrency, cfg.Rate = p.Conc, p.Rate
		if stated > 0 {
			cfg.Workload.Requests = max(stated, 3*p.Conc)
		}
		run, err := loadgen.Run(ctx, cfg)
		if err != nil && (ctx.Err() != nil || !errors.Is(err, loadgen.ErrRefused) || p == start) {
			return fmt.Errorf("at %g %s: %w", load, result.Unit, err)
		}
		metrics := run.Metrics(1)
		search.Add(load, metrics)
		fmt.Fprintf(a.stderr, "%g %s: %s output tok/s", load, result.Unit, report.Figure(metrics[policies.Throughput]))
		for _, m := range slices.Sorted(maps.Keys(search.Limits)) {
			fmt.Fprintf(a.stderr, ", %s %s ms", m, report.Figure(1000*metrics[m]))
		}
		fmt.Fprintln(a.stderr)
	}
	found := search.Result()
	if len(found) == 0 {
		return errors.New("no load keeps the limits, so the server has no capacity under them")
	}
	result.Capacity = found[policies.Capacity]
	result.PassingLoad = found[policies.PassingLoad]
	if failing, ok := found[policies.FailingLoad]; ok {
		result.FailingLoad = &failing
	}
	result.LowerBound = result.FailingLoad == nil
	return show(a, result, result.print)
}
