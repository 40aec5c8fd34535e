package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// load is one phase under way.
type load struct {
	cfg     Config
	session *session
	phase   phase
	total   int
	request func(index int) request
	due     []time.Duration // when each request arrives; nil in a closed loop

	abort    context.CancelCauseFunc
	start    instant
	duration time.Duration
	pulse    pulse
	strain   strain
	tally    *tally
}

func newLoad(cfg Config, s *session, p phase, total int, request func(int) request) *load {
	return &load{cfg: cfg, session: s, phase: p, total: total, request: request, tally: newTally(cfg.Limits)}
}

// worker sends requests one after another on its own connection.
type worker struct {
	connection
	outputs []instant // reused from stream to stream
}

func (l *load) run(ctx context.Context) error {
	ctx, l.abort = context.WithCancelCause(ctx)
	defer l.abort(nil)
	workers := l.connect(ctx)
	l.start = now()
	stop := l.watch()
	if l.due == nil {
		l.closedLoop(ctx, workers)
	} else {
		l.openLoop(ctx)
	}
	l.duration = now() - l.start
	stop()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case l.tally.broken:
		// The last requests may have broken because the server died.
		if err := l.stillThere(ctx); err != nil {
			return err
		}
	}
	if len(l.tally.samples) == 0 {
		return fmt.Errorf("%w: %s", ErrRefused, l.tally.commonestError())
	}
	// A sound model writes special tokens alone now and then, never as a rule.
	if t := l.tally; 2*t.blank > len(t.samples) {
		t.errors[string(errBlank)] = len(t.samples)
		t.failed += len(t.samples)
		t.samples, t.output = nil, 0
		return fmt.Errorf("%w: %w", ErrRefused, errBlank)
	}
	return nil
}

// stillThere asks the server for anything at all. A dying process can accept a
// connection, so only an answer will do.
func (l *load) stillThere(ctx context.Context) error {
	conn := connection{client: l.session.client}
	defer conn.close()
	_, err := conn.send(ctx, l.session.encode("/v1/models", nil, true), l.session.Stall) //nolint:bodyclose // the connection is closed
	if err = classify(ctx, err, l.session.Stall); err == nil || fatal(ctx, err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, errBroken)
}

// connect opens a closed loop's connections before the clock starts, one at a
// time: a burst overflows a short accept queue, and TCP tries again only after
// a second. Those that it has no time for are left to their first requests.
func (l *load) connect(ctx context.Context) []worker {
	const budget = 2 * time.Second
	if l.due != nil {
		return nil
	}
	workers := make([]worker, min(l.cfg.Concurrency, l.total))
	end, patience := now()+budget, 10*time.Millisecond
	for i := range workers {
		w := &workers[i]
		w.client = l.session.client
		for now() < end {
			if slow, ok := errors.AsType[net.Error](w.dial(ctx, patience)); !ok || !slow.Timeout() {
				break
			}
			patience += patience / 4
		}
	}
	return workers
}

func (l *load) closedLoop(ctx context.Context, workers []worker) {
	var taken atomic.Int64
	taken.Store(int64(len(workers)))
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			w := &workers[first]
			defer w.close()
			for i := first; i < l.total && ctx.Err() == nil; i = int(taken.Add(1)) - 1 {
				o := l.order(i)
				// A skimmed stream used up its connection. A new one is no part of TTFT.
				if err := w.ready(ctx); err != nil {
					l.abort(classify(ctx, err, l.session.Stall))
					return
				}
				l.send(ctx, w, o, now())
			}
		})
	}
	wg.Wait()
}

// openLoop times each request from when it was due, so that a wait for a free
// connection is charged to the server that caused it.
func (l *load) openLoop(ctx context.Context) {
	limit := min(cmp.Or(l.cfg.Concurrency, maxConcurrency), l.total)
	idle := make(chan *worker, limit)
	var wg sync.WaitGroup
	for i, hired := 0, 0; i < l.total; i++ {
		o, due := l.order(i), l.start+l.due[i]
		if !sleepUntil(ctx, due) {
			break
		}
		if hired < limit && len(idle) == 0 {
			hired++
			idle <- &worker{connection: connection{client: l.session.client}}
		}
		if hired < limit {
			l.strain.sent(now() - due)
		}
		w := <-idle
		wg.Go(func() {
			l.send(ctx, w, o, due)
			idle <- w
		})
	}
	wg.Wait()
	close(idle)
	for w := range idle {
		w.close()
	}
}

func sleepUntil(ctx context.Context, at instant) bool {
	timer := time.NewTimer(at - now())
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// order is a request that is ready to go.
type order struct {
	wire     []byte
	isl, osl int
	weight   int // of its gaps; 0 if it is skimmed
}

func (l *load) order(index int) order {
	r := l.request(index)
	weight := l.weight(index, r)
	r.hangUp = weight == 0
	return order{wire: l.session.wire(r), isl: r.isl, osl: r.osl, weight: weight}
}

func (l *load) send(ctx context.Context, w *worker, o order, sent instant) {
	s := stream{sent: sent, asked: o.osl, outputs: w.outputs[:0], pulse: &l.pulse}
	if o.weight == 0 {
		s.maxWait = min(longestBatchWait, l.session.Stall/4)
	}
	wire := o.wire
	o.wire = nil // let it be collected while the stream runs
	l.tally.begin(o)
	err := w.exchange(ctx, wire, &s, l.session.Timeout)
	w.outputs = s.outputs
	if err == nil && l.session.counts && !s.counted() {
		err = errNoUsage
	}
	switch {
	case err == nil:
		l.tally.complete(o, &s, l.start)
	case fatal(ctx, err):
		l.abort(err)
	default:
		l.tally.fail(l.session.explain(err, l.cfg.Workload.Dataset != ""))
	}
}
