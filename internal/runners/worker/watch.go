package worker

import (
	"context"
	"strings"

	"nightjar/policies/engines"
)

// The notes between which a watch reads. They go through the pipe that the
// server writes to, so they divide its lines exactly, however late those are read.
const (
	timingStarts = "the timed requests start"
	timingEnds   = "the timed requests have ended"
)

// harnessStarts is what the benchmarks of vLLM, SGLang and InferenceX print after their warm-up.
const harnessStarts = "Starting main benchmark run"

// watch looks for a compilation in the part of a log that was timed.
type watch struct {
	compilations engines.Compilations
	starts       string // the words with which that part begins
	timing       bool
	compiled     bool
	ended        chan bool // gets compiled
}

func (w *watch) read(text string) {
	for line := range strings.Lines(text) {
		switch {
		case strings.Contains(line, w.starts):
			w.timing = true
		case strings.HasSuffix(line, "] "+timingEnds+"\n"):
			w.timing = false
			select {
			case w.ended <- w.compiled:
			default:
			}
		case w.timing && !w.compiled:
			w.compiled = w.compilations.Match(line)
		}
	}
}

// startTiming watches the log from the next line that has some words.
func (l *launchLog) startTiming(compilations engines.Compilations, starts string) {
	l.watch.Store(&watch{compilations: compilations, starts: starts, ended: make(chan bool, 1)})
}

// endTiming reports whether a compilation was logged since startTiming.
func (l *launchLog) endTiming(ctx context.Context) (compiled bool, err error) {
	defer l.watch.Store(nil)
	l.notef(timingEnds)
	select {
	case compiled = <-l.watch.Load().ended:
		return compiled, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}
