package worker

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// shortestSlice is under the least time for which Slurm's gang scheduling stops a job.
const shortestSlice = 4 * time.Second

// watchPauses returns a function that ends the watch, and reports whether this process was stopped meanwhile.
// A scheduler may freeze its jobs without a signal, which shows only as a gap in time.
func watchPauses(scheduled bool) (paused func() bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	ended, longest := make(chan struct{}), make(chan time.Duration)
	go func() {
		var gap time.Duration
		for last, watching := time.Now(), true; watching; last = time.Now() {
			select {
			case <-ended:
				watching = false
			case <-time.After(shortestSlice / 8):
			}
			gap = max(gap, time.Since(last))
		}
		longest <- gap
	}()
	return func() bool {
		close(ended)
		gap := <-longest
		signal.Stop(continued)
		return len(continued) > 0 || scheduled && gap >= shortestSlice
	}
}
