// Package loadgen measures an OpenAI-compatible server under streaming load.
//
// A Workload says which requests to send, and a Config adds the load: a closed
// loop keeps a number of requests in flight, and an open loop sends them at a
// rate whatever the server does. Equal configurations send equal requests.
// The figures mean what vllm bench serve means by them.
//
// A server that hangs or goes away gives an error, never a slow result. No
// error or warning repeats a dataset's text or the API key.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Why a run ends without a measurement, beside bad input and a cancelled context.
var (
	ErrHung        = errors.New("the server hung")
	ErrUnreachable = errors.New("the server cannot be reached")
	ErrRefused     = errors.New("the server completed no request")

	errOutOfFiles = errors.New("the load generator ran out of open files; raise ulimit -n, or lower the load")
)

// Run makes one measurement. Requests that fail are counted in the result,
// and are an error only if none succeeds. A result that comes with an error
// has counts, but no rates or latencies.
func Run(ctx context.Context, cfg Config) (Result, error) {
	result := Result{Started: time.Now(), Model: cfg.Model, API: cfg.Workload.API, Concurrency: cfg.Concurrency, Rate: cfg.Rate, Seed: cfg.Seed}
	if err := cfg.Validate(); err != nil {
		return result, err
	}
	set := cfg.Dataset
	if set.records == nil {
		var err error
		if set, err = cfg.Workload.ReadDataset(nil); err != nil {
			return result, err
		}
	}
	s, requests, err := prepare(ctx, cfg, set)
	if err == nil {
		result.Model, result.API = s.Model, s.api
		err = warmUp(ctx, cfg, s, requests)
	}
	if err != nil {
		result.Failed = cfg.Requests()
		return result, err
	}
	if cfg.Warmed != nil {
		cfg.Warmed()
	}
	d := diceFor(cfg, measuring)
	l := newLoad(cfg, s, measuring, cfg.Requests(), requests(d, cfg.Requests()))
	if cfg.Rate > 0 {
		l.due = arrivals(d.roll("arrivals", 0), l.total, cfg.Rate)
	}
	err = l.run(ctx)
	l.count(&result)
	if err != nil {
		return result, err
	}
	l.measure(&result)
	result.Warnings = append(result.Warnings, set.warnings(s.api)...)
	return result, nil
}

func prepare(ctx context.Context, cfg Config, set Dataset) (s *session, requests traffic, err error) {
	if s, err = open(ctx, cfg.Server, cmp.Or(cfg.Workload.API, set.api())); err != nil {
		return nil, nil, err
	}
	if cfg.Workload.Dataset == "" {
		requests, err = syntheticTraffic(ctx, s, cfg)
	} else {
		requests, err = datasetTraffic(ctx, s, cfg, set)
	}
	if err == nil && cfg.maySkim() {
		err = s.checkHangUp(ctx)
	}
	return s, requests, err
}

func warmUp(ctx context.Context, cfg Config, s *session, requests traffic) error {
	if cfg.Warmup == 0 {
		return nil
	}
	next := requests(diceFor(cfg, warmingUp), cfg.Warmup)
	cfg.Concurrency = cmp.Or(cfg.Concurrency, min(cfg.Warmup, maxConcurrency))
	err := newLoad(cfg, s, warmingUp, cfg.Warmup, next).run(ctx)
	// A refusal that matters comes again in the measurement.
	if errors.Is(err, ErrRefused) {
		return nil
	}
	return err
}
