package loadgen

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
	"nightjar/tuner"
)

// count fills in what is true of a result however the load ended.
func (l *load) count(r *Result) {
	t := l.tally
	r.Completed, r.Failed = len(t.samples), l.total-len(t.samples)
	r.OutputTokens = t.output
	r.CachedTokens = t.cached
	r.PeakRequests = t.peak
	r.BlankTokens = t.unseen
	r.TextBytes = t.size
	r.Limited, r.Errors = len(t.limits) > 0, t.errors
	if cut := r.Failed - t.failed; cut > 0 {
		r.Errors["the run was cut short"] = cut
	}
	for _, s := range t.samples {
		r.InputTokens += s.input
	}
}

// measure adds the timings of a load that ran to its end.
func (l *load) measure(r *Result) {
	t := l.tally
	t.settle()
	for _, s := range t.samples {
		if r.Limited && t.good(s) {
			r.Good++
		}
	}
	r.Duration = l.duration
	r.PeakOutput = int(math.Round(slices.Max(t.perSecond)))
	r.Latency = map[policies.Latency]Summary{policies.ITL: t.gaps.summary()}
	for _, latency := range []policies.Latency{policies.TTFT, policies.TPOT, policies.E2EL} {
		samples := t.samples
		if latency == policies.TTFT && l.cfg.Shortened {
			samples = thinBurst(samples, l.cfg.Concurrency)
		}
		var values []float64
		for _, s := range samples {
			if d, ok := s.latency(latency); ok {
				values = append(values, float64(d))
			}
		}
		r.Latency[latency] = summarise(values)
	}
	r.Warnings = l.warnings(r)
}

// thinBurst gives a short run's opening burst, in which requests queue behind each other, the weight that
// it has in a full one. It keeps the burst's slowest request, and others evenly spread over its times.
func thinBurst(samples []sample, slots int) []sample {
	if len(samples) <= slots {
		return samples
	}
	bySend := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a.sent, b.sent) })
	burst, kept := bySend[:slots], bySend[slots:]
	slices.SortFunc(burst, func(a, b sample) int { return cmp.Compare(b.ttft, a.ttft) })
	n := min(max(len(kept)/(tuner.RequestsPerSlot-1), 1), slots)
	for i := range n {
		kept = append(kept, burst[i*slots/n])
	}
	return kept
}

func (l *load) warnings(r *Result) (warnings []string) {
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	t, w := l.tally, l.cfg.Workload
	if t.failed > 0 {
		warn(true, "%d of %d requests failed, most often because %s", t.failed, l.total, t.commonestError())
	}
	warn(t.uncounted > 0, "the server reports no token counts, so each chunk was counted as one token; if chunks hold several, throughput is too low and TPOT too high")
	warn(t.short > 0, "%d of %d outputs were shorter than asked for; the server does not honour ignore_eos, or its context is too small", t.short, r.Completed)
	warn(t.long > 0, "%d of %d outputs were longer than asked for; the server does not honour max_tokens", t.long, r.Completed)
	warn(w.Dataset == "" && t.offLength > r.InputTokens/100,
		"prompts missed their length by %.1f tokens on average; isl may be shorter than the chat template", float64(t.offLength)/float64(r.Completed))
	// A chat template and a chance first word are cached in any run.
	const template = 64
	warn(w.Dataset == "" && r.CachedTokens > r.Completed*(w.SharedPrefix+template)+r.InputTokens/10,
		"the server had %d of %d input tokens in its cache; it has seen these prompts before, so use another seed", r.CachedTokens, r.InputTokens)
	warn(w.Dataset != "" && l.session.takesNoSalt(),
		"the server takes no cache salt, so four random words went before each prompt to keep repeats out of its prefix cache")
	warn(t.blank > 0, "%d of %d answers had every token but no text, as special tokens have none", t.blank, r.Completed)
	saturated := l.strain.warning(r.Duration, r.Latency[policies.TTFT][policies.Mean], r.Latency[policies.ITL][policies.Mean])
	warn(saturated != "", "%s", saturated)
	return warnings
}

func summarise(values []float64) Summary {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	mean, deviation := stat.PopMeanStdDev(values, nil)
	if len(values) == 1 {
		deviation = 0
	}
	return summaryOf(len(values), mean, deviation, func(rank int) float64 { return values[rank] })
}

// summaryOf interpolates between ranks as numpy.percentile does, which none of
// gonum's quantiles matches.
func summaryOf(count int, mean, deviation float64, sorted func(rank int) float64) Summary {
	s := Summary{policies.Mean: time.Duration(mean), stdDev: time.Duration(deviation)}
	for _, p := range percentiles {
		whole, part := math.Modf(p.rank * float64(count-1))
		low, high := sorted(int(whole)), sorted(min(int(whole)+1, count-1))
		s[p.name] = time.Duration(math.Round(low + part*(high-low)))
	}
	return s
}

// histogram holds the gaps between chunks, of which a run can have hundreds
// of millions, in a fixed space. Its percentiles are within 0.05%.
type histogram struct {
	buckets      []int // by the leading bits of the gap as a float32
	count        int
	sum, squares float64
}

// droppedBits leaves ten bits of a float32's mantissa.
const droppedBits = 13

func (h *histogram) add(d time.Duration, weight int) {
	if h.buckets == nil {
		h.buckets = make([]int, math.Float32bits(math.MaxInt64)>>droppedBits+1)
	}
	h.buckets[math.Float32bits(float32(max(d, 0)))>>droppedBits] += weight
	h.count += weight
	h.sum += float64(weight) * float64(d)
	h.squares += float64(weight) * float64(d) * float64(d)
}

func (h *histogram) summary() Summary {
	if h.count == 0 {
		return nil
	}
	mean := h.sum / float64(h.count)
	deviation := math.Sqrt(max(h.squares/float64(h.count)-mean*mean, 0))
	return summaryOf(h.count, mean, deviation, func(rank int) float64 {
		bucket := 0
		for rank >= h.buckets[bucket] {
			rank -= h.buckets[bucket]
			bucket++
		}
		return float64(math.Float32frombits(uint32(bucket)<<droppedBits | 1<<(droppedBits-1)))
	})
}
