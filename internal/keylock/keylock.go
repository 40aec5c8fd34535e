// Package keylock has mutexes by name, so that work on one thing never waits
// for work on another.
package keylock

import (
	"context"
	"sync"
)

// Table is a set of locks. Its zero value is ready, and it keeps only those that are held.
type Table struct {
	held sync.Map // a key → the channel that closes when it is released
}

// Paths locks files and folders by their paths. The whole process shares it,
// since the parts that a reload replaces may still be at work beside the new ones.
var Paths Table

// Lock waits for a key, or for ctx to end.
func (t *Table) Lock(ctx context.Context, key string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		holder, taken := t.held.LoadOrStore(key, released)
		if !taken {
			return func() {
				t.held.Delete(key)
				close(released)
			}, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
