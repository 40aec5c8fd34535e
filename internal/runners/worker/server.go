package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/loadgen"
	"nightjar/internal/runners/process"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

// server is a running server, measured by Nightjar's own load generator.
type server struct {
	*launch
	port  int
	child *process.Child
}

// reservePort returns a free port. It lies below the range that the kernel
// gives to outgoing connections, one of which could take it while a model
// loads. Holding its UDP twin keeps other workers from choosing it meanwhile.
func reservePort() (port int, release func(), err error) {
	for range 200 {
		port = 15000 + rand.IntN(14000)
		address := fmt.Sprint("127.0.0.1:", port)
		var twin net.PacketConn
		if twin, err = net.ListenPacket("udp4", address); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp4", address); err == nil {
			return port, func() { twin.Close() }, listener.Close()
		}
		twin.Close()
	}
	return 0, nil, fmt.Errorf("no port is free: %w", err)
}

// serve starts a stage's server and waits until it is ready.
func (l *launch) serve(ctx context.Context, st stage, port int) (*server, error) {
	command := strings.TrimSpace(l.recipe.Serve + " " + shellword.Quote(st.Args...))
	l.log.notef("starting on port %d: %s", port, command)
	words, env := l.serverShell(command), l.variables(st.Setup, port)
	if l.contained(l.recipe) {
		contained, err := l.contain(words, env)
		if err != nil {
			return nil, err
		}
		words, env = contained, os.Environ() // the engine may need a registry's credentials
	} else {
		env = l.onHost(env)
	}
	child, err := l.start(words, append(env, l.gpus.Env()...))
	if err != nil {
		return nil, err
	}
	s := &server{l, port, child}
	ctx, cancel := within(ctx, l.Timeouts.Start, "the server was not ready", "start")
	defer cancel()
	if err := s.awaitReady(ctx); err != nil {
		return s, err
	}
	return s, l.checkLoopback(port)
}

func (s *server) url() string { return fmt.Sprint("http://127.0.0.1:", s.port) }

func (s *server) awaitReady(ctx context.Context) error {
	start := time.Now()
	for !s.ready(ctx) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Looking at a twentieth of the time so far wastes little of either.
		if s.child.ExitsWithin(min(max(time.Since(start)/20, 2*time.Millisecond), 500*time.Millisecond)) {
			s.startStatus = s.child.Status()
			return died(ctx, tuner.NoStart, "the server", s.child, " before it was ready")
		}
	}
	s.log.notef("ready after %s", time.Since(start).Round(time.Millisecond))
	return nil
}

// direct ignores any proxy of the environment. SGLang's health check generates
// a token, which takes a while at first.
var direct = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (s *server) ready(ctx context.Context) bool {
	if s.ReadyPath != "" {
		return s.get(ctx, s.ReadyPath) == http.StatusOK
	}
	status := s.get(ctx, "/health")
	if absent := []int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}; slices.Contains(absent, status) {
		// A server that has neither page is as ready as it will say.
		status = s.get(ctx, "/v1/models")
		return status/100 == 2 || status/100 == 4 || slices.Contains(absent, status)
	}
	return status/100 == 2
}

// get returns the status of a page, or 0.
func (s *server) get(ctx context.Context, page string) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url()+page, nil)
	if err != nil {
		return 0
	}
	response, err := direct.Do(request)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

func (s *server) target(st step) loadgen.Server {
	return loadgen.Server{URL: s.url(), Model: st.setup.ServedModel, APIKey: s.apiKey(st.setup), Stall: s.Timeouts.Stall, Timeout: s.Timeouts.Measure}
}

// rateWarmup is the warm-up of a point that has a rate and no concurrency.
const rateWarmup = 8

// maxTakes is how often a point is measured before a server that keeps compiling fails it.
const maxTakes = 3

func (s *server) measure(ctx context.Context, st step) (tuner.Metrics, error) {
	set := s.datasets[s.datasetPath(st)]
	if set.err != nil {
		return nil, faultf(tuner.BadResult, "%v", set.err)
	}
	cfg := loadgen.Config{
		Server: s.target(st), Workload: st.setup.Workload, Dataset: set.Dataset,
		Concurrency: st.point.Conc, Rate: st.point.Rate, Seed: s.Job.Seed, Limits: s.Job.Limits, Warmup: st.point.Conc,
	}
	cfg.Shortened = cfg.Workload.Requests > 0 && cfg.Workload.Requests == s.Requests[st.point.ID()]
	if cfg.Warmup == 0 {
		cfg.Warmup = rateWarmup
	}
	for ; cfg.Retake < maxTakes; cfg.Retake++ {
		result, compiled, err := s.take(ctx, cfg)
		if err != nil {
			return nil, err
		}
		if !compiled {
			s.warn(result.Warnings...)
			return result.Metrics(st.point.GPUs()), nil
		}
		s.warn(fmt.Sprintf("the server compiled a kernel during %s, so the point was measured again", st.point.ID()))
		cfg.Warmup = 0
	}
	return nil, faultf(tuner.BadResult, "the server logged a compilation in each of %d takes of the point, so none timed its steady state", maxTakes)
}

// take measures once, and reports whether the server compiled a kernel after the warm-up.
func (s *server) take(ctx context.Context, cfg loadgen.Config) (result loadgen.Result, compiled bool, err error) {
	cfg.Warmed = func() {
		s.log.startTiming(s.Compilations, timingStarts)
		s.log.notef(timingStarts)
	}
	err = s.whileAlive(ctx, func(ctx context.Context) (troubled bool, err error) {
		result, err = loadgen.Run(ctx, cfg)
		return result.Failed > 0, err
	})
	if err == nil {
		compiled, err = s.log.endTiming(ctx)
	}
	return result, compiled, err
}

func (s *server) evaluate(ctx context.Context, st step) error {
	return s.whileAlive(ctx, func(ctx context.Context) (troubled bool, err error) {
		s.log.notef("asking for greedy outputs")
		s.result.Outputs, err = loadgen.Greedy(ctx, s.target(st), st.setup.Workload.API)
		if err != nil {
			return false, err
		}
		return false, script{s.launch, s.port}.evaluate(ctx, st)
	})
}

// dyingTime is how long a server may take to exit after its requests have
// begun to fail.
const dyingTime = 500 * time.Millisecond

// whileAlive does some work on the server. Unless the server comes through
// it, the work counts for nothing, however well it went.
func (s *server) whileAlive(ctx context.Context, work func(context.Context) (troubled bool, err error)) error {
	alive, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.child.Done():
			cancel()
		case <-alive.Done():
		}
	}()
	troubled, err := work(alive)
	var wait time.Duration
	if troubled || err != nil {
		wait = dyingTime
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.child.ExitsWithin(wait):
		return died(ctx, tuner.Crashed, "the server", s.child, " under load")
	case errors.Is(err, loadgen.ErrHung):
		return faultf(tuner.TimedOut, "%v (runner.timeouts.stall)", err)
	case errors.Is(err, loadgen.ErrUnreachable):
		return faultf(tuner.Crashed, "%v", err)
	case errors.Is(err, loadgen.ErrRefused) || input.IsError(err):
		return faultf(tuner.BadResult, "%v", err)
	case err == nil && troubled && !s.ready(ctx): // its engine is dead behind a living front end
		return faultf(tuner.Crashed, "requests failed, and the server no longer passes its health check")
	}
	return err
}
