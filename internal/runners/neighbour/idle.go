package neighbour

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/process"
	"nightjar/policies"
)

func unknown(err error) error {
	return fmt.Errorf("cannot tell whether the GPUs are free: %w; "+
		"mend the tool, or set runner.gpus.vendor to none if benchmarks use no GPU here", err)
}

// AwaitIdle waits until the set's devices are free. Memory with no process behind it gets the
// longer wait: a driver may take minutes to reclaim that of a server which has exited.
func AwaitIdle(ctx context.Context, set gpu.Set, cfg policies.GPUs) error {
	if len(set.Devices) == 0 {
		return nil
	}
	for start := time.Now(); ; {
		gpus, err := set.Inspect(ctx)
		if err != nil {
			return unknown(err)
		}
		var busy []string
		patience, key := cfg.Reclaim, "reclaim"
		for _, g := range gpus {
			who := g.Busy(cfg.IdleMiB)
			if who == "" || !slices.ContainsFunc(set.Devices, g.Is) {
				continue
			}
			busy = append(busy, who)
			if len(g.Users) > 0 || g.Unread {
				patience, key = cfg.Settle, "settle"
			}
		}
		waited := time.Since(start)
		if len(busy) == 0 {
			return nil
		}
		if waited >= patience {
			return fmt.Errorf("%s after a wait of %s (runner.gpus.%s)", strings.Join(busy, ", "), patience, key)
		}
		if err := process.Pause(ctx, min(retryPause+waited/10, 5*time.Second)); err != nil {
			return err
		}
	}
}
