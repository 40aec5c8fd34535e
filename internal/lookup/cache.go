// Package lookup holds what the clients of outside services share: bounds on a
// reply, retries that obey the server, and a cache of answers and failures, so
// that two hundred recipes ask a question once.
package lookup

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"nightjar/internal/keylock"
)

// Cache remembers answers by key. It is safe for concurrent use.
type Cache[V any] struct {
	Fresh time.Duration // how long an answer stands
	Pause time.Duration // how long a failure stands, unless the server asked for longer

	asking  keylock.Table
	mu      sync.Mutex
	entries map[string]entry[V]
}

type entry[V any] struct {
	value   V
	err     error
	expires time.Time
}

// Get returns what is remembered for key at the time now, or else calls ask.
// A call that its own context ended is not remembered, and whoever waited for it asks anew.
func (c *Cache[V]) Get(ctx context.Context, key string, now time.Time, ask func() (V, error)) (V, error) {
	unlock, err := c.asking.Lock(ctx, key)
	if err != nil {
		return *new(V), err
	}
	defer unlock()
	c.mu.Lock()
	maps.DeleteFunc(c.entries, func(_ string, e entry[V]) bool { return !now.Before(e.expires) })
	e, ok := c.entries[key]
	c.mu.Unlock()
	if ok {
		return e.value, e.err
	}
	e.value, e.err = ask()
	e.expires = now.Add(c.Fresh)
	if e.err != nil {
		e.expires = now.Add(Pause(e.err, c.Pause))
	}
	if e.err == nil || ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.entries == nil {
			c.entries = map[string]entry[V]{}
		}
		c.entries[key] = e
	}
	return e.value, e.err
}

// Pause returns how long to leave a service alone after err.
func Pause(err error, least time.Duration) time.Duration {
	if busy, ok := errors.AsType[*BusyError](err); ok {
		return max(least, busy.Wait)
	}
	return least
}
