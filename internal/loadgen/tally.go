package loadgen

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"nightjar/policies"
)

// maxReasons bounds the distinct reasons for failure that a result lists.
const maxReasons = 10

// sample is one completed request.
type sample struct {
	ttft, e2el    time.Duration
	input, output int
	chunks        int
	sent          instant
	untimed       bool // whether no chunk showed when its tokens came
	skimmed       bool // if so, e2el runs to the end of the stream until the tally is settled
}

// latency returns one of the request's timings, and whether it has it. A
// request's ITL is the mean gap between its chunks.
func (s sample) latency(l policies.Latency) (time.Duration, bool) {
	steps := s.output - 1
	switch l {
	case policies.TTFT:
		return s.ttft, true
	case policies.E2EL:
		return s.e2el, true
	case policies.ITL:
		steps = s.chunks - 1
	case policies.TPOT:
	}
	if steps < 1 || s.untimed {
		return 0, false
	}
	return (s.e2el - s.ttft) / time.Duration(steps), true
}

// tally collects the requests of a load as they end.
type tally struct {
	limits map[policies.Latency]time.Duration

	mu        sync.Mutex
	samples   []sample
	gaps      histogram
	perSecond []float64 // output tokens in each second of the load
	errors    map[string]int
	broken    bool // whether a connection broke

	trailers            time.Duration // from last token to end of stream, over the requests that were not skimmed
	begun, failed, peak int
	asked               int // output tokens that the begun requests ask for
	chunks, output      int // of the completed requests
	size                int // bytes of their output
	cached              int
	short, long         int // completed requests with fewer tokens than asked, and with many more
	uncounted           int // and with no count
	blank               int // and with no text
	unseen              int // the output tokens of those
	offLength           int // input tokens by which prompts missed their lengths
}

// newTally applies to each request the limit of each latency. Where several
// statistics of one latency have limits, the loosest is the one meant for the tail.
func newTally(limits map[policies.Metric]time.Duration) *tally {
	t := &tally{limits: map[policies.Latency]time.Duration{}, errors: map[string]int{}}
	for metric, limit := range limits {
		if latency, ok := latencyOf(metric); ok {
			t.limits[latency] = max(t.limits[latency], limit)
		}
	}
	return t
}

func (t *tally) begin(o order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begun++
	t.asked += o.osl
	t.peak = max(t.peak, t.begun-t.failed-len(t.samples))
}

func (t *tally) fail(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed++
	t.broken = t.broken || reason == string(errBroken) || reason == string(errUnfinished)
	if t.errors[reason] == 0 && len(t.errors) >= maxReasons {
		reason = "other reasons"
	}
	t.errors[reason]++
}

func (t *tally) complete(o order, s *stream, start instant) {
	done := sample{ttft: s.outputs[0] - s.sent, e2el: s.last() - s.sent, input: o.isl, output: s.tokens(), chunks: len(s.outputs)}
	done.sent = s.sent
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.usage != nil {
		done.input = cmp.Or(max(s.usage.Input, 0), o.isl)
		t.cached += max(s.usage.Details.Cached, 0)
	}
	switch {
	case !s.counted():
		t.uncounted++
	case done.output < o.osl:
		t.short++
	case done.output > o.osl+max(o.osl/10, 1):
		t.long++
	}
	if s.blank {
		t.blank++
		t.unseen += done.output
		done.untimed = done.chunks == 1
	}
	t.offLength += max(done.input-o.isl, o.isl-done.input)
	t.chunks += done.chunks
	t.output += done.output
	t.size += s.size
	if done.skimmed = o.weight == 0; done.skimmed {
		done.e2el = s.end - s.sent
	} else {
		t.trailers += s.end - s.last()
	}
	t.samples = append(t.samples, done)
	t.addChunks(done, s, o.weight, start)
}

func (t *tally) addChunks(done sample, s *stream, weight int, start instant) {
	tokensPerChunk := float64(done.output) / float64(done.chunks)
	for i, at := range s.outputs {
		if done.skimmed {
			at = s.outputs[0] + (done.e2el-done.ttft)/time.Duration(done.chunks)*time.Duration(i)
		} else if i > 0 {
			t.gaps.add(at-s.outputs[i-1], weight)
		}
		second := int((at - start) / time.Second)
		for len(t.perSecond) <= second {
			t.perSecond = append(t.perSecond, 0)
		}
		t.perSecond[second] += tokensPerChunk
	}
}

// settle moves the end of each skimmed request back to its last token, by as
// long as the others took to send their usage and [DONE].
func (t *tally) settle() {
	watched := 0
	for _, s := range t.samples {
		if !s.skimmed {
			watched++
		}
	}
	for i, s := range t.samples {
		if s.skimmed && watched > 0 {
			t.samples[i].e2el = max(s.e2el-t.trailers/time.Duration(watched), s.ttft)
		}
	}
}

// counts returns how many requests have ended, and how many are in flight.
func (t *tally) counts() (ended, waiting int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ended = t.failed + len(t.samples)
	return ended, t.begun - ended
}

// progress also returns the share of the work that is done. That goes by
// chunks, since the requests of a wave all end together.
func (t *tally) progress(total, chunks int) (Progress, float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := Progress{Done: t.failed + len(t.samples), Failed: t.failed, Total: total}
	if t.begun == 0 {
		return p, 0
	}
	each := float64(t.asked) / float64(t.begun)
	if len(t.samples) > 0 {
		each = float64(t.chunks) / float64(len(t.samples))
	}
	done := max(float64(chunks)/each, float64(p.Done))
	return p, min(done, float64(t.begun)) / float64(total)
}

func (t *tally) commonestError() string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(t.errors)), func(a, b string) int { return t.errors[a] - t.errors[b] })
}

// good reports whether a request kept every limit.
func (t *tally) good(s sample) bool {
	for latency, limit := range t.limits {
		if d, ok := s.latency(latency); ok && d > limit {
			return false
		}
	}
	return true
}
