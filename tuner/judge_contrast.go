package tuner

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
)

const (
	// assumedWeight is the degrees of freedom that assumed noise counts for,
	// and recalledWeight the most that remembered noise does.
	assumedWeight  = 3
	recalledWeight = 10
	// doubtLevel is how unlikely the rounds must be under assumed or
	// remembered noise for that noise to be dropped. It is generous, since
	// keeping a calm that has passed is what makes false claims.
	doubtLevel = 0.2
	// strictLevel is how unlikely they must be under the plain model for a
	// round to be called wild, or the arms to be said to drift together.
	strictLevel = 0.002
	// calmLevel is how unlikely the rounds' calm must be under assumed noise
	// for the assumption to be lowered.
	calmLevel = 0.01
	// tameRounds is the fewest rounds of which one can be set aside as wild.
	tameRounds = 5
	// leastVariance keeps identical readings from proving more than 0.05% could.
	leastVariance = 0.0005 * 0.0005
)

// axis is the scale on which a metric is judged: its logarithm, turned so that
// more is better. The error rate, which is often zero, is only turned.
type axis policies.Metric

func (a axis) of(value float64) float64 {
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return -value
	case m.HigherIsBetter():
		return math.Log(value)
	default:
		return -math.Log(value)
	}
}

// step returns the distance along the axis of a relative gain. A loss of
// everything is infinitely far.
func (a axis) step(gain policies.Fraction) float64 {
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return float64(gain)
	case m.HigherIsBetter():
		return math.Log1p(max(float64(gain), -1))
	default:
		return -math.Log1p(max(-float64(gain), -1))
	}
}

// gain undoes step. The result is finite, so that it can be stored as JSON.
func (a axis) gain(step float64) policies.Fraction {
	step = min(max(step, -50), 50)
	switch m := policies.Metric(a); {
	case m == policies.ErrorRate:
		return policies.Fraction(step)
	case m.HigherIsBetter():
		return policies.Fraction(math.Expm1(step))
	default:
		return policies.Fraction(0 - math.Expm1(-step))
	}
}

// usualNoise is the standard deviation between launches at one point that is
// assumed until the rounds or the memory say otherwise. The figures for
// throughput and TTFT are those of InferenceX's nightly runs, rounded.
func (a axis) usualNoise() float64 {
	statistic, latency, ok := policies.Metric(a).Latency()
	switch {
	case policies.Metric(a) == policies.ErrorRate:
		return 0.002
	case latency == policies.TTFT:
		return 0.10
	case policies.Metric(a) == policies.Goodput, ok && statistic != policies.Mean && statistic != policies.Median:
		return 0.03
	default:
		return 0.01
	}
}

// variance is an estimate of one launch's variance, and the degrees of freedom
// behind it.
type variance struct{ value, df float64 }

func varianceOf(xs []float64) variance {
	if len(xs) < 2 {
		return variance{}
	}
	return variance{stat.Variance(xs, nil), float64(len(xs) - 1)}
}

func (v variance) pool(w variance) variance {
	if w.df == 0 {
		return v
	}
	return variance{(v.value*v.df + w.value*w.df) / (v.df + w.df), v.df + w.df}
}

// exceeds is an F test: chance would put v this far above w less often than level.
func (v variance) exceeds(w variance, level float64) bool {
	ratio := v.value / max(w.value, leastVariance)
	return v.df > 0 && w.df > 0 && ratio > 1 && distuv.F{D1: v.df, D2: w.df}.Survival(ratio) < level
}

// withAssumed pools v with assumed noise, which never counts as more than v
// leaves plausible. Otherwise a steady harness would pay for the TTFT of others.
func (v variance) withAssumed(assumed variance) variance {
	if v.df > 0 {
		lowest := memoised(&chiSquares, v.df, func() float64 { return distuv.ChiSquared{K: v.df}.Quantile(calmLevel) })
		assumed.value = min(assumed.value, max(v.value, leastVariance)*v.df/lowest)
	}
	return v.pool(assumed)
}

// There are few distinct quantiles, and inverting their distributions would be
// most of a judgement's time.
var chiSquares, criticalValues sync.Map

func memoised[K comparable](known *sync.Map, key K, compute func() float64) float64 {
	value, ok := known.Load(key)
	if !ok {
		value = compute()
		known.Store(key, value)
	}
	return value.(float64)
}

// series is one figure of both arms, on its axis, round by round.
type series struct{ control, candidate []float64 }

func (s *series) add(control, candidate float64) {
	s.control, s.candidate = append(s.control, control), append(s.candidate, candidate)
}

func (s series) differences() []float64 {
	d := make([]float64, len(s.control))
	for i := range d {
		d[i] = s.candidate[i] - s.control[i]
	}
	return d
}

// noise estimates the variance from each arm separately, which has twice the
// degrees of freedom of the differences. Where the arms clearly move together,
// as when each round gets another node, only the differences say what is left.
func (s series) noise() variance {
	arms := varianceOf(s.control).pool(varianceOf(s.candidate))
	apart := varianceOf(s.differences())
	apart.value /= 2
	together := variance{2*arms.value - apart.value, apart.df}
	if together.exceeds(apart, strictLevel) {
		return apart
	}
	return arms
}

// tame sets aside rounds that are wildly unlike the rest: one from five rounds
// on, and one more in every further ten. More than that is no accident. The
// rest count as having a variance of at least leastNoise.
func (s series) tame(leastNoise float64) series {
	for range (len(s.control) + tameRounds) / (2 * tameRounds) {
		d := s.differences()
		mean, worst := stat.Mean(d, nil), 0
		for i := range d {
			if math.Abs(d[i]-mean) > math.Abs(d[worst]-mean) {
				worst = i
			}
		}
		rest := series{slices.Delete(slices.Clone(s.control), worst, worst+1), slices.Delete(slices.Clone(s.candidate), worst, worst+1)}
		others := rest.noise()
		others.value = max(others.value, leastNoise)
		n, gap := float64(len(d)), d[worst]-mean
		if !(variance{gap * gap * n / (n - 1) / 2, 1}).exceeds(others, strictLevel/n) {
			break
		}
		s = rest
	}
	return s
}

// contrast is the mean step from control to candidate, with its uncertainty.
type contrast struct {
	mean   float64
	rounds int
	noise  variance
	wild   int         // rounds set aside
	memory memoryState // what became of the remembered noise
}

// contrast weighs the rounds' own noise together with remembered noise, if the
// rounds agree with it, or else with assumed noise, unless they exceed that too.
func (s series) contrast(assumed variance, past recollection) contrast {
	kept := s.tame(assumed.value)
	c := contrast{mean: stat.Mean(kept.differences(), nil), rounds: len(kept.control), noise: kept.noise(), memory: past.check(kept)}
	c.wild = len(s.control) - c.rounds
	switch {
	case c.memory == memoryUsed:
		c.noise = c.noise.pool(past.noise)
	case !c.noise.exceeds(assumed, doubtLevel):
		c.noise = c.noise.withAssumed(assumed)
	}
	return c
}

func (c contrast) stdErr() float64 {
	return math.Sqrt(2 * max(c.noise.value, leastVariance) / float64(c.rounds))
}

// at returns the mean moved by some standard errors.
func (c contrast) at(stdErrs float64) float64 { return c.mean + stdErrs*c.stdErr() }

// reach is how many standard errors the true step may lie from the mean on one
// side, at a risk of being wrong.
func (c contrast) reach(risk float64) float64 {
	return memoised(&criticalValues, [2]float64{c.noise.df, risk}, func() float64 {
		return -distuv.StudentsT{Sigma: 1, Nu: c.noise.df}.Quantile(risk)
	})
}

// above reports whether the true step is shown to exceed x, at a risk of
// being wrong. One round shows nothing.
func (c contrast) above(x, risk float64) bool {
	return c.rounds > 1 && c.at(-c.reach(risk)) > x
}

// below is above's mirror image.
func (c contrast) below(x, risk float64) bool {
	c.mean = -c.mean
	return c.above(-x, risk)
}

// after returns the contrast as it would be if more rounds bore it out.
func (c contrast) after(more int) contrast {
	c.rounds += more
	c.noise.df += 2 * float64(more)
	return c
}

// estimate states the contrast with the bounds that above and below test.
func (c contrast) estimate(a axis, risk float64) *Estimate {
	e := &Estimate{Value: a.gain(c.mean)}
	if c.rounds > 1 {
		t := c.reach(risk)
		e.Low, e.High = new(a.gain(c.at(-t))), new(a.gain(c.at(t)))
	}
	return e
}

// middle returns the median of xs, which must not be empty.
func middle(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[(len(xs)-1)/2] + sorted[len(xs)/2]) / 2
}
