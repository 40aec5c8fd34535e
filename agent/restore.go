package agent

import (
	"context"
	"fmt"
	"slices"
)

// restore gives the GPUs back once neither a night nor a job needs them.
func (a *Agent) restore(ctx context.Context) error {
	if slices.ContainsFunc(a.tasks, (*task).running) {
		a.restored = false
		return nil
	}
	if a.restored {
		return nil
	}
	if _, night, err := a.tonight(); night != nil || err != nil {
		return err
	}
	return a.giveBack(ctx)
}

// giveBack asks only once: the runner itself keeps at a restore that fails.
// A stop, such as follows the night of a run, does not cut it short.
func (a *Agent) giveBack(ctx context.Context) error {
	if a.restored = true; a.p.Restore == nil {
		return nil
	}
	if err := a.p.Restore(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("giving the GPUs back: %w", err)
	}
	return nil
}
