package loadgen

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	watchEvery    = 25 * time.Millisecond
	progressEvery = 200 * time.Millisecond
)

// pulse counts chunks of output over all streams. A nil pulse counts nothing.
type pulse struct{ chunks atomic.Int64 }

func (p *pulse) beat() {
	if p != nil {
		p.chunks.Add(1)
	}
}

// watch ends the load if the server falls silent, reports progress, and
// measures the generator's own strain, until stop is called.
func (l *load) watch() (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	before := cpuTime()
	go func() {
		defer close(done)
		timer := time.NewTimer(watchEvery)
		defer timer.Stop()
		var seen int64
		var silence time.Duration
		for reported := l.start; ; {
			asleep := now()
			timer.Reset(watchEvery)
			select {
			case <-quit:
				l.progress()
				return
			case <-timer.C:
			}
			l.strain.woke(now() - asleep - watchEvery)
			// Silence adds up in ticks, so a pause of this process is not the server's.
			silence += watchEvery
			ended, waiting := l.tally.counts()
			if signs := l.pulse.chunks.Load() + int64(ended); signs != seen || waiting == 0 {
				seen, silence = signs, 0
			}
			if silence >= l.session.Stall {
				l.abort(fmt.Errorf("%w: no output for %s while %d requests waited", ErrHung, l.session.Stall, waiting))
			}
			if now()-reported >= progressEvery {
				reported = now()
				l.progress()
			}
		}
	}()
	return func() {
		close(quit)
		<-done
		l.strain.cpu = cpuTime() - before
	}
}

func (l *load) progress() {
	if l.cfg.Progress == nil {
		return
	}
	p, share := l.tally.progress(l.total, int(l.pulse.chunks.Load()))
	p.WarmingUp = l.phase == warmingUp
	elapsed := now() - l.start
	if share > 0.01 {
		p.Left = time.Duration(float64(elapsed) * (1 - share) / share)
	}
	if l.due != nil && p.Done < p.Total {
		p.Left = max(p.Left, l.due[l.total-1]-elapsed)
	}
	l.cfg.Progress(p)
}

// strain is how hard the generator itself was pressed.
type strain struct {
	cpu          time.Duration
	ticks, sends delays // of the watch, and of an open loop; one goroutine adds to each
}

// delays is a weighted mean.
type delays struct{ sum, weight float64 }

func (d *delays) add(delay, weight time.Duration) {
	d.sum += float64(delay) * float64(weight)
	d.weight += float64(weight)
}

func (d delays) mean() time.Duration { return time.Duration(d.sum / max(d.weight, 1)) }

// woke records how late a tick was. One long pause swallows many ticks, so it
// counts for as long as it lasted: what falls due in it waits for half of it.
func (s *strain) woke(late time.Duration) {
	late = max(late, 0)
	s.ticks.add(late, watchEvery)
	s.ticks.add(late/2, late)
}

// sent records how late a request left.
func (s *strain) sent(late time.Duration) { s.sends.add(max(late, 0), 1) }

// warning says so if the generator's delays could be mistaken for the server's:
// if they show beside the TTFT, or would make chunks that came apart be read as one.
func (s *strain) warning(duration, ttft, gap time.Duration) string {
	const (
		remedy    = "; give it idle cores, or lower the load"
		shortest  = 250 * time.Millisecond // to tell strain from one hiccup
		tolerance = 0.02
		// An idle process wakes up to a millisecond late.
		floor   = 3 * time.Millisecond
		ceiling = 0.8
	)
	if duration < shortest {
		return ""
	}
	cores := runtime.GOMAXPROCS(0)
	if busy := s.cpu.Seconds() / duration.Seconds() / float64(cores); busy > ceiling {
		return fmt.Sprintf("the load generator was saturated: it used %.0f%% of its %d cores, so the server may be faster than this%s", 100*busy, cores, remedy)
	}
	harmless := time.Duration(tolerance * float64(ttft))
	if gap > 0 {
		harmless = min(harmless, gap/2)
	}
	if delay := max(s.ticks.mean(), s.sends.mean()); delay > max(floor, harmless) {
		return fmt.Sprintf("the load generator was saturated: it ran %s late on average, so the server may be faster than this%s", delay.Round(100*time.Microsecond), remedy)
	}
	return ""
}

func cpuTime() time.Duration {
	var use syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &use) != nil {
		return 0
	}
	return time.Duration(use.Utime.Nano() + use.Stime.Nano())
}
