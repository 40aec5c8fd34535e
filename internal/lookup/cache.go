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

	"golang.org/x/sync/singleflight"
)

// Cache remembers answers by key. It is safe for concurrent use.
type Cache[V any] struct {
	Fresh time.Duration // how long an answer stands
	Pause time.Duration // how long a failure stands, unless the server asked for longer

	calls   singleflight.Group
	mu      sync.Mutex
	entries map[string]entry[V]
}

type entry[V any] struct {
	value   V
	err     error
	expires time.Time
}

// Get returns what is remembered for key at the time now, or else calls ask.
// A call that its own context ended is not remembered.
func (c *Cache[V]) Get(ctx context.Context, key string, now time.Time, ask func() (V, error)) (V, error) {
	found, _, _ := c.calls.Do(key, func() (any, error) {
		c.mu.Lock()
		maps.DeleteFunc(c.entries, func(_ string, e entry[V]) bool { return !now.Before(e.expires) })
		e, ok := c.entries[key]
		c.mu.Unlock()
		if ok {
			return e, nil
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
		return e, nil
	})
	e := found.(entry[V])
	return e.value, e.err
}

// Pause returns how long to leave a service alone after err.
func Pause(err error, least time.Duration) time.Duration {
	if busy, ok := errors.AsType[*BusyError](err); ok {
		return max(least, busy.Wait)
	}
	return least
}
