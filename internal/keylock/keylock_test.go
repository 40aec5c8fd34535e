package keylock

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
)

func TestAKeyHasOneHolderAndHoldsUpNoOther(t *testing.T) {
	var table Table
	unlock, err := table.Lock(t.Context(), "stuck")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	var group sync.WaitGroup
	count := 0
	for range 100 {
		group.Go(func() {
			if unlock, err := table.Lock(t.Context(), "count"); err == nil {
				defer unlock()
				before := count
				runtime.Gosched()
				count = before + 1
			}
		})
	}
	group.Wait()
	if count != 100 {
		t.Errorf("counted %d of 100", count)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := table.Lock(ended, "stuck"); !errors.Is(err, context.Canceled) {
		t.Errorf("a wait that was given up: %v", err)
	}
}
