package web

import (
	"context"
	"sync"
	"time"
)

// patience is how long a page waits for an answer that it has never had.
const patience = 30 * time.Millisecond

// background runs work that outlasts a request, until the server closes.
type background struct {
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// beside is a slow answer, worked out beside the pages that show it. Only a reader sets it going.
type beside[T any] struct {
	work   func(context.Context) (T, error)
	maxAge time.Duration

	mu    sync.Mutex
	last  answer[T]
	stale bool
	done  chan struct{} // nil unless the work is under way
}

// answer is the latest that is known.
type answer[T any] struct {
	Value   T
	Err     error
	At      time.Time // zero before the first
	Pending bool      // a newer one is being worked out
}

// get returns at once, and has the answer renewed if it is old.
func (b *beside[T]) get(s *Server) answer[T] {
	b.mu.Lock()
	if b.done == nil && (b.stale || s.now().Sub(b.last.At).Abs() > b.maxAge) {
		b.stale = false
		b.done = make(chan struct{})
		s.background.tasks.Go(func() { b.renew(s) })
	}
	done, first := b.done, b.last.At.IsZero()
	b.mu.Unlock()
	if first {
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.last
	a.Pending = b.done != nil || b.stale
	return a
}

func (b *beside[T]) renew(s *Server) {
	ctx, cancel := context.WithTimeout(s.background.ctx, 10*time.Minute)
	defer cancel()
	value, err := b.work(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = answer[T]{Value: value, Err: err, At: s.now()}
	close(b.done)
	b.done = nil
}

// outdate has the next reader renew the answer.
func (b *beside[T]) outdate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stale = true
}
