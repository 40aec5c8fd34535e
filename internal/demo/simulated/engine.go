package simulated

import (
	"context"
	"slices"
	"sync"
	"time"
)

// job is one request as the engine sees it.
type job struct {
	ctx     context.Context
	arrived time.Time
	prefill int           // prompt tokens still to be read
	decode  int           // output tokens still to be written
	tokens  chan struct{} // has room for them all, so a slow reader stalls nobody
}

// engine batches continuously: each step writes one token for every running
// request, and spends what is left of the batch on prompts. Its goroutine
// lives only while there is work.
type engine struct {
	options Options

	mu      sync.Mutex
	queue   []*job
	running bool
}

func (e *engine) submit(j *job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue = append(e.queue, j)
	if !e.running {
		e.running = true
		go e.run()
	}
}

// run keeps its own clock and sleeps until it is right, so a late wake-up on a
// busy machine does not add up from step to step.
func (e *engine) run() {
	var active []*job
	var clock time.Time
	for {
		if active, clock = e.admit(active, clock); len(active) == 0 {
			return
		}
		tokens, writing := e.plan(active)
		clock = clock.Add(e.options.stepTime(tokens))
		time.Sleep(time.Until(clock))
		for _, j := range writing {
			j.decode--
			j.tokens <- struct{}{}
		}
	}
}

// admit frees the slots of ended jobs, and fills them with jobs that have
// arrived by the clock. An idle engine's clock skips to the next arrival.
func (e *engine) admit(active []*job, clock time.Time) ([]*job, time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	active = slices.DeleteFunc(active, func(j *job) bool { return j.decode == 0 || j.ctx.Err() != nil })
	if len(active) == 0 && len(e.queue) > 0 && e.queue[0].arrived.After(clock) {
		clock = e.queue[0].arrived
	}
	for len(active) < e.options.slots() && len(e.queue) > 0 && !e.queue[0].arrived.After(clock) {
		active, e.queue = append(active, e.queue[0]), e.queue[1:]
	}
	e.running = len(active) > 0
	return active, clock
}

// plan returns the size of the next step, and the jobs that get a token from it.
func (e *engine) plan(active []*job) (tokens int, writing []*job) {
	for _, j := range active {
		if j.prefill == 0 {
			writing = append(writing, j)
		}
	}
	tokens = len(writing)
	for _, j := range active {
		if read := min(j.prefill, e.options.batch()-tokens); read > 0 {
			tokens += read
			if j.prefill -= read; j.prefill == 0 {
				writing = append(writing, j)
			}
		}
	}
	return tokens, writing
}
