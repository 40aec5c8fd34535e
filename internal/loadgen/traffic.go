package loadgen

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
)

// phase is one part of a run. No two phases or points share a prompt.
type phase string

const (
	warmingUp phase = "warm-up"
	measuring phase = "measurement"
)

// dice gives each use of chance a stream of its own, so that what is sent
// does not depend on the order in which requests finish.
type dice string

func diceFor(c Config, p phase) dice {
	w := c.Workload
	return dice(fmt.Sprintln(c.Seed, p, w.Dataset, w.ISL, w.OSL, w.Shape(), c.Concurrency, c.Rate))
}

func (d dice) roll(use string, index int) *rand.Rand {
	sum := sha256.Sum256(fmt.Appendln(nil, d, use, index))
	return rand.New(rand.NewPCG(binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])))
}

// fresh returns dice for what a prefix cache could remember. They differ with
// each take of a measurement, while its lengths, order and times stay the same.
func (d dice) fresh(retake int) dice {
	if retake == 0 {
		return d
	}
	return dice(fmt.Sprintln(d, "retake", retake))
}

// traffic makes the requests of a phase. Each is made when it is needed, so
// that long prompts do not fill the memory.
type traffic func(d dice, total int) func(index int) request

func syntheticTraffic(ctx context.Context, s *session, cfg Config) (traffic, error) {
	w := cfg.Workload
	v, err := learnVocabulary(ctx, s)
	return func(d dice, total int) func(int) request {
		isl := w.lengths(d.roll("isl", 0), total, w.ISL, w.ISLSpread, w.SharedPrefix+1, w.MaxISL)
		osl := w.lengths(d.roll("osl", 0), total, w.OSL, w.OSLSpread, 1, w.MaxOSL)
		d = d.fresh(cfg.Retake)
		return func(i int) request {
			group := d.roll("prefix", i%max(w.Prefixes, 1))
			return request{prompt: v.prompt(s, isl[i], w.SharedPrefix, group, d.roll("prompt", i)), isl: isl[i], osl: osl[i]}
		}
	}, err
}

// datasetTraffic sends records as they are, in a shuffled order, and starts
// over if they run out. Each pass has a cache salt of its own: records share
// prefixes with each other, as they did in life, but never with an earlier
// sending of themselves. If the server takes no salt, it opens the prompt instead.
func datasetTraffic(ctx context.Context, s *session, cfg Config, set Dataset) (traffic, error) {
	w, blockSize := cfg.Workload, set.blockSize()
	_, err := s.probe(ctx, request{prompt: s.prompt(words[0]), salt: "probe"})
	var v vocabulary
	if err == nil && set.HasTrace() {
		v, err = learnVocabulary(ctx, s)
	}
	return func(d dice, total int) func(int) request {
		order := d.roll("order", 0).Perm(len(set.records))
		osl := w.lengths(d.roll("osl", 0), total, w.OSL, w.OSLSpread, 1, w.MaxOSL)
		d = d.fresh(cfg.Retake)
		return func(i int) (r request) {
			pass := d.roll("salt", i/len(order))
			salt := fmt.Sprintf("%016x", pass.Uint64())
			switch next := set.records[order[i%len(order)]]; {
			case next.isl > 0:
				r = v.traced(s, next, blockSize, dice(salt), d.roll("prompt", i))
			case s.takesNoSalt():
				r = next.request(s, saltWords(pass))
			default:
				r = next.request(s, "")
				r.salt = salt
			}
			if w.OSL > 0 {
				r.osl = osl[i]
			}
			r.osl = min(r.osl, cmp.Or(w.MaxOSL, maxLength))
			return r
		}
	}, err
}

// saltWords is a salt that costs the same few tokens whatever is drawn.
func saltWords(rng *rand.Rand) string {
	salt := make([]string, 4)
	for i := range salt {
		salt[i] = words[rng.IntN(len(words))]
	}
	return strings.Join(salt, " ")
}

// lengths returns evenly spaced quantiles of the distribution, shuffled. Every
// seed then asks for the same amount of work, which random draws would not.
func (w Workload) lengths(rng *rand.Rand, total, mean int, spread policies.Fraction, least, most int) []int {
	lengths := make([]int, total)
	for i := range lengths {
		factor := w.distribution().quantile((float64(i)+0.5)/float64(total), float64(spread))
		lengths[i] = min(max(int(math.Round(factor*float64(mean))), least), cmp.Or(most, maxLength))
	}
	rng.Shuffle(total, func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	return lengths
}

// quantile is that of the distribution with a mean of 1.
func (d Distribution) quantile(p, spread float64) float64 {
	switch d {
	case Normal:
		return 1 + spread*distuv.UnitNormal.Quantile(p)
	case LogNormal:
		variance := math.Log1p(spread * spread)
		return math.Exp(math.Sqrt(variance)*distuv.UnitNormal.Quantile(p) - variance/2)
	default:
		return 1 + spread*(2*p-1)
	}
}

// arrivals returns when each request is due. As in vllm bench serve, the gaps
// are exponential and then scaled so that every seed offers exactly the rate.
func arrivals(rng *rand.Rand, total int, rate float64) []time.Duration {
	sums := make([]float64, total)
	sum := 0.0
	for i := range sums {
		sum += rng.ExpFloat64()
		sums[i] = sum
	}
	due := make([]time.Duration, total)
	for i := range due {
		due[i] = time.Duration(sums[i] / sum * float64(total) / rate * float64(time.Second))
	}
	return due
}
