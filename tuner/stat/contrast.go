package stat

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// AssumedDF is the degrees of freedom that assumed noise counts for,
	// and recalledWeight the most that remembered noise does.
	AssumedDF  = 3
	maxPriorDF = 10
	// rejectLevel is how unlikely the rounds must be under assumed or
	// remembered noise for that noise to be dropped. It is generous, since
	// keeping a calm that has passed is what makes false claims.
	rejectLevel = 0.2
	// StrictLevel is how unlikely they must be under the plain model for a
	// round to be called wild, or the arms to be said to drift together.
	StrictLevel = 0.002
	// capLevel is how unlikely the rounds' calm must be under assumed noise
	// for the assumption to be lowered.
	capLevel = 0.01
	// TrimRounds is the fewest rounds of which one can be set aside as wild.
	TrimRounds = 5
	// minVariance keeps identical readings from proving more than 0.05% could.
	minVariance = 0.0005 * 0.0005
)

// Series is one figure of both arms, on its axis, round by round.
type Series struct{ Control, Candidate []float64 }

func (s *Series) Add(control, candidate float64) {
	s.Control, s.Candidate = append(s.Control, control), append(s.Candidate, candidate)
}

func (s Series) Differences() []float64 {
	d := make([]float64, len(s.Control))
	for i := range d {
		d[i] = s.Candidate[i] - s.Control[i]
	}
	return d
}

// Variance estimates the variance from each arm separately, which has twice the
// degrees of freedom of the differences. Where the arms clearly move together,
// as when each round gets another node, only the differences say what is left.
func (s Series) Variance() Variance {
	arms := VarianceOf(s.Control).Pool(VarianceOf(s.Candidate))
	apart := VarianceOf(s.Differences())
	apart.Value /= 2
	together := Variance{2*arms.Value - apart.Value, apart.DF}
	if together.Exceeds(apart, StrictLevel) {
		return apart
	}
	return arms
}

// TrimOutliers sets aside rounds that are wildly unlike the rest: one from five rounds
// on, and one more in every further ten. More than that is no accident. The
// rest count as having a variance of at least leastNoise.
func (s Series) TrimOutliers(leastNoise float64) Series {
	for range (len(s.Control) + TrimRounds) / (2 * TrimRounds) {
		d := s.Differences()
		mean, worst := Mean(d), 0
		for i := range d {
			if math.Abs(d[i]-mean) > math.Abs(d[worst]-mean) {
				worst = i
			}
		}
		rest := Series{slices.Delete(slices.Clone(s.Control), worst, worst+1), slices.Delete(slices.Clone(s.Candidate), worst, worst+1)}
		others := rest.Variance()
		others.Value = max(others.Value, leastNoise)
		n, gap := float64(len(d)), d[worst]-mean
		if !(Variance{gap * gap * n / (n - 1) / 2, 1}).Exceeds(others, StrictLevel/n) {
			break
		}
		s = rest
	}
	return s
}

// Contrast is the mean step from control to candidate, with its uncertainty.
type Contrast struct {
	Mean     float64
	Rounds   int
	Variance Variance
	Outliers int        // rounds set aside
	Prior    PriorState // what became of the remembered noise
}

// Contrast weighs the rounds' own noise together with remembered noise, if the
// rounds agree with it, or else with assumed noise, unless they exceed that too.
func (s Series) Contrast(assumed Variance, past Prior) Contrast {
	kept := s.TrimOutliers(assumed.Value)
	c := Contrast{Mean: Mean(kept.Differences()), Rounds: len(kept.Control), Variance: kept.Variance(), Prior: past.check(kept)}
	c.Outliers = len(s.Control) - c.Rounds
	switch {
	case c.Prior == PriorUsed:
		c.Variance = c.Variance.Pool(past.Variance)
	case !c.Variance.Exceeds(assumed, rejectLevel):
		c.Variance = c.Variance.WithAssumed(assumed)
	}
	return c
}

func (c Contrast) StdErr() float64 {
	return math.Sqrt(2 * max(c.Variance.Value, minVariance) / float64(c.Rounds))
}

// At returns the mean moved by some standard errors.
func (c Contrast) At(stdErrs float64) float64 { return c.Mean + stdErrs*c.StdErr() }

// CriticalValue is how many standard errors the true step may lie from the mean on one
// side, at a risk of being wrong.
func (c Contrast) CriticalValue(risk float64) float64 {
	return memoised(&criticalValues, [2]float64{c.Variance.DF, risk}, func() float64 {
		return -distuv.StudentsT{Sigma: 1, Nu: c.Variance.DF}.Quantile(risk)
	})
}

// Above reports whether the true step is shown to exceed x, at a risk of
// being wrong. One round shows nothing.
func (c Contrast) Above(x, risk float64) bool {
	return c.Rounds > 1 && c.At(-c.CriticalValue(risk)) > x
}

// Below is above's mirror image.
func (c Contrast) Below(x, risk float64) bool {
	c.Mean = -c.Mean
	return c.Above(-x, risk)
}

// After returns the contrast as it would be if more rounds bore it out.
func (c Contrast) After(more int) Contrast {
	c.Rounds += more
	c.Variance.DF += 2 * float64(more)
	return c
}

// Estimate states the contrast with the bounds that above and below test.
func (c Contrast) Estimate(a Axis, risk float64) *tuner.Estimate {
	e := &tuner.Estimate{Value: a.Gain(c.Mean)}
	if c.Rounds > 1 {
		t := c.CriticalValue(risk)
		e.Low, e.High = new(a.Gain(c.At(-t))), new(a.Gain(c.At(t)))
	}
	return e
}

// Replicated reports whether a contrast has the rounds that a pass needs.
func (c Contrast) Replicated() bool {
	return c.Rounds >= policies.MinRounds || c.Rounds == policies.MinRounds-1 && c.Prior == PriorUsed
}
